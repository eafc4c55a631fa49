//! What a user says about a link.

use std::any::TypeId;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use serde::{Deserialize, Serialize};

use super::Mail;
use crate::error::{SimError, SimResult};
use crate::job::Acting;
use crate::naming::{key_of, type_name};
use crate::{AgentId, SimTime};

/// Identifies a [`Link`] by its name, and so means the same at every site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LinkId(NonZeroU32);

impl LinkId {
    /// The id of the link with this name.
    pub const fn named(name: &str) -> Self {
        Self(NonZeroU32::MIN.saturating_add(key_of(name) as u32))
    }
}

/// A radio or a wire, added with [`add_link`](crate::SimApp::add_link).
///
/// A message takes the link that it names with [`over`](crate::Posted::over), or else the one
/// that [`carries`](Self::carries) its type, or else the one that brought the message it replies
/// to, or else the one that [`carries_all`](Self::carries_all).
///
/// ```
/// # use tickwright_engine::*;
/// let radio = Link::new("radio").latency(ms(5)).jitter(ms(2)).loss(0.1).carries_all();
/// ```
#[derive(Clone)]
#[must_use = "a link does nothing until it is added to an app"]
pub struct Link {
    pub(super) name: String,
    pub(super) latency: Duration,
    pub(super) jitter: Duration,
    pub(super) loss: f64,
    pub(super) bits_per_second: Option<f64>,
    pub(super) is_shared: bool,
    pub(super) keeps_order: bool,
    pub(super) outages: Vec<Range<SimTime>>,
    pub(super) reach: Option<Arc<dyn Fn(&World, AgentId, AgentId) -> bool + Send + Sync>>,
    pub(super) mail_types: Vec<(TypeId, String)>,
    pub(super) carries_all: bool,
}

impl Link {
    /// A link that is instant and perfect until it is told otherwise.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            latency: Duration::ZERO,
            jitter: Duration::ZERO,
            loss: 0.0,
            bits_per_second: None,
            is_shared: false,
            keeps_order: true,
            outages: Vec::new(),
            reach: None,
            mail_types: Vec::new(),
            carries_all: false,
        }
    }

    /// Sets the least time from the end of sending to arrival.
    pub fn latency(self, latency: Duration) -> Self {
        Self { latency, ..self }
    }

    /// Adds a delay to each message, uniform between zero and this.
    pub fn jitter(self, jitter: Duration) -> Self {
        Self { jitter, ..self }
    }

    /// Loses each message with this probability. Each subscriber's copy has its own luck.
    pub fn loss(self, loss: f64) -> Self {
        Self { loss, ..self }
    }

    /// Sends each sender's messages one after another, at this many bits a second.
    pub fn bandwidth(self, bits_per_second: f64) -> Self {
        Self { bits_per_second: Some(bits_per_second), ..self }
    }

    /// Makes all the senders of a site queue for the one bandwidth.
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self }
    }

    /// Lets jitter reorder the messages from one sender to one recipient.
    pub fn unordered(self) -> Self {
        Self { keeps_order: false, ..self }
    }

    /// Loses whatever is being sent at any time from `start` up to, but not including, `end`.
    pub fn outage(mut self, start: impl Into<SimTime>, end: impl Into<SimTime>) -> Self {
        self.outages.push(start.into()..end.into());
        self
    }

    /// Loses mail between two agents unless `in_reach(world, sender, recipient)`. It is asked
    /// when the mail is sent, or for a topic's subscribers, when it is due.
    pub fn reach(
        self,
        in_reach: impl Fn(&World, AgentId, AgentId) -> bool + Send + Sync + 'static,
    ) -> Self {
        Self { reach: Some(Arc::new(in_reach)), ..self }
    }

    /// Carries the mail of this type.
    pub fn carries<M: Mail>(mut self) -> Self {
        self.mail_types.push((TypeId::of::<M>(), type_name::<M>()));
        self
    }

    /// Carries all the mail that no other link does.
    pub fn carries_all(self) -> Self {
        Self { carries_all: true, ..self }
    }

    /// The id that mail names it by.
    pub fn id(&self) -> LinkId {
        LinkId::named(&self.name)
    }

    pub(super) fn check(&self) -> SimResult {
        let refuse = |fault| SimError::setup(format!("link `{}` {fault}", self.name));
        if !(0.0..=1.0).contains(&self.loss) {
            return Err(refuse(format!("has the loss {}", self.loss))
                .help("give it a probability from 0 to 1"));
        }
        if let Some(rate) = self.bits_per_second.filter(|rate| rate.is_nan() || *rate <= 0.0) {
            return Err(refuse(format!("has the bandwidth {rate}"))
                .help("give it a number of bits a second above zero"));
        }
        match self.outages.iter().find(|outage| outage.end < outage.start) {
            Some(outage) => {
                Err(refuse(format!("has the outage {outage:?}"))
                    .help("give its start, then its end"))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Link")
            .field("name", &self.name)
            .field("latency", &self.latency)
            .field("jitter", &self.jitter)
            .field("loss", &self.loss)
            .field("bandwidth", &self.bits_per_second)
            .finish_non_exhaustive()
    }
}

/// Cuts and restores links from a job. That takes effect when the job ends.
#[derive(SystemParam)]
pub struct Links<'s> {
    bridge: Local<'s, Acting>,
}

impl Links<'_> {
    /// Loses everything that this site sends over the link from now on.
    pub fn cut(&mut self, link: LinkId) {
        self.set_cut(link, true);
    }

    /// Undoes [`Self::cut`].
    pub fn restore(&mut self, link: LinkId) {
        self.set_cut(link, false);
    }

    fn set_cut(&self, link: LinkId, is_cut: bool) {
        self.bridge.0.defer(move |engine, _| {
            let line = engine.post.desk.links.get_mut(link).ok_or_else(|| {
                SimError::setup("a job cut or restored a link that this site lacks")
                    .help("add the link with `add_link`")
            })?;
            line.is_cut = is_cut;
            Ok(())
        });
    }
}
