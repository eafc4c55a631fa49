//! Points sorted into strips of narrow cells, and the vector code that searches them.
//!
//! The points of a strip lie side by side in memory from left to right, so a search reads one run
//! of them in each strip that it touches, or two where it crosses a torus's seam. It works on
//! 16-bit coordinates, whose overflow is the way round the torus, and errs on the side of finding
//! a point.

use std::ops::Range;

use fearless_simd::{Level, dispatch, i16x16, i32x8, prelude::*};
use glam::DVec2;
use tickwright_engine::prefetch;

use super::Area;

const LANES: usize = 8;
/// Narrow cells trim a run close to the circle searched, and cost nothing to cross.
const CELLS_PER_REACH: f64 = 4.0;
/// However short the reach, time and memory follow the number of points.
const MAX_CELLS_PER_POINT: f64 = 1.0;
/// Starting a run costs as much as reading several vectors, so strips are made tall enough for a
/// run to have about this many points.
const POINTS_PER_RUN: f64 = 48.0;
/// As a share of the longer side, this is well over all the rounding in choosing the cells.
const MARGIN: f64 = 1e-9;
/// The span of 16-bit coordinates.
const LAP: f64 = 65536.0;
/// So many laps along one side still leave a float exact to a small part of a unit.
const MAX_LAPS: f64 = 1e6;

/// Points in numbered slots. The sorted slots come first, then those that were pushed since.
#[derive(Clone, Debug)]
pub(super) struct Strips {
    /// Units to the metre: a whole number of laps along each side, and about the same for both.
    scale: DVec2,
    margin: f64,
    columns: Axis,
    rows: Axis,
    /// The first slot of each cell, row by row, and then the number of sorted slots.
    starts: Vec<u32>,
    /// It ends in `LANES` of padding, so that a whole vector can be read from any slot.
    points: Vec<[i16; 2]>,
    pub level: Level,
}

/// How one side of the area is cut into cells.
#[derive(Clone, Copy, Debug)]
struct Axis {
    cells: u32,
    cells_per_metre: f64,
    wraps: bool,
}

impl Axis {
    fn new(length: f64, cell: f64, most: f64, wraps: bool) -> Self {
        let cells = (length / cell).clamp(1.0, most) as u32;
        Self { cells, cells_per_metre: f64::from(cells) / length, wraps }
    }

    #[inline(always)]
    fn cell_of(self, at: f64) -> u32 {
        ((at * self.cells_per_metre) as u32).min(self.cells - 1)
    }

    /// The first cell within `reach` of `at`, and how many there are, perhaps across the seam.
    #[inline(always)]
    fn cells_near(self, at: f64, reach: f64) -> (u32, u32) {
        if !self.wraps {
            let first = self.cell_of(at - reach);
            return (first, self.cell_of(at + reach) - first + 1);
        }
        // Counted from one period back, where cutting off the fraction always rounds down.
        let unwrapped = |at: f64| (at * self.cells_per_metre + f64::from(self.cells)) as u32;
        let first = unwrapped(at - reach);
        (self.wrap(first), (unwrapped(at + reach) - first).min(self.cells - 1) + 1)
    }

    #[inline(always)]
    fn wrap(self, cell: u32) -> u32 {
        cell.min(cell.wrapping_sub(self.cells))
    }
}

impl Strips {
    /// Sorts points of the area for searches of about `reach`, and gives the slot of each.
    pub fn new(
        area: Area,
        reach: f64,
        points: impl ExactSizeIterator<Item = DVec2> + Clone,
    ) -> (Self, Vec<u32>) {
        let size = area.size();
        let most = (MAX_CELLS_PER_POINT * points.len() as f64).clamp(1.0, f64::from(1 << 28));
        let room = size.x * size.y / points.len().max(1) as f64;
        let reach = reach.max(room.sqrt());
        let height = reach.max(POINTS_PER_RUN * room / (2.0 * reach));
        let rows = Axis::new(size.y, height, most, area.is_torus());
        let most_in_row = most / f64::from(rows.cells);
        let columns = Axis::new(size.x, reach / CELLS_PER_REACH, most_in_row, area.is_torus());

        let cell_of =
            |point: DVec2| rows.cell_of(point.y) * columns.cells + columns.cell_of(point.x);
        let mut slots: Vec<_> = points.clone().map(cell_of).collect();
        let mut starts = vec![0_u32; (rows.cells * columns.cells) as usize + 1];
        slots.iter().for_each(|&cell| starts[cell as usize] += 1);
        let mut total = 0;
        for end in &mut starts {
            total += *end;
            *end = total;
        }
        let scale = LAP * (size / size.min_element()).round().min(DVec2::splat(MAX_LAPS)) / size;
        let (margin, level) = (MARGIN * size.max_element(), Level::new());
        let blank = vec![[0; 2]; points.len() + LANES];
        let mut strips = Self { scale, margin, columns, rows, starts, points: blank, level };
        // Each cell fills from its end, which leaves its start behind.
        for (slot, point) in slots.iter_mut().zip(points) {
            let start = &mut strips.starts[*slot as usize];
            *start -= 1;
            *slot = *start;
            strips.set(*slot as usize, point);
        }
        (strips, slots)
    }

    /// The width of several cells, which is about the reach that they were made for.
    pub fn reach(&self) -> f64 {
        CELLS_PER_REACH / self.columns.cells_per_metre
    }

    /// The slots that belong to no cell. Every search reads them all.
    #[inline]
    pub fn unsorted(&self) -> Range<usize> {
        self.starts[self.starts.len() - 1] as usize..self.points.len() - LANES
    }

    /// Changes a point, and leaves it in its cell.
    #[inline]
    pub fn set(&mut self, slot: usize, point: DVec2) {
        self.points[slot] = self.rough(point);
    }

    #[inline(always)]
    fn rough(&self, point: DVec2) -> [i16; 2] {
        // Adding this rounds a float to a whole number, and leaves that in its lowest bits.
        const ROUNDER: f64 = (1_u64 << 52) as f64;
        (point * self.scale + ROUNDER).to_array().map(|units| units.to_bits() as i16)
    }

    /// Adds an unsorted point, and returns its slot.
    pub fn push(&mut self, point: DVec2) -> usize {
        let slot = self.unsorted().end;
        self.points.push([0; 2]);
        self.set(slot, point);
        slot
    }

    /// Writes the slots within the circle, and perhaps some just outside, to the front of `found`.
    /// Returns how many they are.
    ///
    /// No point may be further than `drift`, along either axis, from where it was sorted.
    #[inline]
    pub fn search(&self, circle: Circle, drift: f64, found: &mut Vec<i32>) -> usize {
        if circle.radius < 0.0 || circle.radius.is_nan() || circle.centre.is_nan() {
            return 0;
        }
        if found.len() < self.points.len() {
            found.resize(self.points.len(), 0);
        }
        dispatch!(self.level, simd => self.search_with(simd, circle, drift, found))
    }

    #[inline(always)]
    fn search_with<S: Simd>(
        &self,
        simd: S,
        circle: Circle,
        drift: f64,
        found: &mut [i32],
    ) -> usize {
        let [x, y] = self.rough(circle.centre);
        // Rounding moves each of two points by less than a unit.
        let radius = circle.radius * self.scale.max_element() + 2.0;
        let sieve = Sieve {
            centre: i16x16::load_array(simd, std::array::from_fn(|lane| [x, y][lane % 2])),
            radius_squared: i32x8::splat(simd, (radius * radius) as i32),
            except: i32x8::splat(simd, circle.except as i32),
        };
        let mut count = 0;
        self.for_each_run(
            circle.centre,
            circle.radius + drift,
            #[inline(always)]
            |starts| count = sieve.sift(&self.points, slots_between(starts), found, count),
        );
        if !self.unsorted().is_empty() {
            count = sieve.sift(&self.points, self.unsorted(), found, count);
        }
        count
    }

    /// Starts to fetch the points that a search will read.
    #[inline]
    pub fn prefetch(&self, centre: DVec2, reach: f64) {
        let fetch = |starts: &[u32]| prefetch(self.points[slots_between(starts)].as_ptr_range());
        self.for_each_run(centre, reach, fetch);
    }

    /// Visits each run of cells within `reach`, as their starts and then the start of the next.
    #[inline(always)]
    fn for_each_run(&self, centre: DVec2, reach: f64, mut visit: impl FnMut(&[u32])) {
        let reach = reach.max(0.0) + self.margin;
        let (left, width) = self.columns.cells_near(centre.x, reach);
        let (bottom, height) = self.rows.cells_near(centre.y, reach);
        let (left, right) = (left as usize, (left + width) as usize);
        let columns = self.columns.cells as usize;
        for row in bottom..bottom + height {
            let starts = &self.starts[self.rows.wrap(row) as usize * columns..][..=columns];
            visit(&starts[left..=right.min(columns)]);
            if right > columns {
                visit(&starts[..=right - columns]);
            }
        }
    }
}

/// A [`Circle`] in each lane.
struct Sieve<S: Simd> {
    centre: i16x16<S>,
    radius_squared: i32x8<S>,
    except: i32x8<S>,
}

impl<S: Simd> Sieve<S> {
    /// Lists the slots of a run that are within the circle after the first `count` of `found`, with
    /// no branch on any one of them. Returns the new count.
    #[inline(always)]
    fn sift(
        &self,
        all: &[[i16; 2]],
        run: Range<usize>,
        found: &mut [i32],
        mut count: usize,
    ) -> usize {
        let simd = self.centre.simd;
        let mut slots = i32x8::load_array(simd, [0, 1, 2, 3, 4, 5, 6, 7]) + run.start as i32;
        for points in all[run.start..run.end + LANES - 1].as_chunks::<LANES>().0 {
            let offsets = i16x16::from_slice(simd, points.as_flattened()) - self.centre;
            let is_near = offsets.pairwise_dot_product(offsets).simd_le(self.radius_squared);
            let is_found = is_near & slots.simd_lt(run.end as i32) & !slots.simd_eq(self.except);
            slots.compress(is_found).store_slice(&mut found[count..count + LANES]);
            count += is_found.to_bitmask().count_ones() as usize;
            slots += LANES as i32;
        }
        count
    }
}

#[inline(always)]
fn slots_between(starts: &[u32]) -> Range<usize> {
    starts[0] as usize..starts[starts.len() - 1] as usize
}

/// What to search for.
#[derive(Clone, Copy)]
pub(super) struct Circle {
    pub centre: DVec2,
    pub radius: f64,
    /// A slot to leave out.
    pub except: usize,
}
