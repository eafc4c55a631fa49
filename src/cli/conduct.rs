//! `conduct` and `delete`: what is done to the nodes' run from outside.

use std::io::Write;
use std::time::Duration;

use clap::Args;

use super::options::{Patience, parse};
use crate::scenario::Failure;

#[derive(Args)]
struct Target {
    /// Where the nodes' log is: sqlite:PATH, nats://HOST:PORT or tls://HOST:PORT
    #[arg(long, value_name = "PLACE")]
    via: String,
    /// The run's name there
    #[arg(long, value_name = "NAME")]
    run: String,
    #[command(flatten)]
    patience: Patience,
}

#[derive(Args)]
pub(super) struct ConductOptions {
    #[command(flatten)]
    target: Target,
    /// The virtual time to run to, such as 5s
    #[arg(long, value_name = "TIME", value_parser = parse::<Duration>)]
    until: Duration,
    /// Print the run's status as one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub(super) struct DeleteOptions {
    #[command(flatten)]
    target: Target,
    /// Delete it although some node has not seen it end
    #[arg(long)]
    force: bool,
}

pub(super) fn conduct(options: &ConductOptions, out: &mut dyn Write) -> Result<(), Failure> {
    let Target { via, run, patience } = &options.target;
    let standing = tickwright_cluster::conduct(&patience.via(via)?, run, options.until.into())?;
    let text = if options.json { standing.json } else { format!("run `{run}` is {standing}") };
    Ok(writeln!(out, "{text}")?)
}

pub(super) fn delete(options: &DeleteOptions) -> Result<(), Failure> {
    let Target { via, run, patience } = &options.target;
    Ok(tickwright_cluster::delete(&patience.via(via)?, run, options.force)?)
}
