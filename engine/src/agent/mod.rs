//! Agents: entities with a stable id, and optionally a name, an environment and timers.

mod birth;
mod cohorts;
mod directory;
mod id;
mod params;
mod timer;

pub(crate) use birth::is_seeded_at_birth;
pub(crate) use cohorts::{Timers, TimersImage};
pub(crate) use directory::Directory;
pub use id::{AgentId, AgentName, Environment, InEnvironment, SiteId};
pub use params::{Agents, Spawner};
pub(crate) use timer::TimerChange;
pub use timer::{Timer, Wake, Wakes};
