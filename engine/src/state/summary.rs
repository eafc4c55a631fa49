use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use bevy_ecs::system::RunSystemError;
use serde::{Deserialize, Serialize};

use super::metrics::record;
use crate::driver::Engine;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::job::seen_by;
use crate::{Digest, Histogram, MailCounts, Metric, ProcessorStats, SimTime, TaskStats};

/// Everything that a simulation has to report, from its beginning to now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The virtual time.
    pub now: SimTime,
    /// The fingerprint of the state.
    pub digest: Digest,
    /// How much has happened.
    pub counts: Counts,
    /// What became of the mail.
    pub mail: MailCounts,
    /// What has yet to happen.
    pub pending: Pending,
    /// The metrics, by name.
    pub metrics: BTreeMap<String, Metric>,
    /// What became of each task's runs, by the task's name.
    pub tasks: BTreeMap<String, TaskStats>,
    /// How busy each processor was.
    pub processors: Vec<ProcessorStats>,
    /// How long after its time on the wall clock each paced tick began, in microseconds.
    pub lateness_us: Histogram,
}

/// How much a simulation has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Firings of jobs, other than tasks.
    pub firings: u64,
    /// Messages delivered.
    pub messages: u64,
    /// Results committed.
    pub tasks: u64,
}

/// What a simulation is still holding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// Requests that have not ended.
    pub requests: usize,
    /// Runs of tasks that have not ended.
    pub runs: usize,
    /// Scripts that have not ended.
    pub scripts: usize,
    /// Mail, timers, sleeps, timeouts and deadlines that wait for their time.
    pub events: usize,
}

impl Summary {
    /// A metric as one number, if it has a value.
    pub fn metric(&self, name: &str) -> Option<f64> {
        self.metrics.get(name)?.value()
    }

    /// Adds the next site's summary.
    pub(crate) fn merge(&mut self, next: Self) -> SimResult {
        self.digest = self.digest.then(next.digest);
        self.counts.firings += next.counts.firings;
        self.counts.messages += next.counts.messages;
        self.counts.tasks += next.counts.tasks;
        self.mail += next.mail;
        self.pending.requests += next.pending.requests;
        self.pending.runs += next.pending.runs;
        self.pending.scripts += next.pending.scripts;
        self.pending.events += next.pending.events;
        self.add_tasks(next.tasks.values());
        self.processors.extend(next.processors);
        next.metrics.into_iter().try_for_each(|(name, it)| record(&mut self.metrics, &name, it))
    }

    fn add_tasks<'a>(&mut self, tasks: impl Iterator<Item = &'a TaskStats>) {
        for stats in tasks {
            let known = self.tasks.entry(stats.name.clone()).and_modify(|known| known.merge(stats));
            known.or_insert_with(|| stats.clone());
        }
    }
}

impl Engine {
    pub(super) fn metrics(&mut self, world: &mut World) -> SimResult<BTreeMap<String, Metric>> {
        let mut metrics = self.core.bridge.metrics.lock().clone();
        for (name, reading) in &mut self.state.readings {
            // Here, since its parameters may need what the startup schedules insert.
            let seen = seen_by([&reading.initialize(world)].into_iter());
            self.post.tidy_for(&seen, &mut self.core, world);
            match reading.run((), world) {
                Ok(Some(metric)) => record(&mut metrics, name, metric)?,
                Ok(None) | Err(RunSystemError::Skipped(_)) => {}
                Err(error) => {
                    let cause = format!("the metric `{name}` cannot be read: {error}");
                    return Err(SimError::new(ErrorKind::Failed, cause));
                }
            }
        }
        Ok(metrics)
    }

    pub(crate) fn summary(&mut self, world: &mut World) -> SimResult<Summary> {
        let metrics = self.metrics(world)?;
        let (now, mail) = (self.core.now, self.post.desk.counts);
        let committed = self.tasks.stats().map(|task| task.committed).sum();
        let mut summary = Summary {
            now,
            digest: self.digest(world)?,
            counts: Counts {
                firings: self.roster.firings(),
                messages: mail.delivered,
                tasks: committed,
            },
            mail,
            pending: Pending {
                requests: self.post.open_requests(),
                runs: self.tasks.unfinished_runs(),
                scripts: self.scripts.len(),
                events: self.core.agenda.waiting() + self.timers.sharing_events()
                    - self.tasks.scheduled_commits(),
            },
            metrics,
            tasks: BTreeMap::new(),
            processors: self.tasks.processor_stats(now).collect(),
            lateness_us: self.pacer.lateness_us.clone(),
        };
        summary.add_tasks(self.tasks.stats());
        Ok(summary)
    }
}
