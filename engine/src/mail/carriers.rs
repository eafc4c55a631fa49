//! The entities that carry one type's mail while it is in flight.
//!
//! Loading a spent entity again is several times cheaper than a despawn and a spawn. A channel
//! leaves spent entities about only while no job queries its type, and never between runs.

use bevy_ecs::archetype::ArchetypeGeneration;
use bevy_ecs::prelude::*;

use super::{Envelope, InFlight, Mail};

pub(super) struct Carriers<M: Mail> {
    state: QueryState<&'static mut InFlight<M>>,
    /// The world's kinds of entity that `state` knows of.
    generation: ArchetypeGeneration,
    spent: Vec<Entity>,
}

impl<M: Mail> Carriers<M> {
    pub fn new(world: &mut World) -> Self {
        Self {
            state: world.query(),
            generation: world.archetypes().generation(),
            spent: Vec::new(),
        }
    }

    pub fn iter<'w>(&mut self, world: &'w World) -> impl Iterator<Item = &'w InFlight<M>> {
        self.state.iter(world)
    }

    pub fn iter_many<'w>(
        &mut self,
        entities: impl Iterator<Item = Entity>,
        world: &'w World,
    ) -> impl Iterator<Item = &'w InFlight<M>> {
        self.state.iter_many(world, entities).flatten()
    }

    #[inline(always)]
    pub fn load(&mut self, envelope: Envelope, body: M, world: &mut World) -> Entity {
        let mail = InFlight { envelope, body: Some(body) };
        if let Some(entity) = self.spent.pop()
            && let Some(mut carrier) = self.get_mut(entity, world)
        {
            *carrier = mail;
            return entity;
        }
        world.spawn(mail).id()
    }

    #[inline(always)]
    pub fn unload(
        &mut self,
        entities: impl Iterator<Item = Entity>,
        into: &mut Vec<(Envelope, M)>,
        world: &mut World,
    ) {
        for entity in entities {
            let Some(mut carrier) = self.get_mut(entity, world) else { continue };
            let InFlight { envelope, body } = carrier.bypass_change_detection();
            let Some(body) = body.take() else { continue };
            into.push((*envelope, body));
            self.spent.push(entity);
        }
    }

    pub fn despawn_spent(&mut self, world: &mut World) {
        // One that a job has already despawned needs nothing more.
        self.spent.drain(..).for_each(|entity| _ = world.try_despawn(entity));
    }

    #[inline(always)]
    #[expect(
        unsafe_code,
        reason = "the safe `get_mut` first looks for new archetypes, which costs twice what the \
                  lookup does, and a tenth of a lone message"
    )]
    fn get_mut<'w>(
        &mut self,
        entity: Entity,
        world: &'w mut World,
    ) -> Option<Mut<'w, InFlight<M>>> {
        self.state.validate_world(world.id());
        if self.generation != world.archetypes().generation() {
            self.generation = world.archetypes().generation();
            self.state.update_archetypes(world);
        }
        let (last_run, this_run) = (world.last_change_tick(), world.change_tick());
        // SAFETY: the world is borrowed exclusively for as long as the result lives, and is the
        // one that the state was made for.
        let query = unsafe {
            self.state.query_unchecked_manual_with_ticks(
                world.as_unsafe_world_cell(),
                last_run,
                this_run,
            )
        };
        query.get_inner(entity).ok()
    }
}
