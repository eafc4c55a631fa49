use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use serde::{Deserialize, Serialize};

use super::{Address, Topic};
use crate::agent::Directory;
use crate::bridge::Bridge;
use crate::driver::Core;
use crate::error::SimResult;
use crate::job::Acting;
use crate::{AgentId, Observation};

/// Subscribes agents to topics from a job. That takes effect when the job ends.
#[derive(SystemParam)]
pub struct Topics<'s> {
    bridge: Local<'s, Acting>,
}

impl Topics<'_> {
    /// Has the agent get the topic's mail that falls due from now on.
    pub fn subscribe(&mut self, agent: AgentId, topic: Topic) {
        self.bridge.0.subscribe(agent, topic);
    }

    /// Undoes [`Self::subscribe`]. A despawned agent leaves its topics by itself.
    pub fn unsubscribe(&mut self, agent: AgentId, topic: Topic) {
        self.bridge.0.unsubscribe(agent, topic);
    }
}

impl Bridge {
    pub fn subscribe(&self, agent: AgentId, topic: Topic) {
        self.defer(move |engine, _| {
            engine.post.desk.subscriptions.add(agent, topic, &mut engine.core)
        });
    }

    pub fn unsubscribe(&self, agent: AgentId, topic: Topic) {
        self.defer(move |engine, _| {
            let list = engine.post.desk.subscriptions.topics.get_mut(&topic.into());
            list.into_iter().for_each(|list| _ = list.agents.remove(&agent));
            Ok(())
        });
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Subscriptions {
    topics: BTreeMap<Address, Subscribers>,
    /// How many more can be added before the dead are swept out of the quiet topics.
    #[serde(skip)]
    until_sweep: usize,
}

#[derive(Clone, Serialize, Deserialize)]
struct Subscribers {
    name: String,
    agents: BTreeSet<AgentId>,
}

impl Subscribers {
    fn forget_dead(&mut self, directory: &Directory) {
        self.agents.retain(|&agent| directory.entity(agent).is_some());
    }
}

impl Subscriptions {
    fn add(&mut self, agent: AgentId, topic: Topic, core: &mut Core) -> SimResult {
        self.until_sweep = match self.until_sweep.checked_sub(1) {
            Some(rest) => rest,
            None => 64 + self.sweep(&core.bridge.directory.borrow()),
        };
        let address = Address::from(topic);
        if !self.topics.contains_key(&address) {
            core.observe(&Observation::Named { address, name: &topic.to_string() })?;
        }
        let list = self
            .topics
            .entry(address)
            .or_insert_with(|| Subscribers { name: topic.to_string(), agents: BTreeSet::new() });
        if core.bridge.directory.borrow().entity(agent).is_some() {
            list.agents.insert(agent);
        }
        Ok(())
    }

    /// Returns how many subscriptions are left.
    fn sweep(&mut self, directory: &Directory) -> usize {
        self.topics.retain(|_, list| {
            list.forget_dead(directory);
            !list.agents.is_empty()
        });
        self.topics.values().map(|list| list.agents.len()).sum()
    }

    /// The topic's subscribers in the order of their ids, forgetting those that are gone.
    pub(super) fn living(&mut self, topic: Address, directory: &Directory) -> Vec<AgentId> {
        let Some(list) = self.topics.get_mut(&topic) else { return Vec::new() };
        list.forget_dead(directory);
        list.agents.iter().copied().collect()
    }

    pub fn topics(&self) -> impl Iterator<Item = (Address, &str)> {
        self.topics.iter().map(|(&address, list)| (address, &*list.name))
    }
}
