//! A priority queue for times that never go back.
//!
//! Times are read as digits of six bits. An entry waits in the bucket of the highest digit in
//! which it differs from the time of the last pop, and moves to a lower level when its bucket
//! comes up. So an entry moves a few times at most, always from one vector to the end of
//! another, however many entries there are.

use super::SimTime;

const DIGIT_BITS: u32 = 6;
const SLOTS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
/// An emptied bucket hands on a buffer larger than this, or each would grow to the largest burst.
const KEPT_CAPACITY: usize = 64;

pub(super) struct Wheel<T> {
    last_popped: u64,
    earliest: SimTime,
    occupied_levels: u16,
    occupied_slots: [u64; LEVELS],
    buckets: Box<[Bucket<T>; LEVELS * SLOTS]>,
    spare_buffers: Vec<Vec<(SimTime, T)>>,
}

struct Bucket<T> {
    earliest: SimTime,
    entries: Vec<(SimTime, T)>,
}

impl<T> Default for Wheel<T> {
    fn default() -> Self {
        let empty = |_| Bucket { earliest: SimTime::NEVER, entries: Vec::new() };
        Self {
            last_popped: 0,
            earliest: SimTime::NEVER,
            occupied_levels: 0,
            occupied_slots: [0; LEVELS],
            buckets: Box::new(std::array::from_fn(empty)),
            spare_buffers: Vec::new(),
        }
    }
}

impl<T: Copy> Wheel<T> {
    #[inline]
    pub fn earliest(&self) -> SimTime {
        self.earliest
    }

    /// Adds an entry, which must not be due before the last pop.
    #[inline(always)]
    pub fn push(&mut self, due: SimTime, entry: T) {
        debug_assert!(due.as_nanos() >= self.last_popped);
        let level = ((due.as_nanos() ^ self.last_popped) | 1).ilog2() / DIGIT_BITS;
        let slot = (due.as_nanos() >> (level * DIGIT_BITS)) as usize % SLOTS;
        self.occupied_levels |= 1 << level;
        self.occupied_slots[level as usize] |= 1 << slot;
        self.earliest = self.earliest.min(due);

        let bucket = &mut self.buckets[level as usize * SLOTS + slot];
        bucket.earliest = bucket.earliest.min(due);
        if bucket.entries.capacity() == 0 {
            bucket.entries = self.spare_buffers.pop().unwrap_or_default();
        }
        bucket.entries.push((due, entry));
    }

    /// The entries that the next pop will look at: the earliest, and others that are due soon.
    #[inline]
    pub fn first_entries(&self) -> &[(SimTime, T)] {
        self.first_bucket().map_or(&[], |first| &self.buckets[first].entries)
    }

    /// Hands over every entry that is due at the earliest time.
    #[inline(never)]
    pub fn pop_earliest(&mut self, mut take: impl FnMut(T)) {
        let Some(index) = self.vacate_first_bucket() else { return };
        let now = self.earliest;
        self.last_popped = now.as_nanos();

        // The later entries move to lower levels, so never into this bucket.
        for position in 0..self.buckets[index].entries.len() {
            let (due, entry) = self.buckets[index].entries[position];
            if due == now { take(entry) } else { self.push(due, entry) }
        }
        let entries = &mut self.buckets[index].entries;
        entries.clear();
        if entries.capacity() > KEPT_CAPACITY {
            self.spare_buffers.push(std::mem::take(entries));
        }
        self.find_earliest();
    }

    pub fn retain(&mut self, mut keep: impl FnMut(SimTime, &T) -> bool) {
        let mut kept = Vec::new();
        while let Some(index) = self.vacate_first_bucket() {
            let entries = self.buckets[index].entries.drain(..);
            kept.extend(entries.filter(|(due, entry)| keep(*due, entry)));
        }
        self.earliest = SimTime::NEVER;
        kept.into_iter().for_each(|(due, entry)| self.push(due, entry));
    }

    /// Like [`Self::retain`], for the [`Self::first_entries`] alone. Returns how many it has dropped.
    pub fn retain_first(&mut self, mut keep: impl FnMut(SimTime, &T) -> bool) -> usize {
        let Some(index) = self.first_bucket() else { return 0 };
        let bucket = &mut self.buckets[index];
        let dropped = bucket.entries.extract_if(.., |(due, entry)| !keep(*due, entry)).count();
        match bucket.entries.iter().map(|&(due, _)| due).min() {
            Some(earliest) => bucket.earliest = earliest,
            None => _ = self.vacate_first_bucket(),
        }
        self.find_earliest();
        dropped
    }

    #[inline]
    fn find_earliest(&mut self) {
        self.earliest =
            self.first_bucket().map_or(SimTime::NEVER, |first| self.buckets[first].earliest);
    }

    /// Marks the earliest bucket as empty. The caller takes its entries.
    #[inline]
    fn vacate_first_bucket(&mut self) -> Option<usize> {
        let index = self.first_bucket()?;
        let level = index / SLOTS;
        self.occupied_slots[level] &= !(1 << (index % SLOTS));
        if self.occupied_slots[level] == 0 {
            self.occupied_levels &= !(1 << level);
        }
        self.buckets[index].earliest = SimTime::NEVER;
        Some(index)
    }

    #[inline]
    fn first_bucket(&self) -> Option<usize> {
        let level = self.occupied_levels.trailing_zeros() as usize;
        Some(level * SLOTS + self.occupied_slots.get(level)?.trailing_zeros() as usize)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::Random;

    #[test]
    fn pops_like_a_sorted_set() {
        let mut random = Random::from_seed(7);
        let (mut wheel, mut sorted) = (Wheel::default(), BTreeSet::new());
        let mut now = SimTime::ZERO;
        for entry in 0..50_000_u32 {
            let scale = random.below(50);
            let due = now.plus(random.below(1 << scale));
            wheel.push(due, entry);
            sorted.insert((due, entry));
            if entry % 5000 == 0 {
                wheel.retain(|_, entry| entry % 3 != 1);
                sorted.retain(|(_, entry)| entry % 3 != 1);
            }
            if entry % 7 == 0 {
                wheel.retain_first(|due, &it| it % 2 == 0 || !sorted.remove(&(due, it)));
            }
            while random.chance(0.45) && !sorted.is_empty() {
                now = wheel.earliest();
                wheel.pop_earliest(|entry| assert!(sorted.remove(&(now, entry))));
                let next = sorted.first().map_or(SimTime::NEVER, |&(due, _)| due);
                assert!(next > now);
                assert_eq!(wheel.earliest(), next);
            }
        }
    }
}
