//! Worlds for Tickwright: loaders for ROS and MovingAI maps, and a generated warehouse floor.

mod error;
mod file;
mod moving_ai;
mod ros;
mod warehouse;

use std::path::Path;

pub use error::{MapError, MapFault};
pub use file::{MAX_CELLS, MAX_FILE_BYTES, RESOLUTIONS};
pub use moving_ai::{PathProblem, load_moving_ai_map, load_path_problems};
pub use ros::load_ros_map;
use tickwright_space::{Grid, Occupancy};
pub use warehouse::warehouse_floor;

/// Loads a ROS map (`.yaml` or `.yml`) or a MovingAI map (`.map`). The latter has no scale of its
/// own, so its cells are made `cell` metres wide.
pub fn load_map(path: impl AsRef<Path>, cell: f64) -> Result<Grid<Occupancy>, MapError> {
    let path = path.as_ref();
    match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
        Some("yaml" | "yml") => load_ros_map(path),
        Some("map") => load_moving_ai_map(path, cell),
        _ => Err(MapFault::UnknownFormat.in_file(path)),
    }
}
