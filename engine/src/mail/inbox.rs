use std::any::TypeId;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use atomic_refcell::AtomicRefCell;
use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::query::{ArchetypeFilter, ReadOnlyQueryData};
use bevy_ecs::system::SystemParam;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{Letter, Mail};
use crate::bridge::Bridge;
use crate::job::Enlistment;
use crate::naming::type_name;
use crate::{AgentId, SimError};

/// The letters that wait for one reading job. It and the driver take turns, so they need no mutex,
/// which costs twice as much.
pub(crate) type Unread<M> = Arc<AtomicRefCell<VecDeque<Letter<M>>>>;

/// The letters that wait for each script that listens for their type.
pub(crate) type ScriptMail<M> = Arc<Mutex<HashMap<AgentId, VecDeque<Letter<M>>>>>;

/// Reads mail of one type, for the agents that match `Filter` when it is delivered, and whatever
/// is published or sent to the job itself.
///
/// Mail waits until it is read, and each reading job sees each message once.
///
/// ```
/// # use {bevy_ecs::prelude::*, serde::*, tickwright_engine::*};
/// # #[derive(Clone, Serialize, Deserialize)] struct Throw;
/// # #[derive(Clone, Serialize, Deserialize)] struct Ouch;
/// # #[derive(Component)] struct Catcher;
/// fn catch(mut inbox: Inbox<Throw, With<Catcher>>, mut outbox: Outbox<Ouch>) {
///     for throw in inbox.read() {
///         outbox.reply(&throw, Ouch);
///     }
/// }
/// ```
#[derive(SystemParam)]
pub struct Inbox<'s, M: Mail, Filter: ArchetypeFilter + 'static = ()> {
    slot: Local<'s, Slot<M, Filter>>,
}

impl<M: Mail, F: ArchetypeFilter + 'static> Inbox<'_, M, F> {
    /// Takes the letters in the order of their due time, round, sender, and the sender's own
    /// count. Those that the iterator does not reach stay for the next read.
    #[inline]
    pub fn read(&mut self) -> impl Iterator<Item = Letter<M>> {
        let mut unread = self.slot.unread.borrow_mut();
        std::iter::from_fn(move || unread.pop_front())
    }

    /// How many letters wait.
    pub fn len(&self) -> usize {
        self.slot.unread.borrow().len()
    }

    /// Whether no letter waits.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

struct Slot<M, F> {
    unread: Unread<M>,
    filter: PhantomData<fn(F)>,
}

impl<M: Mail, F: ArchetypeFilter + 'static> FromWorld for Slot<M, F> {
    fn from_world(world: &mut World) -> Self {
        let slot = Self { unread: Unread::default(), filter: PhantomData };
        let Some(mut job) = Enlistment::current(world) else {
            let cause = format!("a system that is no job has an `Inbox<{}>`", type_name::<M>());
            Bridge::of(world).fail(SimError::setup(cause).help("add it with `add_job`"));
            return slot;
        };
        let (address, unread) = (job.address, slot.unread.clone());
        job.inboxes.push((
            TypeId::of::<M>(),
            Box::new(move |post, core, world| {
                let is_filtered = TypeId::of::<F>() != TypeId::of::<()>();
                let filter = is_filtered.then(|| matcher::<(), F>(world));
                post.add_reader(address, filter, unread, core, world)
            }),
        ));
        slot
    }
}

/// A query, asked only which agents it matches.
pub(crate) trait Matcher: Send + Sync {
    /// Takes note of new kinds of entity. Call it before `matches` whenever the world may have
    /// changed.
    fn refresh(&mut self, world: &World);
    fn matches(&self, entity: Entity, world: &World) -> bool;
    fn for_each(&mut self, world: &World, visit: &mut dyn FnMut(AgentId, Entity));
    /// The components whose arrival can make an agent match.
    fn required(&self) -> Vec<ComponentId>;
}

pub(crate) fn matcher<D: ReadOnlyQueryData + 'static, F: ArchetypeFilter + 'static>(
    world: &mut World,
) -> Box<dyn Matcher> {
    Box::new(world.query_filtered::<(&AgentId, Entity, D), F>())
}

impl<D: ReadOnlyQueryData, F: ArchetypeFilter> Matcher for QueryState<(&AgentId, Entity, D), F> {
    fn refresh(&mut self, world: &World) {
        self.update_archetypes(world);
    }

    fn matches(&self, entity: Entity, world: &World) -> bool {
        self.get_manual(world, entity).is_ok()
    }

    fn for_each(&mut self, world: &World, visit: &mut dyn FnMut(AgentId, Entity)) {
        self.iter(world).for_each(|(&agent, entity, _)| visit(agent, entity));
    }

    fn required(&self) -> Vec<ComponentId> {
        self.component_access().with_filters().collect()
    }
}
