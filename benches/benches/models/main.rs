//! The agent models beside the same models on plain vectors: whole runs on one thread, set-up
//! included. It checks that both reach the same outcome, and prints a table as Markdown. An
//! argument keeps only the rows whose name contains it.

mod plain;

use std::time::Instant;

use tickwright::prelude::*;
use tickwright_benches::pacing::thread_cpu_time;

/// A scenario with its settings, and its twin on plain vectors.
struct Row {
    line: &'static str,
    steps: u64,
    seeds: u64,
    /// The metric that `plain` returns for a seed.
    metric: &'static str,
    plain: fn(u64) -> f64,
}

#[rustfmt::skip]
const ROWS: [Row; 7] = [
    Row { line: "flocking size=small", steps: 100, seeds: 200, metric: "neighbours",
        plain: |seed| plain::flocking(seed, 100.0, 200, 5.0, 100) },
    Row { line: "flocking size=large", steps: 100, seeds: 100, metric: "neighbours",
        plain: |seed| plain::flocking(seed, 150.0, 400, 15.0, 100) },
    Row { line: "schelling size=small", steps: 20, seeds: 200, metric: "similar",
        plain: |seed| plain::schelling(seed, 40, 1000, 1, 3) },
    Row { line: "schelling size=large", steps: 20, seeds: 100, metric: "similar",
        plain: |seed| plain::schelling(seed, 100, 8000, 2, 8) },
    Row { line: "wolfsheep size=small", steps: 100, seeds: 200, metric: "grass",
        plain: |seed| plain::wolfsheep(seed, 25, [60, 40], 20, [0.2, 0.1]) },
    Row { line: "wolfsheep size=large", steps: 100, seeds: 50, metric: "grass",
        plain: |seed| plain::wolfsheep(seed, 100, [1000, 500], 10, [0.4, 0.2]) },
    Row { line: "flocking birds=100000 side=1000 sight=9.4", steps: 10, seeds: 5, metric: "neighbours",
        plain: |seed| plain::flocking(seed, 1000.0, 100_000, 9.4, 10) },
];

fn main() -> Result {
    let part = std::env::args().skip(1).find(|arg| !arg.starts_with('-')).unwrap_or_default();
    println!("| Model | Tickwright, ms | Plain vectors, ms | Time ÷ plain | Outcome | Plain |");
    println!("| --- | --- | --- | --- | --- | --- |");
    ROWS.iter().filter(|row| row.line.contains(&part)).try_for_each(print_row)
}

fn print_row(row: &Row) -> Result {
    let (name, settings) = row.line.split_once(' ').expect("each row has settings");
    let model =
        Scenario::find(&tickwright::scenarios::built_in(), name)?.model(settings.split(' '))?;
    let model = model.lasting(secs(row.steps));
    let (mut ours, mut plain) = (Runs::default(), Runs::default());
    // They take turns, so that a slow spell of the machine falls on both.
    for seed in 0..row.seeds {
        let mut simulation = ours.time(|| -> Result<_> {
            let mut simulation = model.build(SimPlugin::default().seed(seed).threads(1))?;
            simulation.run_for(model.duration())?;
            Ok(simulation)
        })?;
        ours.outcomes.push(simulation.summary()?.metric(row.metric).ok_or("no such metric")?);
        let outcome = plain.time(|| (row.plain)(seed));
        plain.outcomes.push(outcome);
    }

    let ((our_mean, our_error), (plain_mean, plain_error)) = (ours.outcome(), plain.outcome());
    let is_same = (our_mean - plain_mean).abs() < 4.0 * libm::hypot(our_error, plain_error);
    assert!(is_same, "{}: `{}` is {our_mean}, not {plain_mean}", row.line, row.metric);
    let (ours, plain) = (ours.quick_millis(), plain.quick_millis());
    println!(
        "| `{}` | {ours:.2} | {plain:.2} | {:.2} | `{}` {our_mean:.3} | {plain_mean:.3} |",
        row.line,
        ours / plain,
        row.metric
    );
    Ok(())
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
