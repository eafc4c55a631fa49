//! What the program, a startup system or an exclusive job can do with a site.

use bevy_app::App;
use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;

use crate::bridge::Bridge;
use crate::naming::key_of;
use crate::{Address, AgentId, Drafts, Environment, Mail, Random, SimTime, SiteId, Topic};

/// Agents, mail and time, on both an `App` and a `World`.
pub trait SimAccess {
    #[doc(hidden)]
    fn sim_world(&self) -> &World;
    #[doc(hidden)]
    fn sim_world_mut(&mut self) -> &mut World;

    /// The virtual time.
    fn now(&self) -> SimTime {
        self.sim_world().get_resource().map_or(SimTime::ZERO, Bridge::now)
    }

    /// Which site this is.
    fn site(&self) -> SiteId {
        self.sim_world().get_resource().map_or(SiteId(0), |bridge: &Bridge| bridge.settings.site)
    }

    /// How many sites the simulation has.
    fn site_count(&self) -> u16 {
        self.sim_world().get_resource().map_or(1, |bridge: &Bridge| bridge.settings.site_count)
    }

    /// A stream for set-up, derived from the seed, the site and the purpose. Each call with the
    /// same purpose starts the same stream again.
    fn random(&mut self, purpose: &str) -> Random {
        let bridge = Bridge::of(self.sim_world_mut());
        Random::derive(
            bridge.seed(),
            [Address::program(bridge.settings.site).to_bits(), key_of(purpose)],
        )
    }

    /// Spawns an agent with these components, its [`AgentId`] and its [`Random`] stream.
    fn spawn_agent(&mut self, components: impl Bundle) -> AgentId {
        let world = self.sim_world_mut();
        let bridge = Bridge::of(world);
        let agent = bridge.directory.borrow_mut().reserve_id();
        bridge.spawn(agent, components, world);
        agent
    }

    /// Spawns an [`Environment`] with these components.
    fn spawn_environment(&mut self, components: impl Bundle) -> AgentId {
        self.spawn_agent((Environment, components))
    }

    /// Despawns an agent. Returns false if it was not alive.
    fn despawn_agent(&mut self, agent: AgentId) -> bool {
        let world = self.sim_world_mut();
        Bridge::of(world).despawn(agent, world)
    }

    /// The entity of a living agent.
    fn agent_entity(&self, agent: AgentId) -> Option<Entity> {
        self.sim_world().get_resource::<Bridge>()?.directory.borrow().entity(agent)
    }

    /// The agent with this [`AgentName`](crate::AgentName).
    fn agent_named(&self, name: &str) -> Option<AgentId> {
        self.sim_world().get_resource::<Bridge>()?.directory.borrow().names.get(name).copied()
    }

    /// A living agent's entity, to add or remove components.
    fn agent_mut(&mut self, agent: AgentId) -> Option<EntityWorldMut<'_>> {
        self.agent_entity(agent).map(|entity| self.sim_world_mut().entity_mut(entity))
    }

    /// One of an agent's components.
    fn component<C: Component>(&self, agent: AgentId) -> Option<&C> {
        self.sim_world().get(self.agent_entity(agent)?)
    }

    /// One of an agent's components, to change.
    fn component_mut<C: Component<Mutability = Mutable>>(
        &mut self,
        agent: AgentId,
    ) -> Option<Mut<'_, C>> {
        self.agent_mut(agent)?.into_mut()
    }

    /// Sends mail from the program to an agent or a topic.
    fn send<M: Mail>(&mut self, to: impl Into<Address>, mail: M) {
        self.post(|drafts| _ = drafts.send(to, mail));
    }

    /// Writes mail with all that an [`Outbox`](crate::Outbox) offers, such as delays, links, and
    /// sending in an agent's name.
    fn post<M: Mail>(&mut self, write: impl FnOnce(&mut Drafts<M>)) {
        let bridge = Bridge::of(self.sim_world_mut());
        let mut drafts = Drafts::new(Address::program(bridge.settings.site));
        write(&mut drafts);
        drafts.post_by_errand(&bridge);
    }

    /// Has the agent get the topic's mail that falls due from now on.
    fn subscribe(&mut self, agent: AgentId, topic: Topic) {
        Bridge::of(self.sim_world_mut()).subscribe(agent, topic);
    }

    /// Undoes [`Self::subscribe`].
    fn unsubscribe(&mut self, agent: AgentId, topic: Topic) {
        Bridge::of(self.sim_world_mut()).unsubscribe(agent, topic);
    }
}

impl SimAccess for World {
    fn sim_world(&self) -> &World {
        self
    }

    fn sim_world_mut(&mut self) -> &mut World {
        self
    }
}

impl SimAccess for App {
    fn sim_world(&self) -> &World {
        self.world()
    }

    fn sim_world_mut(&mut self) -> &mut World {
        self.world_mut()
    }
}
