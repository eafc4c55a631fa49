//! Each takes any bytes through one of our readers, and on through what would use them. None may
//! panic. They also suit a coverage-guided fuzzer.

use std::path::Path;

use tickwright::agents::Roadmap;
use tickwright::environments::{load_map, load_path_problems};
use tickwright::prelude::*;
use tickwright::record::Recording;
use tickwright::scenario::Failure;
use tickwright::scenarios::{built_in, phold};
use tickwright::space::{Fan, Scene};
use tickwright::{Batch, Peers};
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub const MAP: &str = "type octile\nheight 3\nwidth 4\nmap\n....\n.@T.\n....\n";
pub const ROWS: &str =
    "version 1\n0\ta.map\t4\t3\t0\t0\t3\t2\t5\n1\ta b.map\t4\t3\t3\t0\t0\t2\t0\n";
pub const YAML: &str = "image: a.pgm\nresolution: 0.5\norigin: [1.0, -2.0, 0.3]\nnegate: 0\n\
                        occupied_thresh: 0.65\nfree_thresh: 0.196\nmode: scale\n";
pub const IMAGE: &str = "P2\n3 2\n255\n255 0 205\n254 128 255\n";

fn written(folder: &Path, name: &str, bytes: &[u8]) -> std::path::PathBuf {
    let path = folder.join(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// Each returns whether the bytes were accepted.
fn use_map(path: &Path) -> bool {
    let Ok(grid) = load_map(path, 1.0) else { return false };
    // A large map is not wrong, only slow.
    if grid.size().max_element() < 20.0 && grid.values().len() < 1000 {
        let (from, map) = (grid.origin().then(Pose::new(0.1, 0.1, 0.0)), Map::new(grid));
        assert_eq!(Scene::new(&map, []).cast(from, &Fan::all_round(8), 5.0, None).len(), 8);
        Roadmap::new(&map, 0.2);
    }
    true
}

pub fn moving_ai_map(bytes: &[u8], folder: &Path) -> bool {
    use_map(&written(folder, "a.map", bytes))
}

pub fn path_problems(bytes: &[u8], folder: &Path) -> bool {
    let grid = load_map(written(folder, "b.map", MAP.as_bytes()), 1.0).unwrap();
    let Ok(problems) = load_path_problems(written(folder, "a.scen", bytes), &grid) else {
        return false;
    };
    assert!(problems.iter().all(|it| !grid[it.start].is_wall() && !grid[it.goal].is_wall()));
    true
}

pub fn ros_description(bytes: &[u8], folder: &Path) -> bool {
    written(folder, "a.pgm", IMAGE.as_bytes());
    use_map(&written(folder, "a.yaml", bytes))
}

pub fn ros_image(bytes: &[u8], folder: &Path) -> bool {
    written(folder, "a.pgm", bytes);
    use_map(&written(folder, "a.yaml", YAML.as_bytes()))
}

/// Puts a journal's or a snapshot's checksums right, so that damage gets past them.
fn resealed(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    let (mut checksum, mut at) = (xxh3_64_with_seed(&bytes[..bytes.len().min(12)], 0), 12_usize);
    let mut length = None;
    while let Some(end) = at.checked_add(length.unwrap_or(8))
        && end.saturating_add(8) <= bytes.len()
    {
        checksum = xxh3_64_with_seed(&bytes[at..end], checksum);
        bytes[end..end + 8].copy_from_slice(&checksum.to_le_bytes());
        let stated = || u64::from_le_bytes(bytes[at..end].try_into().unwrap()) as usize;
        (length, at) = (length.is_none().then(stated), end + 8);
    }
    bytes
}

/// Other parameters could ask for a model that is not wrong, only large.
fn small_model(recording: &Recording) -> Option<Model> {
    let is_small = |text: &String| !text.parse().is_ok_and(|number: f64| number > 100.0);
    let model = Scenario::recall(&built_in(), &recording.setup).ok();
    model.filter(|model| model.setup().settings.values().all(is_small))
}

fn plugin() -> SimPlugin {
    SimPlugin::default().threads(1).max_agents(1000).max_messages(1000).max_runs(1000).tick(us(100))
}

pub fn journal(bytes: &[u8], folder: &Path) -> bool {
    let journal = Recording::read_journal(&written(folder, "a.journal", &resealed(bytes)));
    let Ok(journal) = journal else { return false };
    let run = small_model(&journal).and_then(|it| Run::following(&it, plugin(), &journal).ok());
    run.is_some_and(|mut run| run.run_for(ms(20)).is_ok())
}

pub fn snapshot(bytes: &[u8], folder: &Path) -> bool {
    let snapshot = Recording::read_snapshot(&written(folder, "a.snapshot", &resealed(bytes)));
    let Ok(snapshot) = snapshot else { return false };
    small_model(&snapshot).zip(snapshot.image).is_some_and(|(model, it)| image(&it, &model).is_ok())
}

pub fn image(bytes: &[u8], model: &Model) -> Result<Stopped, Failure> {
    let mut simulation = model.build(plugin())?;
    simulation.restore(bytes)?;
    Ok(simulation.run_for(ms(20))?)
}

/// Trades batches with one other node.
pub struct Peer<F>(pub u16, pub F);

impl<F: FnMut(&Batch) -> Option<Batch>> Peers for Peer<F> {
    fn exchange(&mut self, own: &Batch) -> Result<Vec<Batch>, SimError> {
        let mut both = vec![self.1(own).ok_or_else(|| SimError::setup("it is silent"))?];
        both.insert(self.0.into(), own.clone());
        Ok(both)
    }

    fn wants_break(&self) -> bool {
        false
    }
}

impl<F: FnMut(&Batch) -> Option<Batch>> Peer<F> {
    pub fn run(mut self) -> bool {
        let model = phold::SCENARIO.model(["agents=4", "sites=2"]).unwrap();
        let mut node = model.build(plugin().node(self.0, 2)).unwrap();
        node.run_with_peers(&mut self, ms(8).into()).is_ok()
            && node.summary_with_peers(&mut self).is_ok()
    }
}

/// The bytes are all of the second node's batches.
pub fn batches(bytes: &[u8], _: &Path) -> bool {
    let mut batches = postcard::from_bytes::<Vec<Batch>>(bytes).unwrap_or_default().into_iter();
    Peer(0, |_: &Batch| batches.next()).run()
}
