//! The jobs of a site, kept in canonical order.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bevy_ecs::component::ComponentId;
use bevy_ecs::prelude::*;
use bevy_ecs::query::Access;
use bevy_ecs::schedule::InternedScheduleLabel;
use bevy_ecs::system::{BoxedSystem, SystemAccess};
use foldhash::HashMap;

use super::conflicts::{Footprint, check_pairs, check_recorders};
use super::periodic::Periodic;
use super::{Enlistment, JobSpec, Order, Phase, StreamCopy, SystemBody};
use crate::driver::{Core, Engine, Ready};
use crate::error::{ErrorKind, SimError, SimResult};
use crate::mail::Collection;
use crate::task::Blueprint;
use crate::time::Cadence;
use crate::{Address, Observation, Rate, SimTime};

/// Checking the order takes memory in proportion to the square of the number of jobs.
const MAX_JOBS: usize = 100_000;

/// What a job does, before it is enlisted.
pub(crate) enum Declared {
    System(SystemBody),
    Task(Box<Blueprint>),
}

pub(crate) enum Body {
    System { system: BoxedSystem, has_deferred: bool },
    Task(usize),
}

#[derive(Default)]
pub(crate) struct Roster {
    /// By rank, unless `is_stale`.
    pub jobs: Vec<Enlisted>,
    pub periodic: Periodic,
    pub is_stale: bool,
    pub mounted: Vec<InternedScheduleLabel>,
    arrivals: Vec<(JobSpec, Declared)>,
    pub(super) firings_of_removed: u64,
}

/// What every firing touches. The rest is boxed, so that many jobs fit in the cache.
pub(crate) struct Enlisted {
    pub body: Body,
    pub firings: u64,
    /// The number of the next firing to be timed. It is never reached if the job cannot team.
    pub timed_from: u64,
    /// How many firings in a row have been long.
    pub long_firings: u8,
    pub fired_at: SimTime,
    pub dt_nanos: Option<Arc<AtomicU64>>,
    pub has_conditions: bool,
    pub outboxes: Box<[Box<dyn Collection>]>,
    pub details: Box<Details>,
}

pub(crate) struct Details {
    pub spec: JobSpec,
    pub address: Address,
    pub group: Option<usize>,
    pub streams: Vec<Arc<StreamCopy>>,
    pub(super) cadence: Option<Cadence>,
    pub access: SystemAccess,
    acts: bool,
}

impl Enlisted {
    /// Whether it may run beside other jobs.
    pub fn can_team(&self) -> bool {
        self.timed_from != u64::MAX
    }

    #[inline(always)]
    pub fn begin_firing(&mut self, now: SimTime) {
        let previous = std::mem::replace(&mut self.fired_at, now);
        if let Some(dt_nanos) = &self.dt_nanos {
            dt_nanos.store(now.as_nanos() - previous.as_nanos(), Relaxed);
        }
    }

    #[inline(always)]
    pub fn count_firing(&mut self, core: &mut Core) -> SimResult {
        self.firings += 1;
        if core.watchers.is_empty() {
            return Ok(());
        }
        core.observe(&Observation::Fired(self.details.address))
    }
}

impl Details {
    pub fn can_write(&self, component: ComponentId) -> bool {
        self.access.to_filtered_access_set().combined_access().has_write(component)
    }
}

impl Roster {
    pub fn add(&mut self, spec: JobSpec, body: Declared) {
        self.arrivals.push((spec, body));
        self.is_stale = true;
    }

    pub fn firings(&self) -> u64 {
        self.firings_of_removed + self.jobs.iter().map(|job| job.firings).sum::<u64>()
    }

    /// Takes the cadences back from their groups, which are made anew before the next run.
    pub(super) fn unsettle(&mut self) {
        self.is_stale = true;
        for job in &mut self.jobs {
            if let Some(group) = job.details.group.take() {
                job.details.cadence = Some(self.periodic.cadence(group));
            }
        }
    }

    fn position(&self, name: &str) -> SimResult<usize> {
        self.jobs.iter().position(|job| job.details.spec.name == name).ok_or_else(|| {
            SimError::setup(format!("no job is named `{name}`"))
                .help("a job is named after its function, or by `.named(..)`")
        })
    }
}

impl Engine {
    pub(crate) fn remove_job(&mut self, name: &str) -> SimResult {
        let roster = &mut self.roster;
        roster.unsettle();
        if let Some(index) = roster.arrivals.iter().rposition(|(spec, _)| spec.name == name) {
            roster.arrivals.remove(index);
            return Ok(());
        }
        let job = roster.jobs.remove(roster.position(name)?);
        roster.firings_of_removed += job.firings;
        self.post.remove_readers(job.details.address);
        if let Body::Task(task) = job.body {
            self.tasks.retire(task, &mut self.core);
        }
        Ok(())
    }

    pub(crate) fn set_rate(&mut self, name: &str, rate: Rate) -> SimResult {
        let owner = || format!("job `{name}`");
        let cadence = Cadence::new(rate, self.core.now, None, self.core.grid, owner)?;
        let roster = &mut self.roster;
        roster.unsettle();
        if let Some((spec, _)) = roster.arrivals.iter_mut().find(|(spec, _)| spec.name == name) {
            spec.rate = Some(rate);
            return Ok(());
        }
        let index = roster.position(name)?;
        roster.jobs[index].details.cadence = Some(cadence);
        Ok(())
    }

    /// Enlists the new jobs, checks the order, and tells everyone their new ranks.
    pub(crate) fn settle_roster(&mut self, world: &mut World) -> SimResult {
        self.roster.unsettle();
        if self.roster.jobs.len() + self.roster.arrivals.len() > MAX_JOBS {
            return Err(SimError::new(ErrorKind::Limit, format!("more than {MAX_JOBS} jobs"))
                .help("let one job serve many agents, each with a `Timer` if their rates differ"));
        }
        let mut arrivals = std::mem::take(&mut self.roster.arrivals);
        check_names(&self.roster.jobs, &arrivals, self)?;
        // Initialising a system can create tables, whose order must not follow registration.
        arrivals.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        for (spec, body) in arrivals {
            let job = self.enlist(spec, body, world)?;
            self.roster.jobs.push(job);
        }

        let specs: Vec<_> = self.roster.jobs.iter().map(|job| &job.details.spec).collect();
        let (mut order, mut indices) = Order::of(&specs)?;
        if self.core.bridge.settings.swaps_commuting_jobs {
            order.swap_commuting(&specs, &mut indices);
        }
        let mut jobs: Vec<_> = self.roster.jobs.drain(..).map(Some).collect();
        self.roster.jobs.extend(indices.into_iter().filter_map(|index| jobs[index].take()));

        let details = || self.roster.jobs.iter().map(|job| &*job.details);
        let footprints: Vec<_> = details()
            .map(|job| Footprint { spec: &job.spec, access: &job.access, acts: job.acts })
            .collect();
        check_recorders(&footprints, &self.state.registered(), world.components())?;
        check_pairs(&footprints, &order, world.components())?;

        self.core.order = order;
        self.core.ready = Ready::new(&self.core.order);
        self.core.seen_by_jobs =
            seen_by(details().map(|job| &job.access).chain(self.tasks.commits()));
        let ranks: HashMap<_, _> =
            details().enumerate().map(|(rank, job)| (job.address, (rank, &job.spec))).collect();
        self.post.relink(&ranks, &self.core);
        self.tasks.relink(&ranks);
        for job in details() {
            self.core
                .observe(&Observation::Named { address: job.address, name: &job.spec.name })?;
        }

        let (periodic, groups) = Periodic::new(details().map(|job| job.cadence), self.core.grid);
        self.roster.periodic = periodic;
        self.roster.jobs.iter_mut().zip(groups).for_each(|(job, group)| job.details.group = group);
        self.roster.is_stale = false;
        Ok(())
    }

    fn enlist(
        &mut self,
        mut spec: JobSpec,
        body: Declared,
        world: &mut World,
    ) -> SimResult<Enlisted> {
        let owner = || format!("job `{}`", spec.name);
        let (now, grid) = (self.core.now, self.core.grid);
        let cadence = spec.rate.map(|rate| Cadence::new(rate, now, spec.first_at, grid, owner));
        let cadence = cadence.transpose()?;
        let address = Address::of_job(self.core.site, &spec.name);

        let (needs, initialised) = Enlistment::during(address, world, |world| {
            let (body, mut access) = match body {
                Declared::System(body) => self.roster.initialise(body, world)?,
                Declared::Task(task) => self.enlist_task(*task, &spec, address, world)?,
            };
            let inboxes = |world: &World| world.resource::<Enlistment>().inboxes.len();
            let own_inboxes = inboxes(world);
            spec.conditions.iter_mut().for_each(|check| access.extend(check.initialize(world)));
            if inboxes(world) > own_inboxes {
                let cause = format!("a condition of job `{}` has an `Inbox` of its own", spec.name);
                return Err(SimError::setup(cause).help("use `on_mail`, or test it in the job"));
            }
            SimResult::Ok((body, access))
        });
        let (body, access) = initialised?;
        check_triggers(&spec, &body, &needs)?;

        spec.timer_kinds.iter().try_for_each(|enlist| enlist(self, world).map(drop))?;
        for (_, hook_up) in needs.inboxes {
            hook_up(&mut self.post, &self.core, world)?;
        }
        let outboxes = needs.outboxes.into_iter();
        let outboxes = outboxes.map(|hook_up| hook_up(&mut self.post, &self.core, world));
        let outboxes = outboxes.collect::<SimResult<_>>()?;
        let exit = world.register_component::<Messages<bevy_app::AppExit>>();
        let acts = needs.acts || !matches!(body, Body::System { has_deferred: false, .. });
        let may_exit = access.to_filtered_access_set().combined_access().has_write(exit);
        if acts || may_exit {
            self.exits.watch(exit);
        }
        let can_team = self.core.bridge.settings.threads.count > 1
            && !(acts || may_exit || needs.runs_alone || matches!(access, SystemAccess::Exclusive))
            && spec.conditions.is_empty()
            && matches!(&body, Body::System { system, .. } if system.is_send());
        Ok(Enlisted {
            body,
            firings: 0,
            timed_from: if can_team { 0 } else { u64::MAX },
            long_firings: 0,
            fired_at: now,
            dt_nanos: needs.dt_nanos,
            has_conditions: !spec.conditions.is_empty(),
            outboxes,
            details: Box::new(Details {
                spec,
                address,
                group: None,
                streams: needs.streams,
                cadence,
                access,
                acts,
            }),
        })
    }
}

impl Roster {
    fn initialise(
        &mut self,
        body: SystemBody,
        world: &mut World,
    ) -> SimResult<(Body, SystemAccess)> {
        let SystemBody { mut system, schedule } = body;
        if let Some(label) = schedule {
            self.mounted.push(label);
            let built = world.try_schedule_scope(label, |world, schedule| {
                let built = schedule.initialize(world).map(drop);
                built.map_err(|error| error.to_string(schedule.graph(), world))
            });
            built.unwrap_or_else(|missing| Err(missing.to_string())).map_err(|fault| {
                SimError::setup(format!("the schedule `{label:?}` cannot be mounted: {fault}"))
            })?;
        }
        let access = system.initialize(world);
        let has_deferred = system.has_deferred();
        Ok((Body::System { system, has_deferred }, access))
    }
}

fn check_names(jobs: &[Enlisted], arrivals: &[(JobSpec, Declared)], engine: &Engine) -> SimResult {
    let specs = jobs.iter().map(|job| &job.details.spec).chain(arrivals.iter().map(|job| &job.0));
    let mut taken = foldhash::HashSet::default();
    for JobSpec { name, .. } in specs {
        if !taken.insert(Address::of_job(engine.core.site, name)) {
            return Err(SimError::setup(format!("two jobs are named `{name}`"))
                .help("give one of them another name with `.named(..)`"));
        }
    }
    Ok(())
}

fn check_triggers(spec: &JobSpec, body: &Body, needs: &Enlistment) -> SimResult {
    let refuse = |fault: String| SimError::setup(format!("job `{}` {fault}", spec.name));
    let is_task = matches!(body, Body::Task(_));
    if spec.phase == Phase::Physics && (is_task || !spec.mail_triggers.is_empty()) {
        return Err(refuse("is in phase Physics, which has only periodic systems".into())
            .help("move it to phase Sense, Decide or Act"));
    }
    if spec.first_at.is_some() && spec.rate.is_none() {
        return Err(refuse("has `first_at` but no rate".into()).help("add `.every(..)`"));
    }
    let is_read = |mail| is_task || needs.inboxes.iter().any(|(read, _)| read == mail);
    match spec.mail_triggers.iter().find(|(mail, _)| !is_read(mail)) {
        Some((_, mail)) => Err(refuse(format!("fires on `{mail}`, but does not read it"))
            .help(format!("give it an `Inbox<{mail}>` parameter"))),
        None => Ok(()),
    }
}

/// The components that these systems read or filter by.
pub(crate) fn seen_by<'a>(systems: impl Iterator<Item = &'a SystemAccess>) -> Access {
    let mut seen = Access::new();
    for access in systems.map(SystemAccess::to_filtered_access_set) {
        seen.extend(access.combined_access());
        for query in access.filtered_accesses() {
            query.with_filters().for_each(|id| seen.add_read(id));
        }
    }
    seen
}
