use std::fmt;

use serde::{Deserialize, Serialize};

use crate::naming::key_of;
use crate::{AgentId, SiteId};

const KIND_SHIFT: u32 = 62;
const JOB: u64 = 1 << KIND_SHIFT;
const TOPIC: u64 = 2 << KIND_SHIFT;
const EVERYONE: u64 = 3 << KIND_SHIFT;
const KIND_MASK: u64 = 3 << KIND_SHIFT;
const PROGRAM_KEY: u64 = AgentId::SERIAL_MASK;
const OUTSIDE_KEY: u64 = AgentId::SERIAL_MASK - 1;
const EVERY_SITE: SiteId = SiteId(u16::MAX);

/// Where mail comes from or goes to: an agent, a job, the program, or a [`Topic`].
///
/// Agents sort first, by id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address(u64);

impl Address {
    /// Every job of the sender's site that reads the type.
    pub const EVERYONE: Self = Self(EVERYONE);

    const fn pack(kind: u64, site: SiteId, key: u64) -> Self {
        Self(kind | AgentId::new(site, key).0)
    }

    /// The job with this name at a site.
    pub const fn of_job(site: SiteId, name: &str) -> Self {
        Self::pack(JOB, site, key_of(name))
    }

    pub(crate) const fn program(site: SiteId) -> Self {
        Self::pack(JOB, site, PROGRAM_KEY)
    }

    pub(crate) const fn outside(site: SiteId) -> Self {
        Self::pack(JOB, site, OUTSIDE_KEY)
    }

    /// The agent, if this is one's address.
    #[inline]
    pub const fn agent(self) -> Option<AgentId> {
        if self.0 & KIND_MASK == 0 { Some(AgentId(self.0)) } else { None }
    }

    /// The site of an agent, a job or a program.
    #[inline]
    pub const fn site(self) -> Option<SiteId> {
        if self.0 < TOPIC { Some(AgentId(self.0).site()) } else { None }
    }

    /// Whether this is a topic.
    #[inline]
    pub const fn is_topic(self) -> bool {
        self.0 & KIND_MASK == TOPIC
    }

    #[inline]
    pub(crate) const fn is_global_topic(self) -> bool {
        self.is_topic() && AgentId(self.0).site().0 == EVERY_SITE.0
    }

    pub(crate) const fn to_bits(self) -> u64 {
        self.0
    }
}

impl From<AgentId> for Address {
    #[inline]
    fn from(agent: AgentId) -> Self {
        Self(agent.0)
    }
}

impl From<&AgentId> for Address {
    #[inline]
    fn from(agent: &AgentId) -> Self {
        Self(agent.0)
    }
}

impl PartialEq<AgentId> for Address {
    fn eq(&self, agent: &AgentId) -> bool {
        self.0 == agent.0
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let id = AgentId(self.0);
        match (self.0 & KIND_MASK, id.serial()) {
            (JOB, PROGRAM_KEY) => write!(f, "{}:program", id.site().0),
            (JOB, OUTSIDE_KEY) => write!(f, "{}:outside", id.site().0),
            (JOB, key) => write!(f, "{}:job#{key:x}", id.site().0),
            (TOPIC, key) => write!(f, "topic#{key:x}"),
            (EVERYONE, _) => f.write_str("everyone"),
            _ => write!(f, "{id}"),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An address that stands for the agents subscribed to it when the mail is due.
///
/// ```
/// # use tickwright_engine::Topic;
/// const ALARMS: Topic = Topic::new("alarms");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Topic {
    name: &'static str,
    number: Option<u32>,
    key: u64,
    is_global: bool,
}

impl Topic {
    /// A topic that reaches the subscribers at the sender's site.
    pub const fn new(name: &'static str) -> Self {
        Self { name, number: None, key: key_of(name), is_global: false }
    }

    /// A topic that reaches the subscribers at every site.
    pub const fn global(name: &'static str) -> Self {
        Self { is_global: true, ..Self::new(name) }
    }

    /// One of a family of topics, such as one for each zone or team.
    pub const fn numbered(self, number: u32) -> Self {
        Self { number: Some(number), ..self }
    }
}

impl From<Topic> for Address {
    #[inline]
    fn from(topic: Topic) -> Self {
        let site = if topic.is_global { EVERY_SITE } else { SiteId(0) };
        let offset = topic.number.map_or(0, |number| u64::from(number) + 1);
        Self::pack(TOPIC, site, topic.key.wrapping_add(offset))
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)?;
        self.number.iter().try_for_each(|number| write!(f, "/{number}"))
    }
}
