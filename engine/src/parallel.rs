//! A simulation's threads, and loops that use them without changing the result.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use parking_lot::Mutex;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::bridge::Bridge;
use crate::task::ComputeQueue;

/// More threads than this would only exhaust the host.
const MAX_THREADS: usize = 1024;
/// Waking a parked thread takes about 40 µs, so a shorter loop is done sooner without it.
const WORTH_SHARING: Duration = Duration::from_micros(100);
/// Enough chunks for the threads to even out when one starts late.
const CHUNKS_PER_THREAD: usize = 8;
/// A loop that is far too short to share is timed this rarely, since timing costs more than it.
const SHORT_LOOP_TIMING_INTERVAL: u32 = 32;

/// The pools start on first use. Loops have their own, so that long computes cannot starve them.
pub(crate) struct Threads {
    pub count: usize,
    pub queue: Arc<ComputeQueue>,
    loops: OnceLock<ThreadPool>,
    computes: OnceLock<ThreadPool>,
}

impl Threads {
    pub fn new(count: usize) -> Arc<Self> {
        let count = match count {
            0 => std::thread::available_parallelism().map_or(1, usize::from),
            count => count.min(MAX_THREADS),
        };
        Arc::new(Self {
            count,
            queue: Arc::default(),
            loops: OnceLock::new(),
            computes: OnceLock::new(),
        })
    }

    pub fn compute_pool(&self) -> &ThreadPool {
        self.computes.get_or_init(|| start_pool("compute", self.count))
    }

    fn loop_pool(&self) -> &ThreadPool {
        self.loops.get_or_init(|| start_pool("loop", self.count - 1))
    }
}

fn start_pool(role: &'static str, threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(move |index| format!("tickwright-{role}-{index}"))
        .build()
        .expect("the host refused to start a thread: ask for fewer threads")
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
    cost: Local<'s, LoopCost>,
}

#[derive(Default)]
struct LoopCost {
    /// The time that the last timed loop would have taken on one thread.
    last: Option<Duration>,
    untimed_loops: u32,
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
        let cost = &mut *self.cost;
        if threads.count > 1 && cost.last.is_none_or(|last| last >= WORTH_SHARING) {
            cost.last = Some(share(threads, items.into_iter().collect(), output, body));
            return;
        }
        cost.untimed_loops += 1;
        let is_short = cost.last.is_none_or(|last| last < WORTH_SHARING / 20);
        let is_timed = !is_short || cost.untimed_loops >= SHORT_LOOP_TIMING_INTERVAL;
        let began = is_timed.then(Instant::now);
        let whole = output.whole();
        items.into_iter().for_each(|item| body(item, whole));
        if let Some(began) = began {
            *cost = LoopCost { last: Some(began.elapsed()), untimed_loops: 0 };
        }
    }
}

/// Runs the loop on every thread, and returns the time spent in its body.
fn share<T: Send, C: Collector>(
    threads: &Threads,
    mut items: Vec<T>,
    output: &mut C,
    body: impl Fn(T, &mut C::Part) + Sync,
) -> Duration {
    let chunk_size = items.len().div_ceil(threads.count * CHUNKS_PER_THREAD).max(1);
    let mut chunks = Vec::new();
    while !items.is_empty() {
        let start = items.len().saturating_sub(chunk_size);
        chunks.push((items.split_off(start), output.new_part(), Duration::ZERO));
    }
    chunks.reverse();

    let helpers = threads.count.min(chunks.len()).saturating_sub(1);
    let unclaimed = Mutex::new(chunks.iter_mut());
    let claim = || unclaimed.lock().next();
    let work = || {
        while let Some((items, part, spent)) = claim() {
            let began = Instant::now();
            items.drain(..).for_each(|item| body(item, part));
            *spent = began.elapsed();
        }
    };
    threads.loop_pool().in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| work()));
        work();
    });

    let spent = chunks.iter().map(|(_, _, spent)| *spent).sum();
    chunks.into_iter().for_each(|(_, part, _)| output.join(part));
    spent
}
