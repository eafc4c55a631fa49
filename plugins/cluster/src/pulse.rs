//! Telling a node that is busy from one that is gone.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tickwright_engine::{ErrorKind, SimError, ms};

use crate::{Log, SimResult, Via};

/// How often a node shows that it lives, and how often one that waits for it looks.
pub(crate) const BEAT: Duration = ms(250);

/// A node's note, as JSON.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Beat {
    count: u64,
    /// The windows before this have its batch in the log.
    window: u64,
    /// Whether it has seen the run end, and needs the log no more.
    pub has_left: bool,
}

impl Beat {
    pub fn read(log: &mut dyn Log, node: u16) -> SimResult<Option<Self>> {
        Ok(log.get(&note(node))?.and_then(|text| serde_json::from_slice(&text).ok()))
    }

    fn write(self, log: &mut dyn Log, node: u16) -> SimResult {
        log.put(&note(node), &serde_json::to_vec(&self).expect("plain data"))
    }
}

fn note(node: u16) -> String {
    format!("pulse-{node}")
}

/// A thread that rewrites its node's note until this is dropped.
pub(crate) struct Pulse {
    node: u16,
    window: Arc<AtomicU64>,
    is_alive: mpsc::Sender<Infallible>,
    thread: JoinHandle<()>,
}

impl Pulse {
    pub fn start(mut log: Box<dyn Log>, node: u16) -> Self {
        let (window, (is_alive, life)) = (Arc::<AtomicU64>::default(), mpsc::channel());
        let reached = window.clone();
        let thread = std::thread::spawn(move || {
            for count in 0.. {
                // If the log stays out of reach, the node finds that out for itself.
                let beat = Beat { count, window: reached.load(Relaxed), has_left: false };
                let _ = beat.write(&mut *log, node);
                if life.recv_timeout(BEAT) == Err(RecvTimeoutError::Disconnected) {
                    break;
                }
            }
        });
        Self { node, window, is_alive, thread }
    }

    pub fn note_appended(&self, window: u64) {
        self.window.store(window + 1, Relaxed);
    }

    pub fn leave(self, log: &mut dyn Log) -> SimResult {
        drop(self.is_alive);
        // So that no late beat replaces this one.
        let _ = self.thread.join();
        Beat { count: 0, window: self.window.load(Relaxed), has_left: true }.write(log, self.node)
    }
}

/// A watch on a node that something is waiting for.
pub(crate) struct Vigil {
    node: u16,
    last: Option<Beat>,
    /// Counted in looks, so that a pause of this process or of the server is not held against it.
    silence: Duration,
}

impl Vigil {
    pub fn new(node: u16) -> Self {
        Self { node, last: None, silence: Duration::ZERO }
    }

    /// To be called after each [`BEAT`] of waiting, for the node's batch of a window if one is
    /// given.
    pub fn look(&mut self, log: &mut dyn Log, via: &Via, window: Option<u64>) -> SimResult {
        let (node, beat) = (self.node, Beat::read(log, self.node)?);
        let lost = window.filter(|&window| beat.is_some_and(|beat| beat.window > window));
        let has_changed = std::mem::replace(&mut self.last, beat) != beat;
        let is_well = lost.is_none() && (has_changed || beat.is_some_and(|beat| beat.has_left));
        self.silence = if is_well { Duration::ZERO } else { self.silence + BEAT };
        if self.silence < via.timeout {
            if self.silence == Via::LONG_WAIT {
                via.tell(format_args!("waiting for node {node}, for up to {:?}", via.timeout));
            }
            return Ok(());
        }
        let fault = if beat.is_some() { "has been silent for" } else { "has not joined in" };
        Err(match lost {
            Some(window) => {
                let cause = format!("{via} has lost node {node}'s batch of window {window}");
                SimError::new(ErrorKind::Unreachable, cause)
                    .help("delete the run, and start it again")
            }
            None => {
                let cause = format!("node {node} {fault} {:?}", via.timeout);
                SimError::new(ErrorKind::Unreachable, cause).help(
                    "start it, and then this again: the run goes on from where it stands. A \
                     longer timeout gives it more time",
                )
            }
        })
    }
}
