//! What a user says about a job before adding it.

use std::any::TypeId;

use bevy_ecs::prelude::*;
use bevy_ecs::schedule::{BoxedCondition, InternedScheduleLabel, InternedSystemSet, ScheduleLabel};
use bevy_ecs::system::BoxedSystem;
use disqualified::ShortName;

use crate::driver::Engine;
use crate::error::SimResult;
use crate::naming::type_name;
use crate::{Mail, Rate, SimTime, Timer, Wake};

/// The parts of a tick, in the order in which they run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Phase {
    /// Brings the world up to now, under the inputs that held before now. Periodic jobs only.
    Physics,
    /// Observes the world, after the results and mail of this instant have landed.
    Sense,
    /// Where a job is if it names no phase.
    #[default]
    Decide,
    /// Turns decisions into the inputs that the next `Physics` step will use.
    Act,
    /// Sees the tick's final state, and cannot change the simulation.
    Record,
}

/// A system with its triggers and its place in the order, ready for
/// [`add_job`](crate::SimApp::add_job). Make one with the methods of [`IntoJob`].
///
/// A [`Task`](crate::Task) is a job too, and has all of these methods.
#[must_use = "a job does nothing until it is added to an app"]
pub struct Job<Body = SystemBody> {
    pub(crate) spec: JobSpec,
    pub(crate) body: Body,
}

/// The body of a plain [`Job`].
pub struct SystemBody {
    pub(crate) system: BoxedSystem,
    pub(crate) schedule: Option<InternedScheduleLabel>,
}

#[derive(Default)]
pub(crate) struct JobSpec {
    pub name: String,
    pub phase: Phase,
    pub rate: Option<Rate>,
    pub first_at: Option<SimTime>,
    pub mail_triggers: Vec<(TypeId, String)>,
    pub timer_kinds: Vec<fn(&mut Engine, &mut World) -> SimResult<usize>>,
    pub labels: Vec<InternedSystemSet>,
    pub before: Vec<InternedSystemSet>,
    pub after: Vec<InternedSystemSet>,
    pub commutes_with: Vec<InternedSystemSet>,
    pub conditions: Vec<BoxedCondition>,
}

impl<B> Job<B> {
    /// Fires at this rate: a period such as `ms(10)`, or a frequency such as `hz(30)`.
    pub fn every(mut self, rate: impl Into<Rate>) -> Self {
        self.spec.rate = Some(rate.into());
        self
    }

    /// Fires at every multiple of the tick size.
    pub fn every_tick(self) -> Self {
        self.every(Rate::EveryTick)
    }

    /// Moves the first periodic firing, which is otherwise one period after the job is added.
    pub fn first_at(mut self, time: impl Into<SimTime>) -> Self {
        self.spec.first_at = Some(time.into());
        self
    }

    /// Replaces the name, which must be unique. Names break ties in the order and seed the job's
    /// random streams.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.spec.name = name.into();
        self
    }

    /// Runs in this phase of the tick.
    pub fn in_phase(mut self, phase: Phase) -> Self {
        self.spec.phase = phase;
        self
    }

    /// Carries this label, besides its function.
    pub fn in_set(mut self, set: impl SystemSet) -> Self {
        self.spec.labels.push(set.intern());
        self
    }

    /// Runs before every job that carries the label: a system function or a `SystemSet`.
    pub fn before<M>(mut self, label: impl IntoSystemSet<M>) -> Self {
        self.spec.before.push(label.into_system_set().intern());
        self
    }

    /// Runs after every job that carries the label.
    pub fn after<M>(mut self, label: impl IntoSystemSet<M>) -> Self {
        self.spec.after.push(label.into_system_set().intern());
        self
    }

    /// Declares that either order gives the same result, for this job and each that carries the
    /// label. A job may name a label that it carries itself, so that a whole set commutes.
    pub fn commutes_with<M>(mut self, label: impl IntoSystemSet<M>) -> Self {
        self.spec.commutes_with.push(label.into_system_set().intern());
        self
    }

    /// Skips the firings at which the condition is false.
    pub fn run_if<M>(mut self, condition: impl SystemCondition<M>) -> Self {
        self.spec.conditions.push(Box::new(IntoSystem::into_system(condition)));
        self
    }
}

impl Job {
    /// Also fires when mail of this type reaches the job's [`Inbox`](crate::Inbox).
    pub fn on_mail<M: Mail>(mut self) -> Self {
        self.spec.mail_triggers.push((TypeId::of::<M>(), type_name::<M>()));
        self
    }

    /// Also fires when [`Timer`](crate::Timer)s of this kind do.
    pub fn on_timer<Kind: Send + Sync + 'static>(mut self) -> Self {
        self.spec.timer_kinds.push(Timer::<Kind>::enlist);
        self.on_mail::<Wake<Kind>>()
    }

    fn of_system(system: BoxedSystem) -> Self {
        let name = ShortName(&system.name()).to_string();
        let spec = JobSpec { name, labels: system.default_system_sets(), ..JobSpec::default() };
        Self { spec, body: SystemBody { system, schedule: None } }
    }
}

/// Turns a system into a [`Job`] by giving it a trigger.
pub trait IntoJob<Marker>: IntoSystem<(), (), Marker> {
    /// Fires at this rate: a period such as `ms(10)`, or a frequency such as `hz(30)`.
    fn every(self, rate: impl Into<Rate>) -> Job {
        Job::of_system(Box::new(IntoSystem::into_system(self))).every(rate)
    }

    /// Fires at every multiple of the tick size.
    fn every_tick(self) -> Job {
        self.every(Rate::EveryTick)
    }

    /// Fires when mail of this type reaches the job's [`Inbox`](crate::Inbox).
    fn on_mail<M: Mail>(self) -> Job {
        Job::of_system(Box::new(IntoSystem::into_system(self))).on_mail::<M>()
    }

    /// Fires when [`Timer`](crate::Timer)s of this kind do. Read them with [`Wakes`](crate::Wakes).
    fn on_timer<Kind: Send + Sync + 'static>(self) -> Job {
        Job::of_system(Box::new(IntoSystem::into_system(self))).on_timer::<Kind>()
    }
}

impl<Marker, S: IntoSystem<(), (), Marker>> IntoJob<Marker> for S {}

/// A whole Bevy schedule as one job, named after it: `mount(Update).every(hz(60))`.
///
/// It may touch anything, so it needs a declared order with the other jobs of its phase.
pub fn mount(schedule: impl ScheduleLabel) -> Job {
    let schedule = schedule.intern();
    let run = move |world: &mut World| -> Result { Ok(world.try_run_schedule(schedule)?) };
    let mut job = Job::of_system(Box::new(IntoSystem::<(), (), _>::into_system(run)));
    job.body.schedule = Some(schedule);
    job.named(format!("{schedule:?}"))
}
