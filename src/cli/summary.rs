//! A run's result, for people and for scripts.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::{Map, Value, json};
use tickwright_engine::{Histogram, Metric, SimTime, Stopped, Summary, TaskStats};

use super::table::Table;

pub(super) struct Outcome {
    pub scenario: String,
    pub seed: u64,
    pub stopped: Stopped,
    pub summary: Summary,
    /// The virtual time at which this process took the run up.
    pub start: SimTime,
    pub setup: Duration,
    pub wall: Duration,
}

impl Outcome {
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let summary = &self.summary;
        let metrics = summary.metrics.iter().filter_map(|(name, metric)| match metric {
            Metric::Counter(count) => Some((name.clone(), json!(count))),
            other => Some((name.clone(), json!(other.value()?))),
        });
        let tasks = summary.tasks.iter().map(|(name, task)| (name.clone(), task_json(task)));
        let processors =
            summary.processors.iter().map(|it| (it.agent.to_string(), json!(it.utilisation)));
        let result = json!({
            "scenario": self.scenario,
            "seed": self.seed,
            "virtual_ns": summary.now.as_nanos(),
            "digest": summary.digest.to_string(),
            "counts": summary.counts,
            "metrics": metrics.collect::<Map<_, _>>(),
            "setup_s": self.setup.as_secs_f64(),
            "wall_s": self.wall.as_secs_f64(),
            "stopped": match self.stopped {
                Stopped::AtEnd | Stopped::Idle => "at_end",
                Stopped::ByJob => "by_job",
                Stopped::Interrupted => "interrupted",
            },
            "mail": summary.mail,
            "tasks": tasks.collect::<Map<_, _>>(),
            "utilisation": processors.collect::<Map<_, _>>(),
            "lateness_us": spread_json(&summary.lateness_us),
        });
        writeln!(out, "{result}")
    }

    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { scenario, seed, summary, .. } = self;
        let (span, wall) = ((summary.now - self.start).as_secs_f64(), self.wall.as_secs_f64());
        let ending =
            if self.stopped == Stopped::ByJob { ", where the model stopped it" } else { "" };
        writeln!(out, "{scenario}, seed {seed}: ran to {}{ending}", summary.now)?;
        writeln!(out, "{} s on the wall, {}× real time", rounded(wall), rounded(span / wall))?;

        let mut metrics = Table::default();
        for (name, metric) in &summary.metrics {
            let value = match metric {
                Metric::Counter(count) => grouped(*count),
                Metric::Histogram(values) => spread(values),
                other => other.value().map(rounded).unwrap_or_default(),
            };
            metrics.row([name, &value]);
        }
        for table in [metrics, self.task_table(), self.engine_table()] {
            if !table.is_empty() {
                writeln!(out)?;
                table.write(out)?;
            }
        }
        Ok(())
    }

    fn task_table(&self) -> Table {
        let mut table = Table::default();
        if !self.summary.tasks.is_empty() {
            table.row([
                "task",
                "commits",
                "skips",
                "misses",
                "wait ms",
                "latency ms",
                "p99",
                "age ms",
            ]);
        }
        for (name, task) in &self.summary.tasks {
            let times = [
                task.wait_ms.mean(),
                task.latency_ms.mean(),
                task.latency_ms.quantile(0.99),
                task.age_ms.mean(),
            ];
            let counts = [task.committed, task.skipped, task.missed].map(grouped);
            let times = times.map(|time| time.map_or("-".into(), rounded));
            table.row([name.clone()].into_iter().chain(counts).chain(times));
        }
        table
    }

    fn engine_table(&self) -> Table {
        let Summary { counts, mail, processors, lateness_us, digest, .. } = &self.summary;
        let mut table = Table::default();
        table.row(["firings", &grouped(counts.firings)]);
        if mail.sent > 0 {
            let fates = [
                (mail.delivered, "delivered"),
                (mail.lost, "lost"),
                (mail.undeliverable, "undeliverable"),
                (mail.late, "late"),
                (mail.in_flight, "in flight"),
            ];
            let met = fates.iter().filter(|(count, _)| *count > 0);
            let met: Vec<_> =
                met.map(|(count, fate)| format!("{} {fate}", grouped(*count))).collect();
            table.row(["messages", &met.join(", ")]);
        }
        let loads = || processors.iter().map(|processor| 100.0 * processor.utilisation);
        if let Some(busiest) = loads().reduce(f64::max) {
            let (count, mean) = (processors.len(), loads().sum::<f64>() / processors.len() as f64);
            table.row([
                "processors",
                &format!("{count}, {mean:.0}% busy, the busiest {busiest:.0}%"),
            ]);
        }
        if lateness_us.count() > 0 {
            table.row(["lateness µs", &spread(lateness_us)]);
        }
        table.row(["digest", &digest.to_string()]);
        table
    }
}

fn task_json(task: &TaskStats) -> Value {
    json!({
        "triggered": task.triggered,
        "started": task.started,
        "committed": task.committed,
        "skipped": task.skipped,
        "restarted": task.restarted,
        "superseded": task.superseded,
        "missed": task.missed,
        "declined": task.declined,
        "dropped": task.dropped,
        "wait_ms": spread_json(&task.wait_ms),
        "latency_ms": spread_json(&task.latency_ms),
        "age_ms": spread_json(&task.age_ms),
    })
}

fn landmarks(values: &Histogram) -> impl Iterator<Item = (&'static str, f64)> {
    let all = [
        ("mean", values.mean()),
        ("p50", values.quantile(0.5)),
        ("p99", values.quantile(0.99)),
        ("max", values.max()),
    ];
    all.into_iter().filter_map(|(name, value)| Some((name, value?)))
}

fn spread_json(values: &Histogram) -> Value {
    landmarks(values)
        .map(|(name, value)| (name.to_owned(), json!(value)))
        .collect::<Map<_, _>>()
        .into()
}

fn spread(values: &Histogram) -> String {
    let parts: Vec<_> =
        landmarks(values).map(|(name, value)| format!("{name} {}", rounded(value))).collect();
    parts.join(", ")
}

/// To four significant digits, but never rounding a whole number.
pub(super) fn rounded(value: f64) -> String {
    if value != 0.0 && value.abs() < 1e-6 {
        return format!("{value:.3e}");
    }
    let decimals = (3.0 - libm::log10(value.abs()).floor()).clamp(0.0, 9.0) as usize;
    let text = format!("{value:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

fn grouped(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}
