//! One tick.
//!
//! 1. `Physics` jobs bring the world up to now.
//! 2. Results commit, deadlines expire, mail is delivered, timeouts expire, timers ring, and
//!    scripts resume.
//! 3. `Sense`, `Decide` and `Act` jobs run. A task gathers at its own place among them.
//! 4. Processors give free cores to waiting tasks.
//! 5. Steps 2 to 4, a *round*, repeat while they leave anything due at this instant.
//! 6. `Record` jobs see the final state.

use bevy_ecs::prelude::*;
use bevy_ecs::system::RunSystemError;

use super::Engine;
use crate::error::{ErrorKind, SimError, SimResult, quoted};
use crate::job::Body;
use crate::time::Stage;
use crate::{Phase, SimTime};

/// How many of the last rounds are searched for the jobs and mail of an endless loop.
const ROUNDS_BLAMED: u16 = 64;

impl Engine {
    #[inline]
    pub(super) fn tick(&mut self, now: SimTime, world: &mut World) -> SimResult {
        self.move_to(now);
        if self.core.agenda.has_preview() {
            self.post.preview(&mut self.core, world);
        }
        self.core.agenda.advance_to(now);
        self.roster.periodic.fire(now, self.core.grid, &mut self.core.ready);
        self.run_jobs_through(Phase::Physics, world)?;
        self.run_round(world)?;
        if self.has_work_now() {
            self.run_further_rounds(world)?;
        }
        self.run_jobs_through(Phase::Record, world)?;
        self.core.stop_requested |= self.exits.has_new(world);
        self.keep_up(world);
        Ok(())
    }

    #[inline]
    pub fn move_to(&mut self, now: SimTime) {
        if now != self.core.now {
            (self.core.now, self.core.round) = (now, 1);
            self.core.bridge.set_now(now);
            self.pacer.show_time(now);
        }
    }

    /// Whether a round at this instant would have anything to do.
    #[inline]
    pub(super) fn has_work_now(&self) -> bool {
        self.core.agenda.has_present()
            | self.post.is_holding()
            | self.tasks.has_work()
            | !self.core.unstarted_scripts.is_empty()
            | !self.core.woken_scripts.is_empty()
    }

    #[inline(always)]
    fn run_round(&mut self, world: &mut World) -> SimResult {
        if self.has_work_now() {
            self.land_what_is_due(world)?;
        }
        self.run_jobs_through(Phase::Act, world)?;
        if self.tasks.is_in_use() {
            self.hand_out_cores(world)?;
            // A result with no latency belongs to this tick, so nothing interrupts this wait.
            let _ = self.settle_tasks(self.core.now);
        }
        self.core.round = self.core.round.saturating_add(1);
        Ok(())
    }

    fn land_what_is_due(&mut self, world: &mut World) -> SimResult {
        if self.core.agenda.is_due(Stage::Commit) {
            self.commit_results(world)?;
        }
        if self.core.agenda.is_due(Stage::Deadline) {
            self.expire_deadlines();
        }
        if !self.core.unstarted_scripts.is_empty() {
            // Before the mail, so that a script that opens with `recv` misses none.
            self.start_scripts(world)?;
        }
        self.post.deliver_due(&mut self.events, &mut self.core, world)?;
        if self.core.agenda.is_due(Stage::Timeout) {
            self.post.expire_timeouts(&mut self.events, &mut self.core, world)?;
        }
        if self.core.agenda.is_due(Stage::Timer) {
            self.ring_timers(world)?;
        }
        if self.core.agenda.is_due(Stage::Sleep) || !self.core.woken_scripts.is_empty() {
            self.resume_scripts(world)?;
        }
        self.tasks.mark_ready(&mut self.core.ready);
        self.run_errands(world)
    }

    fn run_further_rounds(&mut self, world: &mut World) -> SimResult {
        let limit = self.core.bridge.settings.max_rounds;
        let mut tallies = None;
        for round in 1..limit {
            if round >= limit.saturating_sub(ROUNDS_BLAMED).max(limit / 2) && tallies.is_none() {
                tallies = Some(self.tallies().map(|(_, tally)| tally).collect::<Vec<_>>());
            }
            self.run_round(world)?;
            if !self.has_work_now() {
                return Ok(());
            }
        }
        let before = tallies.into_iter().flatten().chain(std::iter::repeat(0));
        let busy = self.tallies().zip(before).filter(|((_, now), before)| now != before);
        let (jobs, mail): (Vec<_>, Vec<_>) = busy.map(|((part, _), _)| part).partition(|p| p.0);
        let list = |parts: Vec<(bool, &str)>| match parts.is_empty() {
            true => "none".to_owned(),
            false => quoted(parts.into_iter().map(|(_, name)| name)),
        };
        let cause = format!(
            "time stands still after {limit} rounds; jobs in the loop: {}; mail in the loop: {}",
            list(jobs),
            list(mail)
        );
        Err(SimError::new(ErrorKind::EndlessRounds, cause).help(
            "give one message, task or sleep in the loop a delay; if the exchange does end, \
             raise `SimPlugin::max_rounds`",
        ))
    }

    /// Whether it is a job, its name, and how often it has fired or been delivered.
    fn tallies(&self) -> impl Iterator<Item = ((bool, &str), u64)> {
        let jobs =
            self.roster.jobs.iter().map(|job| ((true, &*job.details.spec.name), job.firings));
        jobs.chain(self.post.deliveries().map(|(name, count)| ((false, name), count)))
    }

    #[inline(always)]
    fn run_jobs_through(&mut self, last: Phase, world: &mut World) -> SimResult {
        while let Some(rank) = self.core.ready.pop_through(last) {
            self.running = Some(rank);
            match &self.roster.jobs[rank] {
                job if job.firings < job.timed_from => self.fire(rank, world)?,
                _ => self.fire_timed(rank, world)?,
            }
            self.running = None;
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn fire(&mut self, rank: usize, world: &mut World) -> SimResult {
        let job = &mut self.roster.jobs[rank];
        job.begin_firing(self.core.now);
        let may_run = !job.has_conditions || self.check_conditions(rank, world)?;
        let job = &mut self.roster.jobs[rank];
        match &mut job.body {
            Body::Task(task) => {
                let task = *task;
                return self.fire_task(task, may_run, world);
            }
            Body::System { .. } if !may_run => return Ok(()),
            Body::System { system, has_deferred } => {
                if let Err(error) = system.run_without_applying_deferred((), world) {
                    return self.tolerate_skip(rank, error);
                }
                if *has_deferred {
                    system.apply_deferred(world);
                }
            }
        }
        job.count_firing(&mut self.core)?;
        let has_outboxes = !job.outboxes.is_empty();
        self.run_errands(world)?;
        if has_outboxes {
            self.collect_mail(rank, Some(rank), world)?;
        }
        Ok(())
    }

    /// Posts what the job has sent. Zero-delay mail reaches the readers that are declared after
    /// `sender` at once.
    pub fn collect_mail(
        &mut self,
        rank: usize,
        sender: Option<usize>,
        world: &mut World,
    ) -> SimResult {
        let mut outboxes = self.roster.jobs[rank].outboxes.iter();
        outboxes
            .try_for_each(|outbox| outbox.collect(sender, &mut self.post, &mut self.core, world))
    }

    fn check_conditions(&mut self, rank: usize, world: &World) -> SimResult<bool> {
        // Every condition runs, as in Bevy, so that each keeps its own state up to date.
        let mut all_hold = true;
        for index in 0..self.roster.jobs[rank].details.spec.conditions.len() {
            let condition = &mut self.roster.jobs[rank].details.spec.conditions[index];
            all_hold &= match condition.run_readonly((), world) {
                Ok(holds) => holds,
                Err(error) => self.tolerate_skip(rank, error).map(|()| false)?,
            };
        }
        Ok(all_hold)
    }

    /// A parameter such as `Single` may skip a firing. Any other error ends the run.
    #[cold]
    pub fn tolerate_skip(&self, rank: usize, error: RunSystemError) -> SimResult {
        let RunSystemError::Failed(error) = error else { return Ok(()) };
        let name = &self.roster.jobs[rank].details.spec.name;
        let cause = format!("job `{name}` failed: {}", error.to_string().trim_end());
        // The tick is half done, so whatever its kind, the error must be one that is kept.
        let own = error.downcast_ref::<SimError>().filter(|own| !own.can_go_on());
        Err(SimError::new(own.map_or(ErrorKind::Failed, SimError::kind), cause))
    }
}
