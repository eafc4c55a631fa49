use tickwright::prelude::*;
use tickwright::{Digest, Histogram};

use crate::support::*;

#[derive(Component, Serialize, Deserialize)]
struct Charge(u32);

#[derive(Component)]
struct Scratch;

#[derive(Resource, Serialize, Deserialize)]
struct Weather(u32);

fn digest_after(change: impl FnOnce(&mut App, [AgentId; 2])) -> Digest {
    let mut app = sim();
    app.register::<Charge>().register::<Weather>().insert_resource(Weather(0));
    app.add_job((|_: Inbox<Ping>| {}).every(hours(1)));
    let agents = [1, 2].map(|charge| app.spawn_agent(Charge(charge)));
    change(&mut app, agents);
    app.run_for(ms(10)).unwrap();
    app.digest().unwrap()
}

#[test]
fn the_digest_covers_registered_state_and_waiting_mail() {
    let changes: [fn(&mut App, [AgentId; 2]); 9] = [
        |_, _| {},
        |app, [a, _]| app.component_mut::<Charge>(a).unwrap().0 = 2,
        |app, [a, b]| {
            [(a, 2), (b, 1)]
                .into_iter()
                .for_each(|(it, charge)| app.component_mut::<Charge>(it).unwrap().0 = charge)
        },
        |app, _| _ = app.insert_resource(Weather(1)),
        |app, _| _ = app.spawn_agent(()),
        |app, [a, _]| app.send(a, Ping(1)),
        |app, [a, _]| app.send(a, Ping(2)),
        |app, [a, _]| app.post(|outbox| _ = outbox.send(a, Ping(1)).after(secs(1))),
        |app, [a, _]| app.post(|outbox| _ = outbox.send(a, Ping(2)).after(secs(1))),
    ];
    let digests: std::collections::HashSet<_> = changes.map(digest_after).into();
    assert_eq!(digests.len(), changes.len());
}

#[test]
fn the_digest_ignores_storage_and_whoever_watches() {
    let plain = digest_after(|app, [a, _]| app.send(a, Ping(1)));
    let watched = digest_after(|app, [a, _]| {
        app.send(a, Ping(1));
        app.agent_mut(a).unwrap().insert(Scratch);
        app.add_watcher(|_, _: &tickwright::Observation| {});
        let record = |_: Inbox<Ping>, _: Query<&InFlight<Ping>>, mut metrics: Metrics| {
            metrics.add("looks", 1)
        };
        app.add_job(record.every(ms(3)).named("record").in_phase(Record));
    });
    assert_eq!(plain, watched);
}

#[test]
fn metrics_of_each_kind_add_up_across_firings_and_sites() {
    let mut simulation = Simulation::new(SimPlugin::default(), 2, ms(1)).unwrap();
    for site in simulation.sites_mut() {
        let offset = f64::from(site.site().0) * 10.0;
        let record = move |time: JobTime, mut metrics: Metrics| {
            let value = offset + time.now().as_millis() as f64;
            metrics.add("count", 2);
            metrics.set("last", value);
            metrics.min("least", value);
            metrics.max("most", value);
            metrics.sample("all", value);
        };
        site.add_job(record.every(ms(1)))
            .add_metric("read", || Metric::Counter(4))
            .add_metric("absent", || None);
    }
    simulation.run_for(ms(3)).unwrap();
    let summary = simulation.summary().unwrap();
    let values =
        ["count", "last", "least", "most", "all", "read"].map(|name| summary.metric(name).unwrap());
    assert_eq!((values, summary.metrics.len()), ([12.0, 13.0, 1.0, 13.0, 7.0, 8.0], 6));
}

#[test]
fn a_metric_keeps_its_kind() {
    let confused = |mut metrics: Metrics| {
        metrics.add("speed", 1);
        metrics.sample("speed", 1.0);
    };
    assert_error(sim().add_job(confused.every(ms(1))).step(), &["`speed`", "two kinds"]);
}

#[test]
fn quantiles_are_within_a_hundredth() {
    let mut histogram = Histogram::default();
    (-1000..=3000).for_each(|value| histogram.record(f64::from(value)));
    for (share, exact) in
        [(0.0, -1000.0), (0.1, -600.0), (0.25, 0.0), (0.5, 1000.0), (0.99, 2960.0), (1.0, 3000.0)]
    {
        let found = histogram.quantile(share).unwrap();
        assert!((found - exact).abs() <= 0.01 * f64::abs(exact), "{found} for {exact}");
    }
}
