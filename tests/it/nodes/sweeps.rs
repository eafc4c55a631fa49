//! Sweeps whose runs are done by workers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::TryStreamExt;
use tickwright::cluster::{Queue, Via};
use tickwright::prelude::*;

use super::rig::*;
use crate::support::*;

const SWEEP: &str = "sweep phold --vary agents=20,40,60 --seeds 8 --for 500ms --out";

fn rows_in(path: &Path) -> usize {
    std::fs::read_to_string(path).map_or(0, |text| text.lines().count().saturating_sub(1))
}

#[test]
fn a_sweep_has_the_local_rows_although_a_worker_the_server_and_itself_are_killed() {
    let Some(mut server) = Server::start("") else { return };
    let folder = tempfile::tempdir().unwrap();
    let [local, remote] = ["local.csv", "remote.csv"].map(|name| folder.path().join(name));
    let table = Process::start(&format!("{SWEEP} {}", local.display())).ends(0, &[]);

    let via = server.url();
    let sweep =
        |timeout| Process::start(&format!("{SWEEP} {} --via {via} {timeout}", remote.display()));
    sweep("--timeout 1s").ends(1, &["no worker has been at", "`worker`"]);
    let (mut first, mut doomed) =
        (sweep(""), Process::start(&format!("worker --via {via} --threads 2")));
    eventually(|| rows_in(&remote) >= 2);
    doomed.kill();
    first.kill();
    server.restart();

    let _worker = Process::start(&format!("worker --via {via} --threads 2"));
    assert_eq!(sweep("--timeout 3s").ends(0, &[]), table);
    assert_eq!(std::fs::read_to_string(remote).unwrap(), std::fs::read_to_string(local).unwrap());
}

#[test]
fn a_worker_needs_no_copy_of_a_map() {
    let Some(server) = Server::start("max_payload: 2048") else { return };
    let (folder, via) = (tempfile::tempdir().unwrap(), server.url());
    let rows = format!("{}\n", ".".repeat(60)).repeat(60);
    let map = format!("type octile\nheight 60\nwidth 60\nmap\n{rows}");
    std::fs::write(folder.path().join("floor.map"), map).unwrap();
    let _worker = Process::start(&format!("worker --via {via} --threads 1"));
    let sweep = |out: &str, options: &str| {
        let line = format!(
            "sweep warehouse --set map=floor.map --vary robots=1,2,9999 --for 200ms --out {out} {options}"
        );
        Process::of(crate::cli::command(&line).current_dir(&folder))
            .ends(1, &["1 of 3 runs failed"]);
        std::fs::read_to_string(folder.path().join(out)).unwrap()
    };
    assert_eq!(sweep("remote.csv", &format!("--via {via}")), sweep("local.csv", ""));
}

#[test]
fn a_dead_workers_run_is_redone_and_a_long_one_is_not() {
    let Some(server) = Server::start("") else { return };
    let via = server.url().parse::<Via>().unwrap();
    let queue = |via: &Via| Queue::open(via, "a program").unwrap();
    let mut sweep = queue(&via.clone().timeout(secs(2))).into_sweep("sweep").unwrap();
    (0..2).for_each(|_| sweep.add(b"job", b"map").unwrap());
    assert_eq!(Queue::open(&via, "another").unwrap().serve(|_| unreachable!()), Ok(false));

    let die = || while !queue(&via).serve(|_| panic!("the worker dies")).unwrap() {};
    assert!(catch_unwind(AssertUnwindSafe(die)).is_err());

    let (attempts, finished) = (Log::pair().0, AtomicU64::new(0));
    std::thread::scope(|scope| {
        for mut queue in [queue(&via), queue(&via)] {
            let (attempts, finished) = (&attempts, &finished);
            scope.spawn(move || {
                let began = std::time::Instant::now();
                while finished.load(Relaxed) == 0 && began.elapsed() < mins(1) {
                    let was_served = queue.serve(|run| {
                        attempts.push(run.failed_attempts);
                        std::thread::sleep(secs(3));
                        [run.job, run.attachment].concat()
                    });
                    finished.fetch_add(was_served.unwrap().into(), Relaxed);
                }
            });
        }
    });
    assert_eq!(attempts.take(), [1]);
    assert_eq!(sweep.next_result(), Ok(Some((sweep.key(b"job", b"map"), b"jobmap".to_vec()))));
    assert_eq!(sweep.next_result(), Ok(None));

    sweep.add(b"left over", b"map").and_then(|()| sweep.finish()).unwrap();
    let mut worker = queue(&via);
    while !worker.serve(|_| unreachable!("its sweep is gone")).unwrap() {}
}

#[test]
fn runs_that_the_server_has_lost_are_queued_again() {
    let Some(server) = Server::start("") else { return };
    let (folder, via) = (tempfile::tempdir().unwrap(), server.url());
    let out = folder.path().join("out.csv");
    let mut sweep =
        Process::start(&format!("sweep phold --for 1ms --out {} --via {via}", out.display()));

    let runtime = tokio::runtime::Runtime::new().unwrap();
    let jetstream = runtime
        .block_on(async { async_nats::jetstream::new(async_nats::connect(&via).await.unwrap()) });
    let purge = async || {
        let names: Vec<_> = jetstream.stream_names().try_collect().await.ok()?;
        let queue =
            jetstream.get_stream(names.iter().find(|it| it.contains("queue"))?).await.ok()?;
        (queue.cached_info().state.messages > 0).then_some(queue)?.purge().await.ok()
    };
    eventually(|| runtime.block_on(purge()).is_some());
    let _worker = Process::start(&format!("worker --via {via} --threads 1"));
    sweep.ends(0, &[]);
    assert_eq!(rows_in(&out), 1);
}
