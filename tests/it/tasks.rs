use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tickwright::prelude::*;
use tickwright::{ErrorKind, JournalEntry, TaskStats};

use crate::support::*;

/// The millisecond at which its run gathered.
#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan(pub u64);

/// A task of every agent that does `work`, and returns when it started.
pub fn planner(work: impl Fn(&mut TaskRun) + Send + Sync + 'static) -> Task<Plan> {
    Task::new(
        |_: &AgentId| (),
        move |(), run| {
            work(run);
            Plan(run.started().as_millis())
        },
    )
}

/// Runs one agent's task for 100 ms. Returns the times of its commits, and its statistics.
fn commits(task: Task<Plan>, threads: usize) -> (Vec<u64>, TaskStats) {
    let mut app = sim_on(threads);
    let log = log_endings::<Plan>(&mut app, Ending::Committed);
    app.add_task(task).spawn_agent(());
    app.run_for(ms(100)).unwrap();
    (log.take(), app.summary().unwrap().tasks["Plan"].clone())
}

#[test]
fn a_plan_lands_after_its_latency_however_long_the_host_takes() {
    for (threads, host_time) in [(1, ms(0)), (2, ms(0)), (2, ms(200))] {
        let mut app = sim_on(threads);
        let (log, writer) = Log::pair();
        let control = move |time: JobTime, robot: Single<Option<&Plan>, With<AgentId>>| {
            writer.push((time.now().as_millis(), robot.map(|plan| plan.0)));
        };
        app.add_task(planner(move |_| std::thread::sleep(host_time)).every(ms(50)).takes(ms(10)));
        app.add_job(control.every(ms(5))).spawn_agent(());
        app.run_for(ms(115)).unwrap();
        let expected = |now| match now {
            ..60 => None,
            60..110 => Some(50),
            _ => Some(100),
        };
        assert_eq!(log.take(), (1..=23).map(|k| (5 * k, expected(5 * k))).collect::<Vec<_>>());
    }
}

#[test]
fn the_world_moves_on_under_the_old_command_until_the_commit() {
    #[derive(Component)]
    struct Millimetres(u64);
    fn drive(mut robot: Single<&mut Millimetres, Without<Plan>>) {
        robot.0 += 1;
    }
    for (latency, stop) in [(50, 950), (150, 1050)] {
        let mut app = sim();
        app.add_job(drive.every(ms(1)).in_phase(Physics));
        app.add_task(planner(|_| {}).every(hours(1)).first_at(ms(900)).takes(ms(latency)));
        let robot = app.spawn_agent(Millimetres(0));
        app.run_for(secs(2)).unwrap();
        assert_eq!(app.component::<Millimetres>(robot).unwrap().0, stop);
    }
}

#[test]
fn an_asap_task_starts_again_the_instant_it_ends() {
    for threads in [1, 2] {
        let (times, stats) = commits(planner(|_| {}).asap().takes(ms(25)), threads);
        assert_eq!((times, stats.started), (vec![25, 50, 75, 100], 5));
        assert_eq!((stats.latency_ms.mean(), stats.age_ms.mean()), (Some(25.0), Some(50.0)));
    }
}

#[test]
fn an_asap_task_starts_for_agents_as_they_come_to_match() {
    let mut app = sim();
    let log = log_endings::<Plan>(&mut app, Ending::Committed);
    app.add_task(Task::new(|_: &Catcher| (), |(), _| Plan(0)).asap().takes(ms(100)));
    let spawn = |mut spawner: Spawner| _ = spawner.spawn(Catcher);
    app.add_job(spawn.every(hours(1)).first_at(ms(7)));
    let late = app.spawn_agent(());
    app.run_for(ms(20)).unwrap();
    app.agent_mut(late).unwrap().insert(Catcher);
    app.run_until(ms(130)).unwrap();
    app.agent_mut(late).unwrap().remove::<Catcher>();
    app.run_until(ms(330)).unwrap();
    assert_eq!(log.take(), [107, 120, 207, 220, 307]);
}

#[test]
fn the_simulation_runs_on_while_a_compute_is_held() {
    let (latch, mut app) = (Latch::default(), sim_on(2));
    let opener = latch.clone();
    app.add_task(planner(move |_| latch.wait()).asap().takes(ms(25)));
    app.add_job((move || opener.open()).every(ms(24))).spawn_agent(());
    app.run_for(ms(100)).unwrap();
    assert_eq!(app.summary().unwrap().counts.tasks, 4);
}

#[test]
fn counted_work_sets_the_latency_and_bounds_it_on_the_way() {
    let counted = |task: Task<Plan>| task.every(ms(50)).takes(Latency::counted(ms(2), us(10)));
    assert_eq!(commits(counted(planner(|run| run.count(1300))), 1).0, [65]);

    let (latch, mut app) = (Latch::default(), sim_on(2));
    let opener = latch.clone();
    let held = planner(move |run| {
        run.count(1000);
        latch.wait();
        run.count(300);
    });
    let log = log_endings::<Plan>(&mut app, Ending::Committed);
    app.add_task(counted(held)).add_job((move || opener.open()).every(ms(60))).spawn_agent(());
    let ticks = [(); 3].map(|()| app.step().map(|_| app.now().as_millis()).unwrap());
    assert_eq!((ticks, log.take()), ([50, 60, 65], vec![65]));
}

#[test]
fn a_result_with_no_latency_lands_in_the_next_round() {
    for threads in [1, 2] {
        for latency in [ms(0).into(), Latency::counted(ms(0), ms(1))] {
            let (log, writer) = Log::pair();
            let mut app = sim_on(threads);
            app.add_task(planner(|_| {}).every(ms(10)).takes(latency)).spawn_agent(());
            app.add_job(
                (move |plan: Single<&Plan>| writer.push(plan.0)).every(ms(10)).in_phase(Record),
            );
            app.run_for(ms(30)).unwrap();
            assert_eq!(log.take(), [10, 20, 30]);
        }
    }
}

#[test]
fn each_policy_for_a_busy_owner() {
    let under = |policy| commits(planner(|_| {}).every(ms(10)).takes(ms(25)).when_busy(policy), 2);
    let (times, stats) = under(WhenBusy::Skip);
    assert_eq!((times, stats.skipped), (vec![35, 65, 95], 6));
    let (times, stats) = under(WhenBusy::Queue);
    assert_eq!((times, stats.wait_ms.max()), (vec![35, 60, 85], Some(10.0)));
    let (times, stats) = under(WhenBusy::Restart);
    assert_eq!((times, stats.restarted), (vec![], 9));
    assert_eq!(under(WhenBusy::Overlap).0, [35, 45, 55, 65, 75, 85, 95]);
}

#[test]
fn an_older_result_never_overwrites_a_newer_one() {
    let slow_first = planner(|run| run.count(if run.started() == ms(40) { 50 } else { 5 }));
    let task =
        slow_first.every(ms(40)).takes(Latency::counted(ms(0), ms(1))).when_busy(WhenBusy::Overlap);
    let (times, stats) = commits(task, 2);
    assert_eq!((times, stats.superseded), (vec![85], 1));
}

#[test]
fn commits_of_one_instant_go_by_start_then_name_then_owner() {
    let mut app = sim();
    let (log, writer) = Log::pair();
    for (name, start) in [("c", 0), ("b", 5), ("a", 5)] {
        let writer = writer.clone();
        let commit =
            move |In(done): In<Finished<Plan>>| writer.push((name, done.owner.unwrap().serial()));
        let task = planner(|_| {}).named(name).every(hours(1)).first_at(ms(start));
        app.add_task(task.takes(ms(10 - start)).commit_with(commit));
    }
    app.spawn_agent(Catcher);
    app.spawn_agent(());
    app.run_for(ms(10)).unwrap();
    assert_eq!(log.take(), [("c", 0), ("c", 1), ("a", 0), ("a", 1), ("b", 0), ("b", 1)]);
}

#[test]
fn a_deadline_cancels_only_a_run_that_would_end_after_it() {
    let counted = Latency::counted(ms(1), ms(1));
    for (latency, is_missed) in [(ms(30).into(), true), (counted, true), (ms(20).into(), false)] {
        let mut app = sim_on(2);
        let logs = [Ending::Missed, Ending::Committed].map(|it| log_endings::<Plan>(&mut app, it));
        app.add_task(planner(|run| run.count(29)).every(ms(50)).takes(latency).deadline(ms(20)));
        app.spawn_agent(());
        app.run_for(ms(99)).unwrap();
        let expected = if is_missed { [vec![70], vec![]] } else { [vec![], vec![70]] };
        assert_eq!(logs.map(|log| log.take()), expected);
    }
}

#[test]
fn a_budget_stops_an_anytime_planner_on_time() {
    let anytime = planner(|run| {
        while !run.should_stop() {
            run.count(1);
        }
    });
    let task = anytime.asap().takes(Latency::counted(ms(2), ms(3))).budget(ms(30));
    assert_eq!(commits(task, 2).0, [29, 58, 87]);
}

#[test]
fn a_cancelled_compute_finds_out() {
    let (began, ended) = (Latch::default(), Arc::new(AtomicBool::new(false)));
    let (has_begun, has_ended) = (began.clone(), ended.clone());
    let endless = planner(move |run| {
        began.open();
        while !run.is_cancelled() {
            std::thread::yield_now();
        }
        ended.store(true, Relaxed);
    });
    let mut app = sim_on(2);
    let agent = app.add_task(endless.asap().takes(secs(1))).spawn_agent(());
    app.run_for(ms(1)).unwrap();
    has_begun.wait();
    assert!(!has_ended.load(Relaxed));
    app.despawn_agent(agent);
    app.run_for(secs(2)).unwrap();
    eventually(|| has_ended.load(Relaxed));

    // On one thread, only the work that it has counted can tell a compute that it is too late.
    let endless = planner(|run| {
        while !run.is_cancelled() {
            run.count(1);
        }
    });
    let task = endless.asap().takes(Latency::counted(ms(1), us(10))).deadline(ms(20));
    assert_eq!(commits(task, 1).1.missed, 5);
}

#[test]
fn a_despawned_owners_result_is_dropped() {
    let mut app = sim_on(2);
    let task = planner(|_| panic!("nobody hears this")).asap().takes(ms(10)).deadline(ms(50));
    let agent = app.add_task(task).spawn_agent(());
    app.run_for(ms(5)).unwrap();
    app.despawn_agent(agent);
    assert_eq!(app.run_until_idle(), Ok(Stopped::Idle));
    let summary = app.summary().unwrap();
    assert_eq!((summary.counts.tasks, summary.tasks["Plan"].dropped), (0, 1));
    assert_eq!(summary.pending, Default::default());
}

#[test]
fn a_panic_in_compute_ends_the_run_at_a_time_that_the_host_does_not_decide() {
    for threads in [1, 2, 8] {
        let mut app = sim_on(threads);
        let faulty = planner(|run| {
            run.count(3);
            assert_eq!(run.owner().unwrap().serial(), 0, "no way out");
        });
        app.add_task(faulty.every(ms(10)).takes(Latency::counted(ms(1), ms(2))));
        app.spawn_agent(());
        app.spawn_agent(());
        assert_error(app.run_for(secs(1)), &["at 17ms", "task `Plan` of agent 0:1", "no way out"]);
    }
}

#[test]
fn a_sampling_planner_with_a_warm_start_has_one_digest() {
    #[derive(Component, Clone, Default, Serialize, Deserialize)]
    struct Warm(u64);
    let run = |threads, naps: u64| {
        let sample = planner(move |run| {
            for _ in 0..run.random().below(12) {
                let draw = run.random().bits();
                run.kept::<Warm>().0 ^= draw;
                run.count(1);
                std::thread::sleep(us(Random::from_seed(draw ^ naps).below(300)));
            }
        });
        let task = sample
            .keeping::<Warm>()
            .takes(Latency::counted(ms(1), ms(1)))
            .when_busy(WhenBusy::Restart);
        let mut app = sim_on(threads);
        app.register::<Warm>().register::<Plan>().add_task(task.every(ms(10)).deadline(ms(8)));
        app.add_job((|mut plans: StartTask<Plan>| plans.start_all()).every(ms(23)));
        let agents = [(); 3].map(|()| app.spawn_agent(()));
        app.run_for(ms(200)).unwrap();
        assert_ne!(app.component::<Warm>(agents[0]).unwrap().0, 0);
        app.summary().unwrap()
    };
    let plain = run(1, 0);
    let stats = &plain.tasks["Plan"];
    assert!(stats.committed > 0 && stats.missed > 0 && stats.restarted > 0, "{stats:?}");
    assert_eq!([run(2, 1), run(8, 2)], [plain.clone(), plain]);
}

#[test]
fn a_drawn_latency_follows_its_distribution_and_the_seed() {
    let latencies = |spread: &Spread, seed| {
        let mut app = sim_with(SimPlugin::default().seed(seed));
        app.add_task(planner(|_| {}).asap().takes(spread.clone())).spawn_agent(());
        app.run_for(secs(100)).unwrap();
        app.summary().unwrap().tasks["Plan"].latency_ms.clone()
    };
    let spreads = [
        Spread::Uniform { least: ms(5), most: ms(15) },
        Spread::Exponential { least: ms(5), mean: ms(10) },
        Spread::Normal { least: ms(1), mean: ms(10), deviation: ms(2) },
        Spread::LogNormal { median: us(8825), sigma: 0.5 },
        Spread::Samples(vec![ms(4), ms(16)]),
    ];
    for spread in &spreads {
        let drawn = latencies(spread, 0);
        assert!((drawn.mean().unwrap() - 10.0).abs() < 0.25, "{spread:?}: {:?}", drawn.mean());
        assert!(drawn == latencies(spread, 0) && drawn != latencies(spread, 1));
    }
}

#[test]
fn a_measured_latency_is_the_hosts_time_and_is_journaled() {
    let mut simulation = Simulation::new(SimPlugin::default().threads(2), 1, ms(1)).unwrap();
    let task = planner(|_| std::thread::sleep(ms(2))).takes(Latency::Measured { factor: 10.0 });
    let script = Script::new(async |me| _ = me.run_task::<Plan>().await);
    let owner = Some(simulation.sites_mut()[0].add_task(task).spawn_agent(script));
    simulation.take_journal();
    simulation.run_until_idle().unwrap();
    let (task, latency) = ("Plan".to_owned(), simulation.now() - SimTime::ZERO);
    assert!(latency >= ms(20));
    assert_eq!(
        simulation.take_journal(),
        [JournalEntry::Latency { site: SiteId(0), task, owner, run: 1, latency }]
    );
}

#[test]
fn mail_triggers_a_task_whose_commit_can_reply() {
    #[derive(Resource, Serialize, Deserialize)]
    struct Square(u64);
    fn reply(In(done): In<Finished<Square>>, mut outbox: Outbox<Pong>) {
        outbox.reply(done.letter::<Ping>().unwrap(), Pong(done.result.0));
    }
    let mut app = sim();
    let square = Task::for_site(|| (), |(), run| Square(run.letter::<Ping>().unwrap().0.pow(2)));
    app.add_task(
        square.on_mail::<Ping>().takes(ms(10)).when_busy(WhenBusy::Overlap).commit_with(reply),
    );
    let (server, (log, writer)) = (app.spawn_agent(()), Log::pair());
    for number in [3, 4] {
        let writer = writer.clone();
        app.spawn_agent(Script::new(async move |me| {
            let square = me.ask::<Pong>(server, Ping(number)).timeout(secs(1)).await;
            writer.push((me.now().as_millis(), square));
        }));
    }
    app.run_until_idle().unwrap();
    assert_eq!(log.take(), [(10, Ok(Pong(9))), (10, Ok(Pong(16)))]);
}

#[test]
fn a_request_starts_a_task_at_its_place_and_gather_may_decline() {
    #[derive(Resource)]
    struct Target(Option<u64>);
    fn ask(
        time: JobTime,
        robot: Single<&AgentId>,
        mut plans: StartTask<Plan>,
        mut target: ResMut<Target>,
    ) {
        target.0 = Some(time.now().as_millis()).filter(|&now| now != 20);
        plans.start(**robot);
    }
    let mut app = sim();
    let logs = [Ending::Committed, Ending::Declined].map(|it| log_endings::<Plan>(&mut app, it));
    let task = Task::with(|_: &AgentId, target: &Res<Target>| target.0, |target, _| Plan(target));
    app.insert_resource(Target(None))
        .add_job(ask.every(ms(10)))
        .add_task(task.takes(ms(1)).after(ask));
    let robot = app.spawn_agent(());
    app.run_for(ms(35)).unwrap();
    assert_eq!(logs.map(|log| log.take()), [vec![11, 31], vec![20]]);
    assert_eq!((app.summary().unwrap().mail.sent, app.component(robot)), (0, Some(&Plan(30))));
}

#[test]
fn a_sites_task_commits_a_resource_until_it_is_removed() {
    #[derive(Resource, Serialize, Deserialize)]
    struct Forecast(u64);
    let mut app = sim();
    let task = Task::for_site(|time: JobTime| time.now(), |now, _| Forecast(now.as_millis()));
    app.add_task(task.asap().takes(ms(10))).run_for(ms(35)).unwrap();
    app.remove_job("Forecast").unwrap();
    assert_eq!(app.run_until_idle(), Ok(Stopped::Idle));
    assert_eq!(
        (app.world().resource::<Forecast>().0, app.summary().unwrap().counts.tasks),
        (20, 3)
    );
}

#[test]
fn a_task_that_cannot_work_is_refused() {
    let task = || planner(|_| {});
    let refused = [
        (task().every(ms(1)), ".takes"),
        (task().asap().takes(ms(0)), "no time"),
        (task().asap().takes(Latency::counted(ms(0), ms(1))), "no time"),
        (task().asap().takes(ms(1)).run_if(|| true), ".every"),
        (task().takes(ms(1)).budget(ms(1)), "counted"),
        (task().takes(Latency::Measured { factor: f64::NAN }), "factor"),
        (task().takes(Spread::Samples(vec![])), "samples"),
        (task().asap().takes(Latency::Live), "wall clock"),
        (task().every(ms(1)).takes(ms(1)).in_phase(Physics), "Physics"),
    ];
    for (task, part) in refused {
        let mut app = sim();
        app.add_task(task).spawn_agent(());
        assert_error(app.run_for(ms(5)), &["`Plan`", part]);
    }
    let mut app = sim();
    app.add_job((|mut plans: StartTask<Plan>| plans.start_all()).every(ms(1)));
    assert_error(app.step(), &["Start<Plan>", "add a task"]);
}

#[test]
fn overlapping_runs_that_pile_up_end_at_the_limit() {
    let mut app = sim();
    app.add_task(planner(|_| {}).every(ms(1)).takes(hours(1)).when_busy(WhenBusy::Overlap));
    app.spawn_agent(());
    let error = app.run_for(hours(1)).unwrap_err();
    assert_eq!((error.kind(), error.time()), (ErrorKind::Limit, Some(ms(10_001).into())));
    assert_error(Err::<(), _>(error), &["`Plan`", "10000 unfinished runs"]);
}

#[test]
fn a_fit_has_no_negative_part_and_needs_two_sizes() {
    assert_eq!(Latency::fit(&[(10, ms(5)), (20, ms(25))]), Ok(Latency::counted(ms(0), us(1100))));
    assert_eq!(Latency::fit(&[(10, ms(6)), (20, ms(4))]), Ok(Latency::counted(ms(5), ms(0))));
    assert_error(Latency::fit(&[]), &["two different sizes"]);
    assert_error(Latency::fit(&[(5, ms(1)), (5, ms(2))]), &["two different sizes"]);
    assert_error(Latency::fit(&[(0, ms(1)), (1_000_000, ms(2))]), &["larger units"]);
}

#[test]
fn each_commit_is_an_insert_to_hooks_observers_and_change_detection() {
    #[derive(Resource, Default)]
    struct Inserts(u32);
    #[derive(Component, Serialize, Deserialize)]
    #[component(on_insert = count_insert)]
    struct Hooked;
    #[derive(Component, Serialize, Deserialize)]
    #[component(immutable)]
    struct Fixed(u64);
    fn count_insert(
        mut world: bevy_ecs::world::DeferredWorld,
        _: bevy_ecs::lifecycle::HookContext,
    ) {
        world.resource_mut::<Inserts>().0 += 1;
    }
    let mut app = sim();
    let (log, writer) = Log::pair();
    let started = |run: &mut TaskRun| run.started().as_millis();
    let watch = move |plan: Single<Ref<Plan>>| writer.push((plan.is_added(), plan.is_changed()));
    app.init_resource::<Inserts>()
        .add_task(Task::new(|_: &Catcher| (), |(), _| Hooked).asap().takes(ms(2)))
        .add_task(Task::new(|_: &Catcher| (), move |(), it| Fixed(started(it))).asap().takes(ms(2)))
        .add_task(Task::new(|_: &Catcher| (), move |(), it| Plan(started(it))).asap().takes(ms(2)))
        .add_job(watch.every(ms(1)));
    let agent = app.spawn_agent(Catcher);
    app.run_for(ms(4)).unwrap();
    assert_eq!(log.take(), [(true, true), (false, false), (false, true)]);
    assert_eq!(app.world().resource::<Inserts>().0, 2);
    assert_eq!(app.component::<Fixed>(agent).unwrap().0, 2);

    app.add_observer(|_: On<Insert<Plan>>, mut inserts: ResMut<Inserts>| inserts.0 += 100);
    app.run_for(ms(2)).unwrap();
    assert_eq!(app.world().resource::<Inserts>().0, 103);
}
