//! Mail: typed messages that take time, between agents, jobs and sites.
//!
//! An [`Outbox`] collects *drafts*. When the job ends, the *post office* hands them to the
//! *channel* of their type, which numbers them, lets the [`Link`] decide their fate, and keeps each
//! as an [`InFlight`] entity until it is due. The channel then gives a [`Letter`] to every
//! *reader* that matches the recipient, where it waits for that job's [`Inbox`].

mod address;
mod border;
mod carriers;
mod channel;
mod delivery;
mod envelope;
mod image;
mod inbox;
mod ledger;
mod link;
mod network;
mod office;
mod outbox;
mod preview;
mod request;
mod topic;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::address::{Address, Topic};
pub(crate) use self::border::Export;
pub(crate) use self::channel::Traffic;
pub use self::envelope::{Envelope, InFlight, Letter, MailId};
pub(crate) use self::image::PostImage;
pub use self::inbox::Inbox;
pub(crate) use self::inbox::{Matcher, ScriptMail, Unread, matcher};
pub use self::ledger::{Fate, MailCounts};
pub use self::link::{Link, LinkId, Links};
pub(crate) use self::office::PostOffice;
pub(crate) use self::outbox::Collection;
pub use self::outbox::{Drafts, Outbox, Posted, Sender};
pub(crate) use self::request::Asker;
pub use self::request::{Answer, NoReply};
pub use self::topic::Topics;

/// Any serde type that can be cloned. It is known by its name without the module path, which
/// must be unique among a simulation's mail.
///
/// Each reader gets a copy of its own, so wrap a large body in an `Arc`.
pub trait Mail: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {}

impl<T: Clone + Serialize + DeserializeOwned + Send + Sync + 'static> Mail for T {}
