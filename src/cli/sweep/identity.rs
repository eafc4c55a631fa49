//! What the rows of a sweep were made from. It is stored beside their file, which has no place for it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tickwright_record::Row;
use xxhash_rust::xxh3::xxh3_64;

use super::spelled;
use crate::scenario::Model;

const FORMAT_VERSION: u32 = 1;
/// Its key among the common settings.
pub(super) const SCENARIO: &str = "the scenario";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Identity {
    format: u32,
    varied: Vec<String>,
    /// The scenario, the duration, and the parameters that are the same in every combination.
    pub common: BTreeMap<String, String>,
    /// A default, or how a file is read, can depend on what is varied.
    combinations: BTreeMap<String, Fingerprints>,
}

#[derive(Serialize, Deserialize)]
struct Fingerprints {
    settings: u64,
    files: u64,
}

impl Identity {
    pub fn path_beside(rows: &Path) -> PathBuf {
        rows.with_added_extension("sweep")
    }

    pub fn add(&mut self, mut combination: Row, model: &Model) {
        let (setup, mut settings) = (model.setup(), model.setup().settings.clone());
        combination.sort();
        combination.iter().for_each(|(key, _)| _ = settings.remove(key));
        settings.insert(SCENARIO.to_owned(), setup.scenario.clone());
        settings.insert("--for".to_owned(), format!("{:?}", model.duration()));
        let files: Vec<_> = setup.files.iter().map(|(key, bytes)| (key, xxh3_64(bytes))).collect();
        let fingerprints = Fingerprints { settings: hash(&settings), files: hash(&files) };
        if self.combinations.is_empty() {
            self.varied = combination.iter().map(|(key, _)| key.clone()).collect();
            (self.format, self.common) = (FORMAT_VERSION, settings);
        } else {
            self.common.retain(|key, value| settings.get(key) == Some(value));
        }
        self.combinations.insert(spelled(&combination), fingerprints);
    }

    /// What keeps the stored sweep's rows from being this one's. More values and seeds do not.
    pub fn contrast(&self, stored: &Self) -> Option<String> {
        if stored.format != self.format {
            return Some(format!("its format is version {}", stored.format));
        }
        let other_setting = |key: &str| {
            let (own, there) = self.common.get(key).zip(stored.common.get(key))?;
            (own != there).then(|| format!("there, {key} is {there}"))
        };
        let other_keys =
            || (self.varied != stored.varied).then(|| format!("it varies {:?}", stored.varied));
        let other_combination = |(name, own): (&String, &Fingerprints)| {
            let (there, runs) = (stored.combinations.get(name)?, format!("its runs {name}"));
            if own.settings != there.settings {
                return Some(format!("{} had other parameters", runs.trim_end()));
            }
            let fault = || format!("a file that {} read has changed", runs.trim_end());
            (own.files != there.files).then(fault)
        };
        other_setting(SCENARIO)
            .or_else(other_keys)
            .or_else(|| self.common.keys().find_map(|key| other_setting(key)))
            .or_else(|| self.combinations.iter().find_map(other_combination))
    }
}

pub(super) fn hash(value: &impl Serialize) -> u64 {
    xxh3_64(&postcard::to_stdvec(value).expect("plain data"))
}
