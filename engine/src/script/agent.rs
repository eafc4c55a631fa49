//! What a script can do.

use std::any::{Any, TypeId};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bevy_ecs::component::Mutable;
use bevy_ecs::prelude::*;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::executor::Theatre;
use crate::bridge::Bridge;
use crate::driver::Core;
use crate::error::{SimError, SimResult};
use crate::mail::{Asker, PostOffice, ScriptMail, Traffic};
use crate::naming::type_name;
use crate::task::Start;
use crate::time::{Event, Stage};
use crate::{
    Address, AgentId, Drafts, Ending, Envelope, Letter, LinkId, Mail, NoReply, SimTime, TaskEnd,
    TaskResult, Topic,
};

/// A script's handle on its own agent.
pub struct Agent {
    id: AgentId,
    entity: Entity,
    theatre: Arc<Theatre>,
}

impl Agent {
    pub(super) fn new(id: AgentId, entity: Entity, theatre: Arc<Theatre>) -> Self {
        Self { id, entity, theatre }
    }

    /// The agent's id.
    pub fn id(&self) -> AgentId {
        self.id
    }

    /// The virtual time.
    pub fn now(&self) -> SimTime {
        self.theatre.bridge.now()
    }

    /// Reads or writes the agent's entity: its components, or through it, resources.
    ///
    /// # Panics
    /// If called within itself, or once the script has despawned its agent. A panic in a script
    /// ends the run with an error.
    pub fn with<T>(&self, access: impl FnOnce(EntityWorldMut) -> T) -> T {
        let mut world = self.theatre.world.try_lock().expect("`Agent::with` cannot be nested");
        access(world.get_entity_mut(self.entity).expect("the agent has been despawned"))
    }

    /// A copy of one of the agent's components.
    pub fn get<C: Component + Clone>(&self) -> Option<C> {
        self.with(|agent| agent.get().cloned())
    }

    /// Changes one of the agent's components, such as its [`Random`](crate::Random) stream.
    ///
    /// # Panics
    /// If the agent lacks it.
    pub fn update<C: Component<Mutability = Mutable>, T>(
        &self,
        change: impl FnOnce(&mut C) -> T,
    ) -> T {
        self.with(|mut agent| match agent.get_mut() {
            Some(mut component) => change(&mut component),
            None => panic!("the agent has no `{}` to update", type_name::<C>()),
        })
    }

    /// Adds or replaces components of the agent.
    pub fn insert(&self, components: impl Bundle) {
        self.with(|mut agent| _ = agent.insert(components));
    }

    /// Waits this long. A sleep of zero lasts until the next round.
    pub async fn sleep(&self, span: Duration) {
        self.sleep_until(self.now() + span).await;
    }

    /// Waits until this time, or until the next round if it has passed.
    pub async fn sleep_until(&self, time: impl Into<SimTime>) {
        let bridge = &self.theatre.bridge;
        let due = bridge.settings.grid.round_up(time.into().max(self.now()));
        let alarm = Alarm { bridge, due, event: Event::new(Stage::Sleep, 0, self.id.0) };
        let event = alarm.event;
        bridge.defer(move |engine, _| {
            engine.core.agenda.schedule(due, event);
            Ok(())
        });
        let mut has_waited = false;
        poll_fn(|_| match std::mem::replace(&mut has_waited, true) && self.now() >= due {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;
    }

    /// Sends mail to an agent or a topic.
    pub fn send<M: Mail>(&self, to: impl Into<Address>, mail: M) {
        self.post(|drafts| _ = drafts.send(to, mail));
    }

    /// Replies to a letter.
    pub fn reply<T, M: Mail>(&self, letter: &Letter<T>, mail: M) {
        self.post(|drafts| _ = drafts.reply(letter, mail));
    }

    /// Writes mail in the agent's name with all that an [`Outbox`](crate::Outbox) offers, such as
    /// delays and links.
    pub fn post<M: Mail>(&self, write: impl FnOnce(&mut Drafts<M>)) {
        let mut drafts = Drafts::new(self.id.into());
        write(&mut drafts);
        drafts.post_by_errand(&self.theatre.bridge);
    }

    /// Begins a request, which is sent once it is given a timeout and awaited.
    pub fn ask<Reply: Mail>(
        &self,
        to: impl Into<Address>,
        request: impl Mail,
    ) -> Ask<'_, impl Mail, Reply> {
        Ask { asker: self, to: to.into(), request, link: None, reply: PhantomData }
    }

    /// Has mail of this type kept for the script from now on. The first [`Self::recv`] does so
    /// too; before either, the script is no reader of the type.
    pub fn listen<M: Mail>(&self) {
        self.mail::<M, _>(|all| _ = all.entry(self.id).or_default());
    }

    /// Waits for the agent's next letter of this type.
    pub async fn recv<M: Mail>(&self) -> Letter<M> {
        poll_fn(|_| {
            let letter = self.mail(|all| all.entry(self.id).or_default().pop_front());
            letter.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Waits at most this long for the agent's next letter of this type.
    pub async fn recv_within<M: Mail>(&self, timeout: Duration) -> Option<Letter<M>> {
        let (mut letter, mut alarm) =
            (std::pin::pin!(self.recv()), std::pin::pin!(self.sleep(timeout)));
        poll_fn(|context| match letter.as_mut().poll(context) {
            Poll::Ready(letter) => Poll::Ready(Some(letter)),
            Poll::Pending => alarm.as_mut().poll(context).map(|()| None),
        })
        .await
    }

    /// Triggers the agent's task whose result is `O`, and waits for its next run to end. A result
    /// is then a component of the agent.
    pub async fn run_task<O: TaskResult>(&self) -> Ending {
        self.theatre.bridge.defer(|engine, world| {
            if engine.post.find::<TaskEnd<O>>().is_some_and(|it| engine.tasks.is_the_sites(it)) {
                let cause = format!("a script awaits `{}`, which is the site's", type_name::<O>());
                return Err(
                    SimError::setup(cause).help("give the task to agents, with `Task::new`")
                );
            }
            Start::<O>::open(&mut engine.post, &engine.core, world)
        });
        self.send(self.id, Start::<O>::default());
        self.mail::<TaskEnd<O>, _>(|all| all.remove(&self.id));
        let ending = self.recv::<TaskEnd<O>>().await.ending;
        self.mail::<TaskEnd<O>, _>(|all| all.remove(&self.id));
        ending
    }

    /// Has the agent get the topic's mail that falls due from now on.
    pub fn subscribe(&self, topic: Topic) {
        self.theatre.bridge.subscribe(self.id, topic);
    }

    /// Undoes [`Self::subscribe`].
    pub fn unsubscribe(&self, topic: Topic) {
        self.theatre.bridge.unsubscribe(self.id, topic);
    }

    fn mail<M: Mail, T>(
        &self,
        access: impl FnOnce(&mut HashMap<AgentId, VecDeque<Letter<M>>>) -> T,
    ) -> T {
        let mut types = self.theatre.mail.lock();
        let mail = types.entry(TypeId::of::<M>()).or_insert_with(|| {
            let mail = ScriptMail::<M>::default();
            let shared = mail.clone();
            let bridge = &self.theatre.bridge;
            bridge.defer(|engine, world| engine.post.add_scripts(shared, &engine.core, world));
            Box::new(mail)
        });
        access(&mut mail.downcast_ref::<ScriptMail<M>>().expect("it is filed by type").lock())
    }
}

/// Takes a sleep that is given up out of the agenda.
struct Alarm<'a> {
    bridge: &'a Bridge,
    due: SimTime,
    event: Event,
}

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        let (due, event) = (self.due, self.event);
        if self.bridge.now() < due {
            self.bridge.defer(move |engine, _| {
                engine.core.agenda.cancel(due, event);
                Ok(())
            });
        }
    }
}

/// A script's request, which still needs its timeout.
#[must_use = "give it a `.timeout(..)`, and await that"]
pub struct Ask<'a, Request, Reply> {
    asker: &'a Agent,
    to: Address,
    request: Request,
    link: Option<LinkId>,
    reply: PhantomData<Reply>,
}

impl<Request: Mail, Reply: Mail> Ask<'_, Request, Reply> {
    /// Sends it over this link, instead of the one that carries its type.
    pub fn over(self, link: LinkId) -> Self {
        Self { link: Some(link), ..self }
    }

    /// Sends the request, and waits at most this long for the reply.
    pub async fn timeout(self, timeout: Duration) -> Result<Reply, NoReply> {
        let answer = Arc::new(Mutex::new(None));
        let asker = Box::new(ScriptAsker::<Reply> { agent: self.asker.id, answer: answer.clone() });
        self.asker.post(|drafts| {
            let posted = drafts.send(self.to, self.request).awaited_by(asker, timeout);
            if let Some(link) = self.link {
                posted.over(link);
            }
        });
        poll_fn(|_| answer.lock().take().map_or(Poll::Pending, Poll::Ready)).await
    }
}

struct ScriptAsker<Reply> {
    agent: AgentId,
    answer: Arc<Mutex<Option<Result<Reply, NoReply>>>>,
}

impl<Reply: Mail> Asker for ScriptAsker<Reply> {
    fn reply_type(&self) -> TypeId {
        TypeId::of::<Reply>()
    }

    fn image(&self) -> SimResult<(String, Vec<u8>)> {
        Err(super::unsaveable(self.agent))
    }

    fn open_channels(&self, post: &mut PostOffice, core: &Core, world: &mut World) -> SimResult {
        post.open::<Reply>(Traffic::Mail, core, world).map(drop)
    }

    fn answer(
        self: Box<Self>,
        _: Envelope,
        reply: Result<Box<dyn Any + Send>, NoReply>,
        _: &mut PostOffice,
        core: &mut Core,
    ) {
        *self.answer.lock() = Some(reply.map(|it| *it.downcast().expect("its type was checked")));
        core.woken_scripts.push(self.agent);
    }
}
