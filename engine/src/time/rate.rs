use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Grid, SimTime, nanos};
use crate::error::{SimError, SimResult};

/// How often something fires. A [`Duration`] converts to a period, and [`hz`] makes a frequency.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rate {
    /// Once in each span of this length.
    Period(Duration),
    /// This many times a second, read as its shortest decimal: 29.97 is exactly 2997/100.
    Hertz(f64),
    /// At every multiple of the tick size, which must have been set.
    EveryTick,
}

/// This many times a second, exactly and for ever.
pub fn hz(frequency: impl Into<f64>) -> Rate {
    Rate::Hertz(frequency.into())
}

impl From<Duration> for Rate {
    fn from(period: Duration) -> Self {
        Self::Period(period)
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Period(period) => write!(f, "{period:?}"),
            Self::Hertz(frequency) => write!(f, "{frequency}Hz"),
            Self::EveryTick => f.write_str("every tick"),
        }
    }
}

/// Nanoseconds as a whole part and a numerator over the cadence's denominator.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Mixed {
    whole: u64,
    parts: u64,
}

/// The exact series of times at which a rate fires. Only what it reports is rounded, so the
/// rounding never adds up.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Cadence {
    next: Mixed,
    #[serde(deserialize_with = "stored_period")]
    period: Mixed,
    denominator: u64,
}

/// A period of zero would hold the run at one instant for ever.
fn stored_period<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Mixed, D::Error> {
    let period = Some(Mixed::deserialize(deserializer)?).filter(|period| period.whole > 0);
    period.ok_or_else(|| serde::de::Error::custom("a period of zero"))
}

impl Cadence {
    /// Fires at `first`, or one period after `now`, and at the rate from then on. `owner` names
    /// the job or timer in an error.
    pub fn new(
        rate: Rate,
        now: SimTime,
        first: Option<SimTime>,
        grid: Grid,
        owner: impl Fn() -> String,
    ) -> SimResult<Self> {
        let refuse = |fault: String| SimError::setup(format!("{} {fault}", owner()));
        let (period, denominator) = match rate {
            Rate::Period(period) => (Mixed { whole: nanos(period), parts: 0 }, 1),
            Rate::Hertz(frequency) if frequency > 0.0 && frequency.is_finite() => {
                period_of(frequency)
            }
            Rate::Hertz(_) => {
                return Err(refuse(format!("has the frequency {rate}"))
                    .help("give it a finite frequency above zero"));
            }
            Rate::EveryTick if grid.tick_nanos == 1 => {
                return Err(refuse("fires every tick, but no tick size is set".into())
                    .help("set one with `SimPlugin::default().tick(..)`"));
            }
            Rate::EveryTick => (Mixed { whole: grid.tick_nanos, parts: 0 }, 1),
        };
        if period.whole < grid.tick_nanos {
            let tick = Duration::from_nanos(grid.tick_nanos);
            return Err(refuse(format!("has the rate {rate}, which is faster than the tick"))
                .help(format!("give it a period of at least {tick:?}")));
        }
        if let Some(first) = first.filter(|&first| first < now) {
            return Err(refuse(format!("first fires at {first}, but it is already {now}"))
                .help("give `first_at` a time that has not passed"));
        }
        let next = Mixed { whole: first.unwrap_or(now).as_nanos(), parts: 0 };
        let mut cadence = Self { next, period, denominator };
        if first.is_none() {
            cadence.advance();
        }
        Ok(cadence)
    }

    #[inline]
    pub fn due(&self, grid: Grid) -> SimTime {
        grid.round_up(SimTime::from_nanos(self.next.whole).plus((self.next.parts > 0).into()))
    }

    #[inline]
    pub fn advance(&mut self) {
        self.next.whole = self.next.whole.saturating_add(self.period.whole);
        self.next.parts += self.period.parts;
        if self.next.parts >= self.denominator {
            self.next.parts -= self.denominator;
            self.next.whole = self.next.whole.saturating_add(1);
        }
    }
}

/// The period of a positive frequency, and its denominator.
fn period_of(frequency: f64) -> (Mixed, u64) {
    // Rust prints the shortest decimal that reads back as the same float: at most 17 digits.
    let decimal = format!("{frequency:e}");
    let (mantissa, exponent) = decimal.split_once('e').expect("`{:e}` prints an exponent");
    let digits = mantissa.replace('.', "");
    let exponent = exponent.parse::<i32>().expect("an integer") + 1 - digits.len() as i32;
    let digits: u64 = digits.parse().expect("at most 17 digits");

    // The period is 10^(9 - exponent) / digits nanoseconds.
    let Ok(power) = u32::try_from(9 - exponent) else { return (Mixed { whole: 0, parts: 0 }, 1) };
    let numerator = 10_u128.saturating_pow(power);
    let whole = u64::try_from(numerator / u128::from(digits)).unwrap_or(u64::MAX);
    (Mixed { whole, parts: (numerator % u128::from(digits)) as u64 }, digits)
}
