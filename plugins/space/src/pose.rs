//! Where something is in the plane, and which way it faces.

use std::f64::consts::{PI, TAU};

use bevy_ecs::component::Component;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{Address, ErrorKind, SimError};

/// A position and a heading. It is also the frame of whatever stands there: x ahead, y to the left.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pose {
    /// In metres.
    pub position: DVec2,
    /// In radians, anticlockwise from the x axis.
    pub yaw: f64,
}

impl Pose {
    /// The pose at (`x`, `y`) that faces `yaw`.
    pub const fn new(x: f64, y: f64, yaw: f64) -> Self {
        Self { position: DVec2::new(x, y), yaw }
    }

    /// The unit vector that points ahead.
    pub fn heading(self) -> DVec2 {
        DVec2::from_angle(self.yaw)
    }

    /// This pose as a frame, for converting points.
    pub fn frame(self) -> Frame {
        Frame { origin: self.position, heading: self.heading() }
    }

    /// The pose reached by making `step`, which is given in this pose's frame.
    pub fn then(self, step: Self) -> Self {
        Self {
            position: self.frame().to_world(step.position),
            yaw: wrap_angle(self.yaw + step.yaw),
        }
    }

    /// The step that leads from this pose to `other`: `a.then(a.step_to(b))` is `b`.
    pub fn step_to(self, other: Self) -> Self {
        let position = self.frame().to_local(other.position);
        Self { position, yaw: wrap_angle(other.yaw - self.yaw) }
    }

    /// Whether no part is NaN or infinite.
    pub fn is_finite(self) -> bool {
        self.position.is_finite() && self.yaw.is_finite()
    }

    /// An agent's pose, or an error if it is not finite.
    #[inline]
    pub(crate) fn checked(self, agent: impl Into<Address>) -> Result<Self, SimError> {
        self.is_finite().then_some(self).ok_or_else(|| {
            SimError::new(ErrorKind::Failed, format!("agent {} is at {self:?}", agent.into()))
                .help("give it a finite pose: look for a division by zero in what writes `Pose`")
        })
    }
}

/// A [`Pose`] with its sine and cosine worked out, so that converting a point is cheap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    /// The frame's (0, 0) in the world.
    pub origin: DVec2,
    /// The frame's x axis in the world.
    pub heading: DVec2,
}

impl Frame {
    /// Where a point of this frame is in the world.
    #[inline]
    pub fn to_world(self, point: DVec2) -> DVec2 {
        self.origin + self.heading.rotate(point)
    }

    /// Where a point of the world is in this frame.
    #[inline]
    pub fn to_local(self, point: DVec2) -> DVec2 {
        self.vector_to_local(point - self.origin)
    }

    /// A direction or a velocity of the world, seen from this frame.
    #[inline]
    pub fn vector_to_local(self, vector: DVec2) -> DVec2 {
        DVec2::new(self.heading.dot(vector), self.heading.perp_dot(vector))
    }
}

/// The same angle between -π and π.
pub fn wrap_angle(angle: f64) -> f64 {
    if angle.abs() <= PI { angle } else { (angle + PI).rem_euclid(TAU) - PI }
}
