//! Corners of the state that a direct restore must bring back as a straight run has them.

use tickwright::prelude::*;

use crate::support::*;

/// Runs a model straight and through an image, and returns when it ends.
#[track_caller]
fn assert_restores(sites: usize, saved_at: Duration, build: fn(&mut App)) -> SimTime {
    let build = move |app: &mut App| {
        build(app.all_state_is_registered());
        Ok(())
    };
    let model = Model::new(secs(1), build).sites(sites, ms(10));
    let [mut straight, mut restored] = [(); 2].map(|()| model.build(SimPlugin::default()).unwrap());
    straight.run_until(saved_at).unwrap();
    restored.restore(&straight.image().unwrap().unwrap()).unwrap();
    let [expected, found] = [straight, restored].map(|mut it| {
        it.run_until(secs(1)).unwrap();
        (it.now(), it.digest().unwrap())
    });
    assert_eq!(found, expected);
    found.0
}

#[derive(Resource, Default, Serialize, Deserialize)]
struct Heard(Vec<AgentId>);

fn hear(mut answers: Inbox<Answer<Ping, Pong>>, mut heard: ResMut<Heard>) {
    heard.0.extend(answers.read().filter_map(|answer| answer.agent()));
}

/// A site that asks, and whose first agent is a catcher.
fn asking(app: &mut App) -> AgentId {
    app.init_resource::<Heard>().register::<Heard>().register_request::<Ping, Pong>();
    app.add_job(hear.on_mail::<Answer<Ping, Pong>>()).spawn_agent(Catcher)
}

#[test]
fn timeouts_of_one_instant_keep_their_order() {
    assert_restores(1, ms(20), |app| {
        let server = asking(app);
        log_pings(app);
        for asker in [(); 5].map(|()| app.spawn_agent(())).into_iter().rev() {
            app.post(|mail| _ = mail.from(asker).ask::<Pong>(server, Ping(0), ms(50)));
        }
    });
}

#[test]
fn a_late_reply_from_another_site_is_still_only_late() {
    assert_restores(2, ms(15), |app| {
        app.add_link(Link::new("wan").latency(ms(10)).carries_all());
        let (me, server) = (asking(app), AgentId::new(SiteId(1), 0));
        if me == server {
            app.add_job(return_pings.on_mail::<Ping>());
        } else {
            let ask = move |mut outbox: Outbox<Ping>| {
                outbox.from(me).ask::<Pong>(server, Ping(0), ms(5));
            };
            app.add_job(ask.every(hours(1)).first_at(ms(1)).named("ask"));
        }
    });
}

#[test]
fn a_cancelled_timeout_starts_no_window() {
    let end = assert_restores(2, ms(20), |app| {
        let me = asking(app);
        app.add_job(return_pings.on_mail::<Ping>());
        app.add_job((|mut stop: Stop| stop.request()).every(ms(30)).named("stop"));
        app.post(|mail| {
            mail.from(me).ask::<Pong>(me, Ping(0), ms(25));
            (0..3).for_each(|_| _ = mail.from(me).send(me, Ping(0)).after(secs(9)));
        });
    });
    assert_eq!(end, SimTime::from(ms(40) - ns(1)));
}

#[test]
fn a_timer_of_a_kind_that_is_first_set_during_the_run_rings() {
    struct Alarm;
    fn set(agent: Single<Entity, With<Catcher>>, mut commands: Commands) {
        commands.entity(*agent).insert(Timer::<Alarm>::after(ms(100)));
    }
    fn ring(mut wakes: Wakes<Alarm>, mut heard: ResMut<Heard>) {
        heard.0.extend(wakes.read().filter_map(|wake| wake.agent()));
    }
    assert_restores(1, ms(650), |app| {
        asking(app);
        app.register::<Timer<Alarm>>().add_job(set.every(ms(600)));
        app.add_job(ring.every(ms(10)).after(hear));
    });
}

#[test]
fn the_subscriptions_of_the_dead_do_not_pile_up() {
    #[derive(Component, Serialize, Deserialize)]
    struct Mayfly;
    fn live(old: Query<&AgentId, With<Mayfly>>, mut spawner: Spawner, mut topics: Topics) {
        old.iter().for_each(|&agent| spawner.despawn(agent));
        let born = spawner.spawn(Mayfly);
        topics.subscribe(born, Topic::new("quiet"));
        topics.subscribe(born, Topic::new("own").numbered(born.serial() as u32));
    }
    let model = Model::new(secs(1), |app| {
        Ok(_ = app.register::<Mayfly>().all_state_is_registered().add_job(live.every(ms(1))))
    });
    let mut simulation = model.build(SimPlugin::default()).unwrap();
    simulation.run_for(secs(10)).unwrap();
    assert!(simulation.image().unwrap().unwrap().len() < 5000);
}
