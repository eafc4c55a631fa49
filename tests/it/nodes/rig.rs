//! Servers and processes for the tests, which end when they are dropped.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::Value;
use tempfile::TempDir;
use tickwright::cluster::{Cluster, Log, Via};
use tickwright::prelude::*;
use tickwright::{Summary, scenario::Failure};

use crate::cli::command;
use crate::support::*;

/// Small, with mail between all of four sites, and for the last with tasks and requests too.
pub const SCENARIOS: [(&str, u64); 3] = [
    ("beachball --set sites=4 pairs=20", 100),
    ("phold --set sites=4 agents=40", 100),
    ("warehouse --set sites=4 robots=2", 2000),
];

/// A process, with its output in files.
pub struct Process {
    child: Child,
    folder: TempDir,
}

impl Process {
    /// Starts the command line, without any NATS settings of whoever runs the tests.
    pub fn start(line: &str) -> Self {
        Self::start_with(line, &[])
    }

    pub fn start_with(line: &str, variables: &[(&str, &str)]) -> Self {
        let mut command = command(line);
        for name in ["USER", "PASSWORD", "TOKEN", "CA", "CERT", "KEY"] {
            command.env_remove(format!("NATS_{name}"));
        }
        Self::of(command.envs(variables.iter().copied()))
    }

    pub fn of(command: &mut Command) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let file = |name| File::create(folder.path().join(name)).unwrap();
        Self { child: command.stdout(file("out")).stderr(file("err")).spawn().unwrap(), folder }
    }

    pub fn messages(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("err")).unwrap()
    }

    /// Waits for it to exit with this code and these parts in its messages. Returns its output.
    #[track_caller]
    pub fn ends(&mut self, code: i32, parts: &[&str]) -> String {
        let began = std::time::Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(began.elapsed() < mins(2), "it never ended:\n{}", self.messages());
            std::thread::sleep(ms(2));
        }
        let messages = self.messages();
        assert_eq!(self.child.wait().unwrap().code(), Some(code), "{messages}");
        assert_error(Err::<(), _>(messages), parts);
        std::fs::read_to_string(self.folder.path().join("out")).unwrap()
    }

    /// The result that it prints with `--json`, without the wall times.
    #[track_caller]
    pub fn result(&mut self) -> Value {
        let mut result: Value = serde_json::from_str(&self.ends(0, &[])).unwrap();
        result.as_object_mut().unwrap().retain(|key, _| key != "wall_s" && key != "setup_s");
        result
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("a process has said:\n{}", self.messages());
        }
    }
}

pub fn plain_result(scenario: &str, millis: u64) -> Value {
    Process::start(&format!("run {scenario} --for {millis}ms --json")).result()
}

/// A NATS server on loopback.
pub struct Server {
    process: Option<Process>,
    program: PathBuf,
    pub port: u16,
    folder: TempDir,
}

impl Server {
    /// `None`, and the test is to return, if there is no such program. `settings` are lines of its
    /// configuration file.
    pub fn start(settings: &str) -> Option<Self> {
        let (program, folder) = (program("nats-server")?, tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("settings"), settings).unwrap();
        let mut server = Self { process: None, program, port: free_port(), folder };
        server.restart();
        Some(server)
    }

    pub fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut command = Command::new(&self.program);
        command.args(["-a", "127.0.0.1", "-p", &self.port.to_string(), "-js", "-sd"]);
        command.arg(self.store()).arg("-c").arg(self.folder.path().join("settings"));
        self.process = Some(Process::of(&mut command));
        eventually(|| TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }
}

/// Below the ports that the system hands out, so that it stays free while its server is down.
pub fn free_port() -> u16 {
    static TRIED: AtomicU32 = AtomicU32::new(0);
    let next = || 20_000 + (std::process::id() * 100 + TRIED.fetch_add(1, Relaxed)) % 12_000;
    let mut ports = std::iter::repeat_with(|| next() as u16);
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

pub fn sqlite_in(folder: &Path) -> String {
    format!("sqlite:{}", folder.join("log.sqlite").display())
}

/// Makes a test of each of these functions for each log that processes can share.
macro_rules! over_shared_logs {
    ($($test:ident),*) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                let folder = tempfile::tempdir().unwrap();
                super::$test(&$crate::nodes::rig::sqlite_in(folder.path()));
            })*
        }
        mod nats {
            $(#[test]
            fn $test() {
                // A small limit, so that many batches and checkpoints pass it.
                let Some(server) = $crate::nodes::rig::Server::start("max_payload: 4096") else { return };
                super::$test(&server.url());
            })*
        }
    };
}
pub(super) use over_shared_logs;

pub fn run_on(model: &Model, cluster: &Cluster) -> Result<(Stopped, Summary), Failure> {
    Ok(model.start_on(cluster, SimPlugin::default())?.run()?)
}

pub fn phold(settings: &str, duration: Duration) -> Model {
    tickwright::scenarios::phold::SCENARIO.model(settings.split(' ')).unwrap().lasting(duration)
}

/// Is shown a node and a window before each batch is appended, and can refuse it.
type Spy = dyn Fn(u16, u64) -> Result<(), SimError> + Send + Sync;

/// The logs of `via`, with a spy.
pub fn spied_on(
    via: &Via,
    spy: impl Fn(u16, u64) -> Result<(), SimError> + Send + Sync + 'static,
) -> Via {
    let (via, spy) = (via.clone(), Arc::new(spy));
    Via::custom("a log with a spy", move |run| Ok(Box::new(Spied(via.open(run)?, spy.clone()))))
        .timeout(mins(25))
}

struct Spied(Box<dyn Log>, Arc<Spy>);

type Found = Result<Option<Vec<u8>>, SimError>;

impl Log for Spied {
    fn append(&mut self, node: u16, window: u64, batch: &[u8]) -> Result<(), SimError> {
        self.1(node, window).and_then(|()| self.0.append(node, window, batch))
    }
    fn create(&mut self, setup: &[u8]) -> Result<Vec<u8>, SimError> {
        self.0.create(setup)
    }
    fn read(&mut self, node: u16, window: u64, wait: Duration) -> Found {
        // So that the nodes of a test that plans many failures learn of each at once. The
        // timeout is counted in these waits, and is longer to match.
        self.0.read(node, window, wait.min(ms(10)))
    }
    fn grant(&mut self, grant: &[u8]) -> Result<(), SimError> {
        self.0.grant(grant)
    }
    fn next_grant(&mut self, wait: Duration) -> Found {
        self.0.next_grant(wait)
    }
    fn trim(&mut self, window: u64) -> Result<(), SimError> {
        self.0.trim(window)
    }
    fn put(&mut self, name: &str, note: &[u8]) -> Result<(), SimError> {
        self.0.put(name, note)
    }
    fn get(&mut self, name: &str) -> Found {
        self.0.get(name)
    }
    fn delete(&mut self) -> Result<(), SimError> {
        self.0.delete()
    }
}
