//! How bodies move when nothing is in the way.

use bevy_ecs::component::Component;
use glam::DVec2;
use serde::{Deserialize, Serialize};

use crate::Pose;
use crate::physics::HeldCommand;

/// A velocity in a body's own frame. As a component, it is how the body is moving now.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Twist {
    /// Ahead and to the left, in m/s.
    pub linear: DVec2,
    /// Anticlockwise, in rad/s.
    pub angular: f64,
}

impl Twist {
    /// Driving ahead at `speed` while turning at `angular`.
    pub const fn new(speed: f64, angular: f64) -> Self {
        Self { linear: DVec2::new(speed, 0.0), angular }
    }

    /// The exact arc that this velocity covers in `seconds`, as a step for [`Pose::then`].
    pub fn step(self, seconds: f64) -> Pose {
        let half = self.angular * seconds / 2.0;
        if half == 0.0 {
            return Pose { position: self.linear * seconds, yaw: 0.0 };
        }
        let turn = DVec2::from_angle(half);
        Pose { position: turn.rotate(self.linear) * (seconds * turn.y / half), yaw: 2.0 * half }
    }

    /// Whether no part is NaN or infinite.
    pub fn is_finite(self) -> bool {
        self.linear.is_finite() && self.angular.is_finite()
    }
}

/// The velocity that a body's [`Drive`] is asked for. It holds until it is replaced.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DriveCommand(pub Twist);

/// Which velocities the wheels allow.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Steering {
    /// Ahead or back, and turning on the spot.
    Differential,
    /// Ahead or back, on arcs no tighter than a radius.
    CarLike {
        /// The wheelbase divided by the tangent of the greatest steering angle, in metres.
        turning_radius: f64,
    },
    /// Any direction, whatever the heading.
    Holonomic,
}

/// Makes a body follow its [`DriveCommand`], within limits.
#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[require(Twist, DriveCommand, HeldCommand)]
pub struct Drive {
    /// The motion model.
    pub steering: Steering,
    /// In m/s.
    pub max_speed: f64,
    /// In m/s², for braking too.
    pub max_acceleration: f64,
    /// In rad/s.
    pub max_turn_rate: f64,
    /// In rad/s².
    pub max_turn_acceleration: f64,
}

impl Drive {
    /// A differential drive with the limits of a small indoor robot: 1 m/s, 2 m/s², 2.5 rad/s and
    /// 10 rad/s².
    pub const DIFFERENTIAL: Self = Self {
        steering: Steering::Differential,
        max_speed: 1.0,
        max_acceleration: 2.0,
        max_turn_rate: 2.5,
        max_turn_acceleration: 10.0,
    };

    /// A holonomic drive with the limits of [`DIFFERENTIAL`](Self::DIFFERENTIAL).
    pub const HOLONOMIC: Self = Self { steering: Steering::Holonomic, ..Self::DIFFERENTIAL };

    /// A car with the limits of [`DIFFERENTIAL`](Self::DIFFERENTIAL).
    pub const fn car_like(turning_radius: f64) -> Self {
        Self { steering: Steering::CarLike { turning_radius }, ..Self::DIFFERENTIAL }
    }

    /// The velocity after trying for `seconds` to get from `now` to `wanted`.
    pub(crate) fn accelerate(&self, now: Twist, wanted: Twist, seconds: f64) -> Twist {
        let wanted = self.nearest_allowed(wanted);
        let linear = (wanted.linear - now.linear).clamp_length_max(self.max_acceleration * seconds);
        let angular = within(wanted.angular - now.angular, self.max_turn_acceleration * seconds);
        self.nearest_allowed(Twist { linear: now.linear + linear, angular: now.angular + angular })
    }

    pub(crate) fn nearest_allowed(&self, twist: Twist) -> Twist {
        let speed = within(twist.linear.x, self.max_speed);
        let angular = within(twist.angular, self.max_turn_rate);
        match self.steering {
            Steering::Differential => Twist::new(speed, angular),
            Steering::CarLike { turning_radius } => {
                Twist::new(speed, within(angular, speed.abs() / turning_radius))
            }
            Steering::Holonomic => {
                Twist { linear: twist.linear.clamp_length_max(self.max_speed), angular }
            }
        }
    }
}

/// Unlike `clamp`, this cannot panic on a bad limit.
fn within(value: f64, limit: f64) -> f64 {
    value.min(limit).max(-limit)
}
