use std::collections::{BTreeMap, BTreeSet};

use tickwright::Summary;
use tickwright::agents::Person;
use tickwright::prelude::*;
use tickwright::scenarios::warehouse::{self, Courier, Dispatcher};

use super::real_map;
use crate::cli::{assert_exit, command};

fn model(settings: &str) -> Model {
    warehouse::SCENARIO.model(settings.split(';')).unwrap()
}

fn run(settings: &str, seconds: u64) -> Summary {
    model(settings).lasting(secs(seconds)).run(SimPlugin::default().threads(1)).unwrap()
}

fn metric(summary: &Summary, name: &str) -> f64 {
    summary.metric(name).unwrap()
}

#[track_caller]
fn assert_works(summary: &Summary) {
    assert_eq!(metric(summary, "collisions"), 0.0);
    assert!(metric(summary, "min_deliveries") >= 1.0 && metric(summary, "min_clearance_m") > 0.0);
}

#[test]
fn every_robot_delivers_and_slow_thinking_costs_deliveries() {
    let brisk = run("robots=8", 120);
    assert_works(&brisk);
    assert_eq!(metric(&brisk, "deadline_misses"), 0.0);
    for slow in ["local_latency=1500ms;planner_latency=8s", "cpu_speed=0.03", "link_latency=20s"] {
        let slow = run(&format!("robots=8;{slow}"), 120);
        assert!(metric(&slow, "deliveries") < 0.6 * metric(&brisk, "deliveries"));
    }
}

#[test]
fn every_robot_delivers_on_real_maps() {
    for (name, robots) in [("ros/depot.yaml", 10), ("movingai/random-32-32-10.map", 6)] {
        let Some(map) = real_map(name) else { return };
        assert_works(&run(&format!("robots={robots};map={}", map.display()), 120));
    }
}

#[test]
fn a_slower_cpu_makes_plans_older_until_they_miss_their_deadline() {
    let on_time = run("robots=2;local_latency=100ms;cpu_speed=0.5;local_deadline=200ms", 20);
    // A plan is 200 ms old when it lands, and is then used for another 200 ms.
    assert!((metric(&on_time, "plan_age_ms") - 290.0).abs() < 3.0);
    assert_eq!(metric(&on_time, "deadline_misses"), 0.0);
    let late = run("robots=2;local_latency=100ms;cpu_speed=0.4;local_deadline=200ms", 20);
    assert_eq!((metric(&late, "deadline_misses"), metric(&late, "deliveries")), (200.0, 0.0));
}

#[test]
fn no_order_is_lost_or_carried_twice_over_a_bad_radio_between_sites() {
    let model = model("robots=4;sites=2;link_loss=0.4;link_latency=150ms");
    let mut simulation = model.build(SimPlugin::default()).unwrap();
    let (mut carriers, mut counts) = (BTreeMap::new(), BTreeMap::new());
    for _ in 0..180 {
        simulation.run_for(secs(1)).unwrap();
        for site in simulation.sites_mut() {
            let world = site.world_mut();
            for (&robot, courier) in world.query::<(&AgentId, &Courier)>().iter(world) {
                if counts.insert(robot, courier.deliveries).unwrap_or(0) < courier.deliveries {
                    assert_eq!(carriers.insert(courier.delivered.unwrap(), robot), None);
                }
            }
        }
    }
    let summary = simulation.summary().unwrap();
    assert_works(&summary);
    assert!(summary.mail.lost > 20 && counts.len() == 8);
    assert_eq!(metric(&summary, "deliveries"), carriers.len() as f64);

    let first = &simulation.sites()[0];
    let dispatcher: &Dispatcher =
        first.component(first.agent_named("dispatcher").unwrap()).unwrap();
    let open = dispatcher.open.values().map(|order| order.number);
    assert_eq!(
        open.chain(carriers.into_keys()).collect::<BTreeSet<_>>(),
        (0..dispatcher.issued).collect()
    );
}

#[test]
fn the_fleet_copes_with_people_and_poor_sensors_on_any_threads() {
    let model = model("robots=4;people=4;sensor_delay=100ms;lidar_noise=0.01;odom_noise=0.02");
    let mut simulation = model.build(SimPlugin::default().threads(8)).unwrap();
    let mut people_after = |span| {
        simulation.run_for(span).unwrap();
        let world = simulation.sites_mut()[0].world_mut();
        let mut people = world.query_filtered::<&Pose, With<Person>>();
        people.iter(world).map(|pose| pose.position).collect::<Vec<_>>()
    };
    let (before, after) = (people_after(secs(60)), people_after(secs(60)));
    assert_eq!(before.iter().zip(&after).filter(|(a, b)| a.distance(**b) > 0.5).count(), 4);
    let summary = simulation.summary().unwrap();
    assert_works(&summary);
    assert_eq!(model.run(SimPlugin::default().threads(1)).unwrap(), summary);
}

#[test]
fn bad_parameters_and_maps_are_bad_input() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("cell.map"), "type octile\nheight 1\nwidth 1\nmap\n.\n")
        .unwrap();
    for (settings, cause) in [
        ("robots=0", "`robots`"),
        ("link_loss=1.5", "`link_loss`"),
        ("cpu_speed=0", "`cpu_speed`"),
        ("local_latency=0ms", "`local_latency`"),
        ("planner_latency=8", "unit"),
        ("sites=2 --set link_latency=0s", "`link_latency`"),
        ("map=absent.yaml", "absent.yaml"),
        ("map=cell.map", "20 robots do not fit on the map: it has room for 1"),
        ("map=cell.map --set robots=1", "two stations"),
        ("people=5000", "robots and people do not fit"),
    ] {
        let mut run = command(&format!("run warehouse --set {settings}"));
        assert_exit(run.current_dir(folder.path()), 2, &[cause]);
    }
}

#[test]
fn patrol_scans_ten_times_a_second() {
    let model = tickwright::scenarios::patrol::SCENARIO.model(["robots=7", "range=3"]).unwrap();
    let summary = model.lasting(secs(2)).run(SimPlugin::default()).unwrap();
    assert_eq!(metric(&summary, "scans"), 140.0);
    assert!((1.5..3.0).contains(&metric(&summary, "mean_range")));
}
