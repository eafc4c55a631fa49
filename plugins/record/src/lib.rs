//! Files that record a Tickwright run.

#[cfg(feature = "sqlite")]
mod mail_log;

#[cfg(feature = "sqlite")]
pub use mail_log::{MailLog, MailWatcher, OpenMailLog};
