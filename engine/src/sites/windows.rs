//! Several sites, advancing together.
//!
//! Mail between sites takes at least the *lookahead*. So from the earliest time at which anything
//! is due, every site can run a half-open *window* of that length without hearing from the
//! others. They then exchange their mail. Windows depend on virtual time alone.

use bevy_app::App;
use bevy_ecs::prelude::*;

use crate::driver::{Engine, Horizon};
use crate::error::SimResult;
use crate::mail::Export;
use crate::pace::{Gate, Pacer, Progress};
use crate::time::nanos;
use crate::{SimError, SimPlugin, SimTime, Stopped};

pub(super) struct Conductor {
    pub pacer: Pacer,
    lookahead_nanos: u64,
    pub now: SimTime,
    /// The last instant of the window that a run ended in the middle of.
    pub open_window: Option<SimTime>,
    pub is_stop_requested: bool,
    pub failure: Option<SimError>,
    exports: Vec<Export>,
}

type Site<'a> = (Box<Engine>, &'a mut World);

impl Conductor {
    pub fn new(plugin: &SimPlugin) -> Self {
        Self {
            pacer: Pacer::new(plugin, false),
            lookahead_nanos: nanos(plugin.settings.lookahead),
            now: SimTime::ZERO,
            open_window: None,
            is_stop_requested: false,
            failure: None,
            exports: Vec::new(),
        }
    }

    pub fn run(&mut self, apps: &mut [App], end: SimTime) -> SimResult<Stopped> {
        let worlds = apps.iter_mut().map(App::world_mut);
        let mut sites: Vec<_> = worlds.map(|world| (Engine::check_out(world), world)).collect();

        self.pacer.begin(self.now);
        let mut stopped = self.advance(&mut sites, end);
        self.pacer.end(stopped == Ok(Stopped::Interrupted));
        for (mut engine, world) in sites {
            let rested = engine.rest(world);
            stopped = stopped.and_then(|stopped| rested.map(|()| stopped));
            engine.check_in(world);
        }
        self.failure = stopped.clone().err().filter(|error| !error.can_go_on());
        stopped
    }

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
                let (engine, _) = &mut sites[site.unwrap_or(0)];
                engine.admit(input, engine.stamp_for(position));
            }
            self.exchange_mail(sites);
            let mut start = next_due(sites);
            for (engine, world) in sites.iter_mut() {
                engine.guarded(|engine| engine.offer_look(engine.core.now, world))?;
                if engine.settle_tasks(start.min(end)) == Progress::Interrupted {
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
