use tickwright::prelude::*;

use crate::support::*;
use crate::tasks::{Plan, planner};

fn once(task: Task<Plan>, at: u64) -> Task<Plan> {
    task.every(hours(1)).first_at(ms(at))
}

/// Adds a task of the agents with `Catcher` that logs its name, start and commit.
fn add_logged(
    app: &mut App,
    log: &Log<(&'static str, u64, u64)>,
    name: &'static str,
    set_up: impl FnOnce(Task<Plan>) -> Task<Plan>,
) {
    let log = log.clone();
    let commit = move |In(done): In<Finished<Plan>>, time: JobTime| {
        log.push((name, done.result.0, time.now().as_millis()));
    };
    let task =
        Task::with(|_: &Catcher, time: &JobTime| Some(time.now()), |now, _| Plan(now.as_millis()));
    app.add_task(set_up(task.named(name).commit_with(commit)));
}

#[test]
fn tasks_wait_for_a_core_and_speed_divides_their_latency() {
    let cases = [
        (Processor::new(1), [10, 20, 30], 0.75),
        (Processor::new(2), [10, 10, 20], 0.375),
        (Processor::new(1).speed(2.0), [5, 10, 15], 0.375),
    ];
    for (processor, expected, utilisation) in cases {
        let mut app = sim();
        let log = log_endings::<Plan>(&mut app, Ending::Committed);
        let [cpu, ..] = [(); 3].map(|()| app.spawn_agent(()));
        app.agent_mut(cpu).unwrap().insert(processor);
        app.add_task(once(planner(|_| {}), 0).takes(ms(10)).on_processor(cpu));
        app.run_for(ms(40)).unwrap();
        assert_eq!(log.take(), expected);
        assert!((app.summary().unwrap().processors[0].utilisation - utilisation).abs() < 1e-12);
    }
}

#[test]
fn a_free_core_goes_by_priority_then_arrival_then_order_and_the_run_gathers_then() {
    let (mut app, log) = (sim(), Log::pair().0);
    for (name, arrival, priority) in
        [("a", 3, 0), ("c", 2, 0), ("b", 2, 0), ("d", 4, 1), ("e", 0, 0)]
    {
        add_logged(&mut app, &log, name, |task| {
            once(task, arrival).priority(priority).takes(ms(10)).on_own_processor()
        });
    }
    app.spawn_agent((Catcher, Processor::new(1)));
    app.run_for(secs(1)).unwrap();
    assert_eq!(
        log.take(),
        [("e", 0, 10), ("d", 10, 20), ("b", 20, 30), ("c", 30, 40), ("a", 40, 50)]
    );
}

#[test]
fn a_missed_deadline_frees_the_core_and_an_asap_task_starts_again() {
    let (mut app, log) = (sim(), Log::pair().0);
    let missed = log_endings::<Plan>(&mut app, Ending::Missed);
    add_logged(&mut app, &log, "slow", |task| {
        task.asap().takes(ms(30)).deadline(ms(20)).on_own_processor()
    });
    add_logged(&mut app, &log, "next", |task| once(task, 55).takes(ms(5)).on_own_processor());
    app.run_for(ms(50)).unwrap();
    app.spawn_agent((Catcher, Processor::new(1)));
    app.run_until(ms(100)).unwrap();
    assert_eq!((missed.take(), log.take()), (vec![70, 90], vec![("next", 70, 75)]));
}

#[test]
fn a_despawned_owner_gives_up_its_core_and_its_place() {
    let (mut app, log) = (sim(), Log::pair().0);
    let server = app.spawn_agent(Processor::new(1));
    add_logged(&mut app, &log, "job", |task| once(task, 0).takes(ms(10)).on_processor(server));
    let [running, waiting, _] = [(); 3].map(|()| app.spawn_agent(Catcher));
    app.run_for(ms(4)).unwrap();
    app.despawn_agent(waiting);
    app.despawn_agent(running);
    app.run_for(ms(50)).unwrap();
    assert_eq!(log.take(), [("job", 4, 14)]);
}

/// One core that serves requests of 10 ms, which arrive at random.
fn queue(arrivals_per_second: f64, arrivals: u32) -> App {
    let mut app = sim();
    app.add_task(
        planner(|_| {})
            .on_mail::<Ping>()
            .takes(ms(10))
            .when_busy(WhenBusy::Overlap)
            .on_own_processor(),
    );
    let arrive = async move |me: Agent| {
        for _ in 0..arrivals {
            let gap =
                me.update(|random: &mut Random| random.exponential(1.0 / arrivals_per_second));
            me.sleep(Duration::from_secs_f64(gap)).await;
            me.send(me.id(), Ping(0));
        }
    };
    app.spawn_agent((Processor::new(1), Script::new(arrive)));
    app
}

#[test]
fn the_mean_wait_is_that_of_an_m_d_1_queue() {
    let mut app = queue(80.0, 1_000_000);
    app.run_until_idle().unwrap();
    let summary = app.summary().unwrap();
    let wait = summary.tasks["Plan"].wait_ms.mean().unwrap();
    assert!((wait - 20.0).abs() < 1.0, "{wait}");
    assert_eq!(summary.counts.tasks, 1_000_000);
    assert!((summary.processors[0].utilisation - 0.8).abs() < 0.01);
}

#[test]
fn a_processor_that_can_never_catch_up_ends_at_the_limit() {
    assert_error(queue(200.0, u32::MAX).run_until_idle(), &["`Plan`", "max_backlog", "add cores"]);
}

#[test]
fn a_missing_or_impossible_processor_is_an_error() {
    let mut app = sim();
    app.add_task(planner(|_| {}).asap().takes(ms(1)).on_own_processor()).spawn_agent(());
    assert_error(app.step(), &["`Plan`", "0:0", "no processor"]);
    for processor in
        [Processor::new(0), Processor::new(1).speed(0.0), Processor::new(1).speed(f64::NAN)]
    {
        let mut app = sim();
        app.spawn_agent(processor);
        assert_error(app.step(), &["agent 0:0", "at least one core"]);
    }
}

#[test]
fn a_server_answers_a_slow_request_that_a_later_one_overtakes() {
    #[derive(Component, Serialize, Deserialize)]
    struct Served;
    for (policy, expected) in
        [(WhenBusy::Serve, vec![(1, 1), (9, 9)]), (WhenBusy::Overlap, vec![(1, 1)])]
    {
        let (answers, log) = Log::pair();
        let work = |(), run: &mut TaskRun| {
            run.count(run.letter::<Ping>().unwrap().0);
            Served
        };
        let answer = move |done: In<Finished<Served>>, time: JobTime| {
            log.push((done.letter::<Ping>().unwrap().0, time.now().as_millis()));
        };
        let serve = Task::new(|_: &Processor| (), work).on_mail::<Ping>().on_own_processor();
        let serve = serve.takes(Latency::counted(ms(0), ms(1))).when_busy(policy);
        let mut app = sim();
        let server = app.add_task(serve.commit_with(answer)).spawn_agent(Processor::new(2));
        [9, 1].into_iter().for_each(|units| app.send(server, Ping(units)));
        app.run_until_idle().unwrap();
        assert_eq!(answers.take(), expected);
    }
}
