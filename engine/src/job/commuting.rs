//! The other order of the jobs that are declared to commute, which tests that declaration.

use fixedbitset::FixedBitSet;

use super::{JobSpec, Order};

/// The ranks in an order in which each job waits for the later jobs that it commutes with, as far
/// as `before` and `after` allow. Other jobs move only to stay ahead of those that follow them.
pub(super) fn swapped(jobs: &[&JobSpec], order: &Order) -> Vec<usize> {
    let none = || FixedBitSet::with_capacity(jobs.len());
    let mut shuffle = Shuffle { jobs, order, waiting: none(), seen: none(), ranks: Vec::new() };
    (0..jobs.len()).for_each(|rank| shuffle.place(rank));
    shuffle.ranks
}

struct Shuffle<'a> {
    jobs: &'a [&'a JobSpec],
    order: &'a Order,
    /// The jobs that will be placed once the current one has been.
    waiting: FixedBitSet,
    seen: FixedBitSet,
    ranks: Vec<usize>,
}

impl Shuffle<'_> {
    fn place(&mut self, rank: usize) {
        if self.seen.put(rank) {
            return;
        }
        let (jobs, order) = (self.jobs, self.order);
        self.waiting.insert(rank);
        order.ancestors(rank).ones().for_each(|ancestor| self.place(ancestor));
        for later in (rank + 1..order.end_of(order.phase(rank))).rev() {
            if !self.seen.contains(later)
                && (names(jobs[rank], jobs[later]) || names(jobs[later], jobs[rank]))
                && order.ancestors(later).is_disjoint(&self.waiting)
            {
                self.place(later);
            }
        }
        self.waiting.remove(rank);
        self.ranks.push(rank);
    }
}

fn names(job: &JobSpec, other: &JobSpec) -> bool {
    job.commutes_with.iter().any(|label| other.labels.contains(label))
}
