//! Several sites, advancing together.
//!
//! Mail between sites takes at least the *lookahead*. So from the earliest time at which anything
//! is due, every site can run a half-open *window* of that length without hearing from the
//! others. They then exchange their mail. Windows depend on virtual time alone.

use std::time::Duration;

use bevy_app::App;
use bevy_ecs::prelude::*;

use crate::app::finish_plugins;
use crate::driver::{Engine, Horizon};
use crate::error::SimResult;
use crate::mail::Export;
use crate::pace::{Gate, Pacer, Progress};
use crate::time::nanos;
use crate::{Control, SimAccess, SimApp, SimError, SimPlugin, SimTime, SiteId, Stopped, Summary};

/// Each site costs a world of its own, and a visit in every window.
const MAX_SITES: usize = 4096;

/// A simulation of one or more sites, each a Bevy `App`, which affect each other by mail alone.
///
/// With several sites, pacing, orders and input act between windows instead of between ticks, and
/// a stop or an error ends the run with its window.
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
    conductor: Option<Conductor>,
}

struct Conductor {
    pacer: Pacer,
    lookahead_nanos: u64,
    now: SimTime,
    /// The last instant of the window that a run ended in the middle of.
    open_window: Option<SimTime>,
    is_stop_requested: bool,
    failure: Option<SimError>,
    exports: Vec<Export>,
}

impl Simulation {
    /// Makes this many empty sites, each with the plugin. `lookahead` is the least time that mail
    /// between them takes; the longer it is, the fewer windows a run needs.
    pub fn new(mut plugin: SimPlugin, sites: usize, lookahead: Duration) -> Result<Self, SimError> {
        if !(1..=MAX_SITES).contains(&sites) {
            return Err(SimError::setup(format!("a simulation cannot have {sites} sites"))
                .help(format!("give it from 1 to {MAX_SITES}")));
        }
        if sites > 1 && lookahead.is_zero() {
            return Err(SimError::setup("mail between sites cannot arrive in no time")
                .help("give it a least latency, the lookahead, above zero"));
        }
        plugin.control.get_or_insert_with(Control::new);
        (plugin.settings.site_count, plugin.settings.lookahead) = (sites as u16, lookahead);
        let conductor = (sites > 1).then(|| Conductor {
            pacer: Pacer::new(&plugin, false),
            lookahead_nanos: nanos(lookahead),
            now: SimTime::ZERO,
            open_window: None,
            is_stop_requested: false,
            failure: None,
            exports: Vec::new(),
        });
        let sites = (0..sites as u16).map(|site| {
            let mut app = App::new();
            plugin.settings.site = SiteId(site);
            app.add_plugins(plugin.clone());
            app
        });
        Ok(Self { sites: sites.collect(), conductor })
    }

    /// The sites, in the order of their ids.
    pub fn sites(&self) -> &[App] {
        &self.sites
    }

    /// The sites, to set up or change between runs. Run them only through the simulation.
    pub fn sites_mut(&mut self) -> &mut [App] {
        &mut self.sites
    }

    /// The virtual time.
    pub fn now(&self) -> SimTime {
        self.conductor.as_ref().map_or_else(|| self.sites[0].now(), |conductor| conductor.now)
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

    /// Runs for this long, including the tick at its end.
    pub fn run_for(&mut self, span: Duration) -> Result<Stopped, SimError> {
        self.run_until(self.now() + span)
    }

    /// Runs until this time, including the tick at it.
    pub fn run_until(&mut self, end: impl Into<SimTime>) -> Result<Stopped, SimError> {
        self.run(Horizon::until(end.into(), self.now())?)
    }

    /// Runs until nothing is due any more, or something stops it.
    pub fn run_until_idle(&mut self) -> Result<Stopped, SimError> {
        self.run(Horizon::IDLE)
    }

    /// The sites' summaries, merged in their order.
    pub fn summary(&mut self) -> Result<Summary, SimError> {
        let mut summaries = self.sites.iter_mut().map(App::summary);
        let mut whole = summaries.next().expect("there is a site")?;
        summaries.try_for_each(|next| whole.merge(next?))?;
        if let Some(conductor) = &self.conductor {
            whole.now = conductor.now;
            whole.lateness_us = conductor.pacer.lateness_us.clone();
        }
        Ok(whole)
    }

    fn run(&mut self, horizon: Horizon) -> SimResult<Stopped> {
        if let Some(failure) = self.conductor.as_ref().and_then(|it| it.failure.clone()) {
            return Err(failure);
        }
        self.prepare()?;
        let Some(conductor) = &mut self.conductor else {
            return Engine::with(self.sites[0].world_mut(), |engine, world| {
                engine.run(world, horizon)
            });
        };
        let worlds = self.sites.iter_mut().map(App::world_mut);
        let mut sites: Vec<_> = worlds.map(|world| (Engine::check_out(world), world)).collect();

        conductor.pacer.begin(conductor.now);
        let mut stopped = conductor.advance(&mut sites, horizon.end);
        conductor.pacer.end(stopped == Ok(Stopped::Interrupted));
        for (mut engine, world) in sites {
            let rested = engine.rest(world);
            stopped = stopped.and_then(|stopped| rested.map(|()| stopped));
            engine.check_in(world);
        }
        conductor.failure = stopped.clone().err().filter(|error| !error.can_go_on());
        stopped
    }
}

type Site<'a> = (Box<Engine>, &'a mut World);

impl Conductor {
    fn advance(&mut self, sites: &mut [Site], end: SimTime) -> SimResult<Stopped> {
        self.exchange_mail(sites);
        loop {
            let last = match self.open_window {
                Some(last) => last,
                None => match self.wait_for_window(sites, end)? {
                    None => return Ok(Stopped::Interrupted),
                    Some(SimTime::NEVER) if end == SimTime::NEVER => return Ok(Stopped::Idle),
                    Some(start) if start > end => end,
                    Some(start) => {
                        let last = start.plus(self.lookahead_nanos - 1);
                        *self.open_window.insert(last.min(SimTime::from_nanos(u64::MAX - 1)))
                    }
                },
            };
            if self.run_sites_through(sites, last.min(end))? == Progress::Interrupted {
                return Ok(Stopped::Interrupted);
            }
            if self.now == last {
                self.open_window = None;
                if std::mem::take(&mut self.is_stop_requested) {
                    return Ok(Stopped::ByJob);
                }
            }
            if self.now == end {
                return Ok(Stopped::AtEnd);
            }
        }
    }

    /// The start of the next window, once its time on the wall has come; `None` if interrupted.
    fn wait_for_window(&mut self, sites: &mut [Site], end: SimTime) -> SimResult<Option<SimTime>> {
        let next_due =
            |sites: &[Site]| sites.iter().map(|site| site.0.next_due()).min().unwrap_or(end);
        loop {
            for input in self.pacer.take_news(self.now)? {
                let position = self.pacer.position(self.now).min(next_due(sites)).min(end);
                let site =
                    input.to.site().map(|site| usize::from(site.0)).filter(|&it| it < sites.len());
                let (engine, world) = &mut sites[site.unwrap_or(0)];
                engine.guarded(|engine| input.admit(engine.stamp_for(position), engine, world))?;
            }
            self.exchange_mail(sites);
            let mut start = next_due(sites);
            for (engine, _) in sites.iter_mut() {
                if engine.guarded(|it| it.settle_tasks(start.min(end)))? == Progress::Interrupted {
                    return Ok(None);
                }
                start = start.min(engine.next_due());
            }
            if start.min(end) == SimTime::NEVER {
                return Ok(Some(start));
            }
            match self.pacer.wait(start.min(end), start <= end)? {
                Gate::Open => return Ok(Some(start)),
                Gate::Interrupted => return Ok(None),
                Gate::Woken => {}
            }
        }
    }

    /// Runs every site even if one fails, and reports the earliest error by time and site.
    fn run_sites_through(&mut self, sites: &mut [Site], last: SimTime) -> SimResult<Progress> {
        let horizon = Horizon { end: last, is_one_tick: false };
        let (mut progress, mut failure) = (Progress::Done, None::<SimError>);
        for (engine, world) in sites.iter_mut().filter(|(engine, _)| engine.core.now <= last) {
            loop {
                match engine.guarded(|engine| engine.advance(world, horizon)) {
                    Ok(Stopped::ByJob) => {
                        self.is_stop_requested = true;
                        continue;
                    }
                    Ok(Stopped::Interrupted) => progress = Progress::Interrupted,
                    Ok(Stopped::AtEnd | Stopped::Idle) => {}
                    Err(error) if failure.as_ref().is_some_and(|it| it.time() <= error.time()) => {}
                    Err(error) => failure = Some(error.at_site(engine.core.site)),
                }
                break;
            }
        }
        self.exchange_mail(sites);
        self.now = sites.iter().map(|(engine, _)| engine.core.now).min().unwrap_or(last);
        failure.map_or(Ok(progress), Err)
    }

    fn exchange_mail(&mut self, sites: &mut [Site]) {
        sites.iter_mut().for_each(|(engine, _)| engine.post.take_exports(&mut self.exports));
        for export in self.exports.drain(..) {
            let (engine, _) = &mut sites[usize::from(export.site.0)];
            engine.post.import(export, &mut engine.core);
        }
    }
}
