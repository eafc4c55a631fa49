//! Robots that drive in circles and scan: the cost of moving, colliding and casting rays.

use super::floor::{Floor, RADIUS, starts};
use crate::prelude::*;

/// `tickwright run patrol`
pub const SCENARIO: Scenario =
    Scenario::new("patrol", "Robots that circle, collide and scan with lidar", set_up);

/// The sum of the mean ranges of a robot's scans.
#[derive(Component, Default, Serialize, Deserialize)]
struct Seen(f64);

fn look(time: JobTime, mut robots: Query<(&Readings<Scan>, &mut Seen)>) {
    for (scans, mut seen) in &mut robots {
        seen.0 += scans.latest(time.now()).map_or(0.0, |scan| scan.value.mean_range());
    }
}

fn scans(robots: Query<&Readings<Scan>>) -> u64 {
    robots.iter().map(Readings::captures).sum()
}

fn mean_range(robots: Query<&Readings<Scan>>, seen: Query<&Seen>) -> Option<Metric> {
    let (scans, sum) = (scans(robots), seen.iter().map(|seen| seen.0).sum::<f64>());
    (scans > 0).then(|| Metric::Gauge(sum / scans as f64))
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let robots = params.within("robots", "100", 1..=10_000, "how many robots there are")?;
    let floor = Floor::read(params, robots)?;
    let beams = params.within("beams", "360", 1..=10_000, "beams in each scan")?;
    let range = params.within("range", "10", 0.01..=1000.0, "how far a beam reaches, in metres")?;

    Ok(Model::new(secs(60), move |app| {
        app.add_plugins(SpacePlugin { rate: hz(10) })
            .add_job(look.every(hz(10)))
            .register::<Seen>()
            .all_state_is_registered()
            .add_metric("scans", |robots: Query<&Readings<Scan>>| Metric::Counter(scans(robots)))
            .add_metric("mean_range", mean_range);

        let (roadmap, lidar) = (floor.roadmap(), Lidar::new(beams, range));
        let floor = InEnvironment(app.spawn_environment(roadmap.map().clone()));
        for pose in starts(app, &roadmap, robots, "robots")? {
            let wheels = (Drive::DIFFERENTIAL, DriveCommand(Twist::new(0.2, 1.0)));
            let eyes = (lidar.clone(), Timer::<Lidar>::every(hz(10)), Seen::default());
            app.spawn_agent((floor, pose, Body { radius: RADIUS }, wheels, eyes));
        }
        Ok(())
    }))
}
