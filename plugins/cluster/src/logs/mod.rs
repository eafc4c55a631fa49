//! What the nodes share, and the three places to keep it.

pub(crate) mod memory;
#[cfg(feature = "nats")]
pub(crate) mod nats;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

use std::time::{Duration, Instant};

use tickwright_engine::{SimError, ms, us};

use crate::SimResult;

/// The note that [`Log::create`] writes.
pub(crate) const CHARTER: &str = "setup";
/// Waking a parked thread takes about 40 µs, and the nodes of a window often end closer than this.
const SPIN: Duration = us(100);
const LONGEST_NAP: Duration = ms(10);

/// A handle on what one run's nodes share: their batches, the conductor's grants, and a few notes.
///
/// Once a call that writes has returned, every handle can read what it wrote. A call that is cut
/// short writes all of it or nothing. Nothing is written before the run has been created.
pub trait Log: Send {
    /// Creates the run with this as its note `setup`, unless it exists. Returns that note.
    fn create(&mut self, setup: &[u8]) -> Result<Vec<u8>, SimError>;

    /// Adds a node's batch for a window, unless there is one: the first stands.
    fn append(&mut self, node: u16, window: u64, batch: &[u8]) -> Result<(), SimError>;

    /// A node's batch for a window, waiting about this long if there is none yet. A handle never
    /// goes back to an earlier window.
    fn read(&mut self, node: u16, window: u64, wait: Duration)
    -> Result<Option<Vec<u8>>, SimError>;

    /// Adds a grant after all the others.
    fn grant(&mut self, grant: &[u8]) -> Result<(), SimError>;

    /// The first grant that this handle has not returned, waiting about this long for one.
    fn next_grant(&mut self, wait: Duration) -> Result<Option<Vec<u8>>, SimError>;

    /// Drops the batches before this window, which the handle has just read, and may drop the
    /// grants before the last that it has returned.
    fn trim(&mut self, window: u64) -> Result<(), SimError>;

    /// Writes or replaces a note. Its name has only letters, digits and `-`.
    fn put(&mut self, name: &str, note: &[u8]) -> Result<(), SimError>;

    /// Reads a note.
    fn get(&mut self, name: &str) -> Result<Option<Vec<u8>>, SimError>;

    /// Deletes the run with all that it holds.
    fn delete(&mut self) -> Result<(), SimError>;
}

/// Looks until something is found, or `wait` has passed. The naps grow with the wait, so they add
/// little to a short one, and a long one costs next to nothing.
pub(crate) fn poll<T>(
    wait: Duration,
    mut look: impl FnMut() -> SimResult<Option<T>>,
) -> SimResult<Option<T>> {
    let began = Instant::now();
    loop {
        let (found, waited) = (look()?, began.elapsed());
        if found.is_some() || waited >= wait {
            return Ok(found);
        }
        if waited < SPIN {
            std::thread::yield_now();
        } else {
            std::thread::sleep((waited / 8).min(LONGEST_NAP));
        }
    }
}
