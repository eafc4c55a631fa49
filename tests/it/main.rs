//! Every test that goes through the public API, in one binary, so that it links once.

mod agents;
mod cli;
mod crowds;
mod fuzz;
mod limits;
mod links;
mod mail;
#[cfg(feature = "sqlite")]
mod mail_log;
mod manual;
#[cfg(unix)]
mod mishaps;
#[cfg(all(feature = "nats", feature = "sqlite"))]
mod nodes;
mod order;
mod outputs;
mod pacing;
mod processors;
mod recording;
mod reference;
mod requests;
mod restores;
mod robots;
mod scenarios;
mod scripts;
mod sites;
mod snapshots;
mod state;
mod stops;
mod study;
mod support;
mod tasks;
mod time;
#[cfg(unix)]
mod views;
