//! The entities that carry one type's mail while it is in flight.
//!
//! While no job queries the type, two things are done that nobody can see. A spent entity is loaded
//! again, which is several times cheaper than a despawn and a spawn. And mail that is due at one
//! time can travel as a *convoy*, with no entities at all. Both are undone when a run ends.

use bevy_ecs::archetype::ArchetypeGeneration;
use bevy_ecs::prelude::*;

use super::{Envelope, InFlight, Mail};
use crate::time::{Agenda, Event, Stage};

/// The key of a convoy's event. No entity has these bits.
const CONVOY: u64 = 0;

pub(super) struct Carriers<M: Mail> {
    state: QueryState<&'static mut InFlight<M>>,
    /// The world's kinds of entity that `state` knows of.
    generation: ArchetypeGeneration,
    spent: Vec<Entity>,
    convoy: Vec<(Envelope, M)>,
    channel: usize,
    /// The first message always gets an entity. Otherwise the order in which Bevy makes its tables
    /// would depend on where a run is cut.
    has_loaded: bool,
}

impl<M: Mail> Carriers<M> {
    pub fn new(channel: usize, world: &mut World) -> Self {
        Self {
            state: world.query(),
            generation: world.archetypes().generation(),
            spent: Vec::new(),
            convoy: Vec::new(),
            channel,
            has_loaded: false,
        }
    }

    pub fn iter<'w>(&mut self, world: &'w World) -> impl Iterator<Item = &'w InFlight<M>> {
        self.state.iter(world)
    }

    /// The mail of these events, leaving out a convoy's.
    pub fn iter_many<'w>(
        &mut self,
        events: &[Event],
        world: &'w World,
    ) -> impl Iterator<Item = &'w InFlight<M>> {
        self.state.iter_many(world, events.iter().filter_map(carrier_of)).flatten()
    }

    #[inline]
    pub fn event(&self, entity: Entity) -> Event {
        Event::new(Stage::Mail, self.channel, entity.to_bits())
    }

    /// Puts a message on an entity, until it is due.
    #[inline(always)]
    pub fn load(&mut self, envelope: Envelope, body: M, agenda: &mut Agenda, world: &mut World) {
        let mail = InFlight { envelope, body: Some(body) };
        let entity = if let Some(entity) = self.spent.pop()
            && let Some(mut carrier) = self.get_mut(entity, world)
        {
            *carrier = mail;
            entity
        } else {
            self.has_loaded = true;
            world.spawn(mail).id()
        };
        agenda.schedule(envelope.due, self.event(entity));
    }

    /// Whether a message can go with the convoy, or start one.
    #[inline(always)]
    pub fn has_convoy_for(&self, envelope: &Envelope) -> bool {
        self.convoy.first().map_or(self.has_loaded, |(first, _)| first.due == envelope.due)
    }

    #[inline(always)]
    pub fn join_convoy(&mut self, envelope: Envelope, body: M, agenda: &mut Agenda) {
        if self.convoy.is_empty() {
            agenda.schedule(envelope.due, Event::new(Stage::Mail, self.channel, CONVOY));
        }
        self.convoy.push((envelope, body));
    }

    #[inline(always)]
    pub fn unload(&mut self, events: &[Event], into: &mut Vec<(Envelope, M)>, world: &mut World) {
        for event in events {
            let Some(entity) = carrier_of(event) else {
                match into.is_empty() {
                    true => std::mem::swap(into, &mut self.convoy),
                    false => into.append(&mut self.convoy),
                }
                continue;
            };
            let Some(mut carrier) = self.get_mut(entity, world) else { continue };
            let InFlight { envelope, body } = carrier.bypass_change_detection();
            let Some(body) = body.take() else { continue };
            into.push((*envelope, body));
            self.spent.push(entity);
        }
    }

    /// Leaves one entity for each message, and no others.
    pub fn tidy(&mut self, agenda: &mut Agenda, world: &mut World) {
        if let Some(due) = self.convoy.first().map(|(envelope, _)| envelope.due) {
            for (envelope, body) in std::mem::take(&mut self.convoy) {
                self.load(envelope, body, agenda, world);
            }
            agenda.cancel(due, Event::new(Stage::Mail, self.channel, CONVOY));
        }
        self.despawn_spent(world);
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

/// The entity of a mail event, unless it is a convoy's.
#[inline(always)]
pub(super) fn carrier_of(event: &Event) -> Option<Entity> {
    (event.key != CONVOY).then(|| Entity::from_bits(event.key))
}
