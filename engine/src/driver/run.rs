//! A run: from tick to tick until the end, waiting for computes and the wall clock on the way.

use std::panic::{AssertUnwindSafe, catch_unwind};

use bevy_app::{FixedMainScheduleOrder, MainScheduleOrder};
use bevy_ecs::prelude::*;
use bevy_ecs::schedule::SingleThreadedExecutor;
use serde::{Deserialize, Serialize};

use super::Engine;
use crate::error::{ErrorKind, SimError, SimResult, panic_message};
use crate::pace::{Gate, Progress};
use crate::{Observation, SimTime, ms};

/// Why a run returned. After any of these the simulation can run on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stopped {
    /// It ran to the time asked for, or ran the one tick asked for.
    AtEnd,
    /// Nothing will ever be due again.
    Idle,
    /// A job asked, through [`Stop`](crate::Stop) or Bevy's `AppExit`.
    ByJob,
    /// Someone asked through a [`Control`](crate::Control).
    Interrupted,
}

/// How far a run goes.
#[derive(Clone, Copy)]
pub(crate) struct Horizon {
    /// The last instant to run, or `NEVER` to run until idle.
    pub end: SimTime,
    pub is_one_tick: bool,
}

impl Horizon {
    pub const IDLE: Self = Self { end: SimTime::NEVER, is_one_tick: false };
    pub const STEP: Self = Self { end: SimTime::NEVER, is_one_tick: true };

    pub fn until(end: SimTime, now: SimTime) -> SimResult<Self> {
        let refuse = |cause| SimError::new(ErrorKind::TimeRange, cause);
        if end == SimTime::NEVER {
            return Err(refuse("the run would end past the range of virtual time".to_owned())
                .help("keep a simulation within 584 years"));
        }
        if end < now {
            return Err(refuse(format!("the run would end at {end}, but it is already {now}"))
                .help("time cannot go back: to run for a span, use `run_for`"));
        }
        Ok(Self { end, is_one_tick: false })
    }
}

impl Engine {
    pub fn run(&mut self, world: &mut World, horizon: Horizon) -> SimResult<Stopped> {
        if self.core.bridge.settings.site_count > 1 {
            return Err(SimError::setup("one site of several cannot run alone")
                .help("run the `Simulation`"));
        }
        self.prepare(world)?;
        self.pacer.begin(self.core.now);
        let stopped = self.guarded(|engine| engine.advance(world, horizon));
        self.pacer.end(stopped == Ok(Stopped::Interrupted));
        let rested = self.rest(world);
        stopped.and_then(|stopped| rested.map(|()| stopped))
    }

    /// Does whatever is still needed before a tick can run.
    pub fn prepare(&mut self, world: &mut World) -> SimResult {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        let prepared = self.catching_panics(|engine| {
            if !std::mem::replace(&mut engine.has_started, true) {
                keep_schedules_serial(world);
                run_startup(world);
                engine.run_errands(world)?;
            }
            if engine.roster.is_stale {
                keep_schedules_serial(world);
                engine.settle_roster(world)?;
                engine.run_errands(world)?;
            }
            engine.state.end_set_up(engine.core.bridge.directory.borrow().births);
            engine.check_schedules(world)
        });
        prepared.map_err(|error| self.fail(error))
    }

    /// Leaves the world as the program should see it between runs.
    pub fn rest(&mut self, world: &mut World) -> SimResult {
        self.post.tidy(&mut self.core, world);
        self.core.observe(&Observation::RunEnded).map_err(|error| self.fail(error))
    }

    /// Turns a panic into an error, and stamps any error with the time.
    pub fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> SimResult<T>) -> SimResult<T> {
        self.catching_panics(work).map_err(|error| self.fail(error.at(self.core.now)))
    }

    pub fn catching_panics<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> SimResult<T>,
    ) -> SimResult<T> {
        catch_unwind(AssertUnwindSafe(|| work(self))).unwrap_or_else(|panic| {
            let job = self.running.map(|rank| &self.roster.jobs[rank].details.spec.name);
            let culprit = job.map_or("a system".to_owned(), |name| format!("job `{name}`"));
            let cause = format!("{culprit} panicked: {}", panic_message(&*panic));
            Err(SimError::new(ErrorKind::Failed, cause))
        })
    }

    pub fn advance(&mut self, world: &mut World, horizon: Horizon) -> SimResult<Stopped> {
        loop {
            let mut next = self.next_due();
            if self.pacer.is_engaged() || self.tasks.earliest_bound() <= next.min(horizon.end) {
                if self.wait_for_next(horizon.end, world)? == Progress::Interrupted {
                    return Ok(Stopped::Interrupted);
                }
                next = self.next_due();
            }
            if next > horizon.end {
                self.move_to(horizon.end);
                self.core.agenda.advance_to(horizon.end);
                self.offer_look(horizon.end.plus(1), world)?;
                return Ok(Stopped::AtEnd);
            }
            if next == SimTime::NEVER {
                return Ok(Stopped::Idle);
            }
            self.offer_look(next, world)?;
            // A cancelled event can still come up, which is no tick that a user could see.
            let is_last = horizon.is_one_tick && self.is_anything_due_at(next);
            self.tick(next, world)?;
            if self.core.stop_requested {
                self.core.stop_requested = false;
                return Ok(Stopped::ByJob);
            }
            if is_last {
                return Ok(Stopped::AtEnd);
            }
        }
    }

    /// The next tick, leaving out the computes whose end is not settled yet.
    #[inline]
    pub fn next_due(&self) -> SimTime {
        if self.has_work_now() {
            return self.core.grid.round_up(self.core.now).min(self.next_scheduled());
        }
        self.next_scheduled()
    }

    #[inline]
    fn next_scheduled(&self) -> SimTime {
        self.roster.periodic.next_due().min(self.core.agenda.next_due())
    }

    fn is_anything_due_at(&mut self, next: SimTime) -> bool {
        self.core.agenda.advance_to(next);
        self.core.agenda.drop_cancelled_present();
        self.has_work_now() || self.roster.periodic.next_due() == next
    }

    /// Returns once the next tick, or the end, is certain and its time on the wall has come.
    fn wait_for_next(&mut self, end: SimTime, world: &mut World) -> SimResult<Progress> {
        loop {
            self.admit_from_outside(end)?;
            self.offer_look(self.core.now, world)?;
            let (due, bound) = (self.next_due(), self.tasks.earliest_bound());
            let next = due.min(end);
            let is_certain = bound > next || bound == SimTime::NEVER;
            if next.min(bound) == SimTime::NEVER && !self.tasks.has_live_runs() {
                return Ok(Progress::Done);
            }
            match self.pacer.wait(next.min(bound), is_certain && due <= end)? {
                Gate::Interrupted => return Ok(Progress::Interrupted),
                Gate::Woken => continue,
                Gate::Open if is_certain => return Ok(Progress::Done),
                Gate::Open => {}
            }
            // A paced run looks up from waiting now and then, for input from outside.
            let through = if self.pacer.is_paced() { next.min(bound + ms(1)) } else { next };
            if self.settle_tasks(through) == Progress::Interrupted {
                return Ok(Progress::Interrupted);
            }
        }
    }

    fn admit_from_outside(&mut self, end: SimTime) -> SimResult {
        let inputs = self.pacer.take_news(self.core.now)?;
        if inputs.is_empty() && !self.tasks.has_live_runs() {
            return Ok(());
        }
        let stamp =
            self.stamp_for(self.pacer.position(self.core.now).min(self.next_due()).min(end));
        self.land_live_runs(stamp);
        inputs.into_iter().for_each(|input| self.admit(input, stamp));
        Ok(())
    }

    /// The time for something from outside. It is after now, so that the stamp alone says where
    /// in a replay the thing belongs.
    pub fn stamp_for(&self, position: SimTime) -> SimTime {
        self.core.grid.round_up(position.max(self.core.now.plus(1)))
    }

    /// Refuses systems in `Update` and its kin that no job would ever run.
    fn check_schedules(&self, world: &World) -> SimResult {
        let Some(schedules) = world.get_resource::<Schedules>() else { return Ok(()) };
        let frame = world.get_resource::<MainScheduleOrder>().map(|order| &order.labels);
        let fixed = world.get_resource::<FixedMainScheduleOrder>().map(|order| &order.labels);
        let labels = frame.into_iter().chain(fixed).flatten();
        for &label in labels.filter(|label| !self.roster.mounted.contains(label)) {
            let systems = schedules.get(label).into_iter().flat_map(|s| s.graph().systems.iter());
            let mut names = systems.map(|(_, system, _)| system.name());
            // Bevy's own upkeep, which the engine does itself.
            if let Some(name) = names.find(|name| !name.starts_with("bevy_ecs::")) {
                let cause = format!("`{}` is in `{label:?}`, which has no rate", name.shortname());
                return Err(SimError::new(ErrorKind::Order, cause).help(format!(
                    "add it as a job, or add `app.add_job(mount({label:?}).every(..))`"
                )));
            }
        }
        Ok(())
    }
}

/// Any crate in a build can turn on Bevy's threads. Systems would then race for agents' ids.
fn keep_schedules_serial(world: &mut World) {
    let Some(mut schedules) = world.get_resource_mut::<Schedules>() else { return };
    for (_, schedule) in schedules.iter_mut() {
        schedule.set_executor(SingleThreadedExecutor::new());
    }
}

fn run_startup(world: &mut World) {
    let order = world.get_resource::<MainScheduleOrder>();
    for label in order.map(|order| order.startup_labels.clone()).unwrap_or_default() {
        // A startup schedule exists only once something has been added to it.
        let _ = world.try_run_schedule(label);
    }
}
