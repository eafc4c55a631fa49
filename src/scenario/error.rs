use std::fmt;

use tickwright_engine::{ErrorKind, SimError};

/// A parameter, file or name that cannot be used: the cause, and the remedy.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct BadInput(#[from] SimError);

impl BadInput {
    /// An error with its cause, which may be another error.
    pub fn new(cause: impl fmt::Display) -> Self {
        Self(SimError::new(ErrorKind::Input, cause.to_string()))
    }

    /// Adds the remedy.
    #[must_use]
    pub fn help(self, help: impl Into<String>) -> Self {
        Self(self.0.help(help))
    }

    /// Says that there is no `kind` called `name`, and suggests one of those that there are.
    pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        const CLOSE_ENOUGH: f64 = 0.75;
        let known: Vec<_> = known.into_iter().collect();
        let likeness = |candidate: &str| strsim::jaro_winkler(&name.to_lowercase(), candidate);
        let closest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let help = match closest {
            Some(closest) if likeness(closest) >= CLOSE_ENOUGH => {
                format!("did you mean `{closest}`?")
            }
            Some(_) => format!("choose from {}", known.join(", ")),
            None => "leave it out".to_owned(),
        };
        Self::new(format!("there is no {kind} `{name}`")).help(help)
    }
}

// `main` and `unwrap` print errors with `Debug`, and people read that.
impl fmt::Debug for BadInput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Why a scenario gave no result.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// It could not be set up. The command line exits with 2.
    #[error(transparent)]
    BadInput(#[from] BadInput),
    /// It failed while running. The command line exits with 1.
    #[error(transparent)]
    Run(SimError),
}

impl From<SimError> for Failure {
    fn from(error: SimError) -> Self {
        match error.kind() {
            ErrorKind::TimeRange | ErrorKind::Input => Self::BadInput(error.into()),
            _ => Self::Run(error),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Run(SimError::new(ErrorKind::Output, format!("cannot write the result: {error}")))
    }
}
