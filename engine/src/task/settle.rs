//! Learning when runs end, and waiting for that only when the next tick depends on it.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::compute::Outcome;
use super::latency::{Meter, Reading};
use super::table::Step;
use crate::driver::Engine;
use crate::pace::Progress;
use crate::threads::LINGER;
use crate::time::{Event, Stage};
use crate::{JournalEntry, SimTime};

/// How often a waiting simulation looks whether a compute's work so far lets it go on.
const PROGRESS_POLL: Duration = Duration::from_micros(250);

enum Waited {
    Finished(Outcome, Meter),
    /// It is still going, and will not end before this.
    Past(SimTime),
    Interrupted,
}

impl Engine {
    /// Makes sure that no unsettled run ends by the next tick, or by `through` if that is sooner.
    #[inline]
    pub(crate) fn settle_tasks(&mut self, through: SimTime) -> Progress {
        self.settle_while(|engine| through.min(engine.next_due()))
    }

    /// Settles runs until each that is left is known to end after the limit.
    #[inline]
    fn settle_while(&mut self, limit: impl Fn(&Self) -> SimTime) -> Progress {
        while let Some(&Reverse((bound, run))) = self.tasks.unsettled.peek() {
            let limit = limit(self);
            if bound > limit {
                break;
            }
            self.tasks.unsettled.pop();
            if !self.tasks.is_open(run) {
                continue;
            }
            match self.wait_for(run.slot, limit) {
                Waited::Finished(outcome, meter) => {
                    self.settle_run(run.slot, outcome, meter, bound)
                }
                Waited::Past(bound) => self.tasks.unsettled.push(Reverse((bound, run))),
                Waited::Interrupted => {
                    self.tasks.unsettled.push(Reverse((bound, run)));
                    return Progress::Interrupted;
                }
            }
        }
        Progress::Done
    }

    fn wait_for(&self, slot: usize, limit: SimTime) -> Waited {
        let run = &self.tasks.runs[slot];
        let Step::Computing(compute, meter) = &run.step else { unreachable!("it is unsettled") };
        let (threads, control) = (&self.core.bridge.settings.threads, &self.pacer.control);
        let may_compute = !self.pacer.must_stay_responsive();
        let is_due = matches!(meter.reading, Reading::Known(_));
        let has_no_worker = threads.count == 1 || threads.is_sharing();
        let may_claim = may_compute && (is_due || compute.is_familiar || has_no_worker);
        if !may_compute && threads.count == 1 {
            // If it began before the run was paced, no worker has heard of it.
            compute.hand_over(run.started, 1, threads);
        }

        let (mut idle_since, mut notice) = (None, None);
        loop {
            if let Some(outcome) = compute.take_outcome() {
                return Waited::Finished(outcome, *meter);
            }
            let so_far =
                meter.nanos(compute.signals.units.load(Relaxed), || compute.host_time_so_far());
            let bound = self.core.grid.round_up(run.started.plus(so_far));
            if bound > limit {
                return Waited::Past(bound);
            }
            // A result that may be due now belongs to this tick, which a stop must not cut in two.
            if bound > self.core.now && control.is_stop_requested() {
                return Waited::Interrupted;
            }
            if may_claim && compute.try_run()
                || may_compute && threads.queue.run_next(|it| it.is_familiar)
            {
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < LINGER {
                std::thread::yield_now();
            } else {
                let task = &self.tasks.list[run.task].stats.name;
                notice.get_or_insert_with(|| control.waiting_for(task, run.owner.agent()));
                // Sites share a bell, and one on another thread may take the ring.
                let is_rung = is_due && self.core.bridge.settings.site_count == 1;
                control.doze(if is_rung { Duration::MAX } else { PROGRESS_POLL });
            }
        }
    }

    /// Fixes the end of a run whose compute has returned. The simulation may already have run up
    /// to `not_before`, trusting a reading of the host's clock.
    pub(super) fn settle_run(
        &mut self,
        slot: usize,
        outcome: Outcome,
        meter: Meter,
        not_before: SimTime,
    ) {
        let run = &mut self.tasks.runs[slot];
        let task = &mut self.tasks.list[run.task];
        if let Some(time) = outcome.host_time {
            task.host_cost = Some(task.host_cost.map_or(time, |cost| (cost * 3 + time) / 4));
        }
        let latency = meter.nanos(outcome.units, || outcome.host_time.unwrap_or_default());
        let end = self.core.grid.round_up(run.started.plus(latency)).max(not_before);
        if run.deadline.is_some_and(|deadline| deadline < end) {
            run.step = Step::Doomed;
        } else {
            run.step = Step::Computed { outcome, commit_at: Some(end) };
            self.core.agenda.schedule(end, Event::new(Stage::Commit, slot, 0));
        }
        if meter.is_hosts() {
            self.state.note(|| JournalEntry::Latency {
                site: self.core.site,
                task: task.stats.name.clone(),
                owner: run.owner.agent(),
                run: run.number,
                latency: end - run.started,
            });
        }
    }

    /// Waits for every compute, so that each run's result and end are known.
    pub(crate) fn settle_all_tasks(&mut self) -> Progress {
        let stamp = self.stamp_for(self.core.now);
        self.tasks.unsettled.extend(self.tasks.live.drain(..).map(|run| Reverse((stamp, run))));
        self.settle_while(|_| SimTime::NEVER)
    }

    /// Ends, at `stamp`, the live runs whose computes have returned.
    pub(crate) fn land_live_runs(&mut self, stamp: SimTime) {
        for run in std::mem::take(&mut self.tasks.live) {
            if self.tasks.is_open(run)
                && let Step::Computing(compute, meter) = &self.tasks.runs[run.slot].step
            {
                match compute.take_outcome() {
                    Some(outcome) => self.settle_run(run.slot, outcome, *meter, stamp),
                    None => self.tasks.live.push(run),
                }
            }
        }
    }
}
