//! The entities of an image: their registered components, their order, and what counts as changed.
//!
//! Bevy's change ticks cannot be set outright, but only their order against the systems' last runs
//! matters. Those runs cut the past into *eras*, and an image keeps the era of each tick.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::resource::IsResource;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::lacking;
use super::registry::{Kind, State};
use crate::driver::Engine;
use crate::error::{SimError, SimResult};
use crate::{AgentId, AgentName, Observation, SimAccess};

#[derive(Serialize, Deserialize)]
pub(super) struct WorldImage {
    births: u64,
    kinds: Vec<String>,
    /// In the order of their tables and rows.
    entities: Vec<EntityImage>,
    /// For each system, the era at whose end it last ran, if it has.
    last_runs: Vec<Option<usize>>,
}

#[derive(Serialize, Deserialize)]
struct EntityImage {
    identity: Identity,
    parts: Vec<Part>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Identity {
    Agent { id: AgentId, mail_sent: u64, born: usize },
    Resource,
    Other,
}

#[derive(Serialize, Deserialize)]
struct Part {
    kind: usize,
    bytes: Vec<u8>,
    added: usize,
    changed: usize,
}

#[derive(Clone)]
enum Arrival<'a> {
    Birth(AgentId),
    Part(&'a Part),
}

/// Takes entities out of their tables for a moment, so that they come back in order.
#[derive(Component)]
struct Parked;

impl State {
    /// The entities that an image covers, in the order of their tables and rows.
    fn holders(&self, world: &World) -> Vec<Entity> {
        let ids = self.kinds.values().map(|kind| kind.component);
        let ids: HashSet<_> = ids.chain(world.component_id::<AgentId>()).collect();
        let all = world.storages().tables.iter().flat_map(|table| table.entities());
        let holds_state = |&entity: &Entity| {
            world.entity(entity).archetype().iter_components().any(|id| ids.contains(&id))
        };
        all.copied().filter(holds_state).collect()
    }
}

impl Engine {
    pub(super) fn world_image(&mut self, world: &mut World) -> SimResult<WorldImage> {
        let present = world.change_tick();
        let age = |tick: Tick| present.get().wrapping_sub(tick.get());
        let mut ages = Vec::new();
        self.for_each_system(|system| {
            ages.push(Some(age(system.last_run())).filter(|&it| it < Tick::MAX.get()))
        });
        let mut cuts: Vec<_> = ages.iter().flatten().copied().collect();
        cuts.sort_unstable_by(|a, b| b.cmp(a));
        cuts.dedup();
        let era_of_age = |age: u32| cuts.partition_point(|&cut| cut > age);

        let kinds = self.state.kinds.iter().filter(|(_, kind)| kind.is_from_set_up);
        let (names, kinds): (Vec<_>, Vec<_>) =
            kinds.map(|(name, kind)| (name.clone(), kind)).unzip();
        let indices: HashMap<_, _> =
            kinds.iter().enumerate().map(|(index, it)| (it.component, index)).collect();
        let (agent_id, mut entities) = (world.register_component::<AgentId>(), Vec::new());
        for entity in self.state.holders(world) {
            let agent = world.get::<AgentId>(entity).copied();
            let mail_sent =
                agent.and_then(|id| self.core.bridge.directory.borrow_mut().mail_sent(id).copied());
            let holder = world.entity(entity);
            let eras = |id| {
                let ticks = holder.get_change_ticks_by_id(id).expect("it has the component");
                (era_of_age(age(ticks.added)), era_of_age(age(ticks.changed)))
            };
            let identity = match agent.zip(mail_sent) {
                Some((id, mail_sent)) => Identity::Agent { id, mail_sent, born: eras(agent_id).0 },
                None if holder.contains::<IsResource>() => Identity::Resource,
                None => Identity::Other,
            };
            let mut parts = Vec::new();
            for component in holder.archetype().iter_components().filter(|&id| id != agent_id) {
                let Some(&kind) = indices.get(&component) else {
                    self.check_rebuilt(identity, component, world)?;
                    continue;
                };
                let bytes = (kinds[kind].encode)(holder).expect("it has the component")?;
                let (added, changed) = eras(component);
                parts.push(Part { kind, bytes, added, changed });
            }
            parts.sort_unstable_by_key(|part| part.kind);
            entities.push(EntityImage { identity, parts });
        }
        let last_runs = ages.into_iter().map(|age| age.map(era_of_age)).collect();
        Ok(WorldImage {
            births: self.core.bridge.directory.borrow().births,
            kinds: names,
            entities,
            last_runs,
        })
    }

    /// An unregistered component is safe only on what a new build of the model has as well.
    fn check_rebuilt(&self, holder: Identity, component: ComponentId, world: &World) -> SimResult {
        let is_late_kind = || self.state.kinds.values().any(|kind| kind.component == component);
        let whose = match holder {
            Identity::Resource if !is_late_kind() => return Ok(()),
            Identity::Agent { id, .. }
                if Some(id.serial()) < self.state.set_up_births && !is_late_kind() =>
            {
                return Ok(());
            }
            Identity::Agent { id, .. } => format!("agent {id}"),
            Identity::Resource | Identity::Other => "an entity with registered state".to_owned(),
        };
        let name = world.components().get_name(component).map(|it| it.shortname().to_string());
        let name = name.unwrap_or_default();
        Err(SimError::setup(format!("{whose} has `{name}`, which is not registered"))
            .help(format!("add `app.register::<{name}>()` to the set-up")))
    }

    pub(super) fn restore_world(&mut self, image: WorldImage, world: &mut World) -> SimResult {
        let known = image
            .kinds
            .iter()
            .map(|name| self.state.kinds.get(name).ok_or_else(|| lacking("state", name)));
        let kinds = known.collect::<SimResult<Vec<_>>>()?;
        let is_whole = |it: &EntityImage| it.parts.iter().all(|part| part.kind < kinds.len());
        if !image.entities.iter().all(is_whole) {
            return Err(lacking("state", "with no name"));
        }
        self.core.bridge.directory.borrow_mut().births = image.births;
        let agents_before = agents(world);
        let entities = self.state.match_entities(&image, &kinds, world);
        let last_runs = rebuild(&image, &kinds, &entities, world)?;
        put_in_order(&entities, world);

        let mut names = world.query::<(&AgentName, &AgentId)>();
        let names =
            names.iter(world).map(|(name, &agent)| (name.as_str().to_owned(), agent)).collect();
        let mut directory = self.core.bridge.directory.borrow_mut();
        directory.names = names;
        for saved in &image.entities {
            if let Identity::Agent { id, mail_sent, .. } = saved.identity {
                directory.mail_sent(id).into_iter().for_each(|sent| *sent = mail_sent);
            }
        }
        drop(directory);
        let mut eras = image.last_runs.iter();
        self.for_each_system(|system| {
            if let Some(&tick) = eras.next().copied().flatten().and_then(|era| last_runs.get(era)) {
                system.set_last_run(tick);
            }
        });
        self.announce_restored(&agents_before, world)
    }

    fn announce_restored(&mut self, before: &[AgentId], world: &mut World) -> SimResult {
        if self.core.watchers.is_empty() {
            return Ok(());
        }
        let mut gone = before.iter().filter(|&&agent| world.agent_entity(agent).is_none());
        gone.try_for_each(|&agent| self.core.observe(&Observation::Despawned(agent)))?;
        for agent in agents(world).into_iter().filter(|agent| before.binary_search(agent).is_err())
        {
            self.core.observe(&Observation::Spawned(agent))?;
            if let Some(name) = world.component::<AgentName>(agent) {
                self.core
                    .observe(&Observation::Named { address: agent.into(), name: name.as_str() })?;
            }
        }
        Ok(())
    }
}

fn agents(world: &mut World) -> Vec<AgentId> {
    world.query::<&AgentId>().iter(world).sort::<&AgentId>().copied().collect()
}

impl State {
    /// Finds or makes an entity for each of the image's, and takes away what the image lacks.
    fn match_entities(
        &self,
        image: &WorldImage,
        kinds: &[&Kind],
        world: &mut World,
    ) -> Vec<Entity> {
        let built = self.holders(world);
        let counterpart = |saved: &EntityImage| {
            let found = match (saved.identity, saved.parts.first()) {
                (Identity::Agent { id, .. }, _) => world.agent_entity(id),
                (Identity::Resource, Some(part)) => {
                    world.resource_entities().get(kinds[part.kind].component)
                }
                _ => None,
            };
            found.unwrap_or_else(|| world.spawn_empty().id())
        };
        let entities: Vec<_> = image.entities.iter().map(counterpart).collect();

        let kept: HashSet<_> = entities.iter().copied().collect();
        for entity in built.into_iter().filter(|entity| !kept.contains(entity)) {
            match world.get::<IsResource>(entity).map(IsResource::resource_component_id) {
                Some(resource) => _ = world.remove_resource_by_id(resource),
                None => _ = world.try_despawn(entity),
            }
        }
        entities
    }
}

/// Gives the entities their components, era by era. Returns the tick that ends each era.
fn rebuild(
    image: &WorldImage,
    kinds: &[&Kind],
    entities: &[Entity],
    world: &mut World,
) -> SimResult<Vec<Tick>> {
    let last_era = image.last_runs.iter().flatten().max().map_or(0, |era| era.saturating_add(1));
    let last_era = last_era.min(image.last_runs.len());
    let mut arrivals = vec![Vec::new(); last_era + 1];
    for (saved, &entity) in image.entities.iter().zip(entities) {
        if let Identity::Agent { id, born, .. } = saved.identity {
            arrivals[born.min(last_era)].push((entity, Arrival::Birth(id)));
        }
        saved.parts.iter().for_each(|part| {
            arrivals[part.changed.min(last_era)].push((entity, Arrival::Part(part)))
        });
    }

    let (mut during, mut ends) = (Vec::new(), Vec::new());
    for era in arrivals {
        for (entity, arrival) in era {
            let mut holder = world
                .get_entity_mut(entity)
                .map_err(|_| lacking("agent", "that a hook despawned"))?;
            match arrival {
                Arrival::Birth(id) if !holder.contains::<AgentId>() => _ = holder.insert(id),
                // An insert runs the model's hooks and observers, so it is spared where it can be.
                Arrival::Part(Part { kind, bytes, .. })
                    if (kinds[*kind].encode)(holder.as_readonly()).transpose()?.as_ref()
                        != Some(bytes) =>
                {
                    (kinds[*kind].insert)(&mut holder, bytes)?;
                }
                _ => {}
            }
        }
        during.push(world.increment_change_tick());
        ends.push(world.increment_change_tick());
    }

    for (saved, &entity) in image.entities.iter().zip(entities) {
        let Ok(mut holder) = world.get_entity_mut(entity) else { continue };
        for (index, kind) in kinds.iter().enumerate() {
            match saved.parts.iter().find(|part| part.kind == index) {
                None if holder.contains_id(kind.component) => {
                    _ = holder.remove_by_id(kind.component)
                }
                // An immutable component cannot be had in this way, and was inserted in its era.
                Some(part) if let Ok(mut value) = holder.get_mut_by_id(kind.component) => {
                    value.set_last_added(during[part.added.min(last_era)]);
                    value.set_last_changed(during[part.changed.min(last_era)]);
                }
                _ => {}
            }
        }
    }
    // The model is not to hear of the removals that restoring took.
    world.clear_trackers();
    world.clear_trackers();
    Ok(ends)
}

/// Makes each table's rows follow the order of these entities.
fn put_in_order(entities: &[Entity], world: &mut World) {
    let (mut next_rows, mut muddled) = (HashMap::default(), HashSet::default());
    let located =
        entities.iter().filter_map(|&it| Some((it, world.get_entity(it).ok()?.location())));
    let located: Vec<_> = located.collect();
    for (_, location) in &located {
        let next_row = next_rows.entry(location.table_id.as_usize()).or_insert(0);
        if location.table_row.index() != std::mem::replace(next_row, *next_row + 1) {
            muddled.insert(location.table_id.as_usize());
        }
    }
    let moving = || {
        located.iter().filter(|(_, at)| muddled.contains(&at.table_id.as_usize())).map(|it| it.0)
    };
    moving().for_each(|entity| _ = world.entity_mut(entity).insert(Parked));
    moving().for_each(|entity| _ = world.entity_mut(entity).remove::<Parked>());
}
