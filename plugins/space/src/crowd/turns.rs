//! Activation: agents act one after another, in a seeded random order.

#![expect(
    unsafe_code,
    reason = "a query's safe ways to go out of order are to shuffle its items, or to look up each \
              entity, and either takes as long as a simple agent's turn"
)]

use bevy_ecs::archetype::ArchetypeId;
use bevy_ecs::change_detection::Tick;
use bevy_ecs::entity::EntityLocation;
use bevy_ecs::prelude::*;
use bevy_ecs::query::{IterQueryData, QueryFilter};
use bevy_ecs::storage::TableRow;
use bevy_ecs::system::{SystemAccess, SystemMeta, SystemParam, SystemParamValidationError};
use bevy_ecs::world::unsafe_world_cell::UnsafeWorldCell;
use tickwright_engine::{AgentId, Random};

use super::line::Line;

type Listing<D> = (&'static AgentId, EntityLocation, D);

/// A query whose agents take turns.
///
/// The order depends on the stream and on which agents there are. It does not depend on how Bevy
/// stores them, so giving some of them another component changes nothing.
///
/// ```
/// # use bevy_ecs::prelude::*;
/// # use tickwright_engine::JobRandom;
/// # use tickwright_space::crowd::Turns;
/// # #[derive(Component)]
/// # struct Ticket(usize);
/// fn queue_up(mut customers: Turns<&mut Ticket>, mut random: JobRandom) {
///     for (place, mut ticket) in customers.shuffled(&mut random).enumerate() {
///         ticket.0 = place;
///     }
/// }
/// ```
pub struct Turns<'w, 's, D: IterQueryData + 'static, F: QueryFilter + 'static = ()> {
    /// It holds the access, and says who is there.
    agents: Query<'w, 's, Listing<D>, F>,
    data: &'s D::State,
    line: &'s mut Line<(ArchetypeId, TableRow)>,
    world: UnsafeWorldCell<'w>,
    runs: (Tick, Tick),
}

impl<'s, D: IterQueryData, F: QueryFilter> Turns<'_, 's, D, F> {
    /// Each agent once, with every order equally likely.
    #[inline]
    pub fn shuffled<'a, P: Send + Sync>(
        &'a mut self,
        random: &mut Random<P>,
    ) -> impl ExactSizeIterator<Item = D::Item<'a, 's>> + use<'a, 's, D, F, P> {
        let (line, data, world): (_, _, UnsafeWorldCell<'a>) =
            (&mut *self.line, self.data, self.world);
        line.stored.clear();
        self.agents.iter().for_each(|(agent, at, _)| {
            line.stored.push((agent.serial(), (at.archetype_id, at.table_row)));
        });
        line.order_by_age();
        random.shuffle(&mut line.order);

        // SAFETY: `data` was made for this world, and the query has the access that it needs.
        let mut fetch = unsafe { D::init_fetch(world, data, self.runs.0, self.runs.1) };
        let (mut current, mut entities) = (None, &[][..]);
        line.order.iter().map(
            #[inline(always)]
            // SAFETY: each row is one that the query matches, and comes once. The query stays
            // borrowed for as long as the items live, so nothing else reaches them.
            move |&(archetype, row)| unsafe {
                if current.replace(archetype) != Some(archetype) {
                    let archetype = &world.archetypes()[archetype];
                    let table = &world.storages().tables[archetype.table_id()];
                    D::set_archetype(&mut fetch, data, archetype, table);
                    entities = table.entities();
                }
                let item = D::fetch(data, &mut fetch, entities[row.index()], row);
                item.expect("the query has just matched it")
            },
        )
    }
}

/// What [`Turns`] keeps between firings.
pub struct TurnsState<D: IterQueryData + 'static, F: QueryFilter + 'static> {
    agents: QueryState<Listing<D>, F>,
    data: D::State,
    line: Line<(ArchetypeId, TableRow)>,
}

// SAFETY: it declares the access of its query, and uses no other.
unsafe impl<D: IterQueryData + 'static, F: QueryFilter + 'static> SystemParam
    for Turns<'_, '_, D, F>
{
    type State = TurnsState<D, F>;
    type Item<'w, 's> = Turns<'w, 's, D, F>;

    fn init_state(world: &mut World) -> Self::State {
        TurnsState {
            agents: Query::init_state(world),
            data: D::init_state(world),
            line: Line::new(),
        }
    }

    fn init_access(
        state: &Self::State,
        meta: &mut SystemMeta,
        access: &mut SystemAccess,
        world: &mut World,
    ) {
        Query::init_access(&state.agents, meta, access, world);
    }

    unsafe fn get_param<'w, 's>(
        TurnsState { agents, data, line }: &'s mut Self::State,
        meta: &SystemMeta,
        world: UnsafeWorldCell<'w>,
        now: Tick,
    ) -> Result<Self::Item<'w, 's>, SystemParamValidationError> {
        // SAFETY: the caller promises the same to this parameter.
        let agents = unsafe { Query::get_param(agents, meta, world, now) }?;
        D::update_archetypes(data, world);
        Ok(Turns { agents, data, line, world, runs: (meta.get_last_run(), now) })
    }
}
