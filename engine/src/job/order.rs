//! The canonical order: by phase and `before`/`after`, then by name.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bevy_ecs::schedule::InternedSystemSet;
use disqualified::ShortName;
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::{JobSpec, Phase, commuting};
use crate::error::{ErrorKind, SimError, SimResult};

/// What was declared about the jobs' order. A job's *rank* is its place in the canonical order.
#[derive(Default)]
pub(crate) struct Order {
    phases: Vec<Phase>,
    /// For each rank, the ranks that `before` and `after` put ahead of it, directly or not.
    ancestors: Vec<FixedBitSet>,
}

impl Order {
    /// Also returns the index in `jobs` of the job at each rank.
    pub fn of(jobs: &[&JobSpec]) -> SimResult<(Self, Vec<usize>)> {
        let graph = Graph::new(jobs)?;
        let mut waiting_for = vec![0_usize; graph.successors.len()];
        graph.successors.iter().flatten().for_each(|&node| waiting_for[node] += 1);

        // Gates have no phase or name, so they open before the next job is chosen.
        let entry = |node: usize| Reverse((jobs.get(node).map(|job| (job.phase, &job.name)), node));
        let mut free: BinaryHeap<_> =
            (0..waiting_for.len()).filter(|&node| waiting_for[node] == 0).map(entry).collect();
        let mut ancestors = vec![FixedBitSet::new(); waiting_for.len()];
        let (mut order, mut indices) = (Self::default(), Vec::new());
        while let Some(Reverse((job, node))) = free.pop() {
            let own = std::mem::take(&mut ancestors[node]);
            for &next in &graph.successors[node] {
                ancestors[next].union_with(&own);
                if job.is_some() {
                    ancestors[next].grow_and_insert(indices.len());
                }
                waiting_for[next] -= 1;
                if waiting_for[next] == 0 {
                    free.push(entry(next));
                }
            }
            if let Some((phase, _)) = job {
                order.phases.push(phase);
                order.ancestors.push(own);
                indices.push(node);
            }
        }
        if indices.len() < jobs.len() {
            return Err(graph.cycle_error(jobs, &waiting_for));
        }
        Ok((order, indices))
    }

    /// Gives the jobs new ranks, with those that commute the other way round.
    pub fn swap_commuting(&mut self, jobs: &[&JobSpec], indices: &mut Vec<usize>) {
        let by_rank: Vec<_> = indices.iter().map(|&index| jobs[index]).collect();
        let old_ranks = commuting::swapped(&by_rank, self);
        let mut new_ranks = vec![0; old_ranks.len()];
        old_ranks.iter().enumerate().for_each(|(new, &old)| new_ranks[old] = new);
        let ancestors = |&old: &usize| self.ancestors[old].ones().map(|it| new_ranks[it]).collect();
        self.ancestors = old_ranks.iter().map(ancestors).collect();
        *indices = old_ranks.iter().map(|&old| indices[old]).collect();
    }

    /// Whether phases or labels put `first` before `second`, rather than their names alone.
    #[inline]
    pub fn is_declared(&self, first: usize, second: usize) -> bool {
        self.phases[first] < self.phases[second] || self.ancestors[second].contains(first)
    }

    pub fn ancestors(&self, rank: usize) -> &FixedBitSet {
        &self.ancestors[rank]
    }

    #[inline]
    pub fn phase(&self, rank: usize) -> Phase {
        self.phases[rank]
    }

    /// The rank after the last of this phase.
    pub fn end_of(&self, phase: Phase) -> usize {
        self.phases.partition_point(|&other| other <= phase)
    }
}

/// The jobs, followed by *gates*: nodes that stand before or after all the carriers of a label,
/// so that ordering two large sets takes as many edges as they have members.
struct Graph {
    successors: Vec<Vec<usize>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Before,
    After,
}

impl Graph {
    fn new(jobs: &[&JobSpec]) -> SimResult<Self> {
        let mut carriers = HashMap::<_, Vec<usize>>::default();
        for (index, job) in jobs.iter().enumerate() {
            job.labels.iter().for_each(|&label| carriers.entry(label).or_default().push(index));
        }
        carriers.values_mut().for_each(|members| members.sort_by_key(|&index| jobs[index].phase));

        let mut graph = Self { successors: vec![Vec::new(); jobs.len()] };
        let mut gates = HashMap::default();
        for (index, job) in jobs.iter().enumerate() {
            let members = |label| carriers.get(label).ok_or_else(|| unknown_label(job, *label));
            job.commutes_with.iter().try_for_each(|label| members(label).map(drop))?;
            for (side, labels) in [(Side::Before, &job.before), (Side::After, &job.after)] {
                for label in labels {
                    let members = members(label)?;
                    match side {
                        Side::Before => check_phases(job, jobs[members[0]])?,
                        Side::After => check_phases(jobs[members[members.len() - 1]], job)?,
                    }
                    let gate = *gates.entry((side, *label)).or_insert_with(|| {
                        let gate = graph.successors.len();
                        graph.successors.push(Vec::new());
                        members.iter().for_each(|&member| graph.place(gate, side, member));
                        gate
                    });
                    graph.place(index, side, gate);
                }
            }
        }
        Ok(graph)
    }

    fn place(&mut self, node: usize, side: Side, other: usize) {
        match side {
            Side::Before => self.successors[node].push(other),
            Side::After => self.successors[other].push(node),
        }
    }

    /// Every node that is still waiting has a waiting predecessor, so walking back finds a cycle.
    fn cycle_error(&self, jobs: &[&JobSpec], waiting_for: &[usize]) -> SimError {
        let stuck = || (0..waiting_for.len()).filter(|&node| waiting_for[node] > 0);
        let mut predecessor = vec![0; waiting_for.len()];
        for node in stuck() {
            self.successors[node].iter().for_each(|&next| predecessor[next] = node);
        }
        let somewhere = stuck().next().expect("a job is stuck");
        let start = stuck().fold(somewhere, |node, _| predecessor[node]);
        let back = |&node: &usize| Some(predecessor[node]).filter(|&node| node != start);
        let mut names: Vec<_> = std::iter::successors(Some(start), back)
            .filter_map(|node| Some(format!("`{}`", jobs.get(node)?.name)))
            .collect();
        names.reverse();
        let cause = format!("jobs form a cycle: {} before {}", names.join(" before "), names[0]);
        SimError::new(ErrorKind::Order, cause).help("remove one of these `before`s or `after`s")
    }
}

fn check_phases(first: &JobSpec, second: &JobSpec) -> SimResult {
    if first.phase <= second.phase {
        return Ok(());
    }
    let cause = format!(
        "job `{}` is declared before `{}`, but its phase {:?} comes after {:?}",
        first.name, second.name, first.phase, second.phase
    );
    Err(SimError::new(ErrorKind::Order, cause).help("change a phase, or remove the declaration"))
}

fn unknown_label(job: &JobSpec, label: InternedSystemSet) -> SimError {
    let label = format!("{label:?}");
    let label = ShortName(label.trim_start_matches("SystemTypeSet:"));
    let cause = format!("job `{}` refers to the label `{label}`, which no job carries", job.name);
    SimError::new(ErrorKind::Order, cause)
        .help("add that function as a job, or put a job in that set with `.in_set(..)`")
}
