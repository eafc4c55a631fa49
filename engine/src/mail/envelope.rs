use std::fmt;
use std::ops::{Deref, DerefMut};

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use serde::{Deserialize, Serialize};

use super::{Address, LinkId, Mail};
use crate::bridge::Bridge;
use crate::{AgentId, SimAccess, SimTime};

/// Identifies a message: its sender, and the sender's own count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MailId {
    /// Who sent it.
    pub sender: Address,
    /// How many messages that sender had sent, with this one.
    pub number: u64,
}

impl fmt::Display for MailId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.sender, self.number)
    }
}

/// Everything about a message but its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub(crate) from: Address,
    pub(crate) number: u64,
    pub(crate) to: Address,
    pub(crate) sent: SimTime,
    pub(crate) due: SimTime,
    /// The number of the recipient's message that this replies to, or 0.
    pub(crate) replies_to: u64,
    pub(crate) link: Option<LinkId>,
    /// The round in which zero-delay mail was sent, and 0 for other mail.
    pub(crate) round: u16,
    pub(crate) role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
// So that an envelope has no padding, and is copied in whole words.
#[repr(u16)]
pub(crate) enum Role {
    Plain,
    Request,
    ReplyToRequest,
}

impl Envelope {
    #[inline]
    pub(crate) fn new(from: Address, to: Address) -> Self {
        let (sent, due) = (SimTime::ZERO, SimTime::ZERO);
        Self {
            from,
            number: 0,
            to,
            sent,
            due,
            replies_to: 0,
            link: None,
            round: 0,
            role: Role::Plain,
        }
    }

    /// The envelope of something that the engine tells its owner.
    #[inline]
    pub(crate) fn notice(owner: Address, number: u64, now: SimTime) -> Self {
        Self { number, sent: now, due: now, ..Self::new(owner, owner) }
    }

    #[inline]
    pub(crate) fn reply(&self, from: Address) -> Self {
        let role = if self.role == Role::Request { Role::ReplyToRequest } else { Role::Plain };
        Self { replies_to: self.number, link: self.link, role, ..Self::new(from, self.from) }
    }

    /// Only timeouts, which have no number of their own, need the last two.
    #[inline]
    pub(crate) fn reading_order(&self) -> (SimTime, u16, Address, u64, u64, Address) {
        (self.due, self.round, self.from, self.number, self.replies_to, self.to)
    }

    /// The message's id, which holds its sender.
    #[inline]
    pub fn id(&self) -> MailId {
        MailId { sender: self.from, number: self.number }
    }

    /// The agent, job or topic that it was sent to.
    pub fn to(&self) -> Address {
        self.to
    }

    /// When it was sent.
    pub fn sent(&self) -> SimTime {
        self.sent
    }

    /// When it arrives.
    pub fn due(&self) -> SimTime {
        self.due
    }

    /// The message that it replies to.
    pub fn reply_to(&self) -> Option<MailId> {
        (self.replies_to > 0).then_some(MailId { sender: self.to, number: self.replies_to })
    }

    /// The link that carries it.
    pub fn link(&self) -> Option<LinkId> {
        self.link
    }
}

/// A delivered message. It dereferences to its body.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Letter<M> {
    pub(crate) envelope: Envelope,
    pub(crate) recipient: Address,
    #[serde(skip, default = "no_entity")]
    pub(crate) entity: Entity,
    pub(crate) body: M,
}

fn no_entity() -> Entity {
    Entity::PLACEHOLDER
}

impl<M> Letter<M> {
    /// Gives a decoded letter its recipient's entity.
    pub(crate) fn addressed_in(self, world: &World) -> Self {
        let entity = self.agent().and_then(|agent| world.agent_entity(agent));
        Self { entity: entity.unwrap_or_else(no_entity), ..self }
    }

    /// Who sent it.
    #[inline]
    pub fn sender(&self) -> Address {
        self.envelope.from
    }

    /// Who got it: the agent, also for mail to a topic, or the reading job for published mail.
    #[inline]
    pub fn recipient(&self) -> Address {
        self.recipient
    }

    /// The agent that got it, unless a job did.
    #[inline]
    pub fn agent(&self) -> Option<AgentId> {
        self.recipient.agent()
    }

    /// The recipient's entity, to use with a `Query`. No query finds it if a job got the letter,
    /// or if the agent has been despawned since.
    #[inline]
    pub fn entity(&self) -> Entity {
        self.entity
    }

    /// Its id, times and link.
    #[inline]
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// Takes the body.
    #[inline]
    pub fn into_body(self) -> M {
        self.body
    }
}

impl<M> Deref for Letter<M> {
    type Target = M;

    #[inline]
    fn deref(&self) -> &M {
        &self.body
    }
}

/// The component of a message on its way, which dereferences to its body.
///
/// A job can query it to see or alter the message, and despawn its entity to lose it. The program
/// can do the same between runs. Mail between sites is out of reach.
#[derive(Component)]
#[component(on_remove = Self::count_as_lost)]
pub struct InFlight<M: Mail> {
    pub(super) envelope: Envelope,
    /// Taken on delivery, after which the entity may carry another message.
    pub(super) body: Option<M>,
}

const SPENT: &str = "query `InFlight` in a job's parameters, not from a command or an observer";

impl<M: Mail> InFlight<M> {
    /// Its id, recipient, times and link.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    fn count_as_lost(mut world: DeferredWorld, HookContext { entity, .. }: HookContext) {
        let mut mail = world.get_mut::<Self>(entity).expect("it is about to be removed");
        let Some(body) = mail.body.take() else { return };
        let envelope = mail.envelope;
        world.resource::<Bridge>().defer(move |engine, _| {
            engine.post.note_dropped(entity, &envelope, &body, &mut engine.core)
        });
    }
}

impl<M: Mail> Deref for InFlight<M> {
    type Target = M;

    fn deref(&self) -> &M {
        self.body.as_ref().expect(SPENT)
    }
}

impl<M: Mail> DerefMut for InFlight<M> {
    fn deref_mut(&mut self) -> &mut M {
        self.body.as_mut().expect(SPENT)
    }
}
