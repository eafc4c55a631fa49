//! What every log must do.

use std::process::Command;

use tickwright::cluster::{Log, Via};
use tickwright::prelude::*;

use super::rig::*;

const NOW: Duration = Duration::ZERO;
const SOON: Duration = secs(30);

fn handles<const N: usize>(place: &str) -> [Box<dyn Log>; N] {
    let via = if place == "memory" { Via::memory() } else { place.parse().unwrap() };
    let mut handles = std::array::from_fn(|_| via.open("run").unwrap());
    assert_eq!(handles[N - 1].get("setup"), Ok(None));
    assert_eq!(handles[0].create(b"first"), Ok(b"first".to_vec()));
    handles
}

fn found(bytes: &[u8]) -> Result<Option<Vec<u8>>, SimError> {
    Ok(Some(bytes.to_vec()))
}

fn bytes(length: usize, salt: u8) -> Vec<u8> {
    (0..length).map(|index| (index % 251) as u8 ^ salt).collect()
}

fn the_first_to_write_stands(place: &str) {
    let [mut one, mut other, mut late] = handles(place);
    assert_eq!(other.create(b"second"), Ok(b"first".to_vec()));
    assert_eq!(other.read(1, 0, NOW), Ok(None));
    for batch in [b"this", b"this", b"that"] {
        one.append(1, 0, batch).unwrap();
        other.append(1, 0, b"else").unwrap();
    }
    other.append(0, 0, b"").unwrap();
    for log in [&mut one, &mut other, &mut late] {
        let batches = [1, 0, 1, 2].map(|node| log.read(node, 0, NOW));
        assert_eq!(batches, [found(b"this"), found(b""), found(b"this"), Ok(None)]);
        assert_eq!(log.read(1, 1, ms(5)), Ok(None));
    }
}

fn nodes_that_write_at_once_each_read_every_batch(place: &str) {
    let batch = |node: u16, window: u64| bytes(window as usize * 37 % 5000, node as u8);
    std::thread::scope(|scope| {
        for (node, mut log) in (0..).zip(handles::<3>(place)) {
            scope.spawn(move || {
                for window in 0..150 {
                    log.append(node, window, &batch(node, window)).unwrap();
                    for other in 0..3 {
                        assert_eq!(log.read(other, window, SOON), found(&batch(other, window)));
                    }
                }
            });
        }
    });
}

fn a_note_is_replaced_whole_whatever_its_size(place: &str) {
    let [mut writer, mut reader] = handles(place);
    assert_eq!(reader.get("note"), Ok(None));
    for (salt, length) in (0..).zip([10, 50_000, 9000, 20_000, 0, 30_000]) {
        writer.put("note", &bytes(length, salt)).unwrap();
        assert!(reader.get("note") == found(&bytes(length, salt)), "{length}");
    }
}

fn grants_come_in_order_and_trimming_keeps_what_is_ahead(place: &str) {
    let [mut writer, mut trimmer, mut late] = handles(place);
    trimmer.trim(0).unwrap();
    for step in 0..4 {
        writer.grant(&[step]).unwrap();
        (0..2).for_each(|node| writer.append(node, step.into(), &bytes(5000, step)).unwrap());
    }
    assert_eq!([NOW; 3].map(|wait| trimmer.next_grant(wait)), [0, 1, 2].map(|it| found(&[it])));
    trimmer.read(1, 2, NOW).unwrap();
    trimmer.trim(2).unwrap();

    let grants: Vec<_> = std::iter::from_fn(|| late.next_grant(NOW).unwrap()).flatten().collect();
    assert!([0, 1, 2, 3].ends_with(&grants) && grants.len() >= 2, "{grants:?}");
    let is_kept = [0, 1, 2, 3].map(|window| late.read(0, window, NOW).unwrap().is_some());
    assert_eq!(is_kept, [false, false, true, true]);
}

fn runs_are_apart_and_deleting_frees_a_name(place: &str) {
    let via = if place == "memory" { Via::memory() } else { place.parse().unwrap() };
    let contents = |run| {
        let mut log = via.open(run).unwrap();
        let setup = log.create(b"new").unwrap();
        (setup, [log.read(0, 0, NOW), log.next_grant(NOW), log.get("note")])
    };
    for run in ["a", "b"] {
        let (mut log, name) = (via.open(run).unwrap(), run.as_bytes());
        log.create(name).unwrap();
        log.append(0, 0, name).and(log.grant(name)).and(log.put("note", name)).unwrap();
    }
    via.open("a").unwrap().delete().unwrap();
    assert_eq!(contents("a"), (b"new".to_vec(), [Ok(None), Ok(None), Ok(None)]));
    assert_eq!(contents("b"), (b"b".to_vec(), [found(b"b"), found(b"b"), found(b"b")]));
}

macro_rules! over_every_log {
    ($($test:ident),*) => {
        over_shared_logs!($($test),*);
        mod memory {
            $(#[test]
            fn $test() {
                super::$test("memory");
            })*
        }
    };
}

over_every_log!(
    the_first_to_write_stands,
    nodes_that_write_at_once_each_read_every_batch,
    a_note_is_replaced_whole_whatever_its_size,
    grants_come_in_order_and_trimming_keeps_what_is_ahead,
    runs_are_apart_and_deleting_frees_a_name
);

#[test]
fn a_batch_can_be_several_times_the_default_payload_limit() {
    let Some(server) = Server::start("") else { return };
    let [mut writer, mut reader] = handles(&server.url());
    writer.append(0, 0, &bytes(5 << 20, 1)).unwrap();
    assert!(reader.read(0, 0, SOON) == found(&bytes(5 << 20, 1)));
}

#[test]
fn a_batch_that_a_server_acknowledged_and_then_lost_is_sent_again() {
    let Some(mut server) = Server::start("") else { return };
    let [mut one, mut other] = handles(&server.url());
    one.append(0, 0, b"kept").unwrap();
    let (store, synced) = (server.store(), server.store().with_extension("synced"));
    assert!(Command::new("cp").arg("-r").args([&store, &synced]).status().unwrap().success());
    one.append(0, 1, b"lost").unwrap();
    assert_eq!(one.read(0, 1, SOON), found(b"lost"));

    server.kill();
    std::fs::remove_dir_all(&store).and_then(|()| std::fs::rename(synced, store)).unwrap();
    server.restart();
    // This takes the sequence number of the lost one, which the first handle is past.
    other.append(1, 1, b"other").unwrap();
    assert_eq!(one.read(1, 1, SOON), found(b"other"));
    assert_eq!(other.read(0, 1, SOON), found(b"lost"));
}
