use std::any::Any;

use bevy_ecs::prelude::*;

use crate::driver::Engine;
use crate::error::SimResult;
use crate::{Address, AgentId, AgentName, Envelope, Fate, RunFate, Sight, SimError, SimTime};

/// Follows a site from outside its world, so that it cannot affect the result. This is where
/// logs and pictures attach. A closure with the arguments of `observe` is one.
pub trait Watcher: Any + Send {
    /// Takes note of something that has happened. An error ends the run.
    fn observe(&mut self, now: SimTime, observation: &Observation) -> Result<(), SimError>;

    /// Whether to [`look`](Self::look) now, given that no tick comes before this time. It is asked
    /// before each tick, at the end of a run, and after [`Control::wake`](crate::Control::wake).
    fn wants_look(&self, _unchanged_until: SimTime) -> bool {
        false
    }

    /// Reads the site between two ticks. An error ends the run.
    fn look(&mut self, _sight: &mut Sight) -> Result<(), SimError> {
        Ok(())
    }
}

impl<F: FnMut(SimTime, &Observation) + Send + 'static> Watcher for F {
    fn observe(&mut self, now: SimTime, observation: &Observation) -> Result<(), SimError> {
        self(now, observation);
        Ok(())
    }
}

/// Something that a [`Watcher`] is told.
#[non_exhaustive]
pub enum Observation<'a> {
    /// An agent was spawned, or already lived when the watcher was added.
    Spawned(AgentId),
    /// An agent was despawned.
    Despawned(AgentId),
    /// An address has a name. A watcher may be told more than once.
    Named {
        /// An agent, a job or a topic.
        address: Address,
        /// Its name.
        name: &'a str,
    },
    /// A job other than a task has fired.
    Fired(Address),
    /// A trigger of a task has met its fate.
    Task {
        /// The task.
        task: Address,
        /// Whose run it was, unless the site's.
        owner: Option<AgentId>,
        /// When it was triggered.
        triggered: SimTime,
        /// When it gathered its input, if it got that far.
        started: Option<SimTime>,
        /// What became of it.
        fate: RunFate,
    },
    /// A message has met its fate.
    Mail {
        /// The name of its type.
        kind: &'a str,
        /// Its id, times and link.
        envelope: &'a Envelope,
        /// Whom it was for, which for a topic is each subscriber in turn.
        recipient: Address,
        /// What became of it.
        fate: Fate,
        /// Its body.
        body: &'a dyn erased_serde::Serialize,
    },
    /// A run has returned to the program. Another may follow.
    RunEnded,
}

impl Engine {
    pub(crate) fn add_watcher(
        &mut self,
        mut watcher: Box<dyn Watcher>,
        world: &mut World,
    ) -> SimResult {
        self.core.bridge.directory.borrow_mut().announces_changes = true;
        let mut tell = |observation: Observation| watcher.observe(self.core.now, &observation);
        let mut agents = world.query::<(&AgentId, Option<&AgentName>)>();
        for (&agent, name) in agents.iter(world).sort::<&AgentId>() {
            tell(Observation::Spawned(agent))?;
            if let Some(name) = name {
                tell(Observation::Named { address: agent.into(), name: name.as_str() })?;
            }
        }
        for job in self.roster.jobs.iter().map(|job| &job.details) {
            tell(Observation::Named { address: job.address, name: &job.spec.name })?;
        }
        for (address, name) in self.post.desk.subscriptions.topics() {
            tell(Observation::Named { address, name })?;
        }
        self.core.watchers.push(watcher);
        Ok(())
    }

    pub(crate) fn remove_watchers<W: Watcher>(&mut self, world: &mut World) -> SimResult {
        let watchers = std::mem::take(&mut self.core.watchers).into_iter();
        let (leaving, staying) = watchers.partition(|it| (&**it as &dyn Any).is::<W>());
        self.core.watchers = leaving;
        let shown = self.show_what_is_left(world);
        self.core.watchers = staying;
        shown
    }

    fn show_what_is_left(&mut self, world: &mut World) -> SimResult {
        if self.core.watchers.is_empty() {
            return Ok(());
        }
        self.post.show_in_flight(&mut self.core, world)?;
        self.tasks.show_unfinished(&mut self.core)?;
        self.show_to(|_| true, SimTime::NEVER, world)
    }
}
