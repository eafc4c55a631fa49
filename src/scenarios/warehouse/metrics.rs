//! What a warehouse run reports.

use super::Courier;
use crate::agents::{Route, Setpoint};
use crate::prelude::*;

pub(super) fn plugin(app: &mut App) {
    app.add_job(count_misses.every(hz(10)).in_phase(Act))
        .add_job(sample_plan_ages.every(hz(50)).in_phase(Record))
        .add_metric("deliveries", |couriers: Query<&Courier>| {
            Metric::Counter(couriers.iter().map(|it| it.deliveries).sum())
        })
        .add_metric("min_deliveries", |couriers: Query<&Courier>| {
            couriers.iter().map(|it| it.deliveries).min().map(|least| Metric::Min(least as f64))
        })
        .add_metric("collisions", |robots: Query<&Contacts>| {
            Metric::Counter(robots.iter().map(|it| it.collisions).sum())
        })
        .add_metric("near_misses", |robots: Query<&Contacts>| {
            Metric::Counter(robots.iter().map(|it| it.near_misses).sum())
        })
        .add_metric("min_clearance_m", |robots: Query<&Contacts>| {
            robots.iter().filter_map(|it| it.least_gap).reduce(f64::min).map(Metric::Min)
        });
}

fn count_misses(
    mut routes: Inbox<TaskEnd<Route>>,
    mut velocities: Inbox<TaskEnd<Velocity>>,
    mut metrics: Metrics,
) {
    let endings = routes.read().map(|it| it.ending).chain(velocities.read().map(|it| it.ending));
    metrics.add("deadline_misses", endings.filter(|&it| it == Ending::Missed).count() as u64);
}

/// How old the view of the world is that each robot's wheels are acting on.
fn sample_plan_ages(time: JobTime, setpoints: Query<&Setpoint>, mut metrics: Metrics) {
    for setpoint in &setpoints {
        metrics.sample("plan_age_ms", (time.now() - setpoint.planned).as_secs_f64() * 1e3);
    }
}
