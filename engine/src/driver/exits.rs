//! Notices Bevy's `AppExit`, whether a job, a command or an observer wrote it.

use bevy_app::AppExit;
use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::ComponentId;
use bevy_ecs::message::MessageCursor;
use bevy_ecs::prelude::*;

#[derive(Default)]
pub(crate) struct Exits {
    /// `None` while no job could write one.
    messages: Option<ComponentId>,
    checked_at: Tick,
    cursor: MessageCursor<AppExit>,
}

impl Exits {
    pub fn watch(&mut self, messages: ComponentId) {
        self.messages = Some(messages);
    }

    /// Whether one has been written since the last call.
    #[inline]
    pub(super) fn has_new(&mut self, world: &mut World) -> bool {
        // The change tick is quicker to get at than the messages.
        let ticks = self.messages.and_then(|id| world.get_resource_change_ticks_by_id(id));
        ticks.is_some_and(|it| it.changed != self.checked_at) && self.read(world)
    }

    #[cold]
    fn read(&mut self, world: &mut World) -> bool {
        let messages = world.resource_ref::<Messages<AppExit>>();
        self.checked_at = messages.last_changed();
        let has_new = self.cursor.read(&messages).count() > 0;
        // So that the next one has another tick.
        world.increment_change_tick();
        has_new
    }
}
