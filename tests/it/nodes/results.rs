//! Nodes and threads change no result.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tickwright::cluster::{Cluster, Via};
use tickwright::prelude::*;

use super::rig::*;
use crate::support::*;

fn n1_every_process_prints_the_plain_runs_result(via: &str) {
    for (index, (scenario, millis)) in SCENARIOS.into_iter().enumerate() {
        let plain = plain_result(scenario, millis);
        for nodes in [1, 2, 4] {
            let line = format!(
                "run {scenario} --for {millis}ms --json --via {via} --run r{index}-{nodes} --nodes {nodes}"
            );
            let start = |node| Process::start(&format!("{line} --node {node}"));
            for mut process in (0..nodes).map(start).collect::<Vec<_>>() {
                assert_eq!(process.result(), plain, "{line}");
            }
        }
    }
}

over_shared_logs!(n1_every_process_prints_the_plain_runs_result);

#[test]
fn n1_threads_give_the_plain_runs_result() {
    for (scenario, millis) in SCENARIOS {
        let plain = plain_result(scenario, millis);
        for nodes in [2, 3, 4] {
            assert_eq!(plain_result(&format!("{scenario} --nodes {nodes}"), millis), plain);
        }
    }
    for settings in ["sites=1", "sites=3"] {
        let model = phold(settings, ms(20));
        let plain = model.run(SimPlugin::default()).unwrap();
        assert_eq!(run_on(&model, &Cluster::threads(1)).unwrap(), (Stopped::AtEnd, plain));
    }
}

fn three_sites(duration: Duration, build: impl Fn(&mut App) + Send + Sync + 'static) -> Model {
    let build = move |app: &mut App| {
        build(app);
        Ok(())
    };
    Model::new(duration, build).sites(3, ms(5))
}

#[test]
fn a_stop_ends_every_node_with_its_window() {
    let model = three_sites(secs(1), |app| match app.site().0 {
        2 => _ = app.add_job((|mut stop: Stop| stop.request()).every(ms(7))),
        _ => _ = app.add_job((|| {}).every(ms(11))),
    });
    let (stopped, summary) = run_on(&model, &Cluster::threads(3)).unwrap();
    assert_eq!((stopped, summary.now), (Stopped::ByJob, (ms(12) - ns(1)).into()));
    assert_eq!(summary, model.run(SimPlugin::default()).unwrap());
}

#[test]
fn a_counted_task_on_one_node_is_not_overtaken_by_another() {
    use crate::tasks::{Plan, planner};
    let (log, writer) = Log::pair();
    let model = three_sites(ms(100), move |app| {
        let tell = |In(done): In<Finished<Plan>>, mut outbox: Outbox<Ping>| {
            outbox.send(AgentId::new(SiteId(0), 0), Ping(done.result.0)).after(ms(5));
        };
        let task = planner(|run| run.count(29)).asap().takes(Latency::counted(ms(1), ms(1)));
        let writer = writer.clone();
        let read = move |time: JobTime, mut inbox: Inbox<Ping>| {
            inbox.read().for_each(|ping| writer.push((time.now().as_millis(), ping.0)));
        };
        match app.site().0 {
            2 => app.add_task(task.commit_with(tell)).spawn_agent(()),
            _ => app.add_job(read.on_mail::<Ping>()).spawn_agent(()),
        };
    });
    model.start_on(&Cluster::threads(2), SimPlugin::default().threads(4)).unwrap().run().unwrap();
    assert_eq!(log.take(), [(35, 0), (65, 30), (95, 60)]);
}

#[test]
fn idle_time_costs_no_windows() {
    let model = three_sites(hours(240), |app| _ = app.add_job((|| {}).every(hours(24))));
    let last = Arc::new(AtomicU64::new(0));
    let seen = last.clone();
    let via = spied_on(&Via::memory(), move |_, window| Ok(_ = seen.fetch_max(window, Relaxed)));
    let cluster = Cluster::new(via, "idle", 3).checkpoint_every(Duration::MAX);
    assert_eq!(run_on(&model, &cluster).unwrap().1.counts.firings, 30);
    // One exchange to begin with, one for each day, and one for the summary.
    assert_eq!(last.load(Relaxed) + 1, 12);
}

#[test]
fn a_node_that_is_busy_for_longer_than_the_timeout_is_not_silent() {
    let model = three_sites(ms(1), |app| {
        let nap = if app.site().0 == 2 { secs(3) } else { ms(0) };
        app.add_job((move || std::thread::sleep(nap)).every(ms(1)));
    });
    run_on(&model, &Cluster::new(Via::memory().timeout(secs(2)), "busy", 2)).unwrap();
}

#[test]
fn an_interrupted_run_stops_on_every_node_and_can_go_on() {
    let model = phold("sites=4 agents=20", ms(50));
    let interrupting = model.clone().then(|app| {
        let control = (app.site().0 == 3).then(|| app.control());
        let stop =
            move |_: SimTime, _: &tickwright::Observation| control.iter().for_each(|it| it.stop());
        Ok(_ = app.add_watcher(stop))
    });
    let cluster = Cluster::new(Via::memory(), "run", 2);
    let (stopped, summary) = run_on(&interrupting, &cluster).unwrap();
    assert!(stopped == Stopped::Interrupted && summary.now < ms(50), "{}", summary.now);
    let plain = model.run(SimPlugin::default()).unwrap();
    assert_eq!(run_on(&model, &cluster).unwrap(), (Stopped::AtEnd, plain));
}

/// Runs windows that take long enough to share, and returns how many threads ran them.
fn threads_used(model: Model, threads: usize) -> (usize, tickwright::Summary) {
    let used = Arc::new(Mutex::new(HashSet::new()));
    let writer = used.clone();
    let model = model.then(move |app| {
        let used = writer.clone();
        let linger = move || {
            used.lock().unwrap().insert(std::thread::current().id());
            std::thread::sleep(ms(2));
        };
        Ok(_ = app.add_job(linger.every(ms(1)).named("linger")))
    });
    let summary = model.run(SimPlugin::default().threads(threads)).unwrap();
    (used.lock().unwrap().len(), summary)
}

#[test]
fn sites_share_the_threads_unless_one_is_bound_to_its_own() {
    let model = phold("sites=4 agents=40", ms(60));
    let ((one, serial), (many, parallel)) =
        (threads_used(model.clone(), 1), threads_used(model.clone(), 4));
    assert!(one == 1 && many > 1, "{one} and {many} threads");
    assert_eq!(parallel, serial);

    // Every worker can be at a site when a task that none has seen before begins.
    let thinking = model.clone().then(|app| {
        let task = crate::tasks::planner(|run| run.count(3)).every(ms(40));
        Ok(_ = app.add_task(task.takes(Latency::counted(us(1), us(1)))))
    });
    assert_eq!(threads_used(thinking.clone(), 2).1, threads_used(thinking, 1).1);

    let bound = model.lasting(ms(30)).then(|app| {
        let count = |count: NonSend<std::rc::Rc<u8>>| assert_eq!(**count, 1);
        Ok(_ = app.insert_non_send(std::rc::Rc::new(1_u8)).add_job(count.every(ms(1))))
    });
    assert_eq!(threads_used(bound, 4).0, 1);
}
