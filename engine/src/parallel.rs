//! Loops that use several threads without changing the result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;

use crate::job::Alone;
use crate::threads::{Threads, WAKE_COST};

/// Sharing work costs a few microseconds even with a worker that is awake.
const WORTH_SHARING: Duration = Duration::from_micros(15);
/// Taking up a chunk costs a twentieth of this.
const LEAST_CHUNK: Duration = Duration::from_micros(3);
/// Enough chunks for the threads to even out when one starts late.
const CHUNKS_PER_THREAD: usize = 16;
/// A loop that is far too short to share is timed this rarely, since timing costs more than it.
const SHORT_LOOP_TIMING_INTERVAL: u32 = 61;
/// Sharing has gained only what it saves beyond this share, since it also costs the next jobs their
/// data in the cache.
const BREAK_EVEN: f32 = 0.85;
/// A loop that has lost time by sharing runs alone for this many times the loss.
const PENANCE: f32 = 20.0;
/// The gains of this many firings are kept, to set against a loss.
const KEPT_GAINS: f32 = 8.0;

/// What a loop has lately cost on this host, and whether sharing it has paid.
#[derive(Default)]
struct HostCost {
    /// As if on one thread.
    recent: Option<Duration>,
    untimed: u32,
    /// The seconds that sharing has gained. It loses if the items are so light that handing them
    /// out is most of the work, or if the cores are busy.
    credit: f32,
}

impl HostCost {
    /// A loop of unknown cost is worth a try.
    #[inline]
    fn is_worth_sharing(&self, threads: &Threads) -> bool {
        let is_long =
            |cost| cost >= 2 * WAKE_COST || cost >= WORTH_SHARING && threads.has_worker_awake();
        self.recent.is_none_or(is_long) && self.credit >= 0.0
    }

    /// Runs the loop on this thread, and now and then times it.
    #[inline]
    fn run_alone(&mut self, work: impl FnOnce()) {
        self.untimed += 1;
        let is_short = self.recent.is_some_and(|cost| cost < WORTH_SHARING / 3);
        let began = (!is_short || self.untimed >= SHORT_LOOP_TIMING_INTERVAL).then(Instant::now);
        work();
        began.into_iter().for_each(|began| self.note_alone(began.elapsed()));
    }

    fn note_alone(&mut self, time: Duration) {
        let repaid = self.note(time) / PENANCE;
        self.credit = (self.credit + repaid).min(0.0);
    }

    fn note_shared(&mut self, in_body: Duration, in_all: Duration) {
        let is_first = self.recent.is_none();
        let alone = self.note(in_body);
        // The first time, the threads have to be started.
        if !is_first {
            let gain = BREAK_EVEN * alone - in_all.as_secs_f32();
            self.credit = (self.credit + gain).min(KEPT_GAINS * alone);
        }
    }

    /// Returns the new estimate, in seconds.
    fn note(&mut self, time: Duration) -> f32 {
        // A rise is believed slowly, since it may only be the thread being set aside.
        let blend = |cost: Duration| (cost * 3 + time.min(cost * 4 + WORTH_SHARING)) / 4;
        self.untimed = 0;
        let recent = self.recent.map_or(time, blend);
        self.recent.insert(recent).as_secs_f32()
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
    /// In a team of jobs, the loop would find the workers taken.
    bridge: Local<'s, Alone>,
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
        let threads = &self.bridge.0.settings.threads;
        if threads.count > 1 && self.cost.is_worth_sharing(threads) {
            return share(threads, &mut self.cost, items, output, body);
        }
        let whole = output.whole();
        self.cost.run_alone(|| items.into_iter().for_each(|item| body(item, whole)));
    }
}

fn share<T: Send, C: Collector>(
    threads: &Arc<Threads>,
    cost: &mut HostCost,
    items: impl IntoIterator<Item = T>,
    output: &mut C,
    body: impl Fn(T, &mut C::Part) + Sync,
) {
    let began = Instant::now();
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
    let in_body = chunks.iter().map(|(_, _, spent)| *spent).sum();
    chunks.into_iter().for_each(|(_, part, _)| output.join(part));
    cost.note_shared(in_body, began.elapsed());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{ms, us};

    /// How many of 1000 firings are shared, if the loop takes 1 ms alone and this long shared.
    fn shared_firings(shared: Duration) -> usize {
        let (mut cost, threads) = (HostCost::default(), Threads::new(2));
        let fire = |_: &usize| {
            let is_shared = cost.is_worth_sharing(&threads);
            if is_shared {
                cost.note_shared(ms(1), shared)
            } else {
                cost.note_alone(ms(1))
            }
            is_shared
        };
        (0..1000).filter(fire).count()
    }

    #[test]
    fn a_loop_is_shared_while_that_pays_and_seldom_tried_otherwise() {
        assert_eq!(shared_firings(us(600)), 1000);
        assert!((10..50).contains(&shared_firings(ms(2))));
    }
}
