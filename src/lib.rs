//! Simulates robots and agents whose thinking and talking take time. The README has a first
//! program, and `docs/` the manual.
//!
//! | To | Start at |
//! | --- | --- |
//! | write a model | [`prelude`], [`SimApp`], [`IntoJob`], [`Task`], [`Outbox`], [`Script`] |
//! | give it robots, maps or crowds | [`space`], [`agents`], [`environments`] |
//! | give it parameters and a command line | [`scenario`], [`cli`] |
//! | record, save, resume or replay it | [`scenario::Run`], [`record`] |
//! | look at it | [`view`] |
//! | run it across processes or machines | [`cluster`], [`scenario::Model::start_on`] |
//! | read a whole model | [`scenarios`] |

/// Compiles and runs the manual's samples.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($module:ident: $file:literal,)*) => {
            $(#[doc = include_str!(concat!("../", $file))] mod $module {})*
        };
    }
    pages! {
        readme: "README.md",
        coming_from: "docs/coming-from.md",
        crowds: "docs/crowds.md",
        mail: "docs/mail.md",
        plugins: "docs/plugins.md",
        nodes: "docs/nodes.md",
        real_time: "docs/real-time.md",
        tasks: "docs/tasks.md",
        time: "docs/time.md",
        views: "docs/views.md",
    }
}

pub mod cli;
pub mod prelude;
pub mod scenario;
pub mod scenarios;

pub use tickwright_agents as agents;
pub use tickwright_cluster as cluster;
pub use tickwright_engine::*;
pub use tickwright_environments as environments;
pub use tickwright_record as record;
pub use tickwright_space as space;
pub use tickwright_view as view;
pub use {bevy_app, bevy_ecs};
