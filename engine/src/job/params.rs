use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;

use super::Enlistment;
use crate::SimTime;
use crate::bridge::Bridge;

/// The virtual time, and the time since this job last fired.
#[derive(SystemParam)]
pub struct JobTime<'s> {
    clock: Local<'s, JobClock>,
}

struct JobClock {
    bridge: Bridge,
    dt_nanos: Arc<AtomicU64>,
}

impl FromWorld for JobClock {
    fn from_world(world: &mut World) -> Self {
        let dt_nanos = Enlistment::current(world)
            .map(|mut job| job.dt_nanos.get_or_insert_default().clone())
            .unwrap_or_default();
        Self { bridge: Bridge::of(world), dt_nanos }
    }
}

impl JobTime<'_> {
    /// The time of this tick.
    #[inline]
    pub fn now(&self) -> SimTime {
        self.clock.bridge.now()
    }

    /// The time since the job's previous firing, or since it was added. A firing that `run_if`
    /// skipped counts as one. In a system that is no job, this is zero.
    #[inline]
    pub fn dt(&self) -> Duration {
        Duration::from_nanos(self.clock.dt_nanos.load(Relaxed))
    }

    /// [`Self::dt`] in seconds.
    #[inline]
    pub fn dt_secs(&self) -> f64 {
        self.clock.dt_nanos.load(Relaxed) as f64 / 1e9
    }
}

/// Lets a job end the run.
#[derive(SystemParam)]
pub struct Stop<'s> {
    bridge: Local<'s, Bridge>,
}

impl Stop<'_> {
    /// Ends the run once this tick is complete, with [`Stopped::ByJob`](crate::Stopped::ByJob).
    pub fn request(&mut self) {
        self.bridge.defer(|engine, _| {
            engine.core.stop_requested = true;
            Ok(())
        });
    }
}
