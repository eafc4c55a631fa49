//! What a task's compute and commit are given.

use std::any::Any;
use std::sync::atomic::Ordering::Relaxed;

use bevy_ecs::prelude::*;

use super::compute::Signals;
use crate::naming::type_name;
use crate::{Address, AgentId, Letter, Mail, Random, SimTime};

pub(super) type Erased = Box<dyn Any + Send>;

/// What a run takes with it to compute, and brings back.
pub(super) struct Baggage {
    pub mail: Option<Erased>,
    pub kept: Option<Erased>,
}

pub(super) struct Briefing {
    pub owner: Address,
    pub started: SimTime,
    pub seed: u64,
    pub stream: [u64; 3],
    /// The units at which the budget is used up.
    pub budget_units: u64,
    /// The units at which the deadline is certain to be missed.
    pub doomed_units: u64,
    pub baggage: Baggage,
}

/// One run of a task, as its compute sees it.
pub struct TaskRun<'a> {
    pub(super) briefing: Briefing,
    pub(super) signals: &'a Signals,
    pub(super) units: u64,
    pub(super) random: Option<Random>,
}

impl TaskRun<'_> {
    /// Reports units of work, such as nodes expanded, for a counted latency. Report them as you
    /// go: the simulation can run ahead as far as the units so far have paid for.
    #[inline]
    pub fn count(&mut self, units: u64) {
        self.units = self.units.saturating_add(units);
        self.signals.units.store(self.units, Relaxed);
    }

    /// The units counted so far.
    #[inline]
    pub fn units(&self) -> u64 {
        self.units
    }

    /// Whether one more unit would take the run past its [`budget`](crate::Task::budget), so that
    /// an anytime planner should return its best so far. It depends on the units alone.
    #[inline]
    pub fn is_out_of_budget(&self) -> bool {
        self.units >= self.briefing.budget_units
    }

    /// Whether the result will be thrown away, so that compute may as well return anything now.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.units >= self.briefing.doomed_units || self.signals.is_cancelled.load(Relaxed)
    }

    /// Whether the run is out of budget or cancelled.
    #[inline]
    pub fn should_stop(&self) -> bool {
        self.is_out_of_budget() || self.is_cancelled()
    }

    /// This run's own stream, derived from the seed, the task, the owner and the run's number.
    pub fn random(&mut self) -> &mut Random {
        let Briefing { seed, stream, .. } = self.briefing;
        self.random.get_or_insert_with(|| Random::derive(seed, stream))
    }

    /// When the run gathered its input.
    pub fn started(&self) -> SimTime {
        self.briefing.started
    }

    /// The agent that the run belongs to, unless it is the site's.
    pub fn owner(&self) -> Option<AgentId> {
        self.briefing.owner.agent()
    }

    /// The letter that triggered the run, if one of this type did.
    pub fn letter<M: Mail>(&self) -> Option<&Letter<M>> {
        self.briefing.baggage.mail.as_ref()?.downcast_ref()
    }

    /// This run's copy of the state that the task [keeps](crate::Task::keeping).
    ///
    /// # Panics
    /// If the task does not keep this type, which ends the simulation with an error.
    pub fn kept<State: Component>(&mut self) -> &mut State {
        let kept = self.briefing.baggage.kept.as_mut().and_then(|kept| kept.downcast_mut());
        kept.unwrap_or_else(|| panic!("add `.keeping::<{}>()` to the task", type_name::<State>()))
    }
}

/// A run's result, as the input of a system given to [`commit_with`](crate::Task::commit_with).
pub struct Finished<O> {
    /// What compute returned.
    pub result: O,
    /// The agent that the run belongs to, unless it is the site's.
    pub owner: Option<AgentId>,
    /// The owner's entity, to use with a `Query`. No query finds it for the site's task.
    pub entity: Entity,
    /// When the run gathered its input.
    pub started: SimTime,
    pub(super) mail: Option<Erased>,
}

impl<O> Finished<O> {
    /// The letter that triggered the run, if one of this type did. A commit can reply to it.
    pub fn letter<M: Mail>(&self) -> Option<&Letter<M>> {
        self.mail.as_ref()?.downcast_ref()
    }
}

impl Finished<Erased> {
    pub(super) fn typed<O: 'static>(self) -> Finished<O> {
        let Self { result, owner, entity, started, mail } = self;
        let result = *result.downcast().expect("a commit goes with its task's result");
        Finished { result, owner, entity, started, mail }
    }
}
