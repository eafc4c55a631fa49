use std::time::Duration;

use bevy_ecs::prelude::*;

use crate::agent::Directory;
use crate::driver::Engine;
use crate::error::SimResult;
use crate::{Address, AgentId, AgentName, Envelope, Fate, SimError, SimTime};

/// Follows a site from outside its world, so that it cannot affect the result. This is where
/// logs and journals attach. A closure with the arguments of `observe` is one.
pub trait Watcher: Send + 'static {
    /// Takes note of something that has happened. An error ends the run.
    fn observe(&mut self, now: SimTime, observation: &Observation) -> Result<(), SimError>;
}

impl<F: FnMut(SimTime, &Observation) + Send + 'static> Watcher for F {
    fn observe(&mut self, now: SimTime, observation: &Observation) -> Result<(), SimError> {
        self(now, observation);
        Ok(())
    }
}

/// Something that a [`Watcher`] is told.
///
/// `Input` and `Latency` are the entries of a *journal*: all that a run takes from its host.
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
    /// A message has met its fate, or is shown by
    /// [`show_mail_in_flight`](crate::SimApp::show_mail_in_flight).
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
    /// Mail has come from outside, through a [`Control`](crate::Control).
    Input {
        /// The name of its type.
        kind: &'a str,
        /// Whom it is for.
        to: Address,
        /// The virtual time that it was stamped with.
        due: SimTime,
        /// Its body.
        body: &'a dyn erased_serde::Serialize,
    },
    /// The host has decided a measured or live latency.
    Latency {
        /// The task's name.
        task: &'a str,
        /// The run's owner, unless that is the site.
        owner: Option<AgentId>,
        /// Which of that owner's runs of the task it is, counted from 1.
        run: u64,
        /// The time from its gather to its end.
        latency: Duration,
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
        world.resource_mut::<Directory>().announces_changes = true;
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
        for topic in self.post.desk.subscriptions.topics() {
            tell(Observation::Named { address: topic.into(), name: &topic.to_string() })?;
        }
        self.core.watchers.push(watcher);
        Ok(())
    }
}
