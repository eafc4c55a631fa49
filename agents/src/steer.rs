//! The built-in local planner.
//!
//! It picks a target on the path, a little to one side if somebody stands in the way. It then works
//! out from the scan how far the robot could go along each of a fan of headings, and takes the one
//! that gets it nearest to the target.

use glam::DVec2;
use tickwright_engine::{Latency, Task, ms, us};
use tickwright_space::Frame;

use crate::estimate::NEARBY;
use crate::headings::{HEADINGS, free_ways, squeezed};
use crate::{Path, Situation, Velocity, local_planner};

/// The least and the greatest distance along the path to the target, in metres.
const LOOKAHEAD: (f64, f64) = (0.5, 1.6);
/// How far the straight line to the target may stray from the path.
const CORNER_CUT: f64 = 0.15;
/// The gap that the robot likes to keep.
const ROOMY: f64 = 0.2;
/// Squeezing through must end this much nearer to the target to be worth it.
const TIGHT_PENALTY: f64 = 0.25;
/// How far to the side the target moves, to pass somebody.
const SIDESTEP: f64 = 0.55;
/// What a right angle of turning costs, in metres. It keeps the robot from dithering.
const TURN_PENALTY: f64 = 0.08;
/// The robot slows so as to take this long over the free way ahead, in seconds.
const HEADWAY: f64 = 0.7;

/// [`steer`] as the local planner, with a latency of 40 ms plus 2 µs for each unit of its work.
pub fn steering_planner() -> Task<Velocity> {
    local_planner(|situation, run| steer(situation, |units| run.count(units)))
        .takes(Latency::counted(ms(40), us(2)))
}

/// Chooses a velocity that follows the path and avoids what the scan shows. It tells `count` of its
/// work, a unit being one return tested against one heading.
pub fn steer(situation: &Situation, mut count: impl FnMut(u64)) -> Velocity {
    let Situation { pose, radius, drive, path, .. } = situation;
    let target = target_on(path);
    let target = target + sidestep(situation, target);
    let (heading, distance) = (target - pose.position).normalize_and_length();
    let towards = Frame { origin: pose.position, heading };
    let obstacles: Vec<_> = situation.nearby.iter().map(|&at| towards.to_local(at)).collect();
    let speed = |free: f64| (free / HEADWAY).min(drive.max_speed);

    count(obstacles.len() as u64);
    let off_the_line = |at: &DVec2| at.distance_squared(DVec2::X * at.x.min(distance).max(0.0));
    if obstacles.iter().all(|at| off_the_line(at) > (radius + ROOMY) * (radius + ROOMY)) {
        return Velocity(heading * speed(distance));
    }

    let facing = towards.vector_to_local(pose.heading());
    let mut best = (f64::INFINITY, DVec2::ZERO);
    let tight = squeezed(&obstacles, *radius);
    for (reach, penalty) in [(radius + ROOMY, 0.0), (tight, TIGHT_PENALTY)] {
        count((obstacles.len() * HEADINGS) as u64);
        for (way, free) in free_ways(&obstacles, reach) {
            let travel = (distance * way.x).min(free).max(0.0);
            let short = (way * travel - DVec2::X * distance).length_squared().sqrt();
            let cost = short + penalty + TURN_PENALTY * (1.0 - way.dot(facing));
            if cost < best.0 && travel > 0.0 {
                best = (cost, way * speed(distance.min(free)));
            }
        }
    }
    Velocity(heading.rotate(best.1))
}

/// The farthest point ahead that the path leads to in nearly a straight line.
fn target_on(path: &Path) -> DVec2 {
    let ahead = path.ahead();
    let is_straight_to = |end: usize| {
        let line = (ahead[end] - ahead[0]).normalize_or_zero();
        ahead[..end].iter().all(|&at| line.perp_dot(at - ahead[0]).abs() <= CORNER_CUT)
    };
    let in_reach = path.measured().enumerate().take_while(|&(end, (_, along))| {
        end <= 1 || along <= LOOKAHEAD.0 || (along <= LOOKAHEAD.1 && is_straight_to(end))
    });
    in_reach.last().map_or(DVec2::ZERO, |(_, (point, _))| point)
}

/// The path keeps clear of walls, so whatever stands on it is a body. The robot passes it on the
/// right, unless it is well over to that side already. A robot coming the other way sees the same,
/// and so the two agree without a word.
fn sidestep(situation: &Situation, target: DVec2) -> DVec2 {
    let Situation { pose, path, radius, nearby, .. } = situation;
    let start = path.ahead().first().copied().unwrap_or(target);
    let (heading, length) = (target - start).normalize_and_length();
    let lane = Frame { origin: start, heading };
    let me = lane.to_local(pose.position);
    let is_on_path = |at: DVec2| {
        let mut stretch = path.measured().take_while(|(_, along)| *along <= NEARBY);
        stretch.any(|(point, _)| point.distance_squared(at) < radius * radius)
    };

    let blockers = nearby.iter().map(|&at| (at, lane.to_local(at))).filter(|&(at, seen)| {
        seen.x > me.x && seen.x < length + 0.6 && seen.y.abs() < *radius && is_on_path(at)
    });
    let Some((_, nearest)) = blockers.min_by(|a, b| a.1.x.total_cmp(&b.1.x)) else {
        return DVec2::ZERO;
    };
    let side = if nearest.y - me.y < -0.5 * radius { 1.0 } else { -1.0 };
    // No sidestep is wanted at the end of the path, which has to be reached.
    heading.perp() * side * SIDESTEP * (length / LOOKAHEAD.1).min(1.0)
}
