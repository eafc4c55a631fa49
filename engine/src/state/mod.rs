//! What a simulation shows of itself: registered state, its digest, metrics, and a summary.

mod digest;
mod histogram;
mod metrics;
mod summary;
mod watcher;

pub use digest::Digest;
pub(crate) use digest::{State, Tally};
pub use histogram::Histogram;
pub use metrics::{Metric, Metrics};
pub use summary::{Counts, Pending, Summary};
pub use watcher::{Observation, Watcher};
