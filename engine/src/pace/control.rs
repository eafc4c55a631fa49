use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use flume::{Receiver, Sender};
use parking_lot::Mutex;

use super::Pace;
use crate::naming::type_name;
use crate::state::encode;
use crate::{Address, AgentId, Mail, SimError, SimTime};

/// The most input that may wait for the simulation to take it.
const MAX_WAITING_INPUT: usize = 1 << 20;

/// Watches and steers a simulation from any thread. It answers at once, however busy that is.
///
/// An order takes effect between two ticks. None of them, except input, changes the result.
#[derive(Clone)]
pub struct Control(Arc<Shared>);

struct Shared {
    now: AtomicU64,
    /// Set when there are new orders or input.
    has_news: AtomicBool,
    is_stop_requested: AtomicBool,
    is_closed: AtomicBool,
    orders: Mutex<Orders>,
    activity: Mutex<Activity>,
    bell: (Sender<()>, Receiver<()>),
    inputs: (Sender<Input>, Receiver<Input>),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Orders {
    pub pace: Option<Pace>,
    pub is_paused: bool,
    /// Ticks that may run although it is paused.
    pub steps: u64,
}

/// Where a simulation stands.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Status {
    /// The virtual time.
    pub now: SimTime,
    /// What it is doing.
    pub activity: Activity,
    /// How it follows the wall clock, or `None` if it runs flat out.
    pub pace: Option<Pace>,
}

/// What a simulation is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// No run is under way.
    AtRest,
    /// It is running ticks, or waiting for the wall clock.
    Running,
    /// It is paused.
    Paused,
    /// It cannot go on until a compute returns.
    WaitingForTask {
        /// The task's name.
        task: String,
        /// The run's owner, unless that is the site.
        owner: Option<AgentId>,
    },
}

/// Why input was not taken.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InputError {
    /// The simulation has been dropped.
    #[error("the simulation no longer exists")]
    Gone,
    /// Too much input already waits.
    #[error("{MAX_WAITING_INPUT} inputs already wait; let the simulation run, or send fewer")]
    Full,
    /// The mail cannot be encoded for a journal.
    #[error(transparent)]
    Unencodable(SimError),
}

/// Mail from outside, which has no time yet.
pub(crate) struct Input {
    pub to: Address,
    pub kind: String,
    pub body: Vec<u8>,
}

impl Control {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Shared {
            now: AtomicU64::new(0),
            has_news: AtomicBool::new(false),
            is_stop_requested: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            orders: Mutex::default(),
            activity: Mutex::new(Activity::AtRest),
            bell: flume::bounded(1),
            inputs: flume::bounded(MAX_WAITING_INPUT),
        }))
    }

    /// The time, and what the simulation is doing.
    pub fn status(&self) -> Status {
        let now = SimTime::from_nanos(self.0.now.load(Ordering::Relaxed));
        Status { now, activity: self.0.activity.lock().clone(), pace: self.orders().pace }
    }

    /// Holds the run before its next tick. The wall time that passes is not made up for.
    pub fn pause(&self) {
        self.order(|orders| orders.is_paused = true);
    }

    /// Undoes [`Self::pause`].
    pub fn resume(&self) {
        self.order(|orders| (orders.is_paused, orders.steps) = (false, 0));
    }

    /// Runs one more tick, and leaves the run paused.
    pub fn step(&self) {
        self.order(|orders| (orders.is_paused, orders.steps) = (true, orders.steps + 1));
    }

    /// Follows the wall clock in this way from here on, or with `None`, runs flat out.
    pub fn set_pace(&self, pace: Option<Pace>) {
        self.order(|orders| orders.pace = pace);
    }

    /// Changes the speed, and keeps the policy for being late.
    pub fn set_speed(&self, speed: f64) {
        self.order(|it| it.pace = Some(Pace { speed, ..it.pace.unwrap_or(Pace::speed(speed)) }));
    }

    /// Ends the run, or the next if none is under way, before its next tick. It returns
    /// [`Stopped::Interrupted`](crate::Stopped::Interrupted).
    pub fn stop(&self) {
        self.0.is_stop_requested.store(true, Ordering::SeqCst);
        self.announce();
    }

    /// Sends mail into the simulation, to an agent, a topic or [`Address::EVERYONE`].
    ///
    /// It is due at the virtual time that the wall clock has reached, or just after the current
    /// tick if the run is flat out or behind. It takes no link, and is journaled.
    pub fn send<M: Mail>(&self, to: impl Into<Address>, mail: M) -> Result<(), InputError> {
        if self.0.is_closed.load(Ordering::Relaxed) {
            return Err(InputError::Gone);
        }
        let body = encode(&mail).map_err(InputError::Unencodable)?;
        let input = Input { to: to.into(), kind: type_name::<M>(), body };
        self.0.inputs.0.try_send(input).map_err(|_| InputError::Full)?;
        self.announce();
        Ok(())
    }

    /// Has a run that waits, for the wall clock or while paused, offer its watchers a look.
    pub fn wake(&self) {
        self.announce();
    }

    pub(super) fn order(&self, change: impl FnOnce(&mut Orders)) {
        change(&mut self.0.orders.lock());
        self.announce();
    }

    pub(super) fn announce(&self) {
        self.0.has_news.store(true, Ordering::SeqCst);
        self.ring();
    }

    pub(super) fn orders(&self) -> Orders {
        *self.0.orders.lock()
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.0.has_news.load(Ordering::Relaxed)
    }

    pub(super) fn take_news(&self) -> bool {
        self.has_news() && self.0.has_news.swap(false, Ordering::SeqCst)
    }

    pub(super) fn take_inputs(&self) -> Vec<Input> {
        self.0.inputs.1.drain().collect()
    }

    pub(crate) fn is_stop_requested(&self) -> bool {
        self.0.is_stop_requested.load(Ordering::SeqCst)
    }

    pub(crate) fn clear_stop(&self) {
        self.0.is_stop_requested.store(false, Ordering::SeqCst);
    }

    pub(super) fn close(&self) {
        self.0.is_closed.store(true, Ordering::Relaxed);
    }

    #[inline]
    pub(crate) fn set_now(&self, now: SimTime) {
        self.0.now.store(now.as_nanos(), Ordering::Relaxed);
    }

    pub(super) fn set_activity(&self, activity: Activity) {
        *self.0.activity.lock() = activity;
    }

    /// Shows the task in the status until the guard is dropped.
    pub(crate) fn waiting_for(&self, task: &str, owner: Option<AgentId>) -> impl Drop {
        struct Guard<'a>(&'a Control);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.set_activity(Activity::Running);
            }
        }
        self.set_activity(Activity::WaitingForTask { task: task.to_owned(), owner });
        Guard(self)
    }

    /// Ends the simulation's current or next doze.
    pub(crate) fn ring(&self) {
        // A full bell has already been rung.
        let _ = self.0.bell.0.try_send(());
    }

    pub(crate) fn doze(&self, at_most: Duration) {
        // Callers look again whenever this returns, so a cap only keeps the deadline in range.
        let _ = self.0.bell.1.recv_timeout(at_most.min(crate::hours(1)));
    }
}
