use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;

use bevy_ecs::component::ComponentId;
use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use bevy_ecs::query::Access;
use bevy_ecs::system::BoxedSystem;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::driver::Engine;
use crate::error::{SimError, SimResult};
use crate::naming::type_name;
use crate::{AgentId, Metric};

/// A fingerprint of a simulation: its time, its living agents, its registered state, and the mail
/// in flight or unread. Threads, pacing and watchers do not affect it.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(u128);

impl Digest {
    /// The digest of this site, or these sites, followed by another.
    pub(crate) fn then(self, next: Self) -> Self {
        Self(xxh3_128([self.0, next.0].map(u128::to_le_bytes).as_flattened()))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A sum of hashes, so that the order in which things are stored does not matter.
#[derive(Default)]
pub(crate) struct Tally {
    sum: u128,
    buffer: Vec<u8>,
}

impl Tally {
    pub fn add(&mut self, name: &str, value: &impl Serialize) -> SimResult {
        self.buffer.clear();
        postcard::to_io(&(name, value), &mut self.buffer).map_err(|fault| {
            SimError::setup(format!("`{name}` cannot be encoded for the digest: {fault}"))
                .help("avoid serde's `flatten`, and sequences of unknown length")
        })?;
        self.sum = self.sum.wrapping_add(xxh3_128(&self.buffer));
        Ok(())
    }
}

/// What has been declared as the simulation's state, and as figures to read off it.
#[derive(Default)]
pub(crate) struct State {
    registered: BTreeMap<String, Registered>,
    pub readings: Vec<(String, BoxedSystem<(), Option<Metric>>)>,
}

struct Registered {
    type_id: TypeId,
    component: ComponentId,
    tally: fn(&str, &mut Tally, &mut World) -> SimResult,
}

impl State {
    pub fn register<T: Component + Serialize>(&mut self, world: &mut World) -> SimResult {
        let (name, type_id) = (type_name::<T>(), TypeId::of::<T>());
        let entry =
            Registered { type_id, component: world.register_component::<T>(), tally: tally::<T> };
        if self.registered.entry(name.clone()).or_insert(entry).type_id == type_id {
            return Ok(());
        }
        Err(SimError::setup(format!("two registered types are named `{name}`"))
            .help("rename one: the name identifies the type in digests"))
    }

    pub fn registered(&self) -> Access {
        let mut access = Access::new();
        self.registered.values().for_each(|entry| access.add_read(entry.component));
        access
    }
}

/// A resource is a component of an entity of its own, so this serves both.
fn tally<T: Component + Serialize>(name: &str, tally: &mut Tally, world: &mut World) -> SimResult {
    let mut holders = world.query_filtered::<(Option<&AgentId>, &T), Allow<Disabled>>();
    holders.iter(world).try_for_each(|holder| tally.add(name, &holder))
}

impl Engine {
    pub(crate) fn digest(&mut self, world: &mut World) -> SimResult<Digest> {
        let mut total = Tally::default();
        total.add("now", &self.core.now)?;
        tally::<AgentId>("agent", &mut total, world)?;
        for (name, entry) in &self.state.registered {
            (entry.tally)(name, &mut total, world)?;
        }
        self.post.tally(&mut total, &self.core, world)?;
        Ok(Digest(total.sum))
    }
}
