use std::fmt;
use std::ops::{Add, Sub};
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// An instant of virtual time: whole nanoseconds since the simulation began, up to 584 years.
///
/// Spans of virtual time are plain [`Duration`]s. A duration also converts to, and compares
/// with, the instant that long after the beginning.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SimTime(u64);

impl SimTime {
    /// The beginning.
    pub const ZERO: Self = Self(0);
    /// Later than any instant that a run can reach. Sums that overflow end here.
    pub const NEVER: Self = Self(u64::MAX);

    /// The instant this many nanoseconds after the beginning.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the beginning.
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// Whole milliseconds since the beginning.
    pub const fn as_millis(self) -> u64 {
        self.0 / 1_000_000
    }

    /// Seconds since the beginning.
    pub const fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e9
    }

    pub(crate) const fn plus(self, nanos: u64) -> Self {
        Self(self.0.saturating_add(nanos))
    }
}

impl From<Duration> for SimTime {
    #[inline]
    fn from(since_beginning: Duration) -> Self {
        Self(nanos(since_beginning))
    }
}

impl PartialEq<Duration> for SimTime {
    fn eq(&self, since_beginning: &Duration) -> bool {
        *self == Self::from(*since_beginning)
    }
}

impl PartialOrd<Duration> for SimTime {
    fn partial_cmp(&self, since_beginning: &Duration) -> Option<std::cmp::Ordering> {
        Some(self.cmp(&Self::from(*since_beginning)))
    }
}

impl Add<Duration> for SimTime {
    type Output = Self;

    #[inline]
    fn add(self, span: Duration) -> Self {
        self.plus(nanos(span))
    }
}

impl Sub for SimTime {
    type Output = Duration;

    /// The time since `earlier`, or zero if that is in fact later.
    #[inline]
    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for SimTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&(*self - Self::ZERO), f)
    }
}

impl fmt::Debug for SimTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[inline]
pub(crate) fn nanos(span: Duration) -> u64 {
    span.as_secs().saturating_mul(1_000_000_000).saturating_add(span.subsec_nanos().into())
}

/// The instants at which something can be due: the multiples of the tick size.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub tick_nanos: u64,
}

impl Grid {
    #[inline]
    pub fn round_up(self, time: SimTime) -> SimTime {
        // Spares nearly every simulation a division for each message and firing.
        if self.tick_nanos == 1 {
            return time;
        }
        time.0.checked_next_multiple_of(self.tick_nanos).map_or(SimTime::NEVER, SimTime)
    }
}

/// This many nanoseconds.
pub const fn ns(count: u64) -> Duration {
    Duration::from_nanos(count)
}

/// This many microseconds.
pub const fn us(count: u64) -> Duration {
    Duration::from_micros(count)
}

/// This many milliseconds.
pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// This many seconds.
pub const fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// This many minutes.
pub const fn mins(count: u64) -> Duration {
    secs(count.saturating_mul(60))
}

/// This many hours.
pub const fn hours(count: u64) -> Duration {
    mins(count.saturating_mul(60))
}
