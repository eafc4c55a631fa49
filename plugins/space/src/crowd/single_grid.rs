//! A board with at most one occupant to a square.

use serde::{Deserialize, Serialize};
use tickwright_engine::Random;

use super::{Board, Layer, Square};

/// How many squares of a row are compared at once.
const LANES: usize = 16;
/// A window on this marks any number of lanes from the first.
static LEADING_ONES: [u8; 2 * LANES] = {
    let mut lanes = [0; 2 * LANES];
    lanes.split_at_mut(LANES).0.copy_from_slice(&[1; LANES]);
    lanes
};

/// A board whose squares each hold one `T` or nothing: an agent's id, or just what its neighbours
/// need to know of it. Every change, and finding a random empty square, takes constant time.
///
/// Which empty square a draw gives depends on earlier moves, so keep the grid in a registered
/// resource. Methods panic if given a square that is off the board.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SingleGrid<T> {
    board: Board,
    /// Row by row, and then padding, so that `LANES` of them can be read from any square.
    occupants: Vec<Option<T>>,
    empty: Vec<Square>,
    /// Where each empty square is in `empty`.
    listed_at: Layer<u32>,
}

impl<T> SingleGrid<T> {
    /// A grid with every square empty.
    pub fn new(board: Board) -> Self {
        Self {
            board,
            occupants: (0..board.square_count() + LANES).map(|_| None).collect(),
            empty: board.squares().collect(),
            listed_at: Layer::from_fn(board, |square| board.number(square) as u32),
        }
    }

    /// The board that it covers.
    pub fn board(&self) -> Board {
        self.board
    }

    /// The occupant of a square.
    #[inline]
    pub fn get(&self, square: Square) -> Option<&T> {
        self.occupants[self.board.number(square)].as_ref()
    }

    /// Puts an occupant on a square, and returns the one that was there.
    #[inline]
    pub fn insert(&mut self, square: Square, occupant: T) -> Option<T> {
        let previous = self.occupants[self.board.number(square)].replace(occupant);
        if previous.is_none() {
            let index = self.listed_at[square];
            self.empty.swap_remove(index as usize);
            if let Some(&moved) = self.empty.get(index as usize) {
                self.listed_at[moved] = index;
            }
        }
        previous
    }

    /// Empties a square, and returns its occupant.
    #[inline]
    pub fn remove(&mut self, square: Square) -> Option<T> {
        let occupant = self.occupants[self.board.number(square)].take()?;
        self.listed_at[square] = self.empty.len() as u32;
        self.empty.push(square);
        Some(occupant)
    }

    /// Any empty square, or `None` if the grid is full.
    #[inline]
    pub fn random_empty<P: Send + Sync>(&self, random: &mut Random<P>) -> Option<Square> {
        random.pick(&self.empty).copied()
    }

    /// Moves the occupant of `from` to any empty square, and returns that square. Returns `None`,
    /// and moves nothing, if the grid is full or `from` is empty.
    #[inline]
    pub fn move_to_random_empty<P: Send + Sync>(
        &mut self,
        from: Square,
        random: &mut Random<P>,
    ) -> Option<Square> {
        let to = self.random_empty(random)?;
        let occupant = self.remove(from)?;
        self.insert(to, occupant);
        Some(to)
    }

    /// The occupants of the squares [around](Board::around) `centre`.
    #[inline]
    pub fn around(&self, centre: Square, radius: u16) -> impl Iterator<Item = &T> {
        self.board.around(centre, radius).filter_map(|square| self.get(square))
    }

    /// How many occupants of the squares [around](Board::around) `centre` equal `wanted`. For a
    /// small `T`, such as an enum, this is several times quicker than filtering [`Self::around`].
    #[inline]
    pub fn count_around(&self, centre: Square, radius: u16, wanted: T) -> usize
    where
        T: PartialEq,
    {
        let wanted = Some(wanted);
        let own = usize::from(self.occupants[self.board.number(centre)] == wanted);
        let (columns, rows) = self.board.block(centre, radius);
        let (width, right) = (usize::from(self.board.width()), usize::from(columns.end));
        let (mut left, mut count) = (usize::from(columns.start), 0);
        while left < right {
            let is_in_block = &LEADING_ONES[LANES.saturating_sub(right - left)..][..LANES];
            let mut top = usize::from(rows.start);
            while top < usize::from(rows.end) {
                // A fixed number of columns compiles to one vector comparison for each row.
                let mut in_column = [0_u8; LANES];
                let end = usize::from(rows.end).min(top + usize::from(u8::MAX));
                for row in top..end {
                    let run = &self.occupants[row * width + left..][..LANES];
                    for lane in 0..LANES {
                        in_column[lane] += u8::from(run[lane] == wanted) & is_in_block[lane];
                    }
                }
                count += in_column.into_iter().map(u32::from).sum::<u32>() as usize;
                top = end;
            }
            left += LANES;
        }
        count - own
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use super::*;

    #[test]
    fn a_count_can_exceed_a_byte() {
        let mut grid = SingleGrid::new(Board::new(20, 600).unwrap());
        grid.board().squares().for_each(|square| _ = grid.insert(square, ()));
        assert_eq!(grid.count_around(Square { x: 3, y: 300 }, 400, ()), 20 * 600 - 1);
    }

    #[test]
    fn the_grid_agrees_with_a_plain_map() {
        for seed in 0..100 {
            let random = &mut Random::from_seed(seed);
            let [width, height] = [(); 2].map(|()| *random.pick(&[1, 2, 8, 19]).unwrap());
            let board = Board::new(width, height).unwrap();
            let (mut grid, mut plain) = (SingleGrid::new(board), BTreeMap::new());
            for _ in 0..300 {
                let (square, kind) = (board.random_square(random), random.below(2) as u8);
                match random.below(4) {
                    0 => assert_eq!(grid.remove(square), plain.remove(&square)),
                    1 => match grid.move_to_random_empty(square, random) {
                        Some(to) => {
                            assert_eq!(plain.insert(to, plain[&square]), None);
                            plain.remove(&square);
                        }
                        None => assert!(
                            !plain.contains_key(&square) || plain.len() == board.square_count()
                        ),
                    },
                    _ => assert_eq!(grid.insert(square, kind), plain.insert(square, kind)),
                }
                let radius = *random.pick(&[0, 1, 2, 4, 9, u16::MAX]).unwrap();
                let distance = |to: &Square| to.x.abs_diff(square.x).max(to.y.abs_diff(square.y));
                let near = plain.iter().filter(|(at, _)| (1..=radius).contains(&distance(at)));
                assert_eq!(grid.around(square, radius).count(), near.clone().count());
                let alike = near.filter(|(_, other)| **other == kind).count();
                assert_eq!(grid.count_around(square, radius, kind), alike);
            }
            let drawn: BTreeSet<_> = (0..9000).filter_map(|_| grid.random_empty(random)).collect();
            assert_eq!(drawn, board.squares().filter(|it| !plain.contains_key(it)).collect());
        }
    }
}
