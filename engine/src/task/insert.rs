//! How a result becomes its owner's component.

use bevy_ecs::change_detection::Mut;
use bevy_ecs::lifecycle::ComponentHook;
use bevy_ecs::prelude::*;

use super::context::Erased;

pub(super) fn insert<C: Component>(world: &mut World, owner: Entity, value: Erased) {
    let value = *value.downcast::<C>().expect("an insert goes with its type");
    if let Some(mut earlier) = unwatched::<C>(world, owner) {
        *earlier = value;
    } else if let Ok(mut owner) = world.get_entity_mut(owner) {
        owner.insert(value);
    }
}

/// The owner's component, if writing over it does all that an insert would.
#[expect(
    unsafe_code,
    reason = "generic code has no safe way to a component that turns out to be mutable, and an \
              insert takes a fifth of the time of an empty task"
)]
fn unwatched<C: Component>(world: &mut World, owner: Entity) -> Option<Mut<'_, C>> {
    let id = world.component_id::<C>()?;
    let info = world.components().get_info(id)?;
    // Bevy tells whether there is a hook only by refusing a second.
    let (mut hooks, nothing): (_, ComponentHook) = (info.hooks().clone(), |_, _| {});
    hooks.try_on_insert(nothing)?.try_on_discard(nothing)?;
    let archetype =
        world.archetypes().get(world.entities().get_spawned(owner).ok()?.archetype_id)?;
    if archetype.has_insert_observer()
        || archetype.has_discard_observer()
        || !info.required_components().iter_ids().all(|required| archetype.contains(required))
    {
        return None;
    }
    // SAFETY: `id` is that of `C`.
    world.get_mut_by_id(owner, id).map(|value| unsafe { value.with_type::<C>() })
}
