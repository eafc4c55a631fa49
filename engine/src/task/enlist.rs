//! Checks a task's declaration, and connects it to the world and the mail.

use bevy_ecs::lifecycle::Add;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemAccess;

use super::declare::{Blueprint, Gather, Placement};
use super::table::Enlisted;
use super::{Latency, TaskStats};
use crate::driver::Engine;
use crate::error::{SimError, SimResult};
use crate::job::{Body, JobSpec};
use crate::{Address, AgentId, SimTime};

impl Engine {
    pub(crate) fn enlist_task(
        &mut self,
        mut blueprint: Blueprint,
        spec: &JobSpec,
        address: Address,
        world: &mut World,
    ) -> SimResult<(Body, SystemAccess)> {
        let latency = check(&blueprint, spec)?;
        let (access, owners) = match &mut blueprint.gather {
            Gather::Agents { system, owners } => (system.initialize(world), Some(*owners)),
            Gather::Site(system) => (system.initialize(world), None),
        };
        let commit_access = blueprint.commit.as_mut().map(|commit| commit.initialize(world));
        let mut inboxes = Vec::new();
        for open in &blueprint.inboxes {
            let owners = owners.map(|owners| owners(world));
            inboxes.push(open(address, owners, &mut self.post, &self.core, world)?);
        }
        let endings = (blueprint.open_endings)(&mut self.post, &self.core, world)?;
        let matcher = owners.map(|owners| owners(world));
        self.core.bridge.directory.borrow_mut().announces_changes = true;

        let is_asap = blueprint.is_asap;
        if let Some(matcher) = matcher.as_ref().filter(|_| is_asap) {
            let newcomers = self.welcome_owners(self.tasks.list.vacant_key(), address);
            world.spawn(newcomers.with_components(matcher.required()));
        }
        let task = self.tasks.list.insert(Enlisted {
            blueprint,
            latency,
            address,
            rank: 0,
            name_rank: 0,
            commit_access: commit_access.unwrap_or_default(),
            matcher,
            inboxes,
            endings,
            owners: Default::default(),
            released: Vec::new(),
            idle: Vec::new(),
            is_pending: false,
            starts_for_all: is_asap,
            rate_fired_at: SimTime::NEVER,
            host_cost: None,
            stats: TaskStats { name: spec.name.clone(), ..TaskStats::default() },
        });
        if is_asap {
            self.tasks.mark_pending(task);
        }
        Ok((Body::Task(task), access))
    }

    /// An observer that starts an asap task for the agents that come to match it.
    fn welcome_owners(&self, task: usize, address: Address) -> Observer {
        let bridge = self.core.bridge.clone();
        Observer::new(move |added: On<Add<()>>, agents: Query<&AgentId>| {
            let entity = added.entity;
            let Ok(&agent) = agents.get(entity) else { return };
            bridge.defer(move |engine, _| {
                // The task may have been removed since.
                if let Some(it) = engine.tasks.list.get_mut(task).filter(|it| it.address == address)
                {
                    it.idle.push((agent.into(), entity));
                    engine.tasks.mark_pending(task);
                }
                Ok(())
            });
        })
    }
}

fn check(task: &Blueprint, spec: &JobSpec) -> SimResult<Latency> {
    let refuse = |fault: &str, help: &str| {
        Err(SimError::setup(format!("task `{}` {fault}", spec.name)).help(help))
    };
    let Some(latency) = task.latency.clone() else {
        return refuse("has no latency", "say how long it takes with `.takes(..)`");
    };
    latency.check(&spec.name)?;
    if task.is_asap && (latency.can_be_zero() || task.deadline.is_some_and(|it| it.is_zero())) {
        return refuse(
            "is asap and can take no time, so time could stand still",
            "give it a least latency, and any deadline, above zero",
        );
    }
    if task.is_asap && !spec.conditions.is_empty() && spec.rate.is_none() {
        return refuse(
            "is asap and has `run_if`, so once skipped it would never start again",
            "add `.every(..)` to say how often to try again",
        );
    }
    if task.budget.is_some() && !matches!(latency, Latency::Counted { .. }) {
        return refuse(
            "has a budget, but its latency does not depend on its work",
            "give it `Latency::counted(..)`",
        );
    }
    let is_sites = matches!(task.gather, Gather::Site(_));
    if is_sites && matches!(task.placement, Some(Placement::Own)) {
        return refuse("belongs to the site, which has no processor", "use `.on_processor(..)`");
    }
    if is_sites && task.keep.is_some() {
        return refuse(
            "belongs to the site, which has no components to keep",
            "put the state in its result, and gather that",
        );
    }
    Ok(latency)
}
