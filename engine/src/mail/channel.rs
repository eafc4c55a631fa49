//! The mail of one type, from its draft until it is due.

use std::any::{Any, TypeId};
use std::sync::Arc;

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;

use super::carriers::Carriers;
use super::delivery::{Handout, Reader};
use super::image::ChannelState;
use super::office::{Desk, Ranks};
use super::outbox::Draft;
use super::{Address, Envelope, Export, Fate, InFlight, Mail, ScriptMail};
use crate::driver::Core;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::naming::type_name;
use crate::state::{decode, encode};
use crate::time::Event;
use crate::{AgentId, Observation, Phase, SiteId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    /// Counted, and shown to watchers.
    Mail,
    /// The engine's own, which something must read. It holds the remedy if nothing does.
    Notice(&'static str),
    /// The engine's own, for whoever cares.
    OptionalNotice,
}

/// What a channel has whatever its type.
pub(super) struct Header {
    pub index: usize,
    pub name: Arc<str>,
    pub traffic: Traffic,
    pub has_had_reader: bool,
    pub deliveries: u64,
    /// The channels on which replies of this type reach those who asked.
    pub answer_channels: Vec<usize>,
    /// The types of [`Asker`](super::Asker) that have sent a request of this type.
    pub asker_kinds: Vec<TypeId>,
    pub component: ComponentId,
    /// Whether no job can see its mail in flight.
    is_unseen: bool,
}

/// How a batch of drafts leaves.
#[derive(Clone, Copy)]
pub(super) struct Dispatch {
    /// Whether zero-delay mail arrives at once.
    pub is_express: bool,
    /// Other mail may be sent between runs, when the program can see it.
    pub is_from_job: bool,
}

pub(super) struct Channel<M: Mail> {
    pub header: Header,
    pub readers: Vec<Reader<M>>,
    pub scripts: Option<ScriptMail<M>>,
    /// Due now, and not yet handed to the readers.
    pub arrived: Vec<(Envelope, M)>,
    pub in_flight: Carriers<M>,
}

impl Header {
    /// Counts what became of a message.
    #[inline]
    pub fn close(
        &self,
        (envelope, body): (&Envelope, &dyn erased_serde::Serialize),
        recipient: Address,
        fate: Fate,
        desk: &mut Desk,
        core: &mut Core,
    ) -> SimResult {
        if self.traffic != Traffic::Mail {
            return Ok(());
        }
        desk.counts.close(fate);
        if core.watchers.is_empty() {
            return Ok(());
        }
        core.observe(&Observation::Mail { kind: &self.name, envelope, recipient, fate, body })
    }

    #[cold]
    pub fn error(&self, envelope: &Envelope, fault: impl std::fmt::Display) -> SimError {
        let Envelope { from, to, .. } = envelope;
        SimError::new(ErrorKind::Mail, format!("`{}` from {from} to {to} {fault}", self.name))
    }
}

impl<M: Mail> Channel<M> {
    pub fn new(index: usize, core: &Core, world: &mut World) -> Self {
        let (name, component) = (type_name::<M>(), world.register_component::<InFlight<M>>());
        let header = Header {
            index,
            name: name.into(),
            traffic: Traffic::Mail,
            has_had_reader: false,
            deliveries: 0,
            answer_channels: Vec::new(),
            asker_kinds: Vec::new(),
            component,
            is_unseen: !core.seen_by_jobs.has_read(component),
        };
        let in_flight = Carriers::new(index, world);
        Self { header, readers: Vec::new(), scripts: None, arrived: Vec::new(), in_flight }
    }

    /// Sends the drafts on their way.
    #[inline]
    pub fn post(
        &mut self,
        drafts: &mut Vec<Draft<M>>,
        Dispatch { is_express, is_from_job }: Dispatch,
        desk: &mut Desk,
        core: &mut Core,
        world: &mut World,
    ) -> SimResult {
        let mut directory = core.bridge.directory.borrow_mut();
        for Draft { envelope, .. } in drafts.iter_mut() {
            let sent = match envelope.from.agent().and_then(|agent| directory.mail_sent(agent)) {
                Some(sent) => sent,
                None if envelope.from.site() == Some(core.site) => desk.mail_sent(envelope.from),
                None => {
                    let error =
                        self.header.error(envelope, "has a sender that is not at this site");
                    return Err(error.help("send in the name of a local agent"));
                }
            };
            *sent += 1;
            envelope.number = *sent;
            envelope.sent = core.now;
            envelope.due = core.now;
        }
        drop(directory);
        if self.header.traffic == Traffic::Mail {
            desk.counts.open(drafts.len() as u64);
        }

        for mut draft in drafts.drain(..) {
            let is_plain = draft.extras.is_none() && draft.envelope.link.is_none();
            if (!is_plain || desk.links.carry_by_type())
                && !self.route(&mut draft, desk, core, world)?
            {
                continue;
            }
            let Draft { mut envelope, delay_nanos, body, .. } = draft;
            envelope.due = core.grid.round_up(envelope.due.plus(delay_nanos));
            if envelope.to.site() != Some(core.site)
                && !self.export(&envelope, delay_nanos, &body, desk, core)?
            {
                continue;
            }
            if envelope.due == core.now {
                envelope.round = core.round;
                // A script that is yet to start could not have listened for it.
                let is_early = |agent| core.unstarted_scripts.contains(&agent);
                if is_express && !envelope.to.agent().is_some_and(is_early) {
                    self.arrived.push((envelope, body));
                    continue;
                }
            }
            if is_from_job && self.header.is_unseen && self.in_flight.has_convoy_for(&envelope) {
                self.in_flight.join_convoy(envelope, body, &mut core.agenda);
            } else {
                self.in_flight.load(envelope, body, &mut core.agenda, world);
            }
        }
        Ok(())
    }

    /// Opens the draft's request, and puts it on its link. Returns false if it is lost there.
    #[inline(never)]
    fn route(
        &self,
        draft: &mut Draft<M>,
        desk: &mut Desk,
        core: &mut Core,
        world: &World,
    ) -> SimResult<bool> {
        let Draft { envelope, extras, body, delay_nanos } = draft;
        let extras = extras.take().map(|extras| *extras).unwrap_or_default();
        if let Some((asker, timeout)) = extras.request {
            desk.requests.open(envelope, asker, timeout, core);
        }
        envelope.link = match self.header.traffic {
            Traffic::Mail => desk.links.choose(extras.link, TypeId::of::<M>(), envelope.link),
            _ => envelope.link,
        };
        let Some(link) = envelope.link else { return Ok(true) };
        let Some(link) = desk.links.get_mut(link) else {
            let error = self.header.error(envelope, "is sent over a link that this site lacks");
            return Err(
                error.help("add the link with `add_link`, at every site that sends over it")
            );
        };
        let bytes = match extras.bytes {
            Some(bytes) => bytes,
            None if link.has_bandwidth() => encode(body)?.len() as u64,
            None => 0,
        };
        if link.transmit(envelope, bytes, core, world) {
            return Ok(true);
        }
        envelope.due = envelope.due.plus(*delay_nanos);
        self.header.close((envelope, body), envelope.to, Fate::Lost, desk, core)?;
        Ok(false)
    }

    /// Hands a copy to each other site that it is for. Returns whether it is for this one too.
    #[inline(never)]
    fn export(
        &self,
        envelope: &Envelope,
        delay_nanos: u64,
        body: &M,
        desk: &mut Desk,
        core: &Core,
    ) -> SimResult<bool> {
        let settings = &core.bridge.settings;
        let sites = match envelope.to.site() {
            Some(SiteId(site)) if site < settings.site_count => site..site + 1,
            None if envelope.to.is_global_topic() => 0..settings.site_count,
            // Mail to a site that does not exist turns out undeliverable here.
            _ => return Ok(true),
        };
        let is_for_here = sites.contains(&core.site.0);
        for site in sites.map(SiteId).filter(|&site| site != core.site) {
            // The least that it could have taken, so that the error does not depend on a draw.
            let least = desk.links.latency(envelope.link).saturating_add(crate::ns(delay_nanos));
            if least < settings.lookahead {
                let fault = format!("crosses sites in as little as {least:?}");
                return Err(self.header.error(envelope, fault).help(format!(
                    "give it a delay or a link of at least the lookahead, {:?}",
                    settings.lookahead
                )));
            }
            let (kind, bytes) = (self.header.name.clone(), encode(body)?);
            let is_counted = self.header.traffic == Traffic::Mail;
            desk.counts.open((is_counted && is_for_here).into());
            desk.exports.push(Export { site, kind, is_counted, envelope: *envelope, bytes });
        }
        Ok(is_for_here)
    }
}

/// A channel, with its type forgotten.
pub(super) trait AnyChannel: ChannelState + Any + Send {
    fn header(&self) -> &Header;
    fn header_mut(&mut self) -> &mut Header;
    /// Takes the due mail out of its entities.
    fn land(&mut self, events: &[Event], world: &mut World);
    fn land_import(&mut self, import: &Export) -> SimResult;
    fn list_recipients(&mut self, events: &[Event], agents: &mut Vec<AgentId>, world: &World);
    fn deliver(&mut self, sender_rank: Option<usize>, cx: &mut Handout) -> SimResult;
    fn release_held(&mut self, core: &mut Core);
    fn has_reader_after(&self, sender_rank: usize, core: &Core) -> bool;
    fn relink(&mut self, ranks: &Ranks, core: &Core);
    fn remove_readers(&mut self, job: Address);
    fn forget_script(&mut self, agent: AgentId);
    fn tidy(&mut self, core: &mut Core, world: &mut World);
}

impl<M: Mail> AnyChannel for Channel<M> {
    fn header(&self) -> &Header {
        &self.header
    }

    fn header_mut(&mut self) -> &mut Header {
        &mut self.header
    }

    fn land(&mut self, events: &[Event], world: &mut World) {
        self.in_flight.unload(events, &mut self.arrived, world);
        if !self.header.is_unseen {
            self.in_flight.despawn_spent(world);
        }
    }

    fn land_import(&mut self, import: &Export) -> SimResult {
        self.arrived.push((import.envelope, decode(&import.bytes)?));
        Ok(())
    }

    fn list_recipients(&mut self, events: &[Event], agents: &mut Vec<AgentId>, world: &World) {
        let mail = self.in_flight.iter_many(events, world);
        agents.extend(mail.filter_map(|mail| mail.envelope.to.agent()));
    }

    fn deliver(&mut self, sender_rank: Option<usize>, cx: &mut Handout) -> SimResult {
        self.deliver_arrived(sender_rank, cx)
    }

    fn release_held(&mut self, core: &mut Core) {
        self.readers.iter_mut().for_each(|reader| reader.release_held(core));
    }

    fn has_reader_after(&self, sender_rank: usize, core: &Core) -> bool {
        // Later phases get what Physics sends in step 2, and a recorder by the end of the tick.
        let is_physics = core.order.phase(sender_rank) == Phase::Physics;
        let last = if is_physics { Phase::Physics } else { Phase::Act };
        self.readers.iter().any(|reader| {
            core.order.is_declared(sender_rank, reader.rank)
                && core.order.phase(reader.rank) <= last
        })
    }

    fn relink(&mut self, ranks: &Ranks, core: &Core) {
        self.header.is_unseen = !core.seen_by_jobs.has_read(self.header.component);
        for reader in &mut self.readers {
            let (rank, spec) = ranks[&reader.job];
            (reader.rank, reader.is_recorder) = (rank, spec.phase == Phase::Record);
            reader.is_trigger = spec.mail_triggers.iter().any(|(m, _)| *m == TypeId::of::<M>());
        }
    }

    fn remove_readers(&mut self, job: Address) {
        self.readers.retain(|reader| reader.job != job);
    }

    fn forget_script(&mut self, agent: AgentId) {
        self.scripts.iter().for_each(|scripts| drop(scripts.lock().remove(&agent)));
    }

    fn tidy(&mut self, core: &mut Core, world: &mut World) {
        self.in_flight.tidy(&mut core.agenda, world);
    }
}
