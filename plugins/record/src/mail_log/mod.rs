//! Every message as a row of a SQLite file.
//!
//! The simulation's thread only copies each message into a batch. A thread of the log's own turns
//! batches into rows.

mod database;

use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use bevy_app::App;
use parking_lot::{Condvar, Mutex, MutexGuard};
use tickwright_engine::{
    Address, AgentId, Envelope, ErrorKind, Fate, Observation, SimApp, SimError, SimTime, Watcher,
};

use self::database::Database;

/// How far a reader of the live file may lag behind the run.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);
/// A batch of this size is written at once, and the run waits until the writer has taken it.
const FULL_BATCH_BYTES: usize = 8 << 20;

/// Logs every message to a SQLite file that others can query while the run goes on.
///
/// ```
/// # use {bevy_app::App, tickwright_engine::*, tickwright_record::MailLog};
/// # let path = std::env::temp_dir().join(format!("mail-{}.sqlite", std::process::id()));
/// let (log, mut app) = (MailLog::default(), App::new());
/// app.add_plugins(SimPlugin::default()).add_watcher(log.watcher());
/// // Set the model up, and only then replace the last run's file.
/// let log = log.open(&path)?;
/// app.run_for(secs(1))?;
/// log.close([&mut app])?;
/// # std::fs::remove_file(path).unwrap();
/// # Ok::<(), SimError>(())
/// ```
#[derive(Default)]
pub struct MailLog(Arc<Shared>);

/// Feeds one site's mail to a [`MailLog`].
#[derive(Clone)]
pub struct MailWatcher(Arc<Shared>);

/// A [`MailLog`] that is being written. Dropping it closes the file, but hides any error.
pub struct OpenMailLog {
    shared: Arc<Shared>,
    writer: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    batch: Batch,
    has_writer: bool,
    is_closed: bool,
    failure: Option<SimError>,
}

#[derive(Default)]
struct Batch {
    entries: Vec<Entry>,
    /// Each message's type and body, one after another.
    text: Vec<u8>,
}

enum Entry {
    Spawned(AgentId, SimTime),
    Despawned(AgentId, SimTime),
    Named(Address, String),
    Mail { envelope: Envelope, recipient: Address, fate: Fate, kind_len: usize, body_len: usize },
}

impl Batch {
    fn is_full(&self) -> bool {
        size_of_val(&*self.entries) + self.text.len() >= FULL_BATCH_BYTES
    }
}

impl MailLog {
    /// A watcher to add to each site, before anything is sent.
    pub fn watcher(&self) -> MailWatcher {
        MailWatcher(self.0.clone())
    }

    /// Starts writing. It replaces an earlier mail log at that path, and refuses any other file.
    pub fn open(self, path: &Path) -> Result<OpenMailLog, SimError> {
        let (database, shared) = (Database::create(path)?, self.0.clone());
        shared.state.lock().has_writer = true;
        let writer = std::thread::spawn(move || shared.write_batches(database));
        Ok(OpenMailLog { shared: self.0, writer: Some(writer) })
    }
}

impl Shared {
    fn write_batches(&self, mut database: Database) {
        let (mut batch, mut state) = (Batch::default(), self.state.lock());
        while state.has_writer {
            let is_idle = |state: &mut State| !state.batch.is_full() && !state.is_closed;
            self.changed.wait_while_for(&mut state, is_idle, COMMIT_INTERVAL);
            std::mem::swap(&mut state.batch, &mut batch);
            let is_last = state.is_closed;
            self.changed.notify_all();
            state.failure = MutexGuard::unlocked(&mut state, || database.write(&mut batch)).err();
            state.has_writer = state.failure.is_none() && !is_last;
        }
        self.changed.notify_all();
    }
}

impl Watcher for MailWatcher {
    fn observe(&mut self, now: SimTime, observation: &Observation) -> Result<(), SimError> {
        if matches!(observation, Observation::Fired(_) | Observation::Task { .. }) {
            return Ok(());
        }
        let mut state = self.0.state.lock();
        if state.is_closed || state.failure.is_some() {
            return state.failure.clone().map_or(Ok(()), Err);
        }
        let Batch { entries, text } = &mut state.batch;
        entries.push(match *observation {
            Observation::Spawned(agent) => Entry::Spawned(agent, now),
            Observation::Despawned(agent) => Entry::Despawned(agent, now),
            Observation::Named { address, name } => Entry::Named(address, name.to_owned()),
            Observation::Mail { kind, envelope, recipient, fate, body } => {
                text.extend(kind.as_bytes());
                let body_start = text.len();
                if let Err(fault) = serde_json::to_writer(&mut *text, body) {
                    text.truncate(body_start - kind.len());
                    let cause = format!("`{kind}` cannot be logged as JSON: {fault}");
                    return Err(SimError::new(ErrorKind::Output, cause)
                        .help("give its maps text or numbers as keys, or run without the log"));
                }
                let (kind_len, body_len) = (kind.len(), text.len() - body_start);
                Entry::Mail { envelope: *envelope, recipient, fate, kind_len, body_len }
            }
            _ => return Ok(()),
        });
        while state.has_writer && state.batch.is_full() {
            self.0.changed.notify_all();
            self.0.changed.wait(&mut state);
        }
        Ok(())
    }
}

impl OpenMailLog {
    /// Adds the mail that is still in flight at these sites, and finishes the file.
    pub fn close<'a>(
        mut self,
        sites: impl IntoIterator<Item = &'a mut App>,
    ) -> Result<(), SimError> {
        let shown = sites.into_iter().try_for_each(App::remove_watchers::<MailWatcher>);
        self.finish();
        self.shared.state.lock().failure.clone().map_or(shown, Err)
    }

    fn finish(&mut self) {
        self.shared.state.lock().is_closed = true;
        self.shared.changed.notify_all();
        if let Some(Err(panic)) = self.writer.take().map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Drop for OpenMailLog {
    fn drop(&mut self) {
        self.finish();
    }
}
