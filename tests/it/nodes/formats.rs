//! The stored forms of batches and checkpoints.
//!
//! The fixture is the log of [`RUN`] with `--checkpoint-every 0s`, killed after a grant of 10 ms.

use proptest::prelude::*;
use rusqlite::{Connection, params};
use tempfile::TempDir;
use tickwright::cluster::{Cluster, Via};
use tickwright::prelude::*;
use tickwright::scenarios::beachball;

use super::rig::*;
use crate::support::*;

const RUN: &str = "run beachball --set sites=2 pairs=2 --for 20ms --nodes 2 --conducted --run old";

/// A copy of the fixture, which this release may join, with the rest of the run granted.
fn fixture() -> (TempDir, Connection, Via) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log.sqlite");
    std::fs::copy("tests/fixtures/nodes-v1.sqlite", &path).unwrap();
    let file = Connection::open(path).unwrap();
    let upgrade = r#"UPDATE notes SET bytes = json_set(CAST(bytes AS TEXT), '$.setup."the version"', ?)
                     WHERE name = 'setup'"#;
    file.execute(upgrade, [env!("CARGO_PKG_VERSION")]).unwrap();
    let via: Via = sqlite_in(folder.path()).parse().unwrap();
    via.open("old").unwrap().grant(br#"{"until_ns": 20000000}"#).unwrap();
    (folder, file, via)
}

fn go_on(via: Via) -> Result<(), String> {
    let model = beachball::SCENARIO.model(["sites=2", "pairs=2"]).unwrap().lasting(ms(20));
    // With a spy, one node learns at once that the other has failed.
    let cluster = Cluster::new(spied_on(&via, |_, _| Ok(())), "old", 2).conducted();
    run_on(&model, &cluster).map(drop).map_err(|failure| failure.to_string())
}

#[test]
fn a_log_of_version_1_goes_on() {
    let (folder, ..) = fixture();
    let mut nodes = Process::start(&format!("{RUN} --json --via {}", sqlite_in(folder.path())));
    assert_eq!(nodes.result(), plain_result("beachball --set sites=2 pairs=2", 20));
    assert!(
        !nodes.messages().contains("rejoins at 0ns") && nodes.messages().contains("rejoins at")
    );
}

/// Changes the nth of the batches that the nodes will read, or of their checkpoints.
fn tamper(file: &Connection, is_batch: bool, nth: usize, change: impl FnOnce(&mut Vec<u8>, u64)) {
    let (table, rows) = match is_batch {
        true => ("batches", "window * 65536 + node FROM batches"),
        false => ("notes", "0 + substr(name, 12) FROM notes WHERE name LIKE 'checkpoint-%'"),
    };
    let mut select = file.prepare(&format!("SELECT rowid, bytes, {rows}")).unwrap();
    let rows = select.query_map([], |row| row.try_into()).unwrap();
    let rows: Vec<(i64, Vec<u8>, i64)> = rows.map(Result::unwrap).collect();
    let (row, mut bytes, place) = rows[nth % rows.len()].clone();
    change(&mut bytes, place as u64);
    file.execute(&format!("UPDATE {table} SET bytes = ? WHERE rowid = ?"), params![bytes, row])
        .unwrap();
}

fn reseal(bytes: &mut Vec<u8>, place: u64) {
    bytes.truncate(bytes.len() - 8);
    bytes.extend(xxhash_rust::xxh3::xxh3_64_with_seed(bytes, place).to_le_bytes());
}

#[test]
fn a_later_format_is_named() {
    for is_batch in [true, false] {
        let (_folder, file, via) = fixture();
        tamper(&file, is_batch, 0, |bytes, place| {
            bytes[4] = 2;
            reseal(bytes, place);
        });
        assert_error(go_on(via), &["has format 2", "the release that wrote it"]);
    }
}

proptest! {
    #![proptest_config(cases(48))]

    #[test]
    fn a_changed_or_truncated_frame_is_refused(is_batch: bool, nth: usize, at: usize, flip: u8, is_cut: bool) {
        let (_folder, file, via) = fixture();
        tamper(&file, is_batch, nth, |bytes, _| {
            let at = at % bytes.len();
            if is_cut { bytes.truncate(at) } else { bytes[at] ^= flip.max(1) }
        });
        assert_error(go_on(via), &["is damaged"]);
    }

    /// Past the checksum: the payload ends early, with what would be a huge length.
    #[test]
    fn a_frame_that_promises_more_than_it_holds_is_refused(is_batch: bool, nth: usize, at: usize) {
        let (_folder, file, via) = fixture();
        tamper(&file, is_batch, nth, |bytes, place| {
            bytes.truncate(8 + at % (bytes.len() - 32));
            bytes.extend([0xff; 7].into_iter().chain([0x7f]).chain([0; 8]));
            reseal(bytes, place);
        });
        assert_error(go_on(via), &["is damaged"]);
    }
}
