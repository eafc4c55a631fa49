//! Activation: agents act one after another, in a seeded random order.

use std::mem::replace;

use bevy_ecs::prelude::*;
use bevy_ecs::query::{IterQueryData, QueryFilter};
use bevy_ecs::system::SystemParam;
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
    agents: Query<'w, 's, (&'static AgentId, D), F>,
}

impl<'s, D: IterQueryData, F: QueryFilter> Turns<'_, 's, D, F> {
    /// Each agent once, with every order equally likely.
    pub fn shuffled<'a, P: Send + Sync>(
        &'a mut self,
        random: &mut Random<P>,
    ) -> impl ExactSizeIterator<Item = D::Item<'a, 's>> + use<'a, 's, D, F, P> {
        let serials: Vec<_> = self.agents.iter().map(|(agent, _)| agent.serial()).collect();
        let mut places: Vec<_> = (0..serials.len() as u32).collect();
        random.shuffle(&mut places);

        // Writing in a random order and reading in line stalls less than the reverse.
        let mut line: Vec<_> = places.iter().map(|_| None).collect();
        let mut ranks = ranks(&serials).into_iter();
        self.agents.iter_mut().for_each(|(_, item)| {
            let rank = ranks.next().expect("each agent has a rank");
            line[places[rank as usize] as usize] = Some(item);
        });
        line.into_iter().map(|item| item.expect("each place has an agent"))
    }
}

/// For each of some distinct serial numbers, how many of them are lower.
fn ranks(serials: &[u64]) -> Vec<u32> {
    if serials.is_sorted() {
        return (0..serials.len() as u32).collect();
    }
    let span = |(least, most): (u64, u64), &serial: &u64| (least.min(serial), most.max(serial));
    let (least, most) = serials.iter().fold((u64::MAX, 0), span);
    let words = ((most - least) / 64) as usize + 1;
    if words > 4 * serials.len() {
        let mut sorted = serials.to_vec();
        sorted.sort_unstable();
        return serials
            .iter()
            .map(|it| sorted.partition_point(|other| other < it) as u32)
            .collect();
    }

    // The living are mostly of an age, so their serials fit in a short bitmap. There, the rank of
    // each is the number of bits below its own, which is several times quicker than sorting.
    let place = |serial: &u64| (((serial - least) / 64) as usize, 1_u64 << ((serial - least) % 64));
    let mut bitmap = vec![0; words];
    serials.iter().map(place).for_each(|(word, bit)| bitmap[word] |= bit);
    let running = |total: &mut u32, word: &u64| Some(replace(total, *total + word.count_ones()));
    let earlier: Vec<_> = bitmap.iter().scan(0, running).collect();
    let rank = |(word, bit): (usize, u64)| earlier[word] + (bitmap[word] & (bit - 1)).count_ones();
    serials.iter().map(place).map(rank).collect()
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
            let mut serials = sorted.clone();
            random.shuffle(&mut serials);
            let ranked = ranks(&serials).into_iter().map(|rank| sorted[rank as usize]);
            assert_eq!(ranked.collect::<Vec<_>>(), serials);
        }
    }
}
