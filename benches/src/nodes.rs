//! What nodes gain, and what a window costs over each log.
//!
//! The nodes are threads of this process, each with its own connection to the log.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;
use tickwright::cluster::{Cluster, Nodes, Via};
use tickwright::prelude::*;

use crate::{Contender, Timing, Workload, model_of};

/// About 400 events a window, of 25 µs each.
const HEAVY: &str = "phold sites=2 work=20000";

#[derive(Clone, Copy)]
enum Log {
    /// No nodes: the plain run, on this many threads.
    None(usize),
    Memory,
    Sqlite,
    Nats,
}

/// A NATS server on loopback, for as long as this lives.
struct Server {
    process: Child,
    port: u16,
}

impl Server {
    fn start(folder: &TempDir) -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr()).ok()?.port();
        let mut command = Command::new("nats-server");
        command.args(["-a", "127.0.0.1", "-p", &port.to_string(), "-js", "-sd"]).arg(folder.path());
        let server = Self { process: command.stderr(Stdio::null()).spawn().ok()?, port };
        let is_up = |_| {
            std::thread::sleep(ms(10));
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        };
        (0..500).any(is_up).then_some(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Times a run whose lookahead is 1 ms, and in which something is due in every window.
fn windows(model: &Model, count: u64, nodes: u16, log: Log) -> Timing {
    let (model, folder) =
        (model.clone().lasting(ms(count)), tempfile::tempdir().expect("a folder"));
    let server = matches!(log, Log::Nats).then(|| Server::start(&folder).expect("a server"));
    let via = |place: String| Cluster::new(place.parse::<Via>().expect("a place"), "run", nodes);
    let cluster = match (log, &server) {
        (Log::None(threads), _) => {
            let simulation = model.build(SimPlugin::default().threads(threads));
            let run = |it: &mut Simulation| _ = it.run_for(ms(count)).expect("it runs");
            return Timing::of(simulation.expect("it builds"), run, |_| count);
        }
        (_, Some(server)) => via(format!("nats://127.0.0.1:{}", server.port)),
        (Log::Sqlite, _) => via(format!("sqlite:{}", folder.path().join("log").display())),
        _ => Cluster::threads(nodes),
    };
    let nodes = model.start_on(&cluster, SimPlugin::default().threads(1)).expect("it builds");
    let run = |nodes: &mut Option<Nodes>| {
        nodes.take().expect("it runs once").run().expect("it runs");
    };
    Timing::of(Some(nodes), run, |_| count)
}

/// Each row's unit is a window.
pub fn workloads() -> Vec<Workload> {
    let on = |name, line: &'static str, count, nodes, log| {
        Contender::new(name, move || windows(&model_of(line), count, nodes, log))
    };
    let gain = |name, target, nodes, log| {
        let plain = on("one node on one thread", HEAVY, 100, 1, Log::None(1));
        Workload { name, target, contenders: vec![on("shared", HEAVY, 100, nodes, log), plain] }
    };
    let cost = |name, line, count, nodes, log| Workload {
        name,
        target: "",
        contenders: vec![on("nodes", line, count, nodes, log)],
    };
    let (quiet, busy) = ("beachball sites=2 pairs=1", "beachball sites=2 pairs=1000");
    let (crowd, horde) = ("beachball sites=10 pairs=5", "beachball sites=100 pairs=50");
    let mut rows = vec![
        gain("window of 10 ms, 1 node on 2 threads", "", 1, Log::None(2)),
        gain("window of 10 ms, 2 nodes, memory", "1.7×", 2, Log::Memory),
        gain("window of 10 ms, 2 nodes, SQLite", "1.5×", 2, Log::Sqlite),
        gain("window of 10 ms, 2 nodes, NATS", "1.5×", 2, Log::Nats),
        cost("window of 1 message, 2 nodes, memory", quiet, 50_000, 2, Log::Memory),
        cost("window of 1 message, 2 nodes, SQLite", quiet, 3000, 2, Log::Sqlite),
        cost("window of 1 message, 2 nodes, NATS", quiet, 3000, 2, Log::Nats),
        cost("window of 1000 messages, 2 nodes, memory", busy, 500, 2, Log::Memory),
        cost("window of 1000 messages, 2 nodes, SQLite", busy, 500, 2, Log::Sqlite),
        cost("window of 1000 messages, 2 nodes, NATS", busy, 500, 2, Log::Nats),
        cost("window of 5 messages, 10 nodes, memory", crowd, 5000, 10, Log::Memory),
        cost("window of 5 messages, 10 nodes, SQLite", crowd, 500, 10, Log::Sqlite),
        cost("window of 5 messages, 10 nodes, NATS", crowd, 500, 10, Log::Nats),
        cost("window of 50 messages, 100 nodes, memory", horde, 200, 100, Log::Memory),
        cost("window of 50 messages, 100 nodes, NATS", horde, 40, 100, Log::Nats),
    ];
    if Command::new("nats-server").arg("-v").output().is_err() {
        eprintln!("the rows for NATS are left out, since nats-server is not on the path");
        rows.retain(|row| !row.name.ends_with("NATS"));
    }
    rows
}
