//! A simulation of one or more sites.

mod crew;
mod peers;
mod record;
mod share;
mod windows;

use std::time::Duration;

use bevy_app::App;

pub use self::peers::{Batch, Peers};
use self::share::Share;
use self::windows::Windows;
use crate::app::finish_plugins;
use crate::driver::{Engine, Horizon};
use crate::error::SimResult;
use crate::time::{Grid, nanos};
use crate::{Control, SimAccess, SimApp, SimError, SimPlugin, SimTime, SiteId, Stopped, Summary};

/// A simulation of one or more sites, each a Bevy `App`, which affect each other by mail alone.
///
/// With several sites, pacing, orders and input act between windows instead of between ticks, and
/// a stop or an error ends the run with its window. The sites of a window run on several threads
/// where that pays, unless one has a watcher or non-send data.
///
/// ```
/// # use {serde::*, tickwright_engine::*};
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Hello;
///
/// let mut sim = Simulation::new(SimPlugin::default(), 2, ms(5))?;
/// for site in sim.sites_mut() {
///     site.add_job((|mut inbox: Inbox<Hello>| inbox.read().for_each(drop)).on_mail::<Hello>());
///     let me = site.spawn_agent(());
///     let other = AgentId::new(SiteId(1 - site.site().0), 0);
///     site.post(|mail| _ = mail.from(me).send(other, Hello).after(ms(5)));
/// }
/// sim.run_for(secs(1))?;
/// assert_eq!(sim.summary()?.counts.messages, 2);
/// # Ok::<(), SimError>(())
/// ```
pub struct Simulation {
    sites: Vec<App>,
    /// `None` for a single site, which paces itself.
    windows: Option<Windows>,
    share: Share,
    /// The times and seeds of the forks that a replay has yet to reach, the latest first.
    forks: Vec<(SimTime, u64)>,
    has_run: bool,
}

impl Simulation {
    /// Makes this many empty sites, each with the plugin. `lookahead` is the least time that mail
    /// between them takes; the longer it is, the fewer windows a run needs.
    ///
    /// With the plugin of a [node](SimPlugin::node), it makes only that node's sites.
    pub fn new(mut plugin: SimPlugin, sites: usize, lookahead: Duration) -> Result<Self, SimError> {
        let share = Share::new(plugin.node, sites)?;
        if sites > 1 && lookahead.is_zero() {
            return Err(SimError::setup("mail between sites cannot arrive in no time")
                .help("give it a least latency, the lookahead, above zero"));
        }
        plugin.control.get_or_insert_with(Control::new);
        (plugin.settings.site_count, plugin.settings.lookahead) = (sites as u16, lookahead);
        let windows = (sites > 1).then(|| Windows::new(&plugin, share));
        let sites = share.sites().map(|site| {
            let mut app = App::new();
            plugin.settings.site = SiteId(site as u16);
            app.add_plugins(plugin.clone());
            app
        });
        Ok(Self { sites: sites.collect(), windows, share, forks: Vec::new(), has_run: false })
    }

    /// The sites, in the order of their ids. A node has only its own.
    pub fn sites(&self) -> &[App] {
        &self.sites
    }

    /// The sites, to set up or change between runs. Run them only through the simulation.
    pub fn sites_mut(&mut self) -> &mut [App] {
        &mut self.sites
    }

    /// The virtual time.
    pub fn now(&self) -> SimTime {
        self.windows.as_ref().map_or_else(|| self.sites[0].now(), |windows| windows.now)
    }

    /// Whether it has been run, which at time 0 tells before the first tick from after it.
    pub fn has_run(&self) -> bool {
        self.has_run
    }

    /// A handle that watches and steers the runs from any thread.
    pub fn control(&mut self) -> Control {
        self.sites[0].control()
    }

    /// Finishes the plugins, runs the startup schedules and checks the jobs, as the first run
    /// otherwise would.
    pub fn prepare(&mut self) -> Result<(), SimError> {
        self.sites.iter_mut().try_for_each(|site| {
            finish_plugins(site);
            Engine::with(site.world_mut(), Engine::prepare)
        })
    }

    /// Refuses now a span that [`Self::run_for`] would refuse later.
    pub fn check_span(&self, span: Duration) -> Result<(), SimError> {
        Horizon::until(self.now() + span, self.now()).map(drop)
    }

    /// Runs for this long, including the tick at its end.
    pub fn run_for(&mut self, span: Duration) -> Result<Stopped, SimError> {
        self.run_until(self.now() + span)
    }

    /// Runs until this time, including the tick at it.
    pub fn run_until(&mut self, end: impl Into<SimTime>) -> Result<Stopped, SimError> {
        self.run(Horizon::until(end.into(), self.now())?)
    }

    /// Like [`Self::run_until`], calling `look` at each multiple of `every` and wherever the run
    /// stops. Looking adds no tick, and does not move a paced run's aim on the wall clock.
    pub fn run_looking<E: From<SimError>>(
        &mut self,
        end: SimTime,
        every: Duration,
        mut look: impl FnMut(&mut Self) -> Result<(), E>,
    ) -> Result<Stopped, E> {
        Horizon::until(end, self.now())?;
        let every = Grid { tick_nanos: nanos(every).max(1) };
        loop {
            let stopped = self.run_until(every.round_up(self.now().plus(1)).min(end))?;
            look(self)?;
            if stopped != Stopped::AtEnd || self.now() == end {
                return Ok(stopped);
            }
            match &mut self.windows {
                Some(windows) => windows.pacer.keeps_aim = true,
                None => Engine::with(self.sites[0].world_mut(), |it, _| it.pacer.keeps_aim = true),
            }
        }
    }

    /// Runs until nothing is due any more, or something stops it.
    pub fn run_until_idle(&mut self) -> Result<Stopped, SimError> {
        self.run(Horizon::IDLE)
    }

    /// The sites' summaries, merged in their order.
    pub fn summary(&mut self) -> Result<Summary, SimError> {
        let summaries = self.site_summaries()?;
        self.merge(summaries)
    }

    fn site_summaries(&mut self) -> SimResult<Vec<Summary>> {
        self.sites.iter_mut().map(App::summary).collect()
    }

    fn merge(&self, summaries: Vec<Summary>) -> SimResult<Summary> {
        let mut summaries = summaries.into_iter();
        let mut whole = summaries.next().expect("there is a site");
        summaries.try_for_each(|next| whole.merge(next))?;
        if let Some(windows) = &self.windows {
            whole.now = windows.now;
            whole.lateness_us = windows.pacer.lateness_us.clone();
        }
        Ok(whole)
    }

    fn run(&mut self, horizon: Horizon) -> SimResult<Stopped> {
        if self.share.nodes > 1 {
            return Err(SimError::setup("one node of several cannot run alone")
                .help("run it in a `Cluster`, or with `run_with_peers`"));
        }
        while let Some(&(time, seed)) = self.forks.last().filter(|(time, _)| *time <= horizon.end) {
            let stopped = self.run_unforked(Horizon::until(time, self.now())?, None)?;
            if stopped != Stopped::AtEnd {
                return Ok(stopped);
            }
            self.forks.pop();
            self.reseed(seed);
        }
        self.run_unforked(horizon, None)
    }

    fn run_unforked(
        &mut self,
        horizon: Horizon,
        peers: Option<&mut dyn Peers>,
    ) -> SimResult<Stopped> {
        if let Some(failure) = self.windows.as_ref().and_then(|it| it.failure.clone()) {
            return Err(failure);
        }
        self.prepare()?;
        let stopped = match &mut self.windows {
            Some(windows) => windows.run(&mut self.sites, horizon.end, peers),
            None => Engine::with(self.sites[0].world_mut(), |it, world| it.run(world, horizon)),
        };
        let is_before_first_tick = |site: &mut App| {
            Engine::with(site.world_mut(), |engine, _| engine.next_due() == SimTime::ZERO)
        };
        self.has_run = self.has_run
            || stopped != Ok(Stopped::Interrupted)
            || !self.sites.iter_mut().any(is_before_first_tick);
        stopped
    }
}
