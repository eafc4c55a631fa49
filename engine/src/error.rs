//! The one error type, and how it reads.

use std::any::Any;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{SimTime, SiteId};

pub(crate) type SimResult<T = ()> = Result<T, SimError>;

/// What went wrong, for programs that act on a [`SimError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A job, task, timer, link or setting is declared wrongly.
    Setup,
    /// The jobs have no single order: a conflict, a cycle or an unknown label.
    Order,
    /// The run would end past the last instant that 64 bits of nanoseconds can hold.
    TimeRange,
    /// Zero-delay mail or zero-latency results kept an instant from ending.
    EndlessRounds,
    /// Mail was sent that can never be carried or read.
    Mail,
    /// A job returned an error, or a job, script or compute panicked.
    Failed,
    /// A backlog passed its limit.
    Limit,
    /// A paced run fell further behind the wall clock than it may.
    Late,
    /// A file could not be written.
    Output,
    /// A file could not be read, or is not what it should be.
    Input,
    /// Two runs that should be the same are not.
    Diverged,
    /// Another node, or the log that the nodes share, does not answer.
    Unreachable,
}

/// Why a simulation could not start or go on: the cause, the remedy, and when it happened.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SimError(Box<Details>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Details {
    kind: ErrorKind,
    cause: String,
    help: Option<String>,
    time: Option<SimTime>,
    site: Option<SiteId>,
}

impl SimError {
    /// An error with its cause, which starts in lower case and has no full stop.
    #[cold]
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, cause: cause.into(), help: None, time: None, site: None }))
    }

    /// An error of the kind [`ErrorKind::Setup`].
    pub fn setup(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Setup, cause)
    }

    /// Adds the remedy.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    pub(crate) fn at(mut self, time: SimTime) -> Self {
        self.0.time.get_or_insert(time);
        self
    }

    pub(crate) fn at_site(mut self, site: SiteId) -> Self {
        self.0.site = Some(site);
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The virtual time of the failure, or `None` if the run never began.
    pub fn time(&self) -> Option<SimTime> {
        self.0.time
    }

    /// Whether the simulation can run again once the cause is removed. After any other error,
    /// its state can still be read, and every later run returns that error again.
    pub fn can_go_on(&self) -> bool {
        matches!(self.kind(), ErrorKind::Order | ErrorKind::TimeRange | ErrorKind::Late)
    }
}

impl fmt::Display for SimError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.time, self.0.site) {
            (Some(time), Some(SiteId(site))) => write!(f, "at {time}, site {site}: ")?,
            (Some(time), None) => write!(f, "at {time}: ")?,
            (None, _) => {}
        }
        f.write_str(&self.0.cause)?;
        self.0.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

// `main` and `unwrap` print errors with `Debug`, and people read that.
impl fmt::Debug for SimError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for SimError {}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message").to_owned()
}

/// The names in backticks, as a list of at most a few.
pub(crate) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 8;
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(SHOWN).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
