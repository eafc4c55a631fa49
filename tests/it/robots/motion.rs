use std::f64::consts::{PI, TAU};

use tickwright::prelude::*;

use super::*;
use crate::support::assert_error;

/// Reaches any speed at once.
const NIMBLE: Drive = Drive {
    max_speed: 100.0,
    max_acceleration: 1e9,
    max_turn_acceleration: 1e9,
    ..Drive::HOLONOMIC
};

fn driven(pose: Pose, drive: Drive, twist: Twist) -> impl Bundle {
    (pose, Body { radius: 0.2 }, drive, DriveCommand(twist), Contacts::default())
}

fn pose(app: &App, body: AgentId) -> Pose {
    *app.component(body).unwrap()
}

fn contacts(app: &App, body: AgentId) -> &Contacts {
    app.component(body).unwrap()
}

#[test]
fn each_drive_keeps_to_its_own_limits() {
    let (mut app, room) = room(hz(50));
    let wanted = Twist { linear: DVec2::new(3.0, 4.0), angular: 9.0 };
    let drives = [Drive::DIFFERENTIAL, Drive::car_like(2.0), Drive::HOLONOMIC];
    let bodies = [0, 1, 2].map(|n| {
        app.spawn_agent((
            room,
            driven(Pose::new(5.0, 3.0 + 6.0 * n as f64, 0.0), drives[n], wanted),
        ))
    });
    let assert_moving = |app: &App, expected: [[f64; 3]; 3]| {
        for (body, [ahead, left, angular]) in bodies.into_iter().zip(expected) {
            let twist = app.component::<Twist>(body).unwrap();
            let error =
                twist.linear.distance(DVec2::new(ahead, left)) + (twist.angular - angular).abs();
            assert!(error < 1e-9, "{twist:?}");
        }
    };
    app.run_for(ms(100)).unwrap();
    assert_moving(&app, [[0.2, 0.0, 1.0], [0.2, 0.0, 0.1], [0.12, 0.16, 1.0]]);
    app.run_for(secs(2)).unwrap();
    assert_moving(&app, [[1.0, 0.0, 2.5], [1.0, 0.0, 0.5], [0.6, 0.8, 2.5]]);
}

#[test]
fn a_circle_closes_at_any_step_size() {
    for step in [ms(1), ms(250), secs(10)] {
        let (mut app, room) = room(step);
        let (start, twist) = (Pose::new(5.0, 5.0, 1.0), Twist::new(1.0, TAU / 10.0));
        let body = app.spawn_agent((room, twist, driven(start, Drive::DIFFERENTIAL, twist)));
        app.run_for(secs(10)).unwrap();
        assert!(pose(&app, body).position.distance(start.position) < 1e-9, "{step:?}");
    }
}

#[test]
fn a_command_given_within_a_step_waits_for_the_next() {
    let (mut app, room) = room(ms(100));
    let body = app.spawn_agent((room, driven(Pose::new(5.0, 5.0, 0.0), NIMBLE, Twist::default())));
    app.run_until(ms(150)).unwrap();
    app.component_mut::<DriveCommand>(body).unwrap().0 = Twist::new(1.0, 0.0);
    app.run_until(ms(200)).unwrap();
    assert_eq!(pose(&app, body).position.x, 5.0);
    app.run_until(ms(300)).unwrap();
    assert!(pose(&app, body).position.x > 5.0);
}

#[test]
fn nothing_tunnels_and_a_lasting_contact_counts_once() {
    for step in [ms(1), ms(100), secs(2)] {
        let (mut app, room) = room(step);
        let [at_wall, east, west] = [(1.0, 2.0, 0.0), (1.0, 9.0, 0.0), (12.0, 9.1, PI)]
            .map(|(x, y, yaw)| driven(Pose::new(x, y, yaw), NIMBLE, Twist::new(80.0, 0.0)))
            .map(|body| app.spawn_agent((room, body)));
        app.run_for(secs(4)).unwrap();
        assert!((pose(&app, at_wall).position.x - 14.8).abs() < 1e-5);
        let apart = pose(&app, west).position - pose(&app, east).position;
        assert!(apart.x > 0.0 && (apart.length() - 0.4).abs() < 1e-5);
        assert_eq!(contacts(&app, at_wall).collisions, 1);
        assert_eq!(contacts(&app, east).collisions + contacts(&app, west).collisions, 1);

        for speed in [-1.0, 80.0] {
            app.component_mut::<DriveCommand>(at_wall).unwrap().0 = Twist::new(speed, 0.0);
            app.run_for(secs(4)).unwrap();
        }
        assert_eq!(
            (contacts(&app, at_wall).collisions, contacts(&app, at_wall).near_misses),
            (2, 0)
        );
    }
}

#[test]
fn a_crowd_driven_at_random_never_overlaps() {
    let (mut app, room) = room(ms(500));
    let lurch = |mut bodies: Query<(&mut Random, &mut DriveCommand)>| {
        for (mut random, mut command) in &mut bodies {
            command.0 = Twist::new(random.uniform(-9.0..9.0), random.uniform(-2.0..2.0));
        }
    };
    app.add_job(lurch.every(ms(500)));
    let start =
        |n: u32| Pose::new(15.5 + f64::from(n % 8) / 2.0, 0.5 + f64::from(n / 8) / 2.0, 0.0);
    let bodies: Vec<_> = (0..64)
        .map(|n| app.spawn_agent((room, driven(start(n), NIMBLE, Twist::default()))))
        .collect();
    for _ in 0..40 {
        app.run_for(ms(500)).unwrap();
        let places: Vec<_> = bodies.iter().map(|&body| pose(&app, body).position).collect();
        for (n, at) in places.iter().enumerate() {
            assert!((15.25..=19.8).contains(&at.x) && (0.2..=19.8).contains(&at.y), "{at}");
            assert!(places[..n].iter().all(|other| other.distance(*at) > 0.4 - 1e-9));
        }
    }
    assert!(bodies.iter().map(|&body| contacts(&app, body).collisions).sum::<u64>() > 100);
}

#[test]
fn passing_close_is_a_near_miss_and_other_maps_are_no_obstacle() {
    let (mut app, room) = room(hz(100));
    let elsewhere = app.component::<Map>(room.0).unwrap().clone();
    let elsewhere = InEnvironment(app.spawn_environment(elsewhere));
    app.spawn_agent((room, Pose::new(4.0, 5.55, 0.0), Body { radius: 0.3 }));
    app.spawn_agent((elsewhere, Pose::new(3.0, 5.0, 0.0), Body { radius: 0.3 }));
    let body =
        app.spawn_agent((room, driven(Pose::new(2.0, 5.0, 0.0), NIMBLE, Twist::new(1.0, 0.0))));
    app.run_for(secs(4)).unwrap();
    let contacts = contacts(&app, body);
    assert_eq!((contacts.collisions, contacts.near_misses), (0, 1));
    assert!((contacts.least_gap.unwrap() - 0.05).abs() < 1e-3);
}

#[test]
fn a_body_that_makes_no_sense_is_named_in_an_error() {
    let run = |pose, twist, has_map: bool| {
        let (mut app, room) = room(hz(50));
        let body = app.spawn_agent(driven(pose, NIMBLE, twist));
        if has_map {
            app.agent_mut(body).unwrap().insert(room);
        }
        app.run_for(secs(1))
    };
    let (here, still) = (Pose::new(1.0, 1.0, 0.0), Twist::default());
    assert_error(run(Pose::new(f64::NAN, 1.0, 0.0), still, true), &["0:1", "finite pose"]);
    assert_error(run(here, Twist::new(f64::NAN, 0.0), true), &["0:1", "NaN", "controller"]);
    assert_error(run(here, still, false), &["0:1", "`Map`", "InEnvironment"]);
}
