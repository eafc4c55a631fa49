//! Runs that go no further than they are allowed.

use std::process::Command;

use serde_json::Value;
use tickwright::cluster::{Cluster, Via, conduct};
use tickwright::prelude::*;

use super::rig::*;
use crate::support::*;

fn start_two(scenario: &str, millis: u64, run: &str) -> [Process; 2] {
    let line = format!("run {scenario} --for {millis}ms --json {run} --conducted --nodes 2");
    [0, 1].map(|node| Process::start(&format!("{line} --node {node}")))
}

#[track_caller]
fn assert_status(status: &Value, state: &str, plain: &Value) {
    assert_eq!(status["state"], state);
    ["virtual_ns", "digest", "counts"].iter().for_each(|key| assert_eq!(status[key], plain[key]));
    for (name, value) in plain["metrics"].as_object().unwrap() {
        assert_eq!(status["metrics"][name].as_f64(), value.as_f64());
    }
}

fn n4_every_site_halts_at_each_grant(via: &str) {
    for (index, (scenario, _)) in SCENARIOS.into_iter().enumerate() {
        let run = format!("--via {via} --run r{index}");
        let nodes = start_two(scenario, 100, &run);
        let grant =
            |until| Process::start(&format!("conduct {run} --until {until} --json")).result();
        let [early, whole] = [40, 100].map(|millis| plain_result(scenario, millis));
        assert_status(&grant("40ms"), "waiting", &early);
        assert_status(&grant("10ms"), "waiting", &early);
        assert_status(&grant("100ms"), "finished", &whole);
        nodes.into_iter().for_each(|mut node| assert_eq!(node.result(), whole));
        assert_status(&grant("1h"), "finished", &whole);
    }
}

over_shared_logs!(n4_every_site_halts_at_each_grant);

#[test]
fn a_program_that_is_not_tickwright_grants_the_time() {
    let Some((server, python)) = Server::start("").zip(program("python3")) else { return };
    let (scenario, address) = (SCENARIOS[1].0, format!("127.0.0.1:{}", server.port));
    let script = ["examples/conductor.py", &address, "co", "40", "40", "100"];
    let mut conductor = Process::of(Command::new(&python).args(script));
    let nodes = start_two(scenario, 100, &format!("--via {} --run co", server.url()));

    let output = conductor.ends(0, &[]);
    let statuses: Vec<Value> = output.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    assert_status(&statuses[0], "waiting", &plain_result(scenario, 40));
    assert_eq!(statuses[1], statuses[0]);
    assert_status(&statuses[2], "finished", &plain_result(scenario, 100));
    nodes.into_iter().for_each(|mut node| _ = node.ends(0, &[]));

    let again = Process::of(Command::new(python).args(script)).ends(0, &[]);
    assert_eq!(serde_json::from_str::<Value>(&again).unwrap(), statuses[2]);
}

#[test]
fn no_tick_runs_past_the_grant_and_the_conductor_hears_of_a_failure() {
    for sites in [1, 3] {
        let (log, writer) = Log::pair();
        let build = move |app: &mut App| {
            let fail = || -> Result { Err("broken".into()) };
            app.add_job(log_times(&writer).every(ms(20))).add_job(fail.every(ms(70)).named("fail"));
            Ok(())
        };
        let (model, via) = (Model::new(secs(1), build).sites(sites, ms(25)), Via::memory());
        let cluster = Cluster::new(via.clone(), "run", sites as u16).conducted();
        let nodes = std::thread::spawn(move || run_on(&model, &cluster));

        assert_eq!(conduct(&via, "run", SimTime::ZERO).unwrap().now, SimTime::ZERO);
        via.open("run").unwrap().grant(b"go on").unwrap();
        // The window from 20 ms would reach 45 ms.
        assert_eq!(conduct(&via, "run", ms(39).into()).unwrap().now, ms(39));
        assert_eq!(log.take(), vec![20; sites]);
        assert_error(conduct(&via, "run", secs(1).into()), &["`run` failed at 70ms", "broken"]);
        assert_error(nodes.join().unwrap(), &["at 70ms", "broken"]);
    }
}

#[test]
fn a_run_that_is_not_conducted_takes_no_grant() {
    let via = Via::memory();
    run_on(&phold("sites=2 agents=4", ms(1)), &Cluster::new(via.clone(), "run", 2)).unwrap();
    assert_error(conduct(&via, "run", ms(1).into()), &["not conducted"]);
}
