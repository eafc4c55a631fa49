//! The mail that starts a task, and the mail that tells how it ended.

use std::marker::PhantomData;

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use serde::{Deserialize, Serialize};

use super::TaskResult;
use super::context::Erased;
use crate::bridge::Bridge;
use crate::driver::Core;
use crate::error::SimResult;
use crate::mail::{Envelope, Matcher, PostOffice, Traffic, Unread};
use crate::{Address, AgentId, Mail, Outbox};

/// Starts the tasks whose result is `O` from a job: in the same round if the task is declared
/// after the job, and otherwise in the next.
#[derive(SystemParam)]
pub struct StartTask<'s, O: TaskResult> {
    outbox: Outbox<'s, Start<O>>,
    _channel: Local<'s, StartChannel<O>>,
}

impl<O: TaskResult> StartTask<'_, O> {
    /// Triggers the agent's task.
    pub fn start(&mut self, agent: AgentId) {
        self.outbox.send(agent, Start::default());
    }

    /// Triggers the task of every agent that has it, or the site's.
    pub fn start_all(&mut self) {
        self.outbox.publish(Start::default());
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub(crate) struct Start<O>(#[serde(skip)] PhantomData<O>);

impl<O: TaskResult> Start<O> {
    pub fn open(post: &mut PostOffice, core: &Core, world: &mut World) -> SimResult {
        post.open::<Self>(Traffic::Notice("add a task that has this result"), core, world).map(drop)
    }
}

impl<O> Default for Start<O> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<O> Clone for Start<O> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// Keeps requests from counting as mail, even if there is no such task.
struct StartChannel<O>(PhantomData<O>);

impl<O: TaskResult> FromWorld for StartChannel<O> {
    fn from_world(world: &mut World) -> Self {
        Bridge::of(world)
            .defer(|engine, world| Start::<O>::open(&mut engine.post, &engine.core, world));
        Self(PhantomData)
    }
}

/// Tells an owner how a run of the task with result `O` ended. It arrives like mail, for the jobs
/// that have an `Inbox<TaskEnd<O>>`, but is not counted as a message.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct TaskEnd<O> {
    /// How the run ended.
    pub ending: Ending,
    #[serde(skip)]
    result: PhantomData<O>,
}

impl<O> Clone for TaskEnd<O> {
    fn clone(&self) -> Self {
        Self { ending: self.ending, result: PhantomData }
    }
}

/// How a run of a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// Its result has just been committed.
    Committed,
    /// Its deadline has just passed.
    Missed,
    /// It never started: gather had nothing to do, or the task was not open to the owner.
    Declined,
}

pub(super) type Announce = fn(&mut PostOffice, usize, Envelope, Ending);

pub(super) fn announce<O: TaskResult>(
    post: &mut PostOffice,
    channel: usize,
    envelope: Envelope,
    ending: Ending,
) {
    post.notify(channel, [(envelope, TaskEnd::<O> { ending, result: PhantomData })]);
}

/// Returns the channel of a task's endings.
pub(super) type OpenEndings = fn(&mut PostOffice, &Core, &mut World) -> SimResult<usize>;

pub(super) fn open_endings<O: TaskResult>(
    post: &mut PostOffice,
    core: &Core,
    world: &mut World,
) -> SimResult<usize> {
    post.open::<TaskEnd<O>>(Traffic::OptionalNotice, core, world)
}

/// Hands over each waiting letter's recipient, its entity, and a way to copy the letter.
pub(super) type TriggerInbox =
    Box<dyn Fn(&mut dyn FnMut(Address, Entity, &dyn Fn() -> Option<Erased>)) + Send>;

/// Opens a task's inbox, given the task's address and which agents it belongs to.
pub(super) type OpenInbox = fn(
    Address,
    Option<Box<dyn Matcher>>,
    &mut PostOffice,
    &Core,
    &mut World,
) -> SimResult<TriggerInbox>;

pub(super) fn open_mail<M: Mail>(
    task: Address,
    owners: Option<Box<dyn Matcher>>,
    post: &mut PostOffice,
    core: &Core,
    world: &mut World,
) -> SimResult<TriggerInbox> {
    let unread = Unread::<M>::default();
    post.add_reader(task, owners, unread.clone(), core, world)?;
    Ok(Box::new(move |trigger| {
        for letter in unread.borrow_mut().drain(..) {
            trigger(letter.recipient(), letter.entity(), &|| Some(Box::new(letter.clone())));
        }
    }))
}

pub(super) fn open_requests<O: TaskResult>(
    task: Address,
    _: Option<Box<dyn Matcher>>,
    post: &mut PostOffice,
    core: &Core,
    world: &mut World,
) -> SimResult<TriggerInbox> {
    Start::<O>::open(post, core, world)?;
    // For any agent, so that one that the task is not open to hears that it was declined.
    let inbox = open_mail::<Start<O>>(task, None, post, core, world)?;
    Ok(Box::new(move |trigger| inbox(&mut |owner, entity, _| trigger(owner, entity, &|| None))))
}
