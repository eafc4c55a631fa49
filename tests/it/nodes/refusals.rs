//! Runs that cannot go on end with an error, and never hang.

use tickwright::cluster::{Cluster, Via};
use tickwright::prelude::*;

use super::rig::*;
use crate::support::*;

fn n3_a_node_that_never_comes_back_is_named(via: &str) {
    let run = format!("--via {via} --run gone");
    let line = format!("run phold --set sites=2 agents=8 --for 24h --nodes 2 {run} --conducted");
    let start = |options: &str| Process::start(&format!("{line} {options}"));
    let (mut first, mut second) = (start("--node 0"), start("--node 1"));
    Process::start(&format!("conduct {run} --until 20ms")).ends(0, &[]);
    first.kill();
    second.kill();

    let mut first = start("--node 0 --timeout 2s");
    let mut conductor = Process::start(&format!("conduct {run} --until 1s --timeout 2s"));
    first.ends(1, &["node 1 has been silent for 2s", "help:"]);
    conductor.ends(1, &["has been silent"]);
    Process::start(&format!("delete {run}")).ends(2, &["has not finished", "--force"]);
    Process::start(&format!("delete {run} --force")).ends(0, &[]);
}

fn n3_a_run_refuses_another_set_up_until_it_is_deleted(via: &str) {
    let line =
        format!("run phold --set sites=2 agents=8 --for 5ms --json --via {via} --run a --nodes 2");
    let result = Process::start(&line).result();
    for (from, to, fault) in [
        ("--json", "--seed 3", "the seed is `3` here, and `0` there"),
        ("agents=8", "agents=9", "the parameter `agents` is `9` here"),
        ("5ms", "6ms", "the duration is `6ms` here"),
        ("phold --set sites=2 agents=8", "beachball --set sites=2", "the scenario"),
        ("--json", "--conducted", "being conducted"),
    ] {
        let mut other = Process::start(&format!("{} --node 1", line.replace(from, to)));
        other.ends(2, &["node 1 cannot join run `a`", fault]);
    }
    Process::start(&line.replace("nodes 2", "nodes 1")).ends(2, &["the number of nodes"]);
    // One node alone can tell a finished run's result again.
    assert_eq!(Process::start(&format!("{line} --node 1")).result(), result);

    let delete = format!("delete --via {via} --run a");
    Process::start(&delete).ends(0, &[]);
    Process::start(&delete).ends(2, &["there is no run `a`"]);
    assert_ne!(Process::start(&format!("{line} --seed 3")).result()["digest"], result["digest"]);
}

/// Each node is started alone, so it can learn of the other's error only from the log.
fn n3_mail_that_is_too_quick_is_named_on_every_node(via: &str) {
    let hasty = |mut outbox: Outbox<Ping>| _ = outbox.send(AgentId::new(SiteId(0), 0), Ping(0));
    let model = Model::new(secs(1), move |app| {
        let period = if app.site().0 == 1 { ms(7) } else { secs(2) };
        Ok(_ = app.add_job(hasty.every(period)))
    });
    let (model, cluster) = (model.sites(2, ms(5)), Cluster::new(via.parse().unwrap(), "hasty", 2));
    let plain = model.run(SimPlugin::default()).unwrap_err().to_string();
    assert!(plain.contains("at 7ms, site 1: `Ping`"), "{plain}");
    std::thread::scope(|scope| {
        for node in 0..2 {
            let (model, cluster, plain) = (&model, cluster.clone().only(node), &plain);
            scope.spawn(move || assert_error(run_on(model, &cluster), &[plain]));
        }
    });
}

over_shared_logs!(
    n3_a_node_that_never_comes_back_is_named,
    n3_a_run_refuses_another_set_up_until_it_is_deleted,
    n3_mail_that_is_too_quick_is_named_on_every_node
);

#[test]
fn nodes_agree_on_what_a_file_holds_and_not_on_where_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let run = |name: &str, corner: &str| {
        let rows = format!("{corner}{}\n{}", ".".repeat(11), "............\n".repeat(11));
        let map = folder.path().join(name);
        std::fs::write(&map, format!("type octile\nheight 12\nwidth 12\nmap\n{rows}")).unwrap();
        let (map, via) = (map.display(), sqlite_in(folder.path()));
        Process::start(&format!(
            "run warehouse --set robots=1 map={map} --for 1ms --via {via} --run a"
        ))
    };
    run("here.map", ".").ends(0, &[]);
    run("there.map", ".").ends(0, &[]);
    run("here.map", "@").ends(2, &["cannot join", "`map`"]);
}

#[test]
fn a_thread_that_fails_to_build_or_to_log_holds_up_no_other() {
    let model = phold("sites=3 agents=9", ms(20));
    let unbuilt = model.clone().then(|app| match app.site().0 {
        2 => Err(BadInput::new("no room")),
        _ => Ok(()),
    });
    assert_error(run_on(&unbuilt, &Cluster::threads(3)), &["no room"]);
    let full = |node, window| match (node, window) {
        (2, 5) => Err(SimError::setup("the disk is full")),
        _ => Ok(()),
    };
    let cluster = Cluster::new(spied_on(&Via::memory(), full), "run", 3);
    assert_error(run_on(&model, &cluster), &["the disk is full"]);

    let mut alone = model.build(SimPlugin::default().node(1, 3)).unwrap();
    assert_error(alone.run_for(ms(1)), &["cannot run alone"]);
    let mut nodes = model.start_on(&Cluster::threads(3), SimPlugin::default()).unwrap();
    nodes.control().send(AgentId::new(SiteId(0), 0), Ping(0)).unwrap();
    assert_error(nodes.run(), &["cannot take input"]);
}

#[test]
fn wrong_options_are_refused_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let (via, path) = (sqlite_in(folder.path()), folder.path().display());
    let foreign = folder.path().join("foreign");
    rusqlite::Connection::open(&foreign).unwrap().execute("CREATE TABLE mine (a)", []).unwrap();
    let contents = std::fs::read(&foreign).unwrap();
    for (options, part) in [
        ("--nodes 3".to_owned(), "3 nodes need a site each"),
        ("--nodes 0".to_owned(), "--nodes"),
        ("--nodes 2 --node 1".to_owned(), "--via"),
        ("--conducted".to_owned(), "--via"),
        (format!("--via {via}"), "--run"),
        (format!("--via {via} --run a.b"), "cannot be named"),
        (format!("--via {via} --run a --nodes 2 --node 2"), "no node 2"),
        (format!("--via {via} --run a --timeout 5ms"), "from a second"),
        (format!("--via {via} --run a --save {path}/s"), "`--save` needs the whole run"),
        (format!("--nodes 2 --csv {path}/c"), "`--csv` needs"),
        (format!("--nodes 2 --report {path}/h"), "`--report` needs"),
        (format!("--nodes 2 --db {path}/d"), "`--db` needs"),
        (format!("--nodes 2 --record {path}/r"), "`--record` needs"),
        ("--via http://127.0.0.1 --run a".to_owned(), "sqlite:PATH"),
        ("--via nats:// --run a".to_owned(), "malformed"),
        (format!("--via sqlite:{path}/no/log --run a"), "a folder"),
        (format!("--via sqlite:{path}/foreign --run a"), "another kind"),
    ] {
        Process::start(&format!("run phold --set sites=2 agents=8 {options}")).ends(2, &[part]);
    }
    Process::start(&format!("conduct --via {via} --run a --until 1s --timeout 1s"))
        .ends(2, &["no run"]);
    Process::start(&format!("sweep phold --out {path}/o --via {via}")).ends(2, &["NATS server"]);
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(std::fs::read(&foreign).unwrap(), contents);
}

#[test]
fn a_sqlite_path_with_the_slashes_of_a_url_is_still_relative() {
    let folder = tempfile::tempdir().unwrap();
    let line = "run phold --for 1ms --via sqlite://log.sqlite --run a";
    Process::of(crate::cli::command(line).current_dir(&folder)).ends(0, &[]);
    assert!(folder.path().join("log.sqlite").exists());
}
