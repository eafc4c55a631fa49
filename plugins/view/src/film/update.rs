//! A film as the page reads it: all of it for a report, and what is new for the live page.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tickwright_engine::{Metric, SimTime, SiteId};

use super::painter::Frame;
use super::reel::{MAX_SHOWN_SITES, Metrics, Reel, is_repeat};
use super::timeline::{Burst, Collision, Event, Listed};
use super::{About, Film};
use crate::page::pack;

/// How much of a reel the page has. After a thinning it needs everything again.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    frame_thinnings: u64,
    event_thinnings: u64,
    frames: usize,
    events: usize,
    bursts: usize,
    labels: usize,
    agents: usize,
    collisions: usize,
}

/// The items from an index on.
#[derive(Serialize)]
struct Tail<T> {
    from: usize,
    items: Vec<T>,
}

fn tail<T: Clone>(all: &[T], from: usize) -> Tail<T> {
    let from = from.min(all.len());
    Tail { from, items: all[from..].to_vec() }
}

/// For each layer, the index of its bytes, or `None` if it is as in the frame before.
type FrameIndex = (SimTime, Vec<Option<usize>>);

#[derive(Serialize)]
struct SiteUpdate {
    site: SiteId,
    cursor: Cursor,
    layers: Vec<Arc<str>>,
    frames: Tail<FrameIndex>,
    present: Option<FrameIndex>,
    labels: Tail<String>,
    agents: Tail<Listed>,
    events: Tail<Event>,
    bursts: Tail<Burst>,
    open_bursts: Vec<Burst>,
    collisions: Tail<Collision>,
    unfollowed_from: Option<u64>,
}

impl Film {
    /// What a page that has come this far in each shown site lacks.
    pub(crate) fn update(
        &self,
        cursors: &[Cursor],
        about: &About,
        live: impl Serialize,
    ) -> Vec<u8> {
        #[derive(Serialize)]
        struct Update<L> {
            about: serde_json::Value,
            start: SimTime,
            sites: Vec<SiteUpdate>,
            metrics: BTreeMap<String, Vec<(SimTime, f64)>>,
            notes: BTreeSet<String>,
            live: L,
        }
        let (mut blobs, mut notes) = (Vec::new(), BTreeSet::new());
        let cursors = cursors.iter().copied().chain(std::iter::repeat(Cursor::default()));
        let shown = self.reels.iter().filter(|reel| reel.is_shown()).zip(cursors);
        let sites = shown.map(|(reel, cursor)| reel.update(cursor, &mut blobs, &mut notes));
        let sites: Vec<_> = sites.collect();
        if sites.len() < self.reels.len() {
            notes.insert(format!("The first {MAX_SHOWN_SITES} sites are shown."));
        }
        let (about, metrics) = (about.json(), self.metric_series());
        pack(&Update { about, start: self.start, sites, metrics, notes, live }, &blobs)
    }

    /// Each metric over time, merged over the sites.
    fn metric_series(&self) -> BTreeMap<String, Vec<(SimTime, f64)>> {
        let of_reel = |reel: &Arc<Reel>| reel.contents.lock().metrics.samples.clone();
        let sites: Vec<Vec<(SimTime, Metrics)>> = self.reels.iter().map(of_reel).collect();
        let fullest = sites.iter().max_by_key(|samples| samples.len()).into_iter().flatten();
        let mut series = BTreeMap::<_, Vec<_>>::new();
        for &(time, _) in fullest {
            let mut merged = BTreeMap::<&str, Metric>::new();
            for samples in &sites {
                let until = &samples[..samples.partition_point(|sample| sample.0 <= time)];
                for (name, metric) in until.last().into_iter().flat_map(|sample| &*sample.1) {
                    // The run's own summary reports a metric that is of two kinds.
                    let known = merged.entry(name).and_modify(|it| _ = it.merge(name, metric));
                    known.or_insert_with(|| metric.clone());
                }
            }
            for (name, metric) in merged {
                let value = metric.value().filter(|value| value.is_finite());
                series.entry(name.to_owned()).or_default().extend(value.map(|it| (time, it)));
            }
        }
        series
    }
}

impl Reel {
    fn update(
        &self,
        mut known: Cursor,
        blobs: &mut Vec<Arc<[u8]>>,
        notes: &mut BTreeSet<String>,
    ) -> SiteUpdate {
        let contents = self.contents.lock();
        let (timeline, frames) = (&contents.timeline, &contents.frames.samples);
        if known.frame_thinnings != contents.frame_thinnings {
            known.frames = 0;
        }
        if known.event_thinnings != timeline.thinnings {
            (known.events, known.bursts) = (0, 0);
        }
        notes.extend(contents.notes());

        let from = known.frames.min(frames.len());
        let new: Vec<_> = frames[from..].iter().chain(&contents.present).collect();
        let mut items = index_frames(from.checked_sub(1).map(|it| &frames[it].1), &new, blobs);
        SiteUpdate {
            site: self.site,
            cursor: Cursor {
                frame_thinnings: contents.frame_thinnings,
                event_thinnings: timeline.thinnings,
                frames: frames.len(),
                events: timeline.events.len(),
                bursts: timeline.bursts.len(),
                labels: timeline.labels.len(),
                agents: timeline.agents.len(),
                collisions: timeline.collisions.len(),
            },
            layers: contents.layers.clone(),
            present: items.pop_if(|_| contents.present.is_some()),
            frames: Tail { from, items },
            labels: tail(&timeline.labels, known.labels),
            agents: tail(&timeline.agents, known.agents),
            events: tail(&timeline.events, known.events),
            bursts: tail(&timeline.bursts, known.bursts),
            open_bursts: timeline.open_bursts.iter().flatten().copied().collect(),
            collisions: tail(&timeline.collisions, known.collisions),
            unfollowed_from: timeline.unfollowed_from(),
        }
    }
}

/// Adds the frames' bytes layer by layer, since like next to like compresses best.
fn index_frames(
    before: Option<&Frame>,
    frames: &[&(SimTime, Frame)],
    blobs: &mut Vec<Arc<[u8]>>,
) -> Vec<FrameIndex> {
    let mut indices: Vec<FrameIndex> = frames.iter().map(|it| (it.0, Vec::new())).collect();
    for layer in 0..frames.last().map_or(0, |(_, frame)| frame.len()) {
        let mut last = before;
        for ((_, frame), (_, index)) in frames.iter().zip(&mut indices) {
            if let Some(marks) = frame.get(layer) {
                let is_new = !last.is_some_and(|last| is_repeat(last, layer, marks));
                index.push(is_new.then_some(blobs.len()));
                blobs.extend(is_new.then(|| marks.clone()));
            }
            last = Some(frame);
        }
    }
    indices
}

impl About {
    fn json(&self) -> serde_json::Value {
        let summary = self.summary.as_ref();
        let tasks = summary.into_iter().flat_map(|it| &it.tasks).map(|(name, task)| {
            let means = [&task.wait_ms, &task.latency_ms, &task.age_ms].map(|times| times.mean());
            json!({"name": name, "counts": [task.committed, task.skipped, task.missed], "means": means})
        });
        json!({
            "title": self.title,
            // As text, since JavaScript would round a large one.
            "seed": self.seed.map(|seed| seed.to_string()),
            "parameters": self.parameters,
            "end": summary.map(|it| it.now),
            "digest": summary.map(|it| it.digest.to_string()),
            "counts": summary.map(|it| it.counts),
            "tasks": tasks.collect::<Vec<_>>(),
            "error": self.error,
        })
    }
}
