use std::marker::PhantomData;
use std::time::Duration;

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use serde::{Deserialize, Serialize};

use super::cohorts::Rung;
use crate::bridge::Bridge;
use crate::driver::Engine;
use crate::error::{SimError, SimResult};
use crate::mail::{Envelope, PostOffice, Traffic};
use crate::naming::type_name;
use crate::time::{Cadence, Grid};
use crate::{AgentId, Inbox, Rate, SimTime};

/// An agent's own rate or one-shot timer. `Kind` is any type that tells its timers apart.
///
/// Inserting it sets the timer, from that moment; inserting another replaces it; removing it, or
/// despawning the agent, cancels it. Each firing is a [`Wake`] for the jobs that read that kind.
///
/// ```
/// # use {bevy_app::App, bevy_ecs::prelude::*, tickwright_engine::*};
/// struct Blink;
/// #[derive(Component)]
/// struct Blinks(u32);
///
/// fn blink(mut wakes: Wakes<Blink>, mut lamps: Query<&mut Blinks>) -> Result {
///     for wake in wakes.read() {
///         lamps.get_mut(wake.entity())?.0 += 1;
///     }
///     Ok(())
/// }
///
/// let mut app = App::new();
/// app.add_plugins(SimPlugin::default()).add_job(blink.on_timer::<Blink>());
/// let lamp = app.spawn_agent((Blinks(0), Timer::<Blink>::every(hz(30))));
/// app.run_for(secs(10))?;
/// assert_eq!(app.component::<Blinks>(lamp).unwrap().0, 300);
/// # Ok::<(), SimError>(())
/// ```
#[derive(Component, Serialize, Deserialize)]
#[serde(bound = "")]
#[component(immutable, on_insert = Self::arm, on_discard = Self::disarm)]
pub struct Timer<Kind: Send + Sync + 'static> {
    setting: Setting,
    #[serde(skip)]
    kind: PhantomData<Kind>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Setting {
    rate: Option<Rate>,
    first: First,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum First {
    AfterOnePeriod,
    After(Duration),
    At(SimTime),
}

impl<K: Send + Sync + 'static> Timer<K> {
    /// Fires at this rate, first after one period.
    pub fn every(rate: impl Into<Rate>) -> Self {
        let setting = Setting { rate: Some(rate.into()), first: First::AfterOnePeriod };
        Self { setting, kind: PhantomData }
    }

    /// Fires once, after this delay.
    pub fn after(delay: Duration) -> Self {
        Self { setting: Setting { rate: None, first: First::After(delay) }, kind: PhantomData }
    }

    /// Fires once, at this time, or at once if it has passed.
    pub fn at(time: impl Into<SimTime>) -> Self {
        Self::after(Duration::ZERO).first_at(time)
    }

    /// Moves the first firing to this time.
    pub fn first_at(mut self, time: impl Into<SimTime>) -> Self {
        self.setting.first = First::At(time.into());
        self
    }

    /// Moves the first firing to this long after the timer is set.
    pub fn first_after(mut self, delay: Duration) -> Self {
        self.setting.first = First::After(delay);
        self
    }

    /// Makes this kind known to the engine, and returns the channel of its wakes.
    pub(crate) fn enlist(engine: &mut Engine, world: &mut World) -> SimResult<usize> {
        let traffic = Traffic::Notice("add a job that reads this timer's `Wakes`");
        let channel = engine.post.open::<Wake<K>>(traffic, &engine.core, world)?;
        if engine.timers.add_kind(channel, Self::ring, type_name::<K>) {
            engine.state.register_undigested::<Self>(world)?;
        }
        Ok(channel)
    }

    fn ring(rung: &[Rung], channel: usize, post: &mut PostOffice, now: SimTime) {
        let wakes = rung.iter().map(|&Rung { agent, dt_nanos }| {
            (Envelope::notice(agent.into(), 0, now), Wake::<K> { dt_nanos, kind: PhantomData })
        });
        post.notify(channel, wakes);
    }

    fn arm(world: DeferredWorld, HookContext { entity, .. }: HookContext) {
        let setting = Some(world.get::<Self>(entity).expect("it was just inserted").setting);
        let bridge = world.resource::<Bridge>();
        let Some(&agent) = world.get::<AgentId>(entity) else {
            let cause = format!("`{}` is on an entity that is no agent", type_name::<Self>());
            return bridge.fail(SimError::setup(cause).help("spawn it with `spawn_agent`"));
        };
        bridge.change_timer(TimerChange { agent, enlist: Self::enlist, setting });
    }

    fn disarm(world: DeferredWorld, context: HookContext) {
        let Some(&agent) = world.get::<AgentId>(context.entity) else { return };
        let change = TimerChange { agent, enlist: Self::enlist, setting: None };
        world.resource::<Bridge>().change_timer(change);
    }
}

impl Setting {
    /// When a timer that is set `now` first fires, and how it goes on.
    pub fn schedule(
        self,
        now: SimTime,
        grid: Grid,
        owner: impl Fn() -> String,
    ) -> SimResult<(SimTime, Option<Cadence>)> {
        let first = match self.first {
            First::AfterOnePeriod => None,
            First::After(delay) => Some(now + delay),
            First::At(time) => Some(time),
        };
        let Some(rate) = self.rate else {
            return Ok((grid.round_up(first.unwrap_or(now).max(now)), None));
        };
        Cadence::new(rate, now, first, grid, owner).map(|it| (it.due(grid), Some(it)))
    }
}

/// A timer that has been set or cancelled, of which the engine has yet to hear.
pub(crate) struct TimerChange {
    pub(super) agent: AgentId,
    pub(super) enlist: fn(&mut Engine, &mut World) -> SimResult<usize>,
    pub(super) setting: Option<Setting>,
}

impl Bridge {
    /// One errand takes all the changes, so that those of one rate can share a cohort.
    fn change_timer(&self, change: TimerChange) {
        let mut changes = self.timer_changes.lock();
        if changes.is_empty() {
            self.defer(Engine::change_timers);
        }
        changes.push(change);
    }
}

/// One firing of an agent's [`Timer`]. It arrives like mail, but is not counted as a message.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Wake<Kind> {
    dt_nanos: u64,
    #[serde(skip)]
    kind: PhantomData<Kind>,
}

/// Reads the firings of the timers of one kind, each instant's in the order of the agents' ids.
pub type Wakes<'s, Kind, Filter = ()> = Inbox<'s, Wake<Kind>, Filter>;

impl<K> Wake<K> {
    /// The time since the timer last fired, or was set.
    pub fn dt(&self) -> Duration {
        Duration::from_nanos(self.dt_nanos)
    }

    /// [`Self::dt`] in seconds.
    pub fn dt_secs(&self) -> f64 {
        self.dt_nanos as f64 / 1e9
    }
}

impl<K> Clone for Wake<K> {
    fn clone(&self) -> Self {
        Self { dt_nanos: self.dt_nanos, kind: PhantomData }
    }
}
