//! The global planner: a way to the goal, a way round what blocks it, or a place to give way in.

use std::f64::consts::TAU;
use std::ops::ControlFlow;

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::Random;
use tickwright_space::Cell;

use crate::headings::{free_ways, squeezed};
use crate::navigator::ARRIVED;
use crate::{AStar, BLOCKED, Path, Roadmap};

/// Routes cost at most this many times the best, for a small share of the nodes.
const GREED: f64 = 1.6;
/// A return farther than this from every wall is taken to be a body, in metres.
const OFF_THE_WALL: f64 = 0.1;
/// The gap that a detour leaves to a body.
const DETOUR_MARGIN: f64 = 0.12;
/// How much longer than the blocked route a detour may be, for each setback in a row.
const DETOUR_METRES: f64 = 25.0;
/// How much farther an agent looks for a refuge with each setback in a row.
const RETREAT_METRES: f64 = 2.0;
const MAX_RETREAT_METRES: f64 = 16.0;
/// How many places are considered as a refuge.
const REFUGES: usize = 48;
/// The spacing of the points on a way out.
const WAY_OUT_STEP: f64 = 0.1;

/// What the global planner returns.
#[derive(Component, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Route {
    /// The way to the goal.
    ToGoal(Path),
    /// The goal is cut off by other bodies for now. This leads out of their way.
    ToRefuge(Path),
    /// There is nowhere to go.
    Nowhere,
}

/// What the global planner is asked.
#[derive(Clone, Debug)]
pub(crate) struct RouteRequest {
    /// Where bodies can go.
    pub roadmap: Roadmap,
    /// Where the agent thinks that it is.
    pub from: DVec2,
    /// Where it wants to be.
    pub goal: DVec2,
    /// What stopped it on its last route, if anything did.
    pub blockage: Option<Blockage>,
}

/// What an agent knows when it has stopped making progress.
#[derive(Clone, Debug)]
pub(crate) struct Blockage {
    /// The returns of its scan nearby, in the world.
    pub seen: Vec<DVec2>,
    /// The route that it was trying to follow.
    pub path: Path,
    /// How many times in a row it has been stopped, with this one.
    pub setbacks: u32,
}

impl RouteRequest {
    /// Plans the route. `expanded` is told of the work as in [`AStar::find_reporting`].
    pub fn plan(
        &self,
        random: &mut Random,
        mut expanded: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Route {
        let (costs, closed) = (self.roadmap.costs(), self.closed_nodes());
        let start = self.roadmap.node_near(self.from);
        let mut way_to = |end: DVec2, metres: f64| {
            let max_cost = GREED * metres / costs.resolution();
            let search = AStar { costs, closed: &closed, greed: GREED, max_cost };
            let found = search.find_reporting(start?, self.roadmap.node_near(end)?, &mut expanded);
            Some(Path::new(found.ok()?.cells.into_iter().map(|cell| costs.centre(cell))))
        };
        let Some(blockage) = &self.blockage else {
            return way_to(self.goal, f64::INFINITY).map_or(Route::Nowhere, Route::ToGoal);
        };

        let setbacks = f64::from(blockage.setbacks);
        // Where detours keep failing, some agents must step out of the crowd.
        let tries_detour = blockage.setbacks < 3 || random.chance(0.5);
        let longest = blockage.path.length_ahead() + DETOUR_METRES * setbacks;
        if let Some(detour) = tries_detour.then(|| way_to(self.goal, longest)).flatten() {
            return Route::ToGoal(detour);
        }
        let reach = (RETREAT_METRES * (1.0 + setbacks)).min(MAX_RETREAT_METRES);
        // The roadmap is too coarse to show the way out of a tight huddle, so some go by sight.
        let by_roadmap = blockage.setbacks < 2 || random.chance(0.6);
        let refuges = if by_roadmap { self.refuges(blockage, reach, random) } else { Vec::new() };
        let retreat = refuges.into_iter().find_map(|refuge| way_to(refuge, 1.5 * reach));
        retreat.or_else(|| self.way_out(blockage, random)).map_or(Route::Nowhere, Route::ToRefuge)
    }

    /// A short straight path in one of the directions that the scan shows to be the most open.
    fn way_out(&self, blockage: &Blockage, random: &mut Random) -> Option<Path> {
        let seen: Vec<_> = blockage.seen.iter().map(|&at| at - self.from).collect();
        let (_, way, length) = free_ways(&seen, squeezed(&seen, self.roadmap.radius()))
            .map(|(way, free)| (way, free.min(RETREAT_METRES)))
            .filter(|&(_, free)| free > WAY_OUT_STEP)
            .map(|(way, free)| (free * random.uniform(0.5..1.0), way, free))
            .max_by(|a, b| a.0.total_cmp(&b.0))?;
        let steps = ((length + ARRIVED) / WAY_OUT_STEP) as u32;
        Some(Path::new((0..steps).map(|step| self.from + way * WAY_OUT_STEP * f64::from(step))))
    }

    /// The nodes that the bodies in sight stand on.
    fn closed_nodes(&self) -> Vec<Cell> {
        let seen = self.blockage.iter().flat_map(|blockage| &blockage.seen);
        let bodies = seen.filter(|&&at| self.roadmap.map().clearance(at, 1.0) > OFF_THE_WALL);
        let around = |&at: &DVec2| {
            // An agent that stands closer than the margin must still be able to leave.
            let reach = (self.roadmap.radius() + DETOUR_MARGIN).min(at.distance(self.from));
            self.roadmap.costs().cells_near(at, reach)
        };
        bodies.flat_map(around).collect()
    }

    /// Random open places within `reach`, those first that are well off the contested route.
    fn refuges(&self, blockage: &Blockage, reach: f64, random: &mut Random) -> Vec<DVec2> {
        let merit = |place: DVec2| {
            let route = blockage.path.points().iter();
            let off_route = route.map(|at| at.distance_squared(place)).fold(1.0, f64::min).sqrt();
            off_route + 0.2 * place.distance(self.from) / reach
        };
        let anywhere = std::iter::repeat_with(|| {
            let way = DVec2::from_angle(random.uniform(0.0..TAU));
            self.from + way * reach * random.uniform(0.3..1.0)
        });
        let is_open = |at: &DVec2| self.roadmap.costs().at(*at).is_some_and(|&it| it != BLOCKED);
        let open = anywhere.take(16 * REFUGES).filter(is_open).take(REFUGES);
        let mut places: Vec<_> = open.map(|place| (merit(place), place)).collect();
        places.sort_by(|a, b| b.0.total_cmp(&a.0));
        places.into_iter().map(|(_, place)| place).collect()
    }
}
