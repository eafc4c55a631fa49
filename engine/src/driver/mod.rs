//! The driver: it owns the jobs, the mail and the tasks, and takes a site from tick to tick.

mod exits;
mod ready;
mod run;
mod team;
mod tick;
mod upkeep;

use bevy_ecs::prelude::*;
use bevy_ecs::query::Access;
use foldhash::HashSet;
use parking_lot::Mutex;

use self::exits::Exits;
pub(crate) use self::ready::Ready;
pub(crate) use self::run::Horizon;
pub use self::run::Stopped;
use self::upkeep::Upkeep;
use crate::agent::Timers;
use crate::bridge::{Bridge, Errand};
use crate::error::{SimError, SimResult};
use crate::job::{Order, Roster};
use crate::mail::PostOffice;
use crate::pace::Pacer;
use crate::script::Scripts;
use crate::state::State;
use crate::task::Tasks;
use crate::time::{Agenda, Event, Grid};
use crate::{AgentId, Observation, SimPlugin, SimTime, SiteId, Watcher};

pub(crate) struct Engine {
    pub core: Core,
    pub roster: Roster,
    pub post: PostOffice,
    pub tasks: Tasks,
    pub timers: Timers,
    pub scripts: Scripts,
    pub state: State,
    pub pacer: Pacer,
    /// A buffer for whichever stage is taking its events from the agenda.
    pub events: Vec<Event>,
    errands: Vec<Errand>,
    pub exits: Exits,
    upkeep: Upkeep,
    has_started: bool,
    /// The job that is running, to name it if it panics.
    pub running: Option<usize>,
    failure: Option<SimError>,
}

/// What every part of the engine needs.
pub(crate) struct Core {
    pub bridge: Bridge,
    pub site: SiteId,
    pub grid: Grid,
    pub now: SimTime,
    /// Counts the passes over this instant, from 1.
    pub round: u16,
    pub agenda: Agenda,
    pub order: Order,
    pub ready: Ready,
    pub seen_by_jobs: Access,
    pub unstarted_scripts: HashSet<AgentId>,
    pub woken_scripts: Vec<AgentId>,
    pub watchers: Vec<Box<dyn Watcher>>,
    pub stop_requested: bool,
}

impl Core {
    #[inline]
    pub fn observe(&mut self, observation: &Observation) -> SimResult {
        self.watchers.iter_mut().try_for_each(|watcher| watcher.observe(self.now, observation))
    }
}

/// Where the engine rests between runs. The mutex only makes it `Sync`.
#[derive(Resource)]
struct Garage(Mutex<Option<Box<Engine>>>);

impl Engine {
    pub fn new(bridge: Bridge, plugin: &SimPlugin) -> Box<Self> {
        Box::new(Self {
            roster: Roster::default(),
            post: PostOffice::new(bridge.clone()),
            tasks: Tasks::default(),
            timers: Timers::default(),
            scripts: Scripts::default(),
            state: State::default(),
            pacer: Pacer::new(plugin, bridge.settings.site_count > 1),
            events: Vec::new(),
            errands: Vec::new(),
            exits: Exits::default(),
            upkeep: Upkeep::default(),
            has_started: false,
            running: None,
            failure: None,
            core: Core {
                site: bridge.settings.site,
                grid: bridge.settings.grid,
                bridge,
                now: SimTime::ZERO,
                round: 1,
                agenda: Agenda::default(),
                order: Order::default(),
                ready: Ready::default(),
                seen_by_jobs: Access::new(),
                unstarted_scripts: HashSet::default(),
                woken_scripts: Vec::new(),
                watchers: Vec::new(),
                stop_requested: false,
            },
        })
    }

    pub fn store(self: Box<Self>, world: &mut World) {
        world.insert_resource(Garage(Mutex::new(Some(self))));
    }

    /// Lends out the engine beside its world, with every errand done.
    pub fn with<T>(world: &mut World, borrow: impl FnOnce(&mut Self, &mut World) -> T) -> T {
        let mut engine = Self::check_out(world);
        let value = borrow(&mut engine, world);
        engine.check_in(world);
        value
    }

    pub fn check_in(self: Box<Self>, world: &mut World) {
        *world.resource_mut::<Garage>().0.get_mut() = Some(self);
    }

    pub fn check_out(world: &mut World) -> Box<Self> {
        if !world.contains_resource::<Garage>() {
            SimPlugin::default().install(world);
        }
        let engine = world.resource_mut::<Garage>().0.get_mut().take();
        let mut engine = engine.expect("a job cannot run the simulation that it is part of");
        if let Err(error) = engine.run_errands(world) {
            engine.fail(error);
        }
        engine
    }

    /// Keeps an error that the simulation cannot recover from, for every later run to return.
    pub fn fail(&mut self, error: SimError) -> SimError {
        if error.can_go_on() { error } else { self.failure.get_or_insert(error).clone() }
    }

    #[inline]
    pub fn run_errands(&mut self, world: &mut World) -> SimResult {
        if self.core.bridge.has_errands() { self.run_waiting_errands(world) } else { Ok(()) }
    }

    fn run_waiting_errands(&mut self, world: &mut World) -> SimResult {
        let mut errands = std::mem::take(&mut self.errands);
        while self.core.bridge.has_errands() {
            self.core.bridge.swap_errands(&mut errands);
            errands.drain(..).try_for_each(|errand| errand(self, world))?;
        }
        self.errands = errands;
        Ok(())
    }

    pub fn note_despawn(&mut self, agent: AgentId) -> SimResult {
        self.tasks.drop_owner(agent, &mut self.core);
        self.core.observe(&Observation::Despawned(agent))
    }
}
