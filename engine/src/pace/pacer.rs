//! Decides when the next tick may begin.

use std::sync::Arc;
use std::time::Duration;

use super::control::Orders;
use super::{Activity, Control, Input, WallClock};
use crate::error::{ErrorKind, SimError, SimResult};
use crate::time::nanos;
use crate::{Histogram, SimPlugin, SimTime, ns};

/// How a run follows the wall clock. Each tick aims at an absolute time, so errors never add up,
/// and no tick is ever skipped.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pace {
    /// Virtual seconds for each second on the wall.
    pub speed: f64,
    /// What to do when a tick's time has already passed.
    pub when_late: WhenLate,
}

impl Pace {
    /// This many times real time, catching up when late.
    pub fn speed(speed: f64) -> Self {
        Self { speed, when_late: WhenLate::CatchUp }
    }

    /// Sets the policy for being late.
    pub fn when_late(self, when_late: WhenLate) -> Self {
        Self { when_late, ..self }
    }
}

/// What a paced run does when it falls behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenLate {
    /// Runs flat out until it is on time again.
    CatchUp,
    /// Moves all later ticks back by the time that it lost.
    Slip,
    /// Catches up if it is at most this late, and otherwise ends with an error.
    Fail(Duration),
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub(crate) enum Progress {
    Done,
    Interrupted,
}

pub(crate) enum Gate {
    Open,
    /// Something may have become due sooner.
    Woken,
    Interrupted,
}

pub(crate) struct Pacer {
    pub control: Control,
    pub lateness_us: Histogram,
    /// Whether the next run continues the last, with no new start on the wall clock.
    pub keeps_aim: bool,
    clock: Arc<dyn WallClock>,
    orders: Orders,
    /// A time on the wall, and the virtual time that belongs to it.
    anchor: (Duration, SimTime),
    /// The time that the run last waited for, which the wall clock cannot carry it beyond.
    target: SimTime,
    /// Whether the last wait ended because something woke it, and not for work that took time.
    was_waiting: bool,
    /// One site of several, which leaves orders and pacing to their common pacer.
    is_conducted: bool,
    is_on_own_thread: bool,
}

impl Pacer {
    pub fn new(plugin: &SimPlugin, is_conducted: bool) -> Self {
        let control = plugin.control.clone().unwrap_or_else(Control::new);
        if plugin.pace.is_some() && !is_conducted {
            control.set_pace(plugin.pace);
        }
        Self {
            control,
            lateness_us: Histogram::default(),
            keeps_aim: false,
            clock: plugin.clock.clone(),
            orders: Orders::default(),
            anchor: (Duration::ZERO, SimTime::ZERO),
            target: SimTime::ZERO,
            was_waiting: false,
            is_conducted,
            is_on_own_thread: plugin.is_on_own_thread,
        }
    }

    /// Whether the next tick has to ask before it begins.
    #[inline]
    pub fn is_engaged(&self) -> bool {
        self.is_paced() | self.orders.is_paused | (!self.is_conducted && self.control.has_news())
    }

    /// Sites leave this to their common pacer, or their threads would contend over it.
    #[inline]
    pub fn show_time(&self, now: SimTime) {
        if !self.is_conducted {
            self.control.set_now(now);
        }
    }

    #[inline]
    pub fn is_paced(&self) -> bool {
        self.orders.pace.is_some()
    }

    /// Whether the simulation's thread must leave every compute to the workers.
    #[inline]
    pub fn must_stay_responsive(&self) -> bool {
        self.is_paced() | self.is_on_own_thread
    }

    pub fn begin(&mut self, now: SimTime) {
        if !std::mem::take(&mut self.keeps_aim) {
            (self.anchor, self.target, self.was_waiting) = ((self.clock.now(), now), now, false);
        }
        self.control.set_activity(Activity::Running);
    }

    pub fn end(&mut self, was_interrupted: bool) {
        if was_interrupted {
            self.control.clear_stop();
        } else if self.control.is_stop_requested() {
            // It came too late for this run, and its news may have been taken.
            self.control.announce();
        }
        self.control.set_activity(Activity::AtRest);
    }

    /// Takes note of new orders, and returns the new input.
    pub fn take_news(&mut self, now: SimTime) -> SimResult<Vec<Input>> {
        if self.is_conducted || !self.control.take_news() {
            return Ok(Vec::new());
        }
        let orders = self.control.orders();
        if let Some(Pace { speed, .. }) =
            orders.pace.filter(|it| !(it.speed.is_finite() && it.speed > 0.0))
        {
            return Err(SimError::setup(format!("the run is paced at the speed {speed}"))
                .help("give it a finite speed above zero"));
        }
        if (orders.pace, orders.is_paused) != (self.orders.pace, self.orders.is_paused) {
            self.anchor = (self.clock.now(), self.position(now).min(self.target).max(now));
            self.control.set_activity(Activity::Running);
        }
        self.orders = orders;
        Ok(self.control.take_inputs())
    }

    /// The virtual time that the wall clock has reached.
    pub fn position(&self, now: SimTime) -> SimTime {
        let (wall, time) = self.anchor;
        match self.orders.pace {
            None => now,
            Some(_) if self.orders.is_paused => time.max(now),
            Some(pace) => {
                time.plus((nanos(self.clock.now().saturating_sub(wall)) as f64 * pace.speed) as u64)
            }
        }
    }

    /// Waits until the run may go on to `target`, which is a tick or only a point on the way.
    pub fn wait(&mut self, target: SimTime, is_tick: bool) -> SimResult<Gate> {
        if self.is_conducted {
            return Ok(Gate::Open);
        }
        if self.control.is_stop_requested() {
            return Ok(Gate::Interrupted);
        }
        self.target = target;
        if self.orders.is_paused && self.orders.steps > 0 && target < SimTime::NEVER {
            if is_tick {
                self.control.order(|orders| orders.steps = orders.steps.saturating_sub(1));
                self.control.set_activity(Activity::Running);
            }
            return Ok(Gate::Open);
        }
        match self.orders.pace {
            _ if self.orders.is_paused => self.control.set_activity(Activity::Paused),
            _ if target == SimTime::NEVER => {}
            Some(pace) => return self.wait_for_wall(pace, target, is_tick),
            None => return Ok(Gate::Open),
        }
        self.control.doze(Duration::MAX);
        Ok(Gate::Woken)
    }

    fn wait_for_wall(&mut self, pace: Pace, target: SimTime, is_tick: bool) -> SimResult<Gate> {
        let (wall, time) = self.anchor;
        let deadline = wall + ns((nanos(target - time) as f64 / pace.speed).ceil() as u64);
        let Some(lateness) = self.clock.now().checked_sub(deadline) else {
            self.clock.wait_until(deadline, &|span| self.control.doze(span));
            self.was_waiting = true;
            return Ok(Gate::Woken);
        };
        let was_waiting = std::mem::take(&mut self.was_waiting);
        if !is_tick {
            return Ok(Gate::Open);
        }
        self.lateness_us.record(nanos(lateness) as f64 / 1e3);
        match pace.when_late {
            // Slipping by the moment that waking takes would be drift.
            WhenLate::Slip if !was_waiting => self.anchor.0 += lateness,
            WhenLate::Fail(tolerance) if lateness > tolerance => {
                let cause = format!("the run is {lateness:?} late, and may be {tolerance:?}");
                let help = "lower the speed, raise the tolerance, or let it catch up or slip";
                return Err(SimError::new(ErrorKind::Late, cause).help(help).at(target));
            }
            _ => {}
        }
        Ok(Gate::Open)
    }
}

impl Drop for Pacer {
    fn drop(&mut self) {
        self.control.close();
    }
}
