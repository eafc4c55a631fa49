//! How far a disc can go in each direction, among the returns of a scan.

use std::f64::consts::PI;
use std::sync::LazyLock;

use fearless_simd::{Level, dispatch, f32x8, prelude::*};
use glam::DVec2;

pub(crate) const HEADINGS: usize = 64;
const LANES: usize = 8;

/// The least gap that a robot sets out to leave, in metres.
const TIGHT: f64 = 0.04;

/// The headings' cosines and sines. They are densest along x, where a planner puts its target and
/// narrow gaps have to be threaded.
static FAN: LazyLock<[[f32; HEADINGS]; 2]> = LazyLock::new(|| {
    let heading = |number: usize| {
        let share = 2.0 * number as f64 / HEADINGS as f64 - 1.0;
        DVec2::from_angle(PI * share * (0.3 + 0.7 * share.abs()))
    };
    [0, 1].map(|axis| std::array::from_fn(|number| heading(number)[axis] as f32))
});

/// Each heading, and how far along it a disc at the origin gets before it touches one of `points`.
pub(crate) fn free_ways(
    points: &[DVec2],
    radius: f64,
) -> impl Iterator<Item = (DVec2, f64)> + use<> {
    let [cosines, sines] = &*FAN;
    let free = dispatch!(Level::new(), simd => roll_out(simd, points, radius, cosines, sines));
    (0..HEADINGS).map(move |n| (DVec2::new(cosines[n].into(), sines[n].into()), free[n].into()))
}

/// Each lane does the same IEEE operations at any vector width, so the width changes nothing.
#[inline(always)]
fn roll_out<S: Simd>(
    simd: S,
    points: &[DVec2],
    radius: f64,
    cosines: &[f32; HEADINGS],
    sines: &[f32; HEADINGS],
) -> [f32; HEADINGS] {
    let mut free = [f32::INFINITY; HEADINGS];
    for point in points {
        let (x, y) = (point.x as f32, point.y as f32);
        let outside = (point.length_squared() - radius * radius) as f32;
        for first in (0..HEADINGS).step_by(LANES) {
            let lanes = first..first + LANES;
            let along = f32x8::from_slice(simd, &cosines[lanes.clone()]) * x
                + f32x8::from_slice(simd, &sines[lanes.clone()]) * y;
            let squared = along * along - outside;
            let is_hit = along.simd_gt(0.0) & squared.simd_gt(0.0);
            // A return blocks few headings, and the next one much the same.
            if is_hit.any_true() {
                let free = &mut free[lanes];
                let (before, touch) = (f32x8::from_slice(simd, free), along - squared.abs().sqrt());
                (is_hit & touch.simd_lt(before)).select(touch, before).store_slice(free);
            }
        }
    }
    free
}

/// The radius to squeeze a body between `points` with. One that is too close already may slide
/// along, though hardly come closer.
pub(crate) fn squeezed(points: &[DVec2], radius: f64) -> f64 {
    let nearest = points.iter().map(|at| at.length_squared()).fold(f64::INFINITY, f64::min);
    (radius + TIGHT).min(0.998 * nearest.sqrt())
}

#[cfg(test)]
mod tests {
    use tickwright_engine::Random;

    use super::*;

    #[test]
    fn free_ways_do_not_depend_on_the_vector_width() {
        let (random, [cosines, sines]) = (&mut Random::from_seed(1), &*FAN);
        for count in 0..60 {
            let point = |_| DVec2::new(random.uniform(-2.0..2.0), random.uniform(-2.0..2.0));
            let points: Vec<_> = (0..count).map(point).collect();
            let bits = |level| {
                dispatch!(level, simd => roll_out(simd, &points, 0.3, cosines, sines))
                    .map(f32::to_bits)
            };
            assert_eq!(bits(Level::new()), bits(Level::baseline()));
        }
    }
}
