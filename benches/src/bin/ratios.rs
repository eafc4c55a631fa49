//! Runs Tickwright and its peers in turn, checks that they did the same work, and prints the
//! ratios as Markdown. An argument keeps only the rows whose name contains it, or one of `TABLES`.

use std::process::{Command, Stdio};

use tickwright::prelude::*;
use tickwright_benches::memory::{self, WEIGHED};
use tickwright_benches::models::{MODELS, Twins};
use tickwright_benches::scaling::{CASES, Case};
use tickwright_benches::{Timing, Workload, engine, features, nodes, pacing, robots, studies};

const TABLES: [&str; 9] =
    ["engine", "features", "robots", "studies", "nodes", "models", "memory", "scaling", "pacing"];
/// The contenders take turns, so that a slow spell of the machine falls on all of them.
const ROUNDS: usize = 5;
/// `phold` draws its delays, so its count differs a little from one engine to the next.
const WORK_TOLERANCE: f64 = 0.01;
/// A new process takes this many tries at each size, and the quickest counts.
const SCALING_TRIES: usize = 2;

fn main() {
    let args: Vec<_> = std::env::args().skip(1).collect();
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["--weigh", name] => weigh(name),
        ["--grow", name, size] => grow(name, size.parse().expect("a size")),
        [] => print_tables(""),
        [part, ..] => print_tables(part),
    }
}

fn print_tables(part: &str) {
    let is_table = TABLES.contains(&part);
    let is_wanted = |table, row: &str| if is_table { table == part } else { row.contains(part) };
    let tables = [
        ("engine", engine::workloads()),
        ("features", features::workloads()),
        ("robots", robots::workloads()),
        ("studies", studies::workloads()),
        ("nodes", nodes::workloads()),
    ];
    for (table, workloads) in tables {
        let rows = workloads.iter().filter(|it| is_wanted(table, it.name));
        print_table(&["Workload", "ns per unit", "Beside", "Target"], rows, print_row);
    }
    let rows = MODELS.iter().filter(|it| is_wanted("models", it.line));
    let columns = ["Model", "ms", "Plain vectors, ms", "Fastest peer, recorded, ms", "Target, ms"];
    print_table(&columns, rows, print_model);

    let rows = WEIGHED.iter().filter(|it| is_wanted("memory", it.0));
    print_table(&["Memory", "Bytes each", "Target"], rows, |(name, target, _)| {
        println!("| {name} | {} | {target} |", in_new_process(&["--weigh", name]));
    });
    let rows = CASES.iter().filter(|it| is_wanted("scaling", it.name));
    let columns = ["Work", "n", "ms at n ÷ 10", "ms at n", "Growth", "Peak MB at n", "Growth"];
    print_table(&columns, rows, print_growth);
    if is_wanted("pacing", "") {
        print_pacing();
    }
}

fn print_table<T>(columns: &[&str], rows: impl Iterator<Item = T>, print_row: fn(T)) {
    for (index, row) in rows.enumerate() {
        if index == 0 {
            println!("\n| {} |\n|{}", columns.join(" | "), " --- |".repeat(columns.len()));
        }
        print_row(row);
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
        format!(
            "{} {} (**{:.2}×**)",
            contender.name,
            figure(median(index)),
            median(index) / median(0)
        )
    });
    println!(
        "| {name} | {} | {} | {target} |",
        figure(median(0)),
        beside.collect::<Vec<_>>().join(", ")
    );
}

fn figure(nanos: f64) -> String {
    format!("{nanos:.*}", usize::from(nanos < 10.0) + usize::from(nanos < 1.0))
}

fn print_model(model: &Twins) {
    let ([ours, plain], Twins { line, recorded_peer, .. }) = (model.time(), model);
    let (ratio, target) = (plain / ours, recorded_peer / 2.0);
    println!(
        "| `{line}` | {ours:.2} | {plain:.2} (**{ratio:.2}×**) | {recorded_peer} | {target} |"
    );
}

/// Runs this program again, for a measure of memory that earlier work has not touched.
fn in_new_process(args: &[&str]) -> String {
    let program = std::env::current_exe().expect("this program has a path");
    let output = Command::new(program).args(args).stderr(Stdio::inherit()).output();
    let output = output.ok().filter(|output| output.status.success()).expect("it runs");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

fn weigh(name: &str) {
    let (.., make) = WEIGHED.iter().find(|it| it.0 == name).expect("something that is weighed");
    println!("{}", memory::weigh(*make).map_or("Linux only".to_owned(), |it| it.to_string()));
}

/// Prints the milliseconds, and the megabytes that were added at the peak.
fn grow(name: &str, size: u64) {
    let case = CASES.iter().find(|case| case.name == name).expect("a case");
    let peak = || memory::process_size("VmHWM").map_or(f64::NAN, |bytes| bytes as f64 / 1e6);
    let before = peak();
    println!("{} {}", (case.run)(size).as_secs_f64() * 1e3, peak() - before);
}

fn print_growth(Case { name, size, .. }: &Case) {
    let [[small_time, small_peak], [time, peak]] = [size / 10, *size].map(|size| {
        let attempt = |_| {
            let output = in_new_process(&["--grow", name, &size.to_string()]);
            let (time, peak) = output.split_once(' ').expect("two numbers");
            [time, peak].map(|number| number.parse::<f64>().expect("a number"))
        };
        (0..SCALING_TRIES).map(attempt).min_by(|a, b| a[0].total_cmp(&b[0])).expect("a try")
    });
    let (slower, larger) = (time / small_time, peak / small_peak);
    println!(
        "| {name} | {size} | {small_time:.1} | {time:.0} | {slower:.0}× | {peak:.0} | {larger:.0}× |"
    );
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
