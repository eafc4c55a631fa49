//! Space, maps, navigation and the robot scenarios.

mod geometry;
mod maps;
mod motion;
mod planning;
mod sensors;
mod warehouse;

use std::io::Write;
use std::path::PathBuf;

use tickwright::prelude::*;
use tickwright::space::{Grid, Occupancy};

/// A file among the real maps, or `None`, with a notice, if their folder is not given.
fn real_map(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("TICKWRIGHT_MAPS");
    if folder.is_none() {
        // Unlike `eprintln!`, this is not hidden when the test passes.
        let _ = writeln!(std::io::stderr(), "skipped: {name} needs TICKWRIGHT_MAPS");
    }
    Some(PathBuf::from(folder?).join(name))
}

fn wall_if(is_wall: bool) -> Occupancy {
    if is_wall { Occupancy::Occupied } else { Occupancy::Free }
}

/// A grid of any size up to 24 x 24, and of any density up to a third.
fn random_grid(random: &mut Random, resolution: f64) -> Grid<Occupancy> {
    let (width, height) = (1 + random.index(24), 1 + random.index(24));
    let density = random.unit() * random.unit() / 3.0;
    Grid::from_fn(width, height, resolution, |_| wall_if(random.chance(density)))
}

/// A simulation with a room 20 m square. A wall 5 cm thick crosses it at x = 15.
fn room(rate: impl Into<Rate>) -> (App, InEnvironment) {
    let mut app = crate::support::sim();
    app.add_plugins(SpacePlugin { rate: rate.into() });
    let map = Map::new(Grid::from_fn(400, 400, 0.05, |cell| wall_if(cell.x == 300)));
    let room = InEnvironment(app.spawn_environment(map));
    (app, room)
}
