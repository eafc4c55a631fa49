//! Workloads, each written for Tickwright and for its peers. The criterion benchmarks and the
//! `ratios` program both run them.

mod bevy_peer;
pub mod engine;
pub mod features;
pub mod memory;
pub mod models;
mod nexosim_peer;
pub mod nodes;
pub mod pacing;
mod plain;
pub mod robots;
pub mod scaling;
pub mod studies;

use std::time::{Duration, Instant};

use tickwright::prelude::*;

/// The work of one timed run, and how long it took.
#[derive(Clone, Copy)]
pub struct Timing {
    /// How many firings, messages or other units it did.
    pub units: u64,
    /// The time of the run alone, without its set-up.
    pub time: Duration,
}

impl Timing {
    /// Times `run` on something that is already set up, and then asks how much it did.
    pub fn of<T>(mut subject: T, run: impl FnOnce(&mut T), units: impl FnOnce(T) -> u64) -> Self {
        let began = Instant::now();
        run(&mut subject);
        Self { time: began.elapsed(), units: units(subject) }
    }

    /// The cost of one unit.
    pub fn nanos_per_unit(self) -> f64 {
        self.time.as_secs_f64() * 1e9 / self.units as f64
    }
}

/// One engine's way to do a workload.
pub struct Contender {
    /// The engine, or the set-up.
    pub name: &'static str,
    /// Sets the workload up, and times it.
    pub run: Box<dyn Fn() -> Timing>,
}

impl Contender {
    /// A contender that this function times.
    pub fn new(name: &'static str, run: impl Fn() -> Timing + 'static) -> Self {
        Self { name, run: Box::new(run) }
    }
}

/// The same work for several contenders, of which the first is the one under test.
pub struct Workload {
    /// What it is.
    pub name: &'static str,
    /// What is aimed at.
    pub target: &'static str,
    /// Who does it.
    pub contenders: Vec<Contender>,
}

/// A built-in scenario, given as its name and then its settings.
pub fn model_of(line: &str) -> Model {
    let (name, settings) = line.split_once(' ').unwrap_or((line, ""));
    let scenarios = tickwright::scenarios::built_in();
    let model =
        Scenario::find(&scenarios, name).and_then(|it| it.model(settings.split_whitespace()));
    model.expect("a valid scenario")
}

/// Times a built-in scenario, counting the units in one of its metrics.
pub fn time_scenario(line: &str, span: Duration, threads: usize, metric: &str) -> Timing {
    let plugin = SimPlugin::default().threads(threads);
    let mut simulation = model_of(line).build(plugin).expect("a valid scenario");
    // The startup systems are set-up, as the peers' `init` is.
    simulation.prepare().expect("it starts");
    Timing::of(
        simulation,
        |simulation| _ = simulation.run_for(span).expect("it runs"),
        |mut it| {
            it.summary().ok().and_then(|it| it.metric(metric)).expect("it has the metric") as u64
        },
    )
}
