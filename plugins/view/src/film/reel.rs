//! All that is kept of one site, and the watcher that fills it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tickwright_engine::{Metric, Observation, Sight, SimError, SimTime, SiteId, Watcher};

use super::painter::{Frame, Painter};
use super::strip::Strip;
use super::timeline::Timeline;

/// The sites after these give only their metrics.
pub(super) const MAX_SHOWN_SITES: u16 = 16;
/// These two are shared among the sites. With them, a film takes about 40 MB of memory at most.
const MAX_FRAME_BYTES: usize = 24 << 20;
const MAX_EVENTS: usize = 250_000;
const MAX_FRAMES: usize = 4000;
const MAX_METRIC_SAMPLES: usize = 600;
const FRAMES_PER_METRIC_SAMPLE: u32 = 5;
/// Drawing for the live page may take one part in this many of the run's time.
const LIVE_SHARE: u32 = 20;

pub(super) type Metrics = Arc<BTreeMap<String, Metric>>;

pub(super) struct Reel {
    pub site: SiteId,
    /// Set by the live page, for a frame of the present.
    is_asked: AtomicBool,
    pub contents: Mutex<Contents>,
}

pub(super) struct Contents {
    pub frames: Strip<Frame>,
    pub present: Option<(SimTime, Frame)>,
    pub layers: Vec<Arc<str>>,
    pub metrics: Strip<Metrics>,
    pub timeline: Timeline,
    pub frame_thinnings: u64,
    /// Less the first frame, which no thinning removes.
    frame_bytes: usize,
    max_frame_bytes: usize,
    painter_notes: Vec<String>,
    rests_until: Instant,
}

impl Reel {
    pub fn new(site: SiteId, site_count: u16, start: SimTime, interval: Duration) -> Self {
        let share = usize::from(site_count.min(MAX_SHOWN_SITES));
        let contents = Contents {
            frames: Strip::new(start, interval),
            present: None,
            layers: Vec::new(),
            metrics: Strip::new(start, interval.saturating_mul(FRAMES_PER_METRIC_SAMPLE)),
            timeline: Timeline::new(MAX_EVENTS / share),
            frame_thinnings: 0,
            frame_bytes: 0,
            max_frame_bytes: MAX_FRAME_BYTES / share,
            painter_notes: Vec::new(),
            rests_until: Instant::now(),
        };
        Self { site, is_asked: AtomicBool::new(false), contents: Mutex::new(contents) }
    }

    pub fn is_shown(&self) -> bool {
        self.site.0 < MAX_SHOWN_SITES
    }

    #[cfg(feature = "serve")]
    pub fn ask_for_present(&self) {
        if self.is_shown() && self.contents.lock().rests_until <= Instant::now() {
            self.is_asked.store(true, Relaxed);
        }
    }
}

impl Contents {
    fn add_frame(&mut self, time: SimTime, frame: Frame) {
        if let Some((_, last)) = self.frames.samples.last() {
            match new_bytes(last, &frame) {
                0 => return,
                bytes => self.frame_bytes += bytes,
            }
        }
        self.frames.samples.push((time, frame));
        while (self.frame_bytes > self.max_frame_bytes || self.frames.samples.len() > MAX_FRAMES)
            && self.halve_frames()
        {}
    }

    /// Returns false if there are too few.
    pub fn halve_frames(&mut self) -> bool {
        if self.frames.samples.len() <= 3 {
            return false;
        }
        let count = self.frames.samples.len();
        while self.frames.samples.len() == count {
            self.frames.halve();
        }
        let pairs = self.frames.samples.windows(2);
        self.frame_bytes = pairs.map(|pair| new_bytes(&pair[0].1, &pair[1].1)).sum();
        self.frame_thinnings += 1;
        true
    }

    /// Roughly what the frames and the events add to a page.
    pub fn weights(&self) -> (usize, usize) {
        const BYTES_PER_EVENT: usize = 20;
        let events = self.timeline.events.len() + self.timeline.bursts.len();
        (self.frame_bytes, events * BYTES_PER_EVENT)
    }

    /// What has been left out.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let frames = (self.frame_thinnings > 0)
            .then(|| format!("Frames are thinned to one every {:?}.", self.frames.interval()));
        frames.into_iter().chain(self.painter_notes.clone()).chain(self.timeline.notes())
    }
}

fn new_bytes(last: &Frame, frame: &Frame) -> usize {
    let is_new = |(index, layer): &(usize, &Arc<[u8]>)| !is_repeat(last, *index, layer);
    frame.iter().enumerate().filter(is_new).map(|(_, layer)| layer.len()).sum()
}

pub(super) fn is_repeat(last: &Frame, index: usize, layer: &Arc<[u8]>) -> bool {
    last.get(index).is_some_and(|last| Arc::ptr_eq(last, layer))
}

/// Fills a reel. It draws without the reel's lock, so that a reader never waits for a frame.
pub(super) struct Camera {
    reel: Arc<Reel>,
    painter: Painter,
    next_look: SimTime,
}

impl Camera {
    pub fn new(reel: Arc<Reel>) -> Self {
        Self { reel, painter: Painter::default(), next_look: SimTime::ZERO }
    }

    fn take_frame(&mut self, sight: &mut Sight) {
        let is_asked = self.reel.is_asked.swap(false, Relaxed);
        let time = self.reel.contents.lock().frames.claim(sight);
        if time.is_none() && !is_asked {
            return;
        }
        let began = Instant::now();
        let frame = self.painter.paint(sight);
        let mut contents = self.reel.contents.lock();
        contents.timeline.look(sight);
        contents.layers = self.painter.names();
        contents.painter_notes = self.painter.notes().collect();
        contents.rests_until = began + LIVE_SHARE * began.elapsed();
        contents.present = Some((sight.now(), frame.clone()));
        if let Some(time) = time {
            contents.add_frame(time, frame);
        }
    }

    fn take_metrics(&mut self, sight: &mut Sight) -> Result<(), SimError> {
        let Some(time) = self.reel.contents.lock().metrics.claim(sight) else { return Ok(()) };
        let metrics = Arc::new(sight.metrics()?);
        let strip = &mut self.reel.contents.lock().metrics;
        strip.samples.push((time, metrics));
        while strip.samples.len() > MAX_METRIC_SAMPLES {
            strip.halve();
        }
        Ok(())
    }
}

impl Watcher for Camera {
    fn observe(&mut self, now: SimTime, observation: &Observation) -> Result<(), SimError> {
        if self.reel.is_shown() {
            self.reel.contents.lock().timeline.observe(now, observation);
        }
        Ok(())
    }

    fn wants_look(&self, unchanged_until: SimTime) -> bool {
        self.next_look < unchanged_until || self.reel.is_asked.load(Relaxed)
    }

    fn look(&mut self, sight: &mut Sight) -> Result<(), SimError> {
        if self.reel.is_shown() {
            self.take_frame(sight);
        }
        self.take_metrics(sight)?;
        let contents = self.reel.contents.lock();
        let next_frame = if self.reel.is_shown() { contents.frames.next() } else { SimTime::NEVER };
        self.next_look = next_frame.min(contents.metrics.next());
        Ok(())
    }
}
