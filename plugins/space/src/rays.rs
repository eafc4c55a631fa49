//! Exact ray casting, many rays at a time.
//!
//! All the rays from one point descend a [`BoxTree`] together, in packets of neighbours that fill
//! vector registers. A packet leaves the descent as soon as its rays miss a box or have hit
//! something nearer, so hidden walls cost almost nothing. Every lane does the same IEEE operations
//! at any vector width, so the ranges are the same on every processor.

use fearless_simd::{f64x8, prelude::*};
use glam::DVec2;

use crate::Disc;
use crate::shapes::Rect;
use crate::tree::{BoxTree, Content, MAX_DEPTH};

const LANES: usize = 8;

/// The most rays in a [`Burst`]: one bit of a `u64` stands for each packet.
pub(crate) const MAX_RAYS: usize = LANES * u64::BITS as usize;

/// Rays from one point, each cut short by the nearest thing that it has met so far.
pub(crate) struct Burst<S: Simd> {
    simd: S,
    origin: DVec2,
    range: f64,
    packets: Vec<Packet<S>>,
}

#[derive(Clone, Copy)]
struct Packet<S: Simd> {
    /// The reciprocals of the directions, which is all that a box needs.
    per_x: f64x8<S>,
    per_y: f64x8<S>,
    range: f64x8<S>,
    x: f64x8<S>,
    y: f64x8<S>,
}

// Vector code takes on its caller's instruction set only where it is inlined.
impl<S: Simd> Burst<S> {
    /// Rays along `directions`, turned by `heading`.
    #[inline(always)]
    pub fn new(simd: S, origin: DVec2, heading: DVec2, directions: &[DVec2], range: f64) -> Self {
        let mut packets = Vec::with_capacity(directions.len().div_ceil(LANES));
        for group in directions.chunks(LANES) {
            let lanes = group.try_into().unwrap_or_else(|_| padded(group));
            let ahead = f64x8::load_array(simd, lanes.map(|lane| lane.x));
            let left = f64x8::load_array(simd, lanes.map(|lane| lane.y));
            let x = ahead * heading.x - left * heading.y;
            let y = ahead * heading.y + left * heading.x;
            let range = f64x8::splat(simd, range);
            packets.push(Packet { per_x: reciprocal(x), per_y: reciprocal(y), range, x, y });
        }
        Self { simd, origin, range, packets }
    }

    /// Cuts the rays short at the boxes of `walls`.
    #[inline(always)]
    pub fn meet_walls(&mut self, walls: &BoxTree) {
        let origin = self.origin;
        self.descend(
            walls,
            #[inline(always)]
            |packet, walls| {
                for (wall, _) in walls {
                    let (entry, exit) = packet.cross(wall.seen_from(origin));
                    packet.range =
                        entry.simd_le(exit).select(entry.min(packet.range), packet.range);
                }
            },
        );
    }

    /// Cuts the rays short at `discs`, which `tree` indexes, all but the one numbered `own`.
    #[inline(always)]
    pub fn meet_discs(&mut self, tree: &BoxTree, discs: &[Disc], own: Option<usize>) {
        let (origin, zero) = (self.origin, f64x8::splat(self.simd, 0.0));
        self.descend(
            tree,
            #[inline(always)]
            |packet, leaf| {
                for &(_, number) in leaf.iter().filter(|disc| Some(disc.1) != own) {
                    let (to, radius) = (discs[number].centre - origin, discs[number].radius);
                    let along = packet.x * to.x + packet.y * to.y;
                    let aside = packet.x * to.y - packet.y * to.x;
                    let squared = -(aside * aside) + radius * radius;
                    if squared.simd_ge(zero).any_true() {
                        let half_chord = squared.max(zero).sqrt();
                        let hit = squared.simd_ge(zero) & (along + half_chord).simd_ge(zero);
                        let entry = (along - half_chord).max(zero);
                        packet.range = hit.select(entry.min(packet.range), packet.range);
                    }
                }
            },
        );
    }

    /// Writes each ray's length.
    #[inline(always)]
    pub fn finish(&self, ranges: &mut [f32]) {
        for (ranges, packet) in ranges.chunks_mut(LANES).zip(&self.packets) {
            // Adding zero clears the sign of a zero, on which processors' `max` disagree.
            let lanes = (packet.range + 0.0).to_array().map(|range| range as f32);
            match ranges.first_chunk_mut() {
                Some(whole) => *whole = lanes,
                None => ranges.copy_from_slice(&lanes[..ranges.len()]),
            }
        }
    }

    /// Calls `meet` for each leaf and each packet that may reach it, nearer leaves first.
    #[inline(always)]
    fn descend(&mut self, tree: &BoxTree, mut meet: impl FnMut(&mut Packet<S>, &[(Rect, usize)])) {
        let everyone = u64::MAX >> (u64::BITS as usize - self.packets.len());
        let mut waiting = [(0, everyone); MAX_DEPTH];
        let mut depth = usize::from(!tree.nodes.is_empty());
        while depth > 0 {
            depth -= 1;
            let (at, mut active) = waiting[depth];
            let node = &tree.nodes[at];
            let distance = node.bounds.distance_squared(self.origin);
            if distance > self.range * self.range {
                continue;
            }
            // Every ray starts inside a box that holds the origin.
            if distance > 0.0 {
                let bounds = node.bounds.seen_from(self.origin);
                for number in Bits(active) {
                    let packet = &self.packets[number];
                    let (entry, exit) = packet.cross(bounds);
                    active ^=
                        u64::from(!entry.simd_le(exit.min(packet.range)).any_true()) << number;
                }
            }
            match &node.content {
                _ if active == 0 => {}
                Content::Leaf(run) => {
                    for number in Bits(active) {
                        let mut packet = self.packets[number];
                        meet(&mut packet, &tree.boxes[run.clone()]);
                        self.packets[number].range = packet.range;
                    }
                }
                &Content::Fork { second } => {
                    let away =
                        |child: usize| tree.nodes[child].bounds.distance_squared(self.origin);
                    let swap = usize::from(away(at + 1) > away(second));
                    waiting[depth + swap] = (second, active);
                    waiting[depth + 1 - swap] = (at + 1, active);
                    depth += 2;
                }
            }
        }
    }
}

impl<S: Simd> Packet<S> {
    /// Where each ray enters and leaves a box. One that misses it leaves before it enters.
    #[inline(always)]
    fn cross(&self, bounds: Rect) -> (f64x8<S>, f64x8<S>) {
        let (left, right) = (self.per_x * bounds.min.x, self.per_x * bounds.max.x);
        let (bottom, top) = (self.per_y * bounds.min.y, self.per_y * bounds.max.y);
        (left.min(right).max(bottom.min(top)).max(0.0), left.max(right).min(bottom.max(top)))
    }
}

/// Kept finite, since a ray along an edge would otherwise multiply zero by infinity.
#[inline(always)]
fn reciprocal<S: Simd>(value: f64x8<S>) -> f64x8<S> {
    value.recip().max(-1e100).min(1e100)
}

/// Fills the last packet with copies of its last ray.
fn padded(group: &[DVec2]) -> [DVec2; LANES] {
    std::array::from_fn(|lane| group[lane.min(group.len() - 1)])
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
