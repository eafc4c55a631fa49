#![doc = include_str!("../README.md")]

pub mod cli;
pub mod prelude;
pub mod scenario;
pub mod scenarios;

pub use tickwright_agents as agents;
pub use tickwright_engine::*;
pub use tickwright_environments as environments;
pub use tickwright_record as record;
pub use tickwright_space as space;
pub use {bevy_app, bevy_ecs};
