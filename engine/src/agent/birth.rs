//! Births and deaths, and what the directory hears of them.
//!
//! [`AgentId`]'s hooks keep the directory right whatever way an entity comes or goes. But a hook
//! has to look up the id and the bridge, which takes as long as Bevy's own spawn. So where the
//! engine has both at hand, it does the hooks' work itself, and leaves them a note that says so.

use std::cell::Cell;

use atomic_refcell::AtomicRefMut;
use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;

use super::Directory;
use crate::bridge::Bridge;
use crate::{AgentId, ErrorKind, Observation, Random, SimError};

#[derive(Clone, Copy, PartialEq)]
enum Note {
    Blank,
    /// It is enrolled, and its stream is to start from this state.
    Expected(Entity, [u64; 2]),
    /// It is enrolled, and its stream is seeded.
    Born(Entity),
    Withdrawn(Entity),
}

thread_local! {
    static NOTE: Cell<Note> = const { Cell::new(Note::Blank) };
}

/// Shows a note for as long as it lives. Then the earlier one is back, even after a panic.
struct Showing(Note);

impl Showing {
    #[inline]
    fn new(note: Note) -> Self {
        Self(NOTE.replace(note))
    }
}

impl Drop for Showing {
    #[inline]
    fn drop(&mut self) {
        NOTE.set(self.0);
    }
}

impl Bridge {
    /// Spawns the agent whose id was reserved.
    #[inline]
    pub fn spawn(&self, agent: AgentId, components: impl Bundle, world: &mut World) {
        let mut directory = self.directory.borrow_mut();
        if directory.living >= self.settings.max_agents {
            return self.refuse_birth(&mut directory);
        }
        let entity = world.entity_allocator().alloc();
        self.enrol(directory, agent, entity);
        let stream = Random::<()>::of(agent.into(), self.seed());
        let _note = Showing::new(Note::Expected(entity, stream.state));
        world.spawn_at(entity, (agent, components)).expect("the entity is new");
    }

    /// Returns false if the agent was not alive.
    pub fn despawn(&self, agent: AgentId, world: &mut World) -> bool {
        let Some(entity) = self.withdraw(agent, None) else { return false };
        let _note = Showing::new(Note::Withdrawn(entity));
        world.try_despawn(entity).is_ok()
    }

    #[cold]
    fn refuse_birth(&self, directory: &mut Directory) {
        if !std::mem::replace(&mut directory.has_overflowed, true) {
            let cause = format!("more than {} agents would be alive", self.settings.max_agents);
            let help = "spawn fewer, despawn those that are done, or raise `SimPlugin::max_agents`";
            self.fail(SimError::new(ErrorKind::Limit, cause).help(help));
        }
    }

    fn enrol(&self, mut directory: AtomicRefMut<Directory>, agent: AgentId, entity: Entity) {
        if !directory.enrol(agent, entity) {
            let error = SimError::setup(format!("the id {agent} was inserted as a component"));
            let help =
                "ids are given by `spawn_agent`; to refer to an agent, wrap its id in a type";
            self.fail(error.help(help));
        } else if directory.announces_changes {
            self.defer(move |engine, _| engine.core.observe(&Observation::Spawned(agent)));
        }
    }

    /// Returns the agent's entity, unless it is gone, or is not the `holder` that lets go of the id.
    fn withdraw(&self, agent: AgentId, holder: Option<Entity>) -> Option<Entity> {
        let mut directory = self.directory.borrow_mut();
        let entity = directory.entity(agent).filter(|&it| holder.is_none_or(|own| own == it))?;
        directory.withdraw(agent);
        if directory.announces_changes {
            self.defer(move |engine, _| engine.note_despawn(agent));
        }
        Some(entity)
    }
}

/// The stream of an agent that brings none of its own. Its hook seeds it, if this cannot.
pub(super) fn first_stream() -> Random {
    let mut stream = Random::default();
    if let Note::Expected(entity, state) = NOTE.get() {
        NOTE.set(Note::Born(entity));
        stream.state = state;
    }
    stream
}

/// Whether the entity is being spawned with its default stream seeded.
#[inline]
pub(crate) fn is_seeded_at_birth(entity: Entity) -> bool {
    NOTE.get() == Note::Born(entity)
}

pub(super) fn enrol(world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if !matches!(NOTE.get(), Note::Expected(it, _) | Note::Born(it) if it == entity) {
        let agent = *world.get::<AgentId>(entity).expect("it was just inserted");
        let bridge = world.resource::<Bridge>();
        bridge.enrol(bridge.directory.borrow_mut(), agent, entity);
    }
}

pub(super) fn withdraw(world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    if NOTE.get() != Note::Withdrawn(entity) {
        let agent = *world.get::<AgentId>(entity).expect("it is about to be removed");
        world.resource::<Bridge>().withdraw(agent, Some(entity));
    }
}
