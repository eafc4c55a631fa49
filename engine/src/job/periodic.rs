use foldhash::HashMap;
use smallvec::SmallVec;

use crate::SimTime;
use crate::driver::Ready;
use crate::time::{Cadence, Grid};

/// When the periodic jobs are due. Jobs that always fire together share one entry.
#[derive(Default)]
pub(crate) struct Periodic {
    groups: Vec<Group>,
    /// Each group's due time and number, as a binary heap with the earliest first. The standard
    /// heap takes twice as long to put back a changed top, which is a tenth of a firing.
    queue: Vec<(SimTime, usize)>,
}

struct Group {
    cadence: Cadence,
    fired_at: SimTime,
    /// The members' ranks, as the non-zero words of a bit set.
    words: SmallVec<[(usize, u64); 1]>,
}

#[inline(always)]
fn replace_top(heap: &mut [(SimTime, usize)], entry: (SimTime, usize)) {
    let (mut hole, mut child) = (0, 1);
    while child < heap.len() {
        child += usize::from(heap.get(child + 1).is_some_and(|right| right.0 < heap[child].0));
        if entry.0 <= heap[child].0 {
            break;
        }
        heap[hole] = heap[child];
        (hole, child) = (child, 2 * child + 1);
    }
    heap[hole] = entry;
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
                periodic.queue.push((cadence.due(grid), periodic.groups.len()));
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
        periodic.queue.sort_unstable();
        (periodic, groups)
    }

    #[inline]
    pub fn next_due(&self) -> SimTime {
        self.queue.first().map_or(SimTime::NEVER, |&(due, _)| due)
    }

    /// The time by which every periodic job will have fired again.
    pub fn all_fired_by(&self) -> SimTime {
        self.queue
            .iter()
            .map(|&(due, _)| due)
            .filter(|&due| due < SimTime::NEVER)
            .max()
            .unwrap_or_default()
    }

    #[inline]
    pub fn fire(&mut self, now: SimTime, grid: Grid, ready: &mut Ready) {
        while let Some(&(_, index)) = self.queue.first().filter(|&&(due, _)| due == now) {
            let group = &mut self.groups[index];
            group.words.iter().for_each(|&(word, bits)| ready.insert_word(word, bits));
            group.fired_at = now;
            group.cadence.advance();
            replace_top(&mut self.queue, (group.cadence.due(grid), index));
        }
    }

    pub fn cadence(&self, group: usize) -> Cadence {
        self.groups[group].cadence
    }

    pub fn fired_at(&self, group: usize) -> SimTime {
        self.groups[group].fired_at
    }
}
