use std::collections::BTreeMap;

use serde_json::Value;

use super::{HOSTILE, run_drones};
use crate::cli::{assert_exit, command, result};

fn trace_events(path: &std::path::Path) -> Vec<Value> {
    let mut trace: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    serde_json::from_value(trace["traceEvents"].take()).unwrap()
}

#[test]
fn a_trace_has_each_run_from_trigger_to_commit_on_virtual_time() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    run_drones("--for 220ms --trace", &path).unwrap();
    let events = trace_events(&path);
    let named = |name: &'static str| events.iter().filter(move |it| it["args"]["name"] == name);
    let drone = &named("</script><b> (0:1)").next().expect(HOSTILE)["pid"];
    let track = &named("plan").find(|it| it["pid"] == *drone).unwrap()["tid"];
    let slices = events.iter().filter(|it| it["tid"] == *track && it["ph"] == "X");
    let slices: Vec<_> =
        slices.map(|it| format!("{} {} {}", it["name"], it["ts"], it["dur"])).collect();
    let expected = [
        r#""committed" 100000.0 40000.0"#,
        r#""waiting" 100000.0 10000.0"#,
        r#""unfinished" 200000.0 20000.0"#,
        r#""waiting" 200000.0 10000.0"#,
    ];
    assert_eq!(slices, expected);
    assert_eq!(events.iter().filter(|it| it["name"] == "climb").count(), 22);
}

#[test]
fn a_trace_counts_as_the_run_does_and_its_slices_never_cross() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    for line in
        ["cartpole --set latency=35ms --for 1s", "beachball --set pairs=3 sites=2 --for 9ms"]
    {
        let result = result(command(&format!("run {line} --trace")).arg(&path));
        let events = trace_events(&path);
        let count = |key: &str, value: &str| events.iter().filter(|it| it[key] == value).count();
        assert_eq!(result["counts"]["firings"], count("ph", "i"));
        assert_eq!(result["counts"]["tasks"], count("name", "committed"));
        assert_eq!(
            (&result["mail"]["sent"], count("ph", "b")),
            (&count("ph", "e").into(), count("ph", "e"))
        );
        let mut ends = BTreeMap::new();
        for slice in events.iter().filter(|it| it["ph"] == "X") {
            let [start, span] = ["ts", "dur"].map(|key| slice[key].as_f64().unwrap());
            assert!(
                ends.insert(slice["tid"].as_u64(), start + span).is_none_or(|end| end <= start)
            );
        }
    }
}

#[cfg(feature = "mcap")]
#[test]
fn pythons_reader_finds_every_pose_scan_path_and_the_map_in_an_mcap_file() {
    let Some(python) = crate::support::program("python3") else { return };
    let python = || std::process::Command::new(&python);
    if !python().args(["-c", "import mcap_protobuf"]).output().unwrap().status.success() {
        return crate::support::skip("Python's mcap-protobuf-support");
    }
    let folder = tempfile::tempdir().unwrap();
    let read = |line: &str| -> Value {
        let path = folder.path().join("run.mcap");
        result(command(line).arg("--mcap").arg(&path));
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/views/read_mcap.py");
        serde_json::from_str(&crate::cli::stdout(python().arg(script).arg(path))).unwrap()
    };
    let tenths = |from: u64| Value::from_iter((from..=20).map(|tenth| tenth * 100_000_000));

    let patrol = read("run patrol --set robots=3 beams=90 --for 2s");
    assert_eq!(patrol.as_object().unwrap().len(), 1 + 3 * 2);
    let [map, pose, scan] =
        ["0/map", "2/pose", "2/scan"].map(|it| &patrol[format!("/site_0/agent_{it}")]);
    assert_eq!([&map["schema"], &pose["schema"]], ["foxglove.Grid", "foxglove.PoseInFrame"]);
    assert_eq!(
        (&map["times"], &pose["times"], &scan["times"]),
        (&vec![0].into(), &tenths(0), &tenths(1))
    );
    assert_eq!(scan["last"]["ranges"].as_array().unwrap().len(), 90);
    assert_eq!(scan["last"]["pose"], pose["last"]["pose"]);
    let sweep =
        scan["last"]["endAngle"].as_f64().unwrap() - scan["last"]["startAngle"].as_f64().unwrap();
    assert!((sweep.to_degrees() - 356.0).abs() < 1e-9);

    let warehouse = read("run warehouse --set robots=1 --for 2s");
    let path = &warehouse["/site_0/agent_2/paths"];
    assert_eq!(path["schema"], "foxglove.PosesInFrame");
    assert!(path["last"]["poses"].as_array().unwrap().len() >= 2);
}

#[cfg(all(feature = "mcap", feature = "serve", feature = "sqlite"))]
#[test]
fn the_digest_is_the_same_with_every_output_on() {
    let outputs = "--report a.html --mcap a.mcap --trace a.json --csv a.csv --db a.sqlite \
                   --record a.journal --serve 0 --speed 1e9 --json";
    for line in [
        "warehouse --set robots=3 people=2 sites=2 link_loss=0.2 --for 5s",
        "cartpole --for 1s",
        "wolfsheep --for 20s",
        "phold --set agents=20 sites=2 --for 200ms",
    ] {
        let folder = tempfile::tempdir().unwrap();
        let watched =
            command(&format!("run {line} {outputs}")).current_dir(&folder).output().unwrap();
        let watched: Value = serde_json::from_slice(&watched.stdout).unwrap();
        let plain = result(&mut command(&format!("run {line}")));
        ["digest", "counts", "metrics"]
            .iter()
            .for_each(|key| assert_eq!(watched[key], plain[key], "{line}"));
    }
}

#[test]
fn an_unwritable_view_is_refused_before_the_run_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    // Were it to start, this run would take a year.
    let run = "run multirate --for 1year --speed 1 --csv a.csv";
    for line in [
        format!("{run} --trace a.json --report missing/a"),
        format!("{run} --report a.html --trace missing/a"),
        #[cfg(feature = "mcap")]
        format!("{run} --trace a.json --mcap missing/a"),
        "sweep multirate --for 1year --out a.csv --report missing/a".to_owned(),
    ] {
        assert_exit(command(&line).current_dir(&folder), 2, &["cannot write missing/a"]);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{line}");
    }
    assert_exit(&mut command(&format!("{run} --report a.csv")), 2, &["named twice"]);
}
