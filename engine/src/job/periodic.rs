use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::SimTime;
use crate::driver::Ready;
use crate::time::{Cadence, Grid};

/// When the periodic jobs are due. Jobs that always fire together share one entry.
#[derive(Default)]
pub(crate) struct Periodic {
    groups: Vec<Group>,
    /// The due time in the upper half and the group in the lower, to compare without branches.
    queue: BinaryHeap<Reverse<u128>>,
}

struct Group {
    cadence: Cadence,
    fired_at: SimTime,
    /// The members' ranks, as the non-zero words of a bit set.
    words: SmallVec<[(usize, u64); 1]>,
}

fn entry(due: SimTime, group: usize) -> Reverse<u128> {
    Reverse(u128::from(due.as_nanos()) << 64 | group as u128)
}

fn due_of(entry: &Reverse<u128>) -> SimTime {
    SimTime::from_nanos((entry.0 >> 64) as u64)
}

impl Periodic {
    /// Groups the cadences, given by rank, and returns each rank's group as well.
    pub fn new(
        cadences: impl Iterator<Item = Option<Cadence>>,
        grid: Grid,
    ) -> (Self, Vec<Option<usize>>) {
        let mut periodic = Self::default();
        let mut known = HashMap::default();
        let mut join = |rank: usize, cadence: Cadence| {
            let group = *known.entry(cadence).or_insert_with(|| {
                let words = SmallVec::new();
                periodic.queue.push(entry(cadence.due(grid), periodic.groups.len()));
                periodic.groups.push(Group { cadence, fired_at: SimTime::NEVER, words });
                periodic.groups.len() - 1
            });
            let (word, bit) = Ready::position(rank);
            match periodic.groups[group].words.last_mut() {
                Some((last, bits)) if *last == word => *bits |= bit,
                _ => periodic.groups[group].words.push((word, bit)),
            }
            group
        };
        let groups = cadences.enumerate().map(|(rank, cadence)| Some(join(rank, cadence?)));
        let groups = groups.collect();
        (periodic, groups)
    }

    #[inline]
    pub fn next_due(&self) -> SimTime {
        self.queue.peek().map_or(SimTime::NEVER, due_of)
    }

    /// The time by which every periodic job will have fired again.
    pub fn all_fired_by(&self) -> SimTime {
        self.queue.iter().map(due_of).filter(|&due| due < SimTime::NEVER).max().unwrap_or_default()
    }

    #[inline]
    pub fn fire(&mut self, now: SimTime, grid: Grid, ready: &mut Ready) {
        while let Some(mut first) = self.queue.peek_mut().filter(|first| due_of(first) == now) {
            let index = first.0 as usize;
            let group = &mut self.groups[index];
            group.words.iter().for_each(|&(word, bits)| ready.insert_word(word, bits));
            group.fired_at = now;
            group.cadence.advance();
            *first = entry(group.cadence.due(grid), index);
        }
    }

    pub fn cadence(&self, group: usize) -> Cadence {
        self.groups[group].cadence
    }

    pub fn fired_at(&self, group: usize) -> SimTime {
        self.groups[group].fired_at
    }
}
