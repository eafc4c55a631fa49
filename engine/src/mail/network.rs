//! What a site's links do to the mail that they carry.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::time::Duration;

use bevy_ecs::prelude::*;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Address, Envelope, Link, LinkId};
use crate::driver::Core;
use crate::error::{SimError, SimResult};
use crate::naming::key_of;
use crate::state::lacking;
use crate::time::nanos;
use crate::{Random, SimTime};

/// A site's links.
#[derive(Default)]
pub(crate) struct Network {
    lines: HashMap<LinkId, Line>,
    by_type: HashMap<TypeId, LinkId>,
    for_all: Option<LinkId>,
}

/// What each link remembers, in a fixed order.
#[derive(Serialize, Deserialize)]
pub(super) struct NetworkImage(
    BTreeMap<String, (bool, Horizon<Address>, Horizon<(Address, Address)>)>,
);

type Horizon<K> = BTreeMap<K, SimTime>;

/// A link in use.
pub(super) struct Line {
    link: Link,
    pub is_cut: bool,
    /// Until when each sender is sending. A shared medium has one entry.
    busy_until: Horizons<Address>,
    last_arrivals: Horizons<(Address, Address)>,
}

impl Network {
    /// Adds the link, or changes the one of its name.
    pub fn add(&mut self, link: Link) -> SimResult {
        link.check()?;
        let id = link.id();
        self.by_type.retain(|_, carrier| *carrier != id);
        self.for_all = self.for_all.filter(|&carrier| carrier != id);
        let clash = |other: LinkId, what: &str| {
            let (first, second) = (&self.lines[&other].link.name, &link.name);
            SimError::setup(format!("links `{first}` and `{second}` both {what}"))
        };
        if self.lines.get(&id).is_some_and(|line| line.link.name != link.name) {
            return Err(clash(id, "have the same id").help("rename one"));
        }
        const CHOOSE: &str = "keep one, and choose the other for single messages with `.over(..)`";
        for (mail, name) in &link.mail_types {
            if let Some(other) = self.by_type.insert(*mail, id).filter(|&other| other != id) {
                return Err(clash(other, &format!("carry `{name}`")).help(CHOOSE));
            }
        }
        if let Some(other) = link.carries_all.then(|| self.for_all.replace(id)).flatten() {
            return Err(clash(other, "carry all mail").help(CHOOSE));
        }
        let (busy_until, last_arrivals) = self
            .lines
            .remove(&id)
            .map(|old| (old.busy_until, old.last_arrivals))
            .unwrap_or_default();
        self.lines.insert(id, Line { link, is_cut: false, busy_until, last_arrivals });
        Ok(())
    }

    pub(super) fn image(&self, now: SimTime) -> NetworkImage {
        let line = |it: &Line| {
            (
                it.link.name.clone(),
                (it.is_cut, it.busy_until.after(now), it.last_arrivals.after(now)),
            )
        };
        NetworkImage(self.lines.values().map(line).collect())
    }

    pub(super) fn restore(&mut self, image: NetworkImage) -> SimResult {
        for (name, (is_cut, busy_until, last_arrivals)) in image.0 {
            let line = self.get_mut(LinkId::named(&name)).ok_or_else(|| lacking("link", &name))?;
            line.is_cut = is_cut;
            line.busy_until.times = busy_until.into_iter().collect();
            line.last_arrivals.times = last_arrivals.into_iter().collect();
        }
        Ok(())
    }

    #[inline]
    pub(super) fn carry_by_type(&self) -> bool {
        self.for_all.is_some() || !self.by_type.is_empty()
    }

    pub(super) fn choose(
        &self,
        named: Option<LinkId>,
        mail: TypeId,
        incoming: Option<LinkId>,
    ) -> Option<LinkId> {
        named.or_else(|| self.by_type.get(&mail).copied()).or(incoming).or(self.for_all)
    }

    pub(super) fn get_mut(&mut self, link: LinkId) -> Option<&mut Line> {
        self.lines.get_mut(&link)
    }

    pub(super) fn latency(&self, link: Option<LinkId>) -> Duration {
        link.and_then(|link| self.lines.get(&link)).map_or(Duration::ZERO, |line| line.link.latency)
    }

    /// Whether one subscriber's copy of the mail gets through.
    pub(super) fn reaches(
        &self,
        envelope: &Envelope,
        subscriber: Address,
        core: &Core,
        world: &World,
    ) -> bool {
        let line = envelope.link.and_then(|link| self.lines.get(&link));
        line.is_none_or(|line| {
            line.gets_through(envelope, subscriber, &mut luck(envelope, subscriber, core), world)
        })
    }
}

/// The draws for one message, which no other sender's traffic can shift.
fn luck(envelope: &Envelope, recipient: Address, core: &Core) -> Random {
    let path =
        [const { key_of("link") }, envelope.from.to_bits(), envelope.number, recipient.to_bits()];
    Random::derive(core.bridge.seed(), path)
}

impl Line {
    pub fn has_bandwidth(&self) -> bool {
        self.link.bits_per_second.is_some()
    }

    /// Sets the time at which the mail is due. Returns false if it is lost.
    pub fn transmit(
        &mut self,
        envelope: &mut Envelope,
        bytes: u64,
        core: &Core,
        world: &World,
    ) -> bool {
        let (link, now) = (&self.link, core.now);
        let (mut start, mut end) = (now, now);
        if let Some(rate) = link.bits_per_second {
            let queue = if link.is_shared { Address::EVERYONE } else { envelope.from };
            let busy_until = self.busy_until.at_least(queue, now);
            start = *busy_until;
            end = start.plus((bytes as f64 * 8e9 / rate).ceil() as u64);
            *busy_until = end;
        }
        let mut luck = luck(envelope, envelope.to, core);
        envelope.due = (end + link.latency).plus(luck.below(nanos(link.jitter).saturating_add(1)));

        let last_on_air = end.max(start.plus(1));
        let is_out = link.outages.iter().any(|out| out.start < last_on_air && start < out.end);
        let is_lost =
            !envelope.to.is_topic() && !self.gets_through(envelope, envelope.to, &mut luck, world);
        if self.is_cut || is_out || is_lost {
            return false;
        }
        if link.keeps_order {
            let last = self.last_arrivals.at_least((envelope.from, envelope.to), now);
            envelope.due = envelope.due.max(*last);
            *last = envelope.due;
        }
        true
    }

    fn gets_through(
        &self,
        envelope: &Envelope,
        recipient: Address,
        luck: &mut Random,
        world: &World,
    ) -> bool {
        let is_in_reach = match (&self.link.reach, envelope.from.agent(), recipient.agent()) {
            (Some(in_reach), Some(sender), Some(recipient)) => in_reach(world, sender, recipient),
            _ => true,
        };
        is_in_reach && !luck.chance(self.link.loss)
    }
}

/// Times that matter only until they have passed, and are then forgotten.
struct Horizons<K> {
    times: HashMap<K, SimTime>,
    prune_at: usize,
}

impl<K> Default for Horizons<K> {
    fn default() -> Self {
        Self { times: HashMap::default(), prune_at: 0 }
    }
}

impl<K: std::hash::Hash + Ord + Copy> Horizons<K> {
    fn after(&self, now: SimTime) -> Horizon<K> {
        self.times
            .iter()
            .filter(|(_, time)| **time > now)
            .map(|(&key, &time)| (key, time))
            .collect()
    }

    fn at_least(&mut self, key: K, now: SimTime) -> &mut SimTime {
        if self.times.len() >= self.prune_at {
            self.times.retain(|_, time| *time > now);
            self.prune_at = 2 * self.times.len() + self.times.capacity() / 4 + 64;
        }
        let time = self.times.entry(key).or_default();
        *time = now.max(*time);
        time
    }
}
