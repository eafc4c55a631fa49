//! Running computes on the host. Nothing here affects a result.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::context::{Baggage, Briefing, Erased, TaskRun};
use crate::error::panic_message;
use crate::threads::Threads;
use crate::{Control, SimTime};

/// A compute function with its gathered input.
pub(super) type Work = Box<dyn FnOnce(&mut TaskRun) -> Erased + Send>;

/// What the simulation and a running compute tell each other.
#[derive(Default)]
pub(super) struct Signals {
    pub units: AtomicU64,
    pub is_cancelled: AtomicBool,
}

pub(super) struct Outcome {
    /// The result, or the message of a panic.
    pub result: Result<Erased, String>,
    pub units: u64,
    pub host_time: Option<Duration>,
    pub baggage: Baggage,
}

pub(super) fn perform(
    work: Work,
    briefing: Briefing,
    signals: &Signals,
    began: Option<Instant>,
) -> Outcome {
    let mut run = TaskRun { briefing, signals, units: 0, random: None };
    let result = catch_unwind(AssertUnwindSafe(|| work(&mut run)));
    Outcome {
        result: result.map_err(|panic| panic_message(&*panic)),
        units: run.units,
        host_time: began.map(|began| began.elapsed()),
        baggage: run.briefing.baggage,
    }
}

/// A compute that whichever thread claims it first will run.
pub(crate) struct Compute {
    pub(super) signals: Signals,
    /// Whether its task has finished a run before. The simulation's thread takes on no other
    /// compute early, since nothing says that it would be back in time for the next tick.
    pub is_familiar: bool,
    began: OnceLock<Instant>,
    is_queued: AtomicBool,
    is_done: AtomicBool,
    input: Mutex<Option<(Work, Briefing)>>,
    outcome: Mutex<Option<Outcome>>,
    control: Control,
}

impl Compute {
    pub(super) fn new(
        work: Work,
        briefing: Briefing,
        is_familiar: bool,
        control: Control,
    ) -> Arc<Self> {
        Arc::new(Self {
            signals: Signals::default(),
            is_familiar,
            began: OnceLock::new(),
            is_queued: AtomicBool::new(false),
            is_done: AtomicBool::new(false),
            input: Mutex::new(Some((work, briefing))),
            outcome: Mutex::new(None),
            control,
        })
    }

    /// Leaves it for the workers, unless that has been done, and has up to `workers` of them work.
    pub fn hand_over(self: &Arc<Self>, needed_by: SimTime, workers: usize, threads: &Arc<Threads>) {
        if !self.is_queued.swap(true, Relaxed) {
            threads.queue.push(Arc::clone(self), needed_by);
            threads.wake_worker(workers);
        }
    }

    /// Runs it on this thread. Returns false if it was already claimed or cancelled.
    pub fn try_run(&self) -> bool {
        let Some((work, briefing)) = self.input.lock().take() else { return false };
        let began = *self.began.get_or_init(Instant::now);
        *self.outcome.lock() = Some(perform(work, briefing, &self.signals, Some(began)));
        self.is_done.store(true, Release);
        self.control.ring();
        true
    }

    pub fn cancel(&self) {
        self.signals.is_cancelled.store(true, Relaxed);
        self.input.lock().take();
    }

    pub(super) fn take_outcome(&self) -> Option<Outcome> {
        self.is_done.load(Acquire).then(|| self.outcome.lock().take()).flatten()
    }

    pub fn host_time_so_far(&self) -> Duration {
        self.began.get().map(Instant::elapsed).unwrap_or_default()
    }
}

/// The computes that no thread has claimed, in the order in which the simulation will need them.
#[derive(Default)]
pub(crate) struct ComputeQueue {
    state: Mutex<QueueState>,
    /// Lets a lingering worker look without taking the lock.
    length: AtomicUsize,
}

#[derive(Default)]
struct QueueState {
    waiting: BTreeMap<(SimTime, u64), Arc<Compute>>,
    arrivals: u64,
}

impl ComputeQueue {
    fn push(&self, compute: Arc<Compute>, needed_by: SimTime) {
        let mut state = self.state.lock();
        state.arrivals += 1;
        let key = (needed_by, state.arrivals);
        state.waiting.insert(key, compute);
        self.length.store(state.waiting.len(), Relaxed);
    }

    pub fn is_empty(&self) -> bool {
        self.length.load(Relaxed) == 0
    }

    /// Runs the most urgent compute on this thread. Returns false if there is none that it accepts.
    pub fn run_next(&self, accept: impl Fn(&Compute) -> bool) -> bool {
        if self.is_empty() {
            return false;
        }
        let mut state = self.state.lock();
        let first = state.waiting.first_entry().filter(|first| accept(first.get()));
        let Some(compute) = first.map(|first| first.remove()) else { return false };
        self.length.store(state.waiting.len(), Relaxed);
        drop(state);
        compute.try_run();
        true
    }
}
