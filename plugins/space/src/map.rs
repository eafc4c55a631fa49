//! An occupancy grid, indexed for geometric questions.

use std::sync::Arc;

use bevy_ecs::component::Component;
use glam::DVec2;

use crate::shapes::Rect;
use crate::tree::BoxTree;
use crate::{Cell, Disc, Grid, Occupancy};

/// Walls are grown by this many metres, so that rounding lets no ray through the point where two
/// cells meet.
const SEAL: f64 = 1e-9;

/// Testing a few boxes in a row costs less than choosing among them.
const WALLS_PER_LEAF: usize = 4;

/// The floor that bodies move on. Everything beyond its edge is wall. Clones share their data.
#[derive(Component, Clone, Debug)]
pub struct Map(Arc<Indexed>);

#[derive(Debug)]
struct Indexed {
    grid: Grid<Occupancy>,
    /// Boxes that cover the walls' surface, in the grid's frame.
    walls: BoxTree,
}

impl Map {
    /// Indexes the walls of `grid`.
    pub fn new(grid: Grid<Occupancy>) -> Self {
        let boxes = surface(&grid).into_iter().chain(border(&grid));
        let walls = BoxTree::new(
            boxes.map(|wall| Rect { min: wall.min - SEAL, max: wall.max + SEAL }),
            WALLS_PER_LEAF,
        );
        Self(Arc::new(Indexed { grid, walls }))
    }

    /// The cells.
    pub fn grid(&self) -> &Grid<Occupancy> {
        &self.0.grid
    }

    /// Whether a point is in a wall or off the map.
    pub fn is_wall(&self, point: DVec2) -> bool {
        self.grid().at(point).is_none_or(|cell| cell.is_wall())
    }

    /// The exact distance from a point to the nearest wall, or `reach` if none is nearer.
    pub fn clearance(&self, point: DVec2, reach: f64) -> f64 {
        if self.is_wall(point) {
            return 0.0;
        }
        let at = self.grid().frame().to_local(point);
        let mut least = f64::INFINITY;
        self.walls().near(at, reach, |_, wall| least = least.min(wall.distance_squared(at)));
        least.sqrt().min(reach)
    }

    /// The [`clearance`](Self::clearance) at the centres of cells `resolution` metres wide.
    pub fn distance_field(&self, resolution: f64, reach: f64) -> Grid<f32> {
        let size = (self.grid().size() / resolution - 1e-6).ceil();
        let blank = Grid::from_fn(size.x as usize, size.y as usize, resolution, |_| ())
            .with_origin(self.grid().origin());
        let mut field =
            blank.map(|cell, ()| if self.is_wall(blank.centre(cell)) { 0.0 } else { reach as f32 });
        for (wall, _) in &self.walls().boxes {
            for cell in field.cells_between(wall.min - reach, wall.max + reach) {
                let distance = wall.distance_squared(field.local_centre(cell)).sqrt();
                field[cell] = field[cell].min(distance as f32);
            }
        }
        field
    }

    /// The share of `step` that `mover` can make before it touches a wall, if it does. A disc that
    /// touches a wall already may leave it; one whose centre is inside a wall cannot move.
    pub fn stops(&self, mover: Disc, step: DVec2) -> Option<f64> {
        if self.is_wall(mover.centre) {
            return Some(0.0);
        }
        let frame = self.grid().frame();
        let mover = Disc { centre: frame.to_local(mover.centre), ..mover };
        let step = frame.vector_to_local(step);
        let reach = mover.radius + step.length_squared().sqrt() / 2.0 + SEAL;
        let mut first = f64::INFINITY;
        self.walls().near(mover.centre + step / 2.0, reach, |_, wall| {
            first = first.min(wall.stops(mover, step).unwrap_or(first));
        });
        first.is_finite().then_some(first)
    }

    pub(crate) fn walls(&self) -> &BoxTree {
        &self.0.walls
    }
}

/// Covers the wall cells that border on open floor with runs, each along a row or a column.
fn surface(grid: &Grid<Occupancy>) -> Vec<Rect> {
    let mut bare = grid
        .map(|cell, here| here.is_wall() && grid.beside(cell).any(|next| !grid[next].is_wall()));
    let mut runs = Vec::new();
    for first in grid.cells() {
        if !bare[first] {
            continue;
        }
        let nth = |(dx, dy), n| Cell { x: first.x + n * dx, y: first.y + n * dy };
        let length = |way| (0..).take_while(|&n| bare.get(nth(way, n)) == Some(&true)).count();
        let (along, up) = (length((1, 0)), length((0, 1)));
        let (way, length) = if along >= up { ((1, 0), along) } else { ((0, 1), up) };
        (0..length).for_each(|n| bare[nth(way, n)] = false);
        let half = grid.resolution() / 2.0;
        let last = nth(way, length - 1);
        runs.push(Rect {
            min: grid.local_centre(first) - half,
            max: grid.local_centre(last) + half,
        });
    }
    runs
}

/// A flat box along each edge of the grid that open floor reaches.
fn border(grid: &Grid<Occupancy>) -> Vec<Rect> {
    let (size, width, height) = (grid.size(), grid.width(), grid.height());
    let is_open = |x, y| grid.get(Cell { x, y }).is_some_and(|cell| !cell.is_wall());
    let open_row = |y| (0..width).any(|x| is_open(x, y));
    let open_column = |x| (0..height).any(|y| is_open(x, y));
    let edges = [
        (open_row(0), DVec2::ZERO, size.with_y(0.0)),
        (open_row(height.saturating_sub(1)), size.with_x(0.0), size),
        (open_column(0), DVec2::ZERO, size.with_x(0.0)),
        (open_column(width.saturating_sub(1)), size.with_y(0.0), size),
    ];
    edges.into_iter().filter(|edge| edge.0).map(|(_, min, max)| Rect { min, max }).collect()
}
