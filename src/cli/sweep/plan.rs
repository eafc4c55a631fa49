//! Which runs a sweep has, and which of them a file already holds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tickwright_record::{Row, Sheet, write_whole};

use super::identity::{Identity, SCENARIO};
use super::{ERROR, cell, spelled};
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
    /// The files that the runs read.
    pub sources: BTreeSet<PathBuf>,
    identity: Identity,
    /// The latest combination's model, so that its seeds share what it has loaded.
    latest: Mutex<Option<(usize, Model)>>,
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
        let (identity, sources, latest) = Default::default();
        let seeds = seeds as usize;
        let mut plan = Self { chosen, varied, seeds, runs, sources, identity, latest };
        for index in (0..runs).step_by(seeds).rev() {
            let model = plan.model(index)?;
            plan.identity.add(plan.settings(index), &model);
            plan.sources.extend(model.sources().iter().cloned());
        }
        Ok(plan)
    }

    /// The scenario, and what else all the runs share.
    pub fn common_settings(&self) -> (String, BTreeMap<String, String>) {
        let mut fixed = self.identity.common.clone();
        let (first, last) = (self.label(0).1, self.label(self.seeds - 1).1);
        let seeds = if first == last { first.to_string() } else { format!("{first} to {last}") };
        fixed.insert("seeds".to_owned(), seeds);
        (fixed.remove(SCENARIO).unwrap_or_default(), fixed)
    }

    /// What a server calls it: the same whenever it is taken up again for this file.
    #[cfg(feature = "nats")]
    pub fn name(&self, path: &Path) -> String {
        let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
        let hash = super::identity::hash(&(&self.identity.common, path.to_string_lossy()));
        format!("sweep-{hash:016x}")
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
        let (mut rows, beside) = (vec![None; self.runs], Identity::path_beside(path));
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
                let label = self.label_of(&row, path)?;
                let index = indices.get(&label).ok_or_else(|| {
                    foreign(format!("it has a row for {}", spelled(&label)))
                        .help("keep the earlier values and seeds in this one, or name another file")
                })?;
                rows[*index] = Some(row);
            }
        }
        write_whole(&beside, &serde_json::to_vec_pretty(&self.identity).expect("plain data"))?;
        Ok(rows)
    }

    fn label_of(&self, row: &Row, path: &Path) -> Result<Row, BadInput> {
        let needed = |column: &str| {
            let cause = || format!("a row of {} has no `{column}`", path.display());
            let help = "save it with commas between the cells, and the sweep's own column names";
            let value = cell(row, column).ok_or_else(|| BadInput::new(cause()).help(help))?;
            Ok((column.to_owned(), value.to_owned()))
        };
        let label = self.keys().chain(["seed"]).map(needed).collect::<Result<_, BadInput>>()?;
        needed(if cell(row, ERROR).is_some() { ERROR } else { "digest" }).map(|_| label)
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
