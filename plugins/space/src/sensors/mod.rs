//! Sensors. Each has its own rate, noise and delay, and stamps a reading with its capture time.

mod fan;
mod lidar;
mod position;
mod readings;

pub use fan::Fan;
pub(crate) use lidar::take_scans;
pub use lidar::{Lidar, Scan};
pub use position::{Fix, Odometer, Odometry, PositionFix};
pub(crate) use position::{Travel, read_odometers, take_fixes};
pub use readings::{Reading, Readings};
use tickwright_engine::{Rate, Timer};

/// A sensor's timer, which first fires as soon as it is set.
fn sampling<Sensor: Send + Sync>(rate: impl Into<Rate>) -> Timer<Sensor> {
    Timer::every(rate).first_after(std::time::Duration::ZERO)
}
