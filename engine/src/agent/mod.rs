//! Agents: entities with a stable id, and optionally a name, an environment and timers.

mod directory;
mod id;
mod params;
mod timer;

pub(crate) use directory::Directory;
pub use id::{AgentId, AgentName, Environment, InEnvironment, SiteId};
pub use params::{Agents, Spawner};
pub use timer::{Timer, Wake, Wakes};
pub(crate) use timer::{Timers, TimersImage};
