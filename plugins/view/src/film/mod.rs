//! A run's pictures, timelines and metrics, kept within a fixed size.

mod painter;
mod reel;
mod strip;
mod timeline;
mod update;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bevy_app::App;
use tickwright_engine::{SimAccess, SimApp, SimError, SimTime, Summary};
use tickwright_record::write_whole;

use self::reel::{Camera, Reel};
#[cfg(feature = "serve")]
pub(crate) use self::update::Cursor;
use crate::page::Page;

/// What a page says of its run.
#[derive(Clone, Debug, Default)]
pub struct About {
    /// The heading.
    pub title: String,
    /// The seed.
    pub seed: Option<u64>,
    /// Each parameter, as it would be typed.
    pub parameters: BTreeMap<String, String>,
    /// The result, once there is one.
    pub summary: Option<Summary>,
    /// Why the run failed, if it did.
    pub error: Option<String>,
}

/// Records what a report or the live page shows. A long or large run is thinned, so that its memory
/// stays bounded, and the page says how.
///
/// ```
/// # use {bevy_app::App, tickwright_engine::*, tickwright_view::*};
/// # let path = std::env::temp_dir().join(format!("report-{}.html", std::process::id()));
/// # let mut app = App::new();
/// let film = Film::start([&mut app], ms(100));
/// app.run_for(secs(10))?;
/// film.stop([&mut app])?;
/// let about = About { title: "drones".into(), summary: Some(app.summary()?), ..About::default() };
/// film.write_report(&path, &about)?;
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), SimError>(())
/// ```
#[derive(Clone)]
pub struct Film {
    reels: Arc<[Arc<Reel>]>,
    start: SimTime,
}

impl Film {
    /// A report is thinned until its file is no larger than this.
    pub const MAX_REPORT_BYTES: usize = 10_000_000;

    /// Films these sites from now on, with a frame at each multiple of `every`.
    pub fn start<'a>(sites: impl IntoIterator<Item = &'a mut App>, every: Duration) -> Self {
        let mut start = SimTime::ZERO;
        let reels = sites.into_iter().map(|site| {
            start = site.now();
            let reel = Arc::new(Reel::new(site.site(), site.site_count(), start, every));
            site.add_watcher(Camera::new(reel.clone()));
            reel
        });
        Self { reels: reels.collect(), start }
    }

    /// Takes the last frame, and stops filming these sites.
    pub fn stop<'a>(&self, sites: impl IntoIterator<Item = &'a mut App>) -> Result<(), SimError> {
        sites.into_iter().try_for_each(App::remove_watchers::<Camera>)
    }

    /// Writes one HTML file, which needs no network.
    pub fn write_report(&self, path: &Path, about: &About) -> Result<(), SimError> {
        loop {
            let page = Page::RUN.holding(&self.update(&[], about, ()));
            if page.len() <= Self::MAX_REPORT_BYTES || !self.thin() {
                return write_whole(path, page.as_bytes()).map(drop);
            }
        }
    }

    /// Halves the larger part of each reel. Returns false if nothing is left to halve.
    fn thin(&self) -> bool {
        let thin = |reel: &Arc<Reel>| {
            let mut contents = reel.contents.lock();
            let (frames, events) = contents.weights();
            if frames >= events && contents.halve_frames() {
                return true;
            }
            contents.timeline.halve_events();
            contents.timeline.halve_bursts();
            events > 0
        };
        self.reels.iter().map(thin).filter(|&has_thinned| has_thinned).count() > 0
    }

    /// Has each site draw itself as it is now, when it next can.
    #[cfg(feature = "serve")]
    pub(crate) fn ask_for_present(&self) {
        self.reels.iter().for_each(|reel| reel.ask_for_present());
    }
}
