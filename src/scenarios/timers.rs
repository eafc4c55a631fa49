//! Many agents, each with a rate of its own: the cost of a timer.

use crate::prelude::*;

/// `tickwright run timers`
pub const SCENARIO: Scenario =
    Scenario::new("timers", "Agents that each wake at a rate of their own", set_up);

struct Alarm;

#[derive(Component, Serialize, Deserialize)]
struct Woken(u64);

fn wake(mut wakes: Wakes<Alarm>, mut agents: Query<&mut Woken>) -> Result {
    for wake in wakes.read() {
        agents.get_mut(wake.entity())?.0 += 1;
    }
    Ok(())
}

fn fired(agents: Query<&Woken>) -> Metric {
    Metric::Counter(agents.iter().map(|woken| woken.0).sum())
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let about = "agent i wakes every 10 + (7919 i mod 991) ms";
    let agents: u64 = params.within("agents", "100000", 1..=10_000_000, about)?;
    Ok(Model::new(secs(10), move |app| {
        app.register::<Woken>()
            .all_state_is_registered()
            .add_metric("fired", fired)
            .add_job(wake.on_timer::<Alarm>());
        for index in 0..agents {
            app.spawn_agent((Woken(0), Timer::<Alarm>::every(ms(10 + 7919 * index % 991))));
        }
        Ok(())
    }))
}
