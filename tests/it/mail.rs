use tickwright::MailCounts;
use tickwright::prelude::*;

use crate::support::*;

#[test]
fn a_reply_takes_as_long_whichever_agent_came_first() {
    for is_catcher_first in [true, false] {
        let mut app = sim();
        let [first, second] = [(); 2].map(|()| app.spawn_agent(Catcher));
        let (catcher, thrower) = if is_catcher_first { (first, second) } else { (second, first) };
        let (pings, (pongs, writer)) = (log_pings(&mut app), Log::pair());
        let hear = move |time: JobTime, mut inbox: Inbox<Pong>| {
            inbox.read().for_each(|pong| writer.push((time.now().as_millis(), pong)));
        };
        app.add_link(Link::new("air").latency(ms(3)).carries::<Ping>());
        app.add_job(return_pings.on_mail::<Ping>()).add_job(hear.on_mail::<Pong>());
        app.run_for(ms(10)).unwrap();
        app.post(|outbox| _ = outbox.from(thrower).send(catcher, Ping(7)));
        app.run_until_idle().unwrap();

        assert_eq!(pings.take(), [(13, 7)]);
        let [(16, pong)] = &pongs.take()[..] else { panic!("one reply was due at 16 ms") };
        assert_eq!((pong.sender(), pong.agent()), (catcher.into(), Some(thrower)));
        let (request, sent) = (pong.envelope().reply_to().unwrap(), pong.envelope().sent());
        assert_eq!((request.sender, request.number, sent), (thrower.into(), 1, ms(13).into()));
    }
}

#[test]
fn mail_waits_for_a_slow_reader_and_each_reader_sees_it_once() {
    fn send(time: JobTime, mut outbox: Outbox<Ping>) {
        outbox.publish(Ping(time.now().as_millis()));
    }
    let mut app = sim();
    let (quick, (batches, writer)) = (log_pings(&mut app), Log::pair());
    let read =
        move |mut inbox: Inbox<Ping>| writer.push(inbox.read().map(|it| it.0).collect::<Vec<_>>());
    app.add_job(send.every(ms(1))).add_job(read.every(ms(100)).after(send));
    app.run_for(secs(1)).unwrap();
    let all: Vec<_> = (1..=1000).collect();
    assert_eq!(batches.take(), all.chunks(100).collect::<Vec<_>>());
    assert_eq!((quick.take().len(), app.summary().unwrap().counts.messages), (1000, 1000));
}

#[test]
fn a_read_goes_by_due_time_then_sender_then_count_and_can_stop_early() {
    let mut app = sim();
    let [a, b] = [(); 2].map(|()| app.spawn_agent(()));
    let (log, writer) = Log::pair();
    let read_two =
        move |mut inbox: Inbox<Ping>| inbox.read().take(2).for_each(|ping| writer.push(ping.0));
    app.add_job(read_two.every(ms(10)));
    app.post(|outbox| {
        outbox.send(a, Ping(5)).after(ms(2));
        outbox.from(b).send(a, Ping(3)).after(ms(2));
        outbox.from(b).send(a, Ping(4)).after(ms(2));
        outbox.from(a).send(a, Ping(2)).after(ms(2));
        outbox.from(b).send(a, Ping(1)).after(ms(1));
    });
    let reads = [(); 3].map(|()| app.run_for(ms(10)).map(|_| log.take()).unwrap());
    assert_eq!(reads, [vec![1, 2], vec![3, 4], vec![5]]);
}

#[test]
fn behaviour_comes_and_goes_with_a_component() {
    let mut app = sim();
    app.add_job(return_pings.on_mail::<Ping>());
    let agent = app.spawn_agent(());
    app.add_job((|mut inbox: Inbox<Pong>| inbox.read().for_each(drop)).on_mail::<Pong>());
    let mut throw = |change: fn(EntityWorldMut)| {
        app.post(|outbox| _ = outbox.from(agent).send(agent, Ping(0)).after(ms(1)));
        change(app.agent_mut(agent).unwrap());
        app.run_until_idle().unwrap();
        let mail = app.summary().unwrap().mail;
        (mail.delivered, mail.undeliverable)
    };
    assert_eq!(throw(|_| {}), (0, 1));
    assert_eq!(throw(|mut agent| _ = agent.insert(Catcher)), (2, 1));
    assert_eq!(throw(|mut agent| _ = agent.remove::<Catcher>()), (2, 2));
    assert_eq!(throw(|agent| agent.despawn()), (2, 3));
}

#[test]
fn mail_in_flight_is_an_entity_that_can_be_altered_or_dropped() {
    fn tamper(mut mail: Query<(Entity, &mut InFlight<Ping>)>, mut commands: Commands) {
        for (entity, mut ping) in &mut mail {
            match ping.envelope().due().as_millis() {
                12 => commands.entity(entity).despawn(),
                _ => ping.0 += 100,
            }
        }
    }
    let mut app = sim();
    let (log, agent) = (log_pings(&mut app), app.spawn_agent(()));
    app.add_job(tamper.every(ms(10)));
    for due in [5, 12, 14] {
        app.post(|outbox| _ = outbox.send(agent, Ping(due)).after(ms(due)));
    }
    app.run_for(ms(20)).unwrap();
    assert_eq!(log.take(), [(5, 5), (14, 114)]);
    let expected = MailCounts { sent: 3, delivered: 2, lost: 1, ..MailCounts::default() };
    assert_eq!(app.summary().unwrap().mail, expected);
}

#[test]
fn between_runs_the_program_sees_exactly_the_mail_in_flight() {
    let mut app = sim();
    let (_log, agent) = (log_pings(&mut app), app.spawn_agent(()));
    (1..=5).for_each(|due| app.post(|outbox| _ = outbox.send(agent, Ping(due)).after(ms(due))));
    app.run_for(ms(3)).unwrap();
    let mut query = app.world_mut().query::<&InFlight<Ping>>();
    let mut numbers: Vec<_> = query.iter(app.world()).map(|ping| ping.0).collect();
    numbers.sort_unstable();
    assert_eq!(numbers, [4, 5]);
}

#[test]
fn an_agents_last_words_leave_after_it_is_despawned() {
    fn die(agent: Single<&AgentId>, mut spawner: Spawner, mut outbox: Outbox<Ping>) {
        outbox.from(*agent).publish(Ping(1));
        spawner.despawn(**agent);
    }
    let mut app = sim();
    let log = log_pings(&mut app);
    app.add_job(die.every(ms(1))).spawn_agent(());
    app.run_for(ms(5)).unwrap();
    assert_eq!(log.take(), [(1, 1)]);
}

#[test]
fn a_type_that_nothing_reads_or_that_shares_a_name_is_an_error() {
    let mut app = sim();
    app.send(Address::EVERYONE, Ping(0));
    assert_error(app.step(), &["`Ping` from 0:program", "nothing reads", "Inbox<Ping>"]);

    mod other {
        #[derive(Clone, serde::Serialize, serde::Deserialize)]
        pub struct Ping;
    }
    let mut app = sim();
    log_pings(&mut app);
    app.add_job((|_: Outbox<other::Ping>| {}).every(ms(1)));
    assert_error(app.step(), &["two types of mail are named `Ping`"]);
}

#[test]
fn a_topic_reaches_those_subscribed_when_the_mail_is_due() {
    const NEWS: Topic = Topic::new("news");
    let mut app = sim();
    let [a, b, c, elsewhere] = [(); 4].map(|()| app.spawn_agent(()));
    let (log, writer) = Log::pair();
    let read = move |time: JobTime, mut inbox: Inbox<Ping>| {
        inbox.read().for_each(|ping| writer.push((time.now().as_millis(), ping.agent().unwrap())));
    };
    let script = move |time: JobTime, mut topics: Topics, mut outbox: Outbox<Ping>| match time
        .now()
        .as_millis()
    {
        10 => _ = outbox.send(NEWS, Ping(0)).after(ms(5)),
        12 => topics.subscribe(a, NEWS),
        14 => topics.unsubscribe(b, NEWS),
        _ => {}
    };
    app.add_job(read.on_mail::<Ping>().named("read")).add_job(script.every(ms(1)));
    app.subscribe(b, NEWS);
    app.subscribe(c, NEWS);
    app.subscribe(elsewhere, NEWS.numbered(0));
    app.run_for(ms(20)).unwrap();
    assert_eq!(log.take(), [(15, a), (15, c)]);
    assert_eq!(
        app.summary().unwrap().mail,
        MailCounts { sent: 2, delivered: 2, ..MailCounts::default() }
    );
}

#[test]
fn all_the_mail_that_a_job_sent_can_be_altered_or_dropped_between_runs() {
    let mut app = sim();
    let log = log_pings(&mut app);
    let send =
        |mut outbox: Outbox<Ping>| (0..4).for_each(|n| _ = outbox.publish(Ping(n)).after(ms(5)));
    app.add_job(send.every(ms(10))).run_for(ms(20)).unwrap();
    assert_eq!(log.take(), [0, 1, 2, 3].map(|n| (15, n)));
    assert_eq!(app.summary().unwrap().pending.events, 4);

    let world = app.world_mut();
    world.despawn_all_where::<&InFlight<Ping>, ()>(|ping| ping.0 == 2);
    world.query::<&mut InFlight<Ping>>().iter_mut(world).for_each(|mut ping| ping.0 += 10);
    app.run_for(ms(5)).unwrap();
    assert_eq!(log.take(), [10, 11, 13].map(|n| (25, n)));
}

#[test]
fn an_inbox_in_a_condition_is_refused() {
    let mut app = sim();
    app.add_job(return_pings.every(ms(1)).run_if(|inbox: Inbox<Ping>| !inbox.is_empty()));
    assert_error(app.step(), &["`return_pings`", "`on_mail`"]);
}

#[test]
fn a_watcher_and_its_metrics_see_each_message_in_flight() {
    struct Counter(Log<usize>, bool);
    impl tickwright::Watcher for Counter {
        fn observe(&mut self, _: SimTime, _: &tickwright::Observation) -> Result<(), SimError> {
            Ok(())
        }
        fn wants_look(&self, next: SimTime) -> bool {
            next == SimTime::from(ms(8))
        }
        fn look(&mut self, sight: &mut tickwright::Sight) -> Result<(), SimError> {
            let mut count = 0;
            match self.1 {
                true => count = sight.metrics()?["aloft"].value().unwrap() as usize,
                false => sight.each::<&InFlight<Ping>>(|_| count += 1),
            }
            self.0.push(count);
            Ok(())
        }
    }
    let throw =
        |mut outbox: Outbox<Ping>| (0..5).for_each(|_| _ = outbox.publish(Ping(0)).after(ms(1)));
    for is_by_metric in [false, true] {
        let (mut app, log) = (sim(), Log::pair().0);
        log_pings(&mut app);
        app.add_metric(
            "aloft",
            |mail: Query<&InFlight<Ping>>| Metric::Counter(mail.count() as u64),
        );
        app.add_job(throw.every(ms(1)).named("throw"))
            .add_watcher(Counter(log.clone(), is_by_metric));
        app.run_for(ms(10)).unwrap();
        assert_eq!((log.take(), app.summary().unwrap().counts.messages), (vec![5], 45));
    }
}
