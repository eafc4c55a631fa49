//! Shows a Tickwright run. Everything here watches from outside the world, and changes no result.
//!
//! | To | Start at |
//! | --- | --- |
//! | draw your own components | [`ViewApp::draw`], [`Pen`] |
//! | write a report | [`Film`] |
//! | serve the live page and its API | `Server`, [`ViewApp::accept_input`] |
//! | plot a sweep | [`study`] |
//! | write files for Foxglove and Perfetto | `Mcap`, [`Trace`] |

mod app;
mod film;
mod layer;
#[cfg(feature = "serve")]
mod live;
#[cfg(feature = "mcap")]
mod mcap;
mod page;
mod pen;
pub mod study;
mod trace;

pub use app::ViewApp;
pub use film::{About, Film};
pub use layer::DrawFn;
#[cfg(feature = "serve")]
pub use live::{Listener, Server};
#[cfg(feature = "mcap")]
pub use mcap::Mcap;
pub use pen::{Colour, Pen};
pub use trace::Trace;
