//! The agent models beside the same models on plain vectors: whole runs on one thread, set-up
//! included.

use std::time::Instant;

use tickwright::prelude::*;

use crate::pacing::thread_cpu_time;
use crate::{model_of, plain};

/// A scenario with its settings, and its twin on plain vectors.
pub struct Twins {
    /// The scenario's name, and then its settings.
    pub line: &'static str,
    /// The recorded time of the fastest peer, in ms: Ark.jl 0.4, or for 100,000 birds krABMaga 0.6.
    pub recorded_peer: f64,
    steps: u64,
    seeds: u64,
    /// The metric that `plain` returns for a seed.
    metric: &'static str,
    plain: fn(u64) -> f64,
}

/// Each model at each size.
#[rustfmt::skip]
pub const MODELS: [Twins; 7] = [
    Twins { line: "flocking size=small", recorded_peer: 3.69, steps: 100, seeds: 200,
        metric: "neighbours", plain: |seed| plain::flocking(seed, 100.0, 200, 5.0, 100) },
    Twins { line: "flocking size=large", recorded_peer: 13.2, steps: 100, seeds: 100,
        metric: "neighbours", plain: |seed| plain::flocking(seed, 150.0, 400, 15.0, 100) },
    Twins { line: "schelling size=small", recorded_peer: 0.85, steps: 20, seeds: 200,
        metric: "similar", plain: |seed| plain::schelling(seed, 40, 1000, 1, 3) },
    Twins { line: "schelling size=large", recorded_peer: 14.7, steps: 20, seeds: 100,
        metric: "similar", plain: |seed| plain::schelling(seed, 100, 8000, 2, 8) },
    Twins { line: "wolfsheep size=small", recorded_peer: 0.60, steps: 100, seeds: 200,
        metric: "grass", plain: |seed| plain::wolfsheep(seed, 25, [60, 40], 20, [0.2, 0.1]) },
    Twins { line: "wolfsheep size=large", recorded_peer: 18.1, steps: 100, seeds: 50,
        metric: "grass", plain: |seed| plain::wolfsheep(seed, 100, [1000, 500], 10, [0.4, 0.2]) },
    Twins { line: "flocking birds=100000 side=1000 sight=9.4", recorded_peer: 455.0, steps: 10, seeds: 5,
        metric: "neighbours", plain: |seed| plain::flocking(seed, 1000.0, 100_000, 9.4, 10) },
];

impl Twins {
    /// The time of a run in ms, of the scenario and then of its twin.
    ///
    /// # Panics
    /// If their mean outcomes differ by more than four standard errors.
    pub fn time(&self) -> [f64; 2] {
        let model = model_of(self.line);
        let (mut ours, mut plain) = (Runs::default(), Runs::default());
        // They take turns, so that a slow spell of the machine falls on both.
        for seed in 0..self.seeds {
            let mut simulation = ours.time(|| {
                let plugin = SimPlugin::default().seed(seed).threads(1);
                let mut simulation = model.build(plugin).expect("it builds");
                simulation.run_for(secs(self.steps)).expect("it runs");
                simulation
            });
            let summary = simulation.summary().expect("a summary");
            ours.outcomes.push(summary.metric(self.metric).expect("it has the metric"));
            let outcome = plain.time(|| (self.plain)(seed));
            plain.outcomes.push(outcome);
        }
        let ((our_mean, our_error), (plain_mean, plain_error)) = (ours.outcome(), plain.outcome());
        let is_same = (our_mean - plain_mean).abs() < 4.0 * libm::hypot(our_error, plain_error);
        assert!(is_same, "{}: `{}` is {our_mean}, not {plain_mean}", self.line, self.metric);
        [ours.quick_millis(), plain.quick_millis()]
    }
}

/// Unlike the wall clock, this leaves out the time that other programs take.
fn processor_time() -> Option<Duration> {
    // The kernel brings the figure up to date when a thread yields.
    std::thread::yield_now();
    thread_cpu_time()
}

#[derive(Default)]
struct Runs {
    times: Vec<Duration>,
    outcomes: Vec<f64>,
}

impl Runs {
    fn time<T>(&mut self, run: impl FnOnce() -> T) -> T {
        let (used_before, began) = (processor_time(), Instant::now());
        let result = run();
        let elapsed = began.elapsed();
        let used = processor_time().zip(used_before).map(|(after, before)| after - before);
        self.times.push(used.filter(|used| !used.is_zero()).map_or(elapsed, |it| it.min(elapsed)));
        result
    }

    /// The lower quartile. Other load on the machine inflates the median, and the very quickest
    /// run is a seed with little to do.
    fn quick_millis(mut self) -> f64 {
        self.times.sort();
        self.times[self.times.len() / 4].as_secs_f64() * 1e3
    }

    /// The mean, and its standard error.
    fn outcome(&self) -> (f64, f64) {
        let count = self.outcomes.len() as f64;
        let mean = self.outcomes.iter().sum::<f64>() / count;
        let squares: f64 = self.outcomes.iter().map(|it| (it - mean) * (it - mean)).sum();
        (mean, (squares / (count - 1.0) / count).sqrt())
    }
}
