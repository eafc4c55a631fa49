//! A sweep whose runs are done by `worker`s on any machines, and that command.

use std::collections::HashMap;
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use clap::Args;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tickwright_cluster::{Assignment, Queue, Via};
use tickwright_engine::{ErrorKind, SimError};
use tickwright_record::{Row, Setup};

use super::plan::Plan;
use super::{failed, run_one, spelled};
use crate::cli::options::{Patience, Threads, parse};
use crate::cli::tell;
use crate::scenario::{Failure, Scenario};

/// A run that has outlived this many workers is taken to be what kills them.
const MAX_ATTEMPTS: u64 = 5;

#[derive(Args)]
pub(in crate::cli) struct WorkerOptions {
    /// The server that has the queue: nats://HOST:PORT or tls://HOST:PORT
    #[arg(long, value_name = "PLACE")]
    via: String,
    /// Exit once there has been nothing to do for this long [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse::<Duration>)]
    idle: Option<Duration>,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    patience: Patience,
}

/// A run. What was read from its files goes beside it, so that a worker needs none of them.
#[derive(Serialize, Deserialize)]
struct Job {
    label: Row,
    setup: Setup,
    duration: Duration,
    seed: u64,
}

/// The queue of the programs that have these scenarios.
pub(super) fn open_queue(via: &Via, scenarios: &[Scenario]) -> Result<Queue, SimError> {
    let mut names: Vec<_> = scenarios.iter().map(Scenario::name).collect();
    names.sort_unstable();
    Queue::open(via, &names.join(" "))
}

/// Has the workers do these runs, and hands each one's row to `finish`, once.
pub(super) fn run_all(
    plan: &Plan,
    indices: &[usize],
    (queue, out): (Queue, &Path),
    mut finish: impl FnMut(usize, Row) -> Result<(), SimError>,
) -> Result<(), Failure> {
    let name = plan.name(out);
    tell(format_args!("the workers know this sweep as `{name}`"));
    let mut sweep = queue.into_sweep(&name)?;
    let mut missing = HashMap::new();
    visit_jobs(plan, indices, |index, job, files| {
        Ok(_ = missing.insert(sweep.key(job, files), index))
    })?;

    let mut take = |missing: &mut HashMap<_, _>, (key, row): (u128, Vec<u8>)| {
        missing.remove(&key).map_or(Ok(()), |index| finish(index, decode(&row)?))
    };
    // Once, and again whenever the server may have lost runs.
    while !missing.is_empty() {
        while let Some(result) = sweep.next_result()? {
            take(&mut missing, result)?;
        }
        let mut indices: Vec<_> = missing.values().copied().collect();
        indices.sort_unstable();
        visit_jobs(plan, &indices, |_, job, files| sweep.add(job, files))?;
        while !missing.is_empty()
            && let Some(result) = sweep.await_result()?
        {
            take(&mut missing, result)?;
        }
    }
    Ok(sweep.finish()?)
}

/// Shows each run's index, its job and its files, both encoded.
fn visit_jobs(
    plan: &Plan,
    indices: &[usize],
    mut visit: impl FnMut(usize, &[u8], &[u8]) -> Result<(), SimError>,
) -> Result<(), Failure> {
    for seeds in indices.chunk_by(|a, b| a / plan.seeds == b / plan.seeds) {
        let model = plan.model(seeds[0])?;
        let mut setup = model.setup().clone();
        let files = encode(&std::mem::take(&mut setup.files));
        for &index in seeds {
            let (label, seed) = plan.label(index);
            let job = Job { label, setup: setup.clone(), duration: model.duration(), seed };
            visit(index, &encode(&job), &files)?;
        }
    }
    Ok(())
}

/// Each thread takes one run at a time.
pub(in crate::cli) fn worker(
    scenarios: &[Scenario],
    options: &WorkerOptions,
) -> Result<(), Failure> {
    let (via, failure) = (options.patience.via(&options.via)?, OnceLock::new());
    let serve = || {
        let (mut queue, mut busy_at) = (open_queue(&via, scenarios)?, Instant::now());
        while failure.get().is_none() && options.idle.is_none_or(|it| busy_at.elapsed() <= it) {
            if queue.serve(|assignment| encode(&perform(scenarios, assignment)))? {
                busy_at = Instant::now();
            }
        }
        Ok::<_, SimError>(())
    };
    std::thread::scope(|scope| {
        for _ in 0..options.threads.count() {
            scope.spawn(|| serve().map_err(|error| failure.set(error)));
        }
    });
    Ok(failure.into_inner().map_or(Ok(()), Err)?)
}

fn perform(scenarios: &[Scenario], assignment: Assignment) -> Row {
    let Job { label, setup, duration, seed } = match decode(assignment.job) {
        Ok(job) => job,
        Err(fault) => return failed(Row::new(), &fault.to_string()),
    };
    if assignment.failed_attempts >= MAX_ATTEMPTS {
        return failed(label, &format!("{MAX_ATTEMPTS} workers died while they had this run"));
    }
    tell(format_args!("running {} {}", setup.scenario, spelled(&label)));
    let model = || {
        let setup = Setup { files: decode(assignment.attachment)?, ..setup };
        Ok(Scenario::recall(scenarios, &setup)?.lasting(duration))
    };
    run_one((label, seed), model, 1)
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("plain data")
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, SimError> {
    postcard::from_bytes(bytes).map_err(|_| {
        SimError::new(ErrorKind::Input, "the sweep and a worker do not understand each other")
            .help("run the same program on every machine")
    })
}
