use bevy_ecs::prelude::World;
use tickwright_engine::{AgentId, SimAccess};

use crate::Pose;

/// A radio's range, for [`Link::reach`](tickwright_engine::Link::reach): mail is lost between
/// agents whose [`Pose`]s are more than this many metres apart. An agent with no pose, or at
/// another site, is always in range.
pub fn within_range(metres: f64) -> impl Fn(&World, AgentId, AgentId) -> bool {
    move |world, sender, recipient| {
        let poses = world.component::<Pose>(sender).zip(world.component::<Pose>(recipient));
        poses.is_none_or(|(a, b)| a.position.distance_squared(b.position) <= metres * metres)
    }
}
