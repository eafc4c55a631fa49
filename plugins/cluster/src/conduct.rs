//! What is done to a run from outside: granting it time, and deleting it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use tickwright_engine::{Counts, ErrorKind, SimError, SimTime, Summary};

use crate::charter::Charter;
use crate::frame::damaged;
use crate::logs::poll;
use crate::pulse::{BEAT, Beat, Vigil};
use crate::{Log, SimResult, Via};

const STATUS: &str = "status";
const BEATS_BETWEEN_GRANTS: u32 = 120;

/// Lets the nodes run up to a time, and the tick at it. Outside programs write it, as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Grant {
    pub until_ns: u64,
}

/// The note that the first node writes whenever all have halted. Outside programs read it, as JSON.
#[derive(Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
pub(crate) enum Status {
    Waiting(Halt),
    Finished(Halt),
    Failed { error: String },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Halt {
    virtual_ns: u64,
    digest: String,
    counts: Counts,
    metrics: BTreeMap<String, Option<f64>>,
}

impl Status {
    pub fn of(summary: &Summary, is_finished: bool) -> Self {
        let halt = Halt {
            virtual_ns: summary.now.as_nanos(),
            digest: summary.digest.to_string(),
            counts: summary.counts,
            metrics: summary.metrics.iter().map(|(name, it)| (name.clone(), it.value())).collect(),
        };
        if is_finished { Self::Finished(halt) } else { Self::Waiting(halt) }
    }

    pub fn write(&self, log: &mut dyn Log) -> SimResult {
        log.put(STATUS, &serde_json::to_vec(self).expect("plain data"))
    }
}

/// Where every site of a conducted run has halted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    /// The virtual time.
    pub now: SimTime,
    /// Whether the run has ended. If not, it waits for a grant.
    pub is_finished: bool,
    /// The digest, as it is printed.
    pub digest: String,
    /// All this, the counts and the metrics, as outside programs read them.
    pub json: String,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = if self.is_finished { "finished" } else { "waiting" };
        write!(f, "{verb} at {}, with the digest {}", self.now, self.digest)
    }
}

/// Lets a [conducted](crate::Cluster::conducted) run go on to `until`, and waits until every site
/// is there, or the run has ended. The run need not have begun.
pub fn conduct(via: &Via, run: &str, until: SimTime) -> Result<Standing, SimError> {
    let log = &mut *via.open(run)?;
    let charter = await_charter(log, via, run)?;
    if !charter.conducted {
        return Err(SimError::new(ErrorKind::Input, format!("run `{run}` is not conducted"))
            .help("start its nodes with `--conducted`, under a new name"));
    }
    let grant = serde_json::to_vec(&Grant { until_ns: until.as_nanos() }).expect("plain data");
    let mut vigils: Vec<_> = (0..charter.nodes).map(Vigil::new).collect();
    let is_there = |standing: &Standing| standing.is_finished || standing.now >= until;
    loop {
        // Again now and then, in case a server has lost it.
        log.grant(&grant)?;
        for _ in 0..BEATS_BETWEEN_GRANTS {
            if let Some(standing) = poll(BEAT, || Ok(read_standing(log, run)?.filter(is_there)))? {
                return Ok(standing);
            }
            vigils.iter_mut().try_for_each(|vigil| vigil.look(log, via, None))?;
        }
    }
}

fn await_charter(log: &mut dyn Log, via: &Via, run: &str) -> SimResult<Charter> {
    let mut wait = |span| poll(span, || Charter::read(log, run));
    let mut charter = wait(via.timeout.min(Via::LONG_WAIT))?;
    if charter.is_none() && via.timeout > Via::LONG_WAIT {
        via.tell(format_args!("waiting for run `{run}` to begin, for up to {:?}", via.timeout));
        charter = wait(via.timeout - Via::LONG_WAIT)?;
    }
    charter.ok_or_else(|| no_such_run(via, run))
}

fn read_standing(log: &mut dyn Log, run: &str) -> SimResult<Option<Standing>> {
    let Some(text) = log.get(STATUS)? else { return Ok(None) };
    let json = String::from_utf8_lossy(&text).into_owned();
    let status = serde_json::from_str(&json);
    let (halt, is_finished) = match status.map_err(|_| damaged("the run's status"))? {
        Status::Waiting(halt) => (halt, false),
        Status::Finished(halt) => (halt, true),
        Status::Failed { error } => {
            return Err(SimError::new(ErrorKind::Failed, format!("run `{run}` failed {error}")));
        }
    };
    let now = SimTime::from_nanos(halt.virtual_ns);
    Ok(Some(Standing { now, is_finished, digest: halt.digest, json }))
}

/// Deletes a run, which frees its name. Unless `force` is set, every node must have seen it end.
pub fn delete(via: &Via, run: &str, force: bool) -> Result<(), SimError> {
    let log = &mut *via.open(run)?;
    let nodes = match Charter::read(log, run) {
        Ok(None) => return Err(no_such_run(via, run)),
        _ if force => 0,
        charter => charter?.map_or(0, |charter| charter.nodes),
    };
    for node in 0..nodes {
        if !Beat::read(log, node)?.is_some_and(|beat| beat.has_left) {
            let cause = format!("node {node} has not finished run `{run}`");
            return Err(SimError::new(ErrorKind::Input, cause)
                .help("let it finish, or stop the run's nodes and use `--force`"));
        }
    }
    log.delete()
}

fn no_such_run(via: &Via, run: &str) -> SimError {
    SimError::new(ErrorKind::Input, format!("there is no run `{run}` at {via}"))
        .help("give the name that its nodes were started with")
}
