//! Schelling's model of segregation: residents move until enough neighbours are like them.

use crate::prelude::*;
use crate::space::crowd::{Board, SingleGrid, Square, Turns};

/// `tickwright run schelling`
pub const SCENARIO: Scenario =
    Scenario::new("schelling", "Residents who move until enough neighbours are like them", set_up);

/// Which of two groups a resident belongs to. Its home is its [`Square`].
#[derive(Component, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    /// The first group, which has the extra resident of an odd number.
    Blue,
    /// The second group.
    Orange,
}

/// Whether a resident had enough neighbours of its group when it last looked.
#[derive(Component, Serialize, Deserialize)]
pub struct Happy(pub bool);

/// The group of whoever lives on each square.
#[derive(Resource, Serialize, Deserialize)]
pub struct Town(pub SingleGrid<Group>);

#[derive(Resource, Clone, Copy)]
struct Rules {
    radius: u16,
    wants: usize,
}

fn settle(
    rules: Res<Rules>,
    mut town: ResMut<Town>,
    mut residents: Turns<(&Group, &mut Square, &mut Happy)>,
    mut random: JobRandom,
) {
    let Town(town) = &mut *town;
    for (&group, mut home, mut happy) in residents.shuffled(&mut random) {
        happy.0 = town.count_around(*home, rules.radius, group) >= rules.wants;
        if !happy.0 {
            *home = town.move_to_random_empty(*home, &mut random).unwrap_or(*home);
        }
    }
}

/// The mean share of neighbours in a resident's own group, over those who have any.
fn similar(rules: Res<Rules>, town: Res<Town>) -> Option<Metric> {
    let Town(town) = &*town;
    let shares = town.board().squares().filter_map(|home| {
        let own = *town.get(home)?;
        let counts =
            [Group::Blue, Group::Orange].map(|it| town.count_around(home, rules.radius, it));
        (counts != [0, 0]).then(|| counts[own as usize] as f64 / (counts[0] + counts[1]) as f64)
    });
    let (sum, count) = shares.fold((0.0, 0.0), |(sum, count), share| (sum + share, count + 1.0));
    (count > 0.0).then(|| Metric::Gauge(sum / count))
}

fn draw(pen: &mut Pen, (group, &home): (&Group, &Square)) {
    let colour = if *group == Group::Blue { Colour::Blue } else { Colour::Orange };
    pen.colour(colour).rectangle(home, (0.9, 0.9));
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let size = super::read_size(params)?;
    let side = params.within("side", ["40", "100"][size], 1..=4096, "cells along each wall")?;
    let agents = params.within("agents", ["1000", "8000"][size], 1..=4_000_000, "residents")?;
    let rules = Rules {
        radius: params.within(
            "radius",
            ["1", "2"][size],
            1..=50,
            "how many cells away it looks",
        )?,
        wants: params.get("wants", ["3", "8"][size], "neighbours of its group that it needs")?,
    };
    let board = Board::new(side, side)?;
    if agents > board.square_count() {
        let cause = format!("{agents} agents do not fit in {} cells", board.square_count());
        return Err(BadInput::new(cause).help("raise `side`, or lower `agents`"));
    }

    Ok(Model::new(secs(20), move |app| {
        let (mut town, mut random) = (SingleGrid::new(board), app.random("homes"));
        for group in [Group::Blue, Group::Orange].into_iter().cycle().take(agents) {
            let home = town.random_empty(&mut random).expect("there is a cell for each agent");
            town.insert(home, group);
            app.spawn_agent((group, home, Happy(false)));
        }
        app.insert_resource(Town(town)).insert_resource(rules);
        app.register::<Group>().register::<Square>().register::<Happy>().register::<Town>();
        app.draw("residents", draw);
        app.all_state_is_registered().add_job(settle.every(secs(1))).add_metric("similar", similar);
        Ok(())
    }))
}
