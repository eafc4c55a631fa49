//! Discrete space: a walled board of squares, and values laid over it.

use std::ops::{Index, IndexMut, Range};

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{Random, SimError};

/// A place on a [`Board`]. As a component, it is where an agent stands.
#[derive(
    Component, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Square {
    /// The column.
    pub x: u16,
    /// The row.
    pub y: u16,
}

impl From<Square> for DVec2 {
    fn from(Square { x, y }: Square) -> Self {
        Self::new(x.into(), y.into())
    }
}

/// A walled rectangle of squares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Board {
    width: u16,
    height: u16,
}

impl Board {
    /// The most squares that a board may have, which keeps a grid on it within memory.
    pub const MAX_SQUARES: usize = 4096 * 4096;

    /// A board of this many columns and rows.
    pub fn new(width: u16, height: u16) -> Result<Self, SimError> {
        let board = Self { width, height };
        if (1..=Self::MAX_SQUARES).contains(&board.square_count()) {
            return Ok(board);
        }
        Err(SimError::setup(format!("a board cannot be {width} by {height} squares"))
            .help(format!("give it from 1 to {} squares in all", Self::MAX_SQUARES)))
    }

    /// The number of columns.
    pub fn width(self) -> u16 {
        self.width
    }

    /// The number of rows.
    pub fn height(self) -> u16 {
        self.height
    }

    /// The number of squares.
    pub fn square_count(self) -> usize {
        usize::from(self.width) * usize::from(self.height)
    }

    /// Whether the square is on the board.
    #[inline]
    pub fn contains(self, square: Square) -> bool {
        (square.x < self.width) & (square.y < self.height)
    }

    /// Every square, row by row.
    pub fn squares(self) -> impl Iterator<Item = Square> {
        (0..self.height).flat_map(move |y| (0..self.width).map(move |x| Square { x, y }))
    }

    /// The other squares no more than `radius` columns and rows from `centre`, row by row.
    #[inline]
    pub fn around(self, centre: Square, radius: u16) -> impl Iterator<Item = Square> {
        let (columns, rows) = self.block(centre, radius);
        rows.flat_map(move |y| columns.clone().map(move |x| Square { x, y }))
            .filter(move |&square| square != centre)
    }

    /// Any square.
    pub fn random_square<P: Send + Sync>(self, random: &mut Random<P>) -> Square {
        let [x, y] = [self.width, self.height].map(|side| random.below(side.into()) as u16);
        Square { x, y }
    }

    /// One of the up to 8 squares that touch `from`, or `from` if it is the only square.
    ///
    /// # Panics
    /// If `from` is off the board.
    #[inline(always)]
    pub fn random_step<P: Send + Sync>(self, from: Square, random: &mut Random<P>) -> Square {
        const STEPS: [(i16, i16); 8] =
            [(-1, -1), (0, -1), (1, -1), (-1, 0), (1, 0), (-1, 1), (0, 1), (1, 1)];
        loop {
            let (x, y) = STEPS[random.index(STEPS.len())];
            let to = Square { x: from.x.wrapping_add_signed(x), y: from.y.wrapping_add_signed(y) };
            if self.contains(to) {
                return to;
            }
            self.expect(from);
            if self.square_count() == 1 {
                return from;
            }
        }
    }

    /// The columns and rows no more than `radius` from `centre`.
    #[inline]
    pub(super) fn block(self, centre: Square, radius: u16) -> (Range<u16>, Range<u16>) {
        let end = |at: u16, side: u16| (u32::from(at) + u32::from(radius) + 1).min(side.into());
        let near = |at: u16, side: u16| at.saturating_sub(radius)..end(at, side) as u16;
        (near(centre.x, self.width), near(centre.y, self.height))
    }

    /// The square's number, counted row by row.
    #[inline]
    pub(super) fn number(self, square: Square) -> usize {
        self.expect(square);
        usize::from(square.y) * usize::from(self.width) + usize::from(square.x)
    }

    #[inline]
    fn expect(self, square: Square) {
        #[cold]
        fn refuse(Board { width, height }: Board, Square { x, y }: Square) -> ! {
            panic!("the square ({x}, {y}) is off a board of {width} by {height}")
        }
        if !self.contains(square) {
            refuse(self, square);
        }
    }
}

/// A value on each square of a board, such as grass or scent. Index it with a [`Square`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer<T> {
    board: Board,
    values: Vec<T>,
}

impl<T> Layer<T> {
    /// Calls `value` for each square, row by row.
    pub fn from_fn(board: Board, mut value: impl FnMut(Square) -> T) -> Self {
        let mut values = Vec::with_capacity(board.square_count());
        board.squares().for_each(|square| values.push(value(square)));
        Self { board, values }
    }

    /// The board that it covers.
    pub fn board(&self) -> Board {
        self.board
    }

    /// Every value, row by row.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Every value, row by row, to change.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}

impl<T> Index<Square> for Layer<T> {
    type Output = T;

    #[inline]
    fn index(&self, square: Square) -> &T {
        &self.values[self.board.number(square)]
    }
}

impl<T> IndexMut<Square> for Layer<T> {
    #[inline]
    fn index_mut(&mut self, square: Square) -> &mut T {
        &mut self.values[self.board.number(square)]
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn a_random_step_reaches_each_adjacent_square_equally_often() {
        let random = &mut Random::from_seed(1);
        for board in [Board::new(3, 4).unwrap(), Board::new(1, 2).unwrap()] {
            for from in board.squares() {
                let mut visits = BTreeMap::new();
                for _ in 0..8000 {
                    *visits.entry(board.random_step(from, random)).or_insert(0.0) += 1.0_f64;
                }
                let mut adjacent: Vec<_> = board.around(from, 1).collect();
                adjacent.sort();
                assert!(visits.keys().eq(&adjacent));
                let fair = 8000.0 / adjacent.len() as f64;
                assert!(visits.values().all(|count| (count - fair).abs() < 4.0 * fair.sqrt()));
            }
        }
        let only = Square { x: 0, y: 0 };
        assert_eq!(Board::new(1, 1).unwrap().random_step(only, random), only);
    }
}
