//! Space for Tickwright: poses, maps, motion, collisions and sensors, all in the plane.
//!
//! | To | Start at |
//! | --- | --- |
//! | describe a floor | [`Grid`], [`Occupancy`], [`Map`] |
//! | move something on it | [`SpacePlugin`], [`Body`], [`Drive`], [`DriveCommand`], [`Contacts`] |
//! | sense | [`Lidar`], [`Odometer`], [`PositionFix`], [`Readings`] |
//! | cast rays yourself | [`Scene`], [`Fan`] |
//! | simulate birds, cells or herds | [`crowd`] |

mod body;
pub mod crowd;
mod grid;
mod map;
mod motion;
mod physics;
mod plugin;
mod pose;
mod radio;
mod rays;
mod scene;
mod sensors;
mod shapes;
mod tree;

pub use body::{Body, Contacts, Environments};
pub use glam::DVec2;
pub use grid::{Cell, Grid, Occupancy};
pub use map::Map;
pub use motion::{Drive, DriveCommand, Steering, Twist};
pub use plugin::{SpaceJobs, SpacePlugin};
pub use pose::{Frame, Pose, wrap_angle};
pub use radio::within_range;
pub use scene::Scene;
pub use sensors::{Fan, Fix, Lidar, Odometer, Odometry, PositionFix, Reading, Readings, Scan};
pub use shapes::Disc;
