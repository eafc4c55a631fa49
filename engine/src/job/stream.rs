use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;

use super::Enlistment;
use crate::bridge::Bridge;
use crate::{Address, Random, SimError};

/// The job's own [`Random`] stream, derived from the seed, the job's name and the purpose. Two in
/// one job draw different numbers.
#[derive(SystemParam)]
pub struct JobRandom<'s, Purpose: Send + Sync + 'static = ()> {
    stream: Local<'s, JobStream<Purpose>>,
}

struct JobStream<P: Send + Sync + 'static> {
    random: Random<P>,
    copy: Arc<StreamCopy>,
}

/// The state of a job's stream between firings, where snapshots and forks can reach it.
#[derive(Default)]
pub(crate) struct StreamCopy {
    purpose: u64,
    state: [AtomicU64; 2],
    is_replaced: AtomicBool,
}

impl StreamCopy {
    pub fn state(&self) -> [u64; 2] {
        self.state.each_ref().map(|half| half.load(Relaxed))
    }

    pub fn replace(&self, state: [u64; 2]) {
        self.store(state);
        self.is_replaced.store(true, Relaxed);
    }

    pub fn reseed(&self, job: Address, seed: u64) {
        self.replace(self.start::<()>(job, seed).state);
    }

    fn start<P: Send + Sync + 'static>(&self, job: Address, seed: u64) -> Random<P> {
        Random::derive(seed, [job.to_bits(), self.purpose])
    }

    #[inline]
    fn store(&self, state: [u64; 2]) {
        self.state.iter().zip(state).for_each(|(half, value)| half.store(value, Relaxed));
    }
}

impl<P: Send + Sync + 'static> FromWorld for JobStream<P> {
    fn from_world(world: &mut World) -> Self {
        let bridge = Bridge::of(world);
        let Some(mut job) = Enlistment::current(world) else {
            let error = SimError::setup("a system that is no job uses `JobRandom`");
            bridge.fail(error.help("draw from `world.random(\"purpose\")` instead"));
            return Self { random: Random::derive(0, []), copy: Arc::default() };
        };
        // The systems of a mounted schedule, or a job and its condition, must not draw alike.
        let is_free = |purpose: &u64| job.streams.iter().all(|other| other.purpose != *purpose);
        let purpose = (0..).map(|nth| Random::<P>::purpose_key().wrapping_add(nth)).find(is_free);
        let purpose = purpose.expect("a job has few streams");
        let copy = Arc::new(StreamCopy { purpose, ..StreamCopy::default() });
        let random = copy.start(job.address, bridge.seed());
        copy.store(random.state);
        job.streams.push(copy.clone());
        Self { random, copy }
    }
}

impl<P: Send + Sync + 'static> Deref for JobRandom<'_, P> {
    type Target = Random<P>;

    fn deref(&self) -> &Random<P> {
        &self.stream.random
    }
}

impl<P: Send + Sync + 'static> DerefMut for JobRandom<'_, P> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Random<P> {
        let JobStream { random, copy } = &mut *self.stream;
        if copy.is_replaced.load(Relaxed) {
            copy.is_replaced.store(false, Relaxed);
            random.state = copy.state();
        }
        random
    }
}

impl<P: Send + Sync + 'static> Drop for JobRandom<'_, P> {
    #[inline]
    fn drop(&mut self) {
        let state = self.deref_mut().state;
        self.stream.copy.store(state);
    }
}
