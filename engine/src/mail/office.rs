//! The channels of every type, and what they share.

use std::any::{Any, TypeId};
use std::sync::Arc;

use bevy_ecs::prelude::*;
use bevy_ecs::query::Access;
use foldhash::HashMap;
use slab::Slab;

use super::channel::{AnyChannel, Channel, Dispatch, Traffic};
use super::delivery::{Handout, Reader};
use super::envelope::Role;
use super::network::Network;
use super::outbox::Draft;
use super::request::{Asker, Ending, Requests, UndeliverableRequest};
use super::topic::Subscriptions;
use super::{
    Address, Drafts, Envelope, Export, Fate, Mail, MailCounts, Matcher, ScriptMail, Unread,
};
use crate::AgentId;
use crate::bridge::Bridge;
use crate::driver::Core;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::job::JobSpec;
use crate::time::{Event, Stage};

/// Where the numbers start of mail whose sender was despawned before it left. They sort after
/// everything that it sent while it lived.
const POSTHUMOUS_NUMBERS: u64 = 1 << 62;

/// Each job's rank and declaration.
pub(super) type Ranks<'a> = HashMap<Address, (usize, &'a JobSpec)>;

pub(crate) struct PostOffice {
    bridge: Bridge,
    pub desk: Desk,
    pub(super) channels: Vec<Box<dyn AnyChannel>>,
    by_type: HashMap<TypeId, usize>,
    by_name: HashMap<Arc<str>, usize>,
    /// The channels that have mail to hand out.
    arrivals: Vec<usize>,
    pub(super) imports: Slab<Export>,
}

#[derive(Default)]
pub(crate) struct Desk {
    pub counts: MailCounts,
    pub links: Network,
    pub subscriptions: Subscriptions,
    pub(super) requests: Requests,
    pub(super) exports: Vec<Export>,
    /// The channels with mail held for the next round.
    pub(super) holding: Vec<usize>,
    pub(super) endings: Vec<Ending>,
    bounces: Vec<Envelope>,
    pub(super) mail_sent: HashMap<Address, u64>,
}

impl Desk {
    /// The count of messages of a sender that is no living agent. The dead share one.
    pub(super) fn mail_sent(&mut self, sender: Address) -> &mut u64 {
        match sender.agent() {
            Some(_) => self.mail_sent.entry(Address::EVERYONE).or_insert(POSTHUMOUS_NUMBERS),
            None => self.mail_sent.entry(sender).or_default(),
        }
    }

    /// Tells the sender of a request that it was undeliverable.
    #[inline]
    pub(super) fn bounce(&mut self, envelope: &Envelope) {
        if envelope.role == Role::Request {
            self.bounces.push(*envelope);
        }
    }
}

impl PostOffice {
    pub fn new(bridge: Bridge) -> Self {
        let (desk, channels, by_type, by_name, arrivals, imports) = Default::default();
        Self { bridge, desk, channels, by_type, by_name, arrivals, imports }
    }

    pub fn find<M: Mail>(&self) -> Option<usize> {
        self.by_type.get(&TypeId::of::<M>()).copied()
    }

    pub fn find_by_name(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub fn name_of(&self, channel: usize) -> &str {
        &self.channels[channel].header().name
    }

    /// The channel of a type. It carries notices from the first call that says so.
    pub fn open<M: Mail>(
        &mut self,
        traffic: Traffic,
        core: &Core,
        world: &mut World,
    ) -> SimResult<usize> {
        let index = match self.find::<M>() {
            Some(index) => index,
            None => {
                let channel = Channel::<M>::new(self.channels.len(), core, world);
                self.add(TypeId::of::<M>(), Box::new(channel))?
            }
        };
        if traffic != Traffic::Mail {
            self.channels[index].header_mut().traffic = traffic;
        }
        Ok(index)
    }

    fn add(&mut self, mail: TypeId, channel: Box<dyn AnyChannel>) -> SimResult<usize> {
        let (index, header) = (self.channels.len(), channel.header());
        if *self.by_name.entry(header.name.clone()).or_insert(index) != index {
            return Err(SimError::setup(format!("two types of mail are named `{}`", header.name))
                .help("rename one: the name identifies the type in digests and between sites"));
        }
        self.by_type.insert(mail, index);
        self.channels.push(channel);
        Ok(index)
    }

    pub fn add_reader<M: Mail>(
        &mut self,
        job: Address,
        filter: Option<Box<dyn Matcher>>,
        unread: Unread<M>,
        core: &Core,
        world: &mut World,
    ) -> SimResult {
        self.read_channel(core, world)?.readers.push(Reader::new(job, filter, unread));
        Ok(())
    }

    pub fn add_scripts<M: Mail>(
        &mut self,
        mail: ScriptMail<M>,
        core: &Core,
        world: &mut World,
    ) -> SimResult {
        self.read_channel(core, world)?.scripts = Some(mail);
        Ok(())
    }

    /// The channel of a type that something is about to read.
    fn read_channel<M: Mail>(
        &mut self,
        core: &Core,
        world: &mut World,
    ) -> SimResult<&mut Channel<M>> {
        let index = self.open::<M>(Traffic::Mail, core, world)?;
        let channel = typed(&mut self.channels, index);
        channel.header.has_had_reader = true;
        Ok(channel)
    }

    pub fn has_had_reader(&self, channel: usize) -> bool {
        self.channels[channel].header().has_had_reader
    }

    pub(super) fn note_answer_channel(&mut self, replies: usize, answers: usize) {
        let known = &mut self.channels[replies].header_mut().answer_channels;
        if !known.contains(&answers) {
            known.push(answers);
        }
    }

    pub fn relink(&mut self, ranks: &Ranks, core: &Core) {
        self.channels.iter_mut().for_each(|channel| channel.relink(ranks, core));
    }

    pub fn remove_readers(&mut self, job: Address) {
        self.channels.iter_mut().for_each(|channel| channel.remove_readers(job));
    }

    pub fn forget_script(&mut self, agent: AgentId) {
        self.channels.iter_mut().for_each(|channel| channel.forget_script(agent));
    }

    /// Leaves one entity for each message in flight, and no others.
    pub fn tidy(&mut self, core: &mut Core, world: &mut World) {
        self.channels.iter_mut().for_each(|channel| channel.tidy(core, world));
    }

    /// Does that for the types of mail that something other than a job is about to query.
    pub fn tidy_for(&mut self, seen: &Access, core: &mut Core, world: &mut World) {
        let channels = self.channels.iter_mut().filter(|it| seen.has_read(it.header().component));
        channels.for_each(|channel| channel.tidy(core, world));
    }

    /// Whether anything waits for the next round.
    #[inline]
    pub fn is_holding(&self) -> bool {
        !self.desk.holding.is_empty() | !self.arrivals.is_empty()
    }

    pub fn deliveries(&self) -> impl Iterator<Item = (&str, u64)> {
        self.channels.iter().map(|it| (&*it.header().name, it.header().deliveries))
    }

    pub fn open_requests(&self) -> usize {
        self.desk.requests.len()
    }

    /// Sends a job's drafts. Zero-delay mail reaches the readers that are declared after
    /// `sender_rank` at once.
    #[inline(always)]
    pub(super) fn post<M: Mail>(
        &mut self,
        index: usize,
        drafts: &mut Vec<Draft<M>>,
        sender_rank: Option<usize>,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        if drafts.is_empty() {
            return Ok(());
        }
        let mut has_zero_delay = false;
        for draft in drafts.iter() {
            has_zero_delay |= draft.delay_nanos == 0;
            if let Some((asker, _)) = draft.extras.as_ref().and_then(|it| it.request.as_ref()) {
                self.open_for_request(index, &**asker, core, world)?;
            }
        }
        let is_express = has_zero_delay
            && sender_rank.is_some_and(|rank| self.has_reader_after(index, rank, core));
        let channel = typed(&mut self.channels, index);
        let limit = core.bridge.settings.max_messages;
        if self.desk.counts.in_flight as usize + drafts.len() > limit {
            return Err(flood_error(&channel.header.name, limit));
        }
        let dispatch = Dispatch { is_express, is_from_job: sender_rank.is_some() };
        channel.post(drafts, dispatch, &mut self.desk, core, world)?;
        if channel.arrived.is_empty() {
            return Ok(());
        }
        self.arrivals.push(index);
        self.deliver_arrived(sender_rank, core, world)
    }

    /// Opens the channels on which a request can end, unless an earlier one of its kind has.
    #[inline(never)]
    fn open_for_request(
        &mut self,
        index: usize,
        asker: &dyn Asker,
        core: &Core,
        world: &mut World,
    ) -> SimResult {
        let kind = (asker as &dyn Any).type_id();
        if !self.channels[index].header().asker_kinds.contains(&kind) {
            self.open::<UndeliverableRequest>(Traffic::OptionalNotice, core, world)?;
            asker.open_channels(self, core, world)?;
            self.channels[index].header_mut().asker_kinds.push(kind);
        }
        Ok(())
    }

    fn has_reader_after(&self, index: usize, sender_rank: usize, core: &Core) -> bool {
        let answers = &self.channels[index].header().answer_channels;
        let mut channels = answers.iter().chain([&index]);
        channels.any(|&index| self.channels[index].has_reader_after(sender_rank, core))
    }

    /// Queues the engine's own letters for the next [`Self::deliver_arrived`].
    pub fn notify<M: Mail>(
        &mut self,
        index: usize,
        notices: impl IntoIterator<Item = (Envelope, M)>,
    ) {
        typed(&mut self.channels, index).arrived.extend(notices);
        self.note_arrival(index);
    }

    pub(super) fn note_arrival(&mut self, index: usize) {
        if self.arrivals.last() != Some(&index) {
            self.arrivals.push(index);
        }
    }

    #[inline]
    pub fn deliver_due(
        &mut self,
        events: &mut Vec<Event>,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        while let Some(index) = self.desk.holding.pop() {
            self.channels[index].release_held(core);
        }
        if core.agenda.is_due(Stage::Import) {
            core.agenda.take(Stage::Import, events);
            events.iter().try_for_each(|event| self.land_import(event.slot as usize))?;
        }
        if core.agenda.is_due(Stage::Mail) {
            core.agenda.take(Stage::Mail, events);
            events.sort_by_key(|event| event.slot);
            for mail in events.chunk_by(|a, b| a.slot == b.slot) {
                self.channels[mail[0].slot as usize].land(mail, world);
                self.arrivals.push(mail[0].slot as usize);
            }
        }
        self.deliver_arrived(None, core, world)
    }

    #[inline]
    pub fn deliver_arrived(
        &mut self,
        sender_rank: Option<usize>,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        while !self.arrivals.is_empty() {
            if self.arrivals.len() > 1 {
                // By name, since the indices follow the order of first use.
                self.arrivals.sort_unstable_by_key(|&index| &self.channels[index].header().name);
                self.arrivals.dedup();
            }
            let directory = self.bridge.directory.borrow();
            let mut cx = Handout { desk: &mut self.desk, core, world, directory: &directory };
            self.arrivals
                .iter()
                .try_for_each(|&it| self.channels[it].deliver(sender_rank, &mut cx))?;
            self.arrivals.clear();
            drop(directory);
            if !self.desk.endings.is_empty() || !self.desk.bounces.is_empty() {
                self.follow_up_requests(core, world)?;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn follow_up_requests(&mut self, core: &mut Core, world: &mut World) -> SimResult {
        for ending in std::mem::take(&mut self.desk.endings) {
            ending.asker.answer(ending.envelope, ending.reply, self, core);
        }
        let mut bounces = Drafts::new(Address::program(core.site));
        for request in self.desk.bounces.drain(..) {
            let is_local = request.to.site() == Some(core.site);
            let from = if is_local { request.to } else { Address::program(core.site) };
            let bounce = bounces.push(request.reply(from), UndeliverableRequest);
            if request.link.is_none() {
                bounce.after(request.due - request.sent);
            } else if request.from.site() != Some(core.site) {
                // The request may have had a delay of its own to make up the lookahead.
                let latency = self.desk.links.latency(request.link);
                bounce.after(core.bridge.settings.lookahead.saturating_sub(latency));
            }
        }
        let index = self.open::<UndeliverableRequest>(Traffic::OptionalNotice, core, world)?;
        self.post(index, &mut bounces.list, None, core, world)
    }

    pub fn expire_timeouts(
        &mut self,
        events: &mut Vec<Event>,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        core.agenda.take(Stage::Timeout, events);
        let expired = events.iter().map(|event| self.desk.requests.expire(event, core.now));
        self.desk.endings.extend(expired);
        self.follow_up_requests(core, world)?;
        self.deliver_arrived(None, core, world)
    }

    pub(super) fn note_dropped<M: Mail>(
        &mut self,
        entity: Entity,
        envelope: &Envelope,
        body: &M,
        core: &mut Core,
    ) -> SimResult {
        let index = self.find::<M>().expect("mail in flight has a channel");
        let channel = typed::<M>(&mut self.channels, index);
        core.agenda.cancel(envelope.due, channel.in_flight.event(entity));
        channel.header.close((envelope, body), envelope.to, Fate::Lost, &mut self.desk, core)
    }
}

#[cold]
fn flood_error(mail: &str, limit: usize) -> SimError {
    SimError::new(ErrorKind::Limit, format!("more than {limit} messages are in flight")).help(
        format!(
            "check that `{mail}` is not multiplying, or sent faster than its link can carry it; or \
         raise `SimPlugin::max_messages`"
        ),
    )
}

#[inline]
fn typed<M: Mail>(channels: &mut [Box<dyn AnyChannel>], index: usize) -> &mut Channel<M> {
    let channel: &mut dyn Any = &mut *channels[index];
    channel.downcast_mut().expect("a channel's index goes with its type")
}
