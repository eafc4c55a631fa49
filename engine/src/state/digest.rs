use std::fmt;

use bevy_ecs::entity_disabling::Disabled;
use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::image::unencodable;
use crate::driver::Engine;
use crate::error::SimResult;
use crate::{Address, AgentId};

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

/// One piece of the state that a digest covers.
#[non_exhaustive]
pub struct Fact<'a> {
    /// The agent that has it, or for mail its recipient or reader. A resource has none.
    pub holder: Option<Address>,
    /// The name of its type, and for mail, whether it is in flight or unread.
    pub name: &'a str,
    /// Its value.
    pub value: &'a dyn erased_serde::Serialize,
}

/// What takes the state piece by piece.
pub(crate) enum Tally<'a> {
    /// A sum of hashes, so that the order in which things are stored does not matter.
    Sum {
        sum: u128,
        buffer: Vec<u8>,
    },
    Shown(&'a mut dyn FnMut(Fact)),
}

impl Tally<'_> {
    pub fn add(
        &mut self,
        holder: Option<Address>,
        name: &str,
        value: &impl Serialize,
    ) -> SimResult {
        match self {
            Self::Shown(show) => show(Fact { holder, name, value }),
            Self::Sum { sum, buffer } => {
                buffer.clear();
                postcard::to_io(&(holder, name, value), &mut *buffer)
                    .map_err(|it| unencodable(name, it))?;
                *sum = sum.wrapping_add(xxh3_128(buffer));
            }
        }
        Ok(())
    }
}

impl Engine {
    pub(crate) fn digest(&mut self, world: &mut World) -> SimResult<Digest> {
        let mut tally = Tally::Sum { sum: 0, buffer: Vec::new() };
        self.tally(&mut tally, world)?;
        let Tally::Sum { sum, .. } = tally else { unreachable!("it was made a sum") };
        Ok(Digest(sum))
    }

    pub(crate) fn tally(&mut self, tally: &mut Tally, world: &mut World) -> SimResult {
        tally.add(None, "the time", &self.core.now)?;
        let mut agents = world.query_filtered::<&AgentId, Allow<Disabled>>();
        agents
            .iter(world)
            .try_for_each(|agent| tally.add(Some(agent.into()), "being alive", &true))?;
        for (name, kind) in self.state.kinds.iter().filter(|(_, kind)| kind.is_digested) {
            (kind.tally)(name, tally, world)?;
        }
        self.post.tally(tally, world)
    }
}
