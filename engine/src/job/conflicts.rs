//! Finds the jobs whose result would depend on an order that nobody declared.

use bevy_ecs::component::{ComponentId, Components};
use bevy_ecs::query::{Access, AccessConflicts};
use bevy_ecs::schedule::InternedSystemSet;
use bevy_ecs::system::SystemAccess;
use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::{JobSpec, Order, Phase};
use crate::error::{ErrorKind, SimError, SimResult, quoted};

/// A job as these checks see it.
pub(super) struct Footprint<'a> {
    pub spec: &'a JobSpec,
    pub access: &'a SystemAccess,
    /// Whether it sends mail or queues commands.
    pub acts: bool,
}

impl Footprint<'_> {
    fn combined(&self) -> Access {
        self.access.to_filtered_access_set().combined_access().clone()
    }
}

/// The earlier jobs of a phase, indexed by data and label. Comparing every pair instead takes
/// most of a second at 10,000 jobs.
#[derive(Default)]
struct Earlier {
    all: FixedBitSet,
    /// Jobs that may touch any data.
    unbounded: FixedBitSet,
    readers: HashMap<ComponentId, FixedBitSet>,
    writers: HashMap<ComponentId, FixedBitSet>,
    carriers: HashMap<InternedSystemSet, FixedBitSet>,
    commuters: HashMap<InternedSystemSet, FixedBitSet>,
}

impl Earlier {
    /// The jobs that share data with this one and do not commute with it. Then adds this one.
    fn suspects_of(&mut self, rank: usize, job: &Footprint) -> FixedBitSet {
        let access = job.combined();
        let mut suspects = self.unbounded.clone();
        if let Some((touched, written)) =
            access.reads().as_finite_set().zip(access.writes().as_finite_set())
        {
            for data in touched {
                suspects.union_with(self.writers.entry(data).or_default());
                if written.contains(data) {
                    suspects.union_with(self.readers.entry(data).or_default());
                }
            }
            let add = |index: &mut HashMap<_, FixedBitSet>, data| {
                index.entry(data).or_default().grow_and_insert(rank);
            };
            touched.iter().for_each(|data| add(&mut self.readers, data));
            written.iter().for_each(|data| add(&mut self.writers, data));
        } else {
            suspects.clone_from(&self.all);
            self.unbounded.grow_and_insert(rank);
        }
        self.all.grow_and_insert(rank);

        for &label in &job.spec.commutes_with {
            suspects.difference_with(self.carriers.entry(label).or_default());
            self.commuters.entry(label).or_default().grow_and_insert(rank);
        }
        for &label in &job.spec.labels {
            suspects.difference_with(self.commuters.entry(label).or_default());
            self.carriers.entry(label).or_default().grow_and_insert(rank);
        }
        suspects
    }
}

/// Refuses the first pair of jobs, given by rank, that conflict and have no declared order.
pub(super) fn check_pairs(jobs: &[Footprint], order: &Order, names: &Components) -> SimResult {
    let mut earlier = Earlier::default();
    for (rank, job) in jobs.iter().enumerate() {
        if rank > 0 && order.phase(rank - 1) != order.phase(rank) {
            earlier = Earlier::default();
        }
        let mut suspects = earlier.suspects_of(rank, job);
        suspects.difference_with(order.ancestors(rank));
        for other in suspects.ones().map(|other| &jobs[other]) {
            let shared = job.access.get_conflicts(other.access);
            if !shared.is_empty() {
                return Err(ambiguity(other, job, &shared, names));
            }
        }
    }
    Ok(())
}

fn ambiguity(
    a: &Footprint,
    b: &Footprint,
    shared: &AccessConflicts,
    names: &Components,
) -> SimError {
    let (first, second, phase) = (&a.spec.name, &b.spec.name, a.spec.phase);
    let clash = match shared {
        AccessConflicts::All => "may touch the same data".to_owned(),
        AccessConflicts::Individual(data) => {
            let all_write = |job: &Footprint| data.iter().all(|id| job.combined().has_write(id));
            let data: Vec<_> = data.iter().map(|id| name_of(id, names)).collect();
            let data = quoted(data.iter().map(String::as_str));
            match (all_write(a), all_write(b)) {
                (true, true) => format!("both write {data}"),
                (true, false) => format!("share {data}, which `{first}` writes,"),
                (false, true) => format!("share {data}, which `{second}` writes,"),
                (false, false) => format!("read and write {data}"),
            }
        }
    };
    let cause = format!(
        "jobs `{first}` and `{second}` {clash} in phase {phase:?}, and nothing orders them"
    );
    SimError::new(ErrorKind::Order, cause).help(format!(
        "add `.before({second})` or `.after({second})` to `{first}`, or `.commutes_with({second})` \
         if either order gives the same result; a task or a closure is named by a set, given \
         with `.in_set(..)`"
    ))
}

/// Refuses a `Record` job that could change what the other phases see, or `registered` state.
pub(super) fn check_recorders(
    jobs: &[Footprint],
    registered: &Access,
    names: &Components,
) -> SimResult {
    let (recorders, others): (Vec<_>, Vec<_>) =
        jobs.iter().partition(|job| job.spec.phase == Phase::Record);
    let mut simulated = registered.clone();
    for access in others.iter().map(|job| job.combined()) {
        // A job that may touch anything says nothing about what the simulation uses.
        access.reads().as_finite_set().into_iter().flatten().for_each(|id| simulated.add_read(id));
    }
    for job in recorders {
        let fault = match job.combined().writes().as_finite_set() {
            _ if job.acts => "sends mail or queues commands".to_owned(),
            None => "may write anything".to_owned(),
            Some(written) => match written.iter().find(|&id| simulated.has_read(id)) {
                Some(id) => format!("writes `{}`, which the simulation uses", name_of(id, names)),
                None => continue,
            },
        };
        let cause = format!("job `{}` is in phase Record, but {fault}", job.spec.name);
        return Err(SimError::new(ErrorKind::Order, cause)
            .help("Record jobs cannot change the simulation: move it to phase Act"));
    }
    Ok(())
}

fn name_of(data: ComponentId, names: &Components) -> String {
    names.get_name(data).map(|name| name.shortname().to_string()).unwrap_or_default()
}
