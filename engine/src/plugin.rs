//! The plugin that turns a Bevy `App` into a simulation.

use std::sync::Arc;
use std::time::Duration;

use bevy_app::{App, AppExit, Main, Plugin};
use bevy_ecs::prelude::*;

use crate::bridge::Bridge;
use crate::driver::{Engine, Horizon};
use crate::threads::Threads;
use crate::time::{Grid, nanos};
use crate::{Control, Pace, SimApp, SimError, SiteId, SystemClock, WallClock};

/// Sets up the engine. Add it before anything that spawns agents or adds jobs.
#[derive(Clone)]
pub struct SimPlugin {
    pub(crate) seed: u64,
    pub(crate) settings: Settings,
    pub(crate) pace: Option<Pace>,
    pub(crate) clock: Arc<dyn WallClock>,
    pub(crate) control: Option<Control>,
    pub(crate) is_on_own_thread: bool,
    /// Which node, and of how many.
    pub(crate) node: (u16, u16),
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub grid: Grid,
    pub max_rounds: u16,
    pub swaps_commuting_jobs: bool,
    pub max_agents: usize,
    pub max_messages: usize,
    pub max_runs: usize,
    pub threads: Arc<Threads>,
    pub site: SiteId,
    pub site_count: u16,
    pub lookahead: Duration,
}

impl Default for SimPlugin {
    fn default() -> Self {
        let settings = Settings {
            grid: Grid { tick_nanos: 1 },
            // Far more than a real protocol needs, and still quick to reach.
            max_rounds: 1000,
            swaps_commuting_jobs: false,
            // Each of these takes one to four gigabytes to reach.
            max_agents: 20_000_000,
            max_messages: 20_000_000,
            max_runs: 2_000_000,
            threads: Threads::new(0),
            site: SiteId(0),
            site_count: 1,
            lookahead: Duration::MAX,
        };
        Self {
            // Fixed, so that a run can always be repeated.
            seed: 0,
            settings,
            pace: None,
            clock: Arc::new(SystemClock::default()),
            control: None,
            is_on_own_thread: false,
            node: (0, 1),
        }
    }
}

impl SimPlugin {
    /// Sets the seed of every random stream. The default is 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// The seed that it has been given.
    pub fn chosen_seed(&self) -> u64 {
        self.seed
    }

    /// Sets how many threads may work at once. The default, 0, is one for each core. No result
    /// depends on it.
    pub fn threads(mut self, count: usize) -> Self {
        self.settings.threads = Threads::new(count);
        self
    }

    /// How many threads that comes to on this host.
    pub fn thread_count(&self) -> usize {
        self.settings.threads.count
    }

    /// Has a [`Simulation`](crate::Simulation) hold only the sites that fall to this node, counted
    /// from 0, of that many. No result depends on it.
    pub fn node(mut self, node: u16, nodes: u16) -> Self {
        self.node = (node, nodes);
        self
    }

    /// Runs the jobs that are declared to commute in the other order, which changes no result if
    /// they do.
    pub fn swap_commuting_jobs(mut self) -> Self {
        self.settings.swaps_commuting_jobs = true;
        self
    }

    /// Rounds every due time up to a multiple of `size`. The default, and the least, is 1 ns.
    pub fn tick(mut self, size: Duration) -> Self {
        self.settings.grid = Grid { tick_nanos: nanos(size).max(1) };
        self
    }

    /// Sets how many rounds one instant may take before the run fails. The default is 1000.
    pub fn max_rounds(mut self, rounds: u16) -> Self {
        self.settings.max_rounds = rounds;
        self
    }

    /// Sets how many agents may live at a site before the run fails. The default is 20,000,000.
    pub fn max_agents(mut self, agents: usize) -> Self {
        self.settings.max_agents = agents;
        self
    }

    /// Sets how many messages may be in flight at a site, or unread in one inbox, before the run
    /// fails. The default is 20,000,000.
    pub fn max_messages(mut self, messages: usize) -> Self {
        self.settings.max_messages = messages;
        self
    }

    /// Sets how many runs of tasks may be unfinished at a site before the run fails. The default is
    /// 2,000,000.
    pub fn max_runs(mut self, runs: usize) -> Self {
        self.settings.max_runs = runs;
        self
    }

    /// Paces the run to the wall clock. The default is to run flat out.
    pub fn paced(mut self, pace: Pace) -> Self {
        self.pace = Some(pace);
        self
    }

    /// Replaces the wall clock that pacing follows.
    pub fn wall_clock(mut self, clock: impl WallClock) -> Self {
        self.clock = Arc::new(clock);
        self
    }

    pub(crate) fn install(&self, world: &mut World) {
        let bridge = Bridge::new(self.settings.clone(), self.seed);
        world.insert_resource(bridge.clone());
        Engine::new(bridge, self).store(world);
    }
}

impl Plugin for SimPlugin {
    fn build(&self, app: &mut App) {
        match app.world().get_resource::<Bridge>() {
            Some(bridge) => bridge.fail(
                SimError::setup("`SimPlugin` was added after the simulation was already in use")
                    .help("add it first, before plugins, jobs and agents"),
            ),
            None => self.install(app.world_mut()),
        }
        app.set_runner(run_to_the_end);

        // Bevy's own `Main` would run the startup schedules again, and `Update` outside time.
        let mut update = Schedule::new(Main);
        update.add_systems(step_once);
        app.add_schedule(update);
    }
}

/// What `App::run` does.
fn run_to_the_end(mut app: App) -> AppExit {
    match app.run_until_idle() {
        Ok(_) => app.should_exit().unwrap_or(AppExit::Success),
        Err(error) => {
            eprintln!("error: {error}");
            AppExit::error()
        }
    }
}

/// What `App::update` does.
fn step_once(world: &mut World) -> Result {
    Engine::with(world, |engine, world| engine.run(world, Horizon::STEP))?;
    Ok(())
}
