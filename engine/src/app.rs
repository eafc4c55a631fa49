//! Setting up and running a site.

use std::time::Duration;

use bevy_app::{App, PluginsState};
use bevy_ecs::prelude::*;
use bevy_ecs::system::ReadOnlySystemParam;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::driver::{Engine, Horizon};
use crate::error::SimResult;
use crate::job::{Declared, JobSpec};
use crate::{
    Control, Digest, Job, Link, Mail, Metric, Rate, SimAccess, SimError, SimTime, Stopped, Summary,
    Task, TaskResult, Watcher,
};

/// What Tickwright adds to Bevy's `App`.
///
/// The methods that return the app report their mistakes from the next run.
pub trait SimApp {
    /// Adds a job. Its rate counts from now.
    fn add_job(&mut self, job: Job) -> &mut Self;

    /// Adds a task. Its rate counts from now.
    fn add_task<O: TaskResult>(&mut self, task: Task<O>) -> &mut Self;

    /// Removes the job or task of this name, with its unread mail and its unfinished runs.
    fn remove_job(&mut self, name: &str) -> Result<(), SimError>;

    /// Gives the job or task of this name a new rate, which counts from now.
    fn set_rate(&mut self, name: &str, rate: impl Into<Rate>) -> Result<(), SimError>;

    /// Adds a link to this site, or changes the one of that name.
    fn add_link(&mut self, link: Link) -> &mut Self;

    /// Declares a component or a resource as state, which puts it into digests and snapshots.
    fn register<T: Component + Serialize + DeserializeOwned>(&mut self) -> &mut Self;

    /// Lets a snapshot hold the open requests of this kind, for [`Self::all_state_is_registered`].
    fn register_request<Request: Mail, Reply: Mail>(&mut self) -> &mut Self;

    /// Promises that everything that changes during a run is registered: no job keeps state in a
    /// `Local` or a closure, and there are no scripts. A snapshot is then restored directly,
    /// instead of by replaying the run. `tickwright check` tests the promise.
    fn all_state_is_registered(&mut self) -> &mut Self;

    /// Declares a metric that a read-only system works out whenever a summary is asked for. It
    /// returns a [`Metric`], or an `Option` of one.
    fn add_metric<Out: Into<Option<Metric>> + 'static, Marker>(
        &mut self,
        name: &str,
        reading: impl SystemParamFunction<Marker, In = (), Out = Out, Param: ReadOnlySystemParam>,
    ) -> &mut Self
    where
        Marker: 'static;

    /// Has a watcher follow this site from now on.
    fn add_watcher(&mut self, watcher: impl Watcher) -> &mut Self;

    /// Removes the watchers of this type. So that their files close complete, they are first shown
    /// the mail in flight and the unfinished runs of tasks, and given a last look.
    fn remove_watchers<W: Watcher>(&mut self) -> Result<(), SimError>;

    /// Runs for this long, including the tick at its end.
    ///
    /// The first run finishes the plugins and runs Bevy's startup schedules. Cutting a run into
    /// pieces changes nothing.
    fn run_for(&mut self, span: Duration) -> Result<Stopped, SimError>;

    /// Runs until this time, including the tick at it.
    fn run_until(&mut self, end: impl Into<SimTime>) -> Result<Stopped, SimError>;

    /// Runs until nothing is due any more, or something stops it. `App::run` does this.
    fn run_until_idle(&mut self) -> Result<Stopped, SimError>;

    /// Runs the next tick.
    fn step(&mut self) -> Result<Stopped, SimError>;

    /// A handle that watches and steers the runs from any thread.
    fn control(&mut self) -> Control;

    /// The fingerprint of the state as it is now.
    fn digest(&mut self) -> Result<Digest, SimError>;

    /// The digest, the counts, the metrics and the statistics.
    fn summary(&mut self) -> Result<Summary, SimError>;
}

impl SimApp for App {
    fn add_job(&mut self, job: Job) -> &mut Self {
        enrol(self, job.spec, Declared::System(job.body))
    }

    fn add_task<O: TaskResult>(&mut self, task: Task<O>) -> &mut Self {
        enrol(self, task.spec, Declared::Task(task.body.blueprint))
    }

    fn remove_job(&mut self, name: &str) -> Result<(), SimError> {
        Engine::with(self.world_mut(), |engine, _| engine.remove_job(name))
    }

    fn set_rate(&mut self, name: &str, rate: impl Into<Rate>) -> Result<(), SimError> {
        Engine::with(self.world_mut(), |engine, _| engine.set_rate(name, rate.into()))
    }

    fn add_link(&mut self, link: Link) -> &mut Self {
        set_up(self, |engine, _| engine.post.desk.links.add(link))
    }

    fn register<T: Component + Serialize + DeserializeOwned>(&mut self) -> &mut Self {
        set_up(self, |engine, world| engine.state.register::<T>(world))
    }

    fn register_request<Request: Mail, Reply: Mail>(&mut self) -> &mut Self {
        set_up(self, |engine, world| {
            engine.post.register_request::<Request, Reply>(&engine.core, world)
        })
    }

    fn all_state_is_registered(&mut self) -> &mut Self {
        set_up(self, |engine, world| engine.state.declare_complete(world))
    }

    fn add_metric<Out: Into<Option<Metric>> + 'static, Marker: 'static>(
        &mut self,
        name: &str,
        reading: impl SystemParamFunction<Marker, In = (), Out = Out, Param: ReadOnlySystemParam>,
    ) -> &mut Self {
        let reading = IntoSystem::<(), Out, _>::map(reading, Out::into);
        let reading = Box::new(IntoSystem::into_system(reading));
        Engine::with(self.world_mut(), |engine, _| {
            engine.state.readings.push((name.to_owned(), reading))
        });
        self
    }

    fn add_watcher(&mut self, watcher: impl Watcher) -> &mut Self {
        set_up(self, |engine, world| engine.add_watcher(Box::new(watcher), world))
    }

    fn run_for(&mut self, span: Duration) -> Result<Stopped, SimError> {
        self.run_until(self.now() + span)
    }

    fn run_until(&mut self, end: impl Into<SimTime>) -> Result<Stopped, SimError> {
        run(self, Horizon::until(end.into(), self.now())?)
    }

    fn run_until_idle(&mut self) -> Result<Stopped, SimError> {
        run(self, Horizon::IDLE)
    }

    fn step(&mut self) -> Result<Stopped, SimError> {
        run(self, Horizon::STEP)
    }

    fn control(&mut self) -> Control {
        Engine::with(self.world_mut(), |engine, _| engine.pacer.control.clone())
    }

    fn digest(&mut self) -> Result<Digest, SimError> {
        Engine::with(self.world_mut(), Engine::digest)
    }

    fn summary(&mut self) -> Result<Summary, SimError> {
        Engine::with(self.world_mut(), Engine::summary)
    }

    fn remove_watchers<W: Watcher>(&mut self) -> Result<(), SimError> {
        Engine::with(self.world_mut(), Engine::remove_watchers::<W>)
    }
}

fn enrol(app: &mut App, spec: JobSpec, body: Declared) -> &mut App {
    Engine::with(app.world_mut(), |engine, _| engine.roster.add(spec, body));
    app
}

fn set_up(app: &mut App, change: impl FnOnce(&mut Engine, &mut World) -> SimResult) -> &mut App {
    Engine::with(app.world_mut(), |engine, world| {
        if let Err(error) = change(engine, world) {
            engine.fail(error);
        }
    });
    app
}

fn run(app: &mut App, horizon: Horizon) -> SimResult<Stopped> {
    finish_plugins(app);
    Engine::with(app.world_mut(), |engine, world| engine.run(world, horizon))
}

pub(crate) fn finish_plugins(app: &mut App) {
    while app.plugins_state() == PluginsState::Adding {
        std::thread::yield_now();
    }
    if app.plugins_state() == PluginsState::Ready {
        app.finish();
    }
    if app.plugins_state() == PluginsState::Finished {
        app.cleanup();
    }
}
