//! Requests that end exactly once.

use std::any::{Any, TypeId};
use std::marker::PhantomData;
use std::time::Duration;

use bevy_ecs::prelude::*;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::{Address, Envelope, Mail, MailId, PostOffice, Traffic};
use crate::SimTime;
use crate::driver::Core;
use crate::error::{SimError, SimResult};
use crate::naming::type_name;
use crate::state::{decode, encode, lacking};
use crate::time::{Event, Stage};

/// How a request ended. Its sender gets one for each [`ask`](crate::Sender::ask), as mail from
/// whoever was asked: read it with `Inbox<Answer<Request, Reply>>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer<Request, Reply> {
    /// What was asked.
    pub request: Request,
    /// The first reply, or why there is none.
    pub reply: Result<Reply, NoReply>,
}

/// Why a request got no reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum NoReply {
    /// None came in time. The request may still have been read.
    #[error("no reply came before the timeout")]
    Timeout,
    /// The recipient was gone, or nothing read the request for it.
    #[error("the request was undeliverable")]
    Undeliverable,
}

/// Word that a request was undeliverable, on its way back like a reply.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct UndeliverableRequest;

/// Whoever waits for a request to end.
pub(crate) trait Asker: Any + Send + Sync {
    fn reply_type(&self) -> TypeId;
    /// The name of its answer's type, and the encoded request.
    fn image(&self) -> SimResult<(String, Vec<u8>)>;
    fn open_channels(&self, post: &mut PostOffice, core: &Core, world: &mut World) -> SimResult;
    fn answer(
        self: Box<Self>,
        envelope: Envelope,
        reply: Result<Box<dyn Any + Send>, NoReply>,
        post: &mut PostOffice,
        core: &mut Core,
    );
}

pub(super) struct JobAsker<Request, Reply> {
    request: Request,
    reply: PhantomData<Reply>,
}

impl<Request, Reply> JobAsker<Request, Reply> {
    pub fn new(request: Request) -> Self {
        Self { request, reply: PhantomData }
    }
}

impl<Request: Mail, Reply: Mail> Asker for JobAsker<Request, Reply> {
    fn reply_type(&self) -> TypeId {
        TypeId::of::<Reply>()
    }

    fn image(&self) -> SimResult<(String, Vec<u8>)> {
        Ok((type_name::<Answer<Request, Reply>>(), encode(&self.request)?))
    }

    fn open_channels(&self, post: &mut PostOffice, core: &Core, world: &mut World) -> SimResult {
        let replies = post.open::<Reply>(Traffic::Mail, core, world)?;
        let traffic = Traffic::Notice("add a job that reads this answer with an `Inbox`");
        let answers = post.open::<Answer<Request, Reply>>(traffic, core, world)?;
        post.note_answer_channel(replies, answers);
        Ok(())
    }

    fn answer(
        self: Box<Self>,
        envelope: Envelope,
        reply: Result<Box<dyn Any + Send>, NoReply>,
        post: &mut PostOffice,
        _: &mut Core,
    ) {
        let reply = reply.map(|reply| *reply.downcast::<Reply>().expect("its type was checked"));
        let channel = post.find::<Answer<Request, Reply>>().expect("asking opened it");
        let envelope = Envelope { role: super::envelope::Role::Plain, ..envelope };
        post.notify(channel, [(envelope, Answer { request: self.request, reply })]);
    }
}

/// A request that has ended, whose asker has yet to be told.
pub(super) struct Ending {
    pub asker: Box<dyn Asker>,
    pub envelope: Envelope,
    pub reply: Result<Box<dyn Any + Send>, NoReply>,
}

#[derive(Default)]
pub(super) struct Requests {
    open: Slab<Open>,
    slots: HashMap<MailId, usize>,
    /// How to bring back the open requests of a snapshot, by the name of their answer's type.
    kinds: HashMap<String, fn(&[u8]) -> SimResult<Box<dyn Asker>>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RequestImage {
    id: MailId,
    asked: Address,
    timeout: SimTime,
    kind: String,
    request: Vec<u8>,
}

struct Open {
    id: MailId,
    asked: Address,
    timeout: SimTime,
    asker: Box<dyn Asker>,
}

impl Requests {
    pub fn len(&self) -> usize {
        self.open.len()
    }

    pub fn open(
        &mut self,
        request: &Envelope,
        asker: Box<dyn Asker>,
        timeout: Duration,
        core: &mut Core,
    ) {
        let timeout = core.grid.round_up(core.now + timeout);
        self.insert(Open { id: request.id(), asked: request.to, timeout, asker }, core);
    }

    fn insert(&mut self, request: Open, core: &mut Core) {
        let (id, timeout) = (request.id, request.timeout);
        let slot = self.open.insert(request);
        self.slots.insert(id, slot);
        core.agenda.schedule(timeout, Event::new(Stage::Timeout, slot, 0));
    }

    /// The type of reply that a request waits for, or `None` if it has ended.
    pub fn awaited(&self, request: MailId) -> Option<TypeId> {
        self.slots.get(&request).map(|&slot| self.open[slot].asker.reply_type())
    }

    pub fn close(&mut self, request: MailId, core: &mut Core) -> Box<dyn Asker> {
        let slot = self.slots.remove(&request).expect("the request is open");
        let Open { timeout, asker, .. } = self.open.remove(slot);
        core.agenda.cancel(timeout, Event::new(Stage::Timeout, slot, 0));
        asker
    }

    pub fn expire(&mut self, timeout: &Event, now: SimTime) -> Ending {
        let Open { id, asked, asker, .. } = self.open.remove(timeout.slot as usize);
        self.slots.remove(&id);
        let envelope =
            Envelope { to: id.sender, replies_to: id.number, ..Envelope::notice(asked, 0, now) };
        Ending { asker, envelope, reply: Err(NoReply::Timeout) }
    }
}

impl PostOffice {
    pub fn register_request<Request: Mail, Reply: Mail>(
        &mut self,
        core: &Core,
        world: &mut World,
    ) -> SimResult {
        self.desk.requests.kinds.insert(type_name::<Answer<Request, Reply>>(), |request| {
            Ok(Box::new(JobAsker::<Request, Reply>::new(decode(request)?)))
        });
        // A restored site can get a late reply before it has asked anything.
        self.open::<UndeliverableRequest>(Traffic::OptionalNotice, core, world)?;
        self.open::<Reply>(Traffic::Mail, core, world).map(drop)
    }

    pub(super) fn requests_image(&self) -> SimResult<Vec<RequestImage>> {
        let mut open: Vec<_> = self.desk.requests.open.iter().map(|(_, request)| request).collect();
        open.sort_unstable_by_key(|request| request.id);
        let image = |&Open { id, asked, timeout, ref asker }| {
            let (kind, request) = asker.image()?;
            if self.desk.requests.kinds.contains_key(&kind) {
                return Ok(RequestImage { id, asked, timeout, kind, request });
            }
            let types = kind.trim_start_matches("Answer");
            Err(SimError::setup(format!("a request is open whose `{kind}` is not registered"))
                .help(format!("add `app.register_request::{types}()`")))
        };
        open.into_iter().map(image).collect()
    }

    pub(super) fn restore_requests(
        &mut self,
        open: Vec<RequestImage>,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        self.desk.requests.open.clear();
        self.desk.requests.slots.clear();
        for RequestImage { id, asked, timeout, kind, request } in open {
            let asker =
                self.desk.requests.kinds.get(&kind).ok_or_else(|| lacking("request", &kind))?(
                    &request,
                )?;
            asker.open_channels(self, core, world)?;
            self.desk.requests.insert(Open { id, asked, timeout, asker }, core);
        }
        Ok(())
    }
}
