#![doc = include_str!("../README.md")]

pub mod cli;
pub mod prelude;
pub mod scenario;
pub mod scenarios;

pub use tickwright_engine::*;
pub use tickwright_record as record;
pub use {bevy_app, bevy_ecs};
