//! The floor that the robot scenarios share: a map from a file, or a generated one.

use std::f64::consts::PI;
use std::sync::OnceLock;

use crate::agents::Roadmap;
use crate::environments::{RESOLUTIONS, load_map, warehouse_floor};
use crate::prelude::*;
use crate::space::{Grid, Occupancy};

/// The radius of the built-in robots, in metres.
pub(super) const RADIUS: f64 = 0.2;

/// How far apart bodies start, centre to centre.
const START_SPACING: f64 = 0.75;

/// On a larger floor the roadmap would be too coarse to drive by.
const MAX_SQUARE_KM: f64 = 4.0;

/// The `map` and `cell` parameters. The map is indexed once, however many sites and runs use it.
pub(super) struct Floor {
    grid: Option<Grid<Occupancy>>,
    robots: usize,
    roadmap: OnceLock<Roadmap>,
}

impl Floor {
    pub fn read(params: &mut Params, robots: usize) -> Result<Self, BadInput> {
        let cell = params.within("cell", "1", RESOLUTIONS, "metres a cell, for a MovingAI map")?;
        let about = "a ROS map's .yaml, or a MovingAI .map";
        let grid = params.file("map", "generated", about, |path| load_map(path, cell))?;
        let area = grid.as_ref().map_or(0.0, |grid| grid.size().element_product() / 1e6);
        if area > MAX_SQUARE_KM {
            let cause = format!("the map covers {area:.1} km², and the limit is {MAX_SQUARE_KM}");
            return Err(BadInput::new(cause).help("check its `resolution`, or the `cell`"));
        }
        Ok(Self { grid, robots, roadmap: OnceLock::new() })
    }

    pub fn roadmap(&self) -> Roadmap {
        let grid = || self.grid.clone().unwrap_or_else(|| warehouse_floor(self.robots));
        self.roadmap.get_or_init(|| Roadmap::new(&Map::new(grid()), RADIUS)).clone()
    }
}

/// Random poses for `count` bodies, which can all reach each other. `what` names them in an error.
pub(super) fn starts(
    app: &mut App,
    roadmap: &Roadmap,
    count: usize,
    what: &str,
) -> Result<Vec<Pose>, BadInput> {
    let mut random = app.random("starts");
    let places = roadmap.scatter(count, START_SPACING, &mut random);
    if places.len() < count {
        let cause =
            format!("{count} {what} do not fit on the map: it has room for {}", places.len());
        return Err(BadInput::new(cause).help("use fewer, a larger map, or a larger `cell`"));
    }
    Ok(places.into_iter().map(|position| Pose { position, yaw: random.uniform(-PI..PI) }).collect())
}
