//! What a simulation shows of itself: registered state, its digest and its image, its journal,
//! metrics, and a summary.

mod digest;
mod histogram;
mod image;
mod journal;
mod metrics;
mod registry;
mod sight;
mod summary;
mod watcher;
mod world_image;

pub(crate) use digest::Tally;
pub use digest::{Digest, Fact};
pub use histogram::Histogram;
pub(crate) use image::{SiteImage, decode, encode, lacking};
pub use journal::JournalEntry;
pub use metrics::{Metric, Metrics};
pub(crate) use registry::State;
pub use sight::Sight;
pub use summary::{Counts, Pending, Summary};
pub use watcher::{Observation, Watcher};
