use tickwright::prelude::*;

use crate::support::*;

struct Beat;

fn log_beats(app: &mut App) -> Log<(u64, AgentId)> {
    let (log, writer) = Log::pair();
    let read = move |time: JobTime, mut wakes: Wakes<Beat>| {
        wakes.read().for_each(|wake| writer.push((time.now().as_millis(), wake.agent().unwrap())));
    };
    app.add_job(read.on_timer::<Beat>().named("beats"));
    log
}

#[test]
fn each_agent_has_its_own_rate_from_its_own_start() {
    let mut app = sim();
    let log = log_beats(&mut app);
    let a = app.spawn_agent(Timer::<Beat>::every(hz(30)));
    app.run_for(secs(5)).unwrap();
    let b = app.spawn_agent(Timer::<Beat>::every(hz(100)));
    app.run_for(secs(5)).unwrap();
    let log = log.take();
    assert_eq!([a, b].map(|agent| log.iter().filter(|it| it.1 == agent).count()), [300, 500]);
    assert_eq!(log[798..], [(10_000, a), (10_000, b)]);
    assert_eq!(app.summary().unwrap().counts.messages, 0);
}

#[test]
fn timers_can_be_set_replaced_and_cancelled() {
    let mut app = sim();
    let log = log_beats(&mut app);
    let [once, replaced, removed, despawned] =
        [(); 4].map(|()| app.spawn_agent(Timer::<Beat>::after(ms(10))));
    app.run_for(ms(5)).unwrap();
    app.agent_mut(replaced).unwrap().insert(Timer::<Beat>::after(ms(20)));
    app.agent_mut(removed).unwrap().remove::<Timer<Beat>>();
    app.despawn_agent(despawned);
    assert_eq!(app.run_until_idle(), Ok(Stopped::Idle));
    assert_eq!(log.take(), [(10, once), (25, replaced)]);
    assert_eq!((app.now().as_millis(), app.summary().unwrap().pending.events), (25, 0));
}

#[test]
fn a_cancelled_timer_is_no_step() {
    let mut app = sim();
    log_beats(&mut app);
    let [cancelled, _, _] =
        [10, 20, 30].map(|delay| app.spawn_agent(Timer::<Beat>::after(ms(delay))));
    app.despawn_agent(cancelled);
    app.step().unwrap();
    assert_eq!(app.now(), ms(20));
}

#[test]
fn a_job_can_set_a_timer_and_a_wake_knows_its_dt() {
    let mut app = sim();
    let (log, writer) = Log::pair();
    let double = move |mut wakes: Wakes<Beat>, mut commands: Commands| {
        for wake in wakes.read() {
            writer.push(wake.dt());
            commands.entity(wake.entity()).insert(Timer::<Beat>::after(2 * wake.dt()));
        }
    };
    app.add_job(double.on_timer::<Beat>()).spawn_agent(Timer::<Beat>::after(ms(1)));
    app.run_for(ms(20)).unwrap();
    assert_eq!(log.take(), [1, 2, 4, 8].map(ms));
}

#[test]
fn a_timer_that_is_wrong_or_unread_is_an_error() {
    let mut app = sim();
    app.spawn_agent(Timer::<Beat>::every(ms(0)));
    assert_error(app.step(), &["timer `Beat` of agent 0:0"]);
    let mut app = sim();
    app.spawn_agent(Timer::<Beat>::every(ms(1)));
    assert_error(app.step(), &["Wake<Beat>", "nothing reads", "`Wakes`"]);
}

#[test]
fn ids_are_never_reused_and_a_job_knows_them_at_once() {
    let mut app = sim();
    let pings = log_pings(&mut app);
    let (log, writer) = Log::pair();
    let replace =
        move |mut last: Local<Option<AgentId>>, mut spawner: Spawner, mut outbox: Outbox<Ping>| {
            last.take().into_iter().for_each(|old| spawner.despawn(old));
            let new = *last.insert(spawner.spawn(()));
            outbox.send(new, Ping(new.serial()));
            writer.push(new);
        };
    app.add_job(replace.every(ms(1)));
    app.run_for(ms(600)).unwrap();
    let ids = log.take();
    assert_eq!(ids, (0..600).map(|serial| AgentId::new(SiteId(0), serial)).collect::<Vec<_>>());
    assert_eq!(pings.take().len(), 600);
    assert_eq!(ids.iter().filter(|&&id| app.agent_entity(id).is_some()).count(), 1);
}

#[test]
fn agents_are_found_by_name_and_by_environment() {
    let mut app = sim();
    let yard = app.spawn_environment(AgentName::new("yard"));
    let dog = app.spawn_agent((AgentName::new("dog"), InEnvironment(yard)));
    let (log, writer) = Log::pair();
    let look = move |agents: Agents,
                     homes: Query<&InEnvironment>,
                     places: Query<&AgentName, With<Environment>>| {
        let home = homes.get(agents.entity(agents.named("dog").unwrap()).unwrap()).unwrap();
        writer.push(places.get(agents.entity(home.0).unwrap()).unwrap().as_str().to_owned());
    };
    app.add_job(look.every(ms(1))).step().unwrap();
    assert_eq!(log.take(), ["yard"]);

    app.despawn_agent(dog);
    assert_eq!(app.agent_named("dog"), None);
    app.spawn_agent(AgentName::new("yard"));
    assert_error(app.step(), &["both named `yard`"]);
}

#[test]
fn an_id_cannot_be_inserted_by_hand() {
    let mut app = sim();
    let agent = app.spawn_agent(());
    app.world_mut().spawn(agent);
    assert_error(app.step(), &["0:0", "spawn_agent"]);
}

#[test]
fn streams_depend_on_seed_owner_and_purpose_alone() {
    struct Noise;
    let draws = |seed, agents| {
        let mut app = sim_with(SimPlugin::default().seed(seed));
        let agents: Vec<_> =
            (0..agents).map(|_| app.spawn_agent(Random::<Noise>::default())).collect();
        let draw = |&agent| {
            let plain = app.component_mut::<Random>(agent).unwrap().bits();
            [plain, app.component_mut::<Random<Noise>>(agent).unwrap().bits()]
        };
        agents.iter().flat_map(draw).collect::<Vec<_>>()
    };
    assert_eq!(draws(0, 3), draws(0, 4)[..6]);
    let mut all = [draws(0, 3), draws(1, 3)].concat();
    all.sort_unstable();
    all.dedup();
    assert_eq!(all.len(), 12);
}

#[test]
fn a_jobs_stream_depends_on_its_name_and_not_on_other_jobs() {
    let draws = |names: &[&'static str]| {
        let mut app = sim();
        let (log, writer) = Log::pair();
        for &name in names {
            let writer = writer.clone();
            app.add_job(
                (move |mut random: JobRandom| writer.push(random.bits())).every(ms(1)).named(name),
            );
        }
        app.step().unwrap();
        log.take()
    };
    let both = draws(&["b", "a"]);
    assert_eq!(both, [draws(&["a"]), draws(&["b"])].concat());
    assert_ne!(both[0], both[1]);
}

#[test]
fn distributions_have_the_right_moments() {
    let mut random = Random::from_seed(1);
    let mut moments = |draw: fn(&mut Random) -> f64| {
        let draws: Vec<_> = (0..200_000).map(|_| draw(&mut random)).collect();
        let mean = draws.iter().sum::<f64>() / 2e5;
        (mean, draws.iter().map(|x| (x - mean) * (x - mean)).sum::<f64>() / 2e5)
    };
    let cases = [
        (moments(|random| random.uniform(2.0..8.0)), (5.0, 3.0)),
        (moments(|random| random.exponential(2.0)), (2.0, 4.0)),
        (moments(|random| random.normal(1.0, 1.5)), (1.0, 2.25)),
        (moments(|random| random.below(6) as f64), (2.5, 35.0 / 12.0)),
    ];
    for ((mean, variance), expected) in cases {
        assert!((mean - expected.0).abs() < 0.02, "{mean} for {expected:?}");
        assert!((variance / expected.1 - 1.0).abs() < 0.03, "{variance} for {expected:?}");
    }
}

#[test]
fn a_job_can_despawn_an_agent_twice_or_as_soon_as_it_is_spawned() {
    let mut app = sim();
    let old = app.spawn_agent(AgentName::new("king"));
    let succeed = move |mut spawner: Spawner| {
        let pretender = spawner.spawn(());
        [old, pretender, old].into_iter().for_each(|agent| spawner.despawn(agent));
        spawner.spawn((AgentName::new("king"), Random::from_seed(7)));
    };
    app.add_job(succeed.every(ms(1))).step().unwrap();
    let king = app.agent_named("king").unwrap();
    assert!(app.world_mut().query::<&AgentId>().iter(app.world()).eq([&king]));
    assert_eq!(app.component_mut::<Random>(king).unwrap().bits(), Random::from_seed(7).bits());
}

#[test]
fn timers_that_fire_together_are_still_set_and_cancelled_one_by_one() {
    let (mut app, mut random) = (sim(), Random::from_seed(1));
    let log = log_beats(&mut app);
    let agents = [(); 30].map(|()| app.spawn_agent(()));
    // Each timer's next millisecond, and its period if it repeats.
    let mut plain = std::collections::BTreeMap::new();
    for now in 0..500 {
        for _ in 0..*random.pick(&[0, 0, 3, 60]).unwrap() {
            let (agent, span) = (*random.pick(&agents).unwrap(), 1 + random.below(3));
            let (mut entity, kind) = (app.agent_mut(agent).unwrap(), random.below(4));
            match kind {
                0 => entity.remove::<Timer<Beat>>(),
                1 => entity.insert(Timer::<Beat>::after(ms(span))),
                _ => entity.insert(Timer::<Beat>::every(ms(span))),
            };
            plain.remove(&agent);
            plain.extend((kind > 0).then_some((agent, (now + span, (kind > 1).then_some(span)))));
        }
        app.run_for(ms(1)).unwrap();
        let mut expected = Vec::new();
        plain.retain(|&agent, (due, period)| {
            if *due == now + 1 {
                expected.push((*due, agent));
                *due += period.unwrap_or(0);
            }
            *due > now + 1
        });
        assert_eq!(log.take(), expected);
        assert_eq!(app.summary().unwrap().pending.events, plain.len());
    }
}

#[test]
fn an_agent_has_one_stream_however_it_is_given_one_and_observers_see_it_whole() {
    #[derive(Component)]
    struct Parent;
    let first_draw = |app: &mut App, agent| app.component_mut::<Random>(agent).unwrap().bits();
    let (mut plain, mut app) = (sim(), sim());
    let expected = [(); 3].map(|()| plain.spawn_agent(())).map(|it| first_draw(&mut plain, it));

    let beget = |born: On<Insert<Parent>>, ids: Query<&AgentId>, all: Agents, mut it: Spawner| {
        assert_eq!(all.entity(*ids.get(born.entity).unwrap()), Some(born.entity));
        it.spawn(());
    };
    app.add_observer(beget);
    let parent = app.spawn_agent((Parent, Random::<()>::default()));
    let (child, other) = (AgentId::new(SiteId(0), 1), app.spawn_agent(()));
    assert_eq!([parent, child, other].map(|it| first_draw(&mut app, it)), expected);
    let own = app.spawn_agent(Random::from_seed(7));
    assert_eq!(first_draw(&mut app, own), Random::from_seed(7).bits());
}

#[test]
fn a_spawners_orders_are_carried_out_in_turn_whatever_their_bundles() {
    #[derive(Component)]
    struct Mark(u64);

    let populate = |mut spawner: Spawner| {
        let first = spawner.spawn((Mark(0), AgentName::new("heir")));
        spawner.spawn(Mark(1));
        spawner.despawn(first);
        spawner.spawn((Mark(2), AgentName::new("heir")));
        spawner.spawn(Mark(3));
    };
    let mut app = sim();
    app.add_job(populate.every(ms(1))).step().unwrap();
    let marks = [0, 1, 2, 3].map(|it| app.component::<Mark>(AgentId::new(SiteId(0), it)));
    assert_eq!(marks.map(|mark| mark.map(|it| it.0)), [None, Some(1), Some(2), Some(3)]);
}

#[test]
fn the_streams_of_one_job_differ_and_one_without_a_seed_is_an_error() {
    let (mut app, (log, writer)) = (sim(), Log::pair());
    let draw = move |mut a: JobRandom, mut b: JobRandom| writer.push(a.bits() == b.bits());
    app.add_job(draw.every(ms(1))).run_for(ms(2)).unwrap();
    assert_eq!(log.take(), [false; 2]);

    let mut app = sim();
    app.add_job((|mut random: Local<Random>| _ = random.normal(0.0, 1.0)).every(ms(1)));
    assert_error(app.step(), &["no seed", "`JobRandom`"]);
}
