//! Points sorted into strips of narrow cells, and the vector code that searches them.
//!
//! The points of a strip lie side by side in memory from left to right, so a search reads one run
//! of coordinates in each strip that it touches, or two where it crosses a torus's seam.
//! It works in single precision, which doubles the lanes, and errs on the side of finding a point.

use std::ops::Range;

use fearless_simd::{Level, dispatch, f32x8, prelude::*};
use glam::DVec2;

use super::Area;

const LANES: usize = 8;
/// Narrow cells trim a run close to the circle searched, and cost nothing to cross.
const CELLS_PER_REACH: f64 = 4.0;
/// However short the reach, time and memory follow the number of points.
const MAX_CELLS_PER_POINT: f64 = 2.0;
/// As a share of the longer side, this is well over all the rounding in a search.
const MARGIN: f64 = 1e-6;

/// For each set of lanes, their numbers in order.
static SET_LANES: [[u32; LANES]; 1 << LANES] = {
    let mut table = [[0; LANES]; 1 << LANES];
    let mut set = 1;
    while set < table.len() {
        let (mut rest, mut count) = (set, 0);
        while rest != 0 {
            table[set][count] = rest.trailing_zeros();
            (rest, count) = (rest & (rest - 1), count + 1);
        }
        set += 1;
    }
    table
};

/// Points in numbered slots. The sorted slots come first, then those that were pushed since.
#[derive(Clone, Debug)]
pub(super) struct Strips {
    /// Makes the longer side 1, so that an area of any size fits single precision.
    scale: f64,
    period: [f32; 2],
    margin: f64,
    columns: Axis,
    rows: Axis,
    /// The first slot of each cell, row by row, and then the number of sorted slots.
    starts: Vec<u32>,
    /// Both end in `LANES` of padding, so that a whole vector can be read from any slot.
    xs: Vec<f32>,
    ys: Vec<f32>,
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
        let height = reach.max((CELLS_PER_REACH * size.x * size.y / most).sqrt());
        let rows = Axis::new(size.y, height, most, area.is_torus());
        let most_in_row = most / f64::from(rows.cells);
        let columns = Axis::new(size.x, height / CELLS_PER_REACH, most_in_row, area.is_torus());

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
        let (scale, margin) = (1.0 / size.max_element(), MARGIN * size.max_element());
        let period = (area.period() * scale).as_vec2().to_array();
        let xs = vec![f32::NAN; points.len() + LANES];
        let (ys, level) = (xs.clone(), Level::new());
        let mut strips = Self { scale, period, margin, columns, rows, starts, xs, ys, level };
        // Each cell fills from its end, which leaves its start behind.
        for (slot, point) in slots.iter_mut().zip(points) {
            let start = &mut strips.starts[*slot as usize];
            *start -= 1;
            *slot = *start;
            strips.set(*slot as usize, point);
        }
        (strips, slots)
    }

    /// The height of a strip.
    pub fn height(&self) -> f64 {
        1.0 / self.rows.cells_per_metre
    }

    /// The slots that belong to no cell. Every search reads them all.
    #[inline]
    pub fn unsorted(&self) -> Range<usize> {
        self.starts[self.starts.len() - 1] as usize..self.xs.len() - LANES
    }

    /// Changes a point, and leaves it in its cell. No search finds a point that is NaN.
    #[inline]
    pub fn set(&mut self, slot: usize, point: DVec2) {
        [self.xs[slot], self.ys[slot]] = (point * self.scale).as_vec2().to_array();
    }

    /// Adds an unsorted point, and returns its slot.
    pub fn push(&mut self, point: DVec2) -> usize {
        let slot = self.unsorted().end;
        self.xs.push(f32::NAN);
        self.ys.push(f32::NAN);
        self.set(slot, point);
        slot
    }

    /// Writes the slots within the circle, and perhaps some just outside, to the front of `found`.
    /// Returns how many they are.
    ///
    /// No point may be further than `drift`, along either axis, from where it was sorted.
    pub fn search(&self, circle: Circle, drift: f64, found: &mut Vec<u32>) -> usize {
        if circle.radius < 0.0 || circle.radius.is_nan() || circle.centre.is_nan() {
            return 0;
        }
        if found.len() < self.xs.len() {
            found.resize(self.xs.len(), 0);
        }
        dispatch!(self.level, simd => self.search_with(simd, circle, drift, found))
    }

    #[inline(always)]
    fn search_with<S: Simd>(
        &self,
        simd: S,
        circle: Circle,
        drift: f64,
        found: &mut [u32],
    ) -> usize {
        let mut count = 0;
        self.for_each_run(
            circle.centre,
            circle.radius + drift,
            #[inline(always)]
            |starts| count += self.sift(simd, circle, slots_between(starts), &mut found[count..]),
        );
        if !self.unsorted().is_empty() {
            count += self.sift(simd, circle, self.unsorted(), &mut found[count..]);
        }
        count
    }

    /// Starts to fetch what [`Self::prefetch_points`] will read.
    pub fn prefetch_starts(&self, centre: DVec2, reach: f64) {
        self.for_each_run(centre, reach, |starts| prefetch(self.level, starts));
    }

    /// Starts to fetch the points that a search will read, and what goes with them in `by_slot`.
    pub fn prefetch_points<T>(&self, centre: DVec2, reach: f64, by_slot: &[T]) {
        self.for_each_run(centre, reach, |starts| {
            prefetch(self.level, &self.xs[slots_between(starts)]);
            prefetch(self.level, &self.ys[slots_between(starts)]);
            prefetch(self.level, &by_slot[slots_between(starts)]);
        });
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

    /// Lists the slots of a run that are within the circle, with no branch on any one of them.
    /// Each lane does what scalar code would, so the width of the host's vectors changes nothing.
    #[inline(always)]
    fn sift<S: Simd>(
        &self,
        simd: S,
        circle: Circle,
        run: Range<usize>,
        found: &mut [u32],
    ) -> usize {
        let centre = (circle.centre * self.scale).as_vec2();
        let radius = (circle.radius * self.scale + MARGIN) as f32;
        let [period_x, period_y] = self.period;
        let (mut slot, mut count) = (run.start, 0);
        loop {
            let across = (f32x8::from_slice(simd, &self.xs[slot..slot + LANES]) - centre.x).abs();
            let up = (f32x8::from_slice(simd, &self.ys[slot..slot + LANES]) - centre.y).abs();
            let across = across.min(f32x8::splat(simd, period_x) - across);
            let up = up.min(f32x8::splat(simd, period_y) - up);
            let near = (across * across + up * up).simd_le(radius * radius).to_bitmask() as u8;

            let in_run = (1_u32 << (run.end - slot).min(LANES)) - 1;
            let excepted = 1_u32 << circle.except.wrapping_sub(slot).min(LANES);
            let lanes = near & (in_run & !excepted) as u8;
            let slots = SET_LANES[usize::from(lanes)].map(|lane| slot as u32 + lane);
            found[count..count + LANES].copy_from_slice(&slots);
            count += lanes.count_ones() as usize;
            slot += LANES;
            if slot >= run.end {
                return count;
            }
        }
    }
}

#[inline(always)]
fn slots_between(starts: &[u32]) -> Range<usize> {
    starts[0] as usize..starts[starts.len() - 1] as usize
}

/// Asks the processor to bring the items into its cache, and does not wait for them.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn prefetch<T>(level: Level, items: &[T]) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

    const CACHE_LINE: usize = 64;
    fearless_simd::kernel!(
        #[inline(always)]
        fn fetch(sse2: Sse2, line: *const i8) {
            _mm_prefetch::<_MM_HINT_T0>(line);
        }
    );
    let Some(sse2) = level.as_sse2() else { return };
    let Range { start, end } = items.as_ptr_range();
    let mut line = start.cast::<i8>().map_addr(|address| address & !(CACHE_LINE - 1));
    while line < end.cast() {
        fetch(sse2, line);
        line = line.wrapping_add(CACHE_LINE);
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch<T>(_: Level, _: &[T]) {}

/// What to search for.
#[derive(Clone, Copy)]
pub(super) struct Circle {
    pub centre: DVec2,
    pub radius: f64,
    /// A slot to leave out.
    pub except: usize,
}
