use tickwright::ErrorKind;
use tickwright::prelude::*;

use crate::support::*;

#[derive(Resource)]
struct X(u64);

#[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
struct Step(usize);

fn add_one(mut x: ResMut<X>) {
    x.0 += 1;
}

fn double(mut x: ResMut<X>) {
    x.0 *= 2;
}

fn read(_: Res<X>) {}

/// Runs the jobs for a tick, from x = 1.
fn x_after(jobs: impl IntoIterator<Item = Job>) -> Result<u64, SimError> {
    let mut app = sim();
    app.insert_resource(X(1));
    jobs.into_iter().for_each(|job| _ = app.add_job(job));
    app.step()?;
    Ok(app.world().resource::<X>().0)
}

fn tick<M>(system: impl IntoJob<M>) -> Job {
    system.every(ms(1))
}

#[test]
fn labels_and_phases_decide_the_order_and_registration_does_not() {
    assert_eq!(x_after([tick(add_one).before(double), tick(double)]), Ok(4));
    assert_eq!(x_after([tick(double), tick(add_one).before(double)]), Ok(4));
    assert_eq!(x_after([tick(add_one).after(Step(0)), tick(double).in_set(Step(0))]), Ok(3));
    assert_eq!(x_after([tick(add_one), tick(double).in_phase(Sense)]), Ok(3));
}

#[test]
fn a_conflict_with_no_order_names_both_jobs_the_data_and_the_fix() {
    let parts = [
        "`add_one` and `double` both write `X` in phase Decide",
        ".before(double)",
        ".commutes_with(double)",
    ];
    assert_error(x_after([tick(double), tick(add_one)]), &parts);
    assert_error(x_after([tick(read), tick(double)]), &["share `X`, which `double` writes"]);
    assert_error(
        x_after([tick(|_: &mut World| {}).named("all"), tick(read)]),
        &["`all` and `read`"],
    );
    let guarded = tick(|| {}).named("guarded").run_if(|x: Res<X>| x.0 > 0);
    assert_error(x_after([guarded, tick(double)]), &["`double` and `guarded`"]);
}

#[test]
fn a_refused_order_can_be_mended() {
    let mut app = sim();
    log_pings(&mut app);
    app.insert_resource(X(1)).add_job(tick(add_one)).add_job(tick(double));
    assert!(app.step().is_err_and(|error| error.can_go_on()) && app.summary().is_ok());
    app.remove_job("add_one").unwrap();
    app.step().unwrap();
    assert_eq!(app.world().resource::<X>().0, 2);
}

#[test]
fn order_through_a_third_job_and_declared_commuting_are_enough() {
    let between = tick(|| {}).after(double).before(add_one);
    assert_eq!(x_after([tick(add_one), between, tick(double)]), Ok(3));
    assert_eq!(x_after([tick(double).commutes_with(add_one), tick(add_one)]), Ok(4));
    assert_eq!(x_after([tick(double), tick(add_one).commutes_with(double)]), Ok(4));
    let set = (0..5).map(|copy| tick(add_one).named(copy.to_string()).commutes_with(add_one));
    assert_eq!(x_after(set), Ok(6));
}

#[test]
fn disjoint_queries_do_not_conflict() {
    #[derive(Component)]
    struct Heat;
    let a = tick(|_: Query<&mut Heat, With<Catcher>>| {}).named("a");
    let b = tick(|_: Query<&mut Heat, Without<Catcher>>| {}).named("b");
    assert_eq!(x_after([a, b]), Ok(1));
}

#[test]
fn a_long_chain_of_writers_is_in_order() {
    let link = |index: usize| {
        let check = move |mut x: ResMut<X>| x.0 += u64::from(x.0 == index as u64);
        let job = tick(check).named(index.to_string()).in_set(Step(index));
        if index > 1 { job.after(Step(index - 1)) } else { job }
    };
    assert_eq!(x_after((1..=2000).rev().map(link)), Ok(2001));
}

#[test]
fn impossible_orders_are_errors() {
    let cycle =
        [tick(add_one).before(double), tick(double).before(read), tick(read).before(add_one)];
    assert_error(
        x_after(cycle),
        &["cycle", "`add_one` before `double`", "`read` before `add_one`"],
    );
    assert_error(x_after([tick(add_one).after(add_one)]), &["`add_one` before `add_one`"]);
    assert_error(x_after([tick(add_one).before(double)]), &["label `double`", "no job carries"]);
    assert_error(x_after([tick(add_one).commutes_with(Step(3))]), &["label `Step(3)`"]);
    let backwards = [tick(add_one).in_phase(Act).before(double), tick(double)];
    assert_error(x_after(backwards), &["`add_one`", "Act comes after Decide"]);
    assert_error(x_after([tick(read), tick(read)]), &["two jobs are named `read`", ".named"]);
    assert_error(x_after([return_pings.on_mail::<Ping>().in_phase(Physics)]), &["Physics"]);
    assert_error(x_after([read.on_mail::<Ping>()]), &["`read`", "Inbox<Ping>"]);
}

#[test]
fn a_record_job_sees_the_end_of_the_tick_and_cannot_change_it() {
    assert_error(x_after([tick(double).in_phase(Record), tick(read)]), &["Record", "writes `X`"]);
    assert_error(x_after([tick(|_: Commands| {}).in_phase(Record)]), &["queues commands"]);
    assert_error(x_after([tick(|_: Outbox<Ping>| {}).in_phase(Record)]), &["sends mail"]);
    assert_error(x_after([tick(|_: Topics| {}).in_phase(Record)]), &["Record"]);
    assert_error(x_after([tick(|_: &mut World| {}).in_phase(Record)]), &["Record"]);

    let (log, writer) = Log::pair();
    let late =
        |mut inbox: Inbox<Ping>, mut x: ResMut<X>| inbox.read().for_each(|ping| x.0 = ping.0);
    let jobs = [
        tick(|mut outbox: Outbox<Ping>| _ = outbox.publish(Ping(9))).in_phase(Act).named("send"),
        late.on_mail::<Ping>().named("late"),
        tick(move |x: Res<X>| writer.push(x.0)).in_phase(Record),
    ];
    assert_eq!((x_after(jobs), log.take()), (Ok(9), vec![9]));
}

#[test]
fn commands_apply_when_the_job_ends_and_run_if_skips() {
    let insert = tick(|mut commands: Commands| commands.insert_resource(X(10))).before(double);
    assert_eq!(x_after([insert, tick(double)]), Ok(20));
    assert_eq!(x_after([tick(double).run_if(|x: Res<X>| x.0 > 1)]), Ok(1));
}

#[test]
fn a_job_that_fails_or_panics_ends_the_run_for_good() {
    let fails = tick(|| -> Result { Err("out of oil".into()) }).named("pump");
    assert_error(x_after([fails]), &["at 1ms", "job `pump` failed: out of oil"]);

    let mut app = sim();
    app.add_job(
        (|time: JobTime| assert!(time.now() < ms(2), "too late")).every(ms(2)).named("pump"),
    );
    let error = app.run_for(secs(1)).unwrap_err();
    assert_eq!(error.to_string(), "at 2ms: job `pump` panicked: too late");
    assert_eq!((error.kind(), error.can_go_on()), (ErrorKind::Failed, false));
    assert_eq!(app.step(), Err(error));
}

fn publish(time: JobTime, mut outbox: Outbox<Ping>) {
    outbox.publish(Ping(time.now().as_millis()));
}

#[test]
fn zero_delay_mail_is_handled_when_it_was_sent() {
    for name in ["a", "z"] {
        let mut app = sim();
        let log = log_pings(&mut app);
        app.add_job(publish.every(ms(10)).named(name)).run_for(ms(100)).unwrap();
        assert_eq!(log.take(), (1..=10).map(|k| (10 * k, 10 * k)).collect::<Vec<_>>());
    }
}

#[test]
fn a_handler_that_is_declared_after_the_sender_runs_in_the_same_round() {
    fn handle(mut inbox: Inbox<Ping>, mut x: ResMut<X>) {
        inbox.read().for_each(|ping| x.0 = ping.0);
    }
    let seen = |is_declared| {
        let mut app = sim();
        let (log, writer) = Log::pair();
        let sender = publish.every(ms(10)).named("a");
        app.insert_resource(X(0))
            .add_job(if is_declared { sender.before(handle) } else { sender })
            .add_job(handle.on_mail::<Ping>())
            .add_job((move |x: Res<X>| writer.push(x.0)).every(ms(10)).after(handle));
        app.run_for(ms(30)).unwrap();
        log.take()
    };
    assert_eq!((seen(true), seen(false)), (vec![10, 20, 30], vec![0, 10, 20]));
}

#[test]
fn an_endless_exchange_is_an_error_that_names_the_loop() {
    fn return_pongs(mut inbox: Inbox<Pong>, mut outbox: Outbox<Ping>) {
        inbox.read().for_each(|pong| _ = outbox.reply(&pong, Ping(0)));
    }
    let mut app = sim();
    let catcher = app.spawn_agent(Catcher);
    let serve = move |mut outbox: Outbox<Ping>| _ = outbox.from(catcher).send(catcher, Ping(0));
    app.add_job(serve.every(ms(5)).named("serve"));
    app.add_job(return_pings.on_mail::<Ping>()).add_job(return_pongs.on_mail::<Pong>());
    let parts = ["at 5ms", "jobs in the loop: `return_pings`, `return_pongs`;", "`Ping`, `Pong`"];
    assert_error(app.run_for(ms(10)), &parts);
}

#[test]
fn a_parallel_job_sends_as_if_its_agents_ran_one_by_one() {
    #[derive(Component)]
    struct Index(u64);
    for threads in [1, 2, 8] {
        let mut app = sim_on(threads);
        let (log, sink) = (log_pings(&mut app), app.spawn_agent(()));
        (0..1000).for_each(|index| _ = app.spawn_agent(Index(index)));
        let report = move |mut parallel: Parallel,
                           agents: Query<(&AgentId, &Index)>,
                           mut outbox: Outbox<Ping>| {
            parallel.for_each_into(agents, &mut outbox, |(me, index), outbox| {
                outbox.from(me).send(sink, Ping(index.0));
                // The job's own mail is numbered in the order of the parts.
                outbox.send(sink, Ping(1000 + index.0));
            });
        };
        app.add_job(report.every(ms(1))).step().unwrap();
        assert_eq!(log.take(), (0..2000).map(|index| (1, index)).collect::<Vec<_>>());
    }
}

#[test]
fn a_parallel_loop_does_use_several_threads() {
    let latch = Latch::default();
    let meet = move |mut parallel: Parallel| {
        parallel.for_each([true, false], |waits| if waits { latch.wait() } else { latch.open() });
    };
    assert_eq!(sim_on(2).add_job(meet.every(ms(1))).step(), Ok(Stopped::AtEnd));
}

#[test]
fn long_independent_jobs_run_side_by_side_and_a_panic_names_the_first() {
    #[derive(Resource)]
    struct Y(u64);
    let (latch, mut app) = (Latch::default(), sim_on(2));
    let meeting = latch.clone();
    let first = move |time: JobTime, mut x: ResMut<X>| {
        std::thread::sleep(ms(1));
        x.0 += time.dt().as_millis() as u64;
        if x.0 == 10 {
            meeting.wait();
        }
        assert!(x.0 <= 10, "too many");
    };
    let second = move |mut y: ResMut<Y>| {
        std::thread::sleep(ms(1));
        y.0 += 1;
        if y.0 == 5 {
            latch.open();
        }
        assert!(y.0 <= 5, "too many");
    };
    app.insert_resource(X(0)).insert_resource(Y(0));
    app.add_job(first.every(ms(2)).named("a")).add_job(second.every(ms(2)).named("b"));
    app.run_for(ms(10)).unwrap();
    assert_eq!((app.world().resource::<X>().0, app.world().resource::<Y>().0), (10, 5));
    assert_eq!(app.summary().unwrap().counts.firings, 10);
    assert_error(app.step(), &["job `a` panicked", "too many"]);
}

#[test]
fn long_jobs_keep_their_order_if_they_declare_one_or_share_a_metric() {
    #[derive(SystemSet, Clone, Debug, PartialEq, Eq, Hash)]
    struct First;
    let (log, mut app) = (Log::pair().0, sim_on(2));
    let note = |name: char, span: Duration| {
        let log = log.clone();
        move || {
            std::thread::sleep(span);
            log.push(name);
        }
    };
    let set = |value: f64, span: Duration| {
        move |mut metrics: Metrics| {
            std::thread::sleep(span);
            metrics.set("last", value);
        }
    };
    app.add_job(note('a', ms(3)).every(ms(1)).named("a").in_set(First))
        .add_job(note('b', us(200)).every(ms(1)).named("b").after(First))
        .add_job(set(1.0, ms(3)).every(ms(1)).named("c").in_phase(Act))
        .add_job(set(2.0, us(200)).every(ms(1)).named("d").in_phase(Act));
    app.run_for(ms(8)).unwrap();
    assert_eq!(String::from_iter(log.take()), "ab".repeat(8));
    assert_eq!(app.summary().unwrap().metric("last"), Some(2.0));
}
