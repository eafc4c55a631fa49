//! `check` on models with planted faults, and `sweep`.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tickwright::prelude::*;

use crate::cli::{assert_exit, command, result, stdout};
use crate::support::*;

#[derive(Component, Serialize, Deserialize)]
struct Heading(u64);

/// A model whose second agent's heading is sound until 730 ms, and from then on comes from `fault`.
fn planted(fault: fn() -> u64) -> Result<Model, BadInput> {
    Ok(Model::new(secs(1), move |app| {
        let steer = move |time: JobTime, mut robot: Single<&mut Heading, With<Catcher>>| {
            robot.0 = if time.now() < ms(730) { robot.0 + 1 } else { fault() };
        };
        app.register::<Heading>()
            .add_job(steer.every(ms(1)).named("steer"))
            .spawn_agent(Heading(0));
        Ok(_ = app.spawn_agent((Heading(0), Catcher)))
    }))
}

fn thread_bound(_: &mut Params) -> Result<Model, BadInput> {
    Ok(Model::new(ms(50), |app| {
        let is_worker =
            || std::thread::current().name().is_some_and(|name| name.starts_with("tickwright"));
        let task = Task::new(
            |_: &AgentId| (),
            move |(), run| {
                run.count(1);
                Heading(is_worker().into())
            },
        );
        app.register::<Heading>().add_task(task.asap().takes(Latency::counted(ms(1), ms(1))));
        Ok(_ = app.spawn_agent(()))
    }))
}

fn false_friends(_: &mut Params) -> Result<Model, BadInput> {
    fn add_one(mut heading: Single<&mut Heading>) {
        heading.0 += 1;
    }
    fn double(mut heading: Single<&mut Heading>) {
        heading.0 *= 2;
    }
    Ok(Model::new(ms(10), |app| {
        app.add_job(add_one.every(ms(1))).add_job(double.every(ms(1)).commutes_with(add_one));
        Ok(_ = app.register::<Heading>().spawn_agent(Heading(1)))
    }))
}

/// Its second site is set up from what the first has left behind.
fn smuggler(_: &mut Params) -> Result<Model, BadInput> {
    thread_local!(static LEFT: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });
    let build = |app: &mut App| {
        if app.site() == SiteId(0) {
            LEFT.set(7);
        }
        Ok(_ = app.register::<Heading>().spawn_agent(Heading(LEFT.get())))
    };
    Ok(Model::new(ms(10), build).sites(2, ms(1)))
}

/// Runs a command on scenarios of the test's own. Returns its output, and its error if any.
fn own(line: &str) -> (String, Option<String>) {
    static RUNS: AtomicU64 = AtomicU64::new(0);
    let scenarios = [
        Scenario::new("sound", "", |_| planted(|| 7)),
        Scenario::new("generator", "", |_| planted(|| RandomState::new().hash_one(0))),
        Scenario::new("hash_order", "", |_| {
            planted(|| {
                (0..100)
                    .collect::<HashSet<u64>>()
                    .iter()
                    .fold(0, |sum, it| sum.wrapping_mul(31) ^ it)
            })
        }),
        Scenario::new("clock", "", |_| {
            planted(|| std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64)
        }),
        Scenario::new("false_friends", "", false_friends),
        Scenario::new("smuggler", "", smuggler),
        Scenario::new("threads", "", thread_bound),
        Scenario::new("undeclared", "", |_| Ok(crate::snapshots::secretive_model(true, false))),
        Scenario::new("scripted", "", |_| Ok(crate::snapshots::secretive_model(true, true))),
        Scenario::new("honest", "", |_| Ok(crate::snapshots::secretive_model(false, true))),
        Scenario::new("fragile", "", |params| {
            let name: String = params.get("name", "", "")?;
            Ok(Model::new(ms(1), move |app| {
                assert!(name != "panics");
                let fails = name == "fails";
                app.add_job(
                    (move || -> Result { if fails { Err("=cmd()".into()) } else { Ok(()) } })
                        .every(ms(1)),
                );
                Ok(_ = app
                    .add_metric("name", || Metric::Gauge(-1.5))
                    .add_metric("run", || Metric::Counter(RUNS.fetch_add(1, Relaxed))))
            }))
        }),
    ];
    let mut out = Vec::new();
    let outcome =
        tickwright::cli::execute(&scenarios, ["own"].into_iter().chain(line.split(' ')), &mut out);
    (String::from_utf8(out).unwrap(), outcome.err().map(|failure| failure.to_string()))
}

#[test]
fn check_points_at_each_planted_fault() {
    let from_the_host =
        ["when run again", "at 730ms, `Heading` of agent 0:1", "written by: steer", "wall clock"];
    let faults = [
        ("generator", &from_the_host[..]),
        ("hash_order", &from_the_host),
        ("clock", &from_the_host),
        (
            "threads",
            &["ok      when run again", "FAILED  on 2 threads", "written by: Heading", "a compute"],
        ),
        (
            "undeclared",
            &[
                "ok      on 8 threads",
                "FAILED  through a snapshot",
                "`Chronicle`",
                "whisper",
                "`Local`",
            ],
        ),
        ("false_friends", &["FAILED  with commuting jobs swapped", "at 1ms", "add_one, double"]),
        ("smuggler", &["FAILED  on 2 nodes", "the digest", "other than mail"]),
        ("scripted", &["not all registered", "has a script"]),
    ];
    for (scenario, parts) in faults {
        let (out, error) = own(&format!("check {scenario}"));
        assert_error(error.map_or(Ok(()), |error| Err(out + &error)), parts);
    }
    assert_eq!([own("check sound").1, own("check honest").1], [None, None]);
    assert_eq!(
        stdout(&mut command("check phold --set agents=20 sites=2 --for 100ms"))
            .matches("ok")
            .count(),
        8
    );
}

const SWEEP: &str =
    "sweep phold --vary agents=5,10,20 --seeds 10 --set lookahead=2ms --for 200ms --out";

fn lines(path: &Path) -> Vec<String> {
    std::fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn a_sweep_has_the_same_rows_on_any_workers_and_each_is_a_run() {
    let folder = tempfile::tempdir().unwrap();
    let (one, eight) = (folder.path().join("one.csv"), folder.path().join("eight.csv"));
    let summary = stdout(command(SWEEP).arg(&one).args(["--threads", "1"]));
    assert_eq!(stdout(command(SWEEP).arg(&eight).args(["--threads", "8"])), summary);
    let rows = lines(&one);
    assert_eq!((rows.len(), &*rows[0], &rows), (31, "agents,seed,digest,events", &lines(&eight)));

    let alone =
        result(&mut command("run phold --set agents=10 lookahead=2ms --for 200ms --seed 7"));
    assert_eq!(
        rows[18],
        format!("10,7,{},{}", alone["digest"].as_str().unwrap(), alone["metrics"]["events"])
    );

    let events: Vec<f64> =
        rows[1..=10].iter().map(|row| row.rsplit(',').next().unwrap().parse().unwrap()).collect();
    let mean = events.iter().sum::<f64>() / 10.0;
    let interval =
        2.262 * (events.iter().map(|it| (it - mean) * (it - mean)).sum::<f64>() / 90.0).sqrt();
    let shown: Vec<f64> = summary
        .lines()
        .nth(1)
        .unwrap()
        .split_whitespace()
        .filter_map(|it| it.parse().ok())
        .collect();
    assert!(
        shown[..3] == [5.0, 10.0, mean] && (shown[3] / interval - 1.0).abs() < 2e-3,
        "{summary}"
    );
}

#[test]
fn a_sweep_resumes_after_a_crash_and_refuses_another_sweeps_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    stdout(command(SWEEP).arg(&path));
    let whole = lines(&path);

    // A row that is kept and not run again keeps its mark. The last line was cut off.
    let marked = format!("{}000", whole[5]);
    let kept = [
        "\u{feff}".to_owned() + &whole[0],
        whole[20].clone(),
        marked.clone(),
        whole[9][..40].to_owned(),
    ];
    std::fs::write(&path, kept.join("\r\n")).unwrap();
    let output = command(SWEEP).arg(&path).output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("2 of 30 runs are already"));
    assert_eq!(lines(&path), [&whole[..5], &[marked], &whole[6..]].concat());

    for (from, to, fault) in [
        ("2ms", "3ms", "lookahead is 2ms"),
        ("200ms", "1s", "--for is 200ms"),
        ("--seeds 10", "--seeds 9", "a row for"),
    ] {
        assert_exit(command(&SWEEP.replace(from, to)).arg(&path), 2, &["different sweep", fault]);
    }
    assert_exit(command(SWEEP).arg("Cargo.toml"), 2, &["different sweep"]);
    assert!(
        command(&SWEEP.replace("5,10,20", "5,7,10,20"))
            .arg(&path)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(lines(&path).len(), 41);
}

#[test]
fn a_sweep_tells_its_rows_by_what_each_combination_was_made_from() {
    let folder = tempfile::tempdir().unwrap();
    let sweep = |line: &str| {
        let mut command = command(&format!("sweep {line} --for 1s"));
        command.current_dir(&folder);
        command
    };
    let is_taken_up = |line: &str| sweep(line).output().unwrap().status.success();
    // The default of `wants` is 3 for one size, and 8 for the other.
    assert!(is_taken_up("schelling --out a.csv --vary size=small,large"));
    assert!(is_taken_up("schelling --out a.csv --vary size=large,small"));
    let other = "schelling --out a.csv --vary size=small,large --set wants=3";
    assert_exit(&mut sweep(other), 2, &["size=large had other parameters"]);
    assert_exit(&mut sweep("schelling --out a.csv"), 2, &["different sweep", "varies"]);

    let draw = |corner: char| {
        let map = format!("type octile\nheight 3\nwidth 3\nmap\n{corner}..\n...\n...\n");
        std::fs::write(folder.path().join("floor.map"), map).unwrap();
    };
    let patrol = |vary| format!("patrol --out b.csv --set map=floor.map robots=1 --vary {vary}");
    draw('.');
    assert!(is_taken_up(&patrol("beams=8,9 range=5")));
    draw('@');
    assert_exit(&mut sweep(&patrol("range=5 beams=8,9")), 2, &["has changed"]);

    let path = folder.path().join("a.csv");
    std::fs::write(&path, std::fs::read_to_string(&path).unwrap().replace(',', ";")).unwrap();
    let again = "schelling --out a.csv --vary size=small,large";
    assert_exit(&mut sweep(again), 2, &["has no `size`", "commas"]);
}

#[test]
fn a_failed_run_is_a_row_with_its_error_and_text_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.csv");
    let line = format!("sweep fragile --vary name=fails;=SUM(1,2);panics --out {}", path.display());
    assert!(own(&line).1.unwrap().contains("2 of 3 runs failed"));
    let rows = lines(&path);
    assert_eq!(rows[0], "name,seed,digest,metric_name,run,error");
    assert!(rows[1].starts_with("fails,0,,,,at 1ms") && rows[3].ends_with("panicked"), "{rows:?}");
    assert!(rows[2].starts_with("\"'=SUM(1,2)\",0,") && rows[2].ends_with(",-1.5,0,"), "{rows:?}");
    own(&line);
    assert_eq!(lines(&path), rows);
}

#[test]
fn a_wrong_sweep_is_refused_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    for (options, part) in [
        ("--vary agents=5,x", "cannot be `x`"),
        ("--vary agent=5", "did you mean `agents`"),
        ("--vary agents", "KEY=A,B,C"),
        ("--vary agents=5,5", "repeated"),
        ("--vary agents=5 agents=6", "varied twice"),
        ("--seeds 2000000", "more than"),
    ] {
        assert_exit(
            command(&format!("sweep phold {options} --out")).arg(folder.path().join("out.csv")),
            2,
            &[part],
        );
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}
