//! Scenarios: models with named parameters, which the [command line](crate::cli) can list and run.
//!
//! ```
//! use tickwright::prelude::*;
//!
//! fn ticking(params: &mut Params) -> Result<Model, BadInput> {
//!     let period: Rate = params.get("period", "10ms", "how often the clock ticks")?;
//!     Ok(Model::new(secs(1), move |app| {
//!         app.add_job((|mut metrics: Metrics| metrics.add("ticks", 1)).every(period));
//!         Ok(())
//!     }))
//! }
//!
//! let scenario = Scenario::new("ticking", "A clock", ticking);
//! let summary = scenario.model(["period=50Hz"])?.run(SimPlugin::default())?;
//! assert_eq!(summary.metric("ticks"), Some(50.0));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod file;
mod params;
mod run;
mod value;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bevy_app::App;
use tickwright_cluster::{Cluster, Nodes};
use tickwright_engine::{SimPlugin, Simulation, Summary};
use tickwright_record::Setup;
use xxhash_rust::xxh3::xxh3_64;

pub use self::error::{BadInput, Failure};
pub(crate) use self::file::ScenarioFile;
pub(crate) use self::params::normal_key;
pub use self::params::{ParamInfo, Params};
pub use self::run::Run;
pub use self::value::Value;

/// A named way to make a [`Model`] from parameters.
#[derive(Clone)]
pub struct Scenario {
    name: &'static str,
    about: &'static str,
    set_up: fn(&mut Params) -> Result<Model, BadInput>,
}

impl Scenario {
    /// `set_up` reads every parameter, which also documents it, and leaves the costly work to the
    /// model's build function: listing a scenario calls `set_up` with the defaults.
    pub const fn new(
        name: &'static str,
        about: &'static str,
        set_up: fn(&mut Params) -> Result<Model, BadInput>,
    ) -> Self {
        Self { name, about, set_up }
    }

    /// The scenario of this name, or an error that suggests one.
    pub fn find<'a>(scenarios: &'a [Self], name: &str) -> Result<&'a Self, BadInput> {
        let found = scenarios.iter().find(|scenario| scenario.name.eq_ignore_ascii_case(name));
        found.ok_or_else(|| BadInput::unknown("scenario", name, scenarios.iter().map(|it| it.name)))
    }

    /// What the command line calls it.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// One line on what it simulates.
    pub fn about(&self) -> &'static str {
        self.about
    }

    /// Its parameters, and its model with their defaults.
    pub fn describe(&self) -> Result<(Vec<ParamInfo>, Model), BadInput> {
        let mut params = Params::default();
        let model = (self.set_up)(&mut params)?;
        Ok((params.finish(self.name)?.0, model))
    }

    /// Its model, given settings of the form `key=value`.
    pub fn model<'a>(
        &self,
        settings: impl IntoIterator<Item = &'a str>,
    ) -> Result<Model, BadInput> {
        let mut params = Params::default();
        settings.into_iter().try_for_each(|setting| params.set(setting))?;
        self.model_from(params)
    }

    pub(crate) fn model_from(&self, mut params: Params) -> Result<Model, BadInput> {
        let model = (self.set_up)(&mut params)?;
        let sources = params.sources.iter().cloned().collect();
        Ok(Model { setup: Arc::new(params.finish(self.name)?.1), sources, ..model })
    }

    /// The model that a journal or a snapshot was made from.
    pub fn recall(scenarios: &[Self], setup: &Setup) -> Result<Model, BadInput> {
        Self::find(scenarios, &setup.scenario)?.model_from(Params::recalled(setup))
    }
}

type Build = dyn Fn(&mut App) -> Result<(), BadInput> + Send + Sync;

/// A scenario with its parameters decided: a recipe for a [`Simulation`].
#[derive(Clone)]
pub struct Model {
    duration: Duration,
    sites: usize,
    lookahead: Duration,
    steps: Vec<Arc<Build>>,
    setup: Arc<Setup>,
    sources: Arc<[PathBuf]>,
}

impl Model {
    /// A model that runs for `duration` unless told otherwise. `build` sets up a site, which
    /// already has its `SimPlugin`.
    pub fn new(
        duration: Duration,
        build: impl Fn(&mut App) -> Result<(), BadInput> + Send + Sync + 'static,
    ) -> Self {
        Self {
            duration,
            sites: 1,
            lookahead: Duration::MAX,
            steps: Vec::new(),
            setup: Arc::default(),
            sources: Arc::default(),
        }
        .then(build)
    }

    /// Adds a step to the set-up of each site, such as a plugin on top of a built-in scenario.
    pub fn then(
        mut self,
        build: impl Fn(&mut App) -> Result<(), BadInput> + Send + Sync + 'static,
    ) -> Self {
        self.steps.push(Arc::new(build));
        self
    }

    /// Adds a step before all the others, such as a watcher that must miss nothing.
    pub fn first(
        mut self,
        build: impl Fn(&mut App) -> Result<(), BadInput> + Send + Sync + 'static,
    ) -> Self {
        self.steps.insert(0, Arc::new(build));
        self
    }

    /// Gives it this many sites, between which mail takes at least `lookahead`.
    pub fn sites(self, sites: usize, lookahead: Duration) -> Self {
        Self { sites, lookahead, ..self }
    }

    /// Changes how long it runs.
    pub fn lasting(self, duration: Duration) -> Self {
        Self { duration, ..self }
    }

    /// How long it runs unless told otherwise.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// The scenario and the parameters that it was made from, if any.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The files that its parameters came from or name.
    pub(crate) fn sources(&self) -> &[PathBuf] {
        &self.sources
    }

    /// Builds the simulation, ready for its first tick.
    pub fn build(&self, plugin: SimPlugin) -> Result<Simulation, BadInput> {
        let mut simulation = Simulation::new(plugin, self.sites, self.lookahead)?;
        for site in simulation.sites_mut() {
            self.steps.iter().try_for_each(|build| build(site))?;
        }
        simulation.prepare()?;
        Ok(simulation)
    }

    /// Builds it and runs it to its end.
    pub fn run(&self, plugin: SimPlugin) -> Result<Summary, Failure> {
        let mut simulation = self.build(plugin)?;
        simulation.run_for(self.duration)?;
        Ok(simulation.summary()?)
    }

    /// Builds this process's nodes of a cluster. They join only a run that has the same scenario,
    /// parameters and files.
    pub fn start_on(&self, cluster: &Cluster, plugin: SimPlugin) -> Result<Nodes, BadInput> {
        let Setup { scenario, settings, files } = self.setup();
        let mut cluster = cluster.clone().agreeing_on("the scenario", scenario);
        for (key, text) in settings {
            // A file can be anywhere on each machine.
            cluster = match files.get(key).map(|contents| xxh3_64(contents)) {
                Some(hash) => {
                    cluster.agreeing_on(&format!("the hash of `{key}`"), format!("{hash:x}"))
                }
                None => cluster.agreeing_on(&format!("the parameter `{key}`"), text),
            };
        }
        let model = self.clone();
        cluster.start(plugin, self.duration, move |plugin| model.build(plugin))
    }
}
