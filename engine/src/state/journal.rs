//! All that a run takes from its host, and a run that takes it from a journal instead.

use std::time::Duration;

use bevy_ecs::prelude::*;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::State;
use crate::driver::Engine;
use crate::pace::Input;
use crate::{Address, AgentId, Random, SimTime, SiteId};

/// Something that the set-up and the seed do not decide. With all of these, a run can be repeated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum JournalEntry {
    /// Mail has come from outside, through a [`Control`](crate::Control).
    Input {
        /// The site that took it.
        site: SiteId,
        /// The virtual time that it was stamped with.
        due: SimTime,
        /// Whom it is for.
        to: Address,
        /// The name of its type.
        kind: String,
        /// Its body, in postcard's encoding.
        body: Vec<u8>,
    },
    /// The host has decided a measured or live latency.
    Latency {
        /// The task's site.
        site: SiteId,
        /// The task's name.
        task: String,
        /// The run's owner, unless that is the site.
        owner: Option<AgentId>,
        /// Which of that owner's runs of the task it is, counted from 1.
        run: u64,
        /// The time from its gather to its end.
        latency: Duration,
    },
    /// The program has called [`fork`](crate::Simulation::fork).
    Fork {
        /// When it did.
        time: SimTime,
        /// The seed that it gave.
        seed: u64,
    },
}

pub(crate) struct Replay {
    pub until: SimTime,
    /// By task, owner and run.
    pub latencies: HashMap<(Address, Option<AgentId>, u64), Duration>,
}

impl State {
    /// Nothing is journaled before the first call.
    pub fn take_journal(&mut self) -> Vec<JournalEntry> {
        self.journal.replace(Vec::new()).unwrap_or_default()
    }

    pub fn note(&mut self, entry: impl FnOnce() -> JournalEntry) {
        if let Some(journal) = &mut self.journal {
            journal.push(entry());
        }
    }
}

impl Engine {
    pub(crate) fn admit(&mut self, Input { to, kind, body }: Input, due: SimTime) {
        self.post.admit(due, to, &kind, body.clone(), &mut self.core);
        self.state.note(|| JournalEntry::Input { site: self.core.site, due, to, kind, body });
    }

    pub(crate) fn follow(&mut self, entries: &[&JournalEntry], until: SimTime) {
        let mut latencies = HashMap::default();
        for &entry in entries {
            match *entry {
                JournalEntry::Input { due, to, ref kind, ref body, .. } => {
                    self.post.admit(due, to, kind, body.clone(), &mut self.core);
                }
                JournalEntry::Latency { site, ref task, owner, run, latency } => {
                    latencies.insert((Address::of_job(site, task), owner, run), latency);
                }
                JournalEntry::Fork { .. } => {}
            }
        }
        self.state.replay = Some(Replay { until, latencies });
    }

    pub(crate) fn reseed(&mut self, seed: u64, world: &mut World) {
        // With the time, or a fork to the first seed would draw the first numbers again.
        let seed = Random::<()>::derive(seed, [self.core.now.as_nanos()]).bits();
        self.core.bridge.set_seed(seed);
        self.state.reseed_streams(seed, world);
        for job in self.roster.jobs.iter().map(|job| &job.details) {
            job.streams.iter().for_each(|stream| stream.reseed(job.address, seed));
        }
    }
}
