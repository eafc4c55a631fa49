use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A bucket is a float's sign, exponent and first six bits of mantissa.
const DROPPED_BITS: u32 = 46;

/// The distribution of some numbers, in little memory. The count, mean and extremes are exact,
/// and a quantile is within 1%.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    count: u64,
    sum: f64,
    range: Option<(f64, f64)>,
    buckets: Vec<(i32, u64)>,
}

impl Histogram {
    /// Adds a number. NaN, which has no place in an order, is left out.
    #[inline]
    pub fn record(&mut self, value: f64) {
        if value.is_nan() {
            return;
        }
        self.count += 1;
        self.sum += value;
        self.widen(value, value);
        let magnitude = (value.abs().to_bits() >> DROPPED_BITS) as i32;
        self.add_to(if value < 0.0 { -magnitude } else { magnitude }, 1);
    }

    #[inline]
    pub(crate) fn record_millis(&mut self, span: Duration) {
        self.record(crate::time::nanos(span) as f64 / 1e6);
    }

    /// Adds all the numbers of another.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        other.range.into_iter().for_each(|(min, max)| self.widen(min, max));
        other.buckets.iter().for_each(|&(bucket, count)| self.add_to(bucket, count));
    }

    #[inline]
    fn add_to(&mut self, bucket: i32, count: u64) {
        match self.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
            Ok(index) => self.buckets[index].1 += count,
            Err(index) => self.buckets.insert(index, (bucket, count)),
        }
    }

    #[inline]
    fn widen(&mut self, min: f64, max: f64) {
        let range = self.range.get_or_insert((min, max));
        if min < range.0 || max > range.1 {
            *range = (range.0.min(min), range.1.max(max));
        }
    }

    /// How many numbers it holds.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Their mean, if there are any.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    /// The least of them.
    pub fn min(&self) -> Option<f64> {
        Some(self.range?.0)
    }

    /// The greatest of them.
    pub fn max(&self) -> Option<f64> {
        Some(self.range?.1)
    }

    /// The value that this share of them, from 0 to 1, do not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (min, max) = self.range?;
        let wanted = ((share * self.count as f64).ceil() as u64).clamp(1, self.count);
        let mut seen = 0;
        let &(bucket, _) = self.buckets.iter().find(|&(_, count)| {
            seen += count;
            seen >= wanted
        })?;
        let middle = u64::from(bucket.unsigned_abs()) << DROPPED_BITS | 1 << (DROPPED_BITS - 1);
        Some((f64::from_bits(middle) * f64::from(bucket.signum())).min(max).max(min))
    }
}
