//! Jobs: Bevy systems with a declared trigger and a place in one canonical order.

mod commuting;
mod conflicts;
mod declare;
mod enlistment;
mod image;
mod order;
mod params;
mod periodic;
mod roster;
mod stream;

pub(crate) use declare::JobSpec;
pub use declare::{IntoJob, Job, Phase, SystemBody, mount};
pub(crate) use enlistment::{Acting, Alone, Enlistment};
pub(crate) use image::{RosterImage, Ticked};
pub(crate) use order::Order;
pub use params::{JobTime, Stop};
pub(crate) use roster::{Body, Declared, Enlisted, Roster, seen_by};
pub use stream::JobRandom;
pub(crate) use stream::StreamCopy;
