use tickwright::agents::Estimate;
use tickwright::prelude::*;
use tickwright::space::{Fix, Odometry, Reading};

use super::*;

/// A body that is already rolling along x at 1 m/s.
fn rolling(y: f64) -> impl Bundle {
    let twist = Twist::new(1.0, 0.0);
    (Pose::new(1.0, y, 0.0), Body { radius: 0.01 }, Drive::DIFFERENTIAL, twist, DriveCommand(twist))
}

fn latest<T: Clone + Send + Sync + 'static>(app: &App, agent: AgentId) -> Option<Reading<T>> {
    app.component::<Readings<T>>(agent).unwrap().latest(app.now()).cloned()
}

fn deviation(errors: impl IntoIterator<Item = f64>) -> f64 {
    let squares: Vec<_> = errors.into_iter().map(|error| error * error).collect();
    (squares.iter().sum::<f64>() / squares.len() as f64).sqrt()
}

#[test]
fn each_lidar_has_its_own_rate_and_a_late_scan_shows_the_past() {
    let (mut app, room) = room(hz(100));
    let late = Lidar { delay: ms(250), ..Lidar::new(4, 20.0) };
    let late = app.spawn_agent((room, rolling(5.0), late.every(hz(10))));
    let prompt = app.spawn_agent((room, rolling(8.0), Lidar::new(4, 6.0).every(hz(25))));
    app.run_until(ms(249)).unwrap();
    assert!(latest::<Scan>(&app, late).is_none());

    app.run_until(secs(1)).unwrap();
    // The beams point back, right, ahead and left.
    for (lidar, captured, captures, ranges) in
        [(late, 700, 11, [1.7, 5.0, 13.3, 2.99]), (prompt, 1000, 26, [2.0, 2.99, 6.0, 6.0])]
    {
        let scan = latest::<Scan>(&app, lidar).unwrap();
        assert_eq!(scan.captured, ms(captured));
        assert_eq!(app.component::<Readings<Scan>>(lidar).unwrap().captures(), captures);
        assert!(
            scan.value.ranges.iter().zip(ranges).all(|(a, b)| (a - b).abs() < 1e-4),
            "{scan:?}"
        );
    }
}

#[test]
fn noise_has_the_stated_size() {
    let (mut app, room) = room(hz(20));
    let [exact, noisy] = [0.0, 0.05].map(|noise| {
        let lidar = Lidar { noise, ..Lidar::new(2000, 30.0) };
        app.spawn_agent((room, Pose::new(14.5, 10.0, 0.0), lidar.every(secs(100))))
    });
    let fix = PositionFix { noise: 0.2, ..PositionFix::default() };
    let odometer = Odometer { noise: 0.01, ..Odometer::default() };
    let sensors = || (fix.every(hz(1)), odometer.every(hz(20)));
    let fleet: Vec<_> = (1..400)
        .map(|n| app.spawn_agent((room, rolling(f64::from(n) / 20.0), sensors())))
        .collect();
    app.run_for(secs(9)).unwrap();

    let [exact, noisy] = [exact, noisy].map(|it| latest::<Scan>(&app, it).unwrap().value.ranges);
    let ranges = deviation(exact.iter().zip(noisy.iter()).map(|(a, b)| f64::from(a - b)));
    let fixes = fleet.iter().map(|&it| latest::<Fix>(&app, it).unwrap().value.0.position.x - 10.0);
    let yaws = fleet.iter().map(|&it| latest::<Odometry>(&app, it).unwrap().value.0.yaw);
    for (found, expected) in [(ranges, 0.05), (deviation(fixes), 0.2), (deviation(yaws), 0.03)] {
        assert!((found / expected - 1.0).abs() < 0.12, "{found}, not {expected}");
    }
}

#[test]
fn odometry_carries_a_late_fix_forward() {
    let (mut app, room) = room(hz(50));
    app.add_plugins(NavigationPlugin::default()).add_task(tickwright::agents::global_planner());
    let fix = PositionFix { delay: ms(1300), ..PositionFix::default() }.every(hz(1));
    let sensors = (fix, Odometer::default().every(hz(50)), Lidar::new(4, 1.0).every(hz(10)));
    let robot = app.spawn_agent((room, rolling(5.0), sensors, Estimate::default()));
    app.component_mut::<DriveCommand>(robot).unwrap().0.angular = 0.4;
    app.run_for(ms(1280)).unwrap();
    assert_eq!(app.component::<Estimate>(robot).unwrap().pose(), None);
    for _ in 0..10 {
        app.run_for(ms(400)).unwrap();
        let believed = app.component::<Estimate>(robot).unwrap().pose().unwrap();
        let error = believed.step_to(*app.component(robot).unwrap());
        assert!(error.position.length() + error.yaw.abs() < 1e-9, "{error:?}");
    }
}
