use std::sync::Arc;
use std::time::Duration;

use bevy_app::{App, Plugin, PreUpdate};
use bevy_ecs::prelude::*;

use super::{SystemClock, WallClock};
use crate::time::nanos;
use crate::{SimAccess, SimApp, SimError, Stopped, ms, ns};

/// Drives a simulation from the frames of another Bevy app, such as a viewer.
///
/// In each `PreUpdate` the simulation runs up to the wall clock. The host's systems reach it
/// through `NonSend<Hosted>`. The frame rate never affects the result.
pub struct HostPlugin {
    build: Box<dyn Fn() -> App + Send + Sync>,
    clock: Arc<dyn WallClock>,
}

impl HostPlugin {
    /// Hosts the simulation that `build` makes, which should not be paced itself.
    pub fn new(build: impl Fn() -> App + Send + Sync + 'static) -> Self {
        Self { build: Box::new(build), clock: Arc::new(SystemClock::default()) }
    }

    /// Replaces the wall clock.
    pub fn wall_clock(self, clock: impl WallClock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }
}

impl Plugin for HostPlugin {
    fn build(&self, host: &mut App) {
        host.insert_non_send(Hosted {
            sim: (self.build)(),
            speed: 1.0,
            is_paused: false,
            max_frame: ms(250),
            error: None,
            clock: self.clock.clone(),
            last_frame: None,
        });
        host.add_systems(PreUpdate, |mut hosted: NonSendMut<Hosted>| hosted.run_frame());
    }
}

/// The simulation that a [`HostPlugin`] drives.
pub struct Hosted {
    /// The simulation, to read, to send mail to, or to step while it is paused.
    pub sim: App,
    /// Virtual seconds for each second on the wall.
    pub speed: f64,
    /// Whether frames leave it alone. A job that stops the run sets this.
    pub is_paused: bool,
    /// The most wall time that one frame makes up for, so that a simulation that cannot keep up
    /// slows down, and does not make each frame longer than the last.
    pub max_frame: Duration,
    /// The error that ended the simulation, if one has.
    pub error: Option<SimError>,
    clock: Arc<dyn WallClock>,
    last_frame: Option<Duration>,
}

impl Hosted {
    fn run_frame(&mut self) {
        let wall = self.clock.now();
        let frame = wall.saturating_sub(self.last_frame.replace(wall).unwrap_or(wall));
        if self.is_paused || self.error.is_some() {
            return;
        }
        let span = ns((nanos(frame.min(self.max_frame)) as f64 * self.speed).round() as u64);
        match self.sim.run_until(self.sim.now() + span) {
            Ok(stopped) => self.is_paused = stopped != Stopped::AtEnd,
            Err(error) => self.error = Some(error),
        }
    }
}
