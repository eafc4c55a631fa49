//! Wherever a run stops, what it has recorded replays.

use tickwright::prelude::*;
use tickwright::record::Recording;
use tickwright::{Control, ErrorKind, FakeClock};

use crate::cli::command;
use crate::support::*;
use crate::tasks::{Plan, planner};

/// The last site's compute at 10 ms stops the run, through the handle that it finds in `controls`.
fn stopping_itself(sites: usize, latency: Duration, controls: &Log<Control>) -> Model {
    let controls = controls.clone();
    let build = move |app: &mut App| {
        let controls = controls.clone();
        let task = planner(move |_| {
            controls.take().iter().for_each(Control::stop);
            // So that the simulation is waiting for it.
            std::thread::sleep(ms(20));
        });
        if usize::from(app.site().0) == sites - 1 {
            // With a counted latency, the first run is left to a worker.
            let latency = Latency::counted(latency, ms(1));
            app.add_task(task.every(ms(10)).takes(latency)).spawn_agent(());
        }
        Ok(_ = app.register::<Plan>())
    };
    Model::new(ms(40), build).sites(sites, ms(8))
}

#[test]
fn a_stop_during_a_compute_cuts_no_tick_or_window_in_two() {
    for (sites, latency) in [(1, ms(0)), (1, ms(2)), (2, ms(0)), (2, ms(2))] {
        let controls = Log::pair().0;
        let model = stopping_itself(sites, latency, &controls);
        let mut run = Run::start(&model, SimPlugin::default().threads(2)).unwrap();
        controls.push(run.simulation_mut().control());
        assert_eq!(run.run_for(ms(40)).unwrap(), Stopped::Interrupted);
        let mut replay = Run::replay(&model, SimPlugin::default(), &run.recording().unwrap());
        let digest = replay.as_mut().unwrap().summary().unwrap().digest;
        assert_eq!(digest, run.summary().unwrap().digest, "{sites} {latency:?}");
    }
}

#[test]
fn a_stop_before_the_first_tick_replays_to_before_it() {
    for sites in ["sites=1", "sites=2"] {
        let model = tickwright::scenarios::warehouse::SCENARIO.model([sites, "robots=1"]).unwrap();
        let mut run = Run::start(&model, SimPlugin::default()).unwrap();
        run.simulation_mut().control().stop();
        assert_eq!(run.run_for(secs(1)).unwrap(), Stopped::Interrupted);
        let replay = Run::replay(&model, SimPlugin::default(), &run.recording().unwrap());
        assert_eq!(replay.unwrap().summary().unwrap().counts.firings, 0);
    }
}

#[test]
fn a_journal_goes_on_after_an_error_that_the_run_survives() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), FakeClock::default());
    let (path, stumbling) = (folder.path().join("journal"), clock.clone());
    let model = Model::new(secs(1), move |app| {
        let clock = stumbling.clone();
        Ok(_ = app.add_job((move || clock.advance(ms(50))).every(ms(10)).named("slow")))
    });
    let pace = Pace::speed(1.0).when_late(WhenLate::Fail(ms(1)));
    let mut run = Run::start(&model, SimPlugin::default().paced(pace).wall_clock(clock)).unwrap();
    run.record(&path).unwrap();
    let failure = run.run_for(secs(1)).unwrap_err();
    assert!(
        matches!(failure, tickwright::scenario::Failure::Run(it) if it.kind() == ErrorKind::Late)
    );
    run.simulation_mut().control().set_pace(None);
    run.run_for(secs(1)).unwrap();
    run.stop_recording().unwrap();
    let journal = Recording::read_journal(&path).unwrap();
    assert_eq!((journal.end(), journal.failed_at), (run.simulation_mut().now(), None));
}

#[test]
fn diff_and_replay_tell_of_a_recorded_failure() {
    let folder = tempfile::tempdir().unwrap();
    let model = tickwright::scenarios::cartpole::SCENARIO.model([]).unwrap();
    let start = Run::start(&model, SimPlugin::default()).unwrap().recording().unwrap();
    for (name, time) in [("early", ms(200)), ("late", ms(700))] {
        let journal = start.begin_journal(&folder.path().join(name)).unwrap();
        journal.close(&[], Some(time.into())).unwrap();
    }
    for (line, code, part) in [
        ("diff early late", 1, "up to 200ms, where only one of them fails"),
        ("diff late late", 0, "the same, up to their end at 700ms"),
        ("replay early", 0, "the recorded run failed at 200ms"),
    ] {
        let output = command(line).current_dir(&folder).output().unwrap();
        assert_error(
            Err::<(), _>(String::from_utf8([output.stdout, output.stderr].concat()).unwrap()),
            &[part],
        );
        assert_eq!(output.status.code(), Some(code));
    }
}
