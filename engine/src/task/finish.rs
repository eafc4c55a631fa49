//! How runs end: by their commit, or at their deadline.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;

use super::context::Finished;
use super::table::{Run, RunId, Step};
use super::{Ending, RunFate, WhenBusy};
use crate::Address;
use crate::driver::Engine;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::mail::Envelope;
use crate::time::Stage;

impl Engine {
    pub(crate) fn commit_results(&mut self, world: &mut World) -> SimResult {
        self.list_due(Stage::Commit, |run| {
            if let Step::Computed { commit_at, .. } = &mut run.step {
                *commit_at = None;
            }
        });
        while let Some((_, run)) = self.tasks.due.pop() {
            // An earlier commit may have despawned its owner.
            if self.tasks.is_open(run) {
                self.commit(run.slot, world)?;
            }
        }
        Ok(())
    }

    pub(crate) fn expire_deadlines(&mut self) {
        self.list_due(Stage::Deadline, |run| run.deadline = None);
        while let Some((_, run)) = self.tasks.due.pop() {
            self.end_run(run.slot, Ending::Missed);
        }
    }

    /// Lists the runs that are due for a stage, with the first to end at the back.
    fn list_due(&mut self, stage: Stage, unschedule: fn(&mut Run)) {
        self.core.agenda.take(stage, &mut self.events);
        let due = self.events.iter().rev().map(|event| {
            let slot = event.slot as usize;
            let run = &mut self.tasks.runs[slot];
            unschedule(run);
            let order = (run.started, self.tasks.list[run.task].name_rank, run.owner, run.number);
            (order, RunId { serial: run.serial, slot })
        });
        self.tasks.due.extend(due);
        self.tasks.due.sort_unstable_by_key(|&(order, _)| Reverse(order));
    }

    fn commit(&mut self, slot: usize, world: &mut World) -> SimResult {
        let Run { task: index, owner, number, started, .. } = self.tasks.runs[slot];
        let task = &mut self.tasks.list[index];
        let record = task.owners.get_mut(&owner).expect("a run has an owner");
        let is_superseded = task.blueprint.when_busy != WhenBusy::Serve
            && record.in_force.is_some_and(|(newer, _)| newer > number);
        let replaced =
            if is_superseded { None } else { record.in_force.replace((number, started)) };
        let fate = if is_superseded { RunFate::Superseded } else { RunFate::Committed };
        let Run { entity, step, .. } = self.tasks.close(slot, fate, &mut self.core);
        let Step::Computed { outcome, .. } = step else {
            unreachable!("only a result is scheduled")
        };
        let (task, now) = (&mut self.tasks.list[index], self.core.now);
        let result = outcome.result.map_err(|panic| {
            let whose =
                owner.agent().map_or("the site".to_owned(), |agent| format!("agent {agent}"));
            let name = &task.stats.name;
            let cause =
                format!("task `{name}` of {whose}, started at {started}, panicked: {panic}");
            SimError::new(ErrorKind::Failed, cause)
        })?;
        task.stats.latency_ms.record_millis(now - started);

        if is_superseded {
            task.stats.superseded += 1;
            self.move_on(index, owner, entity, true);
            return Ok(());
        }
        if let Some((_, gathered)) = replaced {
            task.stats.age_ms.record_millis(now - gathered);
        }
        task.stats.committed += 1;

        let rank = task.rank;
        self.running = Some(rank);
        if let (Some((_, write_back)), Some(kept)) = (task.blueprint.keep, outcome.baggage.kept) {
            write_back(world, entity, kept);
        }
        let mail = outcome.baggage.mail;
        match &mut task.blueprint.commit {
            None => (task.blueprint.insert)(world, entity, result),
            Some(commit) => commit
                .run(Finished { result, owner: owner.agent(), entity, started, mail }, world)
                .or_else(|error| self.tolerate_skip(rank, error))?,
        }
        self.running = None;
        self.announce(index, owner, number, Ending::Committed);
        self.move_on(index, owner, entity, true);
        self.run_errands(world)?;
        self.collect_mail(rank, None, world)
    }

    /// Ends a run that has no result.
    pub(super) fn end_run(&mut self, slot: usize, ending: Ending) {
        let fate = if ending == Ending::Missed { RunFate::Missed } else { RunFate::Declined };
        let Run { task, owner, entity, number, .. } = self.tasks.close(slot, fate, &mut self.core);
        let stats = &mut self.tasks.list[task].stats;
        *if ending == Ending::Missed { &mut stats.missed } else { &mut stats.declined } += 1;
        self.announce(task, owner, number, ending);
        self.move_on(task, owner, entity, ending == Ending::Missed);
    }

    pub(super) fn announce(&mut self, task: usize, owner: Address, number: u64, ending: Ending) {
        let task = &self.tasks.list[task];
        if !self.post.has_had_reader(task.endings) {
            return;
        }
        let mut envelope = Envelope::notice(owner, number, self.core.now);
        if owner.agent().is_none() {
            envelope.to = Address::EVERYONE;
        }
        (task.blueprint.announce)(&mut self.post, task.endings, envelope, ending);
    }

    /// Lines up what follows an owner's run: the one queued behind it, or an asap task's next.
    fn move_on(&mut self, index: usize, address: Address, entity: Entity, may_repeat: bool) {
        let task = &mut self.tasks.list[index];
        let repeats = may_repeat && task.blueprint.is_asap;
        if task.blueprint.when_busy == WhenBusy::Queue
            && let Some(owner) = task.owners.get_mut(&address).filter(|it| it.active.is_empty())
            && let Some(slot) = owner.queued.take()
        {
            owner.active.push(slot as u32);
            task.released.push(RunId { serial: self.tasks.runs[slot].serial, slot });
        } else if repeats {
            task.idle.push((address, entity));
        } else {
            return;
        }
        self.tasks.mark_pending(index);
    }
}
