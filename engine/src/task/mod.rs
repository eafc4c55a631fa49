//! Tasks: computations that run beside the simulation and land at a modeled time.
//!
//! A trigger opens a *run*. The run waits, if it must, for its owner's earlier run or for a core.
//! It then gathers, and its compute goes to a worker. From then until the compute returns the run
//! is *unsettled*: the engine knows a lower bound on its end, and runs only the ticks before that
//! bound. Once settled, it waits in the agenda for its commit.

mod compute;
mod context;
mod declare;
mod enlist;
mod finish;
mod gather;
mod image;
mod insert;
mod latency;
mod notices;
mod processor;
mod settle;
mod start;
mod stats;
mod table;

pub(crate) use compute::ComputeQueue;
pub use context::{Finished, TaskRun};
pub(crate) use declare::Blueprint;
pub use declare::{Task, TaskBody, TaskResult, WhenBusy};
pub use gather::{GatherFn, GatherWithFn};
pub(crate) use image::TasksImage;
pub use latency::{Latency, Spread};
pub(crate) use notices::Start;
pub use notices::{Ending, StartTask, TaskEnd};
pub use processor::Processor;
pub use stats::{ProcessorStats, RunFate, TaskStats};
pub(crate) use table::Tasks;
