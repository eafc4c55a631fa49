//! PHOLD, the usual benchmark of discrete-event engines: messages that hop between random
//! neighbours, each at an instant of its own.

use crate::prelude::*;

/// `tickwright run phold`
pub const SCENARIO: Scenario = Scenario::new(
    "phold",
    "Messages that hop between random neighbours after random delays",
    set_up,
);

const MESSAGES_PER_AGENT: usize = 4;
const MEAN_DELAY_IN_LOOKAHEADS: f64 = 9.0;

#[derive(Clone, Serialize, Deserialize)]
struct Hop;

#[derive(Component, Serialize, Deserialize)]
struct Holder {
    neighbours: [AgentId; 8],
    events: u64,
    /// The result of the arithmetic, kept so that it has to be done.
    checksum: u64,
}

#[derive(Resource, Clone, Copy)]
struct Rules {
    lookahead: Duration,
    work: u32,
}

impl Holder {
    fn next_hop(&self, random: &mut Random, lookahead: Duration) -> (AgentId, Duration) {
        let neighbour = self.neighbours[random.index(self.neighbours.len())];
        let extra = random.exponential(MEAN_DELAY_IN_LOOKAHEADS * lookahead.as_nanos() as f64);
        (neighbour, lookahead + ns(extra as u64))
    }
}

fn throw_first(
    rules: Res<Rules>,
    mut holders: Query<(&AgentId, &Holder, &mut Random)>,
    mut outbox: Outbox<Hop>,
) {
    for (me, holder, mut random) in &mut holders {
        for _ in 0..MESSAGES_PER_AGENT {
            let (neighbour, delay) = holder.next_hop(&mut random, rules.lookahead);
            outbox.from(me).send(neighbour, Hop).after(delay);
        }
    }
}

fn pass_on(
    rules: Res<Rules>,
    mut holders: Query<(&mut Holder, &mut Random)>,
    mut inbox: Inbox<Hop>,
    mut outbox: Outbox<Hop>,
) -> Result {
    for hop in inbox.read() {
        let (mut holder, mut random) = holders.get_mut(hop.entity())?;
        holder.events += 1;
        for _ in 0..rules.work {
            holder.checksum =
                (holder.checksum ^ holder.checksum >> 29).wrapping_mul(0x5851_f42d_4c95_7f2d) ^ 1;
        }
        let (neighbour, delay) = holder.next_hop(&mut random, rules.lookahead);
        outbox.from(hop.recipient()).send(neighbour, Hop).after(delay);
    }
    Ok(())
}

fn events(holders: Query<&Holder>) -> Metric {
    Metric::Counter(holders.iter().map(|holder| holder.events).sum())
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let agents: u64 =
        params.within("agents", "1000", 1..=4_000_000, "agents in all, with 4 messages each")?;
    let sites = super::read_sites(params)?;
    let lookahead =
        params.within("lookahead", "1ms", ns(1)..=hours(24), "the least delay of a hop")?;
    let work = params.get("work", "0", "rounds of arithmetic for each event")?;
    let build = move |app: &mut App| {
        app.insert_resource(Rules { lookahead, work })
            .register::<Holder>()
            .all_state_is_registered();
        app.add_systems(Startup, throw_first).add_job(pass_on.on_mail::<Hop>());
        app.add_metric("events", events);
        let mut random = app.random("neighbours");
        for _ in super::dealt_to(app, agents) {
            let neighbours =
                std::array::from_fn(|_| super::id_of_dealt(random.below(agents), sites));
            app.spawn_agent(Holder { neighbours, events: 0, checksum: 0 });
        }
        Ok(())
    };
    Ok(Model::new(secs(1), build).sites(sites, lookahead))
}
