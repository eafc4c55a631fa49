//! The chores that Bevy's own schedules would do once a frame.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::message::MessageRegistry;
use bevy_ecs::prelude::*;

use super::Engine;
use crate::SimTime;

/// The chores cost as much as several firings, so they are shared among this many ticks.
const TICKS_BETWEEN_CHORES: u32 = 64;

#[derive(Default)]
pub(super) struct Upkeep {
    ticks: u32,
    /// Bevy keeps removals and messages over two clearings. One waits until every periodic job
    /// has fired since the last, so that none of them misses any.
    clear_from: SimTime,
    cleared_at: Tick,
}

impl Engine {
    #[inline]
    pub(super) fn keep_up(&mut self, world: &mut World) {
        self.upkeep.ticks = self.upkeep.ticks.wrapping_add(1);
        if self.upkeep.ticks.is_multiple_of(TICKS_BETWEEN_CHORES) {
            self.do_chores(world);
        }
    }

    #[inline(never)]
    fn do_chores(&mut self, world: &mut World) {
        // Change ticks have 32 bits, and can wrap within a minute.
        if let Some(check) = world.check_change_ticks() {
            self.for_each_system(|system| system.check_change_tick(check));
            self.upkeep.cleared_at.check_tick(check);
        }
        if self.core.now < self.upkeep.clear_from {
            return;
        }
        self.upkeep.clear_from = self.roster.periodic.all_fired_by();
        if let Some(mut registry) = world.get_resource_mut::<MessageRegistry>() {
            let mut registry = std::mem::take(&mut *registry);
            registry.run_updates(world, self.upkeep.cleared_at);
            *world.resource_mut::<MessageRegistry>() = registry;
        }
        self.upkeep.cleared_at = world.change_tick();
        world.clear_trackers();
    }
}
