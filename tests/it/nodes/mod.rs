//! One simulation on several nodes, and sweeps on workers.

mod conducted;
mod formats;
mod logs;
mod recovery;
mod refusals;
mod results;
mod rig;
mod security;
mod sweeps;
