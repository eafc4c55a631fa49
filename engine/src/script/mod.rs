//! Scripts: an agent's behaviour as one `async` function, on virtual time.

mod agent;
mod executor;

pub use agent::{Agent, Ask};
pub use executor::Script;
pub(crate) use executor::Scripts;
use executor::unsaveable;
