//! Where a body of a given size can go on a map.

use std::sync::Arc;

use bevy_ecs::prelude::*;
use glam::DVec2;
use tickwright_engine::Random;
use tickwright_space::{Cell, Disc, Grid, Map, Occupancy};

use crate::BLOCKED;

/// The least gap to a wall that a route leaves, in metres.
const MARGIN: f64 = 0.08;
/// A route pays for any gap narrower than this.
const COMFORT: f64 = 0.5;
/// What it pays at the least gap.
const TIGHT_COST: f64 = 60.0;
/// About the distance between nodes: close enough to find a doorway, and no closer.
const SPACING: f64 = 0.2;
/// Nodes are spread wider on a map that would otherwise have more than this.
const MAX_NODES: f64 = 3e7;
/// A place costs at most this, which leaves about a quarter of a metre to turn and pass in.
const PLACE_COST: u8 = 36;

/// A map as the global planner sees it: a grid of costs for the centre of a body. It belongs on the
/// environment, beside the [`Map`]. Clones share their data.
#[derive(Component, Clone, Debug)]
pub struct Roadmap {
    map: Map,
    radius: f64,
    costs: Arc<Grid<u8>>,
}

impl Roadmap {
    /// The roadmap for bodies of up to this radius.
    pub fn new(map: &Map, radius: f64) -> Self {
        let field = map.distance_field(spacing(map.grid()), radius + COMFORT);
        let costs = field.map(|cell, &clearance| {
            let gap = f64::from(clearance) - radius;
            let ground = match map.grid().at(field.centre(cell)) {
                Some(&Occupancy::Costly(cost)) => cost.min(100),
                _ => 0,
            };
            let tightness = (COMFORT - gap) / (COMFORT - MARGIN);
            if gap < MARGIN { BLOCKED } else { (TIGHT_COST * tightness) as u8 + ground }
        });
        Self { map: map.clone(), radius, costs: Arc::new(costs) }
    }

    /// The map that it was made from.
    pub fn map(&self) -> &Map {
        &self.map
    }

    /// The radius that it was made for.
    pub fn radius(&self) -> f64 {
        self.radius
    }

    /// The costs, for [`AStar`](crate::AStar).
    pub fn costs(&self) -> &Grid<u8> {
        &self.costs
    }

    /// The open node nearest to `point`, if there is one within a metre or so, and not beyond a wall.
    pub fn node_near(&self, point: DVec2) -> Option<Cell> {
        let away = |cell: &Cell| self.costs.centre(*cell).distance_squared(point);
        let open = || {
            let near = self.costs.cells_near(point, 1.0 + self.costs.resolution());
            near.filter(|&cell| self.costs[cell] != BLOCKED)
        };
        let is_in_sight = |&cell: &Cell| {
            let from = Disc { centre: self.costs.centre(cell), radius: 1e-6 };
            // An estimate of a position can lie in a wall.
            self.map.is_wall(point) || self.map.stops(from, point - from.centre).is_none()
        };
        let by_distance = |a: &Cell, b: &Cell| away(a).total_cmp(&away(b));
        let nearest = open().min_by(by_distance).filter(is_in_sight);
        nearest.or_else(|| open().filter(is_in_sight).min_by(by_distance))
    }

    /// Up to `count` random places at least `apart` metres from each other, all in the largest
    /// connected part of the floor. Places with room around them are used up first.
    pub fn scatter(&self, count: usize, apart: f64, random: &mut Random) -> Vec<DVec2> {
        let mut nodes = self.largest_region();
        random.shuffle(&mut nodes);
        let cells = || nodes.iter().map(|&node| self.cell_of(node));
        let is_tight = |&cell: &Cell| self.costs[cell] > PLACE_COST;
        let cells = cells().filter(|cell| !is_tight(cell)).chain(cells().filter(is_tight));
        let mut taken = self.costs.map(|_, _| false);
        let claim = |node| {
            let place = (!taken[node]).then(|| self.costs.centre(node))?;
            self.costs.cells_near(place, apart).for_each(|near| taken[near] = true);
            Some(place)
        };
        cells.filter_map(claim).take(count).collect()
    }

    /// The numbers of its nodes, which are a quarter of the size of their cells.
    fn largest_region(&self) -> Vec<u32> {
        let number = |Cell { x, y }| (y * self.costs.width() + x) as u32;
        let mut unseen = self.costs.map(|_, &cost| cost != BLOCKED);
        let mut largest = Vec::new();
        for seed in self.costs.cells() {
            let mut region =
                Vec::from_iter(std::mem::take(&mut unseen[seed]).then(|| number(seed)));
            let mut explored = 0;
            while let Some(&node) = region.get(explored) {
                let beside = self.costs.beside(self.cell_of(node));
                region.extend(beside.filter(|&it| std::mem::take(&mut unseen[it])).map(number));
                explored += 1;
            }
            if region.len() > largest.len() {
                largest = region;
            }
        }
        largest
    }

    fn cell_of(&self, node: u32) -> Cell {
        let width = self.costs.width() as u32;
        Cell { x: (node % width) as usize, y: (node / width) as usize }
    }
}

/// A whole number of fine cells, or an odd fraction of a coarse one, which puts a node in the middle
/// of every passage that is one cell wide.
fn spacing(grid: &Grid<Occupancy>) -> f64 {
    let wanted = SPACING.max((grid.size().element_product() / MAX_NODES).sqrt());
    let cells = wanted / grid.resolution() + 1e-6;
    match cells {
        1.0.. => grid.resolution() * cells.floor(),
        _ => grid.resolution() / (2.0 * ((1.0 / cells - 1.0) / 2.0).floor() + 1.0),
    }
}
