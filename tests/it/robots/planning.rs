use std::f64::consts::PI;
use std::ops::ControlFlow;

use tickwright::agents::{AStar, BLOCKED, NoPath, Roadmap, global_planner, steering_planner};
use tickwright::prelude::*;
use tickwright::space::{Cell, Grid};

use super::*;
use crate::support::sim;

/// The cheapest cost by the `pathfinding` crate, which needs whole numbers.
fn oracle(costs: &Grid<u8>, start: Cell, goal: Cell) -> Option<f64> {
    let cost = |x, y| costs.get(Cell { x, y }).copied().filter(|&cost| cost != BLOCKED);
    let moves = |&Cell { x, y }: &Cell| {
        let offsets = (-1..=1).flat_map(|dx| (-1..=1).map(move |dy| (dx, dy)));
        offsets.filter_map(move |(dx, dy): (isize, isize)| {
            let to = Cell { x: x.wrapping_add_signed(dx), y: y.wrapping_add_signed(dy) };
            let weight = cost(x, to.y).and(cost(to.x, y)).and(cost(to.x, to.y))?;
            let length = ((dx * dx + dy * dy) as f64).sqrt();
            Some((to, (1e12 * length * (1.0 + f64::from(weight) / 50.0)) as u64))
        })
    };
    cost(start.x, start.y)?;
    pathfinding::prelude::dijkstra(&start, moves, |&at| at == goal).map(|it| it.1 as f64 / 1e12)
}

#[test]
fn a_star_finds_the_cheapest_path_and_greed_keeps_its_bound() {
    let (random, mut paths) = (&mut Random::from_seed(5), 0);
    for _ in 0..500 {
        let dearest = *random.pick(&[1, 100]).unwrap();
        let costs = random_grid(random, 1.0)
            .map(|_, cell| if cell.is_wall() { BLOCKED } else { random.below(dearest) as u8 });
        let cells: Vec<_> = costs.cells().collect();
        let [start, goal] = [(); 2].map(|()| *random.pick(&cells).unwrap());
        let exact = AStar::new(&costs);
        let Some(least) = oracle(&costs, start, goal) else {
            assert_eq!(exact.find(start, goal), Err(NoPath::Unreachable));
            continue;
        };
        let path = exact.find(start, goal).unwrap();
        assert!((path.cost - least).abs() < 1e-6);
        assert_eq!((path.cells[0], path.cells.last()), (start, Some(&goal)));
        assert!(
            AStar { greed: 1.5, ..exact }.find(start, goal).unwrap().cost <= 1.5 * least + 1e-6
        );
        assert!(AStar { max_cost: least - 0.01, ..exact }.find(start, goal).is_err());
        paths += 1;
    }
    assert!(paths > 300);
}

#[test]
fn a_search_reports_its_nodes_as_it_goes_and_can_be_stopped() {
    let costs = Grid::from_fn(100, 100, 1.0, |_| 0);
    let fence: Vec<_> = (0..100).map(|y| Cell { x: 50, y }).collect();
    let search = |stop_at: u64| {
        let mut nodes = 0;
        let fenced = AStar { closed: &fence, ..AStar::new(&costs) };
        let outcome = fenced.find_reporting(Cell { x: 0, y: 0 }, Cell { x: 99, y: 0 }, |more| {
            nodes += more;
            if nodes < stop_at { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        (outcome, nodes)
    };
    assert_eq!(search(u64::MAX), (Err(NoPath::Unreachable), 5000));
    assert_eq!(search(1000), (Err(NoPath::Stopped), 1024));
}

fn navigating(seed: u64, map: Map) -> (App, InEnvironment) {
    let mut app = crate::support::sim_with(SimPlugin::default().seed(seed).threads(1));
    app.add_plugins((SpacePlugin::default(), NavigationPlugin::default()))
        .add_task(global_planner())
        .add_task(steering_planner());
    let floor = InEnvironment(app.spawn_environment((Roadmap::new(&map, 0.2), map)));
    (app, floor)
}

fn robot(drive: Drive, goal: DVec2) -> impl Bundle {
    let mut navigator = Navigator::default();
    navigator.go_to(goal);
    let lidar = Lidar::new(180, 5.0).every(hz(10));
    let sensors = (lidar, Odometer::default().every(hz(50)), PositionFix::default().every(hz(1)));
    (Body { radius: 0.2 }, drive, Contacts::default(), sensors, navigator)
}

/// Two rooms of 4 m x 5 m, joined by a corridor 6 m long and `width` decimetres wide. Robots start at
/// each of `starts`, and go to the mirrored place in the other room.
fn assert_all_swap_rooms(seed: u64, width: usize, drive: Drive, starts: &[(f64, f64)]) {
    let corridor = 25 - width / 2..25 + width.div_ceil(2);
    let is_wall = |cell: Cell| (40..100).contains(&cell.x) && !corridor.contains(&cell.y);
    let map = Map::new(Grid::from_fn(140, 50, 0.1, |cell| wall_if(is_wall(cell))));
    let (mut app, floor) = navigating(seed, map);
    let spawn = |&(x, y): &(f64, f64)| {
        let goal = DVec2::new(14.0 - x, y);
        let pose = Pose::new(x, y, if x < 7.0 { 0.0 } else { PI });
        (app.spawn_agent((floor, pose, robot(drive, goal))), goal)
    };
    let robots: Vec<_> = starts.iter().map(spawn).collect();

    let is_going = |app: &App, robot| app.component::<Navigator>(robot).unwrap().goal().is_some();
    while robots.iter().any(|&(robot, _)| is_going(&app, robot)) {
        assert!(app.now() < secs(400), "seed {seed} is deadlocked in {width} dm");
        app.run_for(secs(1)).unwrap();
    }
    for (robot, goal) in robots {
        assert!(app.component::<Pose>(robot).unwrap().position.distance(goal) < 0.5);
        assert_eq!(app.component::<Contacts>(robot).unwrap().collisions, 0);
    }
}

#[test]
fn robots_that_meet_head_on_get_through_even_where_they_cannot_pass() {
    let starts = [(1.0, 1.0), (13.0, 1.0), (1.0, 4.0), (13.0, 4.0)];
    for (seed, width) in (0..9).zip([7, 10, 20].into_iter().cycle()) {
        assert_all_swap_rooms(seed, width, Drive::DIFFERENTIAL, &starts);
    }
}

#[test]
fn every_kind_of_drive_can_navigate() {
    for drive in [Drive::HOLONOMIC, Drive::car_like(0.4)] {
        assert_all_swap_rooms(0, 20, drive, &[(1.0, 1.0)]);
    }
}

#[test]
fn a_drive_that_stops_at_once_does_not_crawl_past_walls() {
    assert_all_swap_rooms(
        0,
        7,
        Drive { max_acceleration: f64::INFINITY, ..Drive::DIFFERENTIAL },
        &[(1.0, 1.0)],
    );
}

/// A robot in a room 5 m square. Beyond a thin wall at x = 5 is a gap too narrow for it.
fn robot_in_a_room(goal: DVec2) -> (App, AgentId) {
    let map = Map::new(Grid::from_fn(55, 50, 0.1, |cell| wall_if(cell.x == 50)));
    let (mut app, floor) = navigating(0, map);
    let robot =
        app.spawn_agent((floor, Pose::new(1.0, 1.0, 0.0), robot(Drive::DIFFERENTIAL, goal)));
    (app, robot)
}

#[test]
fn a_goal_just_beyond_a_wall_is_not_reached_from_this_side() {
    let (mut app, robot) = robot_in_a_room(DVec2::new(5.3, 1.0));
    app.run_for(secs(20)).unwrap();
    let navigator = app.component::<Navigator>(robot).unwrap();
    assert!(navigator.goal().is_some() && navigator.is_cut_off());
}

#[test]
fn a_goal_that_is_given_over_and_over_is_reached() {
    let goal = DVec2::new(4.0, 4.0);
    let (mut app, robot) = robot_in_a_room(goal);
    let insist = move |mut navigator: Single<&mut Navigator>| navigator.go_to(goal);
    app.add_job(insist.every(hz(50)).before(NavigationJobs::Navigate)).run_for(secs(20)).unwrap();
    assert!(app.component::<Pose>(robot).unwrap().position.distance(goal) < 0.5);
    assert!(!app.component::<Navigator>(robot).unwrap().is_cut_off());
}

#[test]
fn a_robot_that_could_never_move_is_told_what_it_lacks() {
    fn without<C: Component>(part: &str) {
        let (mut app, robot) = robot_in_a_room(DVec2::new(4.0, 4.0));
        let entity = app.agent_entity(robot).unwrap();
        app.world_mut().entity_mut(entity).remove::<C>();
        crate::support::assert_error(app.run_for(secs(1)), &["agent 0:1", part]);
    }
    without::<Body>("no `Body`");
    without::<Drive>("without a `Drive`");
    without::<Readings<tickwright::space::Fix>>("without a `PositionFix`");
}

#[test]
fn a_path_with_long_steps_is_still_followed() {
    let mut path = tickwright::agents::Path::new([0.0, 2.0, 4.0].map(|x| DVec2::new(x, 0.0)));
    assert_eq!(path.advance(DVec2::new(1.8, 0.0)), 2.0);
}

#[test]
fn scattered_places_are_apart_and_in_the_largest_room() {
    let map = Map::new(Grid::from_fn(100, 40, 0.1, |cell| wall_if(cell.x == 30)));
    let places = Roadmap::new(&map, 0.2).scatter(1000, 1.0, &mut sim().random("places"));
    assert!((15..40).contains(&places.len()), "{}", places.len());
    for (n, &at) in places.iter().enumerate() {
        assert!(at.x > 3.1 && map.clearance(at, 1.0) > 0.25);
        assert!(places[..n].iter().all(|other| other.distance(at) >= 1.0 - 1e-9));
    }
}
