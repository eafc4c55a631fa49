//! Continuous space, with walls or without.

use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{Random, SimError};

/// A rectangle from the origin to its size, either walled or with opposite edges joined.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Area {
    size: DVec2,
    is_torus: bool,
}

impl Area {
    /// An area that ends at its edges.
    pub fn walled(width: f64, height: f64) -> Result<Self, SimError> {
        // Within these, no squared distance overflows or vanishes.
        if [width, height].iter().all(|side| (1e-100..=1e100).contains(side)) {
            return Ok(Self { size: DVec2::new(width, height), is_torus: false });
        }
        Err(SimError::setup(format!("an area cannot be {width:?} by {height:?}"))
            .help("give it sides above zero, from 1e-100 to 1e100"))
    }

    /// An area in which whatever leaves by one edge comes back by the opposite one.
    pub fn torus(width: f64, height: f64) -> Result<Self, SimError> {
        Ok(Self { is_torus: true, ..Self::walled(width, height)? })
    }

    /// The width and height.
    pub fn size(self) -> DVec2 {
        self.size
    }

    /// Whether opposite edges are joined.
    pub fn is_torus(self) -> bool {
        self.is_torus
    }

    /// A point anywhere in the area.
    pub fn random_point<P: Send + Sync>(self, random: &mut Random<P>) -> DVec2 {
        DVec2::new(random.unit(), random.unit()) * self.size
    }

    /// Brings a point into the area: round the torus, or back to the wall.
    #[inline]
    pub fn confine(self, point: DVec2) -> DVec2 {
        if point.cmpge(DVec2::ZERO).all() && point.cmplt(self.size).all() {
            point
        } else if self.is_torus {
            // The remainder of a tiny negative number rounds up to the side itself.
            let wrapped = point.rem_euclid(self.size);
            DVec2::select(wrapped.cmpeq(self.size), DVec2::ZERO, wrapped)
        } else {
            DVec2::new(point.x.clamp(0.0, self.size.x), point.y.clamp(0.0, self.size.y))
        }
    }

    /// The shortest way from one point of the area to another.
    #[inline]
    pub fn offset(self, from: DVec2, to: DVec2) -> DVec2 {
        let shortest = |direct: f64, period: f64| {
            direct - if direct.abs() > 0.5 * period { period.copysign(direct) } else { 0.0 }
        };
        let (direct, period) = (to - from, self.period());
        DVec2::new(shortest(direct.x, period.x), shortest(direct.y, period.y))
    }

    /// Whether the shortest way to some point within `radius` could cross an edge.
    #[inline]
    pub(super) fn is_near_seam(self, point: DVec2, radius: f64) -> bool {
        // The margin covers rounding.
        self.is_torus
            && point.min(self.size - point).min_element()
                <= 1.001 * radius + 1e-9 * self.size.max_element()
    }

    /// After how far space repeats. Between walls it never does, so one formula serves both kinds.
    #[inline]
    pub(super) fn period(self) -> DVec2 {
        if self.is_torus { self.size } else { DVec2::INFINITY }
    }
}
