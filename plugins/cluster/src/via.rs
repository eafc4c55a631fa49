use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use tickwright_engine::{ErrorKind, SimError, secs};

use crate::logs::memory::Memory;
#[cfg(feature = "nats")]
use crate::logs::nats::{NatsLog, Server};
#[cfg(feature = "sqlite")]
use crate::logs::sqlite::SqliteLog;
use crate::{Log, SimResult};

const MAX_NAME_LENGTH: usize = 64;

type Opener = dyn Fn(&str) -> SimResult<Box<dyn Log>> + Send + Sync;

/// Where the logs of runs are kept, and how long to wait for an answer.
///
/// | Text | Place |
/// | --- | --- |
/// | `sqlite:PATH` | a SQLite file, which the processes of one machine can share |
/// | `nats://HOST:PORT` | a NATS server with JetStream; `tls://` insists on TLS |
///
/// A server's credentials are `USER:PASSWORD@` or `TOKEN@` before the host, or else come from
/// `NATS_USER` and `NATS_PASSWORD`, or `NATS_TOKEN`. `NATS_CA` names a PEM file of the authorities
/// to trust, and `NATS_CERT` and `NATS_KEY` the client's certificate. None of them is ever shown.
#[derive(Clone)]
pub struct Via {
    label: String,
    pub(crate) place: Place,
    pub(crate) timeout: Duration,
    tell: fn(&str),
}

#[derive(Clone)]
pub(crate) enum Place {
    Custom(Arc<Opener>),
    #[cfg(feature = "sqlite")]
    Sqlite(std::path::PathBuf),
    #[cfg(feature = "nats")]
    Nats(Server),
}

impl Via {
    /// A wait that is this long is worth telling of.
    pub(crate) const LONG_WAIT: Duration = secs(3);

    /// This process's memory, for as long as a clone of this lives.
    pub fn memory() -> Self {
        let memory = Memory::default();
        Self::custom("memory", move |run| Ok(Box::new(memory.open(run))))
    }

    /// A place of your own, which errors call `label`. `open` takes a run's name.
    pub fn custom(
        label: &str,
        open: impl Fn(&str) -> Result<Box<dyn Log>, SimError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(label.to_owned(), Place::Custom(Arc::new(open)))
    }

    fn new(label: String, place: Place) -> Self {
        Self { label, place, timeout: secs(60), tell: |_| {} }
    }

    /// Sets how long a node or a server may be silent before that is an error. The default is a
    /// minute, and the least a second. A node that is only busy is not silent.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.max(secs(1)), ..self }
    }

    /// Has `tell` called with what a person would want to know: a long wait, or a recovery.
    pub fn telling(self, tell: fn(&str)) -> Self {
        Self { tell, ..self }
    }

    /// A new handle on the log of this run, which need not exist yet.
    pub fn open(&self, run: &str) -> Result<Box<dyn Log>, SimError> {
        check_name(run)?;
        match &self.place {
            Place::Custom(open) => open(run),
            #[cfg(feature = "sqlite")]
            Place::Sqlite(path) => Ok(Box::new(SqliteLog::open(path, run, self.timeout)?)),
            #[cfg(feature = "nats")]
            Place::Nats(_) => Ok(Box::new(NatsLog::open(self, run)?)),
        }
    }

    pub(crate) fn tell(&self, notice: impl fmt::Display) {
        (self.tell)(&notice.to_string());
    }
}

/// A name is part of NATS subjects, and of the names of a server's folders.
pub(crate) fn check_name(run: &str) -> SimResult {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_".contains(letter);
    if (1..=MAX_NAME_LENGTH).contains(&run.len()) && run.chars().all(is_plain) {
        return Ok(());
    }
    Err(SimError::new(ErrorKind::Input, format!("a run cannot be named `{run}`"))
        .help(format!("use up to {MAX_NAME_LENGTH} letters, digits, `-` and `_`")))
}

impl FromStr for Via {
    type Err = SimError;

    fn from_str(text: &str) -> Result<Self, SimError> {
        match text.split_once(':') {
            #[cfg(feature = "sqlite")]
            Some(("sqlite", path)) if !path.trim_start_matches('/').is_empty() => {
                // As in a URL. Two slashes would otherwise be the root of the file system.
                let path = path.strip_prefix("//").unwrap_or(path);
                Ok(Self::new(text.to_owned(), Place::Sqlite(path.into())))
            }
            #[cfg(feature = "nats")]
            Some(("nats" | "tls", _)) => {
                let server = Server::parse(text)?;
                Ok(Self::new(server.to_string(), Place::Nats(server)))
            }
            #[cfg(not(feature = "sqlite"))]
            Some(("sqlite", _)) => Err(lacking("sqlite")),
            #[cfg(not(feature = "nats"))]
            Some(("nats" | "tls", _)) => Err(lacking("nats")),
            // The text is not repeated, since it may hold a password.
            _ => Err(SimError::new(ErrorKind::Input, "the place of the log is of no known kind")
                .help("write sqlite:PATH, nats://HOST:PORT or tls://HOST:PORT")),
        }
    }
}

#[cfg(not(all(feature = "sqlite", feature = "nats")))]
fn lacking(feature: &str) -> SimError {
    SimError::new(ErrorKind::Input, "this build cannot keep a log in such a place")
        .help(format!("build it with the feature `{feature}`"))
}

impl fmt::Display for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl fmt::Debug for Via {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
