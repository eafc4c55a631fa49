//! Activation: agents act one after another, in a seeded random order.

use bevy_ecs::entity::UniqueEntityIter;
use bevy_ecs::prelude::*;
use bevy_ecs::query::{IterQueryData, QueryFilter};
use bevy_ecs::system::SystemParam;
use fearless_simd::{Level, dispatch};
use tickwright_engine::{AgentId, Random};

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
#[derive(SystemParam)]
pub struct Turns<'w, 's, D: IterQueryData + 'static, F: QueryFilter + 'static = ()> {
    agents: Query<'w, 's, (Entity, &'static AgentId, D), F>,
    line: Local<'s, Line>,
}

impl<'s, D: IterQueryData, F: QueryFilter> Turns<'_, 's, D, F> {
    /// Each agent once, with every order equally likely.
    #[inline]
    #[expect(
        unsafe_code,
        reason = "the safe way is to fetch all the items and shuffle those, which are ten times \
                  the size of an entity, and took half the time of a simple model"
    )]
    pub fn shuffled<'a, P: Send + Sync>(
        &'a mut self,
        random: &mut Random<P>,
    ) -> impl ExactSizeIterator<Item = D::Item<'a, 's>> + use<'a, 's, D, F, P> {
        let line = &mut *self.line;
        line.stored.clear();
        let agents = self.agents.iter();
        agents.for_each(|(entity, agent, _)| line.stored.push((agent.serial(), entity)));
        line.order_by_age();
        random.shuffle(&mut line.order);

        // SAFETY: a query gives each entity once, and these have only been put in another order.
        let order = unsafe { UniqueEntityIter::from_iter_unchecked(line.order.iter()) };
        let mut agents = self.agents.iter_many_unique_mut(order);
        (0..line.order.len()).map(
            #[inline(always)]
            move |_| agents.next().and_then(Result::ok).expect("the query has just matched it").2,
        )
    }
}

/// The order of the turns, and what it takes to work it out. It is kept for its memory alone.
#[derive(Default)]
struct Line {
    /// Each agent's serial number and entity, in the order in which Bevy stores them.
    stored: Vec<(u64, Entity)>,
    order: Vec<Entity>,
    /// For each 64 serial numbers, a bit for each that is here, and how many lower ones are.
    census: Vec<(u64, u32)>,
}

impl Line {
    fn order_by_age(&mut self) {
        let Self { stored, order, census } = self;
        order.clear();
        if !stored.is_sorted_by_key(|&(serial, _)| serial) {
            let widen =
                |(least, most), &(serial, _): &(u64, _)| (serial.min(least), serial.max(most));
            let (least, most) = stored.iter().fold((u64::MAX, 0), widen);
            let words = ((most - least) / 64) as usize + 1;
            if words <= 4 * stored.len() {
                census.clear();
                census.resize(words, (0, 0));
                order.resize(stored.len(), Entity::PLACEHOLDER);
                return dispatch!(Level::new(), _ => place_by_census(stored, least, census, order));
            }
            stored.sort_unstable_by_key(|&(serial, _)| serial);
        }
        order.extend(stored.iter().map(|&(_, entity)| entity));
    }
}

/// The living are mostly of an age, so their serials fit in a short bitmap. There, the rank of each
/// is the number of bits below its own, which is several times quicker than sorting. It is inlined
/// so that it can use the processor's instruction for counting bits.
#[inline(always)]
fn place_by_census(
    stored: &[(u64, Entity)],
    least: u64,
    census: &mut [(u64, u32)],
    order: &mut [Entity],
) {
    let place = |serial: u64| (((serial - least) / 64) as usize, 1_u64 << ((serial - least) % 64));
    for &(serial, _) in stored {
        let (word, bit) = place(serial);
        census[word].0 |= bit;
    }
    let mut total = 0;
    for (bits, lower) in census.iter_mut() {
        *lower = total;
        total += bits.count_ones();
    }
    for &(serial, entity) in stored {
        let (word, bit) = place(serial);
        let (bits, lower) = census[word];
        order[(lower + (bits & (bit - 1)).count_ones()) as usize] = entity;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serials_are_ranked_however_far_apart_they_are() {
        let mut random = Random::from_seed(1);
        for (count, widest_gap) in [(0, 1), (1, 1), (300, 1), (300, 40), (300, 1 << 30)] {
            let next = |serial: &u64| Some(serial + 1 + random.below(widest_gap));
            let sorted: Vec<_> = std::iter::successors(Some(70), next).take(count).collect();
            let entities: Vec<_> = (0..count as u32).filter_map(Entity::from_raw_u32).collect();
            let stored = sorted.into_iter().zip(entities.clone()).collect();
            let mut line = Line { stored, ..Line::default() };
            random.shuffle(&mut line.stored);
            line.order_by_age();
            assert_eq!(line.order, entities);
        }
    }
}
