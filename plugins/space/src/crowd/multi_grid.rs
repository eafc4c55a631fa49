//! A board with any number of occupants to a square.

use serde::{Deserialize, Serialize};
use tickwright_engine::Random;

use super::{Board, Layer, Square};

/// A board whose squares each hold any number of `T`, usually agents' ids.
///
/// The order within a square depends on earlier changes. So either keep the grid in a registered
/// resource, or clear it and fill it again in each step, in the order of [`Turns`](super::Turns).
/// Methods panic if given a square that is off the board.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MultiGrid<T> {
    /// Which of `lists` each square has. List 0 stays empty, for the squares that never had an
    /// occupant, so a square costs 4 bytes until it is used.
    list_of: Layer<u32>,
    lists: Vec<Vec<T>>,
    /// The square of each list from 1 on. Further lists are spare, and keep their memory.
    used: Vec<Square>,
}

impl<T> MultiGrid<T> {
    /// A grid with every square empty.
    pub fn new(board: Board) -> Self {
        Self { list_of: Layer::from_fn(board, |_| 0), lists: vec![Vec::new()], used: Vec::new() }
    }

    /// The board that it covers.
    pub fn board(&self) -> Board {
        self.list_of.board()
    }

    /// The occupants of a square.
    #[inline]
    pub fn get(&self, square: Square) -> &[T] {
        &self.lists[self.list_of[square] as usize]
    }

    /// The occupants of the squares [around](Board::around) `centre`.
    pub fn around(&self, centre: Square, radius: u16) -> impl Iterator<Item = &T> {
        self.board().around(centre, radius).flat_map(|square| self.get(square))
    }

    /// Adds an occupant to a square.
    #[inline]
    pub fn insert(&mut self, square: Square, occupant: T) {
        let list = &mut self.list_of[square];
        if *list == 0 {
            self.used.push(square);
            *list = self.used.len() as u32;
            if self.lists.len() == self.used.len() {
                self.lists.push(Vec::new());
            }
        }
        self.lists[*list as usize].push(occupant);
    }

    /// Takes this occupant off a square, if it is there.
    #[inline]
    pub fn remove(&mut self, square: Square, occupant: &T) -> Option<T>
    where
        T: PartialEq,
    {
        let list = &mut self.lists[self.list_of[square] as usize];
        list.iter().position(|other| other == occupant).map(|index| list.swap_remove(index))
    }

    /// Takes any one occupant off a square, unless it is empty.
    #[inline]
    pub fn remove_random<P: Send + Sync>(
        &mut self,
        square: Square,
        random: &mut Random<P>,
    ) -> Option<T> {
        let list = &mut self.lists[self.list_of[square] as usize];
        (!list.is_empty()).then(|| list.swap_remove(random.index(list.len())))
    }

    /// Empties every square, in time that follows the number that were used.
    pub fn clear(&mut self) {
        for (square, list) in self.used.drain(..).zip(&mut self.lists[1..]) {
            self.list_of[square] = 0;
            list.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_grid_agrees_with_a_plain_set() {
        let (board, random) = (Board::new(4, 3).unwrap(), &mut Random::from_seed(1));
        let (mut grid, mut plain) = (MultiGrid::new(board), BTreeSet::new());
        for newcomer in 0..5000 {
            let square = board.random_square(random);
            match random.below(100) {
                0 => {
                    grid.clear();
                    plain.clear();
                }
                1..20 => match grid.remove_random(square, random) {
                    Some(taken) => assert!(plain.remove(&(square, taken))),
                    None => assert!(plain.iter().all(|&(at, _)| at != square)),
                },
                20..50 => {
                    let recent = newcomer - random.below(10) as i32;
                    let expected = plain.take(&(square, recent)).map(|(_, it)| it);
                    assert_eq!(grid.remove(square, &recent), expected);
                }
                _ => {
                    grid.insert(square, newcomer);
                    plain.insert((square, newcomer));
                }
            }
            let held = board.squares().flat_map(|at| grid.get(at).iter().map(move |&it| (at, it)));
            assert_eq!(held.collect::<BTreeSet<_>>(), plain);
            assert_eq!(grid.around(square, 9).count() + grid.get(square).len(), plain.len());
        }
    }
}
