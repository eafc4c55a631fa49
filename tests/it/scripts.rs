use tickwright::prelude::*;

use crate::support::*;
use crate::tasks::{Plan, planner};

fn add_pitcher(app: &mut App, target: AgentId) -> Log<(u64, Result<Pong, NoReply>)> {
    let (log, writer) = Log::pair();
    app.add_link(Link::new("air").latency(ms(3)).carries_all())
        .add_job(return_pings.on_mail::<Ping>());
    app.spawn_agent(Script::new(async move |me| {
        loop {
            let answer = me.ask::<Pong>(target, Ping(0)).timeout(ms(50)).await;
            writer.push((me.now().as_millis(), answer));
            me.sleep(ms(100)).await;
        }
    }));
    log
}

#[test]
fn a_script_asks_and_sleeps_on_virtual_time() {
    let mut app = sim();
    let target = app.spawn_agent(Catcher);
    let log = add_pitcher(&mut app, target);
    app.run_for(ms(250)).unwrap();
    assert_eq!(log.take(), [6, 112, 218].map(|time| (time, Ok(Pong(0)))));
}

#[test]
fn a_script_hears_that_its_target_cannot_catch_yet() {
    let mut app = sim();
    let target = app.spawn_agent(());
    let log = add_pitcher(&mut app, target);
    app.run_for(ms(50)).unwrap();
    app.agent_mut(target).unwrap().insert(Catcher);
    app.run_until(ms(250)).unwrap();
    assert_eq!(
        log.take(),
        [(6, Err(NoReply::Undeliverable)), (112, Ok(Pong(0))), (218, Ok(Pong(0)))]
    );
}

#[test]
fn a_script_receives_mail_that_waited_for_it_and_can_give_up() {
    let mut app = sim();
    let (log, writer) = Log::pair();
    let agent = app.spawn_agent(Script::new(async move |me| {
        writer.push((0, Some(me.recv::<Ping>().await.0)));
        me.sleep(ms(10)).await;
        for _ in 0..4 {
            let ping = me.recv_within::<Ping>(ms(20)).await;
            writer.push((me.now().as_millis(), ping.map(|ping| ping.0)));
        }
    }));
    for due in [0, 4, 15, 35, 80] {
        app.post(|outbox| _ = outbox.send(agent, Ping(due)).after(ms(due)));
    }
    app.run_until_idle().unwrap();
    assert_eq!(
        log.take(),
        [(0, Some(0)), (10, Some(4)), (15, Some(15)), (35, Some(35)), (55, None)]
    );
    let summary = app.summary().unwrap();
    assert_eq!((summary.mail.undeliverable, summary.pending), (1, Default::default()));
}

#[test]
fn scripts_resume_in_id_order_before_the_jobs_and_can_write_their_agent() {
    #[derive(Component, Clone)]
    struct Turn(u64);
    let mut app = sim();
    let (log, writer) = Log::pair();
    for first_sleep in [3, 1, 2] {
        let writer = writer.clone();
        app.spawn_agent(Script::new(async move |me| {
            me.insert(Turn(10));
            me.sleep(ms(first_sleep)).await;
            me.sleep_until(ms(5)).await;
            me.update(|turn: &mut Turn| turn.0 += me.id().serial());
            writer.push(me.get::<Turn>().unwrap().0);
        }));
    }
    app.add_job(
        (move |turns: Query<&Turn>| writer.push(turns.iter().map(|it| it.0).sum())).every(ms(5)),
    );
    app.run_for(ms(5)).unwrap();
    assert_eq!(log.take(), [10, 11, 12, 33]);
}

#[test]
fn a_script_waits_for_its_task() {
    let mut app = sim();
    let (log, writer) = Log::pair();
    let task = planner(|run| run.count(run.started().as_millis()));
    app.add_task(task.takes(Latency::counted(ms(10), ms(1))).deadline(ms(25)));
    app.spawn_agent(Script::new(async move |me| {
        for _ in 0..3 {
            let ending = me.run_task::<Plan>().await;
            writer.push((me.now().as_millis(), ending, me.get::<Plan>().unwrap().0));
        }
    }));
    app.run_until_idle().unwrap();
    assert_eq!(
        log.take(),
        [(10, Ending::Committed, 0), (30, Ending::Committed, 10), (55, Ending::Missed, 10)]
    );
}

#[test]
fn a_script_ends_with_its_agent_or_its_component() {
    let mut app = sim();
    let (log, writer) = Log::pair();
    let ticking = |number: u64| {
        let writer = writer.clone();
        Script::new(async move |me| {
            loop {
                me.sleep(ms(10)).await;
                writer.push((me.now().as_millis(), number));
            }
        })
    };
    let [despawned, replaced] = [0, 1].map(|number| app.spawn_agent(ticking(number)));
    app.spawn_agent(Script::new(async |me| me.with(|agent| agent.despawn())));
    app.run_for(ms(15)).unwrap();
    app.despawn_agent(despawned);
    app.agent_mut(replaced).unwrap().insert(ticking(2));
    app.run_for(ms(15)).unwrap();
    app.agent_mut(replaced).unwrap().remove::<Script>();
    assert_eq!(app.run_until_idle(), Ok(Stopped::Idle));
    assert_eq!(log.take(), [(10, 0), (10, 1), (25, 2)]);
    assert_eq!(app.summary().unwrap().pending, Default::default());
}

#[test]
fn a_script_that_panics_or_never_lets_time_pass_is_an_error() {
    let mut app = sim();
    let agent = app.spawn_agent(Script::new(async |me| {
        me.sleep(ms(4)).await;
        me.update(|_: &mut Plan| {});
    }));
    assert_error(app.run_until_idle(), &["at 4ms", "script of agent 0:0", "no `Plan`"]);
    assert!(app.agent_entity(agent).is_some(), "the world came back from the script");

    let mut app = sim();
    app.spawn_agent(Script::new(async |me| {
        loop {
            me.sleep(ms(0)).await;
        }
    }));
    assert_error(app.run_until_idle(), &["time stands still", "sleep"]);
}

#[test]
fn a_newborn_script_gets_its_first_letter_whoever_else_reads_the_type() {
    let (mut app, (log, writer)) = (sim(), Log::pair());
    let hire = move |mut spawner: Spawner, mut outbox: Outbox<Ping>| {
        let writer = writer.clone();
        let script = Script::new(async move |me| writer.push(me.recv::<Ping>().await.0));
        outbox.send(spawner.spawn(script), Ping(7));
    };
    app.add_job(hire.every(ms(1))).add_job(return_pings.on_mail::<Ping>().in_phase(Act));
    app.run_for(ms(2)).unwrap();
    assert_eq!(log.take(), [7, 7]);
}

#[test]
fn a_script_cannot_wait_for_the_sites_task() {
    #[derive(Resource, Serialize, Deserialize)]
    struct Forecast;
    let mut app = sim();
    app.add_task(Task::for_site(|| (), |(), _| Forecast).takes(ms(1)));
    app.spawn_agent(Script::new(async |me| _ = me.run_task::<Forecast>().await));
    assert_error(app.run_for(ms(5)), &["`Forecast`", "the site's"]);
}
