//! Good files, damaged at random, give an error or a result, and never a panic.

mod targets;

use std::path::Path;
use std::sync::mpsc::channel;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::TestRunner;
use tickwright::scenarios::multirate;
use tickwright::space::Fan;
use tickwright::{Batch, SimPlugin, ms};

use self::targets::*;
use crate::cli::{command, stdout};
use crate::support::{assert_error, cases};

const TOKENS: [&[u8]; 12] = [
    b"",
    b"\0",
    b"\x01",
    b"\x7f",
    b"\n",
    b"-",
    b"0",
    b"1e308",
    b".nan",
    b"18446744073709551615",
    "é".as_bytes(),
    b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
];

fn fuzz(target: fn(&[u8], &Path) -> bool, sample: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    assert!(target(sample, folder.path()), "the sample itself is refused");
    let token =
        prop_oneof![select(&TOKENS).prop_map(Vec::from), any::<u8>().prop_map(|it| vec![it])];
    let edits = prop::collection::vec((any::<Index>(), token, prop::bool::weighted(0.8)), 1..4);
    let outcome = TestRunner::new(cases(300)).run(&edits, |edits| {
        let mut bytes = sample.to_vec();
        for (at, token, keeps_length) in edits {
            let at = at.index(bytes.len());
            let replaced = if keeps_length { token.len() } else { 1 };
            bytes.splice(at..bytes.len().min(at + replaced), token);
        }
        target(&bytes, folder.path());
        Ok(())
    });
    outcome.unwrap();
}

fn recorded(line: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    stdout(command(line).arg("file").current_dir(&folder));
    std::fs::read(folder.path().join("file")).unwrap()
}

#[test]
fn damaged_maps_and_path_problems() {
    fuzz(moving_ai_map, MAP.as_bytes());
    fuzz(path_problems, ROWS.as_bytes());
    fuzz(ros_description, YAML.as_bytes());
    fuzz(ros_image, IMAGE.as_bytes());
}

#[test]
fn damaged_journals() {
    fuzz(journal, &recorded("run cartpole --for 20ms --every 10ms --record"));
}

#[test]
fn damaged_snapshots() {
    for line in [
        "cartpole --set latency=25ms --for 45ms",
        "timers --set agents=3 --for 45ms",
        "phold --set agents=2 sites=2 --for 45ms",
        "wolfsheep --set side=3 sheep=2 wolves=1 max_animals=100 --for 1990ms",
    ] {
        fuzz(snapshot, &recorded(&format!("run {line} --save")));
    }
}

#[test]
fn an_image_whose_times_cannot_be_is_refused() {
    let model = multirate::SCENARIO.model(["periods=7ms"]).unwrap();
    let mut simulation = model.build(SimPlugin::default()).unwrap();
    simulation.run_for(ms(30)).unwrap();
    let whole = simulation.image().unwrap().unwrap();
    let with = |old: u64, new: u64| {
        let [old, new] = [old, new].map(|it| postcard::to_stdvec(&(it * 1_000_000)).unwrap());
        let at = whole.windows(old.len()).position(|bytes| bytes == old).unwrap();
        image(&[&whole[..at], &new, &whole[at + old.len()..]].concat(), &model)
    };
    assert!(with(30, 31).is_ok());
    assert_error(with(30, 40), &["contradict"]);
    assert_error(with(30, 20), &["contradict"]);
    assert_error(with(7, 0), &["cannot be decoded"]);
}

#[test]
fn damaged_batches() {
    let ((to_first, at_first), (to_second, at_second)) = (channel(), channel());
    let first = move |own: &Batch| to_second.send(own.clone()).ok().and(at_first.recv().ok());
    let first = std::thread::spawn(|| Peer(0, first).run());
    let mut sent = Vec::new();
    let second = |own: &Batch| {
        sent.push(own.clone());
        to_first.send(own.clone()).ok().and(at_second.recv().ok())
    };
    assert!(Peer(1, second).run() && first.join().unwrap());
    fuzz(batches, &postcard::to_stdvec(&sent).unwrap());
}

#[test]
fn a_stored_fan_cannot_ask_for_all_the_memory() {
    let fan =
        |beams: u64| postcard::from_bytes::<Fan>(&postcard::to_stdvec(&(beams, 1.0)).unwrap());
    assert_eq!(fan(5), Ok(Fan::new(5, 1.0)));
    assert!(fan(1 << 40).is_err());
}
