//! The fast controller: it follows the local planner's velocity, and brakes for what is near.

use std::time::Duration;

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{JobTime, Parallel, SimTime, ms};
use tickwright_space::{Body, Drive, DriveCommand, Pose, Steering, Twist};

use crate::{Estimate, Velocity};

/// A velocity is followed for this long. The robot then stands until it is given another.
const COMMAND_TIMEOUT: Duration = ms(500);
/// The turn rate for each radian of error in the heading.
const TURN_GAIN: f64 = 4.0;
/// The gap that braking aims to leave, in metres.
const STANDOFF: f64 = 0.025;
/// A body turns faster than it stops, so it brakes as if this much more of its speed were aimed at
/// each return, though not to below a creep, in m/s, from which it stops within the standoff.
const SWERVE: f64 = 0.5;
const CREEP: f64 = 0.15;
/// The share of the standoff that a body may close in a second.
const INCHING: f64 = 0.5;

/// As good as an infinite deceleration, which the arithmetic of braking cannot take.
const SUDDEN: f64 = 1e6;

/// The local planner's latest answer.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setpoint {
    /// What it asked for.
    pub velocity: Velocity,
    /// When it looked at the world.
    pub planned: SimTime,
    /// When its answer came.
    pub given: SimTime,
}

pub(crate) fn control(
    time: JobTime,
    mut parallel: Parallel,
    mut robots: Query<(&Setpoint, &Estimate, &Body, &Drive, &mut DriveCommand)>,
) {
    let (now, dt) = (time.now(), time.dt());
    parallel.for_each(&mut robots, |(setpoint, estimate, body, drive, mut command)| {
        let is_fresh = now - setpoint.given < COMMAND_TIMEOUT;
        let known = (estimate.pose(), estimate.odometry(), estimate.sighting());
        command.0 = match known {
            (Some(pose), Some(odometry), Some(sighting)) if is_fresh => {
                let blind_for = (now - sighting.captured) + 2 * dt;
                let brakes = Brakes::new(body, drive, blind_for);
                brakes.apply(follow(setpoint.velocity, pose, drive), odometry, &sighting.nearby)
            }
            _ => Twist::default(),
        };
    });
}

/// Turns towards `velocity`, and drives the faster the better the heading agrees with it.
pub(crate) fn follow(Velocity(velocity): Velocity, pose: Pose, drive: &Drive) -> Twist {
    if velocity == DVec2::ZERO {
        return Twist::default();
    }
    let wanted = pose.frame().vector_to_local(velocity.clamp_length_max(drive.max_speed));
    let (way, speed) = wanted.normalize_and_length();
    let angular = TURN_GAIN * way.to_angle();
    match drive.steering {
        Steering::Holonomic => Twist { linear: wanted, angular },
        Steering::Differential => Twist::new(speed * (2.5 * way.x - 1.5).max(0.0), angular),
        // A car has to roll in order to turn.
        Steering::CarLike { .. } => Twist::new(speed * way.x.max(0.3), angular),
    }
}

/// Limits the speed towards every return, so that the body can stop within half of the gap. The
/// other half is left to whoever may be coming the other way and keeping the same rule.
pub(crate) struct Brakes {
    radius: f64,
    deceleration: f64,
    blind_for: f64,
}

impl Brakes {
    /// `blind_for` runs from the scan's capture until the next command can take effect.
    pub fn new(body: &Body, drive: &Drive, blind_for: Duration) -> Self {
        Self {
            radius: body.radius,
            deceleration: drive.max_acceleration.min(SUDDEN),
            blind_for: blind_for.as_secs_f64(),
        }
    }

    /// `twist`, slowed as much as `obstacles` call for. They are in the same frame as `pose`.
    pub fn apply(&self, twist: Twist, pose: Pose, obstacles: &[DVec2]) -> Twist {
        let Some(way) = twist.linear.try_normalize() else { return twist };
        let (wanted, way_in_world) = (twist.linear.length(), pose.heading().rotate(way));
        let matters = self.radius + STANDOFF + self.gap_needed(wanted);
        let mut speed = wanted;
        for &obstacle in obstacles {
            let to = obstacle - pose.position;
            if to.length_squared() >= matters * matters {
                continue;
            }
            let distance = to.length_squared().sqrt();
            let allowed = self.closing_allowed(distance - self.radius);
            let closing_share = to.dot(way_in_world) / distance;
            if closing_share > 0.0 {
                speed = speed.min(allowed / closing_share);
            }
            if closing_share + SWERVE > 0.0 {
                speed = speed.min(CREEP.max(allowed / (closing_share + SWERVE).min(1.0)));
            }
        }
        Twist { linear: way * speed, ..twist }
    }

    fn gap_needed(&self, speed: f64) -> f64 {
        2.0 * speed * self.blind_for + speed * speed / self.deceleration
    }

    /// The inverse of [`Self::gap_needed`], beyond the standoff.
    fn closing_allowed(&self, gap: f64) -> f64 {
        let lag = self.deceleration * self.blind_for;
        let braking = (lag * lag + self.deceleration * (gap - STANDOFF).max(0.0)).sqrt() - lag;
        // Were nothing allowed within the standoff, a body wedged there could not slide out.
        braking.max(INCHING * (gap.min(STANDOFF) - STANDOFF / 3.0))
    }
}
