//! Runs a window's sites on several threads, when that pays. Nothing here affects a result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::windows::Site;
use crate::threads::Threads;

/// Sharing wakes a worker, and moves the mail between the cores' caches, so it must save this much.
const WORTH_SHARING: Duration = Duration::from_micros(100);
/// Windows that are far too short to share are timed this rarely.
const TIMING_INTERVAL: u32 = 17;

pub(super) struct Crew {
    threads: Arc<Threads>,
    /// The time that sharing saved, or would have, in the recent windows.
    saving: Duration,
    windows: u32,
}

impl Crew {
    pub fn new(threads: Arc<Threads>) -> Self {
        Self { threads, saving: Duration::ZERO, windows: 0 }
    }

    pub fn run(&mut self, sites: &mut [Site], run: impl Fn(&mut Site) + Sync) {
        let threads = self.threads.count.min(sites.len());
        let is_timed =
            self.saving > WORTH_SHARING / 8 || self.windows.is_multiple_of(TIMING_INTERVAL);
        self.windows = self.windows.wrapping_add(1);
        if threads == 1 || !is_timed || sites.iter().any(is_bound_to_thread) {
            return sites.iter_mut().for_each(run);
        }

        let mut timed: Vec<_> = sites.iter_mut().map(|site| (site, Duration::ZERO)).collect();
        let run = |(site, spent): &mut (&mut Site, Duration)| {
            let began = Instant::now();
            run(site);
            *spent = began.elapsed();
        };
        if self.saving > WORTH_SHARING {
            self.threads.share(&mut timed, run);
        } else {
            timed.iter_mut().for_each(run);
        }
        let times = timed.iter().map(|(_, spent)| *spent);
        let (all, longest) = (times.clone().sum::<Duration>(), times.max().unwrap_or_default());
        let saving = all - longest.max(all / threads as u32);
        // Where one site has most of the work, the threads do more good in its own loops.
        let saving = if saving > all / 4 { saving } else { Duration::ZERO };
        self.saving = (self.saving * 3 + saving) / 4;
    }
}

/// Bevy ties non-send data to its thread, and a watcher of several sites sees them in order.
fn is_bound_to_thread(site: &Site) -> bool {
    !site.engine.core.watchers.is_empty() || !site.world.storages().non_sends.is_empty()
}
