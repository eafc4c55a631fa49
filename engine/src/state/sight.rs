use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use bevy_ecs::query::{QueryItem, ReadOnlyQueryData};

use crate::driver::Engine;
use crate::error::SimResult;
use crate::job::Body;
use crate::{Address, AgentId, Fact, Metric, SimAccess, SimError, SimTime};

/// A site between two ticks, as a [`Watcher`](crate::Watcher) sees it. It can only be read.
pub struct Sight<'a> {
    engine: &'a mut Engine,
    world: &'a mut World,
    unchanged_until: SimTime,
}

impl Sight<'_> {
    /// The site's world.
    pub fn world(&self) -> &World {
        self.world
    }

    /// The virtual time.
    pub fn now(&self) -> SimTime {
        self.engine.core.now
    }

    /// No tick comes before this time.
    pub fn unchanged_until(&self) -> SimTime {
        self.unchanged_until
    }

    /// Visits each entity or resource that has this query data.
    pub fn each<Q: ReadOnlyQueryData>(&mut self, visit: impl FnMut(QueryItem<Q>)) {
        let (mut query, Engine { post, core, .. }) = (self.world.query::<Q>(), &mut *self.engine);
        post.tidy_for(query.component_access().access(), core, self.world);
        query.iter(self.world).for_each(visit);
    }

    /// This site's metrics.
    pub fn metrics(&mut self) -> Result<BTreeMap<String, Metric>, SimError> {
        self.engine.metrics(self.world)
    }

    /// Shows each registered component of a living agent.
    pub fn inspect(&self, agent: AgentId, mut show: impl FnMut(Fact)) {
        let Some(entity) = self.world.agent_entity(agent) else { return };
        for (name, kind) in self.engine.state.kinds.iter().filter(|(_, kind)| kind.is_digested) {
            if let Some(value) = (kind.read)(self.world.entity(entity)) {
                show(Fact { holder: Some(agent.into()), name, value });
            }
        }
    }

    /// The jobs, other than tasks, that have a query which a living agent matches.
    pub fn jobs_of(&self, agent: AgentId) -> Vec<Address> {
        let Some(entity) = self.world.agent_entity(agent) else { return Vec::new() };
        let entity = self.world.entity(entity);
        let jobs = self.engine.roster.jobs.iter().filter(|job| {
            let access = job.details.access.to_filtered_access_set();
            matches!(job.body, Body::System { .. })
                && access.filtered_accesses().iter().any(|query| {
                    query.with_filters().next().is_some()
                        && query.with_filters().all(|it| entity.contains_id(it))
                        && !query.without_filters().any(|it| entity.contains_id(it))
                })
        });
        jobs.map(|job| job.details.address).collect()
    }

    /// The jobs that can write this component or resource.
    pub fn writers_of<C: Component>(&self) -> Vec<Address> {
        let Some(component) = self.world.component_id::<C>() else { return Vec::new() };
        let jobs = self.engine.roster.jobs.iter().map(|job| &job.details);
        jobs.filter(|job| job.can_write(component)).map(|job| job.address).collect()
    }
}

impl Engine {
    /// Shows the site to each watcher that wants it, given that no tick comes before that time.
    #[inline]
    pub(crate) fn offer_look(&mut self, unchanged_until: SimTime, world: &mut World) -> SimResult {
        if self.core.watchers.is_empty() {
            return Ok(());
        }
        self.show_to(|watcher| watcher.wants_look(unchanged_until), unchanged_until, world)
    }

    #[inline(never)]
    pub(super) fn show_to(
        &mut self,
        is_wanted: impl Fn(&dyn crate::Watcher) -> bool,
        unchanged_until: SimTime,
        world: &mut World,
    ) -> SimResult {
        let mut watchers = std::mem::take(&mut self.core.watchers);
        // A panic in a watcher must not take the others with it, since they have files to close.
        let looked = self.catching_panics(|engine| {
            let mut sight = Sight { engine, world, unchanged_until };
            let mut keen = watchers.iter_mut().filter(|watcher| is_wanted(&***watcher));
            keen.try_for_each(|watcher| watcher.look(&mut sight))
        });
        self.core.watchers = watchers;
        looked
    }
}
