//! The seam for local planners: what one is given, and what it returns.

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{Finished, JobTime, Task, TaskRun};
use tickwright_space::{Body, Drive, Pose, Scan};

use crate::{Estimate, NavigationJobs, Navigator, Path, Setpoint};

/// All that a local planner knows.
#[derive(Clone, Debug)]
pub struct Situation {
    /// Where the robot thinks that it is.
    pub pose: Pose,
    /// Its latest scan.
    pub scan: Scan,
    /// Where it thinks that it was when that scan was captured.
    pub scanned_from: Pose,
    /// The outline of what that scan shows within 2.4 m, as a few dozen points in the world.
    pub nearby: Vec<DVec2>,
    /// The path to follow, which is not empty.
    pub path: Path,
    /// The robot's radius.
    pub radius: f64,
    /// The robot's limits.
    pub drive: Drive,
}

impl Situation {
    pub(crate) fn of(estimate: &Estimate, path: &Path, body: &Body, drive: &Drive) -> Option<Self> {
        let sighting = estimate.sighting().filter(|_| !path.ahead().is_empty())?;
        let frame = estimate.to_world(Pose::default())?.frame();
        Some(Self {
            nearby: sighting.nearby.iter().map(|&point| frame.to_world(point)).collect(),
            pose: estimate.pose()?,
            scan: sighting.scan.clone(),
            scanned_from: estimate.to_world(sighting.from)?,
            path: path.clone(),
            radius: body.radius,
            drive: *drive,
        })
    }
}

/// A local planner's answer: the velocity that it wants, in m/s in the world's frame. The controller
/// turns the robot that way and drives.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Velocity(pub DVec2);

/// Makes `plan` the local planner of every [`Navigator`]: a task that starts again whenever it ends.
/// Give it a latency, and add it beside [`NavigationPlugin`](crate::NavigationPlugin).
///
/// While a robot has no path, or no readings yet, `plan` is not called and the answer is to stand.
pub fn local_planner(
    plan: impl Fn(&Situation, &mut TaskRun) -> Velocity + Send + Sync + 'static,
) -> Task<Velocity> {
    Task::new(
        |(estimate, navigator, body, drive): (&Estimate, &Navigator, &Body, &Drive)| {
            Situation::of(estimate, navigator.path()?, body, drive)
        },
        move |situation, run| situation.map(|it| plan(&it, run)).unwrap_or_default(),
    )
    .commit_with(set_velocity)
    .named("local_planner")
    .after(NavigationJobs::Navigate)
    .asap()
}

fn set_velocity(In(plan): In<Finished<Velocity>>, time: JobTime, mut robots: Query<&mut Setpoint>) {
    if let Ok(mut setpoint) = robots.get_mut(plan.entity) {
        *setpoint = Setpoint { velocity: plan.result, planned: plan.started, given: time.now() };
    }
}
