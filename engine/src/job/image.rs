//! The jobs' part of an image.

use bevy_ecs::change_detection::{CheckChangeTicks, Tick};
use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Body, Roster};
use crate::SimTime;
use crate::driver::Engine;
use crate::error::{SimError, SimResult};
use crate::time::Cadence;

#[derive(Serialize, Deserialize)]
pub(crate) struct RosterImage {
    jobs: Vec<JobImage>,
    firings_of_removed: u64,
}

#[derive(Serialize, Deserialize)]
struct JobImage {
    name: String,
    cadence: Option<Cadence>,
    fired_at: SimTime,
    firings: u64,
    streams: Vec<[u64; 2]>,
}

impl Roster {
    pub fn image(&self) -> RosterImage {
        let jobs = self.jobs.iter().map(|job| JobImage {
            name: job.details.spec.name.clone(),
            cadence: job.details.group.map(|group| self.periodic.cadence(group)),
            fired_at: job.fired_at,
            firings: job.firings,
            streams: job.details.streams.iter().map(|stream| stream.state()).collect(),
        });
        RosterImage { jobs: jobs.collect(), firings_of_removed: self.firings_of_removed }
    }
}

/// A system of any input and output, as far as change detection goes.
pub(crate) trait Ticked {
    fn last_run(&self) -> Tick;
    fn set_last_run(&mut self, tick: Tick);
    fn check_change_tick(&mut self, check: CheckChangeTicks);
}

impl<S: System + ?Sized> Ticked for Box<S> {
    fn last_run(&self) -> Tick {
        S::get_last_run(self)
    }

    fn set_last_run(&mut self, tick: Tick) {
        S::set_last_run(self, tick);
    }

    fn check_change_tick(&mut self, check: CheckChangeTicks) {
        S::check_change_tick(self, check);
    }
}

impl Engine {
    pub(crate) fn restore_roster(&mut self, image: RosterImage, world: &mut World) -> SimResult {
        let names = self.roster.jobs.iter().map(|job| &job.details.spec.name);
        if !names.eq(image.jobs.iter().map(|job| &job.name)) {
            return Err(SimError::setup("the image has other jobs than the model's set-up")
                .help("add and remove jobs in the set-up alone, or resume by replay"));
        }
        self.roster.unsettle();
        self.roster.firings_of_removed = image.firings_of_removed;
        for (job, saved) in self.roster.jobs.iter_mut().zip(image.jobs) {
            (job.details.cadence, job.fired_at, job.firings) =
                (saved.cadence, saved.fired_at, saved.firings);
            job.details.streams.iter().zip(saved.streams).for_each(|(it, state)| it.replace(state));
        }
        self.settle_roster(world)
    }

    /// Visits every system, condition, gather and commit, in a fixed order.
    pub(crate) fn for_each_system(&mut self, mut visit: impl FnMut(&mut dyn Ticked)) {
        for job in &mut self.roster.jobs {
            match &mut job.body {
                Body::System { system, .. } => visit(system),
                Body::Task(task) => self.tasks.systems(*task).for_each(&mut visit),
            }
            job.details.spec.conditions.iter_mut().for_each(|condition| visit(condition));
        }
    }
}
