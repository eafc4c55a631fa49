use tickwright::prelude::*;

use crate::support::*;

type Ended = (u64, u64, Result<Pong, NoReply>);

/// Logs the time, the request and the outcome of each answer.
fn log_answers(app: &mut App) -> Log<Ended> {
    let (log, writer) = Log::pair();
    let read = move |time: JobTime, mut inbox: Inbox<Answer<Ping, Pong>>| {
        for answer in inbox.read().map(Letter::into_body) {
            writer.push((time.now().as_millis(), answer.request.0, answer.reply));
        }
    };
    app.add_job(read.on_mail::<Answer<Ping, Pong>>().named("answers").in_phase(Act));
    log
}

fn reply_after_its_number(mut inbox: Inbox<Ping, With<Catcher>>, mut outbox: Outbox<Pong>) {
    for ping in inbox.read() {
        outbox.reply(&ping, Pong(ping.0)).after(ms(ping.0));
    }
}

#[test]
fn a_reply_on_its_timeout_wins_and_a_later_one_is_late() {
    for (delay, outcome, late) in [(60, Err(NoReply::Timeout), 10_000), (50, Ok(Pong(50)), 0)] {
        let mut app = sim();
        let (log, asker, catcher) =
            (log_answers(&mut app), app.spawn_agent(()), app.spawn_agent(Catcher));
        app.add_job(reply_after_its_number.on_mail::<Ping>());
        let ask = move |mut outbox: Outbox<Ping>| {
            _ = outbox.from(asker).ask::<Pong>(catcher, Ping(delay), ms(50))
        };
        app.add_job(ask.every(ms(10)).named("ask")).run_for(secs(100)).unwrap();
        app.remove_job("ask").unwrap();
        app.run_until_idle().unwrap();

        let expected = (0..10_000).map(|k| (60 + 10 * k, delay, outcome.clone()));
        assert_eq!(log.take(), expected.collect::<Vec<_>>());
        let summary = app.summary().unwrap();
        assert_eq!((summary.mail.late, summary.pending), (late, Default::default()));
    }
}

#[test]
fn word_of_an_undeliverable_request_travels_back_like_a_reply() {
    let mut app = sim();
    let (log, asker) = (log_answers(&mut app), app.spawn_agent(()));
    let [gone, deaf] = [app.spawn_agent(Catcher), app.spawn_agent(())];
    app.add_job(return_pings.on_mail::<Ping>()).add_link(Link::new("air").latency(ms(3)));
    app.post(|outbox| {
        outbox.from(asker).ask::<Pong>(gone, Ping(1), secs(1)).over(LinkId::named("air"));
        outbox.from(asker).ask::<Pong>(deaf, Ping(2), secs(1)).after(ms(4));
        outbox.from(asker).ask::<Pong>(Topic::new("nobody"), Ping(3), secs(1)).after(ms(5));
    });
    app.despawn_agent(gone);
    app.run_until_idle().unwrap();
    assert_eq!(
        log.take(),
        [(6, 1), (8, 2), (10, 3)].map(|(at, n)| (at, n, Err(NoReply::Undeliverable)))
    );
    let mail = app.summary().unwrap().mail;
    assert_eq!((mail.sent, mail.undeliverable, app.now()), (3, 3, ms(10).into()));
}

#[test]
fn the_first_of_several_replies_is_the_answer() {
    const ALL: Topic = Topic::new("all");
    let mut app = sim();
    let log = log_answers(&mut app);
    for _ in 0..3 {
        let catcher = app.spawn_agent(Catcher);
        app.subscribe(catcher, ALL);
    }
    app.add_job(return_pings.on_mail::<Ping>());
    let asker = app.spawn_agent(());
    app.post(|outbox| _ = outbox.from(asker).ask::<Pong>(ALL, Ping(1), secs(1)));
    app.run_until_idle().unwrap();
    assert_eq!((log.take(), app.summary().unwrap().mail.late), (vec![(0, 1, Ok(Pong(1)))], 2));
}

#[test]
fn a_job_can_ask_in_its_own_name_and_hear_back_in_the_same_round() {
    let mut app = sim();
    let ((log, writer), catcher) = (Log::pair(), app.spawn_agent(Catcher));
    let own = move |mut outbox: Outbox<Ping>,
                    mut inbox: Inbox<Answer<Ping, Pong>, Without<Catcher>>| {
        writer.push(inbox.read().count());
        outbox.ask::<Pong>(catcher, Ping(0), ms(1));
    };
    app.add_job(own.every(ms(10)).named("own").in_phase(Sense))
        .add_job(return_pings.on_mail::<Ping>());

    let (seen, writer) = Log::pair();
    let ask = move |mut outbox: Outbox<Ping>| {
        _ = outbox.from(catcher).ask::<Pong>(catcher, Ping(0), ms(1))
    };
    let hear = move |mut inbox: Inbox<Answer<Ping, Pong>>| writer.push(inbox.read().count());
    app.add_job(ask.every(ms(10)).named("ask").in_phase(Sense))
        .add_job(hear.every(ms(10)).in_phase(Act));
    app.run_for(ms(30)).unwrap();
    assert_eq!((log.take(), seen.take()), (vec![0, 1, 1], vec![1, 1, 1]));
}

#[test]
fn an_answer_that_nothing_reads_is_an_error() {
    let mut app = sim();
    let catcher = app.add_job(return_pings.on_mail::<Ping>()).spawn_agent(Catcher);
    app.post(|outbox| _ = outbox.from(catcher).ask::<Pong>(catcher, Ping(0), ms(1)));
    assert_error(app.run_until_idle(), &["Answer<Ping, Pong>", "nothing reads"]);
}

#[test]
fn a_recorder_sees_a_request_and_does_not_keep_it_from_bouncing() {
    let (mut app, (seen, writer)) = (sim(), Log::pair());
    let (log, idler) = (log_answers(&mut app), app.spawn_agent(()));
    let record = move |mut inbox: Inbox<Ping>| inbox.read().for_each(|it| writer.push(it.0));
    app.add_job(return_pings.on_mail::<Ping>()).add_job(record.on_mail::<Ping>().in_phase(Record));
    app.post(|mail| _ = mail.from(idler).ask::<Pong>(idler, Ping(7), ms(50)));
    app.run_until_idle().unwrap();
    assert_eq!((log.take(), seen.take()), (vec![(0, 7, Err(NoReply::Undeliverable))], vec![7]));
}
