//! A simulation and the world outside it: the wall clock, other threads, and a host app.

mod clock;
mod control;
mod host;
mod pacer;
mod thread;

pub use clock::{FakeClock, SystemClock, WallClock};
pub(crate) use control::Input;
pub use control::{Activity, Control, InputError, Status};
pub use host::{HostPlugin, Hosted};
pub(crate) use pacer::{Gate, Pacer, Progress};
pub use pacer::{Pace, WhenLate};
pub use thread::SimThread;
