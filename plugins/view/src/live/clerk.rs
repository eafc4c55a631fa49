//! Looks up agents between two ticks.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use tickwright_engine::{
    AgentId, AgentName, Observation, Sight, SimAccess, SimError, SimTime, Watcher,
};
use tokio::sync::oneshot;

pub(super) type Found = (AgentId, Value);

/// One site's questions. Only its clerk keeps it alive.
#[derive(Default)]
pub(super) struct Desk {
    has_questions: AtomicBool,
    questions: Mutex<Vec<(String, oneshot::Sender<Option<Found>>)>>,
}

impl Desk {
    /// Asks for the agent with this id or name. Once the clerk has gone, the answer is an error.
    pub fn ask(desk: &Weak<Self>, agent: &str) -> oneshot::Receiver<Option<Found>> {
        let (reply, answer) = oneshot::channel();
        if let Some(desk) = desk.upgrade() {
            let mut questions = desk.questions.lock();
            questions.retain(|(_, reply)| !reply.is_closed());
            questions.push((agent.to_owned(), reply));
            desk.has_questions.store(true, SeqCst);
        }
        answer
    }
}

pub(super) struct Clerk(pub Arc<Desk>);

impl Watcher for Clerk {
    fn observe(&mut self, _: SimTime, _: &Observation) -> Result<(), SimError> {
        Ok(())
    }

    fn wants_look(&self, _: SimTime) -> bool {
        self.0.has_questions.load(SeqCst)
    }

    fn look(&mut self, sight: &mut Sight) -> Result<(), SimError> {
        self.0.has_questions.store(false, SeqCst);
        let questions = std::mem::take(&mut *self.0.questions.lock());
        for (agent, reply) in questions {
            // Whoever asked may have given up.
            let _ = reply.send(describe(&agent, sight));
        }
        Ok(())
    }
}

fn describe(id_or_name: &str, sight: &Sight) -> Option<Found> {
    let world = sight.world();
    let agent = id_or_name.parse().ok().or_else(|| world.agent_named(id_or_name))?;
    world.agent_entity(agent)?;
    let mut state = Map::new();
    sight.inspect(agent, |fact| {
        let value = serde_json::to_value(fact.value);
        let value = value.unwrap_or_else(|fault| format!("not shown as JSON: {fault}").into());
        state.insert(fact.name.to_owned(), value);
    });
    let name = world.component::<AgentName>(agent).map(AgentName::as_str);
    Some((
        agent,
        json!({"id": agent.to_string(), "name": name, "now_ns": sight.now(), "state": state}),
    ))
}
