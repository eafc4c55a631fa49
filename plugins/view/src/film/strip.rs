use std::time::Duration;

use tickwright_engine::{Sight, SimTime, ns};

/// Samples of a site at each multiple of an interval, which can be doubled afterwards.
pub(super) struct Strip<T> {
    /// Each holds until the next.
    pub samples: Vec<(SimTime, T)>,
    interval_nanos: u64,
    next: SimTime,
}

impl<T> Strip<T> {
    pub fn new(start: SimTime, interval: Duration) -> Self {
        let interval_nanos = SimTime::from(interval).as_nanos().max(1);
        Self { samples: Vec::new(), interval_nanos, next: start }
    }

    pub fn interval(&self) -> Duration {
        ns(self.interval_nanos)
    }

    pub fn next(&self) -> SimTime {
        self.next
    }

    /// The time of the sample that this sight is to give, if one is due. The last look always is.
    pub fn claim(&mut self, sight: &Sight) -> Option<SimTime> {
        let (due, until) = (self.next, sight.unchanged_until());
        if until == SimTime::NEVER {
            return Some(sight.now());
        }
        (due < until).then(|| {
            let next = until.as_nanos().checked_next_multiple_of(self.interval_nanos);
            self.next = next.map_or(SimTime::NEVER, SimTime::from_nanos);
            sight.now().min(due)
        })
    }

    /// Doubles the interval. The first and the last sample stay.
    pub fn halve(&mut self) {
        self.interval_nanos = self.interval_nanos.saturating_mul(2);
        let slot = |time: SimTime| time.as_nanos().div_ceil(self.interval_nanos);
        for sample in std::mem::take(&mut self.samples) {
            if matches!(self.samples[..], [_, .., (last, _)] if slot(last) == slot(sample.0)) {
                self.samples.pop();
            }
            self.samples.push(sample);
        }
    }
}
