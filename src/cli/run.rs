//! `run`, `resume` and `replay`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use tickwright_engine::{SimTime, Stopped};
use tickwright_record::{Recording, Setup};
use tickwright_view::About;

use super::nodes::{Given, NodeOptions};
use super::options::{Choice, Pacing, Threads, parse};
use super::outputs::{OutputOptions, Outputs};
use super::progress::attended;
use super::summary::Outcome;
use super::tell;
use super::views::Views;
use crate::scenario::{BadInput, Failure, Model, Run, Scenario};

#[derive(Args)]
pub(super) struct RunOptions {
    #[command(flatten)]
    given: Given,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    nodes: NodeOptions,
}

#[derive(Args)]
pub(super) struct ResumeOptions {
    /// A file that `--save` wrote
    snapshot: PathBuf,
    /// How much longer to run, such as 10s [default: the scenario's own duration]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse::<Duration>)]
    duration: Option<Duration>,
    /// Fork the run: go on with other random numbers
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    #[command(flatten)]
    common: Common,
}

#[derive(Args)]
pub(super) struct ReplayOptions {
    /// A file that `--record` wrote
    journal: PathBuf,
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    outputs: OutputOptions,
}

#[derive(Args)]
struct Common {
    #[command(flatten)]
    threads: Threads,
    #[command(flatten)]
    outputs: OutputOptions,
    #[command(flatten)]
    pacing: Pacing,
    /// Write a journal, from which `replay` repeats the run
    #[arg(long, value_name = "FILE", help_heading = "State")]
    record: Option<PathBuf>,
    /// Write a snapshot at the end, from which `resume` goes on
    #[arg(long, value_name = "FILE", help_heading = "State")]
    save: Option<PathBuf>,
}

impl Common {
    fn check_paths(&self, model: &Model) -> Result<(), BadInput> {
        self.outputs.check_distinct(self.record.iter().chain(&self.save).chain(model.sources()))?;
        self.record.iter().try_for_each(|path| Recording::check_journal_path(path))?;
        Ok(self.save.iter().try_for_each(|path| Recording::check_snapshot_path(path))?)
    }
}

pub(super) fn run(
    scenarios: &[Scenario],
    options: &RunOptions,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let (began, common) = (Instant::now(), &options.common);
    let chosen = options.choice.read(scenarios)?;
    if !options.nodes.is_plain_run() {
        let (model, plugin) = (chosen.model(&[])?, common.threads.plugin().seed(chosen.seed));
        return options.nodes.run(&options.given, &model, plugin, common.pacing.pace(), out);
    }
    let outputs = Outputs::new(&common.outputs);
    let model = chosen.model(&[])?.first(outputs.feed());
    let run = Run::start(&model, common.threads.plugin().seed(chosen.seed))?;
    Sitting::new(run, outputs, &model, chosen.seed, began).go_on(model.duration(), common, out)
}

pub(super) fn resume(
    scenarios: &[Scenario],
    options: &ResumeOptions,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let (began, common) = (Instant::now(), &options.common);
    let snapshot = Recording::read_snapshot(&options.snapshot)?;
    common.outputs.check_distinct([&options.snapshot])?;
    let (model, saved_seed) =
        (Scenario::recall(scenarios, &snapshot.setup)?, snapshot.latest_seed());
    let mut run = match Run::resume(&model, common.threads.plugin(), &snapshot) {
        Err(Failure::Run(fault)) if snapshot.image.is_some() => {
            let cause = fault.to_string();
            tell(format_args!("resuming by replay, since {}", cause.lines().next().unwrap_or("")));
            Run::replay(&model, common.threads.plugin(), &snapshot)
        }
        resumed => resumed,
    }?;
    let seed = options.seed.unwrap_or(saved_seed);
    if seed != saved_seed {
        run.fork(seed)?;
    }
    // Only now, so that the outputs are the same whether it was restored or replayed.
    let outputs = Outputs::new(&common.outputs);
    run.simulation_mut().sites_mut().iter_mut().try_for_each(outputs.feed())?;
    let span = options.duration.unwrap_or(model.duration());
    Sitting::new(run, outputs, &model, seed, began).go_on(span, common, out)
}

pub(super) fn replay(
    scenarios: &[Scenario],
    options: &ReplayOptions,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let began = Instant::now();
    let journal = read_journal(&options.journal)?;
    options.outputs.check_distinct([&options.journal])?;
    let outputs = Outputs::new(&options.outputs);
    let model = Scenario::recall(scenarios, &journal.setup)?.first(outputs.feed());
    let run = Run::following(&model, options.threads.plugin(), &journal)?;
    let mut sitting = Sitting::new(run, outputs, &model, journal.latest_seed(), began);
    sitting.is_replay = true;
    sitting.drive(journal.end() - SimTime::ZERO, out, |run, outputs, every| {
        let stopped = run.verify(&journal, every, &mut |simulation| outputs.look(simulation))?;
        if let Some(time) = journal.failed_at.filter(|_| stopped != Stopped::Interrupted) {
            tell(format_args!("the recorded run failed at {time}, and this one has not"));
        }
        Ok(stopped)
    })
}

pub(super) fn read_journal(path: &Path) -> Result<Recording, Failure> {
    let journal = Recording::read_journal(path)?;
    if journal.is_cut_short {
        tell(format_args!(
            "{} was cut short, and is whole up to {}",
            path.display(),
            journal.end()
        ));
    }
    Ok(journal)
}

/// A run that is ready, with all that its result will need.
struct Sitting<'a> {
    run: Run,
    outputs: Outputs<'a>,
    model: &'a Model,
    seed: u64,
    began: Instant,
    is_replay: bool,
}

impl<'a> Sitting<'a> {
    fn new(run: Run, outputs: Outputs<'a>, model: &'a Model, seed: u64, began: Instant) -> Self {
        Self { run, outputs, model, seed, began, is_replay: false }
    }

    fn go_on(
        mut self,
        span: Duration,
        common: &Common,
        out: &mut dyn Write,
    ) -> Result<(), Failure> {
        // Every refusal comes before any file is replaced.
        self.run.simulation_mut().check_span(span)?;
        common.check_paths(self.model)?;
        self.run.simulation_mut().control().set_pace(common.pacing.pace());
        self.outputs.looks_often = common.record.is_some();
        if common.record.is_none() && common.save.is_none() {
            self.run.forget_history();
        }

        self.drive(span, out, |run, outputs, every| {
            common.record.iter().try_for_each(|path| run.record(path))?;
            let stopped = run.run_looking(span, every, &mut |simulation| outputs.look(simulation));
            let stopped = stopped.inspect_err(|failure| run.give_up(failure))?;
            if let Some(path) = &common.save
                && let Some(fault) = run.save(path)?
            {
                tell(format_args!("the snapshot will resume by replay, since {fault}"));
            }
            run.stop_recording()?;
            Ok(stopped)
        })
    }

    /// Opens the outputs, calls `advance` with the time between looks, and prints the result.
    fn drive(
        self,
        span: Duration,
        out: &mut dyn Write,
        advance: impl FnOnce(&mut Run, &mut Outputs, Duration) -> Result<Stopped, Failure>,
    ) -> Result<(), Failure> {
        let Self { mut run, mut outputs, model, seed, began, is_replay } = self;
        let Setup { scenario, settings: parameters, .. } = model.setup();
        let about = About {
            title: scenario.clone(),
            seed: Some(seed),
            parameters: parameters.clone(),
            ..About::default()
        };
        let views =
            Views::start(&outputs.options.views, about, span, !is_replay, run.simulation_mut())?;
        let every = outputs.open(run.milestone_interval(span), run.simulation_mut())?;
        let (control, start, setup) =
            (run.simulation_mut().control(), run.simulation_mut().now(), began.elapsed());
        let (stopped, wall) = attended(control, span, || advance(&mut run, &mut outputs, every));
        let is_json = outputs.is_json();
        let error = stopped.as_ref().err().map(Failure::to_string);
        let closed =
            outputs.close(run.simulation_mut()).and(views.close(run.simulation_mut(), error));
        let (stopped, (), summary) = (stopped?, closed?, run.summary()?);
        if stopped == Stopped::Interrupted {
            tell(format_args!("interrupted at {}", summary.now));
        }
        let outcome =
            Outcome { scenario: scenario.clone(), seed, stopped, summary, start, setup, wall };
        Ok(if is_json { outcome.write_json(out) } else { outcome.write_text(out) }?)
    }
}
