//! What a robot makes of its sensors: where it is, and what is around it.

use std::collections::VecDeque;
use std::time::Duration;

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{JobTime, Parallel, SimTime, secs};
use tickwright_space::{Fix, Odometry, Pose, Reading, Readings, Scan};

/// How long odometry is remembered at most. A reading that comes later than this is misplaced.
const MEMORY: Duration = secs(20);

/// How far away returns matter for steering and braking, in metres.
pub(crate) const NEARBY: f64 = 2.4;
/// Returns closer together than this share of their distance add nothing to an outline.
const GRAIN: f64 = 0.08;

/// A robot's belief: the latest position fix, carried forward by the odometry since its capture.
/// The latest scan is placed in the same way, so a late reading is old but not displaced.
#[derive(Component, Clone, Debug, Default, Serialize, Deserialize)]
pub struct Estimate {
    /// Odometry, back to the oldest capture that a reading still on its way can have.
    trail: VecDeque<(SimTime, Pose)>,
    /// When the fix in use was captured, and where it puts the odometry's frame in the world.
    anchor: Option<(SimTime, Pose)>,
    sighting: Option<Sighting>,
}

/// A scan, placed in the odometry's frame, which does not jump when a fix comes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sighting {
    pub captured: SimTime,
    pub scan: Scan,
    pub from: Pose,
    pub nearby: Vec<DVec2>,
}

impl Estimate {
    /// Where the robot thinks that it is, once it has had a fix.
    pub fn pose(&self) -> Option<Pose> {
        self.to_world(self.odometry()?)
    }

    pub(crate) fn odometry(&self) -> Option<Pose> {
        self.trail.back().map(|&(_, pose)| pose)
    }

    pub(crate) fn sighting(&self) -> Option<&Sighting> {
        self.sighting.as_ref()
    }

    pub(crate) fn to_world(&self, odometry: Pose) -> Option<Pose> {
        self.anchor.map(|(_, frame)| frame.then(odometry))
    }

    fn take_odometry(&mut self, &Reading { captured, value, .. }: &Reading<Odometry>) {
        if self.trail.back().is_none_or(|&(latest, _)| latest < captured) {
            self.trail.push_back((captured, value.0));
        }
        let needed_from = self.fixed().min(self.scanned()).unwrap_or_default();
        let is_spent =
            |&(next, _): &(SimTime, Pose)| next <= needed_from || captured - next > MEMORY;
        while self.trail.get(1).is_some_and(is_spent) {
            self.trail.pop_front();
        }
    }

    fn take_fix(&mut self, &Reading { captured, value, .. }: &Reading<Fix>) {
        if self.fixed() != Some(captured) {
            let back_to_origin = self.odometry_at(captured).step_to(Pose::default());
            self.anchor = Some((captured, value.0.then(back_to_origin)));
        }
    }

    fn take_scan(&mut self, &Reading { captured, value: ref scan, .. }: &Reading<Scan>) {
        if self.scanned() != Some(captured) {
            let from = self.odometry_at(captured);
            let nearby = outline(scan, from);
            self.sighting = Some(Sighting { captured, scan: scan.clone(), from, nearby });
        }
    }

    fn fixed(&self) -> Option<SimTime> {
        self.anchor.map(|(captured, _)| captured)
    }

    fn scanned(&self) -> Option<SimTime> {
        self.sighting().map(|sighting| sighting.captured)
    }

    fn odometry_at(&self, time: SimTime) -> Pose {
        let later = self.trail.partition_point(|&(captured, _)| captured <= time);
        self.trail[later.saturating_sub(1)].1
    }
}

/// The nearby returns of a scan that was taken `from` a pose, thinned out.
pub(crate) fn outline(scan: &Scan, from: Pose) -> Vec<DVec2> {
    let mut kept: Vec<DVec2> = Vec::with_capacity(96);
    let (mut last, mut skipped) = (DVec2::INFINITY, None);
    for point in scan.points(NEARBY) {
        let (step, grain) = (last.distance_squared(point), GRAIN * GRAIN * point.length_squared());
        if step < grain {
            skipped = Some(point);
            continue;
        }
        // The last return before a jump is a corner, or the edge of a body.
        kept.extend(skipped.take().filter(|_| step > 4.0 * grain));
        kept.push(point);
        last = point;
    }
    let frame = from.frame();
    kept.extend(skipped);
    kept.iter_mut().for_each(|point| *point = frame.to_world(*point));
    kept
}

pub(crate) fn estimate(
    time: JobTime,
    mut parallel: Parallel,
    mut robots: Query<(&mut Estimate, &Readings<Odometry>, &Readings<Fix>, &Readings<Scan>)>,
) {
    let now = time.now();
    parallel.for_each(&mut robots, |(mut estimate, odometry, fixes, scans)| {
        if let Some(odometry) = odometry.latest(now) {
            estimate.take_odometry(odometry);
            fixes.latest(now).into_iter().for_each(|fix| estimate.take_fix(fix));
            scans.latest(now).into_iter().for_each(|scan| estimate.take_scan(scan));
        }
    });
}
