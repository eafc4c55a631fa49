//! What journals, snapshots and comparisons need from a simulation.

use bevy_app::App;
use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};

use super::Simulation;
use crate::driver::Engine;
use crate::error::SimResult;
use crate::state::{SiteImage, Tally, decode, encode};
use crate::{Digest, Fact, JournalEntry, SimError, SimTime, SiteId};

#[derive(Serialize, Deserialize)]
struct Image {
    sites: Vec<SiteImage>,
    has_run: bool,
    open_window: Option<SimTime>,
    is_stop_requested: bool,
}

impl Simulation {
    fn each_site<T>(
        &mut self,
        mut visit: impl FnMut(&mut Engine, &mut World) -> SimResult<T>,
    ) -> SimResult<Vec<T>> {
        self.sites.iter_mut().map(|site| Engine::with(site.world_mut(), &mut visit)).collect()
    }

    /// The fingerprint of the state as it is now.
    pub fn digest(&mut self) -> Result<Digest, SimError> {
        let digests = self.each_site(Engine::digest)?;
        Ok(digests.into_iter().reduce(Digest::then).expect("there is a site"))
    }

    /// Shows each piece of the state that the digest covers, in no fixed order.
    pub fn inspect(&mut self, mut show: impl FnMut(SiteId, Fact)) -> Result<(), SimError> {
        let tally = |engine: &mut Engine, world: &mut World| {
            let site = engine.core.site;
            engine.tally(&mut Tally::Shown(&mut |fact| show(site, fact)), world)
        };
        self.each_site(tally).map(drop)
    }

    /// The names of a site's jobs and tasks that can write the registered type of this name.
    pub fn writers_of(&mut self, site: SiteId, name: &str) -> Vec<String> {
        let site = self.share.index_of(site).map(|index| &mut self.sites[index]);
        site.map(|it| Engine::with(it.world_mut(), |engine, _| engine.writers_of(name)))
            .unwrap_or_default()
    }

    /// The time of the next tick at any site, or `end` if that is sooner.
    pub fn next_tick(&mut self, end: SimTime) -> Result<SimTime, SimError> {
        self.prepare()?;
        let next = self.each_site(|engine, _| {
            // If the wait is interrupted, so is the run that follows.
            let _ = engine.settle_tasks(end);
            Ok(engine.next_due())
        })?;
        Ok(next.into_iter().fold(end, SimTime::min))
    }

    /// Gives every random stream a new start, which depends on this seed and on the time.
    /// Streams that the model has made for itself with `fork` go on as they were.
    pub fn fork(&mut self, seed: u64) -> Result<(), SimError> {
        // A replay forks after the tick of that time, even at 0.
        self.run_until(self.now())?;
        self.reseed(seed);
        let entry = JournalEntry::Fork { time: self.now(), seed };
        Engine::with(self.sites[0].world_mut(), |engine, _| engine.state.note(|| entry));
        Ok(())
    }

    pub(super) fn reseed(&mut self, seed: u64) {
        for site in &mut self.sites {
            Engine::with(site.world_mut(), |engine, world| engine.reseed(seed, world));
        }
    }

    /// Returns what the simulation has taken from its host since the last call. It keeps nothing
    /// before the first.
    pub fn take_journal(&mut self) -> Vec<JournalEntry> {
        let take = |site: &mut App| Engine::with(site.world_mut(), |it, _| it.state.take_journal());
        self.sites.iter_mut().flat_map(take).collect()
    }

    /// Keeps nothing more for [`Self::take_journal`], until that is called again.
    pub fn stop_journal(&mut self) {
        for site in &mut self.sites {
            Engine::with(site.world_mut(), |engine, _| engine.state.journal = None);
        }
    }

    /// Has the runs up to `until` take their input, forks, and measured and live latencies from a
    /// journal, and not from the host. These entries are not journaled again.
    pub fn follow<'a>(
        &mut self,
        journal: impl IntoIterator<Item = &'a JournalEntry>,
        until: SimTime,
    ) -> Result<(), SimError> {
        self.prepare()?;
        let now = self.now();
        let mut by_site = vec![Vec::new(); self.share.site_count];
        for entry in journal {
            let misfit = || SimError::setup("the journal does not fit this simulation");
            match *entry {
                JournalEntry::Fork { time, .. } | JournalEntry::Input { due: time, .. }
                    if time < now =>
                {
                    return Err(misfit());
                }
                JournalEntry::Fork { time, seed } => self.forks.insert(0, (time, seed)),
                JournalEntry::Input { site, .. } | JournalEntry::Latency { site, .. } => {
                    by_site.get_mut(usize::from(site.0)).ok_or_else(misfit)?.push(entry);
                }
            }
        }
        for (site, entries) in self.sites.iter_mut().zip(&by_site[self.share.sites()]) {
            Engine::with(site.world_mut(), |engine, _| engine.follow(entries, until));
        }
        Ok(())
    }

    /// The whole state as bytes, or `None` unless every site has declared
    /// [`all_state_is_registered`](crate::SimApp::all_state_is_registered). It waits for the computes
    /// that are under way, and fails where it can see that the declaration is false.
    pub fn image(&mut self) -> Result<Option<Vec<u8>>, SimError> {
        self.prepare()?;
        if self.each_site(|engine, _| Ok(engine.state.is_complete))?.contains(&false) {
            return Ok(None);
        }
        let windows = self.windows.as_ref();
        let (open_window, is_stop_requested) =
            windows.map(|it| (it.open_window, it.is_stop_requested)).unwrap_or_default();
        encode(&Image {
            sites: self.each_site(Engine::image)?,
            has_run: self.has_run,
            open_window,
            is_stop_requested,
        })
        .map(Some)
    }

    /// Takes on the state of an [`image`](Self::image). The simulation must have been set up in
    /// the same way as that one, and not have run. After an error it is of no further use.
    pub fn restore(&mut self, image: &[u8]) -> Result<(), SimError> {
        self.prepare()?;
        let Image { sites, has_run, open_window, is_stop_requested } = decode(image)?;
        if sites.len() != self.sites.len() || std::mem::replace(&mut self.has_run, has_run) {
            return Err(SimError::setup("the image does not fit this simulation")
                .help("restore it into a new simulation of the same model"));
        }
        let mut sites = sites.into_iter();
        self.each_site(|engine, world| {
            let image = sites.next().expect("there are as many images as sites");
            engine.restore(image, world).map_err(|error| engine.fail(error))
        })?;
        if let Some(windows) = &mut self.windows {
            let now = self.sites.iter().map(crate::SimAccess::now).min().unwrap_or_default();
            (windows.now, windows.open_window) = (now, open_window);
            windows.is_stop_requested = is_stop_requested;
            windows.pacer.control.set_now(now);
        }
        Ok(())
    }
}
