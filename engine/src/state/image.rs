//! A site's whole state as plain data, for a model that has registered all of its own.
//!
//! An image is restored into a new build of the same model. So it holds only what can change,
//! and refers to jobs, tasks, links and types by name.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::world_image::WorldImage;
use crate::agent::TimersImage;
use crate::driver::Engine;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::job::RosterImage;
use crate::mail::PostImage;
use crate::naming::type_name;
use crate::pace::Progress;
use crate::task::TasksImage;
use crate::time::Agenda;
use crate::{Metric, SimTime};

#[derive(Serialize, Deserialize)]
pub(crate) struct SiteImage {
    now: SimTime,
    round: u16,
    seed: u64,
    metrics: BTreeMap<String, Metric>,
    world: WorldImage,
    roster: RosterImage,
    timers: TimersImage,
    post: PostImage,
    tasks: TasksImage,
}

impl Engine {
    pub(crate) fn image(&mut self, world: &mut World) -> SimResult<SiteImage> {
        self.scripts.check_none()?;
        if self.settle_all_tasks() == Progress::Interrupted {
            return Err(SimError::new(
                ErrorKind::Output,
                "the wait for the computes was interrupted",
            ));
        }
        let metrics = self.core.bridge.metrics.lock().clone();
        Ok(SiteImage {
            now: self.core.now,
            round: self.core.round,
            seed: self.core.bridge.seed(),
            metrics,
            world: self.world_image(world)?,
            roster: self.roster.image(),
            timers: self.timers.image(&self.post),
            post: self.post.image(self.core.now, world)?,
            tasks: self.tasks.image()?,
        })
    }

    /// The model's own hooks and decoders run here, on data that they may not expect.
    pub(crate) fn restore(&mut self, image: SiteImage, world: &mut World) -> SimResult {
        self.catching_panics(|engine| engine.take_on(image, world))
    }

    fn take_on(&mut self, image: SiteImage, world: &mut World) -> SimResult {
        self.move_to(image.now);
        self.core.round = image.round;
        self.core.bridge.set_seed(image.seed);
        *self.core.bridge.metrics.lock() = image.metrics;
        self.restore_roster(image.roster, world)?;
        self.end_all_scripts();
        self.post.despawn_all_mail(world);
        self.restore_world(image.world, world)?;

        // The hooks have just asked for timers, tasks and the like to start afresh.
        self.core.bridge.swap_errands(&mut Vec::new());
        self.core.agenda = Agenda::default();
        self.restore_timers(image.timers, world)?;
        self.post.restore(image.post, &mut self.core, world)?;
        self.restore_tasks(image.tasks, world)?;

        let next_due = self.roster.periodic.next_due().min(self.core.agenda.next_due());
        let last_firing = self.roster.jobs.iter().map(|job| job.fired_at).max().unwrap_or_default();
        if !(last_firing..=next_due).contains(&image.now) {
            return Err(SimError::setup("the image's times contradict each other")
                .help("get a whole copy of it, or make it again"));
        }
        self.core.agenda.advance_to(image.now);
        Ok(())
    }
}

pub(crate) fn encode<T: Serialize>(value: &T) -> SimResult<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|fault| unencodable(&type_name::<T>(), fault))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> SimResult<T> {
    postcard::from_bytes(bytes).map_err(|fault| {
        SimError::setup(format!("`{}` cannot be decoded: {fault}", type_name::<T>())).help(
            "it must be the type that was encoded, without serde's `untagged`, `tag`, `flatten` \
             or `skip_serializing_if`",
        )
    })
}

pub(super) fn unencodable(name: &str, fault: postcard::Error) -> SimError {
    SimError::setup(format!("`{name}` cannot be encoded: {fault}"))
        .help("avoid serde's `flatten`, and sequences of unknown length")
}

/// The error for something that an image has and the new build does not.
pub(crate) fn lacking(what: &str, name: &str) -> SimError {
    SimError::setup(format!("the image has the {what} `{name}`, which the model's set-up lacks"))
        .help("restore it into the model that it was taken from")
}
