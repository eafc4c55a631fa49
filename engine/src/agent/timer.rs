use std::marker::PhantomData;
use std::time::Duration;

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use crate::bridge::Bridge;
use crate::driver::{Core, Engine};
use crate::error::{SimError, SimResult};
use crate::mail::{Envelope, PostOffice, Traffic};
use crate::naming::type_name;
use crate::state::lacking;
use crate::time::{Cadence, Event, Stage};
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
struct Setting {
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
        if engine.timers.ringers.insert(channel, ring::<K>).is_none() {
            engine.state.register_undigested::<Self>(world)?;
        }
        Ok(channel)
    }

    fn arm(world: DeferredWorld, HookContext { entity, .. }: HookContext) {
        let setting = world.get::<Self>(entity).expect("it was just inserted").setting;
        let agent = world.get::<AgentId>(entity).copied();
        world.resource::<Bridge>().defer(move |engine, world| {
            let Some(agent) = agent else {
                let cause = format!("`{}` is on an entity that is no agent", type_name::<Self>());
                return Err(SimError::setup(cause).help("spawn it with `spawn_agent`"));
            };
            let channel = Self::enlist(engine, world)?;
            engine.timers.arm(agent, channel, setting, &mut engine.core, type_name::<K>)
        });
    }

    fn disarm(world: DeferredWorld, context: HookContext) {
        let Some(&agent) = world.get::<AgentId>(context.entity) else { return };
        world.resource::<Bridge>().defer(move |engine, _| {
            if let Some(channel) = engine.post.find::<Wake<K>>() {
                engine.timers.disarm(agent, channel, &mut engine.core);
            }
            Ok(())
        });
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

/// The timers that are set. Each kind is known by the channel of its wakes.
#[derive(Default)]
pub(crate) struct Timers {
    armed: Slab<Armed>,
    slots: HashMap<(AgentId, usize), usize>,
    ringers: HashMap<usize, Ringer>,
    rung: Vec<Rung>,
}

/// The timers that are set, by the name of their wakes.
#[derive(Serialize, Deserialize)]
pub(crate) struct TimersImage(Vec<(String, Vec<(AgentId, Armed)>)>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Armed {
    #[serde(skip)]
    channel: usize,
    last: SimTime,
    due: SimTime,
    cadence: Option<Cadence>,
}

struct Rung {
    channel: usize,
    agent: AgentId,
    dt_nanos: u64,
}

type Ringer = fn(&[Rung], &mut PostOffice, SimTime);

fn ring<K: Send + Sync + 'static>(rung: &[Rung], post: &mut PostOffice, now: SimTime) {
    let wakes = rung.iter().map(|&Rung { agent, dt_nanos, .. }| {
        (Envelope::notice(agent.into(), 0, now), Wake::<K> { dt_nanos, kind: PhantomData })
    });
    post.notify(rung[0].channel, wakes);
}

impl Timers {
    fn arm(
        &mut self,
        agent: AgentId,
        channel: usize,
        setting: Setting,
        core: &mut Core,
        kind: fn() -> String,
    ) -> SimResult {
        let (now, grid) = (core.now, core.grid);
        let first = match setting.first {
            First::AfterOnePeriod => None,
            First::After(delay) => Some(now + delay),
            First::At(time) => Some(time),
        };
        let owner = || format!("timer `{}` of agent {agent}", kind());
        let cadence = setting.rate.map(|rate| Cadence::new(rate, now, first, grid, owner));
        let cadence = cadence.transpose()?;
        let due = match cadence {
            Some(cadence) => cadence.due(grid),
            None => grid.round_up(first.unwrap_or(now).max(now)),
        };
        self.insert(agent, Armed { channel, last: now, due, cadence }, core);
        Ok(())
    }

    fn insert(&mut self, agent: AgentId, timer: Armed, core: &mut Core) {
        let slot = self.armed.insert(timer);
        self.slots.insert((agent, timer.channel), slot);
        core.agenda.schedule(timer.due, Event::new(Stage::Timer, slot, agent.0));
    }

    pub fn image(&self, post: &PostOffice) -> TimersImage {
        let mut timers: Vec<_> =
            self.slots.iter().map(|(&(agent, _), &slot)| (agent, self.armed[slot])).collect();
        timers.sort_unstable_by_key(|(agent, timer)| (timer.channel, *agent));
        let kinds = timers.chunk_by(|a, b| a.1.channel == b.1.channel);
        TimersImage(
            kinds.map(|kind| (post.name_of(kind[0].1.channel).to_owned(), kind.to_vec())).collect(),
        )
    }

    pub fn restore(&mut self, image: TimersImage, post: &PostOffice, core: &mut Core) -> SimResult {
        self.armed.clear();
        self.slots.clear();
        for (kind, timers) in image.0 {
            let channel = post.find_by_name(&kind).filter(|it| self.ringers.contains_key(it));
            let channel = channel.ok_or_else(|| lacking("timer", &kind))?;
            timers
                .into_iter()
                .for_each(|(agent, it)| self.insert(agent, Armed { channel, ..it }, core));
        }
        Ok(())
    }

    fn disarm(&mut self, agent: AgentId, channel: usize, core: &mut Core) {
        if let Some(slot) = self.slots.remove(&(agent, channel)) {
            let due = self.armed.remove(slot).due;
            core.agenda.cancel(due, Event::new(Stage::Timer, slot, agent.0));
        }
    }
}

impl Engine {
    pub(crate) fn ring_timers(&mut self, world: &mut World) -> SimResult {
        let Self { core, timers, post, events, .. } = self;
        core.agenda.take(Stage::Timer, events);
        events.sort_unstable_by_key(|event| event.key);
        for &event in events.iter() {
            let (agent, slot) = (AgentId(event.key), event.slot as usize);
            let timer = &mut timers.armed[slot];
            let channel = timer.channel;
            let dt_nanos = core.now.as_nanos() - timer.last.as_nanos();
            timers.rung.push(Rung { channel, agent, dt_nanos });
            if let Some(cadence) = &mut timer.cadence {
                cadence.advance();
                (timer.last, timer.due) = (core.now, cadence.due(core.grid));
                core.agenda.schedule(timer.due, event);
            } else {
                timers.armed.remove(slot);
                timers.slots.remove(&(agent, channel));
            }
        }
        timers.rung.sort_by_key(|rung| rung.channel);
        for kind in timers.rung.chunk_by(|a, b| a.channel == b.channel) {
            timers.ringers[&kind[0].channel](kind, post, core.now);
        }
        timers.rung.clear();
        post.deliver_arrived(None, core, world)
    }
}
