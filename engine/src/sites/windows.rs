//! Several sites, advancing together.
//!
//! Mail between sites takes at least the *lookahead*. So from the earliest time at which anything
//! is due, every site can run a half-open *window* of that length without hearing from the
//! others. They then exchange their mail. Windows depend on virtual time alone.
//!
//! This is the only loop over windows. Where other nodes run some of the sites, each exchange
//! also goes through [`Peers`]. Whatever decides how a run goes on is read from that exchange, so
//! that all nodes decide alike, and one that repeats the run decides as it did before.

use bevy_app::App;
use bevy_ecs::prelude::*;

use super::crew::Crew;
use super::peers::{Batch, Peers};
use super::share::Share;
use crate::driver::{Engine, Horizon};
use crate::error::SimResult;
use crate::mail::Export;
use crate::pace::{Gate, Input, Pacer, Progress};
use crate::time::nanos;
use crate::{SimError, SimPlugin, SimTime, Stopped};

/// What lasts from one run to the next.
pub(super) struct Windows {
    pub pacer: Pacer,
    pub now: SimTime,
    /// The last instant of the window that a run ended in the middle of.
    pub open_window: Option<SimTime>,
    pub is_stop_requested: bool,
    pub failure: Option<SimError>,
    lookahead_nanos: u64,
    share: Share,
    crew: Crew,
    exports: Vec<Export>,
}

pub(super) struct Site<'a> {
    pub engine: Box<Engine>,
    pub world: &'a mut World,
    /// How its part of the latest window ended.
    outcome: SimResult<Progress>,
    wants_stop: bool,
}

/// One run.
struct Stretch<'a> {
    windows: &'a mut Windows,
    sites: Vec<Site<'a>>,
    peers: Option<&'a mut dyn Peers>,
    end: SimTime,
    is_interrupted: bool,
}

impl Windows {
    pub fn new(plugin: &SimPlugin, share: Share) -> Self {
        Self {
            pacer: Pacer::new(plugin, false),
            now: SimTime::ZERO,
            open_window: None,
            is_stop_requested: false,
            failure: None,
            lookahead_nanos: nanos(plugin.settings.lookahead),
            share,
            crew: Crew::new(plugin.settings.threads.clone()),
            exports: Vec::new(),
        }
    }

    pub fn run(
        &mut self,
        apps: &mut [App],
        end: SimTime,
        peers: Option<&mut dyn Peers>,
    ) -> SimResult<Stopped> {
        let sites = apps.iter_mut().map(App::world_mut).map(|world| {
            let (engine, outcome) = (Engine::check_out(world), Ok(Progress::Done));
            Site { engine, world, outcome, wants_stop: false }
        });
        let peers = peers.map(|peers| peers as &mut dyn Peers);
        let mut stretch =
            Stretch { windows: self, sites: sites.collect(), peers, end, is_interrupted: false };
        let mut stopped = stretch.advance();

        let Stretch { windows, sites, peers, .. } = stretch;
        let was_interrupted = stopped == Ok(Stopped::Interrupted);
        windows.pacer.end(was_interrupted && peers.is_none());
        windows.pacer.keeps_aim = was_interrupted && peers.is_some_and(|it| it.wants_break());
        for Site { mut engine, world, .. } in sites {
            let rested = engine.rest(world);
            stopped = stopped.and_then(|stopped| rested.map(|()| stopped));
            engine.check_in(world);
        }
        windows.failure = stopped.clone().err().filter(|error| !error.can_go_on());
        stopped
    }
}

impl Stretch<'_> {
    fn advance(&mut self) -> SimResult<Stopped> {
        let mut start = self.exchange(None)?;
        // After the exchange, so that the wait for other nodes to begin is not lateness.
        self.windows.pacer.begin(self.windows.now);
        let mut is_at_end = false;
        loop {
            if self.is_stopped_by_job() {
                self.windows.is_stop_requested = false;
                return Ok(Stopped::ByJob);
            }
            if is_at_end {
                return Ok(Stopped::AtEnd);
            }
            if self.is_interrupted || self.peers.as_ref().is_some_and(|it| it.wants_break()) {
                return Ok(Stopped::Interrupted);
            }
            if self.windows.open_window.is_none() {
                if !self.wait_for_window(start)? {
                    start = self.exchange(None)?;
                    continue;
                }
                if start.min(self.end) == SimTime::NEVER {
                    return Ok(Stopped::Idle);
                }
                let last = start.plus(self.windows.lookahead_nanos - 1);
                let last = last.min(SimTime::from_nanos(u64::MAX - 1));
                self.windows.open_window = (start <= self.end).then_some(last);
            }
            let last = self.windows.open_window.map_or(self.end, |last| last.min(self.end));
            let outcome = self.run_sites_through(last);
            if outcome.is_ok() {
                self.windows.open_window.take_if(|last| *last <= self.windows.now);
                is_at_end = self.windows.now == self.end;
            }
            start = self.exchange(outcome.err())?;
        }
    }

    fn is_stopped_by_job(&self) -> bool {
        self.windows.is_stop_requested && self.windows.open_window.is_none()
    }

    /// Notes that the run was interrupted, and returns whether to give up at once. A node goes on
    /// to the next exchange, so that all stop there.
    fn interrupt(&mut self) -> bool {
        self.is_interrupted = true;
        if self.peers.is_some() {
            self.windows.pacer.control.clear_stop();
        }
        self.peers.is_none()
    }

    /// Returns whether the window's time on the wall has come. If not, something has changed.
    fn wait_for_window(&mut self, start: SimTime) -> SimResult<bool> {
        let target = start.min(self.end);
        loop {
            let inputs = self.windows.pacer.take_news(self.windows.now)?;
            if !inputs.is_empty() {
                return self.admit(inputs, target).map(|()| false);
            }
            for Site { engine, world, .. } in &mut self.sites {
                engine.guarded(|engine| engine.offer_look(engine.core.now, world))?;
            }
            if target == SimTime::NEVER {
                return Ok(true);
            }
            match self.windows.pacer.wait(target, start <= self.end)? {
                Gate::Open => return Ok(true),
                Gate::Interrupted => return Ok(!self.interrupt()),
                Gate::Woken => {}
            }
        }
    }

    fn admit(&mut self, inputs: Vec<Input>, latest: SimTime) -> SimResult {
        if self.peers.is_some() {
            return Err(SimError::setup("a node cannot take input from outside")
                .help("run the sites in one simulation, without peers"));
        }
        let position = self.windows.pacer.position(self.windows.now).min(latest);
        for input in inputs {
            let site = input.to.site().and_then(|site| self.windows.share.index_of(site));
            let engine = &mut self.sites[site.unwrap_or(0)].engine;
            engine.admit(input, engine.stamp_for(position));
        }
        Ok(())
    }

    /// Runs every site even if one fails, and reports the earliest error by time and site.
    fn run_sites_through(&mut self, last: SimTime) -> SimResult {
        let mut is_stop_put_off = false;
        loop {
            self.windows.crew.run(&mut self.sites, |site| site.run_through(last));
            let sites = self.sites.iter();
            self.windows.now = sites.clone().map(|it| it.engine.core.now).min().unwrap_or(last);
            self.windows.pacer.control.set_now(self.windows.now);
            self.windows.is_stop_requested |= sites.clone().any(|site| site.wants_stop);
            let failures = sites.clone().filter_map(|site| site.outcome.as_ref().err());
            if let Some(failure) = failures.min_by_key(|failure| failure.time()) {
                return Err(failure.clone());
            }
            if sites.clone().all(|site| site.outcome == Ok(Progress::Done)) {
                break;
            }
            // A stop waits for the window's end: no replay could bring the sites to different times.
            is_stop_put_off = self.interrupt();
            self.windows.pacer.control.clear_stop();
        }
        if is_stop_put_off {
            self.windows.pacer.control.stop();
        }
        Ok(())
    }

    /// Carries the mail between the sites, and returns when the next window starts.
    fn exchange(&mut self, failure: Option<SimError>) -> SimResult<SimTime> {
        let mut abroad = Vec::new();
        let Windows { exports, share, .. } = &mut *self.windows;
        self.sites.iter_mut().for_each(|site| site.engine.post.take_exports(exports));
        for export in exports.drain(..) {
            match share.index_of(export.site) {
                Some(index) => self.sites[index].import(export),
                None => abroad.push(export),
            }
        }
        let leaving = abroad.iter().map(Export::due).min().unwrap_or(SimTime::NEVER);
        let goes_on = failure.is_none()
            && self.windows.open_window.is_none()
            && !(self.windows.is_stop_requested || self.is_interrupted);
        let next_due = if goes_on { self.settle(leaving) } else { self.windows.now };

        let Some(peers) = &mut self.peers else { return failure.map_or(Ok(next_due), Err) };
        let Windows { share, is_stop_requested, now, .. } = &mut *self.windows;
        let mut own = Batch::new([*now, self.end], next_due, failure);
        (own.is_stop_requested, own.is_interrupted) = (*is_stop_requested, self.is_interrupted);
        own.journal.extend(self.sites.iter_mut().flat_map(|it| it.engine.state.take_journal()));
        own.pack(abroad, *share)?;

        let batches = own.trade(*peers, *share)?;
        for batch in &batches {
            *is_stop_requested |= batch.is_stop_requested;
            self.is_interrupted |= batch.is_interrupted;
            for (index, export) in batch.unpack(*share, *now)? {
                self.sites[index].import(export);
            }
        }
        Ok(batches.iter().map(|batch| batch.next_due).min().unwrap_or(next_due))
    }

    /// The earliest time at which anything is due here, or `limit`. It waits for the computes that
    /// could end sooner, unless that is past the run's end.
    fn settle(&mut self, limit: SimTime) -> SimTime {
        // Where a window starts decides where a stop or an error ends the run.
        self.sites.iter_mut().for_each(|site| site.engine.core.agenda.drop_cancelled_first());
        let mut earliest = self.sites.iter().fold(limit, |due, it| due.min(it.engine.next_due()));
        for index in 0..self.sites.len() {
            let through = earliest.min(self.end);
            while self.sites[index].engine.settle_tasks(through) == Progress::Interrupted {
                if self.interrupt() {
                    return self.windows.now;
                }
            }
            earliest = earliest.min(self.sites[index].engine.next_due());
        }
        earliest
    }
}

impl Site<'_> {
    fn import(&mut self, export: Export) {
        self.engine.post.import(export, &mut self.engine.core);
    }

    fn run_through(&mut self, last: SimTime) {
        let horizon = Horizon { end: last, is_one_tick: false };
        (self.outcome, self.wants_stop) = (Ok(Progress::Done), false);
        while self.engine.core.now <= last {
            match self.engine.guarded(|engine| engine.advance(self.world, horizon)) {
                Ok(Stopped::ByJob) => {
                    self.wants_stop = true;
                    continue;
                }
                Ok(Stopped::Interrupted) => self.outcome = Ok(Progress::Interrupted),
                Ok(Stopped::AtEnd | Stopped::Idle) => {}
                Err(error) => self.outcome = Err(error.at_site(self.engine.core.site)),
            }
            break;
        }
    }
}
