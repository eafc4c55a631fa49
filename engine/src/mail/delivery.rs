//! The mail of one type, from when it is due until it is read.

use std::any::TypeId;
use std::collections::VecDeque;

use bevy_ecs::prelude::*;

use super::channel::{Channel, Traffic};
use super::envelope::Role;
use super::office::Desk;
use super::request::{Ending, UndeliverableRequest};
use super::{Address, Envelope, Fate, Letter, Mail, Matcher, NoReply, Unread};
use crate::agent::Directory;
use crate::driver::Core;
use crate::error::{ErrorKind, SimError, SimResult};

/// One job's inbox for one type, as the channel sees it.
pub(super) struct Reader<M> {
    pub job: Address,
    pub rank: usize,
    pub is_trigger: bool,
    pub is_recorder: bool,
    pub unread: Unread<M>,
    filter: Option<Box<dyn Matcher>>,
    /// Whether it takes the letter that is being handed out.
    is_match: bool,
    batch: VecDeque<Letter<M>>,
    /// Zero-delay mail that others got in this round, and this job gets in the next.
    held: VecDeque<Letter<M>>,
}

impl<M> Reader<M> {
    pub fn new(job: Address, filter: Option<Box<dyn Matcher>>, unread: Unread<M>) -> Self {
        let (batch, held) = (VecDeque::new(), VecDeque::new());
        Self {
            job,
            rank: 0,
            is_trigger: false,
            is_recorder: false,
            unread,
            filter,
            is_match: false,
            batch,
            held,
        }
    }

    pub fn release_held(&mut self, core: &mut Core) {
        if !self.held.is_empty() {
            std::mem::swap(&mut self.held, &mut self.batch);
            self.hand_over(core);
        }
    }

    /// Returns how many letters then wait.
    #[inline(always)]
    fn hand_over(&mut self, core: &mut Core) -> usize {
        if self.is_trigger {
            core.ready.insert(self.rank);
        }
        let mut unread = self.unread.borrow_mut();
        merge(&mut unread, &mut self.batch);
        unread.len()
    }
}

/// Moves a sorted batch into a sorted queue.
#[inline(always)]
fn merge<M>(queue: &mut VecDeque<Letter<M>>, batch: &mut VecDeque<Letter<M>>) {
    if queue.is_empty() { std::mem::swap(queue, batch) } else { append_in_order(queue, batch) }
}

fn append_in_order<M>(queue: &mut VecDeque<Letter<M>>, batch: &mut VecDeque<Letter<M>>) {
    let order = |letter: &Letter<M>| letter.envelope.reading_order();
    let overlaps = |first: &&Letter<M>| queue.back().is_some_and(|last| order(last) > order(first));
    let start = batch
        .front()
        .filter(overlaps)
        .map(|first| queue.partition_point(|it| order(it) <= order(first)));
    queue.append(batch);
    if let Some(start) = start {
        queue.make_contiguous()[start..].sort_by_key(order);
    }
}

impl<M: Mail> Channel<M> {
    /// Decides the fate of the mail that has arrived. If it comes straight from the job at
    /// `sender_rank`, readers that are not declared after that job get it in the next round.
    #[inline]
    pub fn deliver_arrived(&mut self, sender_rank: Option<usize>, cx: &mut Handout) -> SimResult {
        let mut arrived = std::mem::take(&mut self.arrived);
        arrived.sort_unstable_by_key(|(envelope, _)| envelope.reading_order());
        self.header.deliveries += 1;
        for reader in &mut self.readers {
            reader.filter.iter_mut().for_each(|filter| filter.refresh(cx.world));
        }
        for (envelope, body) in arrived.drain(..) {
            if envelope.role == Role::ReplyToRequest {
                self.deliver_reply(envelope, body, cx)?;
            } else if envelope.to.is_topic() {
                self.deliver_to_topic(envelope, body, cx)?;
            } else if !self.offer(envelope, envelope.to, body, cx)? {
                cx.desk.bounce(&envelope);
            }
        }
        self.arrived = arrived;

        for reader in self.readers.iter_mut().filter(|reader| !reader.batch.is_empty()) {
            if sender_rank.is_some_and(|sender| !cx.core.order.is_declared(sender, reader.rank)) {
                merge(&mut reader.held, &mut reader.batch);
                cx.desk.holding.push(self.header.index);
            } else if reader.hand_over(cx.core) > cx.core.bridge.settings.max_messages {
                return Err(unread_error(&self.header.name, cx.core));
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn deliver_reply(&mut self, envelope: Envelope, body: M, cx: &mut Handout) -> SimResult {
        let is_bounce = TypeId::of::<M>() == TypeId::of::<UndeliverableRequest>();
        let request = envelope.reply_to().expect("a reply names its request");
        let asker = match cx.desk.requests.awaited(request) {
            None => None,
            Some(reply) if is_bounce || reply == TypeId::of::<M>() => {
                Some(cx.desk.requests.close(request, cx.core))
            }
            // Not the answer, but word on the way to it.
            Some(_) => return self.offer(envelope, envelope.to, body, cx).map(drop),
        };
        let is_gone = envelope.to.agent().is_some_and(|asker| cx.directory.entity(asker).is_none());
        let fate = match asker {
            None => Fate::Late,
            Some(_) if is_gone => Fate::Undeliverable,
            Some(_) => Fate::Delivered,
        };
        self.header.close((&envelope, &body), envelope.to, fate, cx.desk, cx.core)?;
        if let Some(asker) = asker {
            let reply =
                if is_bounce { Err(NoReply::Undeliverable) } else { Ok(Box::new(body) as _) };
            cx.desk.endings.push(Ending { asker, envelope, reply });
        }
        Ok(())
    }

    #[inline(never)]
    fn deliver_to_topic(&mut self, envelope: Envelope, body: M, cx: &mut Handout) -> SimResult {
        let subscribers = cx.desk.subscriptions.living(envelope.to, cx.directory);
        if !subscribers.is_empty()
            && envelope.link.is_some_and(|it| cx.desk.links.get_mut(it).is_none())
        {
            let error = self.header.error(&envelope, "comes over a link that this site lacks");
            return Err(
                error.help("add the link here too: it decides which subscribers are reached")
            );
        }
        let mail = (&envelope, &body as _);
        match subscribers.len().checked_sub(1) {
            Some(copies) => cx.desk.counts.open(copies as u64),
            None => self.header.close(mail, envelope.to, Fate::Undeliverable, cx.desk, cx.core)?,
        }
        let mut is_heard = false;
        for subscriber in subscribers.into_iter().map(Address::from) {
            if cx.desk.links.reaches(&envelope, subscriber, cx.core, cx.world) {
                is_heard |= self.offer(envelope, subscriber, body.clone(), cx)?;
            } else {
                // Nobody can tell that a lost copy had no reader.
                is_heard = true;
                self.header.close(mail, subscriber, Fate::Lost, cx.desk, cx.core)?;
            }
        }
        // One site cannot tell whether a global topic has readers elsewhere.
        if !is_heard && !envelope.to.is_global_topic() {
            cx.desk.bounce(&envelope);
        }
        Ok(())
    }

    /// Gives a letter to each reader that matches the recipient. Returns whether there was one.
    #[inline(always)]
    fn offer(
        &mut self,
        envelope: Envelope,
        recipient: Address,
        body: M,
        cx: &mut Handout,
    ) -> SimResult<bool> {
        let entity = recipient.agent().map(|agent| cx.directory.entity(agent));
        let mut matches = 0;
        for reader in &mut self.readers {
            reader.is_match = match (entity, &reader.filter) {
                (None, _) => recipient == Address::EVERYONE || recipient == reader.job,
                (Some(Some(entity)), Some(filter)) => filter.matches(entity, cx.world),
                (Some(entity), _) => entity.is_some(),
            };
            matches += usize::from(reader.is_match);
        }
        let entity = entity.flatten().unwrap_or(Entity::PLACEHOLDER);
        let letter = Letter { envelope, recipient, entity, body };
        let is_for_script = self.scripts.is_some() && self.offer_to_script(&letter, cx.core)?;

        // A recorder cannot answer, and must not change how a request ends.
        let is_delivered = is_for_script
            || match envelope.role {
                Role::Request => self.readers.iter().any(|it| it.is_match && !it.is_recorder),
                _ => matches > 0,
            };
        if !self.header.has_had_reader && self.header.traffic != Traffic::OptionalNotice {
            return Err(self.no_reader_error(&envelope));
        }
        let fate = if is_delivered { Fate::Delivered } else { Fate::Undeliverable };
        self.header.close((&envelope, &letter.body), recipient, fate, cx.desk, cx.core)?;

        for reader in self.readers.iter_mut().filter(|reader| reader.is_match) {
            let recipient = if recipient == Address::EVERYONE { reader.job } else { recipient };
            matches -= 1;
            if matches == 0 {
                reader.batch.push_back(Letter { recipient, ..letter });
                break;
            }
            reader.batch.push_back(Letter { recipient, ..letter.clone() });
        }
        Ok(is_delivered)
    }

    fn offer_to_script(&self, letter: &Letter<M>, core: &mut Core) -> SimResult<bool> {
        let (Some(scripts), Some(agent)) = (&self.scripts, letter.agent()) else {
            return Ok(false);
        };
        let mut scripts = scripts.lock();
        let Some(unread) = scripts.get_mut(&agent) else { return Ok(false) };
        let order = letter.envelope.reading_order();
        let place = unread.partition_point(|other| other.envelope.reading_order() <= order);
        unread.insert(place, letter.clone());
        core.woken_scripts.push(agent);
        if unread.len() > core.bridge.settings.max_messages {
            Err(unread_error(&self.header.name, core))
        } else {
            Ok(true)
        }
    }

    #[cold]
    fn no_reader_error(&self, envelope: &Envelope) -> SimError {
        let name = &self.header.name;
        let help = match self.header.traffic {
            Traffic::Notice(help) => help.to_owned(),
            _ => format!(
                "add a job with an `Inbox<{name}>`, or have a script `listen` before it arrives"
            ),
        };
        self.header.error(envelope, "is of a type that nothing reads").help(help)
    }
}

/// What handing out mail needs.
pub(super) struct Handout<'a> {
    pub desk: &'a mut Desk,
    pub core: &'a mut Core,
    pub world: &'a World,
    pub directory: &'a Directory,
}

#[cold]
fn unread_error(mail: &str, core: &Core) -> SimError {
    let limit = core.bridge.settings.max_messages;
    let cause = format!("more than {limit} `{mail}` wait unread in one inbox");
    SimError::new(ErrorKind::Limit, cause)
        .help("read them, send fewer, or raise `SimPlugin::max_messages`")
}
