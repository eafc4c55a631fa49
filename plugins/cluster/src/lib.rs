//! Runs one Tickwright simulation on several nodes, which are threads, processes or machines, with
//! the result that it has on one.
//!
//! Each node runs some of the sites. After every window it appends a batch to a shared [`Log`],
//! and reads the others'. The log is authoritative: a node that restarts takes up its latest
//! checkpoint, repeats its windows from there against the log, and carries on.
//!
//! | To | Start at |
//! | --- | --- |
//! | run nodes | [`Cluster`] |
//! | say where their log is | [`Via`] |
//! | grant them time, or delete their run | [`conduct`], [`delete`] |
//! | keep the log somewhere else | [`Log`], [`Via::custom`] |

mod charter;
mod cluster;
mod conduct;
mod frame;
mod logs;
mod node;
mod pulse;
mod via;

pub use cluster::{Cluster, Nodes};
pub use conduct::{Standing, conduct, delete};
pub use logs::Log;
#[cfg(feature = "nats")]
#[doc(hidden)]
pub use logs::nats::{Assignment, Queue, Sweep};
pub use via::Via;

type SimResult<T = ()> = Result<T, tickwright_engine::SimError>;
