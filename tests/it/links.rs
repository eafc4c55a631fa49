use proptest::prelude::*;
use tickwright::prelude::*;
use tickwright::{Fate, MailCounts, Observation};

use crate::support::*;

/// Sends each (sender, ping) at 0 to one agent over the link, and returns what arrives when.
fn arrivals(link: Link, pings: impl IntoIterator<Item = (usize, u64)>) -> Vec<(u64, u64)> {
    let mut app = sim();
    let (log, agents) = (log_pings(&mut app), [(); 3].map(|()| app.spawn_agent(())));
    app.add_link(link.carries_all()).post(|outbox| {
        for (sender, ping) in pings {
            outbox.from(agents[sender]).send(agents[2], Ping(ping)).bytes(1250);
        }
    });
    app.run_until_idle().unwrap();
    log.take()
}

#[test]
fn bandwidth_is_each_senders_own_unless_the_medium_is_shared() {
    let link = || Link::new("wire").latency(ms(5)).bandwidth(1e6);
    assert_eq!(arrivals(link(), [(0, 1), (0, 2), (0, 3)]), [(15, 1), (25, 2), (35, 3)]);
    assert_eq!(arrivals(link(), [(0, 1), (1, 2), (0, 3)]), [(15, 1), (15, 2), (25, 3)]);
    assert_eq!(arrivals(link().shared(), [(0, 1), (1, 2), (0, 3)]), [(15, 1), (25, 2), (35, 3)]);
    assert_eq!(
        arrivals(link().outage(ms(12), ms(20)), [(0, 1), (0, 2), (0, 3)]),
        [(15, 1), (35, 3)]
    );
}

#[test]
fn a_messages_size_is_that_of_its_encoding() {
    let mut app = sim();
    app.add_job((|_: Inbox<Vec<u8>>| {}).on_mail::<Vec<u8>>());
    app.add_link(Link::new("wire").bandwidth(8000.0).carries_all());
    app.send(Address::EVERYONE, vec![0_u8; 99]);
    app.run_until_idle().unwrap();
    assert_eq!(app.now(), ms(100));
}

#[test]
fn jitter_stays_in_its_range_and_reorders_only_when_allowed() {
    let link = || Link::new("air").latency(ms(5)).jitter(ms(10));
    let pings = || (0..200).map(|ping| (0, ping));
    let (ordered, unordered) = (arrivals(link(), pings()), arrivals(link().unordered(), pings()));
    assert!(ordered.is_sorted_by_key(|it| it.1) && !unordered.is_sorted_by_key(|it| it.1));
    assert_eq!((ordered.len(), unordered[0].0, unordered[199].0), (200, 5, 14));
}

#[test]
fn loss_is_as_declared_and_one_sender_does_not_shift_anothers_luck() {
    let link = || Link::new("air").latency(ms(1)).loss(0.1);
    let alone = arrivals(link(), (0..20_000).map(|ping| (0, ping)));
    assert!((alone.len() as f64 / 20_000.0 - 0.9).abs() < 0.007, "{}", alone.len());
    let mut mixed = arrivals(link(), (0..20_000).flat_map(|ping| [(1, u64::MAX), (0, ping)]));
    mixed.retain(|it| it.1 != u64::MAX);
    assert_eq!(mixed, alone);
}

#[test]
fn outages_and_cuts_lose_what_is_sent_during_them() {
    const AIR: LinkId = LinkId::named("air");
    fn operate(time: JobTime, mut links: Links, mut outbox: Outbox<Ping>) {
        match time.now().as_millis() {
            6 => links.cut(AIR),
            8 => links.restore(AIR),
            _ => {}
        }
        outbox.publish(Ping(time.now().as_millis())).over(AIR);
    }
    let mut app = sim();
    let log = log_pings(&mut app);
    app.add_link(Link::new("air").outage(ms(2), ms(4))).add_job(operate.every(ms(1)));
    app.run_for(ms(9)).unwrap();
    assert_eq!(log.take().iter().map(|it| it.1).collect::<Vec<_>>(), [1, 4, 5, 8, 9]);
}

#[test]
fn reach_is_asked_for_each_recipient() {
    const ALL: Topic = Topic::new("all");
    let mut app = sim();
    let (log, near, far) = (log_pings(&mut app), app.spawn_agent(Catcher), app.spawn_agent(()));
    let link = Link::new("air").reach(|world, _, to| world.component::<Catcher>(to).is_some());
    app.add_link(link.carries_all());
    [near, far].into_iter().for_each(|agent| app.subscribe(agent, ALL));
    app.post(|outbox| {
        outbox.from(near).send(near, Ping(1));
        outbox.from(near).send(far, Ping(2));
        outbox.from(near).send(ALL, Ping(3));
    });
    app.run_until_idle().unwrap();
    assert_eq!((log.take(), app.summary().unwrap().mail.lost), (vec![(0, 1), (0, 3)], 2));
}

#[test]
fn a_radio_reaches_as_far_as_its_range() {
    let mut app = sim();
    let log = log_pings(&mut app);
    app.add_link(Link::new("air").reach(tickwright::space::within_range(5.0)).carries_all());
    let pose = |x, y| Pose { position: DVec2::new(x, y), yaw: 0.0 };
    let [me, near, far] =
        [pose(1.0, 1.0), pose(4.0, 5.0), pose(4.1, 5.0)].map(|it| app.spawn_agent(it));
    let nowhere = app.spawn_agent(());
    for to in [near, far, nowhere] {
        app.post(|outbox| _ = outbox.from(me).send(to, Ping(to.serial())));
    }
    app.run_until_idle().unwrap();
    assert_eq!(log.take(), [(0, 1), (0, 3)]);
}

#[test]
fn a_wrong_or_missing_link_is_an_error() {
    let air = || Link::new("air");
    let wrong = [
        (air().loss(1.5), "loss"),
        (air().loss(f64::NAN), "loss"),
        (air().bandwidth(0.0), "bandwidth"),
        (air().outage(ms(2), ms(1)), "outage"),
    ];
    for (link, part) in wrong {
        assert_error(sim().add_link(link).step(), &["link `air`", part]);
    }
    let mut app = sim();
    app.add_link(air().carries::<Ping>()).add_link(Link::new("wire").carries::<Ping>());
    assert_error(app.step(), &["`air` and `wire` both carry `Ping`"]);
    let mut app = sim();
    app.post(|outbox| _ = outbox.publish(Ping(0)).over(LinkId::named("air")));
    assert_error(app.step(), &["`Ping`", "add_link"]);
}

const ALL: Topic = Topic::new("all");

/// Agents are born and die, and send, ask and broadcast to agents that may or may not exist.
fn churn(
    agents: Query<&AgentId>,
    mut random: JobRandom,
    mut spawner: Spawner,
    mut topics: Topics,
    mut outbox: Outbox<Ping>,
) {
    let born = if random.chance(0.7) { spawner.spawn(Catcher) } else { spawner.spawn(()) };
    topics.subscribe(born, ALL);
    for &agent in &agents {
        let anyone = AgentId::new(SiteId(0), random.below(born.serial() + 3));
        match random.below(12) {
            0 => spawner.despawn(agent),
            1..4 => _ = outbox.from(agent).send(anyone, Ping(0)),
            4..7 => _ = outbox.from(agent).ask::<Pong>(anyone, Ping(0), us(random.below(9000))),
            7 => _ = outbox.from(agent).ask::<Pong>(ALL, Ping(0), ms(5)),
            _ => {}
        }
    }
}

fn links() -> impl Strategy<Value = Link> {
    (0..4000_u64, 0..4000_u64, 0.0..0.5, any::<[bool; 4]>()).prop_map(
        |(latency, jitter, loss, options)| {
            let link =
                Link::new("air").latency(us(latency)).jitter(us(jitter)).loss(loss).carries_all();
            let add: [fn(Link) -> Link; 4] = [
                |link| link.bandwidth(50e3),
                Link::shared,
                Link::unordered,
                |link| link.outage(ms(10), ms(15)),
            ];
            add.into_iter()
                .zip(options)
                .fold(link, |link, (add, is_on)| if is_on { add(link) } else { link })
        },
    )
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn the_counts_balance_at_every_tick(link in links(), seed: u64) {
        let mut app = sim_with(SimPlugin::default().seed(seed));
        let (fates, writer) = Log::pair();
        app.add_watcher(move |_, seen: &Observation| {
            if let Observation::Mail { fate, .. } = seen {
                writer.push(*fate);
            }
        });
        let absorb = |mut pongs: Inbox<Pong>, mut answers: Inbox<Answer<Ping, Pong>>| _ = (pongs.read().count(), answers.read().count());
        app.add_link(link).add_job(churn.every(ms(1))).add_job(return_pings.on_mail::<Ping>()).add_job(absorb.every(ms(7)));

        let mut seen = MailCounts::default();
        while app.now() < ms(40) {
            app.step().unwrap();
            for fate in fates.take() {
                *match fate {
                    Fate::Delivered => &mut seen.delivered,
                    Fate::Lost => &mut seen.lost,
                    Fate::Undeliverable => &mut seen.undeliverable,
                    Fate::Late => &mut seen.late,
                    Fate::InFlight => unreachable!("nobody asked to see it"),
                } += 1;
            }
            let mut entities = app.world_mut().query_filtered::<(), Or<(With<InFlight<Ping>>, With<InFlight<Pong>>)>>();
            seen.in_flight = entities.iter(app.world()).count() as u64;
            seen.sent = seen.delivered + seen.lost + seen.undeliverable + seen.late + seen.in_flight;
            prop_assert_eq!(app.summary().unwrap().mail, seen);
        }
        prop_assert!(seen.delivered > 0 && seen.undeliverable > 0);
        app.remove_job("churn").unwrap();
        app.run_for(secs(10)).unwrap();
        prop_assert_eq!(app.summary().unwrap().pending, Default::default());
    }
}
