//! Rays, sweeps and distances, against brute force.

use std::f64::consts::{FRAC_PI_4, PI, TAU};

use tickwright::prelude::*;
use tickwright::space::{Disc, Fan, Grid, Occupancy, Scene};

use super::*;

/// The walls' lower-left corners in the grid's frame, with a ring of them round the outside.
fn wall_corners(grid: &Grid<Occupancy>) -> Vec<DVec2> {
    let (width, height) = (grid.width() as i32, grid.height() as i32);
    let corners =
        (-1..=height).flat_map(|y| (-1..=width).map(move |x| DVec2::new(x.into(), y.into())));
    let is_wall = |corner: &DVec2| {
        let centre = grid.frame().to_world((*corner + 0.5) * grid.resolution());
        grid.at(centre).is_none_or(|cell| cell.is_wall())
    };
    corners.filter(is_wall).map(|corner| corner * grid.resolution()).collect()
}

/// Where a ray first is inside a square.
fn enters_square(from: DVec2, way: DVec2, corner: DVec2, side: f64) -> Option<f64> {
    let (a, b) = ((corner - from) / way, (corner + side - from) / way);
    let (entry, exit) = (a.min(b).max_element().max(0.0), a.max(b).min_element());
    (entry <= exit).then_some(entry)
}

fn enters_disc(from: DVec2, way: DVec2, centre: DVec2, radius: f64) -> Option<f64> {
    let along = way.dot(centre - from);
    let half_chord = (radius * radius - from.distance_squared(centre) + along * along).sqrt();
    (along + half_chord >= 0.0).then(|| (along - half_chord).max(0.0))
}

fn distance_to_walls(grid: &Grid<Occupancy>, corners: &[DVec2], point: DVec2) -> f64 {
    let at = grid.frame().to_local(point);
    let distance = |&corner: &DVec2| at.clamp(corner, corner + grid.resolution()).distance(at);
    corners.iter().map(distance).fold(f64::INFINITY, f64::min)
}

fn random_map(random: &mut Random) -> Map {
    let resolution = *random.pick(&[0.05, 0.0504, 0.25, 1.0]).unwrap();
    let turned = Pose::new(random.uniform(-50.0..50.0), 3.0, random.uniform(-PI..PI));
    let origin = if random.chance(0.5) { turned } else { Pose::default() };
    Map::new(random_grid(random, resolution).with_origin(origin))
}

fn random_point(grid: &Grid<Occupancy>, random: &mut Random) -> DVec2 {
    grid.frame().to_world(grid.size() * DVec2::new(random.unit(), random.unit()))
}

/// Half of these are on the lattice, so that their rays graze edges and run through corners.
fn random_pose(grid: &Grid<Occupancy>, random: &mut Random) -> Pose {
    let position = random_point(grid, random);
    if random.chance(0.5) {
        return Pose { position, yaw: random.uniform(-PI..PI) };
    }
    let half_cell = grid.resolution() / 2.0;
    let snapped = (grid.frame().to_local(position) / half_cell).round() * half_cell;
    let yaw = FRAC_PI_4 * random.index(8) as f64 + random.pick(&[0.0, 0.0, 1e-5, -1e-3]).unwrap();
    grid.origin().then(Pose { position: snapped, yaw })
}

#[test]
fn rays_end_where_brute_force_says() {
    // A ray that passes this close to an edge may count as a hit or as a miss.
    const DOUBT: f64 = 1e-7;
    let (random, mut hits) = (&mut Random::from_seed(1), 0);
    for _ in 0..400 {
        let map = random_map(random);
        let (grid, corners) = (map.grid(), wall_corners(map.grid()));
        let (cell, frame) = (grid.resolution(), grid.frame());
        let discs: Vec<_> = (0..random.index(5))
            .map(|_| Disc { centre: random_point(grid, random), radius: cell * random.unit() })
            .collect();
        let beams = *random.pick(&[1, 8, 13, 72, 72, 520]).unwrap();
        let fan = Fan::new(beams, *random.pick(&[TAU, TAU, PI, 0.1]).unwrap());
        let (pose, range) = (random_pose(grid, random), cell * random.uniform(1.0..30.0));

        let ranges = Scene::new(&map, discs.clone()).cast(pose, &fan, range, Some(0));
        assert_eq!(ranges.len(), beams);
        for (&found, &way) in ranges.iter().zip(fan.directions()) {
            let (from, way) = (pose.position, pose.heading().rotate(way));
            let (on_grid, along_grid) = (frame.to_local(from), frame.vector_to_local(way));
            // Cells overlap a little in both cases, so that no ray leaks where two of them meet.
            let first = |grown: f64| {
                let square = |&at: &DVec2| {
                    enters_square(on_grid, along_grid, at - grown, cell + 2.0 * grown)
                };
                let disc = |it: &Disc| enters_disc(from, way, it.centre, it.radius + grown);
                let walls = corners.iter().filter_map(square);
                walls.chain(discs.iter().skip(1).filter_map(disc)).fold(range, f64::min)
            };
            let (least, most) = (first(DOUBT) - 1e-5, first(1e-11) + 1e-5);
            assert!((least..=most).contains(&found.into()), "{found}, not {least} to {most}");
            hits += usize::from(found > 0.0 && f64::from(found) < range - 1e-5);
        }
    }
    assert!(hits > 10_000, "only {hits} rays met anything");
}

#[test]
fn rays_on_a_real_map_agree_with_a_walk_from_cell_to_cell() {
    let Some(file) = real_map("ros/stata_basement.yaml") else { return };
    let map = Map::new(tickwright::environments::load_map(file, 1.0).unwrap());
    let (grid, scene, fan) = (map.grid(), Scene::new(&map, []), Fan::all_round(360));
    let walk = |from: DVec2, way: DVec2| {
        let mut gone = 0.0;
        while gone < 10.0 && !map.is_wall(from + way * gone) {
            let at = grid.frame().to_local(from + way * gone) / grid.resolution();
            let next_lines = at.floor() + way.signum().max(DVec2::ZERO);
            gone += ((next_lines - at) / way).min_element() * grid.resolution() + 1e-9;
        }
        gone.min(10.0)
    };
    let random = &mut Random::from_seed(2);
    for _ in 0..2000 {
        let pose = Pose { position: random_point(grid, random), yaw: random.uniform(-PI..PI) };
        for (found, &way) in scene.cast(pose, &fan, 10.0, None).into_iter().zip(fan.directions()) {
            let walked = walk(pose.position, pose.heading().rotate(way));
            assert!((f64::from(found) - walked).abs() < 1e-3, "{found}, not {walked}: {pose:?}");
        }
    }
}

#[test]
fn clearances_and_the_distance_field_are_exact() {
    let random = &mut Random::from_seed(3);
    for _ in 0..100 {
        let map = random_map(random);
        let (grid, corners) = (map.grid(), wall_corners(map.grid()));
        let reach = grid.resolution() * random.uniform(0.5..6.0);
        let field = map.distance_field(grid.resolution() * random.uniform(0.7..3.0), reach);
        for cell in field.cells().filter(|&cell| grid.at(field.centre(cell)).is_some()) {
            let exact = distance_to_walls(grid, &corners, field.centre(cell)).min(reach);
            assert!((f64::from(field[cell]) - exact).abs() < 1e-6);
            assert!((map.clearance(field.centre(cell), reach) - exact).abs() < 1e-8);
        }
    }
}

#[test]
fn a_sweep_stops_at_the_first_touch_and_never_before() {
    let (random, mut touches) = (&mut Random::from_seed(4), 0);
    for _ in 0..1500 {
        let map = random_map(random);
        let (grid, corners) = (map.grid(), wall_corners(map.grid()));
        let pose = random_pose(grid, random);
        let disc = Disc { centre: pose.position, radius: grid.resolution() * random.unit() };
        let step = pose.heading() * grid.resolution() * random.uniform(0.0..40.0);
        let gap = |share: f64| {
            distance_to_walls(grid, &corners, disc.centre + step * share) - disc.radius
        };
        if gap(0.0) < 1e-6 {
            continue;
        }
        let stop = map.stops(disc, step);
        assert!((0..=100).all(|n| gap(stop.unwrap_or(1.0) * f64::from(n) / 100.0) > -1e-7));
        assert!(stop.is_none_or(|share| gap(share) < 1e-7));
        touches += usize::from(stop.is_some());
    }
    assert!(touches > 300, "only {touches} sweeps met anything");
}
