//! The sensors that tell an agent where it is: one that drifts, and one that jitters.

use std::time::Duration;

use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};
use tickwright_engine::{JobTime, Random, Rate, Wakes};

use crate::{Pose, Readings, wrap_angle};

/// Wheel odometry: smooth, but its error grows with the way travelled. It fills the agent's
/// `Readings<Odometry>`.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[require(Pose, Readings<Odometry>, Random<Odometer>, Travel)]
pub struct Odometer {
    /// The standard deviation of the error that one metre adds to the distance, and that one metre
    /// or one radian adds to the yaw. Errors grow with the square root, whatever the rate.
    pub noise: f64,
    /// From capture until the reading can be used.
    pub delay: Duration,
}

impl Odometer {
    /// The odometer with its timer, to add to an agent. It is read at once, and then at `rate`.
    pub fn every(self, rate: impl Into<Rate>) -> impl Bundle {
        (self, super::sampling::<Self>(rate))
    }
}

/// The pose that an [`Odometer`] has counted, in the frame of its first reading.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Odometry(pub Pose);

#[derive(Component, Default, Serialize, Deserialize)]
pub(crate) struct Travel {
    last_true_pose: Option<Pose>,
    counted: Pose,
}

pub(crate) fn read_odometers(
    time: JobTime,
    mut wakes: Wakes<Odometer>,
    mut agents: Query<(
        &Odometer,
        &Pose,
        &mut Travel,
        &mut Random<Odometer>,
        &mut Readings<Odometry>,
    )>,
) -> Result {
    for wake in wakes.read() {
        let Ok((odometer, &pose, mut travel, mut random, mut readings)) =
            agents.get_mut(wake.entity())
        else {
            continue;
        };
        let pose = pose.checked(wake.recipient())?;
        let mut step = travel.last_true_pose.replace(pose).unwrap_or(pose).step_to(pose);
        if odometer.noise > 0.0 {
            let distance = step.position.length();
            let slip = random.normal(0.0, odometer.noise * distance.sqrt());
            step.position += step.position.normalize_or_zero() * slip;
            step.yaw += random.normal(0.0, odometer.noise * (distance + step.yaw.abs()).sqrt());
        }
        travel.counted = travel.counted.then(step);
        readings.capture(time.now(), odometer.delay, Odometry(travel.counted));
    }
    Ok(())
}

/// An absolute fix, as from beacons or satellites: its errors are independent and never add up. It
/// fills the agent's `Readings<Fix>`.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[require(Pose, Readings<Fix>, Random<PositionFix>)]
pub struct PositionFix {
    /// The standard deviation of the error along each axis, in metres.
    pub noise: f64,
    /// The standard deviation of the error in yaw, in radians.
    pub yaw_noise: f64,
    /// From capture until the fix can be used.
    pub delay: Duration,
}

impl PositionFix {
    /// The sensor with its timer, to add to an agent. It takes a fix at once, and then at `rate`.
    pub fn every(self, rate: impl Into<Rate>) -> impl Bundle {
        (self, super::sampling::<Self>(rate))
    }
}

/// The pose in the world that a [`PositionFix`] measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fix(pub Pose);

pub(crate) fn take_fixes(
    time: JobTime,
    mut wakes: Wakes<PositionFix>,
    mut agents: Query<(&PositionFix, &Pose, &mut Random<PositionFix>, &mut Readings<Fix>)>,
) -> Result {
    for wake in wakes.read() {
        let Ok((sensor, pose, mut random, mut readings)) = agents.get_mut(wake.entity()) else {
            continue;
        };
        let pose = pose.checked(wake.recipient())?;
        let [x, y] = pose.position.to_array().map(|part| random.normal(part, sensor.noise));
        let yaw = wrap_angle(random.normal(pose.yaw, sensor.yaw_noise));
        readings.capture(time.now(), sensor.delay, Fix(Pose::new(x, y, yaw)));
    }
    Ok(())
}
