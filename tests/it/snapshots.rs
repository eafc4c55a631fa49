use tickwright::prelude::*;
use tickwright::record::Recording;
use tickwright::scenarios::built_in;

use crate::support::*;

#[derive(Component, Default, Clone, Serialize, Deserialize)]
struct Memory(u64);

#[derive(Component, Serialize, Deserialize)]
struct Thought(u64);

#[derive(Resource, Default, Serialize, Deserialize)]
struct Chronicle(u64);

struct Fidget;

const GOSSIP: Topic = Topic::global("gossip");

fn mix(into: &mut u64, value: u64) {
    *into = (*into ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
}

/// Births and deaths, which shuffle the rows, and requests to agents here and at the other site.
fn live(
    agents: Query<&AgentId, With<Memory>>,
    mut random: JobRandom,
    mut spawner: Spawner,
    mut topics: Topics,
    mut outbox: Outbox<Ping>,
) {
    let born = spawner.spawn((
        Memory(0),
        Thought(0),
        Random::<Fidget>::default(),
        Timer::<Fidget>::every(hz(70)),
    ));
    topics.subscribe(born, GOSSIP);
    for &agent in &agents {
        let other = AgentId::new(
            SiteId(random.below(2) as u16),
            born.serial().saturating_sub(random.below(8)),
        );
        match random.below(10) {
            0 | 1 => spawner.despawn(agent),
            2 => _ = outbox.from(agent).send(GOSSIP, Ping(random.bits())),
            3..7 => {
                _ = outbox.from(agent).ask::<Pong>(
                    other,
                    Ping(random.bits()),
                    ms(5 + random.below(40)),
                )
            }
            _ => {}
        }
    }
}

fn fidget(mut wakes: Wakes<Fidget>, mut agents: Query<(&mut Memory, &mut Random<Fidget>)>) {
    for wake in wakes.read() {
        if let Ok((mut memory, mut random)) = agents.get_mut(wake.entity()) {
            mix(&mut memory.0, random.bits() ^ wake.dt().as_nanos() as u64);
        }
    }
}

/// Slow, so that mail and changes wait for it, and sensitive to the order of the rows.
fn chronicle(
    time: JobTime,
    mut chronicle: ResMut<Chronicle>,
    mut answers: Inbox<Answer<Ping, Pong>>,
    changed: Query<&Thought, Changed<Thought>>,
    born: Query<&AgentId, Added<AgentId>>,
) {
    let answers =
        answers.read().map(|it| it.reply.as_ref().map_or_else(|&why| why as u64, |pong| pong.0));
    let births = born.iter().map(|agent| agent.serial()).sum::<u64>() + time.dt().as_nanos() as u64;
    answers
        .chain(changed.iter().map(|it| it.0))
        .chain([births])
        .for_each(|it| mix(&mut chronicle.0, it));
}

fn reply(
    In(done): In<Finished<Thought>>,
    mut thoughts: Query<&mut Thought>,
    mut outbox: Outbox<Pong>,
) {
    if let Some(ping) =
        done.letter::<Ping>().filter(|ping| ping.0 % 4 != 0 && !ping.envelope().to().is_topic())
    {
        thoughts.get_mut(ping.entity()).unwrap().0 = done.result.0;
        outbox.reply(ping, Pong(done.result.0));
    }
}

/// Two sites with some of everything that can be under way.
fn busy_model(declares: bool) -> Model {
    let build = move |app: &mut App| {
        let server = app.spawn_agent((Processor::new(2), Random::<Fidget>::default()));
        let think = Task::new(
            |_: &Thought| (),
            |(), run| {
                let draw =
                    run.random().below(9) + run.letter::<Ping>().map_or(0, |ping| ping.0 % 3);
                run.count(draw);
                mix(&mut run.kept::<Memory>().0, draw);
                Thought(run.kept::<Memory>().0)
            },
        );
        let think = think
            .keeping::<Memory>()
            .on_mail::<Ping>()
            .asap()
            .when_busy(WhenBusy::Queue)
            .commit_with(reply);
        app.add_task(
            think
                .takes(Latency::counted(ms(1), ms(1)))
                .deadline(ms(17))
                .on_processor(server)
                .in_phase(Act),
        )
        .add_link(
            Link::new("air").latency(ms(3)).jitter(ms(6)).loss(0.1).bandwidth(40e3).carries_all(),
        )
        .add_job(live.every(ms(5)))
        .add_job(fidget.on_timer::<Fidget>().in_phase(Sense))
        .add_job(chronicle.every(hz(33)))
        .init_resource::<Chronicle>()
        .register::<Memory>()
        .register::<Thought>()
        .register::<Chronicle>()
        .register_request::<Ping, Pong>();
        if declares {
            app.all_state_is_registered();
        }
        Ok(())
    };
    Model::new(ms(200), build).sites(2, ms(3))
}

fn plugin() -> SimPlugin {
    SimPlugin::default().threads(2)
}

/// Saves at each of these times, and compares each resumed run with the straight one.
fn assert_resumes(model: &Model, millis: impl Iterator<Item = u64>, is_direct: bool) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("snapshot");
    let straight = model.run(plugin()).unwrap();
    let mut saved = Run::start(model, plugin()).unwrap();
    for time in millis.map(ms) {
        let so_far = saved.simulation_mut().now();
        saved.run_for(SimTime::from(time) - so_far).unwrap();
        assert_eq!(saved.save(&path), Ok(None));
        let snapshot = Recording::read_snapshot(&path).unwrap();
        let mut resumed = match &snapshot.image {
            // Not through `resume`, which would fall back to a replay if this failed.
            Some(image) => {
                let mut simulation = model.build(plugin()).unwrap();
                simulation.restore(image).map(|()| simulation).unwrap()
            }
            None => Run::resume(model, plugin(), &snapshot).unwrap().into_simulation(),
        };
        assert_eq!((snapshot.image.is_some(), resumed.summary()), (is_direct, saved.summary()));
        resumed.run_until(model.duration()).unwrap();
        assert_eq!(resumed.summary().unwrap(), straight, "saved at {time:?}");
    }
}

#[test]
fn a_run_restored_directly_at_any_time_is_the_straight_run() {
    let summary = busy_model(true).run(plugin()).unwrap();
    let (task, mail) = (&summary.tasks["Thought"], summary.mail);
    let all = [
        task.committed,
        task.missed,
        task.dropped,
        task.skipped,
        mail.lost,
        mail.late,
        mail.undeliverable,
    ];
    assert!(all.iter().all(|&count| count > 0), "the model has some of everything: {all:?}");
    assert_resumes(&busy_model(true), 0..200, true);
}

/// The busy model, with state that the engine cannot see.
pub fn secretive_model(declares: bool, has_script: bool) -> Model {
    #[derive(Component)]
    struct Secret(u64);
    fn whisper(
        mut count: Local<u64>,
        mut secret: Single<&mut Secret>,
        mut chronicle: ResMut<Chronicle>,
    ) {
        (*count, secret.0) = (*count + 1, secret.0 + 3);
        mix(&mut chronicle.0, *count * secret.0);
    }
    busy_model(declares).then(move |app| {
        app.add_job(whisper.every(ms(5)).after(chronicle)).spawn_agent(Secret(0));
        if has_script {
            app.spawn_agent(Script::new(async |me| {
                for count in 0.. {
                    me.sleep(ms(9)).await;
                    me.send(GOSSIP, Ping(count));
                }
            }));
        }
        Ok(())
    })
}

#[test]
fn a_model_with_hidden_state_resumes_by_replay() {
    assert_resumes(&secretive_model(false, true), (0..200).step_by(3), false);
}

#[test]
fn a_declaration_that_is_seen_to_be_false_falls_back_to_replay() {
    let spawns_unregistered =
        |app: &mut App| Ok(_ = app.add_job((|mut it: Spawner| _ = it.spawn(Catcher)).every(ms(1))));
    let asks_unregistered = |app: &mut App| {
        let ask = |mut outbox: Outbox<Pong>| {
            _ = outbox.ask::<Ping>(Address::EVERYONE, Pong(0), secs(1)).after(secs(1))
        };
        Ok(_ = app.add_job(ask.every(ms(1))))
    };
    let cases = [
        (secretive_model(true, true), "has a script"),
        (busy_model(true).then(spawns_unregistered), "register::<Catcher>"),
        (busy_model(true).then(asks_unregistered), "register_request::<Pong, Ping>"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("snapshot");
    for (model, remedy) in cases {
        let mut run = Run::start(&model, plugin()).unwrap();
        run.run_for(ms(50)).unwrap();
        assert_error(run.save(&path).unwrap().map_or(Ok(()), Err), &[remedy]);
        let mut resumed =
            Run::resume(&model, plugin(), &Recording::read_snapshot(&path).unwrap()).unwrap();
        assert_eq!(resumed.summary(), run.summary());
    }
}

#[test]
fn every_built_in_scenario_restores_directly() {
    let defaults = built_in().into_iter().map(|scenario| (scenario.name(), ""));
    let others = [(
        "warehouse",
        "sites=2 robots=4 people=2 link_loss=0.3 lidar_noise=0.01 sensor_delay=150ms",
    )];
    for (name, settings) in defaults.chain(others) {
        let model =
            Scenario::find(&built_in(), name).unwrap().model(settings.split_whitespace()).unwrap();
        let span = model.duration().as_millis() as u64 / 10;
        println!("{name} {settings}");
        assert_resumes(&model.lasting(ms(span)), [span / 7, span / 2].into_iter(), true);
    }
}

#[test]
fn a_reset_run_is_a_fresh_one() {
    let model = secretive_model(false, true).lasting(secs(1));
    let mut run = Run::start(&model, plugin().seed(3)).unwrap();
    run.run_for(secs(5)).unwrap();
    run.fork(4).unwrap();
    run.reset().unwrap();
    run.run_for(secs(1)).unwrap();
    assert_eq!(run.summary().unwrap(), model.run(plugin().seed(3)).unwrap());
}

#[test]
fn a_fork_is_repeatable_differs_by_seed_and_resumes_either_way() {
    let folder = tempfile::tempdir().unwrap();
    let (snapshot, journal) = (folder.path().join("snapshot"), folder.path().join("journal"));
    let digest = |declares, seed: Option<u64>| {
        let model = busy_model(declares);
        let mut run = Run::start(&model, plugin()).unwrap();
        run.record(&journal).unwrap();
        run.run_for(ms(50)).unwrap();
        seed.into_iter().for_each(|seed| run.fork(seed).unwrap());
        run.save(&snapshot).unwrap();
        run.run_for(ms(50)).unwrap();
        run.stop_recording().unwrap();

        let mut resumed =
            Run::resume(&model, plugin(), &Recording::read_snapshot(&snapshot).unwrap()).unwrap();
        resumed.run_for(ms(50)).unwrap();
        let mut replayed =
            Run::replay(&model, plugin(), &Recording::read_journal(&journal).unwrap()).unwrap();
        assert_eq!([resumed.summary(), replayed.summary()], [run.summary(), run.summary()]);
        run.summary().unwrap().digest
    };
    let digests = [None, Some(0), Some(1)].map(|seed| digest(true, seed));
    assert!(digests[0] != digests[1] && digests[1] != digests[2]);
    assert_eq!(digest(false, Some(1)), digests[2]);
}
