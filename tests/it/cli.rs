use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

pub fn command(line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tickwright"));
    command.args(line.split_whitespace().map(|word| word.replace('␣', " ")));
    command
}

#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success() && stderr.is_empty(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
pub fn result(command: &mut Command) -> Value {
    serde_json::from_str(&stdout(command.arg("--json"))).unwrap()
}

#[track_caller]
pub fn assert_exit(command: &mut Command, code: i32, parts: &[&str]) {
    let output = command.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(code), 0), "{message}");
    parts
        .iter()
        .for_each(|part| assert!(message.contains(part), "`{part}` is missing from:\n{message}"));
}

#[test]
fn list_shows_scenarios_and_their_parameters() {
    for scenario in tickwright::scenarios::built_in() {
        assert!(stdout(&mut command("list")).contains(scenario.about()));
        assert!(stdout(command("list").arg(scenario.name())).contains("default"));
    }
    let listed = stdout(&mut command("list cartpole"));
    assert!(
        listed.contains("30s") && listed.contains("1,2.3,32,8.2") && listed.contains("duration")
    );
}

#[test]
fn run_prints_one_json_object_or_a_summary() {
    let line = "run beachball --set pairs=2 latency=10ms --for 1s --seed 5 --threads 2";
    let result = result(&mut command(line));
    assert_eq!((&result["scenario"], &result["seed"]), (&json!("beachball"), &json!(5)));
    assert_eq!(result["virtual_ns"], 1_000_000_000);
    assert_eq!(result["counts"], json!({"firings": 100, "messages": 200, "tasks": 0}));
    assert_eq!(result["metrics"], json!({"catches": 200}));
    assert!(result["setup_s"].as_f64() > Some(0.0) && result["wall_s"].as_f64() > Some(0.0));

    let summary = stdout(&mut command(line));
    assert!(
        summary.contains("catches  200") && summary.contains(result["digest"].as_str().unwrap())
    );
}

#[test]
fn values_read_as_people_type_them() {
    for (line, fired) in [
        ("multirate --set periods=250us --for 1.5s", 6000),
        ("multirate --set periods=1s --for 2␣min", 120),
        ("MultiRate --set Periods␣=␣30␣Hz,␣50MS --set copies=1_0 --for 1s", 500),
    ] {
        assert_eq!(
            result(&mut command(&format!("run {line}")))["metrics"]["fired"],
            fired,
            "{line}"
        );
    }
}

#[test]
fn bad_input_exits_with_2_and_names_the_cause() {
    for (line, parts) in [
        ("run cartpol", &["no scenario `cartpol`", "did you mean `cartpole`"][..]),
        ("list xyz", &["no scenario `xyz`", "choose from"]),
        ("run cartpole --set latncy=1ms", &["`latncy`", "did you mean `latency`"]),
        ("run cartpole --set latency=10", &["`latency`", "add a unit"]),
        ("run cartpole --set latency=-1ms", &["`latency`", "50ms"]),
        ("run cartpole --set latency", &["KEY=VALUE"]),
        ("run cartpole --set gains=1,2", &["`gains`", "4 values"]),
        ("run cartpole --set gains=1,2,nan,4", &["`nan`", "finite"]),
        ("run cartpole --set period=0ms", &["`period`", "above zero"]),
        ("run multirate --set periods=1e10Hz", &["faster than the tick"]),
        ("run timers --set agents=99999999999", &["`agents`", "from 1 to 10000000"]),
        ("run beachball --set latency=0s", &["`latency`", "from 1ns"]),
        ("run cartpole --for 10", &["add a unit"]),
        ("run cartpole --for 600years", &["584 years"]),
        ("run cartpole --threads 0", &["--threads"]),
        ("run cartpole --speed 0", &["above zero"]),
        ("run missing.toml", &["missing.toml"]),
    ] {
        assert_exit(&mut command(line), 2, parts);
    }
}

#[test]
fn a_failed_run_exits_with_1() {
    let line = "run cartpole --set latency=1h period=1ms gains=0,0,0,0 --speed 1e9 --when-late fail --tolerance 1ns";
    assert_exit(&mut command(line), 1, &["late"]);
}

#[test]
fn a_scenario_file_reads_the_same_however_it_was_saved() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("study.TOML");
    let text = "scenario = \"cartpole\"\nfor = \"1s\"\nseed = 3\n\n[set]\nlatency = \"50ms\"\ngains = [1, 2.3, 30, 8]\n";
    let typed =
        result(&mut command("run cartpole --for 1s --seed 3 --set latency=50ms gains=1,2.3,30,8"));
    for saved in
        [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n").replace(' ', "\t"))]
    {
        std::fs::write(&path, saved).unwrap();
        let read = result(command("run").arg(&path));
        assert_eq!((&read["digest"], &read["seed"]), (&typed["digest"], &json!(3)));
    }
    let overridden =
        result(command("run").arg(&path).args(["--set", "latency=10ms", "--for", "2s"]));
    assert_eq!(
        (&overridden["virtual_ns"], &overridden["counts"]["tasks"]),
        (&json!(2_000_000_000), &json!(199))
    );

    for (wrong, part) in [
        ("for = 10", "add a unit"),
        ("latency = \"1ms\"", "[set]"),
        ("for = 10s", "quote durations"),
    ] {
        std::fs::write(&path, format!("scenario = \"cartpole\"\n{wrong}")).unwrap();
        assert_exit(command("run").arg(&path), 2, &["study.TOML", part]);
    }
}

#[test]
fn a_paced_run_is_not_early_and_has_the_same_digest() {
    let paced = result(&mut command("run cartpole --for 200ms --speed 2"));
    assert_eq!(paced["digest"], result(&mut command("run cartpole --for 200ms"))["digest"]);
    assert!(paced["wall_s"].as_f64() >= Some(0.1) && paced["lateness_us"]["p99"].is_number());
}

/// Runs the command until it handles Ctrl-C, presses that, and returns what it printed.
#[cfg(target_os = "linux")]
pub fn interrupted(command: &mut Command) -> Value {
    const SIGINT_BIT: u64 = 1 << 1;
    let child =
        command.arg("--json").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    crate::support::eventually(|| {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let caught = status.lines().find_map(|line| line.strip_prefix("SigCgt:")).unwrap();
        u64::from_str_radix(caught.trim(), 16).unwrap() & SIGINT_BIT != 0
    });
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("interrupted at"));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_stops_at_the_end_of_a_tick_and_prints_the_result() {
    let result = interrupted(&mut command("run multirate --set periods=1ms,1ms --for 1year"));
    assert_eq!(result["stopped"], "interrupted");
    assert_eq!(
        result["metrics"]["fired"].as_u64(),
        result["virtual_ns"].as_u64().map(|it| it / 500_000)
    );
}
