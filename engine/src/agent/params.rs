use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;

use super::AgentId;
use crate::bridge::Bridge;

/// Looks up the living agents of this site.
#[derive(SystemParam)]
pub struct Agents<'s> {
    bridge: Local<'s, Bridge>,
}

impl Agents<'_> {
    /// The agent's entity, to use with a `Query`.
    #[inline]
    pub fn entity(&self, agent: AgentId) -> Option<Entity> {
        self.bridge.directory.borrow().entity(agent)
    }

    /// The agent with this [`AgentName`](crate::AgentName).
    pub fn named(&self, name: &str) -> Option<AgentId> {
        self.bridge.directory.borrow().names.get(name).copied()
    }
}

/// Spawns and despawns agents from a job. Like any command, that takes effect when the job ends.
#[derive(SystemParam)]
pub struct Spawner<'w, 's> {
    bridge: Local<'s, Bridge>,
    commands: Commands<'w, 's>,
}

impl Spawner<'_, '_> {
    /// Spawns an agent. The job can already address mail to the id.
    pub fn spawn(&mut self, components: impl Bundle) -> AgentId {
        let (agent, bridge) =
            (self.bridge.directory.borrow_mut().reserve_id(), self.bridge.clone());
        self.commands.queue(move |world: &mut World| bridge.spawn(agent, components, world));
        agent
    }

    /// Despawns the agent if it lives. Despawning its entity through `Commands` does the same.
    #[inline]
    pub fn despawn(&mut self, agent: AgentId) {
        let bridge = self.bridge.clone();
        self.commands.queue(move |world: &mut World| _ = bridge.despawn(agent, world));
    }
}
