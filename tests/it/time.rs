use tickwright::ErrorKind;
use tickwright::prelude::*;

use crate::support::*;

fn add_logger(app: &mut App, rate: impl Into<Rate>) -> Log<u64> {
    let (log, rate) = (Log::pair().0, rate.into());
    app.add_job(log_times(&log).every(rate).named(rate.to_string()));
    log
}

#[test]
fn a_run_includes_its_end() {
    let mut app = sim();
    let logs = [50, 5, 3].map(|period| add_logger(&mut app, ms(period)));
    assert_eq!(app.run_for(ms(100)), Ok(Stopped::AtEnd));
    assert_eq!(logs.map(|log| log.take().len()), [2, 20, 33]);
    assert_eq!(app.now(), ms(100));
}

#[test]
fn rounding_to_the_tick_never_adds_up() {
    let mut app = sim_with(SimPlugin::default().tick(ms(1)));
    let (log, writer) = Log::pair();
    app.add_job(
        (move |time: JobTime| writer.push((time.now().as_millis(), time.dt()))).every(hz(30)),
    );
    app.run_for(secs(100)).unwrap();
    let (times, steps): (Vec<_>, Vec<_>) = log.take().into_iter().unzip();
    assert_eq!((times.len(), &times[..4]), (3000, &[34, 67, 100, 134][..]));
    assert_eq!(steps.iter().sum::<Duration>(), secs(100));
}

#[test]
fn frequencies_meet_exactly_where_they_should() {
    let mut app = sim();
    let (log, writer) = Log::pair();
    for frequency in [200, 60] {
        let writer = writer.clone();
        let job = move |time: JobTime| writer.push((time.now(), frequency));
        app.add_job(job.every(hz(frequency)).named(frequency.to_string()));
    }
    app.run_for(secs(10)).unwrap();
    let log = log.take();
    assert_eq!([200, 60].map(|rate| log.iter().filter(|it| it.1 == rate).count()), [2000, 600]);
    assert_eq!(log.windows(2).filter(|pair| pair[0].0 == pair[1].0).count(), 200);
}

#[test]
fn a_frequency_is_read_as_its_shortest_decimal() {
    for (frequency, span, firings) in
        [(29.97, secs(100), 2997), (0.1, secs(30), 3), (1e6, ms(1), 1000)]
    {
        let mut app = sim();
        let log = add_logger(&mut app, hz(frequency));
        app.run_for(span - ns(1)).unwrap();
        assert_eq!(log.take().len(), firings - 1);
        app.run_for(ns(1)).unwrap();
        assert_eq!(log.take().len(), 1);
    }
}

#[test]
fn cutting_a_run_changes_nothing() {
    for pieces in [vec![37, 63], vec![10; 10], vec![0, 100, 0]] {
        let mut app = sim();
        let log = add_logger(&mut app, ms(10));
        pieces.into_iter().for_each(|piece| _ = app.run_for(ms(piece)).unwrap());
        assert_eq!(log.take(), (1..=10).map(|k| 10 * k).collect::<Vec<_>>());
    }
}

#[test]
fn idle_time_costs_nothing_and_the_range_has_an_end() {
    let mut app = sim();
    app.add_job((|| {}).every(hours(1)));
    app.run_for(hours(100 * 365 * 24)).unwrap();
    assert_eq!(app.summary().unwrap().counts.firings, 876_000);

    let error = app.run_for(hours(500 * 365 * 24)).unwrap_err();
    assert_eq!((error.kind(), error.can_go_on()), (ErrorKind::TimeRange, true));
    assert_error(app.run_until(secs(1)), &["already"]);
    assert_eq!(app.run_for(hours(1)), Ok(Stopped::AtEnd));
}

#[test]
fn an_impossible_rate_is_an_error_that_names_the_job() {
    let impossible = [
        ms(0).into(),
        hz(f64::NAN),
        hz(-1),
        hz(0),
        hz(f64::INFINITY),
        hz(1e300),
        us(500).into(),
        hz(1001),
    ];
    for rate in impossible {
        let mut app = sim_with(SimPlugin::default().tick(ms(1)));
        app.add_job((|| {}).every(rate).named("spin"));
        assert_error(app.run_for(ms(1)), &["job `spin`", "help:"]);
    }
    assert_error(
        sim().add_job((|| {}).every_tick().named("spin")).step(),
        &["`spin`", "tick size"],
    );
}

#[test]
fn a_rate_too_slow_for_the_range_never_fires() {
    let mut app = sim();
    app.add_job((|| panic!("it fired")).every(hz(1e-300)));
    assert_eq!(app.run_until_idle(), Ok(Stopped::Idle));
}

#[test]
fn first_at_moves_the_first_firing_and_every_tick_follows_the_grid() {
    let mut app = sim_with(SimPlugin::default().tick(ms(5)));
    let (early, ticks) = (Log::pair().0, Log::pair().0);
    app.add_job(log_times(&early).every(ms(10)).first_at(ms(0)).named("early"));
    app.add_job(log_times(&ticks).every_tick().named("ticks"));
    app.run_for(ms(20)).unwrap();
    assert_eq!((early.take(), ticks.take()), (vec![0, 10, 20], vec![5, 10, 15, 20]));
}

#[test]
fn jobs_can_be_added_removed_and_given_new_rates_between_runs() {
    let mut app = sim();
    let first = add_logger(&mut app, ms(10));
    app.run_for(ms(25)).unwrap();
    let second = add_logger(&mut app, ms(7));
    app.run_for(ms(15)).unwrap();
    app.set_rate("10ms", ms(3)).unwrap();
    app.remove_job("7ms").unwrap();
    app.run_for(ms(10)).unwrap();
    assert_eq!((first.take(), second.take()), (vec![10, 20, 30, 40, 43, 46, 49], vec![32, 39]));
    assert_eq!(app.summary().unwrap().counts.firings, 9);
    assert_error(app.remove_job("7ms"), &["no job is named `7ms`"]);
}

#[test]
fn step_runs_one_tick_and_a_job_can_stop_the_run() {
    let mut app = sim();
    assert_eq!(app.step(), Ok(Stopped::Idle));
    app.add_job((|mut stop: Stop| stop.request()).every(ms(7)).named("stop"));
    let log = add_logger(&mut app, ms(3));
    assert_eq!((app.step(), app.now().as_millis()), (Ok(Stopped::AtEnd), 3));
    assert_eq!((app.run_for(secs(1)), app.now().as_millis()), (Ok(Stopped::ByJob), 7));
    assert_eq!(log.take(), [3, 6]);
}

#[test]
fn app_run_runs_until_a_job_exits() {
    let mut app = sim();
    let log = add_logger(&mut app, ms(10));
    app.add_job(
        (|mut exit: MessageWriter<AppExit>| _ = exit.write(AppExit::from_code(3))).every(ms(25)),
    );
    assert_eq!(app.run(), AppExit::from_code(3));
    assert_eq!(log.take(), [10, 20]);
}

#[test]
fn startup_runs_once_and_update_must_be_mounted() {
    let mut app = sim();
    let (started, updated) = (Log::pair().0, Log::pair().0);
    app.add_systems(Startup, log_times(&started)).add_systems(Update, log_times(&updated));
    assert_error(app.run_for(ms(20)), &["`Update`", "mount(Update)"]);
    app.add_job(mount(Update).every(ms(10)));
    app.run_for(ms(20)).unwrap();
    app.update();
    assert_eq!((started.take(), updated.take()), (vec![0], vec![10, 20, 30]));
}

#[test]
fn bevys_schedules_run_on_one_thread_whatever_executor_they_came_with() {
    use bevy_ecs::error::ErrorContext;
    use bevy_ecs::schedule::{FixedBitSet, SystemExecutor, SystemSchedule};

    struct Racy;
    impl SystemExecutor for Racy {
        fn init(&mut self, _: &SystemSchedule) {}
        fn set_apply_final_deferred(&mut self, _: bool) {}
        fn run(
            &mut self,
            _: &mut SystemSchedule,
            _: &mut World,
            _: Option<&FixedBitSet>,
            _: fn(BevyError, ErrorContext),
        ) {
            panic!("it was left in place");
        }
    }
    let (mut app, log) = (sim(), Log::pair().0);
    app.add_systems(Startup, log_times(&log))
        .edit_schedule(Startup, |it| _ = it.set_executor(Racy));
    app.run_for(ms(5)).unwrap();
    app.add_systems(Update, log_times(&log)).edit_schedule(Update, |it| _ = it.set_executor(Racy));
    app.add_job(mount(Update).every(ms(10))).run_for(ms(10)).unwrap();
    assert_eq!(log.take(), [0, 15]);
}

#[test]
fn the_plugin_must_come_before_what_depends_on_its_seed() {
    let mut app = App::new();
    app.spawn_agent(());
    app.add_plugins(SimPlugin::default().seed(1));
    assert_error(app.step(), &["`SimPlugin`", "add it first"]);
}

#[derive(Component)]
struct Mark(u32);

#[test]
fn a_slow_job_sees_a_change_once_although_change_ticks_wrap() {
    // Between the slow job's firings the ticks go round once, and come back to where they were.
    fn burn_ticks(world: &mut World) {
        (0..(1_u64 << 32) / 1000 - 1).for_each(|_| _ = world.increment_change_tick());
    }
    let mut app = sim();
    let (log, writer) = Log::pair();
    let watch = move |time: JobTime, changed: Query<&Mark, Changed<Mark>>| {
        changed.iter().for_each(|mark| writer.push((time.now().as_millis(), mark.0)));
    };
    app.add_job(burn_ticks.every(ms(1)).in_phase(Physics));
    app.add_job(watch.every(ms(1000)).first_at(ms(0)));
    let (_untouched, touched) = (app.spawn_agent(Mark(1)), app.spawn_agent(Mark(2)));
    app.run_until(ms(990)).unwrap();
    app.component_mut::<Mark>(touched).unwrap().0 = 3;
    app.run_until(ms(2000)).unwrap();
    assert_eq!(log.take(), [(0, 1), (0, 2), (1000, 3)]);
}

#[test]
fn a_slow_job_misses_no_removal_or_bevy_message_and_they_do_not_pile_up() {
    #[derive(Message)]
    struct Note;
    fn churn(mut commands: Commands, mut notes: MessageWriter<Note>) {
        commands.spawn(Mark(0)).despawn();
        notes.write(Note);
    }
    let mut app = sim();
    let (log, writer) = Log::pair();
    let watch = move |mut removed: RemovedComponents<Mark>, mut notes: MessageReader<Note>| {
        writer.push((removed.read().count(), notes.read().count()));
    };
    app.add_message::<Note>()
        .add_job(churn.every(ms(1)))
        .add_job(watch.every(ms(500)).after(churn));
    app.run_for(secs(10)).unwrap();
    assert_eq!(log.take(), [(500, 500); 20]);
    assert!(app.world().resource::<bevy_ecs::message::Messages<Note>>().len() < 1200);
}

#[test]
fn an_exit_that_a_command_writes_stops_the_run_once() {
    let exit = |time: JobTime, mut commands: Commands| {
        if [ms(3), ms(4)].map(SimTime::from).contains(&time.now()) {
            commands.write_message(AppExit::Success);
        }
    };
    let mut app = sim();
    app.add_job(exit.every(ms(1)).named("exit"))
        .add_job((|_: &mut World| {}).every(ms(1)).in_phase(Act));
    let ends = [(); 3].map(|()| (app.run_until(secs(1)).unwrap(), app.now().as_millis()));
    assert_eq!(ends, [(Stopped::ByJob, 3), (Stopped::ByJob, 4), (Stopped::AtEnd, 1000)]);
}
