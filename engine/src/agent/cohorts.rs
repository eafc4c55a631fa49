//! The timers that are set.
//!
//! Timers of one kind that are set together and fire together form a *cohort*, which is one entry
//! in the agenda. A firing then costs no visit to the agenda or to state of its own. How timers
//! fall into cohorts affects no result.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;
use smallvec::SmallVec;

use super::TimerChange;
use crate::driver::{Core, Engine};
use crate::error::SimResult;
use crate::mail::PostOffice;
use crate::state::lacking;
use crate::time::{Cadence, Event, Stage};
use crate::{AgentId, SimTime};

#[derive(Default)]
pub(crate) struct Timers {
    cohorts: Slab<Cohort>,
    /// By the channel of their wakes.
    kinds: BTreeMap<usize, Kind>,
}

struct Kind {
    name: fn() -> String,
    ring: Ringer,
    cohort_of: HashMap<AgentId, u32>,
    rung: Vec<Rung>,
}

/// Sends the wakes on the channel.
type Ringer = fn(&[Rung], usize, &mut PostOffice, SimTime);

pub(super) struct Rung {
    pub agent: AgentId,
    pub dt_nanos: u64,
}

struct Cohort {
    timing: Timing,
    /// Those that have left stay listed until the next firing, and may have joined again.
    listed: SmallVec<[AgentId; 2]>,
    members: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Timing {
    #[serde(skip)]
    channel: u32,
    last: SimTime,
    due: SimTime,
    cadence: Option<Cadence>,
}

/// The cohorts that one batch of changes has founded. One that has since lost its last member may
/// have handed on its slot.
type Founded = HashMap<Timing, usize>;

/// The timers that are set, by the name of their wakes.
#[derive(Serialize, Deserialize)]
pub(crate) struct TimersImage(Vec<(String, Vec<(AgentId, Timing)>)>);

fn event(cohort: usize) -> Event {
    Event::new(Stage::Timer, cohort, 0)
}

impl Timers {
    /// Returns whether the kind is new.
    pub(super) fn add_kind(&mut self, channel: usize, ring: Ringer, name: fn() -> String) -> bool {
        let is_new = !self.kinds.contains_key(&channel);
        if is_new {
            let kind = Kind { name, ring, cohort_of: HashMap::default(), rung: Vec::new() };
            self.kinds.insert(channel, kind);
        }
        is_new
    }

    /// How many more timers there are than entries for them in the agenda.
    pub fn sharing_events(&self) -> usize {
        self.kinds.values().map(|kind| kind.cohort_of.len()).sum::<usize>() - self.cohorts.len()
    }

    fn join(&mut self, agent: AgentId, timing: Timing, founded: &mut Founded, core: &mut Core) {
        let slot = founded.entry(timing).or_insert(usize::MAX);
        if self.cohorts.get(*slot).is_none_or(|cohort| cohort.timing != timing) {
            *slot = self.cohorts.insert(Cohort { timing, listed: SmallVec::new(), members: 0 });
            core.agenda.schedule(timing.due, event(*slot));
        }
        let cohort = &mut self.cohorts[*slot];
        cohort.listed.push(agent);
        cohort.members += 1;
        kind(&mut self.kinds, timing.channel as usize).cohort_of.insert(agent, *slot as u32);
    }

    fn leave(&mut self, agent: AgentId, channel: usize, core: &mut Core) {
        let Some(slot) = kind(&mut self.kinds, channel).cohort_of.remove(&agent) else { return };
        let slot = slot as usize;
        self.cohorts[slot].members -= 1;
        if self.cohorts[slot].members == 0 {
            core.agenda.cancel(self.cohorts.remove(slot).timing.due, event(slot));
        }
    }

    /// Notes a wake for each member, and schedules the cohort's next firing or ends it.
    fn fire(&mut self, slot: usize, core: &mut Core) {
        let Cohort { timing, listed, members } = &mut self.cohorts[slot];
        let Kind { cohort_of, rung, .. } = kind(&mut self.kinds, timing.channel as usize);
        if listed.len() != *members as usize {
            listed.retain(|agent| cohort_of.get(agent) == Some(&(slot as u32)));
            listed.sort_unstable();
            listed.dedup();
        }
        let dt_nanos = core.now.as_nanos() - timing.last.as_nanos();
        rung.extend(listed.iter().map(|&agent| Rung { agent, dt_nanos }));
        if let Some(cadence) = &mut timing.cadence {
            cadence.advance();
            (timing.last, timing.due) = (core.now, cadence.due(core.grid));
            core.agenda.schedule(timing.due, event(slot));
        } else {
            listed.iter().for_each(|agent| _ = cohort_of.remove(agent));
            self.cohorts.remove(slot);
        }
    }

    pub fn image(&self, post: &PostOffice) -> TimersImage {
        let in_use = self.kinds.iter().filter(|(_, kind)| !kind.cohort_of.is_empty());
        let image = in_use.map(|(&channel, kind)| {
            let timer = |(&agent, &slot): (_, &u32)| (agent, self.cohorts[slot as usize].timing);
            let mut timers: Vec<(AgentId, _)> = kind.cohort_of.iter().map(timer).collect();
            timers.sort_unstable_by_key(|&(agent, _)| agent);
            (post.name_of(channel).to_owned(), timers)
        });
        TimersImage(image.collect())
    }

    fn restore(&mut self, image: TimersImage, post: &PostOffice, core: &mut Core) -> SimResult {
        self.cohorts.clear();
        self.kinds.values_mut().for_each(|kind| kind.cohort_of.clear());
        let founded = &mut Founded::default();
        for (kind, timers) in image.0 {
            let channel = post.find_by_name(&kind).filter(|it| self.kinds.contains_key(it));
            let channel = channel.ok_or_else(|| lacking("timer", &kind))?;
            for (agent, timing) in timers {
                self.leave(agent, channel, core);
                self.join(agent, Timing { channel: channel as u32, ..timing }, founded, core);
            }
        }
        Ok(())
    }
}

fn kind(kinds: &mut BTreeMap<usize, Kind>, channel: usize) -> &mut Kind {
    kinds.get_mut(&channel).expect("a timer's kind is enlisted")
}

impl Engine {
    pub(crate) fn restore_timers(&mut self, image: TimersImage, world: &mut World) -> SimResult {
        // The restored components have asked to start afresh. Only their kinds are news.
        let changes = std::mem::take(&mut *self.core.bridge.timer_changes.lock());
        changes.into_iter().try_for_each(|change| (change.enlist)(self, world).map(drop))?;
        self.timers.restore(image, &self.post, &mut self.core)
    }

    pub(super) fn change_timers(&mut self, world: &mut World) -> SimResult {
        let changes = std::mem::take(&mut *self.core.bridge.timer_changes.lock());
        let founded = &mut Founded::default();
        for TimerChange { agent, enlist, setting } in changes {
            let channel = enlist(self, world)?;
            let Self { timers, core, .. } = self;
            let Some(setting) = setting else {
                timers.leave(agent, channel, core);
                continue;
            };
            let owner = || format!("timer `{}` of agent {agent}", (timers.kinds[&channel].name)());
            let (due, cadence) = setting.schedule(core.now, core.grid, owner)?;
            let timing = Timing { channel: channel as u32, last: core.now, due, cadence };
            timers.join(agent, timing, founded, core);
        }
        Ok(())
    }

    pub(crate) fn ring_timers(&mut self, world: &mut World) -> SimResult {
        let Self { core, timers, post, events, .. } = self;
        core.agenda.take(Stage::Timer, events);
        events.iter().for_each(|event| timers.fire(event.slot as usize, core));
        for (&channel, kind) in timers.kinds.iter_mut().filter(|(_, it)| !it.rung.is_empty()) {
            // The stable sort merges the cohorts, which are mostly in order already.
            kind.rung.sort_by_key(|rung| rung.agent);
            (kind.ring)(&kind.rung, channel, post, core.now);
            kind.rung.clear();
        }
        post.deliver_arrived(None, core, world)
    }
}
