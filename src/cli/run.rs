use std::io::Write;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Mutex, Once, PoisonError};
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use tickwright_engine::{Control, Pace, SimError, SimPlugin, Simulation, Stopped, WhenLate, ms};

use super::outputs::{OutputOptions, Outputs};
use super::summary::Outcome;
use crate::scenario::{BadInput, Failure, Model, Params, Scenario, ScenarioFile, Value};

#[derive(Args)]
pub(super) struct Options {
    /// A scenario's name, or a TOML file that names one and sets it up
    #[arg(value_name = "SCENARIO|FILE.toml")]
    scenario: String,
    /// Set parameters; `list SCENARIO` shows them
    #[arg(long, value_name = "KEY=VALUE", num_args = 1..)]
    set: Vec<String>,
    /// How much virtual time to run, such as 60s [default: the scenario's own]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse::<Duration>)]
    duration: Option<Duration>,
    /// The seed of every random stream [default: 0]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// How many threads to use, which changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// Follow the wall clock at this many times real time [default: flat out]
    #[arg(long, value_name = "FACTOR", value_parser = parse_speed, help_heading = "Pacing")]
    speed: Option<f64>,
    /// What a paced run does when it falls behind
    #[arg(
        long,
        value_name = "POLICY",
        default_value = "catch_up",
        requires = "speed",
        help_heading = "Pacing"
    )]
    when_late: LatePolicy,
    /// How late `--when-late fail` may be
    #[arg(long, value_name = "DURATION", default_value = "10ms", value_parser = parse::<Duration>)]
    #[arg(requires = "when_late", help_heading = "Pacing")]
    tolerance: Duration,
    #[command(flatten)]
    outputs: OutputOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum LatePolicy {
    /// Run flat out until it is on time again
    #[value(name = "catch_up", alias = "catch-up")]
    CatchUp,
    /// Move all later ticks back
    Slip,
    /// End with an error once it is later than the tolerance
    Fail,
}

fn parse<T: Value>(text: &str) -> Result<T, String> {
    T::parse(text.trim())
}

fn parse_speed(text: &str) -> Result<f64, String> {
    let speed = parse(text.trim_end_matches(['x', 'X'])).ok().filter(|&speed| speed > 0.0);
    speed.ok_or_else(|| "give a number above zero: 1 is real time".into())
}

impl Options {
    /// The scenario, its model and the seed. The command line overrides a file.
    fn choose<'a>(
        &self,
        scenarios: &'a [Scenario],
    ) -> Result<(&'a Scenario, Model, u64), BadInput> {
        let path = Path::new(&self.scenario);
        let mut file = if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            ScenarioFile::read(path)?
        } else {
            let scenario = self.scenario.clone();
            ScenarioFile { scenario, duration: None, seed: None, params: Params::default() }
        };
        let scenario = Scenario::find(scenarios, &file.scenario)?;
        self.set.iter().try_for_each(|setting| file.params.set(setting))?;
        let model = scenario.model_from(file.params)?;
        let duration = self.duration.or(file.duration).unwrap_or(model.duration());
        Ok((scenario, model.lasting(duration), self.seed.or(file.seed).unwrap_or(0)))
    }

    fn plugin(&self, seed: u64) -> SimPlugin {
        let plugin = SimPlugin::default().seed(seed).threads(self.threads.map_or(0, usize::from));
        let Some(speed) = self.speed else { return plugin };
        plugin.paced(Pace::speed(speed).when_late(match self.when_late {
            LatePolicy::CatchUp => WhenLate::CatchUp,
            LatePolicy::Slip => WhenLate::Slip,
            LatePolicy::Fail => WhenLate::Fail(self.tolerance),
        }))
    }
}

pub(super) fn run(
    scenarios: &[Scenario],
    options: &Options,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let began = Instant::now();
    let (scenario, model, seed) = options.choose(scenarios)?;
    let (mut simulation, outputs) = Outputs::build(&options.outputs, &model, options.plugin(seed))?;
    stop_on_ctrl_c(simulation.control());
    let setup = began.elapsed();

    let (stopped, wall) = run_with_progress(&mut simulation, model.duration());
    let closed = outputs.close(&mut simulation);
    let (stopped, (), summary) = (stopped?, closed?, simulation.summary()?);
    let outcome = Outcome { scenario: scenario.name(), seed, stopped, summary, setup, wall };
    if stopped == Stopped::Interrupted {
        let _ = writeln!(std::io::stderr(), "interrupted at {}", outcome.summary.now);
    }
    Ok(if options.json { outcome.write_json(out) } else { outcome.write_text(out) }?)
}

/// Shows a progress bar if standard error is a terminal. Also returns the wall time of the run.
fn run_with_progress(
    simulation: &mut Simulation,
    span: Duration,
) -> (Result<Stopped, SimError>, Duration) {
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {msg}  {eta} left");
    let bar =
        ProgressBar::new(span.as_micros() as u64).with_style(style.expect("a valid template"));
    let control = simulation.control();
    let (running, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        if !bar.is_hidden() {
            scope.spawn(move || {
                while finished.recv_timeout(ms(100)) == Err(RecvTimeoutError::Timeout) {
                    let now = control.status().now;
                    bar.set_message(format!("{:.1}s of {span:?}", now.as_secs_f64()));
                    bar.set_position(now.as_nanos() / 1000);
                }
                bar.finish_and_clear();
            });
        }
        let began = Instant::now();
        let stopped = simulation.run_for(span);
        drop(running);
        (stopped, began.elapsed())
    })
}

/// The first Ctrl-C ends the run at the end of a tick, and a second ends the process.
fn stop_on_ctrl_c(control: Control) {
    const KILLED_BY_SIGINT: i32 = 130;
    static RUNNING: Mutex<Option<Control>> = Mutex::new(None);
    static HANDLER: Once = Once::new();
    let running = || RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    *running() = Some(control);
    HANDLER.call_once(|| {
        // It fails only if the program has a handler of its own, which is then in charge.
        let _ = ctrlc::set_handler(move || match running().take() {
            Some(control) => control.stop(),
            None => std::process::exit(KILLED_BY_SIGINT),
        });
    });
}
