//! How far a disc can go in each direction, among the returns of a scan.

use std::f64::consts::PI;
use std::sync::LazyLock;

use glam::DVec2;

pub(crate) const HEADINGS: usize = 64;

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
    let mut free = [f32::INFINITY; HEADINGS];
    for point in points {
        let (x, y) = (point.x as f32, point.y as f32);
        let outside = (point.length_squared() - radius * radius) as f32;
        // Without branches, so that it compiles to vector code.
        for ((free, cos), sin) in free.iter_mut().zip(cosines).zip(sines) {
            let along = x * cos + y * sin;
            let squared = along * along - outside;
            let touch = along - squared.abs().sqrt();
            let is_sooner = (along > 0.0) & (squared > 0.0) & (touch < *free);
            *free = if is_sooner { touch } else { *free };
        }
    }
    (0..HEADINGS).map(move |n| (DVec2::new(cosines[n].into(), sines[n].into()), free[n].into()))
}

/// The radius to squeeze a body between `points` with. One that is too close already may slide
/// along, though hardly come closer.
pub(crate) fn squeezed(points: &[DVec2], radius: f64) -> f64 {
    let nearest = points.iter().map(|at| at.length_squared()).fold(f64::INFINITY, f64::min);
    (radius + TIGHT).min(0.998 * nearest.sqrt())
}
