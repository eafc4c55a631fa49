//! The agent models as scalar code on plain vectors: no engine, no entities, no ids, and nothing
//! general. Each returns the outcome that its scenario's benchmark compares.

mod flocking;
mod schelling;
mod wolfsheep;

pub use flocking::flocking;
pub use schelling::schelling;
pub use wolfsheep::wolfsheep;
