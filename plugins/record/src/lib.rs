//! Files that record a Tickwright run: journals, snapshots, tables and the mail log. It also finds
//! where two runs part.

mod difference;
mod files;
mod frames;
#[cfg(feature = "sqlite")]
mod mail_log;
mod recording;
mod sheet;

pub use difference::{Difference, first_difference};
#[doc(hidden)]
pub use files::{NewFile, check_writable, real_path, write_whole};
#[cfg(feature = "sqlite")]
pub use mail_log::{MailLog, MailWatcher, OpenMailLog};
pub use recording::{JournalWriter, Milestone, Recording, Setup};
pub use sheet::{Row, Sheet};
