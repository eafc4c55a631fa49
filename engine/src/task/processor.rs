//! Virtual computers, whose cores tasks wait for.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use serde::{Deserialize, Serialize};

use super::ProcessorStats;
use super::table::{RunId, Tasks};
use crate::bridge::Bridge;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::{Address, AgentId, SimTime};

/// Makes an agent a computer: one robot's CPU, or a server that a fleet shares.
///
/// The tasks placed on it wait for a free core, by priority, then arrival, then canonical order,
/// then owner. A run keeps its core until it ends. To change a processor, insert another.
#[derive(Component, Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[component(immutable, on_insert = install, on_remove = uninstall)]
pub struct Processor {
    /// How many runs it serves at once.
    pub cores: u32,
    /// Divides the latency of the runs on it.
    pub speed: f64,
}

impl Processor {
    /// A processor with this many cores, and a speed of 1.
    pub fn new(cores: u32) -> Self {
        Self { cores, speed: 1.0 }
    }

    /// Sets the speed: at 2, every task takes half as long.
    pub fn speed(self, speed: f64) -> Self {
        Self { speed, ..self }
    }
}

fn install(world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let processor = *world.get::<Processor>(entity).expect("it was just inserted");
    let agent = world.get::<AgentId>(entity).copied();
    world.resource::<Bridge>().defer(move |engine, _| {
        let Some(agent) = agent else {
            return Err(SimError::setup("a `Processor` is on an entity that is no agent")
                .help("spawn it with `spawn_agent`"));
        };
        if processor.cores == 0 || !(processor.speed.is_finite() && processor.speed > 0.0) {
            return Err(SimError::setup(format!("agent {agent} has {processor:?}"))
                .help("give it at least one core, and a finite speed above zero"));
        }
        engine.tasks.processors.install(agent, processor, engine.core.now);
        Ok(())
    });
}

fn uninstall(world: DeferredWorld, context: HookContext) {
    let Some(&agent) = world.get::<AgentId>(context.entity) else { return };
    world.resource::<Bridge>().defer(move |engine, _| {
        let removed = engine.tasks.processors.all.remove(&agent);
        match removed.map_or(0, |cores| cores.waiting.len()) {
            0 => Ok(()),
            waiting => {
                let cause =
                    format!("the processor of {agent} is gone, and {waiting} runs wait for it");
                Err(SimError::new(ErrorKind::Failed, cause)
                    .help("keep a shared processor for as long as its tasks are triggered"))
            }
        }
    });
}

/// A run's place in a processor's queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub priority: Reverse<i32>,
    pub arrival: SimTime,
    pub rank: usize,
    pub owner: Address,
    pub run: RunId,
}

#[derive(Default)]
pub(super) struct Processors {
    pub all: BTreeMap<AgentId, Cores>,
    /// Those that may have both a free core and a waiting run.
    unsettled: BTreeSet<AgentId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cores {
    processor: Processor,
    busy: u32,
    /// A snapshot has these with their runs.
    #[serde(skip)]
    waiting: BTreeSet<Ticket>,
    accounted_to: SimTime,
    busy_core_secs: f64,
    core_secs: f64,
}

impl Cores {
    /// Busy and total core time, up to now.
    fn usage(&self, now: SimTime) -> (f64, f64) {
        let span = (now - self.accounted_to).as_secs_f64();
        let busy = self.busy_core_secs + span * f64::from(self.busy);
        (busy, self.core_secs + span * f64::from(self.processor.cores.max(self.busy)))
    }

    fn account(&mut self, now: SimTime) {
        (self.busy_core_secs, self.core_secs) = self.usage(now);
        self.accounted_to = now;
    }

    fn can_start(&self) -> bool {
        self.busy < self.processor.cores && !self.waiting.is_empty()
    }
}

impl Processors {
    #[inline]
    pub fn has_work(&self) -> bool {
        !self.unsettled.is_empty()
    }

    fn install(&mut self, agent: AgentId, processor: Processor, now: SimTime) {
        self.all.entry(agent).or_insert(Cores {
            processor,
            busy: 0,
            waiting: BTreeSet::new(),
            accounted_to: now,
            busy_core_secs: 0.0,
            core_secs: 0.0,
        });
        self.change(agent, |cores| {
            cores.account(now);
            cores.processor = processor;
        });
    }

    /// Returns false if there is no such processor.
    fn change(&mut self, processor: AgentId, change: impl FnOnce(&mut Cores)) -> bool {
        let Some(cores) = self.all.get_mut(&processor) else { return false };
        change(cores);
        if cores.can_start() {
            self.unsettled.insert(processor);
        }
        true
    }

    pub fn join(&mut self, processor: AgentId, ticket: Ticket, task: &str) -> SimResult {
        if self.change(processor, |cores| _ = cores.waiting.insert(ticket)) {
            return Ok(());
        }
        let cause = format!("task `{task}` is placed on agent {processor}, which has no processor");
        Err(SimError::setup(cause).help("add `Processor::new(cores)` to that agent"))
    }

    pub fn leave(&mut self, processor: AgentId, ticket: &Ticket) {
        self.change(processor, |cores| _ = cores.waiting.remove(ticket));
    }

    pub fn release(&mut self, processor: AgentId, now: SimTime) {
        self.change(processor, |cores| {
            cores.account(now);
            // The core may belong to a processor that this one has replaced.
            cores.busy = cores.busy.saturating_sub(1);
        });
    }

    /// Gives a free core to a waiting run. Returns that run, and the processor's speed.
    #[inline]
    pub fn next_to_start(&mut self, now: SimTime) -> Option<(RunId, f64)> {
        while let Some(processor) = self.unsettled.first() {
            if let Some(cores) = self.all.get_mut(processor).filter(|cores| cores.can_start()) {
                cores.account(now);
                cores.busy += 1;
                return Some((cores.waiting.pop_first()?.run, cores.processor.speed));
            }
            self.unsettled.pop_first();
        }
        None
    }
}

impl Tasks {
    pub fn processor_stats(&self, now: SimTime) -> impl Iterator<Item = ProcessorStats> {
        self.processors.all.iter().map(move |(&agent, cores)| {
            let (busy, total) = cores.usage(now);
            let utilisation = if total > 0.0 { busy / total } else { 0.0 };
            ProcessorStats { agent, utilisation, waiting: cores.waiting.len() }
        })
    }
}
