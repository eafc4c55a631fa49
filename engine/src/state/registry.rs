//! The types that have been declared as state.

use std::any::TypeId;
use std::collections::BTreeMap;

use bevy_ecs::component::ComponentId;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::query::Access;
use bevy_ecs::system::BoxedSystem;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::Replay;
use super::{Tally, decode, encode};
use crate::driver::Engine;
use crate::error::{SimError, SimResult};
use crate::job::Body;
use crate::naming::type_name;
use crate::{
    AgentId, AgentName, Environment, InEnvironment, JournalEntry, Metric, Processor, Random,
};

#[derive(Default)]
pub(crate) struct State {
    pub(super) kinds: BTreeMap<String, Kind>,
    pub readings: Vec<(String, BoxedSystem<(), Option<Metric>>)>,
    /// `None` unless someone is going to take the entries.
    pub journal: Option<Vec<JournalEntry>>,
    pub replay: Option<Replay>,
    /// Whether the model says that `kinds` covers everything that changes.
    pub is_complete: bool,
    /// How many agents the set-up spawned, once it is over. A new build has those too.
    pub(super) set_up_births: Option<u64>,
    /// For each purpose but the default, how to give its streams a new seed.
    reseeders: foldhash::HashMap<TypeId, fn(u64, &mut World)>,
}

/// A registered component or resource. A resource is a component of an entity of its own.
pub(super) struct Kind {
    type_id: TypeId,
    pub component: ComponentId,
    /// False for the engine's own, which only snapshots need.
    pub is_digested: bool,
    /// Whether a new build of the model knows it too.
    pub is_from_set_up: bool,
    pub tally: fn(&str, &mut Tally, &mut World) -> SimResult,
    pub read: for<'w> fn(EntityRef<'w>) -> Option<&'w dyn erased_serde::Serialize>,
    pub encode: fn(EntityRef) -> Option<SimResult<Vec<u8>>>,
    pub insert: fn(&mut EntityWorldMut, &[u8]) -> SimResult,
}

impl State {
    pub fn register<T: Component + Serialize + DeserializeOwned>(
        &mut self,
        world: &mut World,
    ) -> SimResult {
        self.kind::<T>(world).map(|kind| kind.is_digested = true)
    }

    pub fn register_undigested<T: Component + Serialize + DeserializeOwned>(
        &mut self,
        world: &mut World,
    ) -> SimResult {
        self.kind::<T>(world).map(drop)
    }

    pub fn register_stream<P: Send + Sync + 'static>(&mut self, world: &mut World) -> SimResult {
        match self.reseeders.insert(TypeId::of::<P>(), reseed::<P>) {
            Some(_) => Ok(()),
            None => self.register_undigested::<Random<P>>(world),
        }
    }

    pub fn declare_complete(&mut self, world: &mut World) -> SimResult {
        self.is_complete = true;
        self.register_undigested::<Random>(world)?;
        self.register_undigested::<AgentName>(world)?;
        self.register_undigested::<Environment>(world)?;
        self.register_undigested::<InEnvironment>(world)?;
        self.register_undigested::<Processor>(world)
    }

    fn kind<T: Component + Serialize + DeserializeOwned>(
        &mut self,
        world: &mut World,
    ) -> SimResult<&mut Kind> {
        let kind = self.kinds.entry(type_name::<T>()).or_insert_with(|| Kind {
            type_id: TypeId::of::<T>(),
            component: world.register_component::<T>(),
            is_digested: false,
            is_from_set_up: self.set_up_births.is_none(),
            tally: tally::<T>,
            read: |holder| holder.get::<T>().map(|value| value as _),
            encode: |holder| holder.get::<T>().map(encode),
            insert: |holder, bytes| decode::<T>(bytes).map(|value| _ = holder.insert(value)),
        });
        if kind.type_id == TypeId::of::<T>() {
            return Ok(kind);
        }
        Err(SimError::setup(format!("two types of state are named `{}`", type_name::<T>()))
            .help("rename one: the name identifies the type in digests and snapshots"))
    }

    pub fn end_set_up(&mut self, births: u64) {
        self.set_up_births.get_or_insert(births);
    }

    pub fn registered(&self) -> Access {
        let mut access = Access::new();
        self.kinds.values().for_each(|kind| access.add_read(kind.component));
        access
    }

    pub(super) fn reseed_streams(&self, seed: u64, world: &mut World) {
        reseed::<()>(seed, world);
        self.reseeders.values().for_each(|reseed| reseed(seed, world));
    }
}

fn tally<T: Component + Serialize>(name: &str, tally: &mut Tally, world: &mut World) -> SimResult {
    let mut holders = world.query_filtered::<(Option<&AgentId>, &T), Allow<Disabled>>();
    holders.iter(world).try_for_each(|(agent, value)| tally.add(agent.map(Into::into), name, value))
}

fn reseed<P: Send + Sync + 'static>(seed: u64, world: &mut World) {
    let mut streams = world.query_filtered::<(&AgentId, &mut Random<P>), Allow<Disabled>>();
    streams
        .iter_mut(world)
        .for_each(|(agent, mut stream)| *stream = Random::of(agent.into(), seed));
}

impl Engine {
    pub(crate) fn writers_of(&self, name: &str) -> Vec<String> {
        let Some(&Kind { component, .. }) = self.state.kinds.get(name) else { return Vec::new() };
        let writers = self.roster.jobs.iter().filter(|job| {
            job.details.can_write(component)
                || matches!(job.body, Body::Task(task) if self.tasks.may_commit(task, component, name))
        });
        writers.map(|job| job.details.spec.name.clone()).collect()
    }
}
