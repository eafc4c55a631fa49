use tickwright::prelude::*;
use tickwright::scenarios::schelling::{Group, Town};
use tickwright::scenarios::wolfsheep::Sheep;
use tickwright::scenarios::{built_in, flocking};
use tickwright::space::crowd::{Area, Board, Square, Turns};

use crate::support::*;

fn model(line: &str) -> Result<Model, BadInput> {
    let mut words = line.split(' ');
    Scenario::find(&built_in(), words.next().unwrap())?.model(words)
}

fn metric(line: &str, name: &str) -> Option<f64> {
    model(line).unwrap().run(SimPlugin::default()).unwrap().metric(name)
}

/// Each metric comes with the mean and the deviation over seeds of an independent implementation.
fn assert_outcomes(line: &str, seeds: u32, expected: &[(&str, f64, f64)]) {
    let model = model(line).unwrap();
    let run = |seed: u32| model.run(SimPlugin::default().seed(seed.into())).unwrap();
    let runs: Vec<_> = (0..seeds).map(run).collect();
    for &(name, mean, deviation) in expected {
        let found =
            runs.iter().map(|run| run.metric(name).unwrap()).sum::<f64>() / f64::from(seeds);
        // The reference is a sample too, taken here to be of 100 seeds.
        let error = deviation * (1.0 / f64::from(seeds) + 0.01).sqrt();
        assert!((found - mean).abs() < 3.0 * error, "{line}: `{name}` is {found}, not {mean}");
    }
}

#[test]
fn flocking_has_the_reference_outcomes() {
    assert_outcomes("flocking", 60, &[("polarisation", 0.206, 0.107), ("neighbours", 2.84, 0.17)]);
    let large = [("polarisation", 0.137, 0.068), ("neighbours", 30.5, 3.1)];
    assert_outcomes("flocking size=large", 15, &large);
}

#[test]
fn schelling_has_the_reference_outcomes() {
    assert_outcomes("schelling", 60, &[("similar", 0.8744, 0.0124)]);
    assert_outcomes("schelling size=large", 15, &[("similar", 0.8305, 0.0105)]);
}

#[test]
fn wolfsheep_has_the_reference_outcomes() {
    let small = [("sheep", 85.7, 16.4), ("wolves", 21.1, 9.5), ("grass", 242.5, 37.9)];
    assert_outcomes("wolfsheep", 100, &small);
    let large = [("sheep", 1341.0, 111.0), ("wolves", 2387.0, 163.0), ("grass", 5997.0, 206.0)];
    assert_outcomes("wolfsheep size=large", 10, &large);
}

#[test]
fn no_model_depends_on_how_its_agents_are_stored() {
    #[derive(Component)]
    struct Tagged;
    let tag_some = |agents: Query<(Entity, &AgentId), Without<Tagged>>, mut commands: Commands| {
        let chosen = agents.iter().filter(|(_, agent)| agent.serial().is_multiple_of(3));
        chosen.for_each(|(entity, _)| _ = commands.entity(entity).insert(Tagged));
    };
    for name in ["flocking", "schelling", "wolfsheep"] {
        let plain = model(name).unwrap().lasting(secs(10));
        let split = plain.clone().then(move |app| {
            app.add_job(tag_some.every(secs(1)).in_phase(Act).named("tag"));
            Ok(())
        });
        let [plain, split] = [plain, split].map(|it| it.run(SimPlugin::default()).unwrap());
        assert_eq!((plain.digest, plain.metrics), (split.digest, split.metrics), "{name}");
    }
}

#[test]
fn every_order_of_turns_is_equally_likely() {
    let mut app = sim();
    let (log, writer) = Log::pair();
    let act = move |mut agents: Turns<&AgentId>, mut random: JobRandom| {
        writer.push(Vec::from_iter(agents.shuffled(&mut random).map(|agent| agent.serial())));
    };
    (0..3).for_each(|_| _ = app.spawn_agent(()));
    app.add_job(act.every(ms(1))).run_for(secs(6)).unwrap();
    let mut orders = log.take();
    orders.sort();
    let counts: Vec<_> = orders.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
    assert!(counts.len() == 6 && counts.iter().all(|it| it.abs_diff(1000) < 100), "{counts:?}");
}

#[test]
fn components_say_where_the_agents_are() {
    let finished = |line| {
        let mut simulation = model(line).unwrap().build(SimPlugin::default()).unwrap();
        simulation.run_for(secs(20)).unwrap();
        std::mem::take(simulation.sites_mut()[0].world_mut())
    };
    let mut world = finished("schelling");
    let mut residents = world.query::<(&Square, &Group)>();
    let Town(town) = world.resource();
    assert_eq!(town.board().squares().filter_map(|home| town.get(home)).count(), 1000);
    assert!(residents.iter(&world).all(|(&home, group)| town.get(home) == Some(group)));

    let mut world = finished("flocking speed=250");
    let mut birds = world.query::<&flocking::Position>();
    assert!(birds.iter(&world).all(|at| at.0.min_element() >= 0.0 && at.0.max_element() < 100.0));

    let mut world = finished("wolfsheep");
    let mut flock = world.query_filtered::<&Square, With<Sheep>>();
    assert_eq!(flock.iter(&world).map(|at| at.x.max(at.y)).max(), Some(24));
}

#[test]
fn the_models_run_at_their_extremes() {
    assert_eq!(metric("flocking birds=30 sight=1000", "neighbours"), Some(29.0));
    assert_eq!(metric("flocking side=1e9 sight=0", "neighbours"), Some(0.0));
    assert_eq!(metric("flocking speed=0", "polarisation"), Some(0.0));
    assert_eq!(metric("schelling side=2 agents=4 radius=50", "similar"), Some(1.0 / 3.0));
    assert_eq!(metric("schelling side=1 agents=1", "similar"), None);
    assert_eq!(metric("wolfsheep side=1", "wolves"), Some(0.0));
    assert_eq!(metric("wolfsheep sheep=0 wolves=0", "grass"), Some(625.0));
}

#[test]
fn a_crowd_that_cannot_be_simulated_is_refused_with_a_remedy() {
    assert_error(model("schelling side=10").map(drop), &["1000 agents", "100 cells", "`side`"]);
    assert_error(model("schelling side=0").map(drop), &["`side`", "from 1 to 4096"]);
    assert_error(model("flocking birds=2000000").map(drop), &["would see", "`sight`"]);
    assert_error(model("wolfsheep sheep_breeding=2").map(drop), &["`sheep_breeding`"]);
    let boom = model("wolfsheep sheep_breeding=1 sheep_meal=1000000 max_animals=5000").unwrap();
    assert_error(boom.run(SimPlugin::default()), &["limit of 5000", "`max_animals`"]);
    assert_error(Board::new(0, 5), &["0 by 5", "from 1 to"]);
    assert_error(Board::new(5000, 5000), &["5000 by 5000"]);
    assert_error(Area::torus(f64::NAN, 1.0), &["NaN by 1.0", "above zero"]);
}

#[test]
fn turns_filter_and_detect_changes_as_a_query_does() {
    #[derive(Component)]
    struct Count(u64);
    #[derive(Component)]
    #[component(storage = "SparseSet")]
    struct Rare(u64);
    let mut app = sim();
    let (log, writer) = Log::pair();
    let act = move |mut agents: Turns<(&AgentId, &mut Count, Option<&Rare>), Changed<Count>>,
                    mut random: JobRandom| {
        for (agent, count, rare) in agents.shuffled(&mut random) {
            writer.push((agent.serial(), count.0, count.is_added(), rare.map(|rare| rare.0)));
        }
    };
    let agents = [0, 10, 20, 30].map(|count| app.spawn_agent(Count(count)));
    app.agent_mut(agents[1]).unwrap().insert(Rare(7));
    app.agent_mut(agents[2]).unwrap().insert(Catcher);
    app.add_job(act.every(ms(1)));
    let turns = |app: &mut App| {
        app.step().unwrap();
        let mut turns = log.take();
        turns.sort();
        turns
    };
    let all =
        [(0, 0, true, None), (1, 10, true, Some(7)), (2, 20, true, None), (3, 30, true, None)];
    assert_eq!(turns(&mut app), all);
    app.component_mut::<Count>(agents[2]).unwrap().0 += 1;
    assert_eq!(turns(&mut app), [(2, 21, false, None)]);
}

#[test]
fn birds_that_all_fly_one_way_have_a_polarisation_of_one_at_any_speed() {
    let model = flocking::SCENARIO.model(["speed=5", "side=30", "alignment=1"]).unwrap();
    let polarisation = model.run(SimPlugin::default()).unwrap().metric("polarisation").unwrap();
    assert!((polarisation - 1.0).abs() < 0.01, "{polarisation}");
}
