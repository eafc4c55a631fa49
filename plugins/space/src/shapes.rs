//! Boxes and discs, and how far a moving disc gets before it touches one.

use glam::DVec2;

/// A box that is square to the axes. Its edges belong to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rect {
    pub min: DVec2,
    pub max: DVec2,
}

impl Rect {
    pub fn around(centre: DVec2, reach: f64) -> Self {
        Self { min: centre - reach, max: centre + reach }
    }

    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    pub fn centre(self) -> DVec2 {
        (self.min + self.max) / 2.0
    }

    #[inline]
    pub fn seen_from(self, origin: DVec2) -> Self {
        Self { min: self.min - origin, max: self.max - origin }
    }

    #[inline]
    pub fn nearest_to(self, point: DVec2) -> DVec2 {
        point.max(self.min).min(self.max)
    }

    #[inline]
    pub fn distance_squared(self, point: DVec2) -> f64 {
        self.nearest_to(point).distance_squared(point)
    }

    /// The share of `step` that `mover` can make before it touches this box, if it does.
    pub fn stops(self, mover: Disc, step: DVec2) -> Option<f64> {
        let towards = self.nearest_to(mover.centre) - mover.centre;
        if towards.length_squared() <= mover.radius * mover.radius {
            return (towards.dot(step) > 0.0 || towards == DVec2::ZERO).then_some(0.0);
        }
        let corners =
            [self.min, self.max, self.min.with_x(self.max.x), self.min.with_y(self.max.y)];
        let at_corners = corners.map(|centre| Disc { centre, radius: 0.0 }.stops(mover, step));
        let at_sides = [0, 1].map(|axis| {
            let side = if step[axis] > 0.0 { self.min[axis] } else { self.max[axis] };
            let share =
                (side - mover.radius.copysign(step[axis]) - mover.centre[axis]) / step[axis];
            let along = mover.centre[1 - axis] + share * step[1 - axis];
            let on_side = (self.min[1 - axis]..=self.max[1 - axis]).contains(&along);
            // Rounding can put a touch that is happening right now just into the past.
            let approaching = towards.dot(step) > 0.0;
            (on_side && approaching && (-1e-9..=1.0).contains(&share)).then_some(share.max(0.0))
        });
        at_corners.into_iter().chain(at_sides).flatten().reduce(f64::min)
    }
}

/// The outline of a robot or a person.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Disc {
    /// In metres.
    pub centre: DVec2,
    /// In metres.
    pub radius: f64,
}

impl Disc {
    /// The free space between two discs, which is negative if they overlap.
    pub fn gap(self, other: Self) -> f64 {
        self.centre.distance_squared(other.centre).sqrt() - self.radius - other.radius
    }

    /// The share of `step` that `mover` can make before it touches this disc, if it does.
    /// Discs that touch already may part, but not come closer.
    pub fn stops(self, mover: Self, step: DVec2) -> Option<f64> {
        let (towards, reach) = (self.centre - mover.centre, self.radius + mover.radius);
        let closing = towards.dot(step);
        let outside = towards.length_squared() - reach * reach;
        let discriminant = closing * closing - step.length_squared() * outside;
        if closing <= 0.0 || discriminant < 0.0 {
            return None;
        }
        let share = (outside / (closing + discriminant.sqrt())).max(0.0);
        (share <= 1.0).then_some(share)
    }

    pub(crate) fn bounds(self) -> Rect {
        Rect::around(self.centre, self.radius)
    }
}
