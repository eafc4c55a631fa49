use tickwright::prelude::*;
use tickwright::{Activity, ErrorKind, FakeClock, HostPlugin, Hosted, InputError, WallClock};

use crate::support::*;
use crate::tasks::{Plan, planner};

fn paced(pace: Pace) -> (App, FakeClock) {
    let clock = FakeClock::default();
    (sim_with(SimPlugin::default().paced(pace).wall_clock(clock.clone())), clock)
}

/// A job every millisecond, whose 100th firing takes 51 ms of wall time.
fn stumbling(when_late: WhenLate) -> (App, FakeClock) {
    let (mut app, clock) = paced(Pace::speed(1.0).when_late(when_late));
    let wall = clock.clone();
    let job = move |time: JobTime| wall.advance(if time.now() == ms(100) { ms(51) } else { ms(0) });
    app.add_job(job.every(ms(1)));
    (app, clock)
}

#[test]
fn a_late_run_catches_up_slips_or_fails_and_skips_no_tick() {
    for (when_late, end, late_ticks) in [(WhenLate::CatchUp, 1000, 50), (WhenLate::Slip, 1050, 1)] {
        let (mut app, clock) = stumbling(when_late);
        app.run_for(secs(1)).unwrap();
        let summary = app.summary().unwrap();
        assert_eq!((clock.now(), summary.counts.firings), (ms(end), 1000));
        let on_time = f64::from(1000 - late_ticks) / 1000.0;
        assert_eq!(summary.lateness_us.quantile(on_time - 1e-9), Some(0.0));
        assert!(summary.lateness_us.quantile(on_time + 1e-9) > Some(900.0));
        assert_eq!(summary.lateness_us.max(), Some(50_000.0));
    }
    let error = stumbling(WhenLate::Fail(ms(10))).0.run_for(secs(1)).unwrap_err();
    assert_eq!((error.kind(), error.time()), (ErrorKind::Late, Some(ms(101).into())));
    assert_error(Err::<(), _>(error), &["50ms late", "10ms"]);
}

#[test]
fn the_speed_can_change_and_a_run_waits_out_its_end() {
    let (mut app, clock) = paced(Pace::speed(2.0));
    let control = app.control();
    app.add_job((move || control.set_speed(0.5)).every(hours(1)).first_at(ms(100)));
    app.run_for(ms(300)).unwrap();
    assert_eq!(clock.now(), ms(50 + 400));
    assert_error(paced(Pace::speed(0.0)).0.run_for(ms(1)), &["speed 0"]);
}

fn add_heartbeat(app: &mut App) {
    app.add_link(Link::new("air").latency(ms(1)).carries_all())
        .add_job(return_pings.on_mail::<Ping>());
    let base = app.spawn_agent(Catcher);
    app.spawn_agent(Script::new(async move |me| {
        loop {
            me.ask::<Pong>(base, Ping(0)).timeout(ms(500)).await.expect("a heartbeat");
            me.sleep(ms(100)).await;
        }
    }));
}

#[test]
fn neither_speed_nor_a_long_pause_causes_a_timeout() {
    let mut flat_out = sim();
    add_heartbeat(&mut flat_out);
    flat_out.run_for(ms(2041)).unwrap();

    for speed in [0.01, 1.0, 100.0] {
        let clock = FakeClock::default();
        let plugin =
            SimPlugin::default().paced(Pace::speed(speed).when_late(WhenLate::Fail(ms(10))));
        let thread = SimThread::spawn(plugin.wall_clock(clock.clone()), |app| {
            add_heartbeat(app);
            let control = app.control();
            app.add_job(
                (move || control.pause()).every(hours(1)).first_at(ms(1020)).in_phase(Record),
            );
            app.run_for(ms(2041))?;
            app.digest()
        });
        eventually(|| thread.control().status().activity == Activity::Paused);
        clock.advance(hours(5));
        thread.control().resume();
        assert_eq!(thread.join(), flat_out.digest());
    }
}

#[test]
fn a_paused_run_can_be_stepped() {
    let (log, ready) = (Log::pair().0, Latch::default());
    let (job, go) = (log_times(&log), ready.clone());
    let thread = SimThread::spawn(SimPlugin::default(), move |app| {
        go.wait();
        app.add_job(job.every(ms(10))).run_for(hours(1))
    });
    let control = thread.control().clone();
    control.pause();
    ready.open();
    control.step();
    control.step();
    eventually(|| {
        (control.status().now, control.status().activity) == (ms(20).into(), Activity::Paused)
    });
    control.stop();
    assert_eq!((thread.join(), log.take()), (Ok(Stopped::Interrupted), vec![10, 20]));
    assert_eq!(control.send(Address::EVERYONE, Ping(0)), Err(InputError::Gone));
}

#[test]
fn the_handle_names_a_compute_that_never_returns_and_can_stop_the_run() {
    for threads in [1, 2] {
        let latch = Latch::default();
        let held = latch.clone();
        let thread = SimThread::spawn(SimPlugin::default().threads(threads), |app| {
            app.add_task(planner(move |_| held.wait()).every(ms(10)).takes(ms(5))).spawn_agent(());
            Ok((app.run_for(secs(1))?, app.now()))
        });
        let owner = Some(AgentId::new(SiteId(0), 0));
        let waiting = Activity::WaitingForTask { task: "Plan".into(), owner };
        eventually(|| thread.control().status().activity == waiting);
        thread.control().stop();
        assert_eq!(thread.join(), Ok((Stopped::Interrupted, ms(10).into())));
        latch.open();
    }
}

#[test]
fn pacing_can_begin_while_a_compute_waits_for_the_only_thread() {
    let mut app = sim_with(SimPlugin::default().threads(1).wall_clock(FakeClock::default()));
    app.add_task(planner(|_| {}).asap().takes(ms(10))).spawn_agent(());
    app.run_for(ms(5)).unwrap();
    app.control().set_speed(1.0);
    app.run_for(ms(20)).unwrap();
    assert_eq!(app.summary().unwrap().counts.tasks, 2);
}

#[test]
fn an_interrupted_run_can_go_on() {
    let (mut app, log) = (sim(), Log::pair().0);
    let control = app.control();
    app.add_job(log_times(&log).every(ms(10)).named("log"))
        .add_job((move || control.stop()).every(ms(20)));
    assert_eq!((app.run_until(ms(35)), app.now()), (Ok(Stopped::Interrupted), ms(20).into()));
    assert_eq!((app.run_until(ms(35)), log.take()), (Ok(Stopped::AtEnd), vec![10, 20, 30]));
}

#[test]
fn input_is_stamped_with_the_time_on_the_wall() {
    let (mut app, clock) = paced(Pace::speed(2.0));
    let (log, control) = (log_pings(&mut app), app.control());
    let outside = move || {
        clock.advance(ms(7));
        control.send(Address::EVERYONE, Ping(5)).unwrap();
    };
    app.add_job(outside.every(ms(100))).run_for(ms(150)).unwrap();
    assert_eq!(log.take(), [(114, 5)]);
}

#[test]
fn a_live_task_ends_when_it_really_does_and_never_holds_the_run_up() {
    let latch = Latch::default();
    let opener = latch.clone();
    let mut app = sim_with(SimPlugin::default().threads(1).paced(Pace::speed(1.0)));
    let task = planner(move |_| latch.wait()).takes(Latency::Live);
    let agent = app.add_task(task).spawn_agent(Script::new(async move |me| {
        me.run_task::<Plan>().await;
    }));
    app.spawn_agent(Script::new(async move |me| {
        me.sleep(ms(20)).await;
        opener.open();
    }));
    let began = std::time::Instant::now();
    assert_eq!(app.run_until_idle(), Ok(Stopped::Idle));
    assert!(
        app.now() > ms(20) && began.elapsed() >= ms(20) && app.component::<Plan>(agent).is_some()
    );
}

#[test]
fn a_host_apps_frames_drive_the_simulation() {
    let (clock, log) = (FakeClock::default(), Log::pair().0);
    let writer = log.clone();
    let build = move || {
        let mut app = sim();
        app.add_job(log_times(&writer).every(ms(10)));
        app
    };
    let mut host = App::new();
    host.add_plugins(HostPlugin::new(build).wall_clock(clock.clone()));
    let mut frame = |span, is_paused| {
        host.world_mut().non_send_mut::<Hosted>().is_paused = is_paused;
        clock.advance(span);
        host.update();
        host.world().non_send::<Hosted>().sim.now().as_millis()
    };
    let times =
        [frame(ms(0), false), frame(ms(16), false), frame(ms(99), true), frame(ms(17), false)];
    assert_eq!((times, log.take()), ([0, 16, 16, 33], vec![10, 20, 30]));
    assert_eq!(frame(hours(1), false), 283);
}
