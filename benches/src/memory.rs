//! What the engine keeps in memory for each agent and message.

use tickwright::prelude::*;

use crate::features::add_sleepers;

const COUNT: u64 = 100_000;

/// What is weighed, its target, and how to make a number of them.
pub const WEIGHED: [(&str, &str, fn(&mut App, u64)); 5] = [
    ("an agent", "200", |app, count| (0..count).for_each(|_| _ = app.spawn_agent(()))),
    ("an agent with a timer, at one of 1000 rates", "200", |app, count| {
        add_timers(app, (0..count).map(|agent| hours(1) + ms(agent % 1000)));
    }),
    ("an agent with a timer, at a rate all its own", "200", |app, count| {
        add_timers(app, (0..count).map(|agent| hours(1) + ms(agent)));
    }),
    ("an agent with a sleeping script", "", add_sleepers),
    ("a message in flight", "200", |app, count| {
        let send = move |mut outbox: Outbox<()>| {
            (0..count / 10).for_each(|_| _ = outbox.publish(()).after(hours(1)))
        };
        app.add_job(send.every(ms(1)));
    }),
];

fn add_timers(app: &mut App, periods: impl Iterator<Item = Duration>) {
    app.add_job((|_: Wakes<()>| {}).on_timer::<()>());
    periods.for_each(|period| _ = app.spawn_agent(Timer::<()>::every(period)));
}

/// A size in `/proc/self/status`, in bytes.
pub fn process_size(field: &str) -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    line.split_whitespace().next()?.parse().ok().map(|kib: u64| kib * 1024)
}

/// The resident bytes that each of what `make` makes adds. Call it in a new process, since freed
/// memory stays resident.
pub fn weigh(make: fn(&mut App, u64)) -> Option<u64> {
    let mut app = App::new();
    app.add_plugins(SimPlugin::default());
    let before = process_size("RssAnon")?;
    make(&mut app, COUNT);
    app.run_for(ms(10)).expect("it runs");
    Some(process_size("RssAnon")?.saturating_sub(before) / COUNT)
}
