//! Fetches into the cache what the next ticks' mail will touch. Nothing here affects a result.
//!
//! In a large world, a lone message waits for memory five times in a row: for its entity, its
//! envelope, the directory, its recipient's entity, and that agent's components. Here each of these
//! steps is taken for many messages at once, so that their waits overlap.

use std::hint::black_box;

use bevy_ecs::prelude::*;

use super::PostOffice;
use super::carriers::carrier_of;
use crate::driver::Core;
use crate::prefetch;
use crate::time::Stage;

/// Of a larger component, a job seldom reads the rest.
const MOST_BYTES: usize = 256;

impl PostOffice {
    #[inline(never)]
    pub fn preview(&mut self, core: &mut Core, world: &World) {
        let events = core.agenda.imminent();
        events.retain(|event| event.stage == Stage::Mail);
        locate(events.iter().filter_map(carrier_of), world);

        let mut agents = Vec::with_capacity(events.len());
        for mail in events.chunk_by(|a, b| a.slot == b.slot) {
            self.channels[mail[0].slot as usize].list_recipients(mail, &mut agents, world);
        }
        let directory = core.bridge.directory.borrow();
        let agents: Vec<_> = agents.into_iter().filter_map(|it| directory.entity(it)).collect();
        locate(agents.iter().copied(), world);

        let (mut archetype, mut used) = (None, Vec::new());
        for agent in agents.into_iter().filter_map(|agent| world.get_entity(agent).ok()) {
            if archetype.replace(agent.archetype().id()) != archetype {
                let seen = agent.archetype().iter_components();
                let seen = seen.filter(|&id| core.seen_by_jobs.has_read(id));
                let size = |id| Some(world.components().get_info(id)?.layout().size());
                used.clear();
                used.extend(seen.filter_map(|id| Some((id, size(id)?.min(MOST_BYTES)))));
            }
            for &(id, size) in &used {
                let Ok(value) = agent.get_by_id(id) else { continue };
                let start = value.as_ptr();
                prefetch(start..start.wrapping_add(size));
            }
        }
    }
}

fn locate(entities: impl Iterator<Item = Entity>, world: &World) {
    black_box(entities.filter(|&entity| world.entities().contains_spawned(entity)).count());
}
