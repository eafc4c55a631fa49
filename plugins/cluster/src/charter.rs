//! What the nodes of a run must agree on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tickwright_engine::{ErrorKind, SimError};

use crate::frame::{FORMAT_VERSION, check_version, damaged};
use crate::logs::CHARTER;
use crate::{Log, SimResult};

/// The first node to join a run stores its own, as JSON.
#[derive(Serialize, Deserialize)]
pub(crate) struct Charter {
    format: u32,
    pub nodes: u16,
    pub conducted: bool,
    setup: BTreeMap<String, String>,
}

impl Charter {
    pub fn new(nodes: u16, conducted: bool, mut setup: BTreeMap<String, String>) -> Self {
        setup.insert("the version".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
        Self { format: FORMAT_VERSION, nodes, conducted, setup }
    }

    pub fn read(log: &mut dyn Log, run: &str) -> SimResult<Option<Self>> {
        log.get(CHARTER)?.map(|text| Self::parse(&text, run)).transpose()
    }

    fn parse(text: &[u8], run: &str) -> SimResult<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let what = format!("the set-up of run `{run}`");
        let Versioned { format } = serde_json::from_slice(text).map_err(|_| damaged(&what))?;
        check_version(format, &what)?;
        serde_json::from_slice(text).map_err(|_| damaged(&what))
    }

    /// Creates the run, or refuses one that has another charter.
    pub fn join(&self, log: &mut dyn Log, run: &str, node: u16) -> SimResult {
        let stored = log.create(&serde_json::to_vec(self).expect("plain data"))?;
        let (own, stored) = (self.terms(), Self::parse(&stored, run)?.terms());
        let value = |terms: &BTreeMap<String, String>, key: &str| {
            terms.get(key).map_or("unset".to_owned(), |value| format!("`{value}`"))
        };
        // From the last, so that another scenario is named before its parameters.
        let mut keys = own.keys().rev().chain(stored.keys());
        let Some(key) = keys.find(|&key| own.get(key) != stored.get(key)) else { return Ok(()) };
        let (here, there) = (value(&own, key), value(&stored, key));
        let cause =
            format!("node {node} cannot join run `{run}`: {key} is {here} here, and {there} there");
        Err(SimError::new(ErrorKind::Input, cause)
            .help("set it up like the run's other nodes, or name a new run, or delete that one"))
    }

    fn terms(&self) -> BTreeMap<String, String> {
        let mut terms = self.setup.clone();
        terms.insert("the number of nodes".to_owned(), self.nodes.to_string());
        terms.insert("being conducted".to_owned(), self.conducted.to_string());
        terms
    }
}
