//! Stands in for `remote.rs` in a build without NATS.

use std::path::Path;

use tickwright_cluster::Via;
use tickwright_engine::{ErrorKind, SimError};
use tickwright_record::Row;

use super::plan::Plan;
use crate::scenario::{Failure, Scenario};

pub(super) enum Queue {}

pub(super) fn open_queue(_: &Via, _: &[Scenario]) -> Result<Queue, SimError> {
    Err(SimError::new(ErrorKind::Input, "this build has no `sweep --via`")
        .help("build it with the feature `nats`"))
}

pub(super) fn run_all(
    _: &Plan,
    _: &[usize],
    (queue, _): (Queue, &Path),
    _: impl FnMut(usize, Row) -> Result<(), SimError>,
) -> Result<(), Failure> {
    match queue {}
}
