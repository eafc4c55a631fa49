//! Starting the nodes that a process runs.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, OnceLock, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use tickwright_engine::{
    Control, ErrorKind, SimError, SimPlugin, Simulation, Stopped, Summary, secs,
};

use crate::charter::Charter;
use crate::node::{Node, Terms};
use crate::via::check_name;
use crate::{SimResult, Via};

/// How the sites of a simulation are shared among nodes, and which of those this process runs.
///
/// ```
/// # use {tickwright_cluster::*, tickwright_engine::*};
/// let build = |plugin| {
///     let mut simulation = Simulation::new(plugin, 4, ms(5))?;
///     simulation.sites_mut().iter_mut().for_each(|site| _ = site.add_job((|| {}).every(ms(10))));
///     Ok::<_, SimError>(simulation)
/// };
/// let (_, summary) = Cluster::threads(2).start(SimPlugin::default(), secs(1), build)?.run()?;
/// assert_eq!(summary.counts.firings, 400);
/// # Ok::<(), SimError>(())
/// ```
#[derive(Clone)]
pub struct Cluster {
    /// `None` for threads that nothing else can reach.
    log: Option<(Via, String)>,
    nodes: u16,
    only: Option<u16>,
    is_conducted: bool,
    checkpoint_interval: Duration,
    setup: BTreeMap<String, String>,
}

impl Cluster {
    /// This many nodes, as threads with a log of their own.
    pub fn threads(nodes: u16) -> Self {
        let (checkpoint_interval, setup) = (secs(10), BTreeMap::new());
        Self { log: None, nodes, only: None, is_conducted: false, checkpoint_interval, setup }
    }

    /// This many nodes, which share the log of the run of this name. If the log holds some of the
    /// run already, they go on from there.
    pub fn new(via: Via, run: &str, nodes: u16) -> Self {
        Self { log: Some((via, run.to_owned())), ..Self::threads(nodes) }
    }

    /// Has this process run only that node, counted from 0, and not each as a thread.
    pub fn only(self, node: u16) -> Self {
        Self { only: Some(node), ..self }
    }

    /// Has the nodes go no further than the time that has been [granted](crate::conduct).
    pub fn conducted(self) -> Self {
        Self { is_conducted: true, ..self }
    }

    /// Sets the wall time between checkpoints, which bounds the log and the time to catch up. The
    /// default is 10 s. They are put off where they would take over a tenth of the time, and need
    /// a model whose state is [all registered](tickwright_engine::SimApp::all_state_is_registered).
    pub fn checkpoint_every(self, checkpoint_interval: Duration) -> Self {
        Self { checkpoint_interval, ..self }
    }

    /// Refuses to join a run whose nodes have another value for this. They always agree on the
    /// seed, the duration, the number of nodes and the version.
    pub fn agreeing_on(mut self, what: &str, value: impl ToString) -> Self {
        self.setup.insert(what.to_owned(), value.to_string());
        self
    }

    /// Builds this process's nodes, each on its own thread, for a run of this duration. They share
    /// the plugin's threads. The log is not touched yet.
    pub fn start<E: From<SimError> + Send + 'static>(
        &self,
        plugin: SimPlugin,
        duration: Duration,
        build: impl Fn(SimPlugin) -> Result<Simulation, E> + Send + Sync + 'static,
    ) -> Result<Nodes, E> {
        let terms = Arc::new(self.terms(plugin.chosen_seed(), duration)?);
        let (index, count) = self.only.map_or((0, self.nodes.max(1)), |node| (node, 1));
        let threads = (plugin.thread_count() / usize::from(count)).max(1);
        let plugin_of = |node| plugin.clone().threads(threads).node(node, self.nodes);
        // Before any thread starts, since this refuses more nodes than sites.
        let simulation = build(plugin_of(index))?;
        simulation.check_span(duration)?;

        let (build, (built, builds)) = (Arc::new(build), mpsc::channel());
        let spawn = |node| {
            let (terms, build, built, plugin) =
                (terms.clone(), build.clone(), built.clone(), plugin_of(node));
            let (go, start) = mpsc::channel();
            let thread = std::thread::spawn(move || {
                let simulation = catch_unwind(AssertUnwindSafe(|| build(plugin)));
                let mut kept = None;
                let _ = built.send(simulation.map(|it| it.map(|it| kept = Some(it))));
                match (kept, start.recv()) {
                    (Some(mut simulation), Ok(())) => run(&terms, node, &mut simulation).map(drop),
                    _ => Ok(()),
                }
            });
            (go, thread)
        };
        let others: Vec<_> = (1..count).map(spawn).collect();
        for outcome in builds.iter().take(others.len()) {
            outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        }
        Ok(Nodes { terms, index, simulation, others })
    }

    fn terms(&self, seed: u64, duration: Duration) -> SimResult<Terms> {
        let (via, run) = match &self.log {
            Some(log) => log.clone(),
            None if self.only.is_none() && !self.is_conducted => (Via::memory(), "threads".into()),
            None => {
                let cause = "nothing outside the process can reach a log in its memory";
                return Err(SimError::new(ErrorKind::Input, cause).help("use `Cluster::new`"));
            }
        };
        check_name(&run)?;
        let agreed = self.clone().agreeing_on("the seed", seed);
        let setup = agreed.agreeing_on("the duration", format!("{duration:?}")).setup;
        Ok(Terms {
            via,
            run,
            charter: Charter::new(self.nodes, self.is_conducted, setup),
            end: duration.into(),
            checkpoint_interval: self.log.is_some().then_some(self.checkpoint_interval),
            failure: OnceLock::new(),
        })
    }
}

/// A process's nodes, built and ready.
pub struct Nodes {
    terms: Arc<Terms>,
    /// The first runs on the caller's thread.
    index: u16,
    simulation: Simulation,
    others: Vec<(mpsc::Sender<()>, JoinHandle<SimResult>)>,
}

impl Nodes {
    /// A handle on the first of them. Pausing it holds up every node of the run, and stopping it
    /// stops them all at the end of a window. It takes no input.
    pub fn control(&mut self) -> Control {
        self.simulation.control()
    }

    /// Runs them to the end. Returns why the run stopped, and the summary of all its sites.
    pub fn run(mut self) -> Result<(Stopped, Summary), SimError> {
        self.others.iter().for_each(|(go, _)| _ = go.send(()));
        let ending = run(&self.terms, self.index, &mut self.simulation);
        let others = self.others.into_iter().map(|(_, thread)| thread.join());
        let others = others.map(|joined| joined.unwrap_or_else(|panic| resume_unwind(panic)));
        others.fold(ending, |ending, other| ending.and_then(|ending| other.map(|()| ending)))
    }
}

/// Runs a node. However it fails, the process's other nodes stop waiting for it.
fn run(terms: &Terms, node: u16, simulation: &mut Simulation) -> SimResult<(Stopped, Summary)> {
    let ending = catch_unwind(AssertUnwindSafe(|| Node::run(terms, node, simulation)));
    let panicked = || SimError::new(ErrorKind::Failed, format!("node {node} panicked"));
    let ending = ending.unwrap_or_else(|_| Err(panicked()));
    ending.inspect_err(|error| _ = terms.failure.set(error.clone()))
}
