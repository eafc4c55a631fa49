//! A site's tasks and their unfinished runs.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemAccess;
use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use super::compute::{Compute, Outcome};
use super::context::Erased;
use super::declare::{Blueprint, Gather};
use super::latency::Meter;
use super::notices::TriggerInbox;
use super::processor::{Processors, Ticket};
use super::start::Buffers;
use super::{Latency, RunFate, TaskStats};
use crate::driver::{Core, Ready};
use crate::error::SimResult;
use crate::job::{JobSpec, Ticked};
use crate::mail::Matcher;
use crate::time::{Event, Stage};
use crate::{Address, AgentId, Observation, SimTime};

#[derive(Default)]
pub(crate) struct Tasks {
    pub(super) list: Slab<Enlisted>,
    pub(super) runs: Slab<Run>,
    /// By the lower bound on their end. An entry whose run has ended is skipped.
    pub(super) unsettled: BinaryHeap<Reverse<(SimTime, RunId)>>,
    pub(super) live: Vec<RunId>,
    pub(super) processors: Processors,
    /// The tasks that have runs to start, whatever their rate and mail.
    pub(super) pending: Vec<usize>,
    pub(super) runs_opened: u64,
    /// Those of tasks that have been removed.
    pub(super) past_stats: Vec<TaskStats>,
    pub(super) buffers: Buffers,
    pub(super) due: Vec<Due>,
}

pub(super) struct Enlisted {
    pub blueprint: Blueprint,
    pub latency: Latency,
    pub address: Address,
    pub rank: usize,
    /// Its place among the tasks by name.
    pub name_rank: usize,
    pub commit_access: SystemAccess,
    /// `None` for the site's task.
    pub matcher: Option<Box<dyn Matcher>>,
    pub inboxes: Vec<TriggerInbox>,
    /// The channel of its [`TaskEnd`](crate::TaskEnd)s.
    pub endings: usize,
    pub owners: HashMap<Address, Owner>,
    /// Queued runs whose turn has come.
    pub released: Vec<RunId>,
    /// Owners for which an asap task is to start.
    pub idle: Vec<(Address, Entity)>,
    pub is_pending: bool,
    pub starts_for_all: bool,
    pub rate_fired_at: SimTime,
    /// What a compute has lately cost on this host.
    pub host_cost: Option<Duration>,
    pub stats: TaskStats,
}

#[derive(Default)]
pub(super) struct Owner {
    pub runs_opened: u64,
    pub active: SmallVec<[u32; 4]>,
    pub queued: Option<usize>,
    /// The number and start of the run whose result is in force.
    pub in_force: Option<(u64, SimTime)>,
}

/// A run's slot, and a serial number that tells it from the slot's later runs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RunId {
    pub serial: u64,
    pub slot: usize,
}

/// A run that is due, after its place in the order: its start, task name, owner and number.
pub(super) type Due = ((SimTime, usize, Address, u64), RunId);

pub(super) struct Run {
    pub serial: u64,
    pub task: usize,
    pub owner: Address,
    pub entity: Entity,
    /// Counts the owner's runs of this task, from 1.
    pub number: u64,
    pub triggered: SimTime,
    pub started: SimTime,
    /// Set while it is in the agenda.
    pub deadline: Option<SimTime>,
    /// The processor on which it waits or holds a core.
    pub processor: Option<AgentId>,
    pub mail: Option<Erased>,
    pub step: Step,
}

pub(super) enum Step {
    NotStarted,
    WaitingForCore(Ticket),
    Computing(Arc<Compute>, Meter),
    /// `commit_at` is set while it is in the agenda.
    Computed {
        outcome: Outcome,
        commit_at: Option<SimTime>,
    },
    /// It would end after its deadline, and holds its core until then.
    Doomed,
}

impl Tasks {
    #[inline]
    pub fn is_in_use(&self) -> bool {
        !self.runs.is_empty() | self.processors.has_work()
    }

    #[inline]
    pub fn has_work(&self) -> bool {
        !self.pending.is_empty() | self.processors.has_work()
    }

    #[inline]
    pub fn earliest_bound(&self) -> SimTime {
        self.unsettled.peek().map_or(SimTime::NEVER, |&Reverse((bound, _))| bound)
    }

    pub fn has_live_runs(&self) -> bool {
        !self.live.is_empty()
    }

    /// Whether the task whose endings are on this channel belongs to the site.
    pub fn is_the_sites(&self, endings: usize) -> bool {
        self.list.iter().any(|(_, task)| task.endings == endings && task.matcher.is_none())
    }

    pub fn unfinished_runs(&self) -> usize {
        self.runs.len()
    }

    /// How many of them are in the agenda, which depends on how far the host has got.
    pub fn scheduled_commits(&self) -> usize {
        let is_scheduled =
            |run: &Run| matches!(run.step, Step::Computed { commit_at: Some(_), .. });
        self.runs.iter().filter(|(_, run)| is_scheduled(run)).count()
    }

    pub fn stats(&self) -> impl Iterator<Item = &TaskStats> {
        self.past_stats.iter().chain(self.list.iter().map(|(_, task)| &task.stats))
    }

    pub fn commits(&self) -> impl Iterator<Item = &SystemAccess> {
        self.list.iter().map(|(_, task)| &task.commit_access)
    }

    #[inline]
    pub fn mark_ready(&mut self, ready: &mut Ready) {
        while let Some(task) = self.pending.pop() {
            self.list[task].is_pending = false;
            ready.insert(self.list[task].rank);
        }
    }

    pub(super) fn mark_pending(&mut self, task: usize) {
        if !std::mem::replace(&mut self.list[task].is_pending, true) {
            self.pending.push(task);
        }
    }

    pub(super) fn is_open(&self, id: RunId) -> bool {
        self.runs.get(id.slot).is_some_and(|run| run.serial == id.serial)
    }

    pub fn relink(&mut self, ranks: &HashMap<Address, (usize, &JobSpec)>) {
        let mut tasks: Vec<_> = self.list.iter_mut().map(|(_, task)| task).collect();
        tasks.sort_by(|a, b| a.stats.name.cmp(&b.stats.name));
        for (name_rank, task) in tasks.into_iter().enumerate() {
            (task.rank, task.name_rank) = (ranks[&task.address].0, name_rank);
        }
    }

    /// The task's gather, and its commit if that is a system.
    pub fn systems(&mut self, task: usize) -> impl Iterator<Item = &mut dyn Ticked> {
        let Blueprint { gather, commit, .. } = &mut self.list[task].blueprint;
        let gather: &mut dyn Ticked = match gather {
            Gather::Agents { system, .. } => system,
            Gather::Site(system) => system,
        };
        [gather].into_iter().chain(commit.iter_mut().map(|commit| commit as _))
    }

    /// Whether the task's commit can write this component.
    pub fn may_commit(&self, task: usize, component: ComponentId, name: &str) -> bool {
        let Enlisted { blueprint, commit_access, .. } = &self.list[task];
        blueprint.codecs.iter().any(|codec| (codec.name)() == name)
            || commit_access.to_filtered_access_set().combined_access().has_write(component)
    }

    fn observation(&self, run: &Run, fate: RunFate) -> Observation<'static> {
        let has_started = !matches!(run.step, Step::NotStarted | Step::WaitingForCore(_));
        Observation::Task {
            task: self.list[run.task].address,
            owner: run.owner.agent(),
            triggered: run.triggered,
            started: has_started.then_some(run.started),
            fate,
        }
    }

    pub fn show_unfinished(&self, core: &mut Core) -> SimResult {
        let mut runs: Vec<_> = self.runs.iter().map(|(_, run)| run).collect();
        runs.sort_unstable_by_key(|run| run.serial);
        runs.iter().try_for_each(|run| core.observe(&self.observation(run, RunFate::Unfinished)))
    }

    /// Takes a run out of everything that refers to it, and frees its core.
    pub(super) fn close(&mut self, slot: usize, fate: RunFate, core: &mut Core) -> Run {
        let run = self.runs.remove(slot);
        if !core.watchers.is_empty()
            && let Err(error) = core.observe(&self.observation(&run, fate))
        {
            core.bridge.fail(error);
        }
        if let Some(deadline) = run.deadline {
            core.agenda.cancel(deadline, Event::new(Stage::Deadline, slot, 0));
        }
        match &run.step {
            Step::Computing(compute, _) => compute.cancel(),
            Step::Computed { commit_at: Some(end), .. } => {
                core.agenda.cancel(*end, Event::new(Stage::Commit, slot, 0));
            }
            _ => {}
        }
        match (run.processor, &run.step) {
            (Some(processor), Step::WaitingForCore(ticket)) => {
                self.processors.leave(processor, ticket)
            }
            (Some(processor), _) => self.processors.release(processor, core.now),
            (None, _) => {}
        }
        if let Some(owner) = self.list[run.task].owners.get_mut(&run.owner) {
            owner.queued = owner.queued.filter(|&queued| queued != slot);
            if let Some(index) = owner.active.iter().position(|&active| active as usize == slot) {
                owner.active.swap_remove(index);
            }
        }
        run
    }

    /// Drops the runs of a despawned agent.
    pub fn drop_owner(&mut self, agent: AgentId, core: &mut Core) {
        let mut slots = Vec::new();
        for (_, task) in &mut self.list {
            let Some(owner) = task.owners.remove(&agent.into()) else { continue };
            let known = slots.len();
            slots.extend(owner.active.iter().map(|&slot| slot as usize).chain(owner.queued));
            task.stats.dropped += (slots.len() - known) as u64;
        }
        slots.into_iter().for_each(|slot| drop(self.close(slot, RunFate::Dropped, core)));
    }

    /// Removes a task, and drops its runs.
    pub fn retire(&mut self, task: usize, core: &mut Core) {
        self.list[task].owners.clear();
        let slots: Vec<_> =
            self.runs.iter().filter(|(_, run)| run.task == task).map(|it| it.0).collect();
        self.list[task].stats.dropped += slots.len() as u64;
        slots.into_iter().for_each(|slot| drop(self.close(slot, RunFate::Dropped, core)));
        self.pending.retain(|&pending| pending != task);
        self.past_stats.push(self.list.remove(task).stats);
    }
}

impl Drop for Tasks {
    fn drop(&mut self) {
        for (_, run) in &self.runs {
            if let Step::Computing(compute, _) = &run.step {
                compute.cancel();
            }
        }
    }
}
