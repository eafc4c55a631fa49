//! The command line, as a function, so that your own binary gets every command for your own
//! scenarios.
//!
//! ```no_run
//! # use tickwright::prelude::*;
//! # fn drones(_: &mut Params) -> Result<Model, BadInput> { Ok(Model::new(secs(1), |_| Ok(()))) }
//! fn main() -> std::process::ExitCode {
//!     tickwright::cli::main(&[Scenario::new("drones", "Drones that share a server", drones)])
//! }
//! ```

mod compare;
mod conduct;
mod list;
mod map;
mod nodes;
mod options;
mod outputs;
mod progress;
mod run;
mod secrets;
mod summary;
mod sweep;
mod table;
mod views;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::scenario::{BadInput, Failure, Scenario};

/// Simulates robots and agents whose thinking and talking take time
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// List the scenarios, or one scenario's parameters
    List {
        /// The scenario whose parameters to list
        scenario: Option<String>,
    },
    /// Run a scenario, and print its result
    Run(run::RunOptions),
    /// Go on from a snapshot
    Resume(run::ResumeOptions),
    /// Repeat a recorded run, and verify it on the way
    Replay(run::ReplayOptions),
    /// Find the first time, agent and component at which two recorded runs differ
    Diff(compare::DiffOptions),
    /// Test that a scenario has one result on any threads and nodes, and through a snapshot
    Check(compare::CheckOptions),
    /// Run a scenario for each combination of some values and seeds
    Sweep(sweep::SweepOptions),
    /// Do the runs of sweeps on other machines
    #[cfg(feature = "nats")]
    Worker(sweep::remote::WorkerOptions),
    /// Let a conducted run go on to a time, and wait until it is there
    Conduct(conduct::ConductOptions),
    /// Delete a finished run from its nodes' log
    Delete(conduct::DeleteOptions),
    /// Describe a map, or solve the path problems on it
    Map(map::MapOptions),
}

/// Runs the command in the process's arguments.
///
/// The exit code is 0, or 1 for a failed run or check, or 2 for bad input.
pub fn main(scenarios: &[Scenario]) -> ExitCode {
    main_with_args(scenarios, std::env::args_os())
}

/// Like [`main`], with these arguments, the first of which is the program's name.
pub fn main_with_args(
    scenarios: &[Scenario],
    args: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> ExitCode {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let outcome = match Cli::try_parse_from(&args) {
        Ok(cli) => dispatch(scenarios, cli, &mut std::io::stdout()),
        Err(usage) => {
            match secrets::hidden_from(&usage.to_string(), &args) {
                // There is nowhere left to report a failure to print this.
                text if text == usage.to_string() => _ = usage.print(),
                text => tell(text.trim_end()),
            }
            return ExitCode::from(usage.exit_code() as u8);
        }
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    tell(secrets::hidden_from(&format!("error: {failure}"), &args));
    ExitCode::from(if matches!(failure, Failure::BadInput(_)) { 2 } else { 1 })
}

/// Runs a command and writes its result to `out`, so that a test can `check` its own scenario.
pub fn execute(
    scenarios: &[Scenario],
    args: impl IntoIterator<Item = impl Into<OsString> + Clone>,
    out: &mut dyn Write,
) -> Result<(), Failure> {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let refuse =
        |usage: clap::Error| BadInput::new(secrets::hidden_from(&usage.to_string(), &args));
    dispatch(scenarios, Cli::try_parse_from(&args).map_err(refuse)?, out)
}

fn dispatch(scenarios: &[Scenario], cli: Cli, out: &mut dyn Write) -> Result<(), Failure> {
    match cli.command {
        Command::List { scenario } => list::list(scenarios, scenario.as_deref(), out),
        Command::Run(options) => run::run(scenarios, &options, out),
        Command::Resume(options) => run::resume(scenarios, &options, out),
        Command::Replay(options) => run::replay(scenarios, &options, out),
        Command::Diff(options) => compare::diff(scenarios, &options, out),
        Command::Check(options) => compare::check(scenarios, &options, out),
        Command::Conduct(options) => conduct::conduct(&options, out),
        Command::Delete(options) => conduct::delete(&options),
        #[cfg(feature = "nats")]
        Command::Worker(options) => sweep::remote::worker(scenarios, &options),
        Command::Map(options) => map::map(&options, out),
        Command::Sweep(options) => sweep::sweep(scenarios, &options, out),
    }
}

#[cfg(not(all(feature = "mcap", feature = "serve", feature = "sqlite")))]
fn lacks_feature(option: &str, feature: &str) -> BadInput {
    BadInput::new(format!("this build has no `{option}`"))
        .help(format!("build it with the feature `{feature}`"))
}

/// Writes a message to standard error. There is nowhere left to report a failure to.
fn tell(message: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{message}");
}
