//! The engine of Tickwright: virtual time, jobs, tasks, mail, pacing and state, on Bevy's ECS. It
//! knows nothing of robots, files or sockets. Most users name the crate `tickwright` instead.
//!
//! | To | Start at |
//! | --- | --- |
//! | set up and run a site | [`SimPlugin`], [`SimApp`], [`SimAccess`] |
//! | run a system at a rate, or on mail | [`IntoJob`], [`Job`], [`JobTime`], [`Parallel`] |
//! | compute something that takes time | [`Task`], [`Latency`], [`Processor`] |
//! | make agents | [`AgentId`], [`Spawner`], [`Timer`], [`Random`], [`Script`] |
//! | have them talk | [`Outbox`], [`Inbox`], [`Answer`], [`Topic`], [`Link`] |
//! | follow the wall clock | [`Pace`], [`Control`], [`SimThread`], [`HostPlugin`] |
//! | run several worlds | [`Simulation`], [`Peers`] |
//! | see what happened | [`Summary`], [`Metrics`], [`Watcher`] |

mod access;
mod agent;
mod app;
mod bridge;
mod driver;
mod error;
mod job;
mod mail;
mod naming;
mod pace;
mod parallel;
mod plugin;
mod prefetch;
mod random;
mod script;
mod sites;
mod state;
mod task;
mod threads;
mod time;

pub use access::SimAccess;
pub use agent::{
    AgentId, AgentName, Agents, Environment, InEnvironment, SiteId, Spawner, Timer, Wake, Wakes,
};
pub use app::SimApp;
pub use driver::Stopped;
pub use error::{ErrorKind, SimError};
pub use job::{IntoJob, Job, JobRandom, JobTime, Phase, Phase::*, Stop, SystemBody, mount};
pub use mail::{
    Address, Answer, Drafts, Envelope, Fate, InFlight, Inbox, Letter, Link, LinkId, Links, Mail,
    MailCounts, MailId, NoReply, Outbox, Posted, Sender, Topic, Topics,
};
pub use pace::{
    Activity, Control, FakeClock, HostPlugin, Hosted, InputError, Pace, SimThread, Status,
    SystemClock, WallClock, WhenLate,
};
pub use parallel::{Collector, Parallel};
pub use plugin::SimPlugin;
#[doc(hidden)]
pub use prefetch::prefetch;
pub use random::Random;
pub use script::{Agent, Ask, Script};
pub use sites::{Batch, Peers, Simulation};
pub use state::{
    Counts, Digest, Fact, Histogram, JournalEntry, Metric, Metrics, Observation, Pending, Sight,
    Summary, Watcher,
};
pub use task::{
    Ending, Finished, GatherFn, GatherWithFn, Latency, Processor, ProcessorStats, RunFate, Spread,
    StartTask, Task, TaskBody, TaskEnd, TaskResult, TaskRun, TaskStats, WhenBusy,
};
pub use time::{Rate, SimTime, hours, hz, mins, ms, ns, secs, us};
