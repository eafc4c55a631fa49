//! Wolves that eat sheep that eat grass.

use crate::ErrorKind;
use crate::prelude::*;
use crate::space::crowd::{Board, Layer, MultiGrid, Square, Turns};

/// `tickwright run wolfsheep`
pub const SCENARIO: Scenario =
    Scenario::new("wolfsheep", "Wolves that eat sheep that eat grass", set_up);

/// A sheep, with its energy. It stands on its [`Square`].
#[derive(Component, Serialize, Deserialize)]
pub struct Sheep(pub f64);

/// A wolf, with its energy. It stands on its [`Square`].
#[derive(Component, Serialize, Deserialize)]
pub struct Wolf(pub f64);

/// The steps until the grass on each square has grown. At zero it can be eaten.
#[derive(Resource, Serialize, Deserialize)]
pub struct Grass(pub Layer<u16>);

/// The sheep on each square. `graze` fills it afresh in each step for `hunt`, so it is not state.
#[derive(Resource)]
struct Prey(MultiGrid<AgentId>);

#[derive(Resource, Clone, Copy)]
struct Rules {
    regrowth: u16,
    sheep_meal: u32,
    wolf_meal: u32,
    sheep_breeding: f64,
    wolf_breeding: f64,
    max_animals: usize,
}

fn graze(
    rules: Res<Rules>,
    mut grass: ResMut<Grass>,
    mut prey: ResMut<Prey>,
    mut flock: Turns<(&AgentId, &mut Square, &mut Sheep)>,
    mut spawner: Spawner,
    mut random: JobRandom,
) {
    let (Grass(grass), Prey(prey)) = (&mut *grass, &mut *prey);
    prey.clear();
    for (&me, mut at, mut sheep) in flock.shuffled(&mut random) {
        *at = grass.board().random_step(*at, &mut random);
        sheep.0 -= 1.0;
        if grass[*at] == 0 {
            grass[*at] = rules.regrowth;
            sheep.0 += f64::from(rules.sheep_meal);
        }
        if sheep.0 < 1.0 {
            spawner.despawn(me);
            continue;
        }
        prey.insert(*at, me);
        if random.chance(rules.sheep_breeding) {
            sheep.0 /= 2.0;
            prey.insert(*at, spawner.spawn((*at, Sheep(sheep.0))));
        }
    }
}

fn hunt(
    rules: Res<Rules>,
    mut prey: ResMut<Prey>,
    mut pack: Turns<(&AgentId, &mut Square, &mut Wolf)>,
    mut spawner: Spawner,
    mut random: JobRandom,
) {
    let Prey(prey) = &mut *prey;
    for (&me, mut at, mut wolf) in pack.shuffled(&mut random) {
        *at = prey.board().random_step(*at, &mut random);
        wolf.0 -= 1.0;
        if let Some(sheep) = prey.remove_random(*at, &mut random) {
            spawner.despawn(sheep);
            wolf.0 += f64::from(rules.wolf_meal);
        }
        if wolf.0 < 0.0 {
            spawner.despawn(me);
        } else if random.chance(rules.wolf_breeding) {
            wolf.0 /= 2.0;
            spawner.spawn((*at, Wolf(wolf.0)));
        }
    }
}

fn regrow(mut grass: ResMut<Grass>) {
    grass.0.values_mut().iter_mut().for_each(|steps| *steps = steps.saturating_sub(1));
}

/// Ends a run whose animals would soon fill the memory.
fn take_census(rules: Res<Rules>, animals: Query<(), With<Square>>) -> Result {
    let count = animals.count();
    if count <= rules.max_animals {
        return Ok(());
    }
    let cause = format!("there are {count} animals, over the limit of {}", rules.max_animals);
    let help = "lower the breeding chances or the meals, or raise `max_animals`";
    Err(SimError::new(ErrorKind::Limit, cause).help(help).into())
}

fn population<Species: Component>(animals: Query<(), With<Species>>) -> Metric {
    Metric::Counter(animals.count() as u64)
}

fn grown(grass: Res<Grass>) -> Metric {
    Metric::Counter(grass.0.values().iter().filter(|&&steps| steps == 0).count() as u64)
}

fn draw_grass(pen: &mut Pen, Grass(grass): &Grass) {
    pen.colour(Colour::Green).board(grass.board(), |at| if grass[at] == 0 { 0.45 } else { 0.06 });
}

fn draw_sheep(pen: &mut Pen, (_, &at): (&Sheep, &Square)) {
    pen.colour(Colour::Blue).disc(at, 0.38);
}

fn draw_wolf(pen: &mut Pen, (_, &at): (&Wolf, &Square)) {
    pen.colour(Colour::Red).rectangle(at, (0.5, 0.5));
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let size = super::read_size(params)?;
    let side = params.within("side", ["25", "100"][size], 1..=4096, "cells along each wall")?;
    let sheep: u32 = params.within("sheep", ["60", "1000"][size], 0..=1_000_000, "at the start")?;
    let wolves: u32 =
        params.within("wolves", ["40", "500"][size], 0..=1_000_000, "at the start")?;
    let mut chance = |key, default| params.within(key, default, 0.0..=1.0, "the chance in a step");
    let rules = Rules {
        sheep_breeding: chance("sheep_breeding", ["0.2", "0.4"][size])?,
        wolf_breeding: chance("wolf_breeding", ["0.1", "0.2"][size])?,
        sheep_meal: params.within("sheep_meal", "5", 1..=u32::MAX, "the energy in grass")?,
        wolf_meal: params.within("wolf_meal", "13", 1..=u32::MAX, "the energy in a sheep")?,
        regrowth: params.within("regrowth", ["20", "10"][size], 1..=u16::MAX, "steps to regrow")?,
        max_animals: params.within("max_animals", "2000000", 1..=10_000_000, "more end the run")?,
    };

    Ok(Model::new(secs(100), move |app| {
        let (board, mut random) = (Board::new(side, side)?, app.random("meadow"));
        let grass = Layer::from_fn(board, |_| match random.chance(0.5) {
            true => 0,
            false => 1 + random.below(rules.regrowth.into()) as u16,
        });
        let mut animal = |meal: u32| {
            (board.random_square(&mut random), (1 + random.below(2 * u64::from(meal))) as f64)
        };
        for (at, energy) in (0..sheep).map(|_| animal(rules.sheep_meal)) {
            app.spawn_agent((at, Sheep(energy)));
        }
        for (at, energy) in (0..wolves).map(|_| animal(rules.wolf_meal)) {
            app.spawn_agent((at, Wolf(energy)));
        }
        app.insert_resource(rules).insert_resource(Grass(grass));
        app.insert_resource(Prey(MultiGrid::new(board)));
        app.register::<Square>().register::<Sheep>().register::<Wolf>().register::<Grass>();
        app.draw("grass", draw_grass).draw("sheep", draw_sheep).draw("wolves", draw_wolf);
        app.all_state_is_registered()
            .add_job(graze.every(secs(1)))
            .add_job(hunt.every(secs(1)).after(graze))
            .add_job(regrow.every(secs(1)).after(hunt))
            .add_job(take_census.every(secs(1)).after(hunt))
            .add_metric("sheep", population::<Sheep>)
            .add_metric("wolves", population::<Wolf>)
            .add_metric("grass", grown);
        Ok(())
    }))
}
