use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use tickwright::prelude::*;
use tickwright::record::{MailLog, Recording};

use crate::cli::{assert_exit, command, result};
use crate::support::*;

fn rows(path: &Path, query: &str) -> Vec<String> {
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let mut statement = database.prepare(query).unwrap();
    let columns = statement.column_count();
    let cell = |row: &rusqlite::Row, column| match row.get_unwrap(column) {
        rusqlite::types::Value::Text(text) => text,
        rusqlite::types::Value::Integer(number) => number.to_string(),
        _ => "-".to_owned(),
    };
    let line = |row: &rusqlite::Row| {
        Ok((0..columns).map(|it| cell(row, it)).collect::<Vec<_>>().join(" | "))
    };
    statement.query_map([], line).unwrap().map(Result::unwrap).collect()
}

/// Logs a run in which mail meets every fate.
fn log_every_fate(path: &Path) {
    const NEWS: Topic = Topic::new("news");
    let (log, mut app) = (MailLog::default(), sim());
    app.add_watcher(log.watcher()).add_job(return_pings.on_mail::<Ping>());
    app.add_link(Link::new("air").latency(ns(3)).carries_all())
        .add_link(Link::new("cut").loss(1.0));
    let catcher = app.spawn_agent((Catcher, AgentName::new("Robert'); DROP TABLE mail;--")));
    app.subscribe(catcher, NEWS);
    let asker = app.spawn_agent(Script::new(async move |me| {
        me.ask::<Pong>(catcher, Ping(1)).timeout(ns(9)).await.unwrap();
        me.ask::<Pong>(NEWS, Ping(2)).timeout(ns(4)).await.unwrap_err();
        me.send(me.id(), Ping(3));
        me.post(|outbox| _ = outbox.send(catcher, Ping(4)).over(LinkId::named("cut")));
    }));
    let late = move |mut outbox: Outbox<Ping>| _ = outbox.send(catcher, Ping(5));
    app.add_job(late.every(ns(20)).named("late"));
    let log = log.open(path).unwrap();
    app.run_for(ns(20)).unwrap();
    app.despawn_agent(asker);
    log.close([&mut app]).unwrap();
}

#[test]
fn the_log_has_every_fate_and_so_has_a_stored_file_of_version_1() {
    let folder = tempfile::tempdir().unwrap();
    let (fresh, stored) = (folder.path().join("fresh.sqlite"), folder.path().join("stored.sqlite"));
    log_every_fate(&fresh);
    std::fs::copy("tests/fixtures/mail-v1.sqlite", &stored).unwrap();
    for path in [&fresh, &stored] {
        let expected = [
            "0:1/1 | 0:1 | 0:0 | Ping | 0 | 3 | - | delivered | 1 | -",
            "0:0/1 | 0:0 | 0:1 | Pong | 3 | 6 | 0:1/1 | delivered | 1 | -",
            "0:1/2 | 0:1 | 0:0 | Ping | 6 | 9 | - | delivered | 2 | news",
            "0:1/4 | 0:1 | 0:0 | Ping | 10 | 10 | - | lost | 4 | -",
            "0:0/2 | 0:0 | 0:1 | Pong | 9 | 12 | 0:1/2 | late | 2 | -",
            "0:1/3 | 0:1 | 0:1 | Ping | 10 | 13 | - | undeliverable | 3 | -",
            "0:job:late/1 | 0:job:late | 0:0 | Ping | 20 | 23 | - | in flight | 5 | -",
        ];
        assert_eq!(rows(path, "SELECT * FROM mail"), expected);
        let agents = ["0:0 | Robert'); DROP TABLE mail;-- | 0 | -", "0:1 | - | 0 | 20"];
        assert_eq!(rows(path, "SELECT * FROM agents"), agents);
        assert_eq!(rows(path, "PRAGMA user_version"), ["1"]);
    }
}

#[test]
fn the_log_of_a_newer_release_is_not_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mail.sqlite");
    log_every_fate(&path);
    rusqlite::Connection::open(&path).unwrap().pragma_update(None, "user_version", 2).unwrap();
    assert_error(MailLog::default().open(&path).map(drop), &["version 2"]);
}

#[test]
fn the_documented_query_finds_a_requests_reply() {
    let manual = include_str!("../../docs/mail.md");
    let query = manual.split("```sql").nth(1).and_then(|rest| rest.split("```").next()).unwrap();
    let folder = tempfile::tempdir().unwrap();
    log_every_fate(&folder.path().join("mail.sqlite"));
    assert_eq!(rows(&folder.path().join("mail.sqlite"), query), ["1 | 1 | delivered | 6"]);
}

#[test]
fn the_log_can_be_read_while_the_run_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("live.sqlite");
    let (log, mut app) = (MailLog::default(), sim());
    log_pings(app.add_watcher(log.watcher()));
    app.send(Address::EVERYONE, Ping(1));
    let log = log.open(&path).unwrap();
    app.add_job(
        (move || eventually(|| rows(&path, "SELECT body FROM mail") == ["1"])).every(ms(1)),
    );
    assert_eq!(app.run_for(ms(1)), Ok(Stopped::AtEnd));
    log.close([&mut app]).unwrap();
}

#[test]
fn db_logs_all_sites_replaces_only_its_own_kind_and_changes_no_result() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mail.sqlite");
    let line = "run phold --set sites=2 --for 300ms";
    let plain = result(&mut command(line));
    for _ in 0..2 {
        assert_eq!(result(command(line).arg("--db").arg(&path))["digest"], plain["digest"]);
    }
    assert_exit(command("run multirate --set periods=1e10Hz --db").arg(&path), 2, &["tick"]);
    let fates = [format!("delivered | {}", plain["counts"]["messages"]), "in flight | 4000".into()];
    assert_eq!(rows(&path, "SELECT fate, count(DISTINCT id) FROM mail GROUP BY fate"), fates);

    let (notes, other) = (folder.path().join("notes.txt"), folder.path().join("other.sqlite"));
    std::fs::write(&notes, "do not lose me").unwrap();
    Connection::open(&other).unwrap().execute_batch("CREATE TABLE mail (mine)").unwrap();
    for path in [&notes, &other, &folder.path().join("no/such/folder")] {
        let before = std::fs::read(path).ok();
        assert_exit(command(line).arg("--db").arg(path), 2, &["cannot write the mail log"]);
        assert_eq!(std::fs::read(path).ok(), before);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_closes_the_log_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mail.sqlite");
    let result = crate::cli::interrupted(command("run beachball --for 1year --db").arg(&path));
    assert_eq!(rows(&path, "SELECT count(*) FROM mail"), [result["mail"]["sent"].to_string()]);
}

#[test]
fn a_resumed_run_logs_the_same_whether_it_is_restored_or_replayed() {
    let folder = tempfile::tempdir().unwrap();
    let (snapshot, log) = (folder.path().join("a.snapshot"), folder.path().join("a.sqlite"));
    result(command("run beachball --set pairs=1 --for 10ms --save").arg(&snapshot));
    let whole = Recording::read_snapshot(&snapshot).unwrap();
    for image in [whole.image.clone(), None, Some(vec![0; 9])] {
        Recording { image, ..whole.clone() }.write_snapshot(&snapshot).unwrap();
        let resumed = command("resume --for 3ms --db").args([&log, &snapshot]).output().unwrap();
        assert!(resumed.status.success());
        assert_eq!(rows(&log, "SELECT min(due_ns), count(*) FROM mail"), ["11000000 | 4"]);
        assert_eq!(rows(&log, "SELECT id FROM agents"), ["0:0", "0:1"]);
    }
}
