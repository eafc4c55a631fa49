//! A map and the bodies on it, at one instant.

use fearless_simd::{Level, Simd, dispatch};
use glam::DVec2;

use crate::rays::{Burst, MAX_RAYS};
use crate::tree::BoxTree;
use crate::{Disc, Fan, Map, Pose};

/// Everything that a ray can hit: walls, and discs numbered in the order given.
#[derive(Clone, Debug)]
pub struct Scene {
    map: Map,
    /// In the frame of the map's grid, as the walls are, so that one set of rays serves both.
    discs: Vec<Disc>,
    tree: BoxTree,
}

impl Scene {
    /// Indexes `discs` on `map`.
    pub fn new(map: &Map, discs: impl IntoIterator<Item = Disc>) -> Self {
        let frame = map.grid().frame();
        let on_grid = |disc: Disc| Disc { centre: frame.to_local(disc.centre), ..disc };
        let discs: Vec<_> = discs.into_iter().map(on_grid).collect();
        Self {
            map: map.clone(),
            tree: BoxTree::new(discs.iter().map(|disc| disc.bounds()), 1),
            discs,
        }
    }

    /// The distance along each beam of `fan` to the first wall or disc, or `range` if there is none
    /// so near. The beams pass through the disc numbered `own`. From inside a wall or another disc,
    /// every distance is zero.
    pub fn cast(&self, from: Pose, fan: &Fan, range: f64, own: Option<usize>) -> Vec<f32> {
        self.cast_with(Level::new(), from, fan, range, own)
    }

    fn cast_with(
        &self,
        level: Level,
        from: Pose,
        fan: &Fan,
        range: f64,
        own: Option<usize>,
    ) -> Vec<f32> {
        let mut ranges = vec![0.0; fan.directions().len()];
        if !self.map.is_wall(from.position) {
            for (directions, ranges) in
                fan.directions().chunks(MAX_RAYS).zip(ranges.chunks_mut(MAX_RAYS))
            {
                dispatch!(level, simd => self.burst(simd, from, directions, range, own).finish(ranges));
            }
        }
        ranges
    }

    #[inline(always)]
    fn burst<S: Simd>(
        &self,
        simd: S,
        from: Pose,
        directions: &[DVec2],
        range: f64,
        own: Option<usize>,
    ) -> Burst<S> {
        let frame = self.map.grid().frame();
        let (origin, heading) =
            (frame.to_local(from.position), frame.vector_to_local(from.heading()));
        // Every ray meets the map's edge, and the margin for rounding grows with the range.
        let range = range.min(self.map.grid().size().element_sum());
        let mut burst = Burst::new(simd, origin, heading, directions, range);
        burst.meet_walls(self.map.walls());
        burst.meet_discs(&self.tree, &self.discs, own);
        burst
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Grid, Occupancy};

    #[test]
    fn ranges_do_not_depend_on_the_vector_width() {
        let grid = Grid::from_fn(60, 60, 0.1, |cell| match (cell.x * 7 + cell.y * cell.y) % 41 {
            0 => Occupancy::Occupied,
            _ => Occupancy::Free,
        });
        let spot = |n: u32| DVec2::new(f64::from(n) * 0.377 % 6.0, f64::from(n) * 0.913 % 6.0);
        let discs = (200..210).map(|n| Disc { centre: spot(n), radius: 0.2 });
        let (scene, fan) = (Scene::new(&Map::new(grid), discs), Fan::all_round(360));
        for n in 0..100 {
            let from = Pose { position: spot(n), yaw: f64::from(n) };
            let bits =
                |level| scene.cast_with(level, from, &fan, 4.0, None).into_iter().map(f32::to_bits);
            assert!(bits(Level::new()).eq(bits(Level::baseline())));
        }
    }
}
