//! From a trigger to a compute that is under way.

use std::cmp::Reverse;
use std::time::{Duration, Instant};

use bevy_ecs::prelude::*;

use super::compute::{Compute, Signals, Work, perform};
use super::context::{Baggage, Briefing, Erased};
use super::declare::{Gather, Placement};
use super::latency::{Meter, Reading};
use super::processor::Ticket;
use super::table::{Run, RunId, Step};
use super::{Ending, RunFate, WhenBusy};
use crate::driver::Engine;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::naming::key_of;
use crate::threads::WAKE_COST;
use crate::time::{Event, Stage, nanos};
use crate::{Address, Observation, Random, SimTime};

/// Handing a compute to a worker costs about this much, so a cheaper one runs on the spot. So do
/// computes that would all be done before a worker could wake up.
const HANDOVER_COST: Duration = Duration::from_micros(2);
/// A worker that is handed less than this at a time loses more by missing the loops of the jobs.
const LEAST_BATCH: Duration = Duration::from_micros(8);
/// Reading the clock costs as much as the cheapest computes, so only one in this many is timed.
const TIMING_INTERVAL: u64 = 17;

/// Lists that are kept for their memory. Freeing a long one also makes the allocator tidy up, which
/// slows the small allocations that follow.
#[derive(Default)]
pub(super) struct Buffers {
    triggers: Vec<Trigger>,
    batch: Vec<(Entity, Option<Work>)>,
}

struct Trigger {
    owner: Address,
    entity: Entity,
    mail: Option<Erased>,
    /// An asap task's own prompt, which means nothing to an owner that is busy.
    is_prompt: bool,
}

impl Engine {
    /// What a task does at its place in the order.
    pub(crate) fn fire_task(&mut self, task: usize, may_run: bool, world: &mut World) -> SimResult {
        let mut starting = std::mem::take(&mut self.tasks.list[task].released);
        let mut triggers = self.take_triggers(task, world);
        for trigger in triggers.drain(..) {
            let matcher = self.tasks.list[task].matcher.as_ref();
            if may_run && matcher.is_none_or(|owners| owners.matches(trigger.entity, world)) {
                starting.extend(self.open_run(task, trigger)?);
            } else if !trigger.is_prompt {
                self.announce(task, trigger.owner, 0, Ending::Declined);
            }
        }
        self.tasks.buffers.triggers = triggers;
        starting.retain(|&run| self.tasks.is_open(run));
        match self.tasks.list[task].blueprint.placement {
            None => self.start_runs(task, &starting, 1.0, world)?,
            Some(placement) => starting
                .iter()
                .try_for_each(|run| self.wait_for_core(run.slot, self.core.now, placement))?,
        }
        if self.tasks.list[task].released.is_empty() {
            starting.clear();
            self.tasks.list[task].released = starting;
        }
        Ok(())
    }

    fn take_triggers(&mut self, task: usize, world: &World) -> Vec<Trigger> {
        let task = &mut self.tasks.list[task];
        let (now, address, is_asap) = (self.core.now, task.address, task.blueprint.is_asap);
        let group = self.roster.jobs[task.rank].details.group;
        let is_rate_due = group.is_some_and(|group| self.roster.periodic.fired_at(group) == now)
            && std::mem::replace(&mut task.rate_fired_at, now) != now;

        let prompt = |(owner, entity)| Trigger { owner, entity, mail: None, is_prompt: true };
        let mut triggers = std::mem::take(&mut self.tasks.buffers.triggers);
        triggers.extend(task.idle.drain(..).map(prompt));
        task.matcher.iter_mut().for_each(|owners| owners.refresh(world));
        let mut add = |to: Address, entity, mail: &dyn Fn() -> Option<Erased>, is_prompt| {
            let mut push =
                |owner, entity| triggers.push(Trigger { owner, entity, mail: mail(), is_prompt });
            match &mut task.matcher {
                None => push(address, Entity::PLACEHOLDER),
                Some(_) if to.agent().is_some() => push(to, entity),
                Some(owners) => {
                    owners.for_each(world, &mut |agent, entity| push(agent.into(), entity))
                }
            }
        };
        for inbox in &task.inboxes {
            inbox(&mut |to, entity, mail| add(to, entity, mail, false));
        }
        if is_rate_due | std::mem::take(&mut task.starts_for_all) {
            add(address, Entity::PLACEHOLDER, &|| None, is_asap);
        }
        // Prompts come last, so that an owner's mail is not skipped in favour of one.
        let order = |trigger: &Trigger| (trigger.owner, trigger.is_prompt);
        if !triggers.is_sorted_by_key(order) {
            triggers.sort_by_key(order);
        }
        triggers
    }

    /// Applies the policy for a busy owner. Returns the new run if it is to start now.
    fn open_run(&mut self, index: usize, trigger: Trigger) -> SimResult<Option<RunId>> {
        let Trigger { owner: address, entity, mail, is_prompt } = trigger;
        let (tasks, now) = (&mut self.tasks, self.core.now);
        let task = &mut tasks.list[index];
        let owner = task.owners.entry(address).or_default();
        let policy = (!owner.active.is_empty()).then_some(task.blueprint.when_busy);
        if policy.is_some() && is_prompt {
            return Ok(None);
        }
        task.stats.triggered += 1;
        let displaced = match policy {
            None | Some(WhenBusy::Overlap | WhenBusy::Serve) => None,
            Some(WhenBusy::Skip) => {
                task.stats.skipped += 1;
                let (task, owner, fate) = (task.address, address.agent(), RunFate::Skipped);
                let skip = Observation::Task { task, owner, triggered: now, started: None, fate };
                return self.core.observe(&skip).map(|()| None);
            }
            Some(WhenBusy::Queue) => owner.queued.inspect(|_| task.stats.skipped += 1),
            Some(WhenBusy::Restart) => {
                task.stats.restarted += 1;
                Some(owner.active[0] as usize)
            }
        };
        if tasks.runs.len() >= self.core.bridge.settings.max_runs {
            let limit = "the site's `SimPlugin::max_runs`";
            return Err(backlog_error(&task.stats.name, address, tasks.runs.len(), limit));
        }
        if owner.active.len() >= task.blueprint.max_backlog {
            let limit = "its `max_backlog`";
            return Err(backlog_error(&task.stats.name, address, owner.active.len(), limit));
        }

        let deadline = task.blueprint.deadline.map(|span| self.core.grid.round_up(now + span));
        tasks.runs_opened += 1;
        owner.runs_opened += 1;
        let slot = tasks.runs.insert(Run {
            serial: tasks.runs_opened,
            task: index,
            owner: address,
            entity,
            number: owner.runs_opened,
            triggered: now,
            started: now,
            deadline,
            processor: None,
            mail,
            step: Step::NotStarted,
        });
        let is_queued = policy == Some(WhenBusy::Queue);
        if is_queued {
            owner.queued = Some(slot)
        } else {
            owner.active.push(slot as u32)
        }
        if let Some(deadline) = deadline {
            self.core.agenda.schedule(deadline, Event::new(Stage::Deadline, slot, 0));
        }
        if let Some(displaced) = displaced {
            let fate = if is_queued { RunFate::Skipped } else { RunFate::Restarted };
            tasks.close(displaced, fate, &mut self.core);
        }
        Ok((!is_queued).then_some(RunId { serial: tasks.runs_opened, slot }))
    }

    pub(super) fn wait_for_core(
        &mut self,
        slot: usize,
        arrival: SimTime,
        placement: Placement,
    ) -> SimResult {
        let run = &mut self.tasks.runs[slot];
        let task = &self.tasks.list[run.task];
        let processor = match placement {
            Placement::Shared(processor) => processor,
            Placement::Own => run.owner.agent().expect("a site's task has no own processor"),
        };
        let ticket = Ticket {
            priority: Reverse(task.blueprint.priority),
            arrival,
            rank: task.rank,
            owner: run.owner,
            run: RunId { serial: run.serial, slot },
        };
        (run.processor, run.step) = (Some(processor), Step::WaitingForCore(ticket));
        self.tasks.processors.join(processor, ticket, &task.stats.name)
    }

    /// Step 4 of a tick.
    #[inline]
    pub(crate) fn hand_out_cores(&mut self, world: &mut World) -> SimResult {
        while let Some((run, speed)) = self.tasks.processors.next_to_start(self.core.now) {
            let task = self.tasks.runs[run.slot].task;
            self.tasks.runs[run.slot].step = Step::NotStarted;
            self.running = Some(self.tasks.list[task].rank);
            self.start_runs(task, &[run], speed, world)?;
            self.running = None;
        }
        Ok(())
    }

    /// Gathers for these runs of a task, and gets their computes under way.
    fn start_runs(
        &mut self,
        task: usize,
        runs: &[RunId],
        speed: f64,
        world: &mut World,
    ) -> SimResult {
        if runs.is_empty() {
            return Ok(());
        }
        let mut batch = std::mem::take(&mut self.tasks.buffers.batch);
        batch.extend(runs.iter().map(|run| (self.tasks.runs[run.slot].entity, None)));
        let enlisted = &mut self.tasks.list[task];
        let gathered = match &mut enlisted.blueprint.gather {
            Gather::Agents { system, .. } => system.run(&mut batch, world),
            Gather::Site(system) => batch.iter_mut().try_for_each(|(_, work)| {
                system.run((), world).map(|gathered| *work = Some(gathered))
            }),
        };
        let rank = enlisted.rank;
        // The runs that are open tell how much a worker would find to do once it is awake.
        let has_workers = self.core.bridge.settings.threads.count > 1;
        let supply = if has_workers { self.tasks.runs.len() as u32 } else { 1 };
        let is_cheap = enlisted.host_cost.is_some_and(|cost| {
            cost < HANDOVER_COST
                || cost.saturating_mul(runs.len() as u32) < LEAST_BATCH
                || cost.saturating_mul(supply) < WAKE_COST
        });
        gathered.or_else(|error| self.tolerate_skip(rank, error))?;

        let is_on_the_spot = is_cheap && !self.pacer.must_stay_responsive();
        for (&run, (_, work)) in runs.iter().zip(batch.drain(..)) {
            match work {
                Some(work) => self.launch(run, work, speed, is_on_the_spot, world)?,
                None => self.end_run(run.slot, Ending::Declined),
            }
        }
        self.tasks.buffers.batch = batch;
        self.run_errands(world)?;
        self.collect_mail(rank, None, world)
    }

    fn launch(
        &mut self,
        id: RunId,
        work: Work,
        speed: f64,
        is_on_the_spot: bool,
        world: &World,
    ) -> SimResult {
        let (now, grid, settings) = (self.core.now, self.core.grid, &self.core.bridge.settings);
        let run = &mut self.tasks.runs[id.slot];
        let task = &mut self.tasks.list[run.task];
        run.started = now;
        task.stats.started += 1;
        task.stats.wait_ms.record_millis(now - run.triggered);

        let stream = [task.address.to_bits(), run.owner.to_bits(), run.number];
        let mut meter = Meter::new(&task.latency, speed, || {
            Random::derive(
                self.core.bridge.seed(),
                [stream[0], stream[1], stream[2], const { key_of("latency") }],
            )
        });
        let mut not_before = now;
        if let Some(replay) =
            self.state.replay.as_mut().filter(|it| now <= it.until && meter.is_hosts())
        {
            meter = match replay.latencies.remove(&(task.address, run.owner.agent(), run.number)) {
                Some(latency) => Meter { reading: Reading::Known(nanos(latency)), speed: 1.0 },
                // It had not ended when the journal did.
                None => {
                    not_before = replay.until.plus(1);
                    meter.without_wall_clock()
                }
            };
        }
        let is_live = matches!(meter.reading, Reading::Live);
        if is_live && !self.pacer.is_paced() {
            let cause = format!("task `{}` has a live latency, but no wall clock", task.stats.name);
            return Err(SimError::setup(cause)
                .help("pace a simulation of one site, or use `Latency::Measured`"));
        }
        let bound = grid.round_up(now.plus(meter.nanos(0, Duration::default)).max(not_before));
        if run.deadline.is_some_and(|deadline| deadline < bound) {
            run.step = Step::Doomed;
            return Ok(());
        }
        let budget = task.blueprint.budget;
        let kept = task.blueprint.keep.map(|(copy, _)| copy(world, run.entity));
        let briefing = Briefing {
            owner: run.owner,
            started: now,
            seed: self.core.bridge.seed(),
            stream,
            budget_units: budget.map_or(u64::MAX, |it| meter.units_beyond(it).saturating_sub(1)),
            doomed_units: run.deadline.map_or(u64::MAX, |it| meter.units_beyond(it - now)),
            baggage: Baggage { mail: run.mail.take(), kept },
        };

        if is_on_the_spot {
            let is_measured = matches!(meter.reading, Reading::Measured(_));
            let began =
                (is_measured || id.serial.is_multiple_of(TIMING_INTERVAL)).then(Instant::now);
            let outcome = perform(work, briefing, &Signals::default(), began);
            self.settle_run(id.slot, outcome, meter, bound);
            return Ok(());
        }
        let compute =
            Compute::new(work, briefing, task.host_cost.is_some(), self.pacer.control.clone());
        let threads = &settings.threads;
        let workers = threads.count - usize::from(!self.pacer.must_stay_responsive());
        if workers > 0 {
            compute.hand_over(bound, workers, threads);
        }
        run.step = Step::Computing(compute, meter);
        if is_live {
            self.tasks.live.push(id)
        } else {
            self.tasks.unsettled.push(Reverse((bound, id)))
        }
        Ok(())
    }
}

#[cold]
fn backlog_error(task: &str, owner: Address, runs: usize, limit: &str) -> SimError {
    let cause = format!("task `{task}` of {owner} adds to {runs} unfinished runs, {limit}");
    SimError::new(ErrorKind::Limit, cause).help(
        "it is triggered faster than it ends: lower its rate or latency, add cores, give it a \
         deadline, or use `WhenBusy::Skip` or `Queue`",
    )
}
