//! What the tests share.

use std::fmt::Debug;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex};

use proptest::test_runner::{Config, RngSeed};
use tickwright::prelude::*;

pub fn sim() -> App {
    sim_with(SimPlugin::default())
}

pub fn sim_on(threads: usize) -> App {
    sim_with(SimPlugin::default().threads(threads))
}

pub fn sim_with(plugin: SimPlugin) -> App {
    let mut app = App::new();
    app.add_plugins(plugin);
    app
}

/// A list that jobs can add to without conflicting over it.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Log<T> {
    /// Two handles on a new list: one to keep, and one to move into a job.
    pub fn pair() -> (Self, Self) {
        let log = Self(Arc::default());
        (log.clone(), log)
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().unwrap())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// Holds a compute until a job or a test opens it.
#[derive(Clone, Default)]
pub struct Latch(Arc<(Mutex<bool>, Condvar)>);

impl Latch {
    pub fn open(&self) {
        *self.0.0.lock().unwrap() = true;
        self.0.1.notify_all();
    }

    /// Panics instead of hanging the tests.
    pub fn wait(&self) {
        let (is_open, changed) = &*self.0;
        let wait = changed.wait_timeout_while(is_open.lock().unwrap(), secs(30), |open| !*open);
        assert!(*wait.unwrap().0, "nothing opened the latch");
    }
}

/// Waits for another thread to bring something about.
pub fn eventually(is_so: impl Fn() -> bool) {
    let began = std::time::Instant::now();
    while !is_so() {
        assert!(began.elapsed() < secs(30), "it never happened");
        std::thread::sleep(ms(1));
    }
}

/// Asserts that the result is an error whose text has each of these parts.
#[track_caller]
pub fn assert_error<T: Debug, E: ToString>(result: Result<T, E>, parts: &[&str]) {
    let text = result.map_err(|error| error.to_string()).expect_err("an error was expected");
    for part in parts {
        assert!(text.contains(part), "`{part}` is missing from:\n{text}");
    }
}

/// Finds a program that a test needs. Without it, the test is to return: see [`skip`].
pub fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    // Debian keeps servers outside a user's path.
    let folders = std::env::split_paths(&path).chain([PathBuf::from("/usr/sbin")]);
    let found = folders.map(|folder| folder.join(name)).find(|path| path.is_file());
    if found.is_none() {
        skip(name);
    }
    found
}

/// Says that this test is skipped for want of something. Under `./test`, it fails instead.
pub fn skip(missing: &str) {
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    assert!(std::env::var_os("TICKWRIGHT_TEST_ALL").is_none(), "{test} needs {missing}");
    // The harness hides what `eprintln` writes.
    let _ = writeln!(std::io::stderr(), "skipped: {test} needs {missing}, which ./test installs");
}

/// Property tests are seeded, and leave no files.
pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// A job that logs the millisecond of each firing.
pub fn log_times(log: &Log<u64>) -> impl Fn(JobTime) + Send + Sync + use<> {
    let log = log.clone();
    move |time: JobTime| log.push(time.now().as_millis())
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ping(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pong(pub u64);

#[derive(Component)]
pub struct Catcher;

pub fn return_pings(mut inbox: Inbox<Ping, With<Catcher>>, mut outbox: Outbox<Pong>) {
    for ping in inbox.read() {
        outbox.reply(&ping, Pong(ping.0));
    }
}

/// Adds a job that logs the millisecond and the number of each ping.
pub fn log_pings(app: &mut App) -> Log<(u64, u64)> {
    let (log, writer) = Log::pair();
    let read = move |time: JobTime, mut inbox: Inbox<Ping>| {
        inbox.read().for_each(|ping| writer.push((time.now().as_millis(), ping.0)));
    };
    app.add_job(read.on_mail::<Ping>().named("log_pings"));
    log
}

/// Adds a job that logs when runs of the task with result `O` end in this way.
pub fn log_endings<O: tickwright::TaskResult>(app: &mut App, ending: Ending) -> Log<u64> {
    let (log, writer) = Log::pair();
    let read = move |time: JobTime, mut inbox: Inbox<TaskEnd<O>>| {
        inbox
            .read()
            .filter(|end| end.ending == ending)
            .for_each(|_| writer.push(time.now().as_millis()));
    };
    let name = format!("log {ending:?} {}", std::any::type_name::<O>());
    app.add_job(read.on_mail::<TaskEnd<O>>().named(name));
    log
}
