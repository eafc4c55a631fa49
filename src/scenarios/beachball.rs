//! Pairs of agents that throw a ball back and forth: the cost of a message.

use crate::prelude::*;

/// `tickwright run beachball`
pub const SCENARIO: Scenario =
    Scenario::new("beachball", "Pairs of agents that throw a ball back and forth", set_up);

#[derive(Clone, Serialize, Deserialize)]
struct Ball;

#[derive(Component, Serialize, Deserialize)]
struct Catches(u64);

fn catches(players: Query<&Catches>) -> Metric {
    Metric::Counter(players.iter().map(|catches| catches.0).sum())
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let pairs: u64 = params.within("pairs", "1000", 1..=5_000_000, "pairs of players, in all")?;
    let latency =
        params.within("latency", "1ms", ns(1)..=hours(24), "the ball's time in the air")?;
    let sites = super::read_sites(params)?;

    let catch = move |mut inbox: Inbox<Ball>,
                      mut outbox: Outbox<Ball>,
                      mut players: Query<&mut Catches>|
          -> Result {
        for ball in inbox.read() {
            players.get_mut(ball.entity())?.0 += 1;
            outbox.reply(&ball, Ball).after(latency);
        }
        Ok(())
    };
    let build = move |app: &mut App| {
        app.register::<Catches>().all_state_is_registered().add_metric("catches", catches);
        app.add_job(catch.on_mail::<Ball>().named("catch"));
        for player in super::dealt_to(app, 2 * pairs) {
            let me = app.spawn_agent(Catches(0));
            if player % 2 == 0 {
                let partner = super::id_of_dealt(player + 1, sites);
                app.post(|outbox| _ = outbox.from(me).send(partner, Ball).after(latency));
            }
        }
        Ok(())
    };
    Ok(Model::new(secs(1), build).sites(sites, latency))
}
