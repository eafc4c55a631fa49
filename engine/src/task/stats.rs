use serde::{Deserialize, Serialize};

use crate::{AgentId, Histogram};

/// What became of a task's runs, over all its owners. Times are virtual.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskStats {
    /// The task's name.
    pub name: String,
    /// Triggers. Each ends as one of the counts from `committed` to `dropped`, or is unfinished.
    pub triggered: u64,
    /// Runs that gathered an input.
    pub started: u64,
    /// Runs whose result was committed.
    pub committed: u64,
    /// Triggers that found the owner busy, or were replaced in the queue.
    pub skipped: u64,
    /// Runs cancelled by a later trigger.
    pub restarted: u64,
    /// Runs that ended after a later one had committed.
    pub superseded: u64,
    /// Runs cancelled at their deadline.
    pub missed: u64,
    /// Runs whose gather had nothing to do.
    pub declined: u64,
    /// Runs whose owner was despawned, or whose task was removed.
    pub dropped: u64,
    /// From trigger to gather: the wait for an earlier run or for a core.
    pub wait_ms: Histogram,
    /// From gather to the end, for the runs that got there.
    pub latency_ms: Histogram,
    /// How old the input of a result had grown by the time the next result replaced it.
    pub age_ms: Histogram,
}

impl TaskStats {
    pub(crate) fn merge(&mut self, other: &Self) {
        self.triggered += other.triggered;
        self.started += other.started;
        self.committed += other.committed;
        self.skipped += other.skipped;
        self.restarted += other.restarted;
        self.superseded += other.superseded;
        self.missed += other.missed;
        self.declined += other.declined;
        self.dropped += other.dropped;
        self.wait_ms.merge(&other.wait_ms);
        self.latency_ms.merge(&other.latency_ms);
        self.age_ms.merge(&other.age_ms);
    }
}

/// What became of one trigger of a task. Each but the last has its count in [`TaskStats`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunFate {
    /// Its result was committed.
    Committed,
    /// It found the owner busy, or was replaced in the queue.
    Skipped,
    /// A later trigger cancelled it.
    Restarted,
    /// It ended after a later run had committed.
    Superseded,
    /// It was cancelled at its deadline.
    Missed,
    /// Its gather had nothing to do.
    Declined,
    /// Its owner was despawned, or its task was removed.
    Dropped,
    /// Nothing yet.
    Unfinished,
}

/// How busy a [`Processor`](crate::Processor) has been.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProcessorStats {
    /// The agent that has it.
    pub agent: AgentId,
    /// The share of its cores' time, since it was added, that runs have held.
    pub utilisation: f64,
    /// How many runs wait for it now.
    pub waiting: usize,
}
