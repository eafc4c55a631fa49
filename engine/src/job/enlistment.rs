use std::any::TypeId;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use bevy_ecs::prelude::*;

use super::StreamCopy;
use crate::Address;
use crate::bridge::Bridge;
use crate::driver::Core;
use crate::error::SimResult;
use crate::mail::{Collection, PostOffice};

/// Connects one of a job's parameters to the post office.
pub(crate) type Hookup<T> =
    Box<dyn FnOnce(&mut PostOffice, &Core, &mut World) -> SimResult<T> + Send + Sync>;

/// In the world while a job's system is initialised, so that its parameters can learn whose they
/// are and say what they need.
#[derive(Resource)]
pub(crate) struct Enlistment {
    pub address: Address,
    pub dt_nanos: Option<Arc<AtomicU64>>,
    pub streams: Vec<Arc<StreamCopy>>,
    pub inboxes: Vec<(TypeId, Hookup<()>)>,
    pub outboxes: Vec<Hookup<Box<dyn Collection>>>,
    /// Whether a parameter can change the simulation without Bevy's access showing it.
    pub acts: bool,
    /// Whether a parameter needs the other jobs to wait, though it conflicts with none.
    pub runs_alone: bool,
}

impl Enlistment {
    /// Runs `initialise`, and returns what the parameters that it made have asked for.
    pub fn during<T>(
        address: Address,
        world: &mut World,
        initialise: impl FnOnce(&mut World) -> T,
    ) -> (Self, T) {
        let (streams, inboxes, outboxes) = Default::default();
        world.insert_resource(Self {
            address,
            dt_nanos: None,
            streams,
            inboxes,
            outboxes,
            acts: false,
            runs_alone: false,
        });
        let value = initialise(world);
        (world.remove_resource().expect("it was just inserted"), value)
    }

    /// `None` for a system that is no job, such as a startup system or an observer.
    pub fn current(world: &mut World) -> Option<Mut<'_, Self>> {
        world.get_resource_mut()
    }
}

/// The bridge, for a parameter that changes the simulation through errands.
pub(crate) struct Acting(pub Bridge);

impl FromWorld for Acting {
    fn from_world(world: &mut World) -> Self {
        if let Some(mut job) = Enlistment::current(world) {
            job.acts = true;
        }
        Self(Bridge::of(world))
    }
}

/// The bridge, for a parameter whose job must not run beside another.
pub(crate) struct Alone(pub Bridge);

impl FromWorld for Alone {
    fn from_world(world: &mut World) -> Self {
        if let Some(mut job) = Enlistment::current(world) {
            job.runs_alone = true;
        }
        Self(Bridge::of(world))
    }
}
