use std::any::{Any, TypeId};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::Agent;
use crate::AgentId;
use crate::bridge::Bridge;
use crate::driver::Engine;
use crate::error::{ErrorKind, SimError, SimResult, panic_message};
use crate::time::Stage;

type Running = Pin<Box<dyn Future<Output = ()> + Send>>;
type Opening = Box<dyn FnOnce(Agent) -> Running + Send + Sync>;

/// Gives an agent an `async` function to run. It starts at the instant at which it is inserted,
/// and ends when it returns, when this component is removed or replaced, or with the agent.
///
/// A script may await only what its [`Agent`] gives it, alone or combined by `join` or `select`.
/// The scripts that are ready at an instant resume in the order of their agents' ids.
///
/// ```
/// # use {bevy_app::App, serde::*, tickwright_engine::*};
/// # #[derive(Clone, Serialize, Deserialize)] struct Throw;
/// # #[derive(Clone, Serialize, Deserialize)] struct Ouch;
/// async fn pitcher(me: Agent, target: AgentId) {
///     while me.ask::<Ouch>(target, Throw).timeout(ms(50)).await.is_ok() {
///         me.sleep(ms(100)).await;
///     }
/// }
/// # let mut app = App::new();
/// # let target = app.spawn_agent(());
/// app.spawn_agent(Script::new(move |me| pitcher(me, target)));
/// ```
#[derive(Component)]
#[component(immutable, on_insert = cast, on_discard = dismiss)]
pub struct Script(Mutex<Option<Opening>>);

impl Script {
    /// The script that this function runs.
    pub fn new<F: Future<Output = ()> + Send + 'static>(
        script: impl FnOnce(Agent) -> F + Send + Sync + 'static,
    ) -> Self {
        // Even the call waits for the first poll, when the script has the world.
        Self(Mutex::new(Some(Box::new(|agent| Box::pin(async { script(agent).await })))))
    }
}

fn cast(world: DeferredWorld, HookContext { entity, .. }: HookContext) {
    let opening = world.get::<Script>(entity).and_then(|script| script.0.lock().take());
    let agent = world.get::<AgentId>(entity).copied();
    world.resource::<Bridge>().defer(move |engine, _| {
        let (Some(agent), Some(opening)) = (agent, opening) else {
            return Err(SimError::setup(
                "a `Script` is on an entity that is no agent, or was moved",
            )
            .help("make a new one, and spawn it with `spawn_agent`"));
        };
        let bridge = &engine.core.bridge;
        let theatre = engine.scripts.theatre.get_or_insert_with(|| Theatre::new(bridge.clone()));
        let me = Agent::new(agent, entity, theatre.clone());
        engine.scripts.cast.insert(agent, opening(me));
        engine.core.unstarted_scripts.insert(agent);
        Ok(())
    });
}

fn dismiss(world: DeferredWorld, context: HookContext) {
    let Some(&agent) = world.get::<AgentId>(context.entity) else { return };
    world.resource::<Bridge>().defer(move |engine, _| {
        engine.end_script(agent);
        Ok(())
    });
}

/// What a site's scripts share.
pub(super) struct Theatre {
    pub bridge: Bridge,
    /// The site's world while scripts run, swapped for an empty one in between. A future cannot
    /// be handed a borrow when it resumes.
    pub world: Mutex<World>,
    /// A `ScriptMail` for each type that some script listens for.
    pub mail: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
}

impl Theatre {
    fn new(bridge: Bridge) -> Arc<Self> {
        Arc::new(Self { bridge, world: Mutex::default(), mail: Mutex::default() })
    }
}

#[derive(Default)]
pub(crate) struct Scripts {
    cast: HashMap<AgentId, Running>,
    theatre: Option<Arc<Theatre>>,
}

impl Scripts {
    pub fn len(&self) -> usize {
        self.cast.len()
    }

    pub fn check_none(&self) -> SimResult {
        self.cast.keys().min().map_or(Ok(()), |&agent| Err(unsaveable(agent)))
    }
}

pub(super) fn unsaveable(agent: AgentId) -> SimError {
    SimError::setup(format!("agent {agent} has a script, whose stack cannot be saved"))
        .help("a model with scripts resumes by replay, so it must not declare its state registered")
}

impl Engine {
    pub(crate) fn start_scripts(&mut self, world: &mut World) -> SimResult {
        let newcomers = std::mem::take(&mut self.core.unstarted_scripts).into_iter().collect();
        self.play(newcomers, world).map(drop)
    }

    pub(crate) fn resume_scripts(&mut self, world: &mut World) -> SimResult {
        self.core.agenda.take(Stage::Sleep, &mut self.events);
        let mut ready = std::mem::take(&mut self.core.woken_scripts);
        ready.extend(self.events.iter().map(|event| AgentId(event.key)));
        let mut buffer = self.play(ready, world)?;
        if self.core.woken_scripts.is_empty() {
            buffer.clear();
            self.core.woken_scripts = buffer;
        }
        Ok(())
    }

    /// Runs each script until it has to wait, and returns the list for reuse.
    fn play(&mut self, mut agents: Vec<AgentId>, world: &mut World) -> SimResult<Vec<AgentId>> {
        let Some(theatre) = self.scripts.theatre.clone() else { return Ok(agents) };
        agents.sort_unstable();
        agents.dedup();
        let mut current = None;
        std::mem::swap(world, &mut theatre.world.lock());
        let played = catch_unwind(AssertUnwindSafe(|| {
            agents.iter().try_for_each(|&agent| {
                current = Some(agent);
                self.poll_script(agent);
                self.run_errands(&mut theatre.world.lock())
            })
        }));
        std::mem::swap(world, &mut theatre.world.lock());
        played.unwrap_or_else(|panic| {
            let agent = current.expect("a script was running");
            let cause = format!("the script of agent {agent} panicked: {}", panic_message(&*panic));
            Err(SimError::new(ErrorKind::Failed, cause))
        })?;
        Ok(agents)
    }

    fn poll_script(&mut self, agent: AgentId) {
        let Some(script) = self.scripts.cast.get_mut(&agent) else { return };
        // The engine knows when each wait ends, so nothing needs a waker.
        if script.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            self.end_script(agent);
        }
    }

    pub(crate) fn end_all_scripts(&mut self) {
        self.core.unstarted_scripts.clear();
        self.scripts.cast.drain().for_each(|(agent, _)| self.post.forget_script(agent));
    }

    fn end_script(&mut self, agent: AgentId) {
        if self.scripts.cast.remove(&agent).is_some() {
            self.post.forget_script(agent);
        }
    }
}
