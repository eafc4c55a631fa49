//! The options that several commands share.

use std::path::Path;
use std::time::Duration;

use clap::{Args, ValueEnum};
use tickwright_cluster::Via;
use tickwright_engine::{Pace, SimError, SimPlugin, WhenLate, hours, secs};

use crate::scenario::{BadInput, Model, Params, Scenario, ScenarioFile, Value};

pub(super) fn parse<T: Value>(text: &str) -> Result<T, String> {
    T::parse(text.trim())
}

/// Which scenario, and how it is set up.
#[derive(Args)]
pub(super) struct Choice {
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
}

pub(super) struct Chosen<'a> {
    scenario: &'a Scenario,
    params: Params,
    duration: Option<Duration>,
    pub seed: u64,
}

impl Choice {
    /// The command line overrides a file.
    pub fn read<'a>(&self, scenarios: &'a [Scenario]) -> Result<Chosen<'a>, BadInput> {
        let path = Path::new(&self.scenario);
        let mut file = if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")) {
            ScenarioFile::read(path)?
        } else {
            let scenario = self.scenario.clone();
            ScenarioFile { scenario, duration: None, seed: None, params: Params::default() }
        };
        self.set.iter().try_for_each(|setting| file.params.set(setting))?;
        Ok(Chosen {
            scenario: Scenario::find(scenarios, &file.scenario)?,
            params: file.params,
            duration: self.duration.or(file.duration),
            seed: self.seed.or(file.seed).unwrap_or(0),
        })
    }
}

impl Chosen<'_> {
    /// The model, with these further settings.
    pub fn model(&self, settings: &[(String, String)]) -> Result<Model, BadInput> {
        let mut params = self.params.clone();
        settings.iter().for_each(|(key, text)| params.set_from(Path::new(""), key, text));
        let model = self.scenario.model_from(params)?;
        let duration = self.duration.unwrap_or(model.duration());
        Ok(model.lasting(duration))
    }
}

#[derive(Args)]
pub(super) struct Threads {
    /// How many threads to use, which changes no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Threads {
    pub fn count(&self) -> usize {
        self.plugin().thread_count()
    }

    pub fn plugin(&self) -> SimPlugin {
        SimPlugin::default().threads(self.threads.map_or(0, usize::from))
    }
}

#[derive(Args)]
pub(super) struct Patience {
    /// How long a node, a worker or the server may be silent [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout, requires = "via")]
    timeout: Option<Duration>,
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    let timeout = Some(parse(text)?).filter(|it| (secs(1)..=hours(24 * 365)).contains(it));
    timeout.ok_or_else(|| "give from a second to a year".into())
}

impl Patience {
    /// The place that `--via` names. Clap is not left to read that, since its errors quote it.
    pub fn via(&self, text: &str) -> Result<Via, SimError> {
        let via = text.parse::<Via>()?.telling(|notice| super::tell(notice));
        Ok(self.timeout.into_iter().fold(via, Via::timeout))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Pacing")]
pub(super) struct Pacing {
    /// Follow the wall clock at this many times real time [default: flat out]
    #[arg(long, value_name = "FACTOR", value_parser = parse_speed)]
    speed: Option<f64>,
    /// What a paced run does when it falls behind
    #[arg(long, value_name = "POLICY", default_value = "catch_up", requires = "speed")]
    when_late: LatePolicy,
    /// How late `--when-late fail` may be
    #[arg(long, value_name = "DURATION", default_value = "10ms", requires = "when_late")]
    #[arg(value_parser = parse::<Duration>)]
    tolerance: Duration,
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

fn parse_speed(text: &str) -> Result<f64, String> {
    let speed = parse(text.trim_end_matches(['x', 'X'])).ok().filter(|&speed| speed > 0.0);
    speed.ok_or_else(|| "give a number above zero: 1 is real time".into())
}

impl Pacing {
    pub fn pace(&self) -> Option<Pace> {
        Some(Pace::speed(self.speed?).when_late(match self.when_late {
            LatePolicy::CatchUp => WhenLate::CatchUp,
            LatePolicy::Slip => WhenLate::Slip,
            LatePolicy::Fail => WhenLate::Fail(self.tolerance),
        }))
    }
}
