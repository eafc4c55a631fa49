//! Agents in the order of their ids, in linear time.

use fearless_simd::{Level, dispatch};

/// Some agents, each stood for by a `T`. It is kept between steps for its memory alone.
pub(super) struct Line<T> {
    /// Each agent with its serial number, in any order.
    pub stored: Vec<(u64, T)>,
    pub order: Vec<T>,
    /// For each 64 serial numbers, a bit for each that is here, and how many lower ones are.
    census: Vec<(u64, u32)>,
}

impl<T: Copy> Line<T> {
    pub fn new() -> Self {
        Self { stored: Vec::new(), order: Vec::new(), census: Vec::new() }
    }

    /// Fills `order` with those that are stored, whose serial numbers must differ.
    pub fn order_by_age(&mut self) {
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
                order.resize(stored.len(), stored[0].1);
                return dispatch!(Level::new(), _ => place_by_census(stored, least, census, order));
            }
            stored.sort_unstable_by_key(|&(serial, _)| serial);
        }
        order.extend(stored.iter().map(|&(_, agent)| agent));
    }
}

/// The living are mostly of an age, so their serials fit in a short bitmap. There, the rank of each
/// is the number of bits below its own, which is several times quicker than sorting. It is inlined
/// so that it can use the processor's instruction for counting bits.
#[inline(always)]
fn place_by_census<T: Copy>(
    stored: &[(u64, T)],
    least: u64,
    census: &mut [(u64, u32)],
    order: &mut [T],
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
    assert_eq!(total as usize, stored.len(), "two agents have one serial number");
    for &(serial, agent) in stored {
        let (word, bit) = place(serial);
        let (bits, lower) = census[word];
        order[(lower + (bits & (bit - 1)).count_ones()) as usize] = agent;
    }
}

#[cfg(test)]
mod tests {
    use tickwright_engine::Random;

    use super::*;

    #[test]
    fn serials_are_ranked_however_far_apart_they_are() {
        let mut random = Random::from_seed(1);
        for (count, widest_gap) in [(0, 1), (1, 1), (300, 1), (300, 40), (300, 1 << 30)] {
            let next = |serial: &u64| Some(serial + 1 + random.below(widest_gap));
            let sorted: Vec<_> = std::iter::successors(Some(70), next).take(count).collect();
            let mut line = Line { stored: sorted.into_iter().zip(0..).collect(), ..Line::new() };
            random.shuffle(&mut line.stored);
            line.order_by_age();
            assert_eq!(line.order, Vec::from_iter(0..count));
        }
    }
}
