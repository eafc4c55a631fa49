//! `sweep`: a run for each combination of some values and seeds, on every core or on workers.

mod identity;
mod plan;
#[cfg_attr(not(feature = "nats"), path = "no_remote.rs")]
pub(super) mod remote;
mod report;
mod statistics;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;

use clap::Args;
use tickwright_engine::{ErrorKind, SimError, SimPlugin};
use tickwright_record::{Row, Sheet, check_writable};

use self::identity::Identity;
use self::plan::Plan;
use super::options::{Choice, Patience, Threads};
use super::outputs::{check_distinct, with_metrics};
use super::{progress, tell};
use crate::scenario::{BadInput, Failure, Model, Scenario};

const ERROR: &str = "error";

#[derive(Args)]
pub(super) struct SweepOptions {
    #[command(flatten)]
    choice: Choice,
    /// Try each of these values; with several keys, every combination. Put `;` between values
    /// that hold commas themselves
    #[arg(long, value_name = "KEY=A,B,C", num_args = 1..)]
    vary: Vec<String>,
    /// How many seeds to run for each combination, counting up from `--seed`
    #[arg(long, value_name = "N", default_value = "1", value_parser = clap::value_parser!(u32).range(1..))]
    seeds: u32,
    /// The table of results. If it has some of this sweep's rows, only the others are run
    #[arg(long, value_name = "FILE.csv")]
    out: PathBuf,
    /// Write a page that plots each metric against each varied parameter
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    #[command(flatten)]
    threads: Threads,
    /// Have `worker`s do the runs, through this server: nats://HOST:PORT or tls://HOST:PORT
    #[arg(long, value_name = "PLACE", conflicts_with = "threads")]
    via: Option<String>,
    #[command(flatten)]
    patience: Patience,
}

pub(super) fn sweep(
    scenarios: &[Scenario],
    options: &SweepOptions,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let plan = Plan::new(options.choice.read(scenarios)?, &options.vary, options.seeds)?;
    let beside = Identity::path_beside(&options.out);
    check_distinct(options.report.iter().chain([&options.out, &beside]).chain(&plan.sources))?;
    options.report.iter().try_for_each(|path| check_writable(path)).map_err(BadInput::from)?;
    let open_queue = |via: &String| remote::open_queue(&options.patience.via(via)?, scenarios);
    let queue = options.via.as_ref().map(open_queue).transpose()?;
    let mut rows = plan.claim(&options.out)?;
    let missing: Vec<_> = (0..rows.len()).filter(|&index| rows[index].is_none()).collect();
    let done: Vec<_> = rows.iter().flatten().cloned().collect();
    let mut sheet = Sheet::create(&options.out, plan.columns(), &done).map_err(BadInput::from)?;
    if !done.is_empty() {
        tell(format_args!(
            "{} of {} runs are already in {}",
            done.len(),
            rows.len(),
            options.out.display()
        ));
    }

    let bar = progress::bar(missing.len() as u64);
    let finish = |index: usize, row| {
        bar.inc(1);
        bar.set_message(format!("{} of {} runs", bar.position(), missing.len()));
        sheet.append(rows[index].insert(row))
    };
    match queue {
        Some(queue) => remote::run_all(&plan, &missing, (queue, &options.out), finish)?,
        None => run_all(&plan, &missing, options.threads.count(), finish)?,
    }
    bar.finish_and_clear();

    // In a fixed order, so that the file does not depend on which run ended first.
    let rows: Vec<Row> = rows.into_iter().flatten().collect();
    let mut figures: Vec<_> = rows
        .iter()
        .flatten()
        .map(|cell| &cell.0)
        .filter(|it| !plan.columns().contains(it))
        .cloned()
        .collect();
    figures.sort_by(|a, b| (a == ERROR, a).cmp(&(b == ERROR, b)));
    figures.dedup();
    Sheet::create(&options.out, [plan.columns(), figures.clone()].concat(), &rows)?;

    figures.retain(|column| column != ERROR);
    if let Some(path) = &options.report {
        report::study(&plan, &rows, &figures).write_report(path)?;
    }
    statistics::table(&plan, &rows, &figures).write(out)?;
    writeln!(out, "Each figure is a mean over the seeds, ± its 95% interval.")?;
    let mut errors = rows.iter().filter_map(|row| cell(row, ERROR));
    let Some(first) = errors.next() else { return Ok(()) };
    let cause =
        format!("{} of {} runs failed, the first with: {first}", 1 + errors.count(), rows.len());
    Err(SimError::new(ErrorKind::Failed, cause)
        .help("delete a failed run's row to try it again")
        .into())
}

fn cell<'a>(row: &'a Row, column: &str) -> Option<&'a str> {
    row.iter().find(|cell| cell.0 == column).map(|cell| cell.1.as_str())
}

fn spelled(cells: &Row) -> String {
    cells.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

/// Hands each run's row to `finish` as it ends.
fn run_all(
    plan: &Plan,
    indices: &[usize],
    threads: usize,
    mut finish: impl FnMut(usize, Row) -> Result<(), SimError>,
) -> Result<(), SimError> {
    let (workers, next) = (threads.min(indices.len()), &AtomicUsize::new(0));
    std::thread::scope(|scope| {
        let (rows, finished) = mpsc::channel();
        for rows in vec![rows; workers] {
            scope.spawn(move || {
                while let Some(&index) = indices.get(next.fetch_add(1, Relaxed)) {
                    let row = run_one(plan.label(index), || plan.model(index), threads / workers);
                    if rows.send((index, row)).is_err() {
                        break;
                    }
                }
            });
        }
        finished.into_iter().try_for_each(|(index, row)| finish(index, row))
    })
}

fn run_one(
    (mut row, seed): (Row, u64),
    model: impl FnOnce() -> Result<Model, BadInput>,
    threads: usize,
) -> Row {
    let run = || model()?.run(SimPlugin::default().seed(seed).threads(threads));
    let outcome =
        catch_unwind(AssertUnwindSafe(run)).map(|outcome| outcome.map_err(|it| it.to_string()));
    match outcome.unwrap_or_else(|_| Err("the model's set-up panicked".to_owned())) {
        Ok(summary) => {
            row.push(("digest".to_owned(), summary.digest.to_string()));
            with_metrics(row, &summary)
        }
        Err(error) => failed(row, &error),
    }
}

fn failed(label: Row, error: &str) -> Row {
    [label, vec![(ERROR.to_owned(), error.replace('\n', "; "))]].concat()
}
