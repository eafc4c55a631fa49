//! The mail that waits, as digests, watchers and images see it.

use std::collections::{BTreeMap, VecDeque};

use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};

use super::channel::{Channel, Traffic};
use super::network::NetworkImage;
use super::request::{RequestImage, UndeliverableRequest};
use super::topic::Subscriptions;
use super::{Address, Envelope, Export, Fate, InFlight, Letter, Mail, MailCounts, PostOffice};
use crate::driver::Core;
use crate::error::SimResult;
use crate::state::{Tally, decode, encode, lacking};
use crate::{Observation, SimTime};

#[derive(Serialize, Deserialize)]
pub(crate) struct PostImage {
    counts: MailCounts,
    mail_sent: BTreeMap<Address, u64>,
    subscriptions: Subscriptions,
    links: NetworkImage,
    requests: Vec<RequestImage>,
    /// With any that has yet to leave for another site.
    imports: Vec<Export>,
    /// The encoded mail of each channel that has any.
    channels: BTreeMap<String, Vec<u8>>,
}

/// The mail in flight in the order of its rows, and each reader's unread letters.
type Waiting<M> = (Vec<(Envelope, M)>, Vec<VecDeque<Letter<M>>>);

pub(super) trait ChannelState {
    fn tally(&mut self, tally: &mut Tally, world: &World) -> SimResult;
    fn show_in_flight(&mut self, imports: &[&Export], core: &mut Core, world: &World) -> SimResult;
    fn image(&mut self, world: &World) -> SimResult<Option<Vec<u8>>>;
    fn despawn_all(&mut self, world: &mut World);
    fn restore(&mut self, image: &[u8], core: &mut Core, world: &mut World) -> SimResult;
}

impl<M: Mail> Channel<M> {
    fn copy_in_flight(&mut self, world: &World) -> Vec<(Envelope, M)> {
        self.in_flight.iter(world).map(|mail| (mail.envelope, M::clone(mail))).collect()
    }
}

impl<M: Mail> ChannelState for Channel<M> {
    fn tally(&mut self, tally: &mut Tally, world: &World) -> SimResult {
        let mut add = |holder: Address, name: &str, envelope: &Envelope, body: &M| {
            // A recorder's tick can shift the round, which changes nothing else.
            tally.add(Some(holder), name, &(body, Envelope { round: 0, ..*envelope }))
        };
        let name = &self.header.name;
        let (flying, unread) = (format!("{name} in flight"), format!("unread {name}"));
        self.in_flight
            .iter(world)
            .try_for_each(|it| add(it.envelope.to, &flying, &it.envelope, it))?;
        for reader in self.readers.iter().filter(|it| !it.is_recorder) {
            reader
                .unread
                .borrow()
                .iter()
                .try_for_each(|it| add(reader.job, &unread, &it.envelope, it))?;
        }
        let Some(scripts) = &self.scripts else { return Ok(()) };
        scripts
            .lock()
            .values()
            .flatten()
            .try_for_each(|it| add(it.recipient, &unread, &it.envelope, it))
    }

    fn show_in_flight(&mut self, imports: &[&Export], core: &mut Core, world: &World) -> SimResult {
        let mut mail = self.copy_in_flight(world);
        for import in imports.iter().filter(|import| import.kind == self.header.name) {
            mail.push((import.envelope, decode(&import.bytes)?));
        }
        mail.sort_by_key(|(envelope, _)| envelope.reading_order());
        let (kind, fate) = (&self.header.name, Fate::InFlight);
        mail.iter().try_for_each(|(envelope, body)| {
            core.observe(&Observation::Mail { kind, envelope, recipient: envelope.to, fate, body })
        })
    }

    fn image(&mut self, world: &World) -> SimResult<Option<Vec<u8>>> {
        let unread = self.readers.iter().map(|reader| reader.unread.borrow().clone()).collect();
        let waiting: Waiting<M> = (self.copy_in_flight(world), unread);
        let is_empty = waiting.0.is_empty() && waiting.1.iter().all(VecDeque::is_empty);
        (!is_empty).then(|| encode(&waiting)).transpose()
    }

    fn despawn_all(&mut self, world: &mut World) {
        let mut mail = world.query::<(Entity, &mut InFlight<M>)>();
        // Without its body, a message is not counted as lost.
        let emptied = mail.iter_mut(world).map(|(entity, mut it)| (it.body.take(), entity).1);
        emptied.collect::<Vec<_>>().into_iter().for_each(|entity| _ = world.despawn(entity));
    }

    fn restore(&mut self, image: &[u8], core: &mut Core, world: &mut World) -> SimResult {
        let (in_flight, unread): Waiting<M> = decode(image)?;
        for (envelope, body) in in_flight {
            self.in_flight.load(envelope, body, &mut core.agenda, world);
        }
        for (reader, letters) in self.readers.iter().zip(unread) {
            *reader.unread.borrow_mut() =
                letters.into_iter().map(|it| it.addressed_in(world)).collect();
        }
        Ok(())
    }
}

impl PostOffice {
    fn imports_from_sites(&self) -> Vec<&Export> {
        self.imports.iter().map(|(_, import)| import).filter(|it| !it.is_from_outside()).collect()
    }

    pub fn tally(&mut self, tally: &mut Tally, world: &World) -> SimResult {
        self.channels.iter_mut().try_for_each(|channel| channel.tally(tally, world))?;
        let mut imports = self.imports_from_sites().into_iter();
        imports.try_for_each(|it| tally.add(Some(it.envelope.to), "mail from another site", it))
    }

    pub fn show_in_flight(&mut self, core: &mut Core, world: &World) -> SimResult {
        let mut channels = std::mem::take(&mut self.channels);
        let imports = self.imports_from_sites();
        let mut counted = channels.iter_mut().filter(|it| it.header().traffic == Traffic::Mail);
        let shown = counted.try_for_each(|channel| channel.show_in_flight(&imports, core, world));
        self.channels = channels;
        shown
    }

    pub fn image(&mut self, now: SimTime, world: &World) -> SimResult<PostImage> {
        let mut channels = BTreeMap::new();
        for channel in &mut self.channels {
            channels.extend(
                channel.image(world)?.map(|mail| (channel.header().name.to_string(), mail)),
            );
        }
        let imports = self.imports.iter().map(|(_, import)| import).chain(&self.desk.exports);
        Ok(PostImage {
            counts: self.desk.counts,
            mail_sent: self
                .desk
                .mail_sent
                .iter()
                .map(|(&sender, &count)| (sender, count))
                .collect(),
            subscriptions: self.desk.subscriptions.clone(),
            links: self.desk.links.image(now),
            requests: self.requests_image()?,
            imports: imports.cloned().collect(),
            channels,
        })
    }

    pub fn despawn_all_mail(&mut self, world: &mut World) {
        self.channels.iter_mut().for_each(|channel| channel.despawn_all(world));
    }

    pub fn restore(&mut self, image: PostImage, core: &mut Core, world: &mut World) -> SimResult {
        self.open::<UndeliverableRequest>(Traffic::OptionalNotice, core, world)?;
        self.restore_requests(image.requests, core, world)?;
        for (name, mail) in image.channels {
            let channel = self.find_by_name(&name).ok_or_else(|| lacking("mail", &name))?;
            self.channels[channel].restore(&mail, core, world)?;
        }
        self.imports.clear();
        let (imports, exports) =
            image.imports.into_iter().partition::<Vec<_>, _>(|it| it.site == core.site);
        imports.into_iter().for_each(|import| self.import(import, core));
        self.desk.exports = exports;
        self.desk.counts = image.counts;
        self.desk.mail_sent = image.mail_sent.into_iter().collect();
        self.desk.subscriptions = image.subscriptions;
        self.desk.links.restore(image.links)
    }
}
