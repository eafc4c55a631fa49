//! A planar lidar that sees walls and bodies.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{AgentId, InEnvironment, JobTime, Parallel, Random, Rate, Wakes};

use crate::{Body, Disc, Environments, Fan, Pose, Readings, Scene};

/// A lidar at an agent's [`Pose`]. It fills the agent's `Readings<Scan>`.
#[derive(Component, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[require(Pose, Readings<Scan>, Random<Lidar>)]
pub struct Lidar {
    /// Where the beams point.
    pub fan: Fan,
    /// How far they reach, in metres.
    pub range: f64,
    /// The standard deviation of the error in each return, in metres.
    pub noise: f64,
    /// From capture until the scan can be used.
    pub delay: Duration,
}

impl Lidar {
    /// An exact and instant lidar that looks all round.
    pub fn new(beams: usize, range: f64) -> Self {
        Self { fan: Fan::all_round(beams), range, noise: 0.0, delay: Duration::ZERO }
    }

    /// The lidar with its timer, to add to an agent. It scans at once, and then at `rate`.
    pub fn every(self, rate: impl Into<Rate>) -> impl Bundle {
        (self, super::sampling::<Self>(rate))
    }
}

/// One sweep of a [`Lidar`]. Clones share their data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// Where the beams pointed.
    pub fan: Fan,
    /// The distance along each beam, in metres. One that met nothing has `max_range`.
    pub ranges: Arc<[f32]>,
    /// The lidar's range.
    pub max_range: f32,
}

impl Scan {
    /// The returns nearer than `reach`, as points in the sensor's frame.
    pub fn points(&self, reach: f64) -> impl Iterator<Item = DVec2> {
        let reach = self.max_range.min(reach as f32);
        let beams = self.fan.directions().iter().zip(self.ranges.iter());
        beams.filter(move |beam| *beam.1 < reach).map(|(&way, &range)| way * f64::from(range))
    }

    /// The mean of the ranges.
    pub fn mean_range(&self) -> f64 {
        // Eight sums side by side fill a vector register, and add up the same on any processor.
        let mut sums = [0.0; 8];
        for ranges in self.ranges.chunks(8) {
            sums.iter_mut().zip(ranges).for_each(|(sum, &range)| *sum += f64::from(range));
        }
        sums.iter().sum::<f64>() / self.ranges.len() as f64
    }
}

pub(crate) fn take_scans(
    time: JobTime,
    mut wakes: Wakes<Lidar>,
    mut parallel: Parallel,
    maps: Environments,
    bodies: Query<(&AgentId, Option<&InEnvironment>, &Body, &Pose)>,
    lidars: Query<(&AgentId, Option<&InEnvironment>, &Lidar, &Pose)>,
    mut outputs: Query<(&mut Readings<Scan>, &mut Random<Lidar>)>,
) -> Result {
    let mut crowds: BTreeMap<_, Vec<(AgentId, Disc)>> = BTreeMap::new();
    for (&agent, environment, body, &pose) in &bodies {
        let crowd = crowds.entry(environment.map(|it| it.0)).or_default();
        crowd.push((agent, body.outline(agent, pose)?));
    }
    crowds.values_mut().for_each(|crowd| crowd.sort_unstable_by_key(|body| body.0));

    let (mut scenes, mut due) = (BTreeMap::new(), Vec::new());
    for entity in wakes.read().map(|wake| wake.entity()) {
        let Ok((&agent, environment, lidar, &pose)) = lidars.get(entity) else { continue };
        let (map, floor) = (maps.of(agent, environment)?, environment.map(|it| it.0));
        let crowd = crowds.entry(floor).or_default();
        scenes.entry(floor).or_insert_with(|| Scene::new(map, crowd.iter().map(|body| body.1)));
        let own = crowd.binary_search_by_key(&agent, |body| body.0).ok();
        let random = outputs.get_mut(entity)?.1.fork();
        due.push((entity, lidar, pose.checked(agent)?, floor, own, random));
    }

    let mut scans = Vec::with_capacity(due.len());
    parallel.for_each_into(due, &mut scans, |(entity, lidar, pose, floor, own, random), scans| {
        let ranges = scenes[&floor].cast(pose, &lidar.fan, lidar.range, own);
        scans.push((entity, lidar.delay, with_noise(lidar, ranges, random)));
    });
    for (entity, delay, scan) in scans {
        outputs.get_mut(entity)?.0.capture(time.now(), delay, scan);
    }
    Ok(())
}

fn with_noise(lidar: &Lidar, mut ranges: Vec<f32>, mut random: Random) -> Scan {
    let max_range = lidar.range as f32;
    if lidar.noise > 0.0 {
        for range in ranges.iter_mut().filter(|range| **range < max_range) {
            *range = (random.normal(f64::from(*range), lidar.noise) as f32).clamp(0.0, max_range);
        }
    }
    Scan { fan: lidar.fan.clone(), ranges: ranges.into(), max_range }
}
