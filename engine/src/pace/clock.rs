use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::time::nanos;

/// The clock that a paced run follows.
pub trait WallClock: Send + Sync + 'static {
    /// The time since some fixed moment.
    fn now(&self) -> Duration;

    /// Waits for the deadline, and may return early. `doze(span)` blocks for that long, or until
    /// the simulation has something to attend to.
    fn wait_until(&self, deadline: Duration, doze: &dyn Fn(Duration));
}

/// The host's monotonic clock.
pub struct SystemClock {
    origin: Instant,
}

/// A sleep overshoots by up to about this much, so the last stretch is spent spinning.
const SPIN: Duration = Duration::from_micros(200);

impl Default for SystemClock {
    fn default() -> Self {
        Self { origin: Instant::now() }
    }
}

impl WallClock for SystemClock {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }

    fn wait_until(&self, deadline: Duration, doze: &dyn Fn(Duration)) {
        if let Some(sleep) = deadline.saturating_sub(self.now()).checked_sub(SPIN) {
            return doze(sleep);
        }
        while self.now() < deadline {
            std::hint::spin_loop();
        }
    }
}

/// A clock for tests, which moves only when it is waited on or told to. Clones share the time.
#[derive(Clone, Default)]
pub struct FakeClock(Arc<AtomicU64>);

impl FakeClock {
    /// Lets this much time pass.
    pub fn advance(&self, span: Duration) {
        self.0.fetch_add(nanos(span), Relaxed);
    }
}

impl WallClock for FakeClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }

    fn wait_until(&self, deadline: Duration, _: &dyn Fn(Duration)) {
        self.0.fetch_max(nanos(deadline), Relaxed);
    }
}
