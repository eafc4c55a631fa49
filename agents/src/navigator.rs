//! Getting a robot to its goal: when to plan, when to plan again, and when to give way.
//!
//! Robots do not negotiate. One that has made no progress for a while plans a detour round the
//! bodies that it sees. If there is none it withdraws to a refuge, waits, and tries again, going
//! farther each time.
//!
//! Who withdraws is settled by a rule that all can apply alone: those heading one way by the compass
//! hold their ground longer, so a whole queue gives way together. That way changes every minute, so
//! nobody starves. Patience and waits are also random, for the standoffs that the rule leaves open.

use std::ops::{ControlFlow, Range};
use std::time::Duration;

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{
    AgentId, Ending, Finished, InEnvironment, Inbox, JobTime, Latency, Random, SimError, SimTime,
    StartTask, Task, TaskEnd, WhenBusy, ms, secs, us,
};
use tickwright_space::{Drive, Environments, Fix, Odometry, Readings, Scan};

use crate::route::{Blockage, RouteRequest};
use crate::{Estimate, NavigationJobs, Path, Roadmap, Route, Setpoint};

/// How near to the end of a path counts as being there, in metres.
pub(crate) const ARRIVED: f64 = 0.3;
/// How far around a blocked robot bodies are planned round.
const BLOCKERS_WITHIN: f64 = 3.0;
/// How long a robot bears making no progress, in seconds.
const PATIENCE: Range<f64> = 2.0..5.0;
/// How much longer a robot with the right of way bears it.
const INSISTENCE: Duration = secs(10);
/// How long one direction has the right of way.
const TURN: Duration = secs(60);
/// How long a robot waits in a refuge.
const WAIT: Range<f64> = 0.5..4.0;
/// How many metres of progress clear the record of one setback.
const RECOVERY: f64 = 4.0;

/// Takes a robot to the goals that it is given.
///
/// The robot needs a `Body`, a `Drive`, a `Lidar`, an `Odometer` and a `PositionFix`, and its
/// environment a [`Roadmap`].
#[derive(Component, Clone, Debug, Default, Serialize, Deserialize)]
#[require(Estimate, Setpoint, Random<Navigator>)]
pub struct Navigator {
    goal: DVec2,
    stage: Stage,
    /// The latest route to the goal.
    route: Path,
    setbacks: u32,
    metres_since_setback: f64,
    is_cut_off: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    #[default]
    Idle,
    /// A route is to be asked for at this time.
    Waiting(SimTime),
    Planning {
        is_blocked: bool,
    },
    /// `retreat` is followed in place of the route, if there is one.
    Driving {
        retreat: Option<Path>,
        gives_up: SimTime,
    },
}

impl Navigator {
    /// Heads for `goal`, unless it does already. It stands until it has a new route, so give a goal
    /// that moves no more than once a second or so.
    pub fn go_to(&mut self, goal: DVec2) {
        if self.goal() != Some(goal) {
            *self = Self { goal, stage: Stage::Waiting(SimTime::ZERO), ..Self::default() };
        }
    }

    /// Whether the map has no way to its goal. It keeps looking for one until it is given another.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off
    }

    /// Where it is going, unless it has arrived or was never sent anywhere.
    pub fn goal(&self) -> Option<DVec2> {
        (self.stage != Stage::Idle).then_some(self.goal)
    }

    /// The path that it is following now.
    pub fn path(&self) -> Option<&Path> {
        match &self.stage {
            Stage::Driving { retreat, .. } => Some(retreat.as_ref().unwrap_or(&self.route)),
            _ => None,
        }
    }

    /// Moves on from `position`. Returns whether a route is wanted.
    fn update(&mut self, now: SimTime, position: DVec2, random: &mut Random<Self>) -> bool {
        let is_blocked = match &mut self.stage {
            Stage::Waiting(until) if now >= *until => false,
            Stage::Driving { retreat, gives_up } => {
                let is_retreating = retreat.is_some();
                let path = retreat.as_mut().unwrap_or(&mut self.route);
                let progress = path.advance(position);
                if path.ends_near(position, ARRIVED) {
                    let wait = Stage::Waiting(after(now, WAIT, random));
                    self.stage = if is_retreating { wait } else { Stage::Idle };
                    return false;
                }
                if progress > 0.0 {
                    *gives_up = after(now, PATIENCE, random);
                }
                let is_stuck = now >= *gives_up
                    && (is_retreating
                        || now >= *gives_up + INSISTENCE
                        || !has_right_of_way(path, now));
                self.recover(if is_retreating { 0.0 } else { progress });
                if !is_stuck {
                    return false;
                }
                (self.setbacks, self.metres_since_setback) = (self.setbacks + 1, 0.0);
                true
            }
            _ => return false,
        };
        self.stage = Stage::Planning { is_blocked };
        true
    }

    fn recover(&mut self, metres: f64) {
        self.metres_since_setback += metres;
        if self.metres_since_setback > RECOVERY * f64::from(self.setbacks) {
            self.setbacks = 0;
        }
    }

    fn request(&self, estimate: &Estimate, roadmap: &Roadmap) -> Option<RouteRequest> {
        let Stage::Planning { is_blocked } = self.stage else { return None };
        let blockage = estimate.sighting().filter(|_| is_blocked).and_then(|sighting| {
            let frame = estimate.to_world(sighting.from)?.frame();
            let seen = sighting.scan.points(BLOCKERS_WITHIN).map(|at| frame.to_world(at)).collect();
            Some(Blockage { seen, path: self.route.clone(), setbacks: self.setbacks })
        });
        let from = estimate.pose()?.position;
        Some(RouteRequest { roadmap: roadmap.clone(), from, goal: self.goal, blockage })
    }
}

fn has_right_of_way(path: &Path, now: SimTime) -> bool {
    // Turning by the golden angle, no direction is ever passed over for long.
    const GOLDEN_ANGLE: f64 = 2.399963;
    let turns = (now.as_secs_f64() / TURN.as_secs_f64()).floor() + 1.0;
    let next_metre = path.measured().take_while(|&(_, along)| along <= 1.0).last();
    next_metre.is_some_and(|(end, _)| {
        (end - path.ahead()[0]).dot(DVec2::from_angle(turns * GOLDEN_ANGLE)) > 0.0
    })
}

pub(crate) fn after<P: Send + Sync>(
    now: SimTime,
    seconds: Range<f64>,
    random: &mut Random<P>,
) -> SimTime {
    now + Duration::from_secs_f64(random.uniform(seconds))
}

type Equipment = (Has<Drive>, Has<Readings<Scan>>, Has<Readings<Odometry>>, Has<Readings<Fix>>);

fn check_equipment(robot: AgentId, has: [bool; 4]) -> Result<(), SimError> {
    let mut parts = ["a `Drive`", "a `Lidar`", "an `Odometer`", "a `PositionFix`"].iter().zip(has);
    parts.find(|(_, has)| !has).map_or(Ok(()), |(part, _)| {
        Err(SimError::setup(format!("agent {robot} cannot navigate without {part}"))
            .help("add it; a sensor needs `.every(rate)`"))
    })
}

pub(crate) fn navigate(
    time: JobTime,
    roadmaps: Environments<Roadmap>,
    mut endings: Inbox<TaskEnd<Route>>,
    mut planner: StartTask<Route>,
    mut robots: Query<(
        &AgentId,
        Option<&InEnvironment>,
        &Estimate,
        Equipment,
        &mut Navigator,
        &mut Random<Navigator>,
    )>,
) -> Result {
    for end in endings.read().filter(|end| end.ending != Ending::Committed) {
        if let Ok((.., mut navigator, _)) = robots.get_mut(end.entity())
            && matches!(navigator.stage, Stage::Planning { .. })
        {
            navigator.stage = Stage::Waiting(time.now());
        }
    }
    for (&robot, environment, estimate, equipment, mut navigator, mut random) in &mut robots {
        if navigator.goal().is_some() {
            check_equipment(robot, equipment.into())?;
        }
        let Some(pose) = estimate.pose() else { continue };
        if navigator.update(time.now(), pose.position, &mut random) {
            roadmaps.of(robot, environment)?;
            planner.start(robot);
        }
    }
    Ok(())
}

/// The global planner of every [`Navigator`]: A* on the [`Roadmap`], with a latency of 20 ms plus
/// 10 µs for each node expanded. Add it beside [`NavigationPlugin`](crate::NavigationPlugin).
pub fn global_planner() -> Task<Route> {
    Task::with(
        |(&robot, floor, navigator, estimate): (
            &AgentId,
            &InEnvironment,
            &Navigator,
            &Estimate,
        ),
         roadmaps: &Environments<Roadmap>| {
            navigator.request(estimate, roadmaps.of(robot, Some(floor)).ok()?)
        },
        |request, run| {
            request.plan(&mut run.random().fork(), |nodes| {
                run.count(nodes);
                if run.should_stop() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })
        },
    )
    .commit_with(take_route)
    .named("global_planner")
    .after(NavigationJobs::Navigate)
    .takes(Latency::counted(ms(20), us(10)))
    .when_busy(WhenBusy::Restart)
}

fn take_route(
    In(plan): In<Finished<Route>>,
    time: JobTime,
    mut robots: Query<(&mut Navigator, &mut Random<Navigator>)>,
) {
    let Ok((mut navigator, mut random)) = robots.get_mut(plan.entity) else { return };
    // It has been given another goal since it asked.
    let Stage::Planning { is_blocked } = navigator.stage else { return };
    navigator.is_cut_off = !is_blocked && plan.result == Route::Nowhere;
    let gives_up = after(time.now(), PATIENCE, &mut random);
    navigator.stage = match plan.result {
        Route::ToGoal(route) => {
            navigator.route = route;
            Stage::Driving { retreat: None, gives_up }
        }
        Route::ToRefuge(retreat) => Stage::Driving { retreat: Some(retreat), gives_up },
        Route::Nowhere => Stage::Waiting(after(time.now(), WAIT, &mut random)),
    };
}
