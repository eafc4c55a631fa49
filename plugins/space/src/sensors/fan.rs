//! The directions of a lidar's beams.

use std::f64::consts::TAU;
use std::sync::Arc;

use glam::DVec2;
use serde::{Deserialize, Serialize};

/// Beams spread evenly over a field of view, anticlockwise from its right edge. Clones share their
/// table of directions.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(usize, f64)", into = "(usize, f64)")]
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

impl From<(usize, f64)> for Fan {
    fn from((beams, field_of_view): (usize, f64)) -> Self {
        Self::new(beams, field_of_view)
    }
}

impl From<Fan> for (usize, f64) {
    fn from(fan: Fan) -> Self {
        (fan.directions.len(), fan.field_of_view)
    }
}
