//! Loops that use several threads without changing the result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;

use crate::bridge::Bridge;
use crate::threads::{Threads, WAKE_COST};

/// Sharing work costs a few microseconds even with a worker that is awake.
const WORTH_SHARING: Duration = Duration::from_micros(15);
/// Taking up a chunk costs a twentieth of this.
const LEAST_CHUNK: Duration = Duration::from_micros(3);
/// Enough chunks for the threads to even out when one starts late.
const CHUNKS_PER_THREAD: usize = 16;
/// Work that is far too short to share is timed this rarely, since timing costs more than it.
const SHORT_WORK_TIMING_INTERVAL: u32 = 61;

/// What some recurring work has lately cost on this host, as if on one thread.
#[derive(Default)]
pub(crate) struct HostCost {
    recent: Option<Duration>,
    untimed: u32,
}

impl HostCost {
    /// Work of unknown cost is worth a try.
    #[inline]
    pub fn is_worth_sharing(&self, threads: &Threads) -> bool {
        self.recent.is_none_or(|cost| {
            cost >= WORTH_SHARING && (cost >= 2 * WAKE_COST || threads.has_worker_awake())
        })
    }

    /// Does the work, and now and then times it.
    #[inline]
    pub fn sample<T>(&mut self, work: impl FnOnce() -> T) -> T {
        self.untimed += 1;
        let is_short = self.recent.is_some_and(|cost| cost < WORTH_SHARING / 3);
        let began = (!is_short || self.untimed >= SHORT_WORK_TIMING_INTERVAL).then(Instant::now);
        let result = work();
        began.into_iter().for_each(|began| self.note(began.elapsed()));
        result
    }

    fn note(&mut self, time: Duration) {
        // A rise is believed slowly, since it may only be the thread being set aside.
        let blend = |cost: Duration| (cost * 3 + time.min(cost * 8 + WORTH_SHARING)) / 4;
        *self = Self { recent: Some(self.recent.map_or(time, blend)), untimed: 0 };
    }
}

/// Output that a parallel loop writes in parts, which are then joined in the items' order.
pub trait Collector {
    /// What the loop's body writes to.
    type Part: Send;
    /// The output so far.
    fn whole(&mut self) -> &mut Self::Part;
    /// An empty part.
    fn new_part(&self) -> Self::Part;
    /// Adds a part at the end.
    fn join(&mut self, part: Self::Part);
}

impl<T: Send> Collector for Vec<T> {
    type Part = Self;

    fn whole(&mut self) -> &mut Self {
        self
    }

    fn new_part(&self) -> Self {
        Self::new()
    }

    fn join(&mut self, part: Self) {
        self.extend(part);
    }
}

/// Runs a job's loop on several threads when that pays, with the result of running it in order.
///
/// It learns the cost of an item from earlier firings, so give each loop a `Parallel` of its own.
///
/// ```
/// # use {bevy_ecs::prelude::*, tickwright_engine::*};
/// # #[derive(Component)] struct Heat(f64);
/// fn cool(mut parallel: Parallel, mut rods: Query<&mut Heat>) {
///     parallel.for_each(&mut rods, |mut heat| heat.0 *= 0.99);
/// }
/// ```
#[derive(SystemParam)]
pub struct Parallel<'s> {
    bridge: Local<'s, Bridge>,
    cost: Local<'s, HostCost>,
}

impl Parallel<'_> {
    /// Calls `body` for each item.
    pub fn for_each<T: Send>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        body: impl Fn(T) + Sync,
    ) {
        self.for_each_into(items, &mut Vec::<()>::new(), |item, _| body(item));
    }

    /// Calls `body` for each item, with somewhere to write: an [`Outbox`](crate::Outbox) or a
    /// `Vec`. What it writes ends up in the order of the items.
    pub fn for_each_into<T: Send, C: Collector>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        output: &mut C,
        body: impl Fn(T, &mut C::Part) + Sync,
    ) {
        let threads = &self.bridge.settings.threads;
        if threads.count > 1 && self.cost.is_worth_sharing(threads) {
            return share(threads, &mut self.cost, items, output, body);
        }
        let whole = output.whole();
        self.cost.sample(|| items.into_iter().for_each(|item| body(item, whole)));
    }
}

fn share<T: Send, C: Collector>(
    threads: &Arc<Threads>,
    cost: &mut HostCost,
    items: impl IntoIterator<Item = T>,
    output: &mut C,
    body: impl Fn(T, &mut C::Part) + Sync,
) {
    let mut items: Vec<_> = items.into_iter().map(Some).collect();
    let affordable = cost.recent.map_or(usize::MAX, |it| it.div_duration_f32(LEAST_CHUNK) as usize);
    let size = items.len().div_ceil(affordable.clamp(1, threads.count * CHUNKS_PER_THREAD)).max(1);
    let chunks = items.chunks_mut(size).map(|items| (items, output.new_part(), Duration::ZERO));
    let mut chunks: Vec<_> = chunks.collect();
    threads.share(&mut chunks, |(items, part, spent)| {
        let began = Instant::now();
        items.iter_mut().filter_map(Option::take).for_each(|item| body(item, part));
        *spent = began.elapsed();
    });
    cost.note(chunks.iter().map(|(_, _, spent)| *spent).sum());
    chunks.into_iter().for_each(|(_, part, _)| output.join(part));
}
