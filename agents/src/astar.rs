//! A* on a grid, with moves to all eight neighbours.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f64::consts::SQRT_2;
use std::ops::ControlFlow;

use tickwright_space::{Cell, Grid};

/// The cost of a cell that cannot be entered.
pub const BLOCKED: u8 = u8::MAX;

/// A cell with this cost counts as twice its length.
const DOUBLING_COST: f64 = 50.0;

/// Progress is reported this often: rarely enough to cost nothing, soon enough to stop promptly.
const NODES_PER_REPORT: u64 = 256;

/// The straight moves come first, and diagonal `4 + n` passes between moves `n` and `n + 1`.
const MOVES: [(isize, isize); 8] =
    [(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)];

/// A search for the cheapest way across a grid of costs.
///
/// A move costs its length in cells, 1 or √2, times `1 + cost / 50` for the cell that it enters. A
/// diagonal move needs both cells beside it open.
#[derive(Clone, Copy, Debug)]
pub struct AStar<'a> {
    /// What each cell costs, or [`BLOCKED`].
    pub costs: &'a Grid<u8>,
    /// Cells that are blocked for this search alone.
    pub closed: &'a [Cell],
    /// Scales the heuristic. At 1 the path is the cheapest; above, it costs at most that many
    /// times as much and takes far fewer nodes to find.
    pub greed: f64,
    /// The search gives up once its estimate of the whole path's cost is above this.
    pub max_cost: f64,
}

/// What a search found.
#[derive(Clone, Debug, PartialEq)]
pub struct GridPath {
    /// From the start to the goal, both included.
    pub cells: Vec<Cell>,
    /// The sum of the moves' costs. Where every cell costs 0, it is the length in cells.
    pub cost: f64,
}

/// Why a search found nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NoPath {
    /// An end is blocked or off the grid, or no way cheap enough joins them.
    #[error("there is no way to the goal")]
    Unreachable,
    /// The caller broke it off.
    #[error("the search was stopped")]
    Stopped,
}

impl<'a> AStar<'a> {
    /// An exact search with no limit.
    pub fn new(costs: &'a Grid<u8>) -> Self {
        Self { costs, closed: &[], greed: 1.0, max_cost: f64::INFINITY }
    }

    /// Finds the way from `start` to `goal`.
    pub fn find(&self, start: Cell, goal: Cell) -> Result<GridPath, NoPath> {
        self.find_reporting(start, goal, |_| ControlFlow::Continue(()))
    }

    /// Like [`find`](Self::find), but tells `expanded` now and then how many nodes were expanded
    /// since it was last called. It can stop the search by breaking.
    pub fn find_reporting(
        &self,
        start: Cell,
        goal: Cell,
        mut expanded: impl FnMut(u64) -> ControlFlow<()>,
    ) -> Result<GridPath, NoPath> {
        if !self.is_open(start) || !self.is_open(goal) {
            return Err(NoPath::Unreachable);
        }
        let mut frontier = Frontier::new(self, start, goal);
        let mut unreported = 0;
        let outcome = loop {
            let Some(cell) = frontier.take_best() else { break Err(NoPath::Unreachable) };
            unreported += 1;
            if cell == goal {
                break Ok(frontier.trace_back(start));
            }
            if unreported == NODES_PER_REPORT
                && expanded(std::mem::take(&mut unreported)).is_break()
            {
                return Err(NoPath::Stopped);
            }
            frontier.expand(cell);
        };
        // There is nothing left to stop.
        let _ = expanded(unreported);
        outcome
    }

    fn is_open(&self, cell: Cell) -> bool {
        self.costs.get(cell).is_some_and(|&cost| cost != BLOCKED)
    }
}

/// What a search knows of one cell.
#[derive(Clone, Copy)]
struct Visit {
    cost: f64,
    /// The entry of [`MOVES`] that led here.
    via: u8,
    expanded: bool,
    closed: bool,
}

/// Visits are kept in square pages, made on first use, so that a search pays for the area that it
/// explores and not for the whole map.
const PAGE: usize = 16;

struct Frontier<'a> {
    search: &'a AStar<'a>,
    goal: Cell,
    pages: Vec<Option<Box<[Visit; PAGE * PAGE]>>>,
    /// The estimate's bits, which order as it does, then the cell's row and column.
    open: BinaryHeap<Reverse<u128>>,
}

impl<'a> Frontier<'a> {
    fn new(search: &'a AStar<'a>, start: Cell, goal: Cell) -> Self {
        let pages = search.costs.width().div_ceil(PAGE) * search.costs.height().div_ceil(PAGE);
        let mut frontier = Self { search, goal, pages: vec![None; pages], open: BinaryHeap::new() };
        for &cell in search.closed.iter().filter(|&&cell| search.is_open(cell)) {
            frontier.visit(cell).closed = true;
        }
        frontier.offer(start, 0.0, 0);
        frontier
    }

    #[inline]
    fn visit(&mut self, Cell { x, y }: Cell) -> &mut Visit {
        const UNSEEN: Visit = Visit { cost: f64::INFINITY, via: 0, expanded: false, closed: false };
        let page = &mut self.pages[y / PAGE * self.search.costs.width().div_ceil(PAGE) + x / PAGE];
        &mut page.get_or_insert_with(|| Box::new([UNSEEN; _]))[y % PAGE * PAGE + x % PAGE]
    }

    #[inline]
    fn offer(&mut self, cell: Cell, cost: f64, via: u8) {
        let visit = self.visit(cell);
        if visit.expanded || cost >= visit.cost {
            return;
        }
        (visit.cost, visit.via) = (cost, via);
        let (dx, dy) = (cell.x.abs_diff(self.goal.x), cell.y.abs_diff(self.goal.y));
        let octile = dx.max(dy) as f64 + (SQRT_2 - 1.0) * dx.min(dy) as f64;
        let estimate = cost + self.search.greed * octile;
        if estimate <= self.search.max_cost {
            let key =
                u128::from(estimate.to_bits()) << 64 | (cell.y as u128) << 32 | cell.x as u128;
            self.open.push(Reverse(key));
        }
    }

    fn take_best(&mut self) -> Option<Cell> {
        loop {
            let Reverse(key) = self.open.pop()?;
            let cell = Cell { x: key as u32 as usize, y: (key >> 32) as u32 as usize };
            if !std::mem::replace(&mut self.visit(cell).expanded, true) {
                return Some(cell);
            }
        }
    }

    fn expand(&mut self, from: Cell) {
        let so_far = self.visit(from).cost;
        let mut open = [false; 8];
        for (via, (dx, dy)) in MOVES.into_iter().enumerate() {
            let to = moved(from, dx, dy);
            let fits = via < 4 || (open[via - 4] && open[(via - 3) % 4]);
            open[via] = fits && self.search.is_open(to) && !self.visit(to).closed;
            if open[via] {
                let length = if via < 4 { 1.0 } else { SQRT_2 };
                let weight = 1.0 + f64::from(self.search.costs[to]) * (1.0 / DOUBLING_COST);
                self.offer(to, so_far + length * weight, via as u8);
            }
        }
    }

    fn trace_back(&mut self, start: Cell) -> GridPath {
        let mut cell = self.goal;
        let mut cells = vec![cell];
        while cell != start {
            let (dx, dy) = MOVES[usize::from(self.visit(cell).via)];
            cell = moved(cell, -dx, -dy);
            cells.push(cell);
        }
        cells.reverse();
        GridPath { cells, cost: self.visit(self.goal).cost }
    }
}

/// A move off the low edge wraps round to a cell that is off the high one.
fn moved(cell: Cell, dx: isize, dy: isize) -> Cell {
    Cell { x: cell.x.wrapping_add_signed(dx), y: cell.y.wrapping_add_signed(dy) }
}
