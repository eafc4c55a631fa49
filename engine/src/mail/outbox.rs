use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use atomic_refcell::AtomicRefCell;
use bevy_ecs::prelude::*;
use bevy_ecs::system::{SystemBuffer, SystemMeta, SystemParam};
use bevy_ecs::world::DeferredWorld;

use super::envelope::Role;
use super::request::{Asker, JobAsker};
use super::{Address, Envelope, Letter, LinkId, Mail, PostOffice, Traffic};
use crate::Collector;
use crate::bridge::Bridge;
use crate::driver::Core;
use crate::error::SimResult;
use crate::job::Enlistment;
use crate::time::nanos;

/// Sends mail of one type, through the methods of [`Drafts`]. It leaves when the job ends, so
/// sending conflicts with nothing.
///
/// ```
/// # use {bevy_ecs::prelude::*, serde::*, tickwright_engine::*};
/// # #[derive(Clone, Serialize, Deserialize)] struct Throw;
/// # #[derive(Component)] struct Partner(AgentId);
/// fn throw(players: Query<(&AgentId, &Partner)>, mut outbox: Outbox<Throw>) {
///     for (me, partner) in &players {
///         outbox.from(me).send(partner.0, Throw).after(ms(3));
///     }
/// }
/// ```
#[derive(SystemParam)]
pub struct Outbox<'s, M: Mail> {
    buffer: Deferred<'s, Buffer<M>>,
}

/// Mail that has been written and will leave shortly. Unless it is given a delay or a link, it is
/// delivered at the time at which it was sent.
pub struct Drafts<M> {
    author: Address,
    pub(super) list: Vec<Draft<M>>,
}

pub(super) struct Draft<M> {
    pub envelope: Envelope,
    pub delay_nanos: u64,
    /// What few messages have, kept out of line.
    pub extras: Option<Box<Extras>>,
    pub body: M,
}

#[derive(Default)]
pub(super) struct Extras {
    pub link: Option<LinkId>,
    pub bytes: Option<u64>,
    pub request: Option<(Box<dyn Asker>, Duration)>,
}

impl<M: Mail> Drafts<M> {
    pub(crate) fn new(author: Address) -> Self {
        Self { author, list: Vec::new() }
    }

    /// Writes in an agent's name. The other methods write in the job's, or the program's.
    #[inline]
    pub fn from(&mut self, agent: impl Into<Address>) -> Sender<'_, M> {
        Sender { from: agent.into(), drafts: self }
    }

    /// Like [`Sender::send`], from the job.
    #[inline]
    pub fn send(&mut self, to: impl Into<Address>, mail: M) -> Posted<'_, M> {
        self.from(self.author).send(to, mail)
    }

    /// Like [`Sender::publish`], from the job.
    #[inline]
    pub fn publish(&mut self, mail: M) -> Posted<'_, M> {
        self.from(self.author).publish(mail)
    }

    /// Like [`Sender::ask`], from the job.
    pub fn ask<Reply: Mail>(
        &mut self,
        to: impl Into<Address>,
        request: M,
        timeout: Duration,
    ) -> Posted<'_, M> {
        self.from(self.author).ask::<Reply>(to, request, timeout)
    }

    /// Replies in the name of the letter's recipient, over the link that brought it.
    #[inline]
    pub fn reply<T>(&mut self, letter: &Letter<T>, mail: M) -> Posted<'_, M> {
        self.push(letter.envelope.reply(letter.recipient), mail)
    }

    #[inline]
    pub(super) fn push(&mut self, envelope: Envelope, body: M) -> Posted<'_, M> {
        Posted(self.list.push_mut(Draft { envelope, delay_nanos: 0, extras: None, body }))
    }
}

/// Writes mail in the name of one sender.
#[must_use = "call `send`, `publish` or `ask` on it"]
pub struct Sender<'a, M> {
    from: Address,
    drafts: &'a mut Drafts<M>,
}

impl<'a, M: Mail> Sender<'a, M> {
    /// Sends to an agent or a [`Topic`](crate::Topic).
    #[inline]
    pub fn send(self, to: impl Into<Address>, mail: M) -> Posted<'a, M> {
        self.drafts.push(Envelope::new(self.from, to.into()), mail)
    }

    /// Sends to every job of this site that reads the type.
    #[inline]
    pub fn publish(self, mail: M) -> Posted<'a, M> {
        self.send(Address::EVERYONE, mail)
    }

    /// Sends a request. The sender gets exactly one [`Answer<M, Reply>`](crate::Answer) to it:
    /// the first reply, word that it was undeliverable, or the timeout.
    pub fn ask<Reply: Mail>(
        self,
        to: impl Into<Address>,
        request: M,
        timeout: Duration,
    ) -> Posted<'a, M> {
        let asker = JobAsker::<M, Reply>::new(request.clone());
        self.send(to, request).awaited_by(Box::new(asker), timeout)
    }
}

/// A message that has just been written, and how it is to travel.
pub struct Posted<'a, M>(&'a mut Draft<M>);

impl<M> Posted<'_, M> {
    /// Makes it arrive this much later, on top of whatever its link takes.
    #[inline]
    pub fn after(self, delay: Duration) -> Self {
        self.0.delay_nanos = nanos(delay);
        self
    }

    /// Sends it over this link, instead of the one that carries its type.
    pub fn over(self, link: LinkId) -> Self {
        self.0.extras.get_or_insert_default().link = Some(link);
        self
    }

    /// Sets the size that a link's bandwidth applies to. The default is that of its compact
    /// binary encoding.
    pub fn bytes(self, size: u64) -> Self {
        self.0.extras.get_or_insert_default().bytes = Some(size);
        self
    }

    pub(crate) fn awaited_by(self, asker: Box<dyn Asker>, timeout: Duration) -> Self {
        self.0.envelope.role = Role::Request;
        self.0.extras.get_or_insert_default().request = Some((asker, timeout));
        self
    }
}

impl<M: Mail> Deref for Outbox<'_, M> {
    type Target = Drafts<M>;

    #[inline]
    fn deref(&self) -> &Drafts<M> {
        &self.buffer.drafts
    }
}

impl<M: Mail> DerefMut for Outbox<'_, M> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Drafts<M> {
        &mut self.buffer.drafts
    }
}

impl<M: Mail> Collector for Outbox<'_, M> {
    type Part = Drafts<M>;

    fn whole(&mut self) -> &mut Drafts<M> {
        self
    }

    fn new_part(&self) -> Drafts<M> {
        Drafts::new(self.author)
    }

    fn join(&mut self, part: Drafts<M>) {
        self.list.extend(part.list);
    }
}

struct Buffer<M> {
    drafts: Drafts<M>,
    destination: Destination<M>,
}

enum Destination<M> {
    /// The driver empties a job's tray when the job ends.
    Tray(Arc<AtomicRefCell<Vec<Draft<M>>>>),
    Errand(Bridge),
}

impl<M: Mail> FromWorld for Buffer<M> {
    fn from_world(world: &mut World) -> Self {
        let bridge = Bridge::of(world);
        let Some(mut job) = Enlistment::current(world) else {
            let drafts = Drafts::new(Address::program(bridge.settings.site));
            return Self { drafts, destination: Destination::Errand(bridge) };
        };
        let tray = Arc::default();
        let destination = Destination::Tray(Arc::clone(&tray));
        job.outboxes.push(Box::new(|post, core, world| {
            let channel = post.open::<M>(Traffic::Mail, core, world)?;
            Ok(Box::new(Tray { channel, drafts: tray }))
        }));
        Self { drafts: Drafts::new(job.address), destination }
    }
}

impl<M: Mail> SystemBuffer for Buffer<M> {
    #[inline]
    fn queue(&mut self, _: &SystemMeta, _: DeferredWorld) {
        if self.drafts.list.is_empty() {
            return;
        }
        match &self.destination {
            Destination::Tray(tray) => match &mut *tray.borrow_mut() {
                waiting if waiting.is_empty() => std::mem::swap(waiting, &mut self.drafts.list),
                waiting => waiting.append(&mut self.drafts.list),
            },
            Destination::Errand(bridge) => {
                let empty = Drafts::new(self.drafts.author);
                std::mem::replace(&mut self.drafts, empty).post_by_errand(bridge);
            }
        }
    }
}

impl<M: Mail> Drafts<M> {
    pub(crate) fn post_by_errand(self, bridge: &Bridge) {
        bridge.defer(|engine, world| self.post(&mut engine.post, &mut engine.core, world));
    }

    pub(crate) fn post(
        mut self,
        post: &mut PostOffice,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        let channel = post.open::<M>(Traffic::Mail, core, world)?;
        post.post(channel, &mut self.list, None, core, world)
    }
}

/// One of a job's outboxes, as the driver sees it.
pub(crate) trait Collection: Send + Sync {
    fn collect(
        &self,
        sender_rank: Option<usize>,
        post: &mut PostOffice,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult;
}

struct Tray<M> {
    channel: usize,
    drafts: Arc<AtomicRefCell<Vec<Draft<M>>>>,
}

impl<M: Mail> Collection for Tray<M> {
    fn collect(
        &self,
        sender_rank: Option<usize>,
        post: &mut PostOffice,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        post.post(self.channel, &mut self.drafts.borrow_mut(), sender_rank, core, world)
    }
}
