//! The jobs that move bodies and run sensors.

use bevy_app::{App, Plugin};
use bevy_ecs::prelude::SystemSet;
use tickwright_engine::{Act, IntoJob, Physics, Rate, Sense, SimAccess, SimApp, hz};

use crate::physics::{HeldCommand, hold_commands, move_bodies};
use crate::sensors::{Travel, read_odometers, take_fixes, take_scans};
use crate::{
    Body, Contacts, Drive, DriveCommand, Fix, Lidar, Odometer, Odometry, Pose, PositionFix,
    Readings, Scan, Twist,
};

/// Moves every [`Body`] that has a [`Drive`], stops it at contacts, and runs the sensors.
pub struct SpacePlugin {
    /// How often bodies move.
    pub rate: Rate,
}

impl Default for SpacePlugin {
    /// 50 Hz, at which a walking pace is 2 cm a step.
    fn default() -> Self {
        Self { rate: hz(50) }
    }
}

/// The labels of [`SpacePlugin`]'s jobs, to order your own against.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SpaceJobs {
    /// In `Physics`: moves the bodies.
    Motion,
    /// In `Sense`: captures the readings that are due.
    Sensors,
    /// In `Act`: takes each [`DriveCommand`] as the one for the step that now begins. A command
    /// given later waits for the next step, so that none acts before it was given.
    Actuation,
}

impl Plugin for SpacePlugin {
    fn build(&self, app: &mut App) {
        let holding = hold_commands.every(self.rate).first_at(app.now());
        app.add_job(move_bodies.every(self.rate).in_phase(Physics).in_set(SpaceJobs::Motion))
            .add_job(holding.in_phase(Act).in_set(SpaceJobs::Actuation));
        for sensor in [
            take_scans.on_timer::<Lidar>(),
            read_odometers.on_timer::<Odometer>(),
            take_fixes.on_timer::<PositionFix>(),
        ] {
            app.add_job(sensor.in_phase(Sense).in_set(SpaceJobs::Sensors));
        }

        app.register::<Pose>().register::<Body>().register::<Contacts>();
        app.register::<Drive>().register::<DriveCommand>().register::<HeldCommand>();
        app.register::<Twist>().register::<Travel>();
        app.register::<Lidar>().register::<Readings<Scan>>();
        app.register::<Odometer>().register::<Readings<Odometry>>();
        app.register::<PositionFix>().register::<Readings<Fix>>();
    }
}
