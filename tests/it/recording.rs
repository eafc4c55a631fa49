use std::path::Path;

use proptest::prelude::*;
use tickwright::prelude::*;
use tickwright::record::Recording;
use tickwright::{ErrorKind, JournalEntry};

use crate::cli::{assert_exit, command, result, stdout};
use crate::support::*;
use crate::tasks::{Plan, planner};

/// Logs each commit and each input. `nap` is how long a compute takes on this host.
fn host_bound(latency: Latency, nap: Duration, log: &Log<(SimTime, u64)>) -> Model {
    let log = log.clone();
    Model::new(ms(150), move |app| {
        let (commits, inputs) = (log.clone(), log.clone());
        let commit = move |In(done): In<Finished<Plan>>, time: JobTime, mut commands: Commands| {
            commits.push((time.now(), done.started.as_nanos()));
            commands.entity(done.entity).insert(Plan(time.now().as_nanos()));
        };
        let hear = move |time: JobTime, mut inbox: Inbox<Ping>| {
            inbox.read().for_each(|it| inputs.push((time.now(), it.0)))
        };
        let task = planner(move |_| std::thread::sleep(nap)).asap().takes(latency.clone());
        app.add_task(task.deadline(ms(40)).commit_with(commit)).add_job(hear.on_mail::<Ping>());
        app.register::<Plan>().all_state_is_registered().spawn_agent(());
        Ok(())
    })
}

#[test]
fn a_paced_run_with_input_and_the_hosts_latencies_replays_on_any_host() {
    let folder = tempfile::tempdir().unwrap();
    let (journal, snapshot, log) =
        (folder.path().join("journal"), folder.path().join("snapshot"), Log::pair().0);
    for latency in [Latency::Live, Latency::Measured { factor: 2.0 }] {
        let model = |nap| host_bound(latency.clone(), nap, &log);
        let mut run =
            Run::start(&model(ms(3)), SimPlugin::default().paced(Pace::speed(1.0))).unwrap();
        run.record(&journal).unwrap();
        let control = run.simulation_mut().control();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for ping in 0..5 {
                    control.send(Address::EVERYONE, Ping(ping)).unwrap();
                    std::thread::sleep(ms(7));
                }
            });
            run.run_for(ms(100)).unwrap();
        });
        run.run_for(ms(50)).unwrap();
        run.stop_recording().unwrap();
        run.save(&snapshot).unwrap();
        let (events, digest) = (log.take(), run.summary().unwrap().digest);

        let recording = Recording::read_journal(&journal).unwrap();
        let inputs =
            recording.journal.iter().filter(|it| matches!(it, JournalEntry::Input { .. })).count();
        assert!(inputs == 5 && recording.journal.len() > 5 && recording.milestones.len() > 100);
        for (nap, threads) in [(ms(0), 1), (ms(8), 2)] {
            let mut replay =
                Run::replay(&model(nap), SimPlugin::default().threads(threads), &recording)
                    .unwrap();
            assert_eq!((log.take(), replay.summary().unwrap().digest), (events.clone(), digest));
        }
        let direct = Recording::read_snapshot(&snapshot).unwrap();
        for snapshot in [Recording { image: None, ..direct.clone() }, direct] {
            let mut resumed =
                Run::resume(&model(ms(0)), SimPlugin::default().paced(Pace::speed(1.0)), &snapshot)
                    .unwrap();
            assert_eq!(resumed.summary().unwrap().digest, digest);
            assert_eq!(resumed.run_for(ms(5)).unwrap(), Stopped::AtEnd);
            log.take();
        }
    }
}

#[test]
fn a_replay_that_diverges_says_when_and_one_of_a_failed_run_fails_alike() {
    #[derive(Resource, Serialize, Deserialize)]
    struct Fuel(u64);
    let model = |leak_at: u64| {
        Model::new(secs(1), move |app| {
            let burn = move |time: JobTime, mut fuel: ResMut<Fuel>| -> Result {
                fuel.0 =
                    fuel.0.checked_sub(1 + u64::from(time.now() == ms(leak_at))).ok_or("dry")?;
                Ok(())
            };
            Ok(_ = app.insert_resource(Fuel(554)).register::<Fuel>().add_job(burn.every(ms(1))))
        })
    };
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    let mut run = Run::start(&model(0), SimPlugin::default()).unwrap();
    run.record(&path).unwrap();
    assert_error(run.run_for(secs(1)), &["at 555ms", "dry"]);
    let replay = |leak_at| {
        Run::replay(&model(leak_at), SimPlugin::default(), &Recording::read_journal(&path).unwrap())
            .map(drop)
    };
    assert_error(replay(0), &["at 555ms", "dry"]);
    assert_error(replay(123), &["diverges", "between 120ms and 130ms"]);
}

#[test]
fn a_journal_and_a_snapshot_carry_their_map() {
    let folder = tempfile::tempdir().unwrap();
    let in_folder = |line: &str| {
        let mut command = command(line);
        command.current_dir(folder.path());
        command
    };
    let map = folder.path().join("room.map");
    std::fs::write(
        &map,
        format!("type octile\nheight 8\nwidth 8\nmap\n{}", "........\n..@@....\n".repeat(4)),
    )
    .unwrap();
    let line = "run warehouse --set map=room.map robots=2 lidar_noise=0.01 --seed 4";
    let whole = result(&mut in_folder(&format!("{line} --for 8s")));
    let half =
        result(&mut in_folder(&format!("{line} --for 4s --record a.journal --save a.snapshot")));
    std::fs::remove_file(map).unwrap();

    let replayed = result(&mut in_folder("replay a.journal --csv metrics.csv --every 1500ms"));
    let resumed = result(&mut in_folder("resume a.snapshot --for 4s --seed 4 --record b.journal"));
    let forked = result(&mut in_folder(
        "resume a.snapshot --for 4s --seed 5 --record c.journal --save a.snapshot",
    ));
    for key in ["digest", "metrics", "counts", "seed", "virtual_ns"] {
        assert_eq!([&replayed[key], &resumed[key]], [&half[key], &whole[key]], "{key}");
        assert_eq!(result(&mut in_folder("replay c.journal"))[key], forked[key], "{key}");
    }
    assert_ne!(forked["digest"], whole["digest"]);
    let csv = std::fs::read_to_string(folder.path().join("metrics.csv")).unwrap();
    let times: Vec<_> = csv.lines().map(|line| line.split(',').next().unwrap()).collect();
    assert_eq!(times, ["time_s", "0", "1.5", "3", "4"]);
    assert!(
        csv.contains("plan_age_ms") && csv.contains(&half["metrics"]["plan_age_ms"].to_string())
    );
}

#[test]
fn diff_names_the_first_time_agent_and_component_with_both_values() {
    let folder = tempfile::tempdir().unwrap();
    let record = |name: &str, options: &str| {
        stdout(command(&format!("run cartpole {options} --record")).arg(folder.path().join(name)));
        folder.path().join(name)
    };
    let plain = record("plain", "--for 9s --set period=5s gains=0,0,0,0");
    let same = record("same", "--for 9s --set period=5s gains=0,0,0,0 --threads 1 --every 7ms");
    assert!(stdout(command("diff").args([&plain, &same])).contains("the same"));

    let differences = [
        (
            "--for 2s --set period=700ms",
            "--for 2s --set period=700ms gains=1,2,3,4",
            "at 710ms, `Force` of agent 0:0 differs\n  first:  ",
        ),
        ("--for 1s", "--for 2s", "the same up to 1s"),
    ];
    for (first, second, report) in differences {
        let output = command("diff")
            .args([record("first", first), record("second", second)])
            .output()
            .unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.code() == Some(1) && text.contains(report), "{text}");
    }
    assert_exit(
        command("diff Cargo.toml").arg(&plain),
        2,
        &["Cargo.toml", "not a Tickwright journal"],
    );
}

const JOURNAL: &str = "tests/fixtures/cartpole-v1.journal";
const SNAPSHOT: &str = "tests/fixtures/cartpole-v1.snapshot";

#[test]
fn stored_files_of_version_1_still_work() {
    let straight = |span: &str| {
        result(command("run cartpole --set latency=50ms --for").arg(span))["digest"].clone()
    };
    assert_eq!(result(command("replay").arg(JOURNAL))["digest"], straight("1s"));
    assert_eq!(result(command("resume --for 1s").arg(SNAPSHOT))["digest"], straight("2s"));
    let snapshot = Recording::read_snapshot(Path::new(SNAPSHOT)).unwrap();
    let model = Scenario::recall(&tickwright::scenarios::built_in(), &snapshot.setup).unwrap();
    assert_eq!(
        model.build(SimPlugin::default()).unwrap().restore(&snapshot.image.unwrap()),
        Ok(())
    );
}

#[test]
fn a_foreign_newer_or_cut_file_is_named_for_what_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (path, whole) = (folder.path().join("file"), std::fs::read(JOURNAL).unwrap());
    assert_exit(command("replay").arg(SNAPSHOT), 2, &["is a snapshot, not a journal"]);
    assert_exit(command("resume").arg(JOURNAL), 2, &["is a journal, not a snapshot"]);
    assert_exit(command("replay").arg(&path), 2, &["cannot read"]);
    std::fs::write(&path, [&whole[..8], &[2], &whole[9..]].concat()).unwrap();
    assert_exit(command("replay").arg(&path), 2, &["version 2", "later"]);

    std::fs::write(&path, &whole[..whole.len() - 100]).unwrap();
    let output = command("replay --json").arg(&path).output().unwrap();
    assert!(
        output.status.success()
            && String::from_utf8(output.stdout).unwrap().contains(":900000000,")
    );
    assert!(
        String::from_utf8(output.stderr).unwrap().contains("cut short, and is whole up to 900ms")
    );
}

proptest! {
    #![proptest_config(cases(400))]

    #[test]
    fn a_damaged_or_truncated_file_is_never_taken_for_whole(place: proptest::sample::Index, flip in 1..=255_u8) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        for (fixture, read) in [(JOURNAL, Recording::read_journal as fn(&Path) -> _), (SNAPSHOT, Recording::read_snapshot)] {
            let (mut bytes, whole) = (std::fs::read(fixture).unwrap(), read(Path::new(fixture)).unwrap());
            let place = place.index(bytes.len());
            std::fs::write(&path, &bytes[..place]).unwrap();
            match read(&path) {
                Ok(part) => prop_assert!(fixture == JOURNAL && part.is_cut_short && whole.milestones.starts_with(&part.milestones)),
                Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Input),
            }
            bytes[place] ^= flip;
            std::fs::write(&path, bytes).unwrap();
            prop_assert_eq!(read(&path).map_err(|error| error.kind()), Err(ErrorKind::Input));
        }
    }
}

#[test]
fn a_kill_during_a_save_leaves_the_previous_snapshot_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("snapshot");
    stdout(command("run cartpole --for 1s --save").arg(&path));
    let is_saving = || {
        std::fs::read_dir(folder.path())
            .unwrap()
            .flatten()
            .any(|it| it.path() != path && it.metadata().is_ok_and(|file| file.len() > 0))
    };
    let mut child = command("run timers --for 1ms --save")
        .arg(&path)
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    while !is_saving() && child.try_wait().unwrap().is_none() {}
    child.kill().and_then(|()| child.wait()).unwrap();
    // If the kill came too late, the new snapshot is the one that must be whole.
    let expected = if is_saving() { "cartpole" } else { "timers" };
    assert_eq!(Recording::read_snapshot(&path).unwrap().setup.scenario, expected);
}

#[test]
fn an_image_that_cannot_be_restored_is_told_of_and_costs_a_replay() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.snapshot");
    stdout(command("run cartpole --for 1s --save").arg(&path));
    let snapshot =
        Recording { image: Some(vec![7; 9]), ..Recording::read_snapshot(&path).unwrap() };
    snapshot.write_snapshot(&path).unwrap();

    let model = tickwright::scenarios::cartpole::SCENARIO.model([]).unwrap();
    let resumed = Run::resume(&model, SimPlugin::default(), &snapshot);
    assert_error(resumed.map(drop), &["image cannot be restored", "`Run::replay`"]);
    let output = command("resume --for 1s --json").arg(&path).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("resuming by replay, since"));
    let resumed: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(resumed["digest"], result(&mut command("run cartpole --for 2s"))["digest"]);
}
