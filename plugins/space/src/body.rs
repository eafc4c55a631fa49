//! Solid things on a map, and the record of what they touch.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use serde::{Deserialize, Serialize};
use tickwright_engine::{AgentId, Agents, InEnvironment, SimError};

use crate::{Disc, Map, Pose};

/// Makes an agent a solid disc, which blocks other bodies and shows in their scans. The agent must
/// be [`InEnvironment`] of one that has a [`Map`]. It moves if it has a [`Drive`](crate::Drive).
#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[require(Pose)]
pub struct Body {
    /// In metres.
    pub radius: f64,
}

impl Body {
    /// The body's outline, once it is known to make sense.
    pub(crate) fn outline(self, agent: AgentId, pose: Pose) -> Result<Disc, SimError> {
        if self.radius > 0.0 && self.radius.is_finite() {
            return Ok(Disc { centre: pose.checked(agent)?.position, radius: self.radius });
        }
        Err(SimError::setup(format!("agent {agent} is a {self:?}"))
            .help("give it a finite radius above zero"))
    }
}

/// Keeps count of a body's collisions and near misses.
///
/// A collision is counted once: for the body that moved into the other or, if that one keeps no
/// count, for the body that it hit. The sum over all bodies is thus the number of collisions.
#[derive(Component, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contacts {
    /// New contacts. Pushing on against the same thing adds none.
    pub collisions: u64,
    /// The times that it came within [`NEAR`](Self::NEAR) of a wall or a body, and got clear again
    /// without touching.
    pub near_misses: u64,
    /// The least gap so far to any wall or body, in metres, if it has ever been below 10.
    pub least_gap: Option<f64>,
    pub(crate) touching: Vec<Obstacle>,
    encounter: Encounter,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Obstacle {
    Wall,
    Body(AgentId),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Encounter {
    #[default]
    Clear,
    Near,
    Touched,
}

impl Contacts {
    /// The gap that begins a near miss, in metres.
    pub const NEAR: f64 = 0.1;
    /// The gap that ends one. It is wider, so that a wobble does not count twice.
    const CLEAR: f64 = 0.15;
    /// The gap that ends a contact.
    pub(crate) const APART: f64 = 0.01;
    const FAR: f64 = 10.0;

    /// No gap beyond this can change the record.
    pub(crate) fn reach(&self) -> f64 {
        self.least_gap.unwrap_or(Self::FAR).max(Self::CLEAR)
    }

    pub(crate) fn note_touch(&mut self) {
        (self.encounter, self.least_gap) = (Encounter::Touched, Some(0.0));
    }

    pub(crate) fn note_gap(&mut self, gap: f64) {
        if gap < self.least_gap.unwrap_or(Self::FAR) {
            self.least_gap = Some(gap.max(0.0));
        }
        if gap >= Self::CLEAR {
            self.near_misses += u64::from(self.encounter == Encounter::Near);
            self.encounter = Encounter::Clear;
        } else if gap < Self::NEAR && self.encounter == Encounter::Clear {
            self.encounter = Encounter::Near;
        }
    }
}

/// Finds a component of the environment that an agent is in, such as its [`Map`].
#[derive(SystemParam)]
pub struct Environments<'w, 's, C: Component = Map> {
    agents: Agents<'s>,
    components: Query<'w, 's, &'static C>,
}

impl<C: Component> Environments<'_, '_, C> {
    /// The component of `environment`, or an error that names `agent`.
    pub fn of(&self, agent: AgentId, environment: Option<&InEnvironment>) -> Result<&C, SimError> {
        let entity = environment.and_then(|environment| self.agents.entity(environment.0));
        entity.and_then(|entity| self.components.get(entity).ok()).ok_or_else(|| {
            let name = disqualified::ShortName::of::<C>();
            SimError::setup(format!("agent {agent} is in no environment that has a `{name}`"))
                .help(format!("give it `InEnvironment(floor)`, and spawn `floor` with a `{name}`"))
        })
    }
}
