//! Planners, controllers and behaviours for Tickwright.
//!
//! | To | Start at |
//! | --- | --- |
//! | send robots to goals | [`NavigationPlugin`], [`Navigator`], [`Roadmap`] |
//! | give them planners | [`global_planner`], [`steering_planner`] |
//! | write your own local planner | [`local_planner`], [`Situation`], [`Velocity`] |
//! | search a grid | [`AStar`] |
//! | add people | [`PeoplePlugin`], [`Person`] |

mod astar;
mod control;
mod estimate;
mod headings;
mod local;
mod navigator;
mod path;
mod people;
mod plugin;
mod roadmap;
mod route;
mod steer;

pub use astar::{AStar, BLOCKED, GridPath, NoPath};
pub use control::Setpoint;
pub use estimate::Estimate;
pub use local::{Situation, Velocity, local_planner};
pub use navigator::{Navigator, global_planner};
pub use path::Path;
pub use people::{PeoplePlugin, Person};
pub use plugin::{NavigationJobs, NavigationPlugin};
pub use roadmap::Roadmap;
pub use route::Route;
pub use steer::{steer, steering_planner};
