use std::fmt;

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use serde::{Deserialize, Serialize};

use super::birth::{enrol, first_stream, withdraw};
use crate::bridge::Bridge;
use crate::{ErrorKind, Observation, Random, SimError};

/// One of a simulation's worlds, counted from 0.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct SiteId(pub u16);

/// An agent's identity: its site, and a serial number that counts that site's spawns from 0.
///
/// It is the same on every thread, process and rerun, and is never reused. Keep it, not Bevy's
/// `Entity`, in mail and in registered state. Every agent has it as a component.
#[derive(Component, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[component(immutable, on_insert = enrol, on_discard = withdraw)]
#[require(Random = first_stream())]
pub struct AgentId(pub(crate) u64);

impl AgentId {
    pub(crate) const SERIAL_BITS: u32 = 46;
    pub(crate) const SERIAL_MASK: u64 = (1 << Self::SERIAL_BITS) - 1;

    /// The id of the `serial`th agent spawned at a site. This is how one site names another's.
    pub const fn new(site: SiteId, serial: u64) -> Self {
        Self((site.0 as u64) << Self::SERIAL_BITS | serial & Self::SERIAL_MASK)
    }

    /// Where the agent lives.
    pub const fn site(self) -> SiteId {
        SiteId((self.0 >> Self::SERIAL_BITS) as u16)
    }

    /// How many agents were spawned at its site before it.
    pub const fn serial(self) -> u64 {
        self.0 & Self::SERIAL_MASK
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.site().0, self.serial())
    }
}

impl std::str::FromStr for AgentId {
    type Err = SimError;

    /// Reads an id as it is displayed, such as `0:12`.
    fn from_str(text: &str) -> Result<Self, SimError> {
        let read = |(site, serial): (&str, &str)| {
            let serial = serial.parse().ok().filter(|&serial| serial <= Self::SERIAL_MASK)?;
            Some(Self::new(SiteId(site.parse().ok()?), serial))
        };
        text.trim().split_once(':').and_then(read).ok_or_else(|| {
            SimError::new(ErrorKind::Input, format!("`{text}` is not an agent's id"))
                .help("write its site and its serial number, such as 0:12")
        })
    }
}

impl fmt::Debug for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A name by which an agent can be looked up. It must be unique at its site.
#[derive(Component, Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[component(immutable, on_insert = list_name, on_discard = unlist_name)]
pub struct AgentName(String);

impl AgentName {
    /// A name to add to an agent.
    pub fn new(name: impl Into<String>) -> Self {
        Self(name.into())
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn name_and_id(world: &DeferredWorld, entity: Entity) -> Option<(String, AgentId)> {
    Some((world.get::<AgentName>(entity)?.0.clone(), *world.get(entity)?))
}

fn list_name(world: DeferredWorld, context: HookContext) {
    let Some((name, agent)) = name_and_id(&world, context.entity) else { return };
    let bridge = world.resource::<Bridge>();
    let mut directory = bridge.directory.borrow_mut();
    let holder = *directory.names.entry(name.clone()).or_insert(agent);
    if holder != agent {
        let cause = format!("agents {holder} and {agent} are both named `{name}`");
        bridge.fail(SimError::setup(cause).help("give each its own name"));
    } else if directory.announces_changes {
        bridge.defer(move |engine, _| {
            engine.core.observe(&Observation::Named { address: agent.into(), name: &name })
        });
    }
}

fn unlist_name(world: DeferredWorld, context: HookContext) {
    if let Some((name, _)) = name_and_id(&world, context.entity) {
        world.resource::<Bridge>().directory.borrow_mut().names.remove(&name);
    }
}

/// Marks an entity as an environment: a map, a plant, a market.
///
/// An environment has an [`AgentId`] too, so it can have mail, timers, tasks and random streams.
#[derive(Component, Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Environment;

/// The environment that an agent belongs to. [`Agents::entity`](crate::Agents::entity) finds it.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InEnvironment(pub AgentId);
