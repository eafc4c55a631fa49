//! The built-in scenarios. Each is written on the public API, and can be read as an example.

pub mod beachball;
pub mod cartpole;
pub mod flocking;
mod floor;
pub mod multirate;
pub mod patrol;
pub mod phold;
pub mod schelling;
pub mod timers;
pub mod warehouse;
pub mod wolfsheep;

use crate::prelude::*;

/// Every built-in scenario.
pub fn built_in() -> Vec<Scenario> {
    vec![
        warehouse::SCENARIO,
        cartpole::SCENARIO,
        patrol::SCENARIO,
        multirate::SCENARIO,
        timers::SCENARIO,
        beachball::SCENARIO,
        phold::SCENARIO,
        flocking::SCENARIO,
        schelling::SCENARIO,
        wolfsheep::SCENARIO,
    ]
}

/// Which of a pair of defaults to take.
fn read_size(params: &mut Params) -> Result<usize, BadInput> {
    params.choice("size", &["small", "large"], "chooses the defaults of the other parameters")
}

fn read_sites(params: &mut Params) -> Result<usize, BadInput> {
    params.within("sites", "1", 1..=1024, "worlds that affect each other by mail alone")
}

/// Deals agents, numbered from 0, round the sites. These are the numbers that fall to this one.
fn dealt_to(app: &App, agents: u64) -> impl Iterator<Item = u64> + use<> {
    (app.site().0.into()..agents).step_by(app.site_count().into())
}

/// The id of a dealt agent, if each site spawns its own first and in order.
fn id_of_dealt(agent: u64, sites: usize) -> AgentId {
    AgentId::new(SiteId((agent % sites as u64) as u16), agent / sites as u64)
}
