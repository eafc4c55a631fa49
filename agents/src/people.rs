//! People, who walk from goal to goal and step round whatever is in their way.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bevy_app::{App, Plugin};
use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{AgentId, InEnvironment, IntoJob, JobTime, Random, SimApp, SimTime, hz};
use tickwright_space::{
    Body, Drive, DriveCommand, Environments, Lidar, Pose, Readings, Scan, Twist,
};
use tickwright_view::{Colour, Pen, ViewApp};

use crate::control::{Brakes, follow};
use crate::estimate::outline;
use crate::navigator::{ARRIVED, after};
use crate::route::RouteRequest;
use crate::{Path, Roadmap, Route, Situation, steer};

/// How often a person looks and chooses a step.
const GLANCES_PER_SECOND: u32 = 10;
/// How long a person stays at a goal, in seconds.
const PAUSE: Range<f64> = 1.0..5.0;
/// How long a person bears being held up before going somewhere else.
const PATIENCE: Range<f64> = 1.5..3.0;

/// Makes every [`Person`] walk.
pub struct PeoplePlugin;

impl Plugin for PeoplePlugin {
    fn build(&self, app: &mut App) {
        app.add_job(walk.every(hz(GLANCES_PER_SECOND))).register::<Person>();
        app.draw("people", |pen: &mut Pen, (_, pose, body): (&Person, &Pose, &Body)| {
            pen.colour(Colour::Orange).body(*pose, body.radius);
        });
    }
}

/// Someone who walks between goals. People are part of the scenery: they know where they are, and
/// their thinking takes no time.
#[derive(Component, Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    goals: Arc<[DVec2]>,
    path: Path,
    /// When to choose the next goal, unless there is progress first.
    moves_on: SimTime,
}

impl Person {
    /// A person's radius, in metres.
    pub const RADIUS: f64 = 0.2;

    /// A person who walks at 1.2 m/s between random ones of `goals`. Add a `Pose`, and an
    /// environment that has a [`Roadmap`].
    pub fn between(goals: Arc<[DVec2]>) -> impl Bundle {
        let legs = Drive { max_speed: 1.2, max_acceleration: 3.0, ..Drive::HOLONOMIC };
        let eyes = Lidar::new(180, 3.0).every(hz(GLANCES_PER_SECOND));
        let person = Self { goals, path: Path::default(), moves_on: SimTime::ZERO };
        (person, Body { radius: Self::RADIUS }, legs, eyes)
    }

    fn update(&mut self, now: SimTime, from: DVec2, roadmap: &Roadmap, random: &mut Random) {
        if self.path.advance(from) > 0.0 {
            self.moves_on = after(now, PATIENCE, random);
        }
        if !self.path.ahead().is_empty() && self.path.ends_near(from, ARRIVED) {
            (self.path, self.moves_on) = (Path::default(), after(now, PAUSE, random));
        }
        if now >= self.moves_on
            && let Some(&goal) = random.pick(&self.goals)
        {
            let request = RouteRequest { roadmap: roadmap.clone(), from, goal, blockage: None };
            self.path = match request.plan(random, |_| ControlFlow::Continue(())) {
                Route::ToGoal(path) => path,
                _ => Path::default(),
            };
            self.moves_on = after(now, PATIENCE, random);
        }
    }
}

fn walk(
    time: JobTime,
    roadmaps: Environments<Roadmap>,
    mut people: Query<(
        (&AgentId, Option<&InEnvironment>, &Pose, &Body, &Drive, &Readings<Scan>),
        (&mut Person, &mut Random, &mut DriveCommand),
    )>,
) -> Result {
    for ((&id, floor, &pose, body, &drive, scans), (mut person, mut random, mut step)) in
        &mut people
    {
        person.update(time.now(), pose.position, roadmaps.of(id, floor)?, &mut random);
        step.0 = Twist::default();
        let Some(seen) = scans.latest(time.now()).filter(|_| !person.path.ahead().is_empty())
        else {
            continue;
        };
        let (scan, path, radius) = (seen.value.clone(), person.path.clone(), body.radius);
        let nearby = outline(&scan, pose);
        let situation = Situation { pose, scan, scanned_from: pose, nearby, path, radius, drive };
        let brakes = Brakes::new(body, &drive, (time.now() - seen.captured) + 2 * time.dt());
        step.0 =
            brakes.apply(follow(steer(&situation, |_| ()), pose, &drive), pose, &situation.nearby);
    }
    Ok(())
}
