//! What happened at a site, and to whom: firings, runs of tasks, mail and collisions.

use std::sync::Arc;

use bevy_ecs::archetype::ArchetypeId;
use foldhash::HashMap;
use serde::{Serialize, Serializer};
use tickwright_engine::{
    Address, AgentId, AgentName, Fate, Observation, RunFate, Sight, SimAccess, SimTime,
};
use tickwright_space::{Contacts, Pose};

/// The agents with serial numbers below this have timelines, until there are too many events.
const MAX_FOLLOWED: u64 = 1024;
/// With this few followed, events are dropped from the beginning instead.
const MIN_FOLLOWED: u64 = 16;
const MAX_FOLLOWED_JOBS: usize = 256;
const MAX_COLLISIONS: usize = 5000;

/// An index into the timeline's `labels`.
type Label = u32;

#[derive(Clone, Copy)]
pub(super) enum Party {
    Agent(AgentId),
    Other(Label),
}

impl Serialize for Party {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Agent(agent) => serializer.collect_str(agent),
            Self::Other(label) => label.serialize(serializer),
        }
    }
}

/// `page/film.js` reads these as JSON arrays. Each has its end, and spans counted back from that.
#[derive(Clone, Copy, Serialize)]
pub(super) enum Event {
    /// The task, its owner, and the spans since its trigger and since its start.
    Task(SimTime, Label, Option<Party>, u64, Option<u64>, RunFate),
    /// The type, the sender, the recipient, and the span since it was sent.
    Mail(SimTime, Label, Party, Party, u64, Fate),
}

/// A job's firings at even intervals.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Burst {
    job: Label,
    first: SimTime,
    last: SimTime,
    count: u64,
}

#[derive(Clone, Serialize)]
pub(super) struct Collision {
    time: SimTime,
    agent: Party,
    at: [f32; 2],
}

#[derive(Clone, Serialize)]
pub(super) struct Listed {
    id: Party,
    name: Option<String>,
    jobs: Arc<[Label]>,
}

#[derive(Default)]
pub(super) struct Timeline {
    pub labels: Vec<String>,
    pub agents: Vec<Listed>,
    pub events: Vec<Event>,
    pub bursts: Vec<Burst>,
    /// By the job's label.
    pub open_bursts: Vec<Option<Burst>>,
    pub collisions: Vec<Collision>,
    /// Counts the times that anything has been removed.
    pub thinnings: u64,
    max_events: usize,
    followed: u64,
    has_unfollowed: bool,
    has_unfollowed_jobs: bool,
    events_since: Option<SimTime>,
    bursts_since: Option<SimTime>,
    by_address: HashMap<Address, Label>,
    by_kind: HashMap<String, Label>,
    newcomers: Vec<AgentId>,
    collision_counts: HashMap<AgentId, u64>,
    has_looked: bool,
}

impl Event {
    fn end(&self) -> SimTime {
        let (Self::Task(end, ..) | Self::Mail(end, ..)) = self;
        *end
    }

    /// The least serial number among its agents, or 0 if it is the site's.
    fn least_serial(&self) -> u64 {
        let serial = |party: &Party| match party {
            Party::Agent(agent) => Some(agent.serial()),
            Party::Other(_) => None,
        };
        match self {
            Self::Task(_, _, owner, ..) => owner.as_ref().and_then(serial),
            Self::Mail(_, _, from, to, ..) => serial(from).into_iter().chain(serial(to)).min(),
        }
        .unwrap_or(0)
    }
}

impl Timeline {
    pub fn new(max_events: usize) -> Self {
        Self { max_events, followed: MAX_FOLLOWED, ..Self::default() }
    }

    pub fn observe(&mut self, now: SimTime, observation: &Observation) {
        let since = |end: SimTime, start: SimTime| end.as_nanos() - start.as_nanos();
        let event = match *observation {
            Observation::Spawned(agent) if agent.serial() < self.followed => {
                return self.newcomers.push(agent);
            }
            Observation::Despawned(agent) => {
                self.collision_counts.remove(&agent);
                return;
            }
            Observation::Named { address, name } if address.agent().is_none() => {
                self.label(address, || name.to_owned());
                return;
            }
            Observation::Fired(job) => return self.note_firing(job, now),
            Observation::Task { fate: RunFate::Declined, .. } => return,
            Observation::Task { task, owner, triggered, started, fate } => {
                let (task, owner) = (self.label(task, String::new), owner.map(Party::Agent));
                let started = started.map(|started| since(now, started));
                Event::Task(now, task, owner, since(now, triggered), started, fate)
            }
            Observation::Mail { kind, envelope, recipient, fate, .. } => {
                let (from, to) = (self.party(envelope.id().sender), self.party(recipient));
                let end = envelope.due().max(envelope.sent());
                Event::Mail(end, self.kind(kind), from, to, since(end, envelope.sent()), fate)
            }
            _ => return,
        };
        if event.least_serial() >= self.followed {
            self.has_unfollowed = true;
            return;
        }
        self.events.push(event);
        if self.events.len() > self.max_events {
            self.halve_events();
        }
    }

    fn label(&mut self, address: Address, name: impl FnOnce() -> String) -> Label {
        *self.by_address.entry(address).or_insert_with(|| {
            self.labels.push(name());
            self.labels.len() as Label - 1
        })
    }

    fn party(&mut self, address: Address) -> Party {
        let other = || Party::Other(self.label(address, || address.to_string()));
        address.agent().map_or_else(other, Party::Agent)
    }

    fn kind(&mut self, name: &str) -> Label {
        self.by_kind.get(name).copied().unwrap_or_else(|| {
            self.labels.push(name.to_owned());
            *self.by_kind.entry(name.to_owned()).or_insert(self.labels.len() as Label - 1)
        })
    }

    fn note_firing(&mut self, job: Address, now: SimTime) {
        let job = self.label(job, String::new);
        if job as usize >= MAX_FOLLOWED_JOBS {
            self.has_unfollowed_jobs = true;
            return;
        }
        self.open_bursts.resize(MAX_FOLLOWED_JOBS, None);
        let open = &mut self.open_bursts[job as usize];
        if let Some(Burst { first, last, count, .. }) = open {
            let (gap, span) =
                (now.as_nanos() - last.as_nanos(), last.as_nanos() - first.as_nanos());
            // A rate such as 30 Hz is even only to the nanosecond.
            if *count == 1 || gap.abs_diff(span / (*count - 1)) <= 1 {
                (*last, *count) = (now, *count + 1);
                return;
            }
        }
        self.bursts.extend(open.replace(Burst { job, first: now, last: now, count: 1 }));
        if self.bursts.len() > self.max_events / 8 {
            self.halve_bursts();
        }
    }

    /// Lists the new agents, and finds the collisions since the last look.
    pub fn look(&mut self, sight: &mut Sight) {
        let mut jobs_by_kind = HashMap::<ArchetypeId, Arc<[Label]>>::default();
        for agent in self.newcomers.drain(..) {
            let Some(entity) = sight.world().agent_entity(agent) else { continue };
            let entity = sight.world().entity(entity);
            let jobs = jobs_by_kind.entry(entity.archetype().id()).or_insert_with(|| {
                let jobs = sight.jobs_of(agent);
                let labels = jobs.iter().filter_map(|job| self.by_address.get(job).copied());
                labels.filter(|&job| (job as usize) < MAX_FOLLOWED_JOBS).collect()
            });
            let name = entity.get::<AgentName>().map(|name| name.as_str().to_owned());
            self.agents.push(Listed { id: Party::Agent(agent), name, jobs: jobs.clone() });
        }

        // A resumed run has had collisions before the film begins.
        let (time, is_first) = (sight.now(), !std::mem::replace(&mut self.has_looked, true));
        sight.each::<(&AgentId, &Pose, &Contacts)>(|(&agent, pose, contacts)| {
            let known = self.collision_counts.insert(agent, contacts.collisions).unwrap_or(0);
            if contacts.collisions > known && !is_first && self.collisions.len() < MAX_COLLISIONS {
                let at = pose.position.to_array().map(|it| it as f32);
                self.collisions.push(Collision { time, agent: Party::Agent(agent), at });
            }
        });
    }

    /// Whole timelines for fewer agents mislead less than timelines with holes, so those go first.
    pub fn halve_events(&mut self) {
        let target = self.events.len() / 2;
        while self.events.len() > target && self.followed > MIN_FOLLOWED {
            let (before, followed) = (self.events.len(), self.followed / 2);
            self.events.retain(|event| event.least_serial() < followed);
            self.has_unfollowed |= self.events.len() < before;
            self.followed = followed;
        }
        if self.events.len() > target + target / 2 {
            let mut dropped = self.events.drain(..self.events.len() - target);
            self.events_since = self.events_since.max(dropped.next_back().map(|event| event.end()));
        }
        self.thinnings += 1;
    }

    pub fn halve_bursts(&mut self) {
        let mut dropped = self.bursts.drain(..self.bursts.len().div_ceil(2));
        self.bursts_since = self.bursts_since.max(dropped.next_back().map(|burst| burst.last));
        self.thinnings += 1;
    }

    /// The agents from this serial number on have no timeline, if any such have had events.
    pub fn unfollowed_from(&self) -> Option<u64> {
        self.has_unfollowed.then_some(self.followed)
    }

    /// What has been left out.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let jobs = || format!("Firings are kept for the first {MAX_FOLLOWED_JOBS} jobs.");
        let is_full = self.collisions.len() >= MAX_COLLISIONS;
        [
            self.unfollowed_from()
                .map(|it| format!("Timelines are kept for the first {it} agents.")),
            self.events_since.map(|time| format!("Tasks and mail are kept from {time} on.")),
            self.bursts_since.map(|time| format!("Uneven firings are kept from {time} on.")),
            self.has_unfollowed_jobs.then(jobs),
            is_full.then(|| format!("The first {MAX_COLLISIONS} collisions are marked.")),
        ]
        .into_iter()
        .flatten()
    }
}
