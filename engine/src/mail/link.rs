//! Links: what a network does to the mail that it carries.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroU32;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Address, Envelope, Mail};
use crate::driver::Core;
use crate::error::{SimError, SimResult};
use crate::job::Acting;
use crate::naming::{key_of, type_name};
use crate::state::lacking;
use crate::time::nanos;
use crate::{AgentId, Random, SimTime};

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
    name: String,
    latency: Duration,
    jitter: Duration,
    loss: f64,
    bits_per_second: Option<f64>,
    is_shared: bool,
    keeps_order: bool,
    outages: Vec<Range<SimTime>>,
    reach: Option<Arc<dyn Fn(&World, AgentId, AgentId) -> bool + Send + Sync>>,
    mail_types: Vec<(TypeId, String)>,
    carries_all: bool,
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

    fn check(&self) -> SimResult {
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
    is_cut: bool,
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
    let path = [key_of("link"), envelope.from.to_bits(), envelope.number, recipient.to_bits()];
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
