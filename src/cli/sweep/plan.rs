//! Which runs a sweep has, and which of them a file already holds.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tickwright_record::{Row, Sheet, write_whole};
use xxhash_rust::xxh3::xxh3_64;

use super::cell;
use crate::cli::options::Chosen;
use crate::scenario::{BadInput, Model, normal_key};

/// Its rows are kept in memory.
const MAX_RUNS: usize = 1_000_000;

/// Runs are numbered by combination, the last key changing fastest, and then by seed.
pub(super) struct Plan<'a> {
    chosen: Chosen<'a>,
    pub varied: Vec<(String, Vec<String>)>,
    pub seeds: usize,
    runs: usize,
    identity: Identity,
    /// The latest combination's model, so that its seeds share what it has loaded.
    latest: Mutex<Option<(usize, Model)>>,
}

/// What the rows of one file have in common. It is stored beside the file, which has no place for it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Identity {
    format: u32,
    /// The scenario, the duration, the varied keys and the other parameters.
    fixed: BTreeMap<String, String>,
    /// A fingerprint of what was read from each file, by the setting that names it.
    files: BTreeMap<String, String>,
}

impl<'a> Plan<'a> {
    /// Tries every combination's parameters, so that a typo is found before anything runs.
    pub fn new(chosen: Chosen<'a>, vary: &[String], seeds: u32) -> Result<Self, BadInput> {
        let varied = vary.iter().map(|it| read_values(it)).collect::<Result<Vec<_>, _>>()?;
        if let Some(key) = first_repeat(varied.iter().map(|(key, _)| key)) {
            return Err(BadInput::new(format!("`{key}` is varied twice"))
                .help("give all its values at once"));
        }
        let runs = varied.iter().fold(seeds as usize, |runs, it| runs.saturating_mul(it.1.len()));
        if runs > MAX_RUNS {
            return Err(BadInput::new(format!("the sweep has more than {MAX_RUNS} runs"))
                .help("split it, or vary less"));
        }
        let (identity, latest) = (Identity { format: 1, ..Identity::default() }, Mutex::default());
        let mut plan = Self { chosen, varied, seeds: seeds as usize, runs, identity, latest };
        for index in (0..runs).step_by(plan.seeds).rev() {
            plan.identify(&plan.model(index)?);
        }
        Ok(plan)
    }

    fn identify(&mut self, model: &Model) {
        let (setup, Identity { fixed, files, .. }) = (model.setup(), &mut self.identity);
        fixed.clone_from(&setup.settings);
        fixed.extend(self.varied.iter().map(|(key, _)| (key.clone(), "varied".to_owned())));
        fixed.insert("the scenario".to_owned(), setup.scenario.clone());
        fixed.insert("--for".to_owned(), format!("{:?}", model.duration()));
        for (key, contents) in &setup.files {
            // How a file is read can depend on the other parameters.
            let varied: Vec<_> =
                self.varied.iter().map(|(key, _)| setup.settings[key].as_str()).collect();
            files.insert(format!("{key} for {varied:?}"), format!("{:016x}", xxh3_64(contents)));
        }
    }

    /// The scenario, and what else all the runs share.
    pub fn common_settings(&self) -> (String, BTreeMap<String, String>) {
        let mut fixed = self.identity.fixed.clone();
        fixed.retain(|key, _| self.keys().all(|varied| varied != key));
        let (first, last) = (self.label(0).1, self.label(self.seeds - 1).1);
        let seeds = if first == last { first.to_string() } else { format!("{first} to {last}") };
        fixed.insert("seeds".to_owned(), seeds);
        (fixed.remove("the scenario").unwrap_or_default(), fixed)
    }

    /// What a server calls it: the same whenever it is taken up again for this file.
    #[cfg(feature = "nats")]
    pub fn name(&self, path: &Path) -> String {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let text = serde_json::to_vec(&(&self.identity.fixed, path.to_string_lossy()));
        format!("sweep-{:016x}", xxh3_64(&text.expect("plain data")))
    }

    /// The columns that every row begins with.
    pub fn columns(&self) -> Vec<String> {
        self.keys().chain(["seed", "digest"]).map(str::to_owned).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.varied.iter().map(|(key, _)| key.as_str())
    }

    pub fn settings(&self, index: usize) -> Row {
        let mut rest = index / self.seeds;
        let digit = |(key, values): &(String, Vec<String>)| {
            let value = &values[rest % values.len()];
            rest /= values.len();
            (key.clone(), value.clone())
        };
        let mut settings: Row = self.varied.iter().rev().map(digit).collect();
        settings.reverse();
        settings
    }

    /// The cells that tell a run from the others, and its seed.
    pub fn label(&self, index: usize) -> (Row, u64) {
        let seed = self.chosen.seed.wrapping_add((index % self.seeds) as u64);
        ([self.settings(index), vec![("seed".to_owned(), seed.to_string())]].concat(), seed)
    }

    pub fn model(&self, index: usize) -> Result<Model, BadInput> {
        let (combination, mut latest) =
            (index / self.seeds, self.latest.lock().expect("set-up has been tried"));
        match &*latest {
            Some((known, model)) if *known == combination => Ok(model.clone()),
            _ => Ok(latest
                .insert((combination, self.chosen.model(&self.settings(index))?))
                .1
                .clone()),
        }
    }

    /// Marks the file as this sweep's, and returns the row that it already has for each run.
    pub fn claim(&self, path: &Path) -> Result<Vec<Option<Row>>, BadInput> {
        let (mut rows, beside) = (vec![None; self.runs], path.with_added_extension("sweep"));
        if path.metadata().is_ok_and(|file| file.len() > 0) {
            let foreign = |fault: String| {
                BadInput::new(format!("{} is from a different sweep: {fault}", path.display()))
                    .help("name another file, or delete it")
            };
            let stored =
                std::fs::read(&beside).ok().and_then(|text| serde_json::from_slice(&text).ok());
            let stored = stored
                .ok_or_else(|| foreign(format!("{} does not describe it", beside.display())))?;
            self.identity.contrast(&stored).map_or(Ok(()), |fault| Err(foreign(fault)))?;

            let indices: HashMap<_, _> =
                (0..self.runs).map(|index| (self.label(index).0, index)).collect();
            for row in Sheet::read(path)? {
                let label =
                    |column: &str| (column.to_owned(), cell(&row, column).unwrap_or("").to_owned());
                let label: Row = self.keys().chain(["seed"]).map(label).collect();
                let index = indices
                    .get(&label)
                    .ok_or_else(|| foreign(format!("it has a row for {label:?}")))?;
                rows[*index] = Some(row);
            }
        }
        write_whole(&beside, &serde_json::to_vec_pretty(&self.identity).expect("plain data"))?;
        Ok(rows)
    }
}

impl Identity {
    /// What keeps the stored sweep's rows from being this one's. More values and seeds do not.
    fn contrast(&self, stored: &Self) -> Option<String> {
        if stored.format != self.format {
            return Some(format!("its format is version {}", stored.format));
        }
        let is_other = |key: &&String| self.fixed.get(*key) != stored.fixed.get(*key);
        if let Some(key) =
            ["the scenario".to_owned()].iter().chain(self.fixed.keys()).find(is_other)
        {
            return Some(format!(
                "there, {key} is {}",
                stored.fixed.get(key).map_or("unset", |it| it)
            ));
        }
        let is_changed =
            |(name, hash): &(&String, &String)| self.files.get(*name).is_some_and(|it| it != *hash);
        stored
            .files
            .iter()
            .find(is_changed)
            .map(|(name, _)| format!("the file of {name} has changed"))
    }
}

fn read_values(vary: &str) -> Result<(String, Vec<String>), BadInput> {
    let refuse =
        |fault: &str| BadInput::new(format!("`--vary {vary}` {fault}")).help("write KEY=A,B,C");
    let (key, values) = vary.split_once('=').ok_or_else(|| refuse("has no values"))?;
    let separator = if values.contains(';') { ';' } else { ',' };
    let values: Vec<_> = values.split(separator).map(|value| value.trim().to_owned()).collect();
    if values.iter().any(String::is_empty) || first_repeat(values.iter()).is_some() {
        return Err(refuse("has an empty or repeated value"));
    }
    Ok((normal_key(key), values))
}

fn first_repeat<'a>(mut items: impl Iterator<Item = &'a String>) -> Option<&'a String> {
    let mut seen = std::collections::HashSet::new();
    items.find(|&item| !seen.insert(item))
}
