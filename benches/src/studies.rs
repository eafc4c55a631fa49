//! The cost of recording a run, and of resuming one.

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

/// `warehouse` with a journal and without, and resumed early and late.
pub fn workloads() -> Vec<Workload> {
    let recorded = vec![
        Contender::new("recorded", || warehouse(true)),
        Contender::new("not recorded", || warehouse(false)),
    ];
    let resumed = vec![
        Contender::new("saved at 200 s", || resume(secs(200))),
        Contender::new("saved at 10 s", || resume(secs(10))),
    ];
    vec![
        Workload { name: "a recorded second of warehouse", target: "0.95×", contenders: recorded },
        Workload { name: "resuming warehouse, saved at 200 s", target: "", contenders: resumed },
    ]
}
