//! Rays, searches and whole fleets. They run on real maps if `TICKWRIGHT_MAPS` names a folder with
//! `ros/stata_basement.yaml` and `movingai/warehouse-20-40-10-2-2.map`, and else on a generated one.

use std::hint::black_box;
use std::path::PathBuf;

use tickwright::agents::{AStar, BLOCKED, Roadmap};
use tickwright::environments::{load_map, warehouse_floor};
use tickwright::prelude::*;
use tickwright::scenarios::patrol;
use tickwright::space::{Cell, Fan, Grid, Occupancy, Scene};

use crate::{Contender, Timing, Workload, time_scenario};

const BASEMENT: &str = "ros/stata_basement.yaml";
const RACKS: &str = "movingai/warehouse-20-40-10-2-2.map";
const BEAMS: usize = 360;
const RANGE: f64 = 10.0;
/// `patrol` makes this many in five seconds.
const SCANS: usize = 5000;
const RAYS: u64 = (SCANS * BEAMS) as u64;
const SEARCHES: usize = 100;

/// The robot side's workloads, beside plain baselines.
pub fn workloads() -> Vec<Workload> {
    let patrol_on = |threads| move || time_patrol(threads);
    let fleet = |name, target, robots: u32, seconds| {
        let on = move |threads| {
            move || {
                let line = format!("warehouse robots={robots}");
                let timing = time_scenario(&line, secs(seconds), threads, "deliveries");
                Timing { units: 1000 * seconds, ..timing }
            }
        };
        let contenders =
            vec![Contender::new("2 threads", on(2)), Contender::new("1 thread", on(1))];
        Workload { name, target, contenders }
    };
    let rays = vec![
        Contender::new("Tickwright", patrol_on(1)),
        Contender::new("its rays alone", || time_scans(cast)),
        Contender::new("rays from cell to cell", || time_scans(walk)),
    ];
    let searches = vec![
        Contender::new("Tickwright", || time_searches(ours)),
        Contender::new("pathfinding", || time_searches(theirs)),
    ];
    let patrols =
        vec![Contender::new("2 threads", patrol_on(2)), Contender::new("1 thread", patrol_on(1))];
    vec![
        Workload { name: "patrol, a ray", target: "33 ns", contenders: rays },
        Workload { name: "patrol, a ray on 2 threads", target: "1.7×", contenders: patrols },
        fleet("warehouse, a ms of 20 robots on 2 threads", "1.7×", 20, 120),
        fleet("warehouse, a ms of 100 robots on 2 threads", "50,000 ns; 1.7×", 100, 30),
        Workload { name: "A*, a search", target: "", contenders: searches },
    ]
}

fn real_map(name: &str) -> Option<PathBuf> {
    std::env::var_os("TICKWRIGHT_MAPS").map(|folder| PathBuf::from(folder).join(name))
}

fn grid(name: &str) -> Grid<Occupancy> {
    real_map(name).map_or_else(|| warehouse_floor(100), |file| load_map(file, 1.0).expect("a map"))
}

fn time_patrol(threads: usize) -> Timing {
    let setting = real_map(BASEMENT).map(|file| format!("map={}", file.display()));
    let model = patrol::SCENARIO.model(setting.as_deref());
    let simulation = model.and_then(|it| it.build(SimPlugin::default().threads(threads)));
    Timing::of(
        simulation.expect("a valid scenario"),
        |it| _ = it.run_for(secs(5)).expect("it runs"),
        |mut it| {
            it.summary().ok().and_then(|it| it.metric("scans")).unwrap_or(0.0) as u64 * BEAMS as u64
        },
    )
}

fn time_scans(scan: fn(&Map, &Scene, &Fan, Pose) -> Vec<f32>) -> Timing {
    let (map, fan) = (Map::new(grid(BASEMENT)), Fan::all_round(BEAMS));
    let places = Roadmap::new(&map, 0.2).scatter(100, 0.75, &mut Random::from_seed(0));
    let poses = places.iter().cycle().zip(0..SCANS);
    let run = |scene: &mut Scene| {
        for (&position, turn) in poses {
            black_box(scan(&map, scene, &fan, Pose { position, yaw: turn as f64 }));
        }
    };
    Timing::of(Scene::new(&map, []), run, |_| RAYS)
}

fn cast(_: &Map, scene: &Scene, fan: &Fan, pose: Pose) -> Vec<f32> {
    scene.cast(pose, fan, RANGE, None)
}

/// Amanatides and Woo's traversal.
fn walk(map: &Map, _: &Scene, fan: &Fan, pose: Pose) -> Vec<f32> {
    let (grid, frame) = (map.grid(), map.grid().frame());
    let start = frame.to_local(pose.position) / grid.resolution();
    let heading = frame.vector_to_local(pose.heading());
    let ray = |&beam: &DVec2| {
        let way = heading.rotate(beam);
        let stride = grid.resolution() / way.abs();
        let mut next = (start.floor() + way.signum().max(DVec2::ZERO) - start).abs() * stride;
        let (mut cell, mut gone) = (Cell { x: start.x as usize, y: start.y as usize }, 0.0);
        while gone < RANGE && grid.get(cell).is_some_and(|it| !it.is_wall()) {
            if next.x < next.y {
                (gone, next.x) = (next.x, next.x + stride.x);
                cell.x = cell.x.wrapping_add_signed(way.x.signum() as isize);
            } else {
                (gone, next.y) = (next.y, next.y + stride.y);
                cell.y = cell.y.wrapping_add_signed(way.y.signum() as isize);
            }
        }
        gone.min(RANGE) as f32
    };
    fan.directions().iter().map(ray).collect()
}

fn time_searches(search: fn(&Grid<u8>, Cell, Cell) -> bool) -> Timing {
    let costs = grid(RACKS).map(|_, cell| if cell.is_wall() { BLOCKED } else { 0 });
    let mut open: Vec<_> = costs.cells().filter(|&cell| costs[cell] != BLOCKED).collect();
    Random::from_seed(0).shuffle(&mut open);
    let problems = open.chunks_exact(2).take(SEARCHES);
    let run =
        |found: &mut usize| *found = problems.filter(|it| search(&costs, it[0], it[1])).count();
    Timing::of(0, run, |found| found as u64)
}

fn ours(costs: &Grid<u8>, start: Cell, goal: Cell) -> bool {
    AStar::new(costs).find(start, goal).is_ok()
}

fn theirs(costs: &Grid<u8>, start: Cell, goal: Cell) -> bool {
    const STRAIGHT: usize = 1_000_000;
    const DIAGONAL: usize = 1_414_214;
    const OFFSETS: [(isize, isize); 8] =
        [(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)];
    let is_open = |x, y| costs.get(Cell { x, y }) == Some(&0);
    let moves = |&Cell { x, y }: &Cell| {
        OFFSETS.into_iter().filter_map(move |(dx, dy)| {
            let to = Cell { x: x.wrapping_add_signed(dx), y: y.wrapping_add_signed(dy) };
            let fits = is_open(to.x, to.y) && is_open(x, to.y) && is_open(to.x, y);
            fits.then_some((to, if dx * dy == 0 { STRAIGHT } else { DIAGONAL }))
        })
    };
    let octile = |at: &Cell| {
        let (dx, dy) = (at.x.abs_diff(goal.x), at.y.abs_diff(goal.y));
        STRAIGHT * dx.max(dy) + (DIAGONAL - STRAIGHT) * dx.min(dy)
    };
    pathfinding::prelude::astar(&start, moves, octile, |&at| at == goal).is_some()
}
