//! The files that a run writes beside its result.

use std::path::PathBuf;

use clap::Args;
use tickwright_engine::{SimError, SimPlugin, Simulation};

use crate::scenario::{BadInput, Model};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputOptions {
    /// Write every message to a SQLite file, which can be queried while the run goes on
    #[cfg(feature = "sqlite")]
    #[arg(long, value_name = "FILE.sqlite")]
    db: Option<PathBuf>,
}

type Close = Box<dyn FnOnce(&mut Simulation) -> Result<(), SimError>>;

/// The open files.
#[derive(Default)]
pub(super) struct Outputs(Vec<Close>);

impl Outputs {
    /// Builds the simulation with its outputs. No file is touched unless the model can be built.
    pub fn build(
        options: &OutputOptions,
        model: &Model,
        plugin: SimPlugin,
    ) -> Result<(Simulation, Self), BadInput> {
        let mut outputs = Self::default();
        #[cfg(feature = "sqlite")]
        if let Some(path) = &options.db {
            let log = tickwright_record::MailLog::default();
            let watcher = log.watcher();
            let watch = move |app: &mut bevy_app::App| {
                Ok(_ = tickwright_engine::SimApp::add_watcher(app, watcher.clone()))
            };
            let simulation = model.clone().first(watch).build(plugin)?;
            let log = log.open(path)?;
            outputs.0.push(Box::new(|simulation| log.close(simulation.sites_mut())));
            return Ok((simulation, outputs));
        }
        Ok((model.build(plugin)?, outputs))
    }

    /// Closes every file, even after a failed run, and returns the first error.
    pub fn close(self, simulation: &mut Simulation) -> Result<(), SimError> {
        let closed: Vec<_> = self.0.into_iter().map(|close| close(simulation)).collect();
        closed.into_iter().collect()
    }
}
