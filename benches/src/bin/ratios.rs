//! Runs Tickwright and its peers in turn, checks that they did the same work, and prints the
//! ratios as Markdown. An argument keeps only the rows whose name contains it.

use std::process::Command;

use tickwright::prelude::*;
use tickwright_benches::{Timing, Workload, engine, features, pacing, robots};

/// The contenders take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 5;
/// `phold` draws its delays, so its count differs a little from one engine to the next.
const WORK_TOLERANCE: f64 = 0.01;

/// What is weighed, and how to make a number of them.
const WEIGHED: [(&str, fn(&mut App, u64)); 4] = [
    ("agent", |app, count| (0..count).for_each(|_| _ = app.spawn_agent(()))),
    ("agent with a timer", |app, count| {
        app.add_job((|_: Wakes<()>| {}).on_timer::<()>());
        (0..count).for_each(|_| _ = app.spawn_agent(Timer::<()>::every(hours(1))));
    }),
    ("agent with a script", features::add_sleepers),
    ("message in flight", |app, count| {
        let send = move |mut outbox: Outbox<()>| {
            (0..count / 10).for_each(|_| _ = outbox.publish(()).after(hours(1)))
        };
        app.add_job(send.every(ms(1)));
    }),
];

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    if let [flag, what] = &args[..]
        && flag == "--weigh"
    {
        return weigh(what);
    }
    let is_wanted = |name: &str| args.first().is_none_or(|part| name.contains(part));

    println!("| Workload | ns per unit | Beside | Target |\n| --- | --- | --- | --- |");
    let workloads =
        engine::workloads().into_iter().chain(features::workloads()).chain(robots::workloads());
    workloads.filter(|workload| is_wanted(workload.name)).for_each(|workload| print_row(&workload));
    if is_wanted("memory") {
        println!("\n| Memory for each | Bytes |\n| --- | --- |");
        // Each in a process of its own, since freed memory stays resident.
        let program = std::env::current_exe().expect("this program has a path");
        WEIGHED
            .iter()
            .for_each(|(what, _)| _ = Command::new(&program).args(["--weigh", what]).status());
    }
    if is_wanted("pacing") {
        print_pacing();
    }
}

fn print_row(Workload { name, target, contenders }: &Workload) {
    let round = |_| contenders.iter().map(|contender| (contender.run)()).collect();
    let rounds: Vec<Vec<Timing>> = (0..ROUNDS).map(round).collect();
    for (timing, contender) in rounds[0].iter().zip(contenders) {
        let (theirs, ours) = (timing.units, rounds[0][0].units);
        let is_same = (theirs as f64 / ours as f64 - 1.0).abs() < WORK_TOLERANCE;
        assert!(is_same, "{name}: {} did {theirs} units, not {ours}", contender.name);
    }
    let median = |index: usize| {
        let mut costs: Vec<_> = rounds.iter().map(|round| round[index].nanos_per_unit()).collect();
        costs.sort_by(f64::total_cmp);
        costs[ROUNDS / 2]
    };
    let beside = contenders.iter().enumerate().skip(1).map(|(index, contender)| {
        format!("{} {:.0} (**{:.1}×**)", contender.name, median(index), median(index) / median(0))
    });
    println!(
        "| {name} | {:.0} | {} | {target} |",
        median(0),
        beside.collect::<Vec<_>>().join(", ")
    );
}

fn weigh(what: &str) {
    const COUNT: u64 = 100_000;
    let resident_kib = || {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
        line.split_whitespace().next()?.parse::<u64>().ok()
    };
    let (_, make) =
        WEIGHED.iter().find(|(name, _)| *name == what).expect("something that is weighed");
    let mut app = App::new();
    app.add_plugins(SimPlugin::default());
    let before = resident_kib();
    make(&mut app, COUNT);
    app.run_for(ms(10)).expect("it runs");
    match resident_kib().zip(before) {
        Some((after, before)) => println!("| {what} | {} |", (after - before) * 1024 / COUNT),
        None => println!("| {what} | measured on Linux only |"),
    }
}

fn print_pacing() {
    println!("\n| 1 kHz for 10 s | p50 late | p99 late | Drift | Share of a core |");
    println!("| --- | --- | --- | --- | --- |");
    for (name, run) in
        [("Tickwright", pacing::tickwright as fn(_) -> _), ("plain sleep", pacing::plain_sleep)]
    {
        let pacing::Punctuality { lateness_us, drift, core_share } = run(secs(10));
        let [p50, p99] = [0.5, 0.99].map(|share| lateness_us.quantile(share).unwrap_or_default());
        let share = core_share.map_or("?".to_owned(), |share| format!("{:.0}%", 100.0 * share));
        println!("| {name} | {p50:.1} µs | {p99:.1} µs | {drift:.0?} | {share} |");
    }
}
