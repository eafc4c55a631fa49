use tickwright::prelude::*;
use tickwright::{FakeClock, WallClock};

use crate::support::*;

fn sites(count: usize) -> Simulation {
    let mut simulation = Simulation::new(SimPlugin::default(), count, ms(5)).unwrap();
    for site in simulation.sites_mut() {
        site.add_link(Link::new("wan").latency(ms(5)).carries_all()).spawn_agent(Catcher);
    }
    simulation
}

fn first_at(site: u16) -> AgentId {
    AgentId::new(SiteId(site), 0)
}

#[test]
fn a_request_crosses_sites_and_so_does_word_that_it_was_undeliverable() {
    let mut simulation = sites(2);
    let (log, writer) = Log::pair();
    simulation.sites_mut()[1].add_job(return_pings.on_mail::<Ping>());
    simulation.sites_mut()[0].spawn_agent(Script::new(async move |me| {
        for target in [first_at(1), AgentId::new(SiteId(1), 9)] {
            let answer = me.ask::<Pong>(target, Ping(7)).timeout(secs(1)).await;
            writer.push((me.now().as_millis(), answer));
        }
    }));
    assert_eq!(simulation.run_until_idle(), Ok(Stopped::Idle));
    assert_eq!(log.take(), [(10, Ok(Pong(7))), (20, Err(NoReply::Undeliverable))]);
    let mail = simulation.summary().unwrap().mail;
    assert_eq!((mail.sent, mail.delivered, mail.undeliverable, mail.in_flight), (3, 2, 1, 0));
}

#[test]
fn a_topic_is_local_unless_it_is_global() {
    let (local, global) = (Topic::new("news"), Topic::global("news"));
    let mut simulation = sites(3);
    let mut logs = Vec::new();
    for site in &mut simulation.sites_mut()[..2] {
        logs.push(log_pings(site));
        [local, global]
            .into_iter()
            .for_each(|topic| site.subscribe(first_at(site.site().0), topic));
    }
    simulation.sites_mut()[0].send(local, Ping(1));
    simulation.sites_mut()[0].send(global, Ping(2));
    simulation.run_for(secs(1)).unwrap();
    assert_eq!([logs[0].take(), logs[1].take()], [vec![(5, 1), (5, 2)], vec![(5, 2)]]);
    let mail = simulation.summary().unwrap().mail;
    assert_eq!((mail.sent, mail.delivered, mail.undeliverable), (4, 3, 1));
}

#[test]
fn mail_between_sites_must_take_the_lookahead_and_have_a_reader() {
    let mut simulation = sites(2);
    simulation.sites_mut()[0]
        .add_link(Link::new("wan").latency(ms(4)).jitter(secs(1)).carries_all());
    simulation.sites_mut()[0].send(first_at(1), Ping(0));
    assert_error(simulation.run_for(secs(1)), &["`Ping`", "to 1:0", "4ms", "lookahead, 5ms"]);

    let mut simulation = sites(2);
    simulation.sites_mut()[0].send(first_at(1), Ping(0));
    assert_error(simulation.run_for(secs(1)), &["site 1", "`Ping`", "nothing reads"]);
    assert_error(simulation.sites_mut()[0].step(), &["Simulation"]);
    assert_error(Simulation::new(SimPlugin::default(), 2, ms(0)).map(drop), &["lookahead"]);
}

#[test]
fn a_stop_ends_the_run_with_its_window_however_the_run_is_cut() {
    for cuts in [vec![], vec![ms(8)], vec![ms(3), ms(10), ms(11)]] {
        let (mut simulation, log) = (sites(2), Log::pair().0);
        simulation.sites_mut()[0].add_job((|mut stop: Stop| stop.request()).every(ms(7)));
        simulation.sites_mut()[1].add_job(log_times(&log).every(ms(11)));
        cuts.into_iter().for_each(|cut| assert_eq!(simulation.run_until(cut), Ok(Stopped::AtEnd)));
        assert_eq!(simulation.run_until(secs(1)), Ok(Stopped::ByJob));
        assert_eq!((simulation.now(), log.take()), ((ms(12) - ns(1)).into(), vec![11]));
    }
}

#[test]
fn the_earliest_error_of_a_window_is_reported() {
    let mut simulation = sites(3);
    for (site, time) in simulation.sites_mut().iter_mut().zip([4, 3, 3]) {
        site.add_job((|| -> Result { Err("broken".into()) }).every(ms(time)));
    }
    assert_error(simulation.run_for(secs(1)), &["at 3ms, site 1"]);
    assert_error(simulation.run_for(secs(1)), &["at 3ms, site 1"]);
}

#[test]
fn a_counted_task_whose_commit_sends_to_another_site_is_not_overtaken() {
    use crate::tasks::{Plan, planner};
    for threads in [1, 2] {
        let mut simulation =
            Simulation::new(SimPlugin::default().threads(threads), 2, ms(5)).unwrap();
        let [near, far] = simulation.sites_mut() else { unreachable!() };
        let tell = |In(done): In<Finished<Plan>>, mut outbox: Outbox<Ping>| {
            outbox.send(first_at(0), Ping(done.result.0)).after(ms(5));
        };
        let task = planner(|run| run.count(29)).asap().takes(Latency::counted(ms(1), ms(1)));
        far.add_task(task.commit_with(tell)).spawn_agent(());
        let log = log_pings(near);
        near.spawn_agent(());
        simulation.run_for(ms(100)).unwrap();
        assert_eq!(log.take(), [(35, 0), (65, 30), (95, 60)]);
    }
}

#[test]
fn sites_are_paced_and_take_input_together() {
    let clock = FakeClock::default();
    let plugin = SimPlugin::default().paced(Pace::speed(2.0)).wall_clock(clock.clone());
    let mut simulation = Simulation::new(plugin, 2, ms(5)).unwrap();
    let log = log_pings(&mut simulation.sites_mut()[1]);
    let agent = simulation.sites_mut()[1].spawn_agent(());
    simulation.run_for(ms(100)).unwrap();
    simulation.control().send(agent, Ping(1)).unwrap();
    simulation.run_for(ms(100)).unwrap();
    assert_eq!((clock.now(), log.take()), (ms(100), vec![(100, 1)]));
}

#[test]
fn word_of_an_undeliverable_request_makes_up_the_lookahead_on_a_quicker_link() {
    let mut simulation = Simulation::new(SimPlugin::default(), 2, ms(5)).unwrap();
    for site in simulation.sites_mut() {
        site.add_link(Link::new("lan").latency(ms(1)).carries_all());
        site.add_job(return_pings.on_mail::<Ping>());
    }
    let (log, writer) = Log::pair();
    let read = move |time: JobTime, mut answers: Inbox<Answer<Ping, Pong>>| {
        answers.read().for_each(|it| writer.push((time.now().as_millis(), it.reply.clone())));
    };
    let site =
        simulation.sites_mut()[0].add_job(read.on_mail::<Answer<Ping, Pong>>().named("read"));
    let me = site.spawn_agent(());
    site.post(|mail| _ = mail.from(me).ask::<Pong>(first_at(1), Ping(0), secs(1)).after(ms(10)));
    simulation.run_until_idle().unwrap();
    assert_eq!(log.take(), [(16, Err(NoReply::Undeliverable))]);
}

#[test]
fn a_site_cannot_get_a_topic_over_a_link_that_it_lacks() {
    let news = Topic::global("news");
    let mut simulation = Simulation::new(SimPlugin::default(), 2, ms(5)).unwrap();
    let [near, far] = simulation.sites_mut() else { unreachable!() };
    near.add_link(Link::new("radio").latency(ms(5)).loss(0.5).carries_all()).send(news, Ping(0));
    let (_log, listener) = (log_pings(far), far.spawn_agent(()));
    far.subscribe(listener, news);
    assert_error(simulation.run_until_idle(), &["comes over a link that this site lacks"]);
}
