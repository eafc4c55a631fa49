//! A full disk, a closed pipe, a panic and a NaN each end in a clear error, and spoil no output.

use std::path::Path;
use std::process::Command;

use tickwright::environments::warehouse_floor;
use tickwright::prelude::*;
use tickwright::record::Recording;
use tickwright::scenario::Failure;

use crate::cli::{assert_exit, command, stdout};
use crate::support::*;

/// No file can grow past about 40 kB.
fn on_a_full_disk(line: &str, folder: &Path) -> Command {
    let mut shell = Command::new("sh");
    let script = format!("trap '' XFSZ; ulimit -f 80; exec \"$0\" {line}");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_tickwright")]).current_dir(folder);
    shell
}

#[test]
fn a_full_disk_leaves_the_last_runs_file_and_no_other() {
    for (scenario, option) in [
        ("multirate", "--report"),
        ("multirate", "--trace"),
        ("timers --set agents=3000", "--save"),
        #[cfg(feature = "mcap")]
        ("patrol --set robots=1", "--mcap"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        stdout(command(&format!("run multirate --for 1ms {option} old")).current_dir(&folder));
        let before = std::fs::read(folder.path().join("old")).unwrap();
        let line = format!("run {scenario} --for 3s {option} old");
        assert_exit(&mut on_a_full_disk(&line, folder.path()), 1, &["cannot write old", "room"]);
        assert!(std::fs::read(folder.path().join("old")).unwrap() == before, "{option}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 1, "{option}");
    }
}

#[test]
fn a_full_disk_leaves_a_growing_file_whole_as_far_as_it_goes() {
    let folder = tempfile::tempdir().unwrap();
    let fill = |options: &str| {
        let line = format!("run beachball --set pairs=1 --for 20s --every 1ms {options}");
        assert_exit(&mut on_a_full_disk(&line, folder.path()), 1, &["cannot write"]);
    };
    fill("--csv a.csv");
    let rows = std::fs::read_to_string(folder.path().join("a.csv")).unwrap();
    let catches = rows.lines().count() - 2;
    assert!(rows.ends_with(&format!("\n{},{catches}\n", catches as f64 / 1e3)), "{catches}");

    fill("--record a.journal");
    let replay = command("replay a.journal").current_dir(&folder).output().unwrap();
    assert!(
        replay.status.success() && String::from_utf8_lossy(&replay.stderr).contains("cut short")
    );

    #[cfg(feature = "sqlite")]
    {
        fill("--db a.sqlite");
        let log = rusqlite::Connection::open(folder.path().join("a.sqlite")).unwrap();
        assert_eq!(
            log.query_row("PRAGMA integrity_check", [], |row| row.get(0)),
            Ok("ok".to_owned())
        );
    }
}

#[test]
fn a_closed_pipe_is_an_error_and_the_files_are_still_written() {
    let folder = tempfile::tempdir().unwrap();
    for line in
        ["list", "run cartpole --for 1s --save a.snapshot", "sweep multirate --for 1s --out a.csv"]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let mut run = command(line);
        assert_exit(
            run.current_dir(&folder).stdout(closed),
            1,
            &["cannot write the result", "pipe"],
        );
    }
    assert_eq!(Recording::read_snapshot(&folder.path().join("a.snapshot")).unwrap().end(), secs(1));
    assert_eq!(std::fs::read_to_string(folder.path().join("a.csv")).unwrap().lines().count(), 2);
}

fn doomed(params: &mut Params) -> Result<Model, BadInput> {
    let fault: String = params.get("fault", "panic", "`panic`, `body` or `lidar`")?;
    Ok(Model::new(secs(1), move |app| {
        let panics = fault == "panic";
        let spoil = move |time: JobTime, mut pose: Single<&mut Pose>| {
            assert!(!panics || time.now() < ms(500), "out of luck");
            pose.position.x = if time.now() < ms(500) { 1.0 } else { f64::NAN };
        };
        app.add_plugins(SpacePlugin::default()).add_job(spoil.every(ms(100)).named("spoil"));
        let floor = InEnvironment(app.spawn_environment(Map::new(warehouse_floor(1))));
        let agent =
            app.spawn_agent((floor, Pose::new(1.0, 1.0, 0.0), Lidar::new(8, 5.0).every(hz(10))));
        if fault == "body" {
            app.agent_mut(agent).unwrap().insert(Body { radius: 0.2 });
        }
        Ok(())
    }))
}

#[test]
fn a_panic_or_a_nan_pose_names_its_cause_and_keeps_the_output_so_far() {
    for (fault, parts) in [
        ("panic", ["at 500ms", "job `spoil` panicked", "out of luck"]),
        ("body", ["at 520ms", "agent 0:1", "NaN"]),
        ("lidar", ["at 600ms", "agent 0:1", "NaN"]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["a.csv", "a.journal", "a.html"].map(|name| folder.path().join(name));
        let [csv, journal, report] = paths.each_ref().map(|path| path.to_str().unwrap());
        let setting = format!("fault={fault}");
        let args = [
            "-", "run", "doomed", "--set", &setting, "--csv", csv, "--record", journal, "--report",
            report,
        ];
        let outcome =
            tickwright::cli::execute(&[Scenario::new("doomed", "", doomed)], args, &mut Vec::new());
        assert_error(outcome.clone(), &parts);
        let Err(Failure::Run(error)) = outcome else { panic!("it is no bad input") };
        assert!(std::fs::read_to_string(csv).unwrap().contains("\n0.49\n") && paths[2].exists());
        assert_eq!(Recording::read_journal(&paths[1]).unwrap().failed_at, error.time());
    }
}
