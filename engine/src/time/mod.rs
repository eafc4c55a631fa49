//! Virtual time: instants, rates, and the queue of everything that waits.

mod agenda;
mod instant;
mod rate;
mod wheel;

pub(crate) use agenda::{Agenda, Event, Stage};
pub(crate) use instant::{Grid, nanos};
pub use instant::{SimTime, hours, mins, ms, ns, secs, us};
pub(crate) use rate::Cadence;
pub use rate::{Rate, hz};
