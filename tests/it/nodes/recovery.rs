//! Nodes and servers that die, and come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tickwright::cluster::{Cluster, Via, conduct};
use tickwright::prelude::*;

use super::rig::*;
use crate::support::*;

/// Grants a run its time in steps, so that it cannot be over when `mishap` strikes.
fn survives(via: &str, mut mishap: impl FnMut(&mut Random, &mut dyn FnMut(usize))) {
    const STEPS: u64 = 4;
    let (place, mut random) = (via.parse::<Via>().unwrap(), sim().random("mishaps"));
    for (index, (scenario, millis)) in SCENARIOS.into_iter().enumerate() {
        let (run, every) = (format!("r{index}"), ["5ms", "1h", "5ms"][index]);
        let start = |node: usize| {
            Process::start(&format!(
                "run {scenario} --for {millis}ms --json --via {via} --run {run} --conducted \
                 --checkpoint-every {every} --nodes 2 --node {node}"
            ))
        };
        let mut nodes = [start(0), start(1)];
        for step in 1..STEPS {
            let [from, until] = [step - 1, step].map(|step| ms(millis * step / STEPS));
            conduct(&place, &run, from.into()).unwrap();
            let grant = format!(r#"{{"until_ns": {}}}"#, until.as_nanos());
            place.open(&run).unwrap().grant(grant.as_bytes()).unwrap();
            std::thread::sleep(us(random.below(20_000)));
            mishap(&mut random, &mut |node| {
                nodes[node].kill();
                nodes[node] = start(node);
            });
        }
        assert!(conduct(&place, &run, ms(millis).into()).unwrap().is_finished);
        let plain = plain_result(scenario, millis);
        nodes.iter_mut().for_each(|node| assert_eq!(node.result(), plain, "{scenario}"));
    }
}

fn n2_a_killed_node_catches_up(via: &str) {
    survives(via, |random, restart| restart(random.index(2)));
}

over_shared_logs!(n2_a_killed_node_catches_up);

#[test]
fn n2_a_killed_server_is_ridden_out() {
    let Some(mut server) = Server::start("") else { return };
    survives(&server.url(), |random, restart| {
        server.kill();
        if random.below(2) == 0 {
            restart(random.index(2));
        }
        server.restart();
    });
}

/// Runs two nodes until one of them is about to append its batch of this window.
fn crash(model: &Model, via: &Via, checkpoint_every: Duration, at: (u16, u64)) {
    let spy = move |node, window| match (node, window) == at {
        true => Err(SimError::setup("it crashed")),
        false => Ok(()),
    };
    let cluster = Cluster::new(spied_on(via, spy), "run", 2).checkpoint_every(checkpoint_every);
    assert_error(run_on(model, &cluster), &["it crashed"]);
}

#[test]
fn a_crash_at_any_window_changes_nothing() {
    let model = phold("sites=3 agents=30", ms(15));
    let plain = model.run(SimPlugin::default()).unwrap();
    for window in 0..14 {
        for every in [ms(0), Duration::MAX] {
            let via = Via::memory();
            crash(&model, &via, every, (window as u16 % 2, window));
            let cluster = Cluster::new(via, "run", 2).checkpoint_every(every);
            assert_eq!(run_on(&model, &cluster).unwrap().1, plain, "{window}");
        }
    }
}

/// Counts the firings of a job that is due in every window.
fn counting(model: Model) -> (Model, Arc<AtomicU64>) {
    let count = Arc::new(AtomicU64::new(0));
    let shared = count.clone();
    let model = model.then(move |app| {
        let count = shared.clone();
        let tick = move || {
            // Checkpoints wait until the run has taken several times as long as they do.
            std::thread::sleep(ms(1));
            count.fetch_add(1, Relaxed);
        };
        Ok(_ = app.add_job(tick.every(ms(1)).named("tick")))
    });
    (model, count)
}

#[test]
fn checkpoints_bound_the_log_and_the_catching_up_if_the_model_restores_directly() {
    let unregistered = Model::new(ms(100), |_| Ok(())).sites(2, ms(1));
    for (model, is_bounded) in [(phold("sites=2 agents=4", ms(100)), true), (unregistered, false)] {
        let ((model, firings), via) = (counting(model), Via::memory());
        crash(&model, &via, ms(0), (1, 90));
        let has_beginning = via.open("run").unwrap().read(0, 0, ms(0)).unwrap().is_some();
        firings.store(0, Relaxed);
        let (_, summary) = run_on(&model, &Cluster::new(via, "run", 2)).unwrap();
        assert_eq!([!has_beginning, firings.load(Relaxed) < 200], [is_bounded; 2]);
        assert_eq!(summary, model.run(SimPlugin::default()).unwrap());
    }
}

#[derive(Component, Serialize, Deserialize)]
struct Thought(u64);

/// Each site tells the other whenever a task ends, whose latency is `nap` as the host measures it.
fn measuring(nap: Duration, salt: u64) -> Model {
    let build = move |app: &mut App| {
        let other = AgentId::new(SiteId(1 - app.site().0), 0);
        let tell = move |_: In<Finished<Thought>>, mut outbox: Outbox<Ping>| {
            outbox.send(other, Ping(salt)).after(ms(1));
        };
        let think = move |(), _: &mut TaskRun| Thought((std::thread::sleep(nap), 0).1);
        let task =
            Task::new(|_: &AgentId| (), think).asap().takes(Latency::Measured { factor: 1.0 });
        log_pings(app.add_task(task.commit_with(tell)));
        app.add_job((|| {}).every(ms(1)).named("tick"));
        Ok(_ = app.spawn_agent(()))
    };
    Model::new(ms(200), build).sites(2, ms(1))
}

#[test]
fn a_restarted_node_takes_its_measured_latencies_from_the_log() {
    let via = Via::memory();
    crash(&measuring(ms(2), 0), &via, Duration::MAX, (0, 150));
    let cluster = Cluster::new(via, "run", 2);
    let (_, resumed) = run_on(&measuring(ms(7), 0), &cluster).unwrap();
    assert!(resumed.counts.messages > 0);
    assert_eq!(run_on(&measuring(ms(1), 0), &cluster).unwrap().1.digest, resumed.digest);

    assert_error(run_on(&measuring(ms(1), 1), &cluster), &["does not repeat what it did"]);
}

#[test]
fn a_batch_that_the_log_has_lost_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let via: Via = sqlite_in(folder.path()).parse().unwrap();
    let (model, cluster) = (phold("sites=2 agents=20", ms(20)), |via| Cluster::new(via, "run", 2));
    run_on(&model, &cluster(via.clone()).checkpoint_every(Duration::MAX)).unwrap();
    let file = rusqlite::Connection::open(folder.path().join("log.sqlite")).unwrap();
    file.execute("DELETE FROM batches WHERE node = 1 AND window = 3", []).unwrap();
    let ending = run_on(&model, &cluster(via.timeout(secs(1))).only(0));
    assert_error(ending, &["has lost node 1's batch of window 3"]);
}
