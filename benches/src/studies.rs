//! The cost of recording a run, of resuming one, and of its outputs.

use tickwright::prelude::*;
use tickwright::record::Recording;

use crate::{Contender, Timing, Workload, model_of};

fn start() -> (Run, tempfile::TempDir) {
    let run = Run::start(&model_of("warehouse"), SimPlugin::default().threads(1));
    (run.expect("it builds"), tempfile::tempdir().expect("a temporary folder"))
}

fn warehouse(is_recorded: bool) -> Timing {
    const SECONDS: u64 = 120;
    let (run, folder) = start();
    let work = |run: &mut Run| {
        if is_recorded {
            run.record(&folder.path().join("run.journal")).expect("it opens");
        }
        run.run_for(secs(SECONDS)).expect("it runs");
        run.stop_recording().expect("it closes");
    };
    Timing::of(run, work, |_| SECONDS)
}

fn resume(saved_at: Duration) -> Timing {
    let (mut run, folder) = start();
    let file = folder.path().join("run.snapshot");
    run.run_for(saved_at).expect("it runs");
    run.save(&file).expect("it saves");
    let resume = |run: &mut Option<Run>| {
        let snapshot = Recording::read_snapshot(&file).expect("a snapshot");
        *run = Run::resume(&model_of("warehouse"), SimPlugin::default(), &snapshot).ok();
    };
    Timing::of(None, resume, |run| run.map(|_| 1).expect("it resumes"))
}

/// A whole command, with a file for this option if there is one.
fn command(option: Option<&str>) -> Timing {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let file = folder.path().join("output");
    let output = option.into_iter().flat_map(|it| [it, file.to_str().expect("a UTF-8 path")]);
    let args = ["tickwright", "run", "warehouse", "--threads", "1"].into_iter().chain(output);
    let scenarios = tickwright::scenarios::built_in();
    let run = |out: &mut Vec<u8>| tickwright::cli::execute(&scenarios, args, out).expect("it runs");
    Timing::of(Vec::new(), run, |_| 1)
}

/// `warehouse` with a journal and without, resumed early and late, and with each output.
pub fn workloads() -> Vec<Workload> {
    let recorded = vec![
        Contender::new("recorded", || warehouse(true)),
        Contender::new("not recorded", || warehouse(false)),
    ];
    let resumed = vec![
        Contender::new("saved at 200 s", || resume(secs(200))),
        Contender::new("saved at 10 s", || resume(secs(10))),
    ];
    let with_output = |name, option| {
        let with = Contender::new("with it", move || command(Some(option)));
        Workload {
            name,
            target: "",
            contenders: vec![with, Contender::new("without", || command(None))],
        }
    };
    vec![
        Workload { name: "a recorded second of warehouse", target: "0.95×", contenders: recorded },
        Workload { name: "resuming warehouse, saved at 200 s", target: "", contenders: resumed },
        with_output("`run warehouse --report`", "--report"),
        with_output("`run warehouse --mcap`", "--mcap"),
        with_output("`run warehouse --trace`", "--trace"),
    ]
}
