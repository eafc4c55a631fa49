//! The floor that the robot scenarios share: a map from a file, or a generated one.

use std::f64::consts::PI;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use crate::agents::Roadmap;
use crate::environments::{RESOLUTIONS, load_map, warehouse_floor};
use crate::prelude::*;

/// The radius of the built-in robots, in metres.
pub(super) const RADIUS: f64 = 0.2;

/// How far apart bodies start, centre to centre.
const START_SPACING: f64 = 0.75;

/// The `map` and `cell` parameters. The map is loaded once, however many sites and runs use it.
#[derive(Clone)]
pub(super) struct Floor {
    file: Option<PathBuf>,
    cell: f64,
    robots: usize,
    loaded: Arc<OnceLock<Result<Roadmap, BadInput>>>,
}

impl Floor {
    pub fn read(params: &mut Params, robots: usize) -> Result<Self, BadInput> {
        let file = params.file("map", "generated", "a ROS map's .yaml, or a MovingAI .map");
        let cell = params.within("cell", "1", RESOLUTIONS, "metres a cell, for a MovingAI map")?;
        Ok(Self { file, cell, robots, loaded: Arc::default() })
    }

    pub fn load(&self) -> Result<Roadmap, BadInput> {
        let load = || {
            let grid = match &self.file {
                Some(file) => load_map(file, self.cell).map_err(BadInput::new)?,
                None => warehouse_floor(self.robots),
            };
            Ok(Roadmap::new(&Map::new(grid), RADIUS))
        };
        self.loaded.get_or_init(load).clone()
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
