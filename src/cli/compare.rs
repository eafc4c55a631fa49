//! `diff` and `check`.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;

use clap::Args;
use tickwright_cluster::Cluster;
use tickwright_engine::{ErrorKind, SimError, SimPlugin, SimTime, Simulation, Summary};
use tickwright_record::{Recording, first_difference};

use super::options::Choice;
use super::run::read_journal;
use crate::scenario::{Failure, Model, Run, Scenario};

const OTHER_THREAD_COUNTS: [usize; 2] = [2, 8];
/// Each is cut to the number of sites.
const NODE_COUNTS: [usize; 2] = [2, 4];
/// Where snapshots are tried, in sevenths of the run, which few rates divide.
const SNAPSHOT_SEVENTHS: [u32; 3] = [1, 3, 5];

/// Builds two simulations that should be the same.
type Pair<'a> = &'a dyn Fn() -> Result<[Simulation; 2], Failure>;

#[derive(Args)]
pub(super) struct DiffOptions {
    /// A file that `--record` wrote
    first: PathBuf,
    /// Another
    second: PathBuf,
}

#[derive(Args)]
pub(super) struct CheckOptions {
    #[command(flatten)]
    choice: Choice,
}

fn diverged(cause: impl Into<String>) -> SimError {
    SimError::new(ErrorKind::Diverged, cause)
}

fn repeat(model: &Model, recording: &Recording, threads: usize) -> Result<Simulation, Failure> {
    repeat_with(model, recording, SimPlugin::default().threads(threads))
}

fn repeat_with(
    model: &Model,
    recording: &Recording,
    plugin: SimPlugin,
) -> Result<Simulation, Failure> {
    Ok(Run::following(model, plugin, recording)?.into_simulation())
}

pub(super) fn diff(
    scenarios: &[Scenario],
    options: &DiffOptions,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let load = |path: &PathBuf| {
        let journal = read_journal(path)?;
        Ok::<_, Failure>((Scenario::recall(scenarios, &journal.setup)?, journal))
    };
    let runs = [load(&options.first)?, load(&options.second)?];
    for ((model, journal), path) in runs.iter().zip([&options.first, &options.second]) {
        // The values come from replays, which must be the runs that were recorded.
        Run::replay(model, SimPlugin::default(), &Recording { failed_at: None, ..journal.clone() })
            .map_err(|it| diverged(format!("{}: {it}", path.display())))?;
    }

    let [(first_model, first), (second_model, second)] = &runs;
    let pair =
        || Ok::<_, Failure>([repeat(first_model, first, 0)?, repeat(second_model, second, 0)?]);
    // Where a run failed there is no state to compare.
    let last_whole =
        |it: &Recording| it.end().as_nanos().saturating_sub(it.failed_at.is_some().into());
    let end = first.end().min(second.end());
    match first_difference(pair, SimTime::from_nanos(last_whole(first).min(last_whole(second))))? {
        Some(difference) => writeln!(out, "{difference}")?,
        None if (first.end(), first.failed_at) == (second.end(), second.failed_at) => {
            return Ok(writeln!(out, "the runs are the same, up to their end at {end}")?);
        }
        None if [first.failed_at, second.failed_at].contains(&Some(end)) => {
            writeln!(out, "the runs are the same up to {end}, where only one of them fails")?
        }
        None => writeln!(out, "the runs are the same up to {end}, where only one of them ends")?,
    }
    Err(diverged("the runs differ").into())
}

pub(super) fn check(
    scenarios: &[Scenario],
    options: &CheckOptions,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let chosen = options.choice.read(scenarios)?;
    let model = &chosen.model(&[])?;
    // The others follow this run's journal, since measured latencies are meant to vary.
    let mut first = Run::start(model, SimPlugin::default().seed(chosen.seed).threads(1))?;
    first.run_for(model.duration())?;
    let recording = &first.recording()?;
    let end = recording.end();

    let trial = |out: &mut dyn Write, name: &str, help: &str, pair: Pair| {
        report(out, name, help, first_difference(pair, end)?)
    };
    trial(
        out,
        "when run again",
        "the model takes something from its host: look in what writes this for a generator that is \
         not `Random`, the order of a `HashMap` or `HashSet`, or the wall clock",
        &|| Ok([repeat(model, recording, 1)?, repeat(model, recording, 1)?]),
    )?;
    for threads in OTHER_THREAD_COUNTS {
        trial(
            out,
            &format!("on {threads} threads"),
            "a compute or a parallel loop shares something that changes, such as a lock, an atomic \
             or a thread-local; give it an input of its own",
            &|| Ok([repeat(model, recording, 1)?, repeat(model, recording, threads)?]),
        )?;
    }

    trial(
        out,
        "with commuting jobs swapped",
        "two jobs are declared to commute, and do not: order them with `before` or `after`",
        &|| {
            let swapped = SimPlugin::default().threads(1).swap_commuting_jobs();
            Ok([repeat(model, recording, 1)?, repeat_with(model, recording, swapped)?])
        },
    )?;
    check_nodes(model, recording, &mut first, out)?;

    let false_claim =
        |fault: SimError| diverged(format!("the model's state is not all registered: {fault}"));
    if first.simulation_mut().image().map_err(false_claim)?.is_none() {
        return Ok(writeln!(out, "ok      through a snapshot, which for this model is a rerun")?);
    }
    for time in
        SNAPSHOT_SEVENTHS.map(|sevenths| SimTime::ZERO + (end - SimTime::ZERO) / 7 * sevenths)
    {
        let straight_and_restored = || {
            let (mut straight, mut restored) =
                (repeat(model, recording, 0)?, repeat(model, recording, 0)?);
            straight.run_until(time)?;
            let image = straight.image().map_err(false_claim)?.unwrap_or_default();
            restored.restore(&image).map_err(false_claim)?;
            Ok([straight, restored])
        };
        trial(
            out,
            &format!("through a snapshot at {time}"),
            "the model declares all its state registered, but what writes this depends on more: a \
             `Local`, a closure's captures, an unregistered component or resource, or the order \
             in which a query visits agents with different components",
            &straight_and_restored,
        )?;
    }
    Ok(())
}

fn check_nodes(
    model: &Model,
    recording: &Recording,
    plain: &mut Run,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let (sites, expected) = (plain.simulation_mut().sites().len(), plain.summary()?);
    if sites == 1 {
        return Ok(writeln!(out, "ok      on one node, which is all that one site can use")?);
    }
    for nodes in BTreeSet::from(NODE_COUNTS.map(|nodes| nodes.min(sites) as u16)) {
        let (own_model, recording) = (model.clone(), recording.clone());
        let build = move |plugin| repeat_with(&own_model, &recording, plugin);
        let started = Cluster::threads(nodes).start(SimPlugin::default(), model.duration(), build);
        let help = "the sites share something other than mail, such as a static, a thread-local \
                    or a value that their set-up captures";
        report(out, &format!("on {nodes} nodes"), help, contrast(&expected, &started?.run()?.1))?;
    }
    Ok(())
}

/// What differs between the ends of two runs.
fn contrast(first: &Summary, second: &Summary) -> Option<String> {
    let shown = |summary: &Summary| {
        let metrics = summary.metrics.iter();
        let metrics = metrics.map(|(name, it)| (format!("the metric `{name}`"), format!("{it:?}")));
        let rest = [
            ("the digest", summary.digest.to_string()),
            ("the counts", format!("{:?}", summary.counts)),
        ];
        metrics.chain(rest.map(|(name, value)| (name.to_owned(), value))).collect::<Vec<_>>()
    };
    let ((name, left), (_, right)) =
        shown(first).into_iter().zip(shown(second)).find(|(a, b)| a != b)?;
    Some(format!("at {}, they differ in {name}\n  first:  {left}\n  second: {right}", first.now))
}

fn report(
    out: &mut dyn Write,
    trial: &str,
    help: &str,
    difference: Option<impl Display>,
) -> Result<(), Failure> {
    let Some(difference) = difference else { return Ok(writeln!(out, "ok      {trial}")?) };
    writeln!(out, "FAILED  {trial}\n{difference}")?;
    Err(diverged(format!("the result is not the same {trial}")).help(help).into())
}
