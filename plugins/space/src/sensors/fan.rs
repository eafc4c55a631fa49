//! The directions of a lidar's beams.

use std::f64::consts::TAU;
use std::sync::Arc;

use glam::DVec2;
use serde::{Deserialize, Serialize};

/// A stored fan with more than this is damaged, and must not ask for all the memory.
const MAX_STORED_BEAMS: usize = 1 << 24;

/// Beams spread evenly over a field of view, anticlockwise from its right edge. Clones share their
/// table of directions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Fan {
    field_of_view: f64,
    directions: Arc<[DVec2]>,
}

impl Fan {
    /// `beams` beams all the way round. The first points straight back.
    pub fn all_round(beams: usize) -> Self {
        Self::new(beams, TAU)
    }

    /// `beams` beams over `field_of_view` radians, centred on the heading. There is one on each
    /// edge, unless the edges meet.
    pub fn new(beams: usize, field_of_view: f64) -> Self {
        let gaps = if field_of_view >= TAU { beams } else { beams.saturating_sub(1) };
        let angle = |beam: usize| match gaps {
            0 => 0.0,
            _ => field_of_view.min(TAU) * (beam as f64 / gaps as f64 - 0.5),
        };
        Self { field_of_view, directions: (0..beams).map(angle).map(DVec2::from_angle).collect() }
    }

    /// Each beam's unit vector, in the sensor's frame.
    pub fn directions(&self) -> &[DVec2] {
        &self.directions
    }
}

/// The number of beams, and the field of view.
#[derive(Serialize, Deserialize)]
struct Stored(usize, f64);

impl TryFrom<Stored> for Fan {
    type Error = &'static str;

    fn try_from(Stored(beams, field_of_view): Stored) -> Result<Self, Self::Error> {
        (beams <= MAX_STORED_BEAMS).then(|| Self::new(beams, field_of_view)).ok_or("too many beams")
    }
}

impl From<Fan> for Stored {
    fn from(fan: Fan) -> Self {
        Self(fan.directions.len(), fan.field_of_view)
    }
}
