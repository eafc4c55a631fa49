//! A fleet that carries orders across a floor: how slow may its planners, its CPUs or its radio be
//! before it suffers?

mod metrics;
mod orders;

use std::sync::Arc;

pub use self::orders::{Courier, Dispatcher, NextOrder, Order};
use self::orders::{carry_orders, dispatch};
use super::floor::{Floor, RADIUS, starts};
use crate::TaskResult;
use crate::agents::{PeoplePlugin, Person, Roadmap, global_planner, steering_planner};
use crate::prelude::*;

/// `tickwright run warehouse`
pub const SCENARIO: Scenario = Scenario::new(
    "warehouse",
    "A fleet of robots that carry orders, with planners that take time",
    |params| with_local_planner(params, steering_planner),
);

/// The first agent of the first site.
const DISPATCHER: AgentId = AgentId::new(SiteId(0), 0);
/// How far apart stations are at least, in metres.
const STATION_SPACING: f64 = 1.5;
/// The most stations that one person walks between, since a snapshot has each person's list.
const ROUND: usize = 100;

/// The warehouse with all its parameters and metrics, and the local planner that `planner` makes.
pub fn with_local_planner(
    params: &mut Params,
    planner: impl Fn() -> Task<Velocity> + Send + Sync + 'static,
) -> Result<Model, BadInput> {
    let robots = params.within("robots", "20", 1..=10_000, "robots at each site")?;
    let people = params.within("people", "0", 0..=10_000, "people who walk about each site")?;
    let sites = super::read_sites(params)?;
    let floor = Floor::read(params, robots)?;
    let (global, local) = (Timing::of_global_planner(params)?, Timing::of_local_planner(params)?);
    let hardware = Hardware::read(params)?;
    let latency = params.within("link_latency", "20ms", ms(0)..=hours(1), "the radio's delay")?;
    let loss = params.within("link_loss", "0", 0.0..=1.0, "the share of messages that are lost")?;
    if sites > 1 && latency.is_zero() {
        return Err(BadInput::new("mail between sites must take time, and `link_latency` is zero")
            .help("give a `link_latency` above zero, or use one site"));
    }

    let build = move |app: &mut App| {
        app.add_plugins((SpacePlugin::default(), NavigationPlugin::default(), PeoplePlugin))
            .add_plugins(metrics::plugin)
            .add_task(global.apply(global_planner()))
            .add_task(local.apply(planner()))
            .add_link(Link::new("radio").latency(latency).loss(loss).carries::<NextOrder>())
            .add_job(dispatch.on_mail::<NextOrder>().in_phase(Act))
            .add_job(carry_orders.every(hz(10)).before(NavigationJobs::Navigate))
            .register::<Dispatcher>()
            .register::<Courier>()
            .register_request::<NextOrder, Order>()
            .all_state_is_registered();

        let roadmap = floor.roadmap();
        let what = if people == 0 { "robots" } else { "robots and people" };
        let starts = starts(app, &roadmap, robots + people, what)?;
        let stations = stations(app, &roadmap, robots)?;
        if app.site() == DISPATCHER.site() {
            app.spawn_agent((AgentName::new("dispatcher"), Dispatcher::new(stations.clone())));
        }
        let floor = InEnvironment(app.spawn_environment((roadmap.map().clone(), roadmap)));
        for (number, &pose) in (1..).zip(&starts[..robots]) {
            let courier = Courier::new(DISPATCHER, 2 * latency + ms(250));
            let name = AgentName::new(format!("robot {number}"));
            app.spawn_agent((name, floor, pose, hardware.robot(), courier));
        }
        let rounds: Vec<Arc<[DVec2]>> =
            stations.chunks_exact(ROUND.min(stations.len())).map(Arc::from).collect();
        for (number, &pose) in (1..).zip(&starts[robots..]) {
            let name = AgentName::new(format!("person {number}"));
            let person = Person::between(rounds[number % rounds.len()].clone());
            app.spawn_agent((name, floor, pose, person));
        }
        Ok(())
    };
    Ok(Model::new(secs(120), build).sites(sites, latency))
}

/// The places that orders go between. Four for each robot make queues at them rare.
fn stations(app: &mut App, roadmap: &Roadmap, robots: usize) -> Result<Arc<[DVec2]>, BadInput> {
    let stations =
        roadmap.scatter(4 * robots.max(10), STATION_SPACING, &mut app.random("stations"));
    if stations.len() < 2 {
        let cause = format!("the map has no room for two stations {STATION_SPACING} m apart");
        return Err(BadInput::new(cause).help("use a larger map, or a larger `cell`"));
    }
    Ok(stations.into())
}

/// How long a planner takes, and may take.
struct Timing {
    fixed_latency: Option<Duration>,
    deadline: Duration,
}

impl Timing {
    fn of_global_planner(params: &mut Params) -> Result<Self, BadInput> {
        let about = "a fixed time for A*, in place of one counted in nodes";
        let fixed_latency = params.optional("planner_latency", "counted", about)?;
        let about = "when a run of A* is abandoned";
        let deadline = params.within("planner_deadline", "10s", ms(1)..=hours(24), about)?;
        Ok(Self { fixed_latency, deadline })
    }

    fn of_local_planner(params: &mut Params) -> Result<Self, BadInput> {
        let about = "a fixed time for the local planner, in place of a counted one";
        let fixed_latency = params.optional("local_latency", "counted", about)?;
        if let Some(latency) = fixed_latency.filter(|&latency| latency < ms(1)) {
            let cause = format!("the parameter `local_latency` cannot be `{latency:?}`");
            return Err(BadInput::new(cause).help("it starts again as it ends: give 1ms or more"));
        }
        let about = "when a run of the local planner is abandoned";
        let deadline = params.within("local_deadline", "2s", ms(1)..=hours(24), about)?;
        Ok(Self { fixed_latency, deadline })
    }

    fn apply<O: TaskResult>(&self, task: Task<O>) -> Task<O> {
        let task = task.on_own_processor().deadline(self.deadline);
        match self.fixed_latency {
            Some(latency) => task.takes(latency),
            None => task,
        }
    }
}

/// A robot's computer and sensors.
struct Hardware {
    cpu: Processor,
    lidar: Lidar,
    odometer: Odometer,
    fix: PositionFix,
}

impl Hardware {
    fn read(params: &mut Params) -> Result<Self, BadInput> {
        let speed =
            params.within("cpu_speed", "1", 0.001..=100.0, "divides the planners' times")?;
        let about = "how late scans and position fixes come";
        let delay = params.within("sensor_delay", "0ms", ms(0)..=secs(10), about)?;
        let about = "the standard deviation of a range, in metres";
        let lidar_noise = params.within("lidar_noise", "0", 0.0..=1.0, about)?;
        let about = "the standard deviation of odometry's error after one metre";
        let odom_noise = params.within("odom_noise", "0", 0.0..=1.0, about)?;
        Ok(Self {
            // A core for each planner, so that a long search does not hold up the steering.
            cpu: Processor::new(2).speed(speed),
            lidar: Lidar { noise: lidar_noise, delay, ..Lidar::new(360, 10.0) },
            odometer: Odometer { noise: odom_noise, ..Odometer::default() },
            fix: PositionFix { delay, ..PositionFix::default() },
        })
    }

    fn robot(&self) -> impl Bundle {
        let chassis = (Body { radius: RADIUS }, Drive::DIFFERENTIAL, Contacts::default());
        let lidar = self.lidar.clone().every(hz(10));
        (chassis, self.cpu, lidar, self.odometer.every(hz(50)), self.fix.every(hz(1)))
    }
}
