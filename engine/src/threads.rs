//! A simulation's workers. They run computes, and join in the loops that its own thread offers.
//!
//! Nothing waits for a worker to arrive: the thread that offers a loop does whatever part of it
//! nobody else has taken. So a long compute never holds up a loop, and no more threads are busy
//! than there are cores.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::yield_now;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::task::ComputeQueue;

/// More threads than this would only exhaust the host.
const MAX_THREADS: usize = 1024;
/// About what it takes to wake a parked thread.
pub(crate) const WAKE_COST: Duration = Duration::from_micros(40);
/// How long a thread looks out for more before it parks.
pub(crate) const LINGER: Duration = Duration::from_micros(60);
/// After a loop it looks out for longer, since a loop is over too soon to wake it for.
const LINGER_AFTER_LOOP: Duration = Duration::from_micros(400);

pub(crate) struct Threads {
    pub count: usize,
    pub queue: ComputeQueue,
    /// It starts on first use.
    pool: OnceLock<ThreadPool>,
    /// How many workers are at work or looking out for it. It changes under `roll_call`.
    awake: AtomicUsize,
    roll_call: Mutex<()>,
    /// Workers read it for as long as they take part.
    offer: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    /// Counts the openings and closings of offers, so it is odd while one is open.
    offers: AtomicU64,
    /// Held by the thread whose offer is open.
    offering: Mutex<()>,
}

impl Threads {
    pub fn new(count: usize) -> Arc<Self> {
        // Asking reads several files, which takes a third of the time of a small model's set-up.
        static CORES: OnceLock<usize> = OnceLock::new();
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        let count = if count == 0 { *CORES.get_or_init(cores) } else { count.min(MAX_THREADS) };
        let (queue, pool, awake, roll_call, offer, offers, offering) = Default::default();
        Arc::new(Self { count, queue, pool, awake, roll_call, offer, offers, offering })
    }

    /// Whether a worker would see new work at once.
    #[inline]
    pub fn has_worker_awake(&self) -> bool {
        self.awake.load(Relaxed) > 0
    }

    /// Whether work is being shared, which may keep every worker from the computes.
    pub fn is_sharing(&self) -> bool {
        self.offering.is_locked()
    }

    /// Has one more worker look for work, unless `most` already do. Returns whether it woke one.
    pub fn wake_worker(self: &Arc<Self>, most: usize) -> bool {
        let roll_call = self.roll_call.lock();
        if self.awake.load(Relaxed) >= most {
            return false;
        }
        self.awake.fetch_add(1, Relaxed);
        drop(roll_call);
        let threads = Arc::clone(self);
        self.pool.get_or_init(|| start_pool(self.count)).spawn(move || threads.work());
        true
    }

    /// Calls `work` on each of `parts`, on as many threads as are free. This thread starts at the
    /// front and the workers at the back, so that from one call to the next most parts stay in one
    /// core's cache. If any panic, the first of them in order is passed on.
    pub fn share<P: Send>(self: &Arc<Self>, parts: &mut [P], work: impl Fn(&mut P) + Sync) {
        let helpers = self.count.min(parts.len()).saturating_sub(1);
        let (unclaimed, panics) =
            (Mutex::new(parts.iter_mut().enumerate()), Mutex::new(Vec::new()));
        let take_parts = |is_own: bool| loop {
            let mut rest = unclaimed.lock();
            let Some((index, part)) = (if is_own { rest.next() } else { rest.next_back() }) else {
                return;
            };
            drop(rest);
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(part))) {
                panics.lock().push((index, panic));
            }
        };
        self.offering(helpers, &|| take_parts(false), &|| take_parts(true));
        if let Some((_, panic)) = panics.into_inner().into_iter().min_by_key(|(index, _)| *index) {
            resume_unwind(panic);
        }
    }

    /// Lets workers call `theirs` while this thread calls `own`, and returns once all are done.
    #[expect(
        unsafe_code,
        reason = "rayon's safe scope waits until a worker has taken the job, and then sleeps, \
                  which takes longer than most of a tick's loops do"
    )]
    fn offering(self: &Arc<Self>, helpers: usize, theirs: &(dyn Fn() + Sync), own: &dyn Fn()) {
        // A loop within a loop, or one of another site, finds the workers taken.
        let Some(_offering) = self.offering.try_lock() else { return own() };
        let _closing = Closing(self);
        // SAFETY: the reference is used only under the lock of `offer`, and `Closing` takes it
        // back before this function returns or unwinds.
        self.set_offer(Some(unsafe {
            std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(theirs)
        }));
        self.offers.fetch_add(1, Relaxed);
        while self.wake_worker(helpers) {}
        own();
    }

    fn set_offer(&self, new: Option<&'static (dyn Fn() + Sync)>) {
        // The workers are on their last parts, so it would take longer to sleep and be woken.
        let mut waiting_since = None;
        let mut offer = loop {
            match self.offer.try_write() {
                Some(offer) => break offer,
                None if waiting_since.get_or_insert_with(Instant::now).elapsed()
                    > LINGER_AFTER_LOOP =>
                {
                    break self.offer.write();
                }
                None => yield_now(),
            }
        };
        *offer = new;
    }

    fn work(&self) {
        let (mut last_joined, mut parks_at) = (0, Instant::now() + LINGER);
        loop {
            let offers = self.offers.load(Relaxed);
            let has_offer = offers % 2 == 1 && offers != last_joined;
            if has_offer && let Some(offer) = self.offer.try_read() {
                if let Some(theirs) = *offer {
                    theirs();
                    last_joined = offers;
                }
                drop(offer);
                parks_at = Instant::now() + LINGER_AFTER_LOOP;
            } else if self.queue.run_next(|_| true) {
                parks_at = parks_at.max(Instant::now() + LINGER);
            } else if Instant::now() < parks_at {
                yield_now();
            } else {
                // Whoever has added work since will find this worker gone, and wake another.
                let _roll_call = self.roll_call.lock();
                if self.queue.is_empty() && self.offers.load(Relaxed) == offers {
                    self.awake.fetch_sub(1, Relaxed);
                    return;
                }
            }
        }
    }
}

/// Ends an offer, and waits for the workers that took it up.
struct Closing<'a>(&'a Threads);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.offers.fetch_add(1, Relaxed);
        self.0.set_offer(None);
    }
}

fn start_pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new()
        .num_threads(threads)
        .thread_name(|index| format!("tickwright-{index}"))
        .build()
        .expect("the host refused to start a thread: ask for fewer threads")
}
