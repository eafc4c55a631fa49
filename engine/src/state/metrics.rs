use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use serde::{Deserialize, Serialize};

use crate::Histogram;
use crate::error::{SimError, SimResult};
use crate::job::Alone;

/// A figure that a run reports. Its kind says how the figures of several sites combine.
///
/// Metrics describe a simulation and are no part of it, so they are not in the digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    /// Adds up.
    Counter(u64),
    /// The latest value, and the last site's.
    Gauge(f64),
    /// The least value.
    Min(f64),
    /// The greatest value.
    Max(f64),
    /// Every value.
    Histogram(Histogram),
}

impl Metric {
    /// The metric as one number, which for a histogram is its mean.
    pub fn value(&self) -> Option<f64> {
        match self {
            Self::Counter(count) => Some(*count as f64),
            Self::Gauge(value) | Self::Min(value) | Self::Max(value) => Some(*value),
            Self::Histogram(values) => values.mean(),
        }
    }

    /// Combines it with a later value, or the next site's, of the metric of this name.
    pub fn merge(&mut self, name: &str, later: &Self) -> Result<(), SimError> {
        match (self, later) {
            (Self::Counter(count), Self::Counter(more)) => *count += more,
            (Self::Gauge(value), Self::Gauge(later)) => *value = *later,
            (Self::Min(value), Self::Min(other)) => *value = value.min(*other),
            (Self::Max(value), Self::Max(other)) => *value = value.max(*other),
            (Self::Histogram(values), Self::Histogram(more)) => values.merge(more),
            _ => {
                return Err(SimError::setup(format!("the metric `{name}` is of two kinds"))
                    .help("give each kind a name of its own"));
            }
        }
        Ok(())
    }
}

/// Records metrics from a job in any phase. It conflicts with nothing.
///
/// A figure that can be read off the world costs nothing during the run if it is declared with
/// [`add_metric`](crate::SimApp::add_metric) instead.
#[derive(SystemParam)]
pub struct Metrics<'s> {
    /// Jobs can share a metric, and the order of their values matters.
    bridge: Local<'s, Alone>,
}

impl Metrics<'_> {
    /// Adds to a counter. Adding 0 makes it appear.
    pub fn add(&mut self, name: &str, amount: u64) {
        self.record(name, Metric::Counter(amount));
    }

    /// Sets a gauge.
    pub fn set(&mut self, name: &str, value: f64) {
        self.record(name, Metric::Gauge(value));
    }

    /// Keeps the least value.
    pub fn min(&mut self, name: &str, value: f64) {
        self.record(name, Metric::Min(value));
    }

    /// Keeps the greatest value.
    pub fn max(&mut self, name: &str, value: f64) {
        self.record(name, Metric::Max(value));
    }

    /// Adds a value to a histogram.
    pub fn sample(&mut self, name: &str, value: f64) {
        if let Some(Metric::Histogram(values)) = self.bridge.0.metrics.lock().get_mut(name) {
            return values.record(value);
        }
        let mut values = Histogram::default();
        values.record(value);
        self.record(name, Metric::Histogram(values));
    }

    fn record(&mut self, name: &str, metric: Metric) {
        if let Err(error) = record(&mut self.bridge.0.metrics.lock(), name, metric) {
            self.bridge.0.fail(error);
        }
    }
}

pub(super) fn record(
    metrics: &mut std::collections::BTreeMap<String, Metric>,
    name: &str,
    metric: Metric,
) -> SimResult {
    match metrics.get_mut(name) {
        Some(known) => known.merge(name, &metric),
        None => Ok(_ = metrics.insert(name.to_owned(), metric)),
    }
}
