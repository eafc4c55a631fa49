//! What a robot makes of its sensors: where it is, and what is around it.

use std::collections::VecDeque;
use std::time::Duration;

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{JobTime, SimTime, secs};
use tickwright_space::{Fix, Odometry, Pose, Readings, Scan};

/// How long odometry is remembered at most. A reading that comes later than this is misplaced.
const MEMORY: Duration = secs(20);

/// Returns within this many metres are kept at hand for the controller.
pub(crate) const NEARBY: f64 = 2.0;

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

    fn odometry_at(&self, time: SimTime) -> Pose {
        let later = self.trail.partition_point(|&(captured, _)| captured <= time);
        self.trail[later.saturating_sub(1)].1
    }
}

pub(crate) fn estimate(
    time: JobTime,
    mut robots: Query<(&mut Estimate, &Readings<Odometry>, &Readings<Fix>, &Readings<Scan>)>,
) {
    let now = time.now();
    for (mut estimate, odometry, fixes, scans) in &mut robots {
        let Some(odometry) = odometry.latest(now) else { continue };
        if estimate.trail.back().is_none_or(|&(captured, _)| captured < odometry.captured) {
            estimate.trail.push_back((odometry.captured, odometry.value.0));
        }

        let fixed = estimate.anchor.map(|(captured, _)| captured);
        if let Some(fix) = fixes.latest(now).filter(|fix| Some(fix.captured) != fixed) {
            let back_to_origin = estimate.odometry_at(fix.captured).step_to(Pose::default());
            estimate.anchor = Some((fix.captured, fix.value.0.then(back_to_origin)));
        }

        let scanned = estimate.sighting().map(|sighting| sighting.captured);
        if let Some(reading) = scans.latest(now).filter(|scan| Some(scan.captured) != scanned) {
            let (captured, scan) = (reading.captured, reading.value.clone());
            let from = estimate.odometry_at(captured);
            let frame = from.frame();
            let nearby = scan.points(NEARBY).map(|point| frame.to_world(point)).collect();
            estimate.sighting = Some(Sighting { captured, scan, from, nearby });
        }

        let needed_from = fixed.min(scanned).unwrap_or_default();
        let is_spent = |&(next, _): &(SimTime, Pose)| next <= needed_from || now - next > MEMORY;
        while estimate.trail.get(1).is_some_and(is_spent) {
            estimate.trail.pop_front();
        }
    }
}
