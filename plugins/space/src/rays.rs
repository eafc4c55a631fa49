//! Exact ray casting, many rays at a time.
//!
//! All the rays from one point descend a [`BoxTree`] together, in packets of neighbours that fill
//! vector registers. A packet leaves the descent as soon as its rays miss a box or have hit
//! something nearer, so hidden walls cost almost nothing. The descent is in single precision, against
//! boxes grown to cover its rounding; the ranges come from the leaves, in double precision. Every
//! lane does the same IEEE operations at any vector width, so they are the same on every processor.

use fearless_simd::{f32x8, f64x8, prelude::*};
use glam::DVec2;

use crate::Disc;
use crate::shapes::Rect;
use crate::tree::{BoxTree, Content, MAX_DEPTH};

const LANES: usize = 8;

/// The most rays in a [`Burst`]: one bit of a `u64` stands for each packet.
pub(crate) const MAX_RAYS: usize = LANES * u64::BITS as usize;

/// The descent grows boxes by this share of the range, many times what single precision can lose.
const SLACK: f64 = 1e-5;

/// Rays from one point, each cut short by the nearest thing that it has met so far.
pub(crate) struct Burst<S: Simd> {
    origin: DVec2,
    range: f64,
    exact: Vec<Packet<f64x8<S>>>,
    rough: Vec<Packet<f32x8<S>>>,
}

#[derive(Clone, Copy)]
struct Packet<V> {
    /// The reciprocals of the directions, which is what a box needs.
    per_x: V,
    per_y: V,
    range: V,
}

// Vector code takes on its caller's instruction set only where it is inlined.
impl<S: Simd> Burst<S> {
    /// Rays along `directions`, turned by `heading`.
    #[inline(always)]
    pub fn new(simd: S, origin: DVec2, heading: DVec2, directions: &[DVec2], range: f64) -> Self {
        let (whole, rest) = directions.as_chunks::<LANES>();
        // The last packet is filled up with copies of its last ray.
        let padded =
            rest.last().map(|last| std::array::from_fn(|lane| *rest.get(lane).unwrap_or(last)));
        let count = directions.len().div_ceil(LANES);
        let (mut exact, mut rough) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let full = f64x8::splat(simd, range);
        for lanes in whole.iter().chain(&padded) {
            let ahead = f64x8::load_array(simd, lanes.map(|lane| lane.x));
            let left = f64x8::load_array(simd, lanes.map(|lane| lane.y));
            let per_x = reciprocal(ahead * heading.x - left * heading.y);
            let per_y = reciprocal(ahead * heading.y + left * heading.x);
            exact.push(Packet { per_x, per_y, range: full });
            rough.push(Packet { per_x: narrow(per_x), per_y: narrow(per_y), range: narrow(full) });
        }
        Self { origin, range, exact, rough }
    }

    /// Cuts the rays short at the boxes of `walls`.
    #[inline(always)]
    pub fn meet_walls(&mut self, walls: &BoxTree) {
        let origin = self.origin;
        self.descend(
            walls,
            None,
            #[inline(always)]
            |packet, (wall, _)| {
                let Rect { min, max } = wall.seen_from(origin);
                let (entry, exit) = packet.cross([min.x, max.x, min.y, max.y], 0.0);
                entry.simd_le(exit).select(entry.min(packet.range), packet.range)
            },
        );
    }

    /// Cuts the rays short at `discs`, which `tree` indexes, all but the one numbered `own`.
    /// The tree must have a leaf for each disc.
    #[inline(always)]
    pub fn meet_discs(&mut self, tree: &BoxTree, discs: &[Disc], own: Option<usize>) {
        let origin = self.origin;
        self.descend(
            tree,
            own,
            #[inline(always)]
            |packet, (_, number)| {
                let (to, radius) = (discs[number].centre - origin, discs[number].radius);
                let (x, y) = (packet.per_x.recip(), packet.per_y.recip());
                let (along, aside) = (x * to.x + y * to.y, x * to.y - y * to.x);
                let squared = -(aside * aside) + radius * radius;
                let half_chord = squared.max(0.0).sqrt();
                let hit = squared.simd_ge(0.0) & (along + half_chord).simd_ge(0.0);
                hit.select((along - half_chord).max(0.0).min(packet.range), packet.range)
            },
        );
    }

    /// Writes each ray's length.
    #[inline(always)]
    pub fn finish(&self, ranges: &mut [f32]) {
        for (ranges, packet) in ranges.chunks_mut(LANES).zip(&self.rough) {
            // Clears the sign of a zero, on which processors' `max` disagree.
            let lanes = packet.range.abs().to_array();
            match ranges.first_chunk_mut() {
                Some(whole) => *whole = lanes,
                None => ranges.iter_mut().zip(lanes).for_each(|(range, lane)| *range = lane),
            }
        }
    }

    /// Gives each packet the ranges that `meet` returns for each box that it may reach, nearer
    /// boxes first.
    #[inline(always)]
    fn descend(
        &mut self,
        tree: &BoxTree,
        ignored: Option<usize>,
        meet: impl Fn(Packet<f64x8<S>>, (Rect, usize)) -> f64x8<S>,
    ) {
        let everyone = u64::MAX >> (u64::BITS as usize - self.exact.len());
        let mut waiting = [(0, everyone); MAX_DEPTH];
        let mut depth = usize::from(!tree.nodes.is_empty());
        while depth > 0 {
            depth -= 1;
            let (mut at, mut active) = waiting[depth];
            loop {
                active = self.reaching(tree.nodes[at].bounds, active);
                match &tree.nodes[at].content {
                    _ if active == 0 => break,
                    Content::Leaf(run) => {
                        let boxes = &tree.boxes[run.clone()];
                        if !matches!(boxes, &[(_, number)] if Some(number) == ignored) {
                            self.meet_leaf(boxes, active, &meet);
                        }
                        break;
                    }
                    &Content::Fork { second, axis, cut } => {
                        let is_past = cut < if axis == 0 { self.origin.x } else { self.origin.y };
                        let (near, far) = std::hint::select_unpredictable(
                            is_past,
                            (second, at + 1),
                            (at + 1, second),
                        );
                        waiting[depth] = (far, active);
                        (at, depth) = (near, depth + 1);
                    }
                }
            }
        }
    }

    /// Those of the `active` packets that may reach a box.
    #[inline(always)]
    fn reaching(&self, bounds: Rect, mut active: u64) -> u64 {
        let distance = bounds.distance_squared(self.origin);
        if distance > self.range * self.range {
            return 0;
        }
        // Every ray starts inside a box that holds the origin.
        if distance > 0.0 {
            let (Rect { min, max }, slack) = (bounds.seen_from(self.origin), SLACK * self.range);
            let sides =
                [min.x - slack, max.x + slack, min.y - slack, max.y + slack].map(|it| it as f32);
            for number in Bits(active) {
                let packet = self.rough[number];
                let (entry, exit) = packet.cross(sides, 0.0);
                active ^= u64::from(!entry.simd_le(exit.min(packet.range)).any_true()) << number;
            }
        }
        active
    }

    #[inline(always)]
    fn meet_leaf(
        &mut self,
        boxes: &[(Rect, usize)],
        active: u64,
        meet: &impl Fn(Packet<f64x8<S>>, (Rect, usize)) -> f64x8<S>,
    ) {
        for number in Bits(active) {
            let mut packet = self.exact[number];
            for &one in boxes {
                packet.range = meet(packet, one);
            }
            (self.exact[number].range, self.rough[number].range) =
                (packet.range, narrow(packet.range));
        }
    }
}

impl<V> Packet<V> {
    /// Where each ray enters and leaves a box. One that misses it leaves before it enters.
    #[inline(always)]
    fn cross<S: Simd>(self, [left, right, bottom, top]: [V::Element; 4], zero: V::Element) -> (V, V)
    where
        V: SimdFloat<S>,
    {
        let (left, right) = (self.per_x * left, self.per_x * right);
        let (bottom, top) = (self.per_y * bottom, self.per_y * top);
        let entry = left.min(right).max(bottom.min(top));
        (entry.max(V::splat(entry.token(), zero)), left.max(right).min(bottom.max(top)))
    }
}

/// Kept finite, since a ray along an edge would otherwise multiply zero by infinity.
#[inline(always)]
fn reciprocal<S: Simd>(value: f64x8<S>) -> f64x8<S> {
    value.recip().max(-1e20).min(1e20)
}

#[inline(always)]
fn narrow<S: Simd>(value: f64x8<S>) -> f32x8<S> {
    f32x8::load_array(value.simd, value.to_array().map(|lane| lane as f32))
}

/// The positions of the set bits.
struct Bits(u64);

impl Iterator for Bits {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let lowest = (self.0 != 0).then(|| self.0.trailing_zeros() as usize);
        self.0 &= self.0.wrapping_sub(1);
        lowest
    }
}
