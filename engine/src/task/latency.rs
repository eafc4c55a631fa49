//! How long a task takes in virtual time.

use std::time::Duration;

use crate::error::{SimError, SimResult};
use crate::time::nanos;
use crate::{Random, ns};

/// A model of the time from a task's gather to its commit. A [`Duration`] converts to a fixed
/// latency, and a [`Spread`] to a drawn one. A processor's speed divides all but `Live`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Latency {
    /// Always this long.
    Fixed(Duration),
    /// Drawn for each run, from a stream that belongs to the task and its owner.
    Drawn(Spread),
    /// `base + per_unit × units`, for the units that compute [counts](crate::TaskRun::count).
    Counted {
        /// The time that a run takes with no units.
        base: Duration,
        /// The time that each unit adds.
        per_unit: Duration,
    },
    /// The time that compute takes on this host, times a factor. Results then depend on the host.
    Measured {
        /// How many times slower the modeled computer is.
        factor: f64,
    },
    /// Until compute really finishes, in a paced run. Results then depend on the host.
    Live,
}

impl Latency {
    /// `base + per_unit × units`.
    pub fn counted(base: Duration, per_unit: Duration) -> Self {
        Self::Counted { base, per_unit }
    }

    /// The counted model that best fits timings from your own board, given as (units, time).
    ///
    /// It is the least-squares line among those with no negative part.
    ///
    /// ```
    /// # use tickwright_engine::*;
    /// let timings = [(1000, ms(12)), (2000, ms(22)), (4000, ms(42))];
    /// assert_eq!(Latency::fit(&timings)?, Latency::counted(ms(2), us(10)));
    /// # Ok::<(), SimError>(())
    /// ```
    pub fn fit(timings: &[(u64, Duration)]) -> Result<Self, SimError> {
        if timings.iter().all(|&(units, _)| units == timings[0].0) {
            return Err(SimError::setup("a counted latency cannot be fitted to these timings")
                .help("time runs of at least two different sizes"));
        }
        let mean = |term: &dyn Fn(f64, f64) -> f64| {
            let terms = timings.iter().map(|&(units, time)| term(units as f64, nanos(time) as f64));
            terms.sum::<f64>() / timings.len() as f64
        };
        let (units, time) = (mean(&|x, _| x), mean(&|_, y| y));
        let covariance = mean(&|x, y| (x - units) * (y - time));
        let slope = (covariance / mean(&|x, _| (x - units) * (x - units))).max(0.0);
        let (base, per_unit) = match time - slope * units {
            base if base >= 0.0 => (base, slope),
            _ => (0.0, mean(&|x, y| x * y) / mean(&|x, _| x * x)),
        };
        if per_unit > 0.0 && per_unit < 10.0 {
            let cause = format!("a unit costs {per_unit:.2} ns, too little for whole nanoseconds");
            return Err(SimError::setup(cause).help("count larger units, such as batches of 100"));
        }
        Ok(Self::counted(ns(base.round() as u64), ns(per_unit.round() as u64)))
    }

    pub(super) fn can_be_zero(&self) -> bool {
        match self {
            Self::Fixed(least) | Self::Counted { base: least, .. } => least.is_zero(),
            Self::Drawn(spread) => spread.least().is_zero(),
            Self::Measured { .. } | Self::Live => false,
        }
    }

    pub(super) fn check(&self, task: &str) -> SimResult {
        let help = match self {
            Self::Measured { factor } if !(factor.is_finite() && *factor > 0.0) => {
                "give it a finite factor above zero"
            }
            Self::Drawn(Spread::Uniform { least, most }) if most < least => {
                "`most` must not be below `least`"
            }
            Self::Drawn(Spread::Exponential { least, mean }) if mean < least => {
                "`mean` must not be below `least`"
            }
            Self::Drawn(Spread::LogNormal { sigma, .. })
                if !(sigma.is_finite() && *sigma >= 0.0) =>
            {
                "`sigma` must be finite and not negative"
            }
            Self::Drawn(Spread::Samples(samples)) if samples.is_empty() => "give it some samples",
            _ => return Ok(()),
        };
        Err(SimError::setup(format!("task `{task}` has the latency {self:?}")).help(help))
    }
}

impl From<Duration> for Latency {
    fn from(latency: Duration) -> Self {
        Self::Fixed(latency)
    }
}

impl From<Spread> for Latency {
    fn from(spread: Spread) -> Self {
        Self::Drawn(spread)
    }
}

/// A distribution of durations.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant explains its fields")]
#[non_exhaustive]
pub enum Spread {
    /// Anywhere from `least` to `most`, both included.
    Uniform { least: Duration, most: Duration },
    /// `least` plus an exponential delay, with `mean` the mean of the sum.
    Exponential { least: Duration, mean: Duration },
    /// A bell curve, with draws below `least` raised to it.
    Normal { least: Duration, mean: Duration, deviation: Duration },
    /// A long tail: `median × exp(sigma × z)` for a standard normal z, and at least 1 ns.
    LogNormal { median: Duration, sigma: f64 },
    /// One of these, such as timings from a real computer.
    Samples(Vec<Duration>),
}

impl Spread {
    /// Draws a duration.
    pub fn draw<P: Send + Sync>(&self, random: &mut Random<P>) -> Duration {
        let real = |span: &Duration| nanos(*span) as f64;
        let drawn = match self {
            Self::Uniform { least, most } => {
                let width = nanos(most.saturating_sub(*least));
                return least.saturating_add(ns(random.below(width.saturating_add(1))));
            }
            Self::Samples(samples) => return random.pick(samples).copied().unwrap_or_default(),
            Self::Exponential { least, mean } => {
                real(least) + random.exponential(real(mean) - real(least))
            }
            Self::Normal { mean, deviation, .. } => random.normal(real(mean), real(deviation)),
            Self::LogNormal { median, sigma } => {
                real(median) * libm::exp(random.normal(0.0, *sigma))
            }
        };
        ns(drawn.round() as u64).max(self.least())
    }

    fn least(&self) -> Duration {
        match self {
            Self::Uniform { least, .. }
            | Self::Exponential { least, .. }
            | Self::Normal { least, .. } => *least,
            Self::LogNormal { .. } => ns(1),
            Self::Samples(samples) => samples.iter().copied().min().unwrap_or_default(),
        }
    }
}

/// One run's latency, as far as it is known at the start.
#[derive(Clone, Copy)]
pub(super) struct Meter {
    pub reading: Reading,
    pub speed: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Reading {
    Known(u64),
    Counted { base: u64, per_unit: u64 },
    Measured(f64),
    Live,
}

impl Meter {
    pub fn new(latency: &Latency, speed: f64, stream: impl FnOnce() -> Random) -> Self {
        let reading = match latency {
            Latency::Fixed(latency) => Reading::Known(nanos(*latency)),
            Latency::Drawn(spread) => Reading::Known(nanos(spread.draw(&mut stream()))),
            Latency::Counted { base, per_unit } => {
                Reading::Counted { base: nanos(*base), per_unit: nanos(*per_unit) }
            }
            Latency::Measured { factor } => Reading::Measured(*factor),
            Latency::Live => Reading::Live,
        };
        Self { reading, speed }
    }

    /// Whether the host decides it.
    pub fn is_hosts(&self) -> bool {
        matches!(self.reading, Reading::Measured(_) | Reading::Live)
    }

    pub fn without_wall_clock(self) -> Self {
        match self.reading {
            Reading::Live => Self { reading: Reading::Measured(1.0), speed: 1.0 },
            _ => self,
        }
    }

    /// The latency in nanoseconds if compute ended after this much work. It never falls as the
    /// work grows, so the work done so far gives a lower bound.
    pub fn nanos(&self, units: u64, host_time: impl FnOnce() -> Duration) -> u64 {
        let at_unit_speed = match self.reading {
            Reading::Known(latency) => latency,
            Reading::Counted { base, per_unit } => {
                base.saturating_add(per_unit.saturating_mul(units))
            }
            Reading::Measured(factor) => ((nanos(host_time()) as f64 * factor) as u64).max(1),
            Reading::Live => 1,
        };
        if self.speed == 1.0 {
            at_unit_speed
        } else {
            (at_unit_speed as f64 / self.speed).ceil() as u64
        }
    }

    /// The fewest units with which the run would take longer than `span`.
    pub fn units_beyond(&self, span: Duration) -> u64 {
        let Reading::Counted { base, per_unit } = self.reading else { return u64::MAX };
        let is_beyond = |units| self.nanos(units, Duration::default) > nanos(span);
        // A search agrees with `nanos` to the last bit, which its inverse in floats would not. The
        // inverse only tells it where to start.
        let guess = ((nanos(span) as f64 * self.speed - base as f64) / per_unit as f64) as u64;
        let (low, high) = (guess.saturating_sub(1), guess.saturating_add(2));
        let mut fitting = if is_beyond(low) { 0 } else { low };
        let mut beyond = if is_beyond(high) { high } else { u64::MAX };
        while fitting < beyond {
            let middle = fitting + (beyond - fitting) / 2;
            if is_beyond(middle) {
                beyond = middle;
            } else {
                fitting = middle + 1;
            }
        }
        beyond
    }
}
