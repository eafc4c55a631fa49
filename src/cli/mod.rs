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

mod list;
mod outputs;
mod run;
mod summary;
mod table;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::scenario::{Failure, Scenario};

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
    Run(run::Options),
}

/// Runs the command in the process's arguments.
///
/// The exit code is 0, or 1 for a failed run, or 2 for bad input.
pub fn main(scenarios: &[Scenario]) -> ExitCode {
    main_with_args(scenarios, std::env::args_os())
}

/// Like [`main`], with these arguments, the first of which is the program's name.
pub fn main_with_args(
    scenarios: &[Scenario],
    args: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> ExitCode {
    let cli = match Cli::try_parse_from(args) {
        Ok(cli) => cli,
        Err(usage) => {
            // There is nowhere left to report a failure to print this.
            let _ = usage.print();
            return ExitCode::from(usage.exit_code() as u8);
        }
    };
    let out = &mut std::io::stdout();
    let outcome = match cli.command {
        Command::List { scenario } => list::list(scenarios, scenario.as_deref(), out),
        Command::Run(options) => run::run(scenarios, &options, out),
    };
    let Err(failure) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "error: {failure}");
    ExitCode::from(if matches!(failure, Failure::BadInput(_)) { 2 } else { 1 })
}
