//! What a drawing can put on the map.

use glam::DVec2;
use serde::Serialize;
use tickwright_engine::AgentId;
use tickwright_space::crowd::{Board, Square};
use tickwright_space::{Cell, Grid, Pose, Scan};

/// More beams than this cannot be told apart on a screen.
const MAX_BEAMS: usize = 180;
/// A path's corner of less than this many radians is left out.
const LEAST_TURN: f64 = 0.02;

/// A colour of the page's palette, which has a light and a dark version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "each is its name")]
#[non_exhaustive]
pub enum Colour {
    #[default]
    Blue,
    Orange,
    Green,
    Red,
    Purple,
    Teal,
    Yellow,
    Grey,
    /// The colour of text.
    Ink,
}

/// Draws on the map, in the model's own units, with y upwards.
pub struct Pen {
    pub(crate) marks: Vec<Mark>,
    /// Whether cells were merged, to keep within `max_cells_across`.
    pub(crate) is_coarse: bool,
    max_cells_across: usize,
    owner: Option<AgentId>,
    colour: Colour,
}

/// `page/marks.js` reads these in postcard's encoding.
#[derive(Serialize)]
pub(crate) struct Mark {
    /// The serial number of the agent that it belongs to.
    pub owner: Option<u64>,
    colour: Colour,
    pub shape: Shape,
}

pub(crate) type Point = [f32; 2];

#[derive(Serialize)]
pub(crate) enum Shape {
    Dot { at: Point },
    Arrow { at: Point, angle: f32 },
    Disc { at: Point, radius: f32 },
    Body { at: Point, angle: f32, radius: f32 },
    Rectangle { at: Point, size: Point },
    Line { at: Point, to: Point, width: f32 },
    Path { points: Vec<Point> },
    // Each of `changes` is from the last range, in 255ths of `range`, since that compresses well.
    Scan { at: Point, angle: f32, step: f32, range: f32, changes: Vec<u8> },
    Cells { at: Point, angle: f32, size: Point, columns: usize, shades: Vec<u8> },
}

fn point(at: DVec2) -> Point {
    [at.x as f32, at.y as f32]
}

impl Pen {
    pub(crate) fn new(max_cells_across: usize) -> Self {
        let (marks, colour) = Default::default();
        Self { marks, is_coarse: false, max_cells_across, owner: None, colour }
    }

    pub(crate) fn hand_to(&mut self, owner: Option<AgentId>) {
        (self.owner, self.colour) = (owner, Colour::default());
    }

    fn mark(&mut self, shape: Shape) {
        let owner = self.owner.map(AgentId::serial);
        self.marks.push(Mark { owner, colour: self.colour, shape });
    }

    /// Draws in this colour from here on. Each agent starts in blue.
    pub fn colour(&mut self, colour: Colour) -> &mut Self {
        self.colour = colour;
        self
    }

    /// A dot, of the same size at any zoom.
    pub fn dot(&mut self, at: impl Into<DVec2>) {
        self.mark(Shape::Dot { at: point(at.into()) });
    }

    /// An arrowhead, of the same size at any zoom.
    pub fn arrow(&mut self, at: impl Into<DVec2>, direction: impl Into<DVec2>) {
        self.mark(Shape::Arrow { at: point(at.into()), angle: direction.into().to_angle() as f32 });
    }

    /// A disc.
    pub fn disc(&mut self, centre: impl Into<DVec2>, radius: f64) {
        self.mark(Shape::Disc { at: point(centre.into()), radius: radius as f32 });
    }

    /// A disc that shows its heading.
    pub fn body(&mut self, pose: Pose, radius: f64) {
        let (at, angle) = (point(pose.position), pose.yaw as f32);
        self.mark(Shape::Body { at, angle, radius: radius as f32 });
    }

    /// An upright rectangle.
    pub fn rectangle(&mut self, centre: impl Into<DVec2>, size: impl Into<DVec2>) {
        self.mark(Shape::Rectangle { at: point(centre.into()), size: point(size.into()) });
    }

    /// A straight line. However small its width, it stays visible.
    pub fn line(&mut self, from: impl Into<DVec2>, to: impl Into<DVec2>, width: f64) {
        let (at, to) = (point(from.into()), point(to.into()));
        self.mark(Shape::Line { at, to, width: width as f32 });
    }

    /// A route through these points, with a ring at its end.
    pub fn path(&mut self, points: impl IntoIterator<Item = DVec2>) {
        let mut corners: Vec<DVec2> = Vec::new();
        for next in points {
            if let [.., before, last] = corners[..] {
                let (stretch, step) = (last - before, next - last);
                if stretch.perp_dot(step).abs() <= LEAST_TURN * stretch.dot(step) {
                    corners.pop();
                }
            }
            corners.push(next);
        }
        if !corners.is_empty() {
            self.mark(Shape::Path { points: corners.into_iter().map(point).collect() });
        }
    }

    /// What a lidar at this pose has seen.
    pub fn scan(&mut self, from: Pose, scan: &Scan) {
        let (first, step) = beam_angles(scan);
        let stride = scan.ranges.len().div_ceil(MAX_BEAMS).max(1);
        let mut last = 0;
        let changes = scan.ranges.iter().step_by(stride).map(|range| {
            let level = (255.0 * range / scan.max_range + 0.5) as u8;
            level.wrapping_sub(std::mem::replace(&mut last, level))
        });
        self.mark(Shape::Scan {
            at: point(from.position),
            angle: (from.yaw + first) as f32,
            step: (step * stride as f64) as f32,
            range: scan.max_range,
            changes: changes.collect(),
        });
    }

    /// A grid, with each cell shaded from 0 (clear) to 1 (solid).
    pub fn grid<T>(&mut self, grid: &Grid<T>, shade: impl Fn(&T) -> f64) {
        let shade = |x, y| shade(&grid[Cell { x, y }]);
        self.cells(grid.origin(), grid.size(), [grid.width(), grid.height()], shade);
    }

    /// A board of unit squares, each shaded from 0 (clear) to 1 (solid). A square's centre is at its
    /// column and row.
    pub fn board(&mut self, board: Board, shade: impl Fn(Square) -> f64) {
        let counts = [board.width(), board.height()];
        let shade = |x, y| shade(Square { x: x as u16, y: y as u16 });
        let corner = Pose::new(-0.5, -0.5, 0.0);
        self.cells(corner, counts.map(f64::from).into(), counts.map(usize::from), shade);
    }

    fn cells(
        &mut self,
        corner: Pose,
        size: DVec2,
        [width, height]: [usize; 2],
        shade: impl Fn(usize, usize) -> f64,
    ) {
        let merged = width.max(height).div_ceil(self.max_cells_across).max(1);
        self.is_coarse |= merged > 1;
        let (columns, rows) = (width.div_ceil(merged), height.div_ceil(merged));
        let mut sums = vec![0.0_f32; columns * rows];
        for y in 0..height {
            let row = &mut sums[y * rows / height * columns..];
            (0..width).for_each(|x| row[x * columns / width] += shade(x, y) as f32);
        }
        let scale = 255.0 * (columns * rows) as f32 / (width * height) as f32;
        let shades = sums.into_iter().map(|sum| (sum * scale + 0.5) as u8).collect();
        let (at, angle) = (point(corner.position), corner.yaw as f32);
        self.mark(Shape::Cells { at, angle, size: point(size), columns, shades });
    }
}

/// The angle of the first beam in the sensor's frame, and from each beam to the next.
pub(crate) fn beam_angles(scan: &Scan) -> (f64, f64) {
    match *scan.fan.directions() {
        [] => (0.0, 0.0),
        [only] => (only.to_angle(), 0.0),
        [first, second, ..] => {
            (first.to_angle(), first.angle_to(second).rem_euclid(std::f64::consts::TAU))
        }
    }
}
