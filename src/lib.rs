#![doc = include_str!("../README.md")]

/// Compiles and runs the manual's samples.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($module:ident: $file:literal),*) => {
            $(#[doc = include_str!(concat!("../docs/", $file))] mod $module {})*
        };
    }
    pages!(cli: "cli.md", mail: "mail.md", real_time: "real-time.md", tasks: "tasks.md", time: "time.md");
}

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
