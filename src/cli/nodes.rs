//! `run` on several nodes.

use std::io::Write;
use std::time::{Duration, Instant};

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, FromArgMatches, Id};
use tickwright_cluster::Cluster;
use tickwright_engine::{Pace, SimPlugin, SimTime, Stopped};

use super::options::{Patience, parse};
use super::progress::{attended, watched};
use super::summary::Outcome;
use super::tell;
use crate::scenario::{BadInput, Failure, Model};

/// The options of `run` that work on nodes. Any other would see only one node's sites.
const USABLE: [&str; 16] = [
    "scenario",
    "set",
    "duration",
    "seed",
    "threads",
    "json",
    "speed",
    "when_late",
    "tolerance",
    "nodes",
    "node",
    "via",
    "run",
    "conducted",
    "checkpoint_every",
    "timeout",
];

#[derive(Args)]
#[command(next_help_heading = "Nodes")]
pub(super) struct NodeOptions {
    /// Share the sites among this many nodes, which are threads unless `--node` is given
    #[arg(long, value_name = "N", default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    nodes: u16,
    /// Be this node alone, counted from 0
    #[arg(long, value_name = "I", requires = "via")]
    node: Option<u16>,
    /// Where the nodes' log is: sqlite:PATH, nats://HOST:PORT or tls://HOST:PORT
    #[arg(long, value_name = "PLACE", requires = "run")]
    via: Option<String>,
    /// The run's name there. A run that has begun goes on from where it stands
    #[arg(long, value_name = "NAME", requires = "via")]
    run: Option<String>,
    /// Go no further than the time that `conduct`, or another program, has granted
    #[arg(long, requires = "via")]
    conducted: bool,
    /// The wall time between checkpoints, which bounds the log and a restart [default: 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse::<Duration>, requires = "via")]
    checkpoint_every: Option<Duration>,
    #[command(flatten)]
    patience: Patience,
}

/// The ids of all the options that were typed, whichever struct they belong to. It must be the
/// first field, since reading an option takes it out of the matches.
pub(super) struct Given(Vec<String>);

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let is_typed = |id: &&str| matches.value_source(id) == Some(ValueSource::CommandLine);
        let is_group = |id: &&str| matches.try_get_many::<Id>(id).is_ok();
        let ids = matches.ids().map(Id::as_str).filter(|id| is_typed(id) && !is_group(id));
        Ok(Self(ids.map(str::to_owned).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl Args for Given {
    fn augment_args(command: clap::Command) -> clap::Command {
        command
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        command
    }
}

impl NodeOptions {
    pub fn is_plain_run(&self) -> bool {
        self.nodes == 1 && self.via.is_none()
    }

    fn cluster(&self, given: &Given) -> Result<Cluster, Failure> {
        if let Some(id) = given.0.iter().find(|id| !USABLE.contains(&id.as_str())) {
            let cause = format!("`--{}` needs the whole run in one node", id.replace('_', "-"));
            let help = "leave out `--nodes` and `--via`: the result is the same without them";
            return Err(BadInput::new(cause).help(help).into());
        }
        let (Some(via), Some(run)) = (&self.via, &self.run) else {
            return Ok(Cluster::threads(self.nodes));
        };
        let mut cluster = Cluster::new(self.patience.via(via)?, run, self.nodes);
        if let Some(node) = self.node {
            cluster = cluster.only(node);
        }
        if let Some(interval) = self.checkpoint_every {
            cluster = cluster.checkpoint_every(interval);
        }
        Ok(if self.conducted { cluster.conducted() } else { cluster })
    }

    pub fn run(
        &self,
        given: &Given,
        model: &Model,
        plugin: SimPlugin,
        pace: Option<Pace>,
        out: &mut dyn Write,
    ) -> Result<(), Failure> {
        let (began, seed) = (Instant::now(), plugin.chosen_seed());
        let plugin = pace.into_iter().fold(plugin, SimPlugin::paced);
        let mut nodes = model.start_on(&self.cluster(given)?, plugin)?;
        let (control, span, setup) = (nodes.control(), model.duration(), began.elapsed());
        // Where the log outlasts the process, Ctrl-C is like any kill, and the others wait.
        let (ending, wall) = match self.via {
            Some(_) => watched(control, span, || nodes.run()),
            None => attended(control, span, || nodes.run()),
        };
        let (stopped, summary) = ending?;
        if stopped == Stopped::Interrupted {
            tell(format_args!("interrupted at {}", summary.now));
        }
        let scenario = model.setup().scenario.clone();
        let outcome =
            Outcome { scenario, seed, stopped, summary, start: SimTime::ZERO, setup, wall };
        let is_json = given.0.iter().any(|id| id == "json");
        Ok(if is_json { outcome.write_json(out) } else { outcome.write_text(out) }?)
    }
}
