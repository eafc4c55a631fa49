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
}

#[derive(Clone, Serialize, Deserialize)]
struct Subscribers {
    name: String,
    agents: BTreeSet<AgentId>,
}

impl Subscriptions {
    fn add(&mut self, agent: AgentId, topic: Topic, core: &mut Core) -> SimResult {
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

    /// The topic's subscribers in the order of their ids, forgetting those that are gone.
    pub(super) fn living(&mut self, topic: Address, directory: &Directory) -> Vec<AgentId> {
        let Some(list) = self.topics.get_mut(&topic) else { return Vec::new() };
        list.agents.retain(|&agent| directory.entity(agent).is_some());
        list.agents.iter().copied().collect()
    }

    pub fn topics(&self) -> impl Iterator<Item = (Address, &str)> {
        self.topics.iter().map(|(&address, list)| (address, &*list.name))
    }
}
