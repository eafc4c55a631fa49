//! Square cells laid over the plane.

use std::ops::{Index, IndexMut};

use glam::DVec2;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Frame, Pose};

/// The column and row of a cell. Row 0 is the lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cell {
    /// The column.
    pub x: usize,
    /// The row.
    pub y: usize,
}

/// What a map says about one cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Occupancy {
    /// Open floor.
    Free,
    /// Floor that planners should avoid, the more so the higher its cost, from 1 to 99.
    Costly(u8),
    /// A wall.
    Occupied,
    /// Never mapped. Bodies and rays treat it as a wall.
    Unknown,
}

impl Occupancy {
    /// Whether the cell stops bodies and rays.
    pub fn is_wall(self) -> bool {
        matches!(self, Self::Occupied | Self::Unknown)
    }
}

/// A rectangle of cells that each hold a `T`, placed and turned anywhere in the world.
#[derive(Clone, Debug, PartialEq)]
pub struct Grid<T> {
    width: usize,
    height: usize,
    resolution: f64,
    origin: Pose,
    frame: Frame,
    values: Vec<T>,
}

impl<T> Grid<T> {
    /// A grid of cells `resolution` metres wide, with its lower-left corner at the world's origin.
    /// `value` is called row by row, from the lowest.
    pub fn from_fn(
        width: usize,
        height: usize,
        resolution: f64,
        value: impl FnMut(Cell) -> T,
    ) -> Self {
        let origin = Pose::default();
        let mut values = Vec::with_capacity(width * height);
        // Unlike `extend`, this compiles to a loop for each row.
        cells(width, height).map(value).for_each(|value| values.push(value));
        Self { width, height, resolution, origin, frame: origin.frame(), values }
    }

    /// Moves the lower-left corner to `origin`, and turns the grid about it.
    pub fn with_origin(self, origin: Pose) -> Self {
        Self { origin, frame: origin.frame(), ..self }
    }

    /// A grid in the same place, with other values.
    pub fn map<U>(&self, mut value: impl FnMut(Cell, &T) -> U) -> Grid<U> {
        Grid::from_fn(self.width, self.height, self.resolution, |cell| value(cell, &self[cell]))
            .with_origin(self.origin)
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The side of a cell, in metres.
    pub fn resolution(&self) -> f64 {
        self.resolution
    }

    /// The width and height, in metres.
    pub fn size(&self) -> DVec2 {
        DVec2::new(self.width as f64, self.height as f64) * self.resolution
    }

    /// The lower-left corner, facing along the rows.
    pub fn origin(&self) -> Pose {
        self.origin
    }

    /// The frame of [`origin`](Self::origin), in which cells are square to the axes.
    pub fn frame(&self) -> Frame {
        self.frame
    }

    /// Every value, row by row from the lowest.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Every cell, row by row from the lowest.
    pub fn cells(&self) -> impl Iterator<Item = Cell> + use<T> {
        cells(self.width, self.height)
    }

    /// The value of a cell, unless it is off the grid.
    pub fn get(&self, cell: Cell) -> Option<&T> {
        (cell.x < self.width && cell.y < self.height).then(|| &self[cell])
    }

    /// The value under a point of the world, unless it is off the grid.
    pub fn at(&self, point: DVec2) -> Option<&T> {
        self.cell_at(point).map(|cell| &self[cell])
    }

    /// The cell under a point of the world, unless it is off the grid.
    pub fn cell_at(&self, point: DVec2) -> Option<Cell> {
        let at = self.frame.to_local(point) / self.resolution;
        let cell = Cell { x: at.x as usize, y: at.y as usize };
        (at.x >= 0.0 && at.y >= 0.0 && cell.x < self.width && cell.y < self.height).then_some(cell)
    }

    /// The middle of a cell, in the world.
    pub fn centre(&self, cell: Cell) -> DVec2 {
        self.frame.to_world(self.local_centre(cell))
    }

    /// The cells whose centres are within `radius` of a point of the world.
    pub fn cells_near(&self, point: DVec2, radius: f64) -> impl Iterator<Item = Cell> {
        let at = self.frame.to_local(point);
        self.cells_between(at - radius, at + radius)
            .filter(move |&cell| self.local_centre(cell).distance_squared(at) <= radius * radius)
    }

    /// The cells that share a side with `cell`.
    pub fn beside(&self, Cell { x, y }: Cell) -> impl Iterator<Item = Cell> + use<T> {
        let (width, height) = (self.width, self.height);
        [(x + 1, y), (x, y + 1), (x.wrapping_sub(1), y), (x, y.wrapping_sub(1))]
            .into_iter()
            .filter(move |&(x, y)| x < width && y < height)
            .map(|(x, y)| Cell { x, y })
    }

    pub(crate) fn local_centre(&self, cell: Cell) -> DVec2 {
        DVec2::new(cell.x as f64 + 0.5, cell.y as f64 + 0.5) * self.resolution
    }

    /// The cells that overlap a box of the grid's own frame.
    pub(crate) fn cells_between(
        &self,
        min: DVec2,
        max: DVec2,
    ) -> impl Iterator<Item = Cell> + use<T> {
        let (min, max) = (min / self.resolution, max / self.resolution + 1.0);
        let columns = min.x as usize..self.width.min(max.x as usize);
        let rows = min.y as usize..self.height.min(max.y as usize);
        rows.flat_map(move |y| columns.clone().map(move |x| Cell { x, y }))
    }
}

fn cells(width: usize, height: usize) -> impl Iterator<Item = Cell> {
    (0..height).flat_map(move |y| (0..width).map(move |x| Cell { x, y }))
}

impl<T> Index<Cell> for Grid<T> {
    type Output = T;

    fn index(&self, cell: Cell) -> &T {
        assert!(cell.x < self.width, "the cell is off the grid");
        &self.values[cell.y * self.width + cell.x]
    }
}

impl<T> IndexMut<Cell> for Grid<T> {
    fn index_mut(&mut self, cell: Cell) -> &mut T {
        assert!(cell.x < self.width, "the cell is off the grid");
        &mut self.values[cell.y * self.width + cell.x]
    }
}

impl<T: Serialize> Serialize for Grid<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.width, self.height, self.resolution, self.origin, &self.values).serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Grid<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (width, height, resolution, origin, values): (usize, usize, f64, Pose, Vec<T>) =
            Deserialize::deserialize(deserializer)?;
        if width.checked_mul(height) != Some(values.len())
            || !resolution.is_normal()
            || resolution < 0.0
        {
            return Err(de::Error::custom("the grid's size does not fit its cells"));
        }
        Ok(Self { width, height, resolution, origin, frame: origin.frame(), values })
    }
}
