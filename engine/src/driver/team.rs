//! Runs independent jobs side by side, where they are long enough for that to pay.
//!
//! A *team* is some jobs that are next in the order, have no order or conflict among them, and
//! affect nothing but the data that they declare. So the result is that of running them in turn.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;
use bevy_ecs::system::RunSystemError;

use super::Engine;
use crate::error::SimResult;
use crate::job::{Body, Enlisted};

/// A firing that takes this long is worth waking a worker for.
const LONG: Duration = Duration::from_micros(100);
/// A job counts as long after this many long firings in a row, since one may be the host's doing.
const LONG_FIRINGS: u8 = 3;
/// A short job is timed this rarely. A prime, so as not to keep step with the model.
const TIMING_INTERVAL: u64 = 251;
/// Each member is compared with each other one.
const MAX_MEMBERS: usize = 32;

struct Member<'a> {
    rank: usize,
    job: &'a mut Enlisted,
    outcome: std::thread::Result<Result<(), RunSystemError>>,
}

impl Enlisted {
    fn is_long(&self) -> bool {
        self.long_firings >= LONG_FIRINGS
    }

    fn note_time(&mut self, time: Duration) {
        (self.long_firings, self.timed_from) = match time >= LONG {
            true => (self.long_firings.saturating_add(1), 0),
            false => (0, self.firings + TIMING_INTERVAL),
        };
    }
}

impl Engine {
    /// Fires a job that can be in a team, and the rest of its team if it has one.
    #[inline(never)]
    pub(super) fn fire_timed(&mut self, rank: usize, world: &mut World) -> SimResult {
        if let Some(team) = self.recruit(rank) {
            return self.fire_team(&team, world);
        }
        let began = Instant::now();
        self.fire(rank, world)?;
        self.roster.jobs[rank].note_time(began.elapsed());
        Ok(())
    }

    /// The ranks of a team that begins and ends with a long job. They are no longer ready.
    fn recruit(&mut self, first: usize) -> Option<Vec<usize>> {
        let (jobs, order, ready) = (&self.roster.jobs, &self.core.order, &mut self.core.ready);
        let mut team = jobs[first].is_long().then(|| vec![first])?;
        while let Some(next) = ready.pop_through(order.phase(first)) {
            let is_independent = |&member: &usize| {
                !order.is_declared(member, next)
                    && jobs[member].details.access.is_compatible(&jobs[next].details.access)
            };
            if team.len() == MAX_MEMBERS
                || !jobs[next].can_team()
                || !team.iter().all(is_independent)
            {
                ready.insert(next);
                break;
            }
            team.push(next);
        }
        while let Some(short) = team.pop_if(|rank| !jobs[*rank].is_long()) {
            ready.insert(short);
        }
        (team.len() > 1).then_some(team)
    }

    #[expect(unsafe_code, reason = "Bevy has no safe way to lend one world to two systems")]
    fn fire_team(&mut self, team: &[usize], world: &mut World) -> SimResult {
        let (mut rest, mut members) = (self.roster.jobs.iter_mut().enumerate(), Vec::new());
        for (index, &rank) in team.iter().enumerate() {
            let skipped = rank - index.checked_sub(1).map_or(0, |before| team[before] + 1);
            let (rank, job) = rest.nth(skipped).expect("the ranks rise");
            job.begin_firing(self.core.now);
            members.push(Member { rank, job, outcome: Ok(Ok(())) });
        }
        let shared = world.as_unsafe_world_cell();
        self.core.bridge.settings.threads.share(&mut members, |Member { job, outcome, .. }| {
            let Body::System { system, .. } = &mut job.body else { unreachable!("it can team") };
            let began = Instant::now();
            // SAFETY: the world is borrowed exclusively, and is the systems' own. Their accesses
            // are compatible, and `can_team` holds for none that is exclusive or not `Send`.
            *outcome = catch_unwind(AssertUnwindSafe(|| unsafe { system.run_unsafe((), shared) }));
            job.note_time(began.elapsed());
        });

        let outcomes: Vec<_> = members.into_iter().map(|it| (it.rank, it.outcome)).collect();
        for (rank, outcome) in outcomes {
            self.running = Some(rank);
            match outcome.unwrap_or_else(|panic| resume_unwind(panic)) {
                Ok(()) => self.roster.jobs[rank].count_firing(&mut self.core)?,
                Err(error) => self.tolerate_skip(rank, error)?,
            }
        }
        self.run_errands(world)
    }
}
