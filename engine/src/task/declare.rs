//! What a user says about a task before adding it.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use bevy_ecs::prelude::*;
use bevy_ecs::query::{QueryItem, SingleEntityQueryData};
use bevy_ecs::system::{BoxedSystem, StaticSystemParam, SystemParam, SystemParamItem};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::compute::Work;
use super::context::{Erased, Finished, TaskRun};
use super::image::Codec;
use super::insert::insert;
use super::notices::{self, Announce, OpenEndings, OpenInbox, Start};
use super::{GatherFn, GatherWithFn, Latency};
use crate::job::JobSpec;
use crate::mail::{Matcher, matcher};
use crate::naming::type_name;
use crate::{AgentId, Job, Mail};

/// Long enough for any queue that is in balance, and short enough to reach in a moment.
const DEFAULT_MAX_BACKLOG: usize = 10_000;

/// A computation that takes virtual time, ready for [`add_task`](crate::SimApp::add_task).
///
/// **Gather** reads the world at the task's place in the order and makes an owned input.
/// **Compute** turns that into a result `O` on a worker thread, while the simulation goes on.
/// **Commit** inserts the result as a component at exactly `start + latency`: if the host is
/// early the result waits, and if it is late the simulation does.
///
/// A task is named after its result. It takes a rate, a phase and labels like any [`Job`], and
/// can always be started with [`StartTask`](crate::StartTask).
///
/// ```
/// # use {bevy_app::App, bevy_ecs::prelude::*, serde::*, tickwright_engine::*};
/// # #[derive(Component)] struct Position(f64);
/// # #[derive(Component, Serialize, Deserialize)] struct Speed(f64);
/// let brake = Task::new(|at: &Position| at.0, |x, _| Speed(if x < 0.88 { 1.0 } else { 0.0 }));
/// # let mut app = App::new();
/// app.add_task(brake.every(ms(50)).takes(ms(10)));
/// ```
pub type Task<O> = Job<TaskBody<O>>;

/// The body of a [`Task`].
pub struct TaskBody<O> {
    pub(crate) blueprint: Box<Blueprint>,
    result: PhantomData<O>,
}

/// What a task's compute can return: any serde component, or resource for a site's task.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a task's result",
    note = "add `#[derive(Component, Serialize, Deserialize)]` to it, or `Resource` for a site's task"
)]
pub trait TaskResult: Component + Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Component + Serialize + DeserializeOwned> TaskResult for T {}

/// What a trigger does while the same owner's previous run has not ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenBusy {
    /// It is dropped, and counted.
    #[default]
    Skip,
    /// It waits, in place of any that was waiting, and starts when that run ends.
    Queue,
    /// It cancels that run and starts at once.
    Restart,
    /// It starts beside that run. A result never overwrites that of a later run.
    Overlap,
    /// It starts beside that run, and every result commits. This is for a server, where each run
    /// answers a request of its own.
    Serve,
}

pub(crate) struct Blueprint {
    pub(super) gather: Gather,
    pub(super) insert: Insert,
    pub(super) commit: Option<BoxedSystem<In<Finished<Erased>>>>,
    pub(super) keep: Option<(fn(&World, Entity) -> Erased, Insert)>,
    /// For the result, the kept state, and the letters that trigger it.
    pub(super) codecs: Vec<Codec>,
    pub(super) announce: Announce,
    pub(super) open_endings: OpenEndings,
    pub(super) inboxes: Vec<OpenInbox>,
    pub(super) latency: Option<Latency>,
    pub(super) is_asap: bool,
    pub(super) when_busy: WhenBusy,
    pub(super) deadline: Option<Duration>,
    pub(super) budget: Option<Duration>,
    pub(super) placement: Option<Placement>,
    pub(super) priority: i32,
    pub(super) max_backlog: usize,
}

pub(super) type Insert = fn(&mut World, Entity, Erased);

pub(super) enum Gather {
    /// Fills in the work of each of the owners that it is given.
    Agents {
        system: BoxedSystem<InMut<'static, Vec<(Entity, Option<Work>)>>>,
        owners: fn(&mut World) -> Box<dyn Matcher>,
    },
    Site(BoxedSystem<(), Work>),
}

#[derive(Clone, Copy)]
pub(super) enum Placement {
    Shared(AgentId),
    Own,
}

impl<O: TaskResult> Task<O> {
    /// A task that belongs to each agent that matches the query in `gather`'s argument.
    pub fn new<Q: SingleEntityQueryData + 'static, I: Send + 'static>(
        gather: impl GatherFn<Q, I>,
        compute: impl Fn(I, &mut TaskRun) -> O + Send + Sync + 'static,
    ) -> Self {
        Self::for_agents::<Q, (), I>(move |agent, ()| Some(gather.gather(agent)), compute)
    }

    /// Like [`Self::new`], but `gather` also gets a system parameter, or a tuple of them, and may
    /// return `None` for "nothing to do". An asap task then rests until its next other trigger.
    ///
    /// ```
    /// # use {bevy_ecs::prelude::*, serde::*, tickwright_engine::*};
    /// # #[derive(Component)] struct Goal(Option<u32>);
    /// # #[derive(Resource)] struct Map(std::sync::Arc<Vec<u32>>);
    /// # #[derive(Component, Serialize, Deserialize)] struct Route(u32);
    /// let plan = Task::with(
    ///     |goal: &Goal, map: &Res<Map>| Some((goal.0?, map.0.clone())),
    ///     |(goal, map), _| Route(map[goal as usize]),
    /// );
    /// ```
    pub fn with<Q: SingleEntityQueryData + 'static, P: SystemParam + 'static, I: Send + 'static>(
        gather: impl GatherWithFn<Q, P, I>,
        compute: impl Fn(I, &mut TaskRun) -> O + Send + Sync + 'static,
    ) -> Self {
        Self::for_agents::<Q, P, I>(move |agent, param| gather.gather(agent, param), compute)
    }

    /// A task that belongs to the site. `gather` is a system, and the result is a resource.
    pub fn for_site<I: Send + 'static, Marker>(
        gather: impl IntoSystem<(), I, Marker>,
        compute: impl Fn(I, &mut TaskRun) -> O + Send + Sync + 'static,
    ) -> Self
    where
        O: Resource,
    {
        let system = IntoSystem::into_system(gather.map(binder(compute)));
        Self::assemble(Gather::Site(Box::new(system)), |world, _, result| {
            world.insert_resource(*result.downcast::<O>().expect("the task's result"));
        })
    }

    fn for_agents<Q, P, I>(
        gather: impl Fn(QueryItem<Q>, &SystemParamItem<P>) -> Option<I> + Send + Sync + 'static,
        compute: impl Fn(I, &mut TaskRun) -> O + Send + Sync + 'static,
    ) -> Self
    where
        Q: SingleEntityQueryData + 'static,
        P: SystemParam + 'static,
        I: Send + 'static,
    {
        let bind = binder(compute);
        let system = move |InMut(owners): InMut<Vec<(Entity, Option<Work>)>>,
                           mut agents: Query<Q>,
                           param: StaticSystemParam<P>| {
            for (owner, work) in owners {
                *work = agents.get_mut(*owner).ok().and_then(|it| gather(it, &param)).map(&bind);
            }
        };
        let system = Box::new(IntoSystem::into_system(system));
        Self::assemble(Gather::Agents { system, owners: matcher::<Q::ReadOnly, ()> }, insert::<O>)
    }

    fn assemble(gather: Gather, insert: Insert) -> Self {
        let blueprint = Box::new(Blueprint {
            gather,
            insert,
            commit: None,
            keep: None,
            codecs: vec![Codec::of::<O>()],
            announce: notices::announce::<O>,
            open_endings: notices::open_endings::<O>,
            inboxes: vec![notices::open_requests::<O>],
            latency: None,
            is_asap: false,
            when_busy: WhenBusy::default(),
            deadline: None,
            budget: None,
            placement: None,
            priority: 0,
            max_backlog: DEFAULT_MAX_BACKLOG,
        });
        let mail_triggers = vec![(TypeId::of::<Start<O>>(), type_name::<Start<O>>())];
        let spec = JobSpec { name: type_name::<O>(), mail_triggers, ..JobSpec::default() };
        Self { spec, body: TaskBody { blueprint, result: PhantomData } }
    }

    fn change(mut self, change: impl FnOnce(&mut Blueprint)) -> Self {
        change(&mut self.body.blueprint);
        self
    }

    /// Sets the latency, which every task must have: a duration, a [`Spread`](crate::Spread), or
    /// any [`Latency`].
    pub fn takes(self, latency: impl Into<Latency>) -> Self {
        self.change(|task| task.latency = Some(latency.into()))
    }

    /// Starts at once for each owner, and again whenever its run ends.
    pub fn asap(self) -> Self {
        self.change(|task| task.is_asap = true)
    }

    /// Starts for each letter of this type that an owner gets; the site's task takes anyone's.
    /// Compute and commit can read the letter.
    pub fn on_mail<M: Mail>(mut self) -> Self {
        self.spec.mail_triggers.push((TypeId::of::<M>(), type_name::<M>()));
        self.body.blueprint.codecs.push(Codec::of_letter::<M>());
        self.change(|task| task.inboxes.push(notices::open_mail::<M>))
    }

    /// Says what a trigger does while the owner's previous run has not ended.
    pub fn when_busy(self, policy: WhenBusy) -> Self {
        self.change(|task| task.when_busy = policy)
    }

    /// Cancels a run that has not ended this long after its trigger. The owner then gets a
    /// [`TaskEnd`](crate::TaskEnd) that says so.
    pub fn deadline(self, after_trigger: Duration) -> Self {
        self.change(|task| task.deadline = Some(after_trigger))
    }

    /// Sets the latency at which [`TaskRun::is_out_of_budget`] turns true. It must be counted.
    pub fn budget(self, latency: Duration) -> Self {
        self.change(|task| task.budget = Some(latency))
    }

    /// Has every run wait for a core of this agent's [`Processor`](crate::Processor).
    pub fn on_processor(self, processor: AgentId) -> Self {
        self.change(|task| task.placement = Some(Placement::Shared(processor)))
    }

    /// Has each run wait for a core of its owner's own [`Processor`](crate::Processor).
    pub fn on_own_processor(self) -> Self {
        self.change(|task| task.placement = Some(Placement::Own))
    }

    /// Runs with a higher priority get a free core first. The default is 0.
    pub fn priority(self, priority: i32) -> Self {
        self.change(|task| task.priority = priority)
    }

    /// Sets how many of one owner's runs may be unfinished before the simulation fails. The
    /// default is 10,000.
    pub fn max_backlog(self, runs: usize) -> Self {
        self.change(|task| task.max_backlog = runs)
    }

    /// Keeps a component of the owner from run to run, such as a warm start. Compute gets a copy
    /// from [`TaskRun::kept`], and only a commit writes it back, so a cancelled run leaves no trace.
    pub fn keeping<State: TaskResult + Clone + Default>(mut self) -> Self {
        let copy: fn(&World, Entity) -> Erased =
            |world, owner| Box::new(world.get::<State>(owner).cloned().unwrap_or_default());
        self.body.blueprint.codecs.push(Codec::of::<State>());
        self.change(|task| task.keep = Some((copy, insert::<State>)))
    }

    /// Commits with a system that takes `In<Finished<O>>`, instead of inserting the result.
    pub fn commit_with<Marker>(self, commit: impl IntoSystem<In<Finished<O>>, (), Marker>) -> Self {
        let typed = |In(finished): In<Finished<Erased>>| finished.typed::<O>();
        let system = IntoSystem::into_system(typed.pipe(commit));
        self.change(|task| task.commit = Some(Box::new(system)))
    }
}

/// A function that binds `compute` to an input.
fn binder<I: Send + 'static, O: Send + 'static>(
    compute: impl Fn(I, &mut TaskRun) -> O + Send + Sync + 'static,
) -> impl Fn(I) -> Work + Send + Sync + 'static {
    let compute = Arc::new(compute);
    move |input| {
        let compute = Arc::clone(&compute);
        Box::new(move |run| Box::new(compute(input, run)))
    }
}
