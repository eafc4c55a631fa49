//! The warehouse with a local planner of your own: MPPI, with a warm start and a budget.
//!
//! With no arguments it checks that the fleet works. With any, it is the whole command line:
//!
//!     cargo run --release --example own_planner -- run mppi --set budget=30ms

use std::process::ExitCode;

use tickwright::agents::local_planner;
use tickwright::prelude::*;
use tickwright::scenarios::warehouse;

const MPPI: Scenario = Scenario::new("mppi", "The warehouse, steered by sampling", set_up);

const STEPS: usize = 6;
const STEP_SECS: f64 = 0.25;
/// How sharply the cheaper rollouts are preferred.
const TEMPERATURE: f64 = 0.3;

type Plan = [DVec2; STEPS];

/// What the planner keeps from one run to the next.
#[derive(Component, Clone, Default, Serialize, Deserialize)]
struct WarmStart {
    plan: Plan,
    made: SimTime,
    runs: u64,
    rollouts: u64,
}

impl WarmStart {
    /// The last plan, less the part that has been driven since.
    fn shifted_to(&self, now: SimTime) -> Plan {
        let driven = ((now - self.made).as_secs_f64() / STEP_SECS).min(1.0);
        std::array::from_fn(|k| self.plan[k].lerp(self.plan[(k + 1).min(STEPS - 1)], driven))
    }
}

/// Tries random changes to the last plan until the budget is spent, and takes their weighted mean.
fn mppi(situation: &Situation, run: &mut TaskRun) -> Velocity {
    let now = run.started();
    let last = run.kept::<WarmStart>().shifted_to(now);
    let path: Vec<_> = situation.path.measured().take_while(|(_, along)| *along < 2.0).collect();

    let mut rollouts = vec![(cost(&last, situation, &path), last)];
    while !run.should_stop() {
        let mut draw = || DVec2::new(run.random().normal(0.0, 0.3), run.random().normal(0.0, 0.3));
        let (early, late) = (draw(), draw());
        let plan: Plan = std::array::from_fn(|k| {
            let change = early.lerp(late, k as f64 / STEPS as f64);
            (last[k] + change).clamp_length_max(situation.drive.max_speed)
        });
        rollouts.push((cost(&plan, situation, &path), plan));
        run.count(1);
    }

    let least = rollouts.iter().map(|(cost, _)| *cost).fold(f64::INFINITY, f64::min);
    rollouts.iter_mut().for_each(|(cost, _)| *cost = libm::exp((least - *cost) / TEMPERATURE));
    let total: f64 = rollouts.iter().map(|(weight, _)| weight).sum();
    let mean = |k: usize| rollouts.iter().map(|(weight, plan)| plan[k] * *weight / total).sum();

    let kept = run.kept::<WarmStart>();
    (kept.plan, kept.made) = (std::array::from_fn(mean), now);
    (kept.runs, kept.rollouts) = (kept.runs + 1, kept.rollouts + rollouts.len() as u64);
    Velocity(kept.plan[0])
}

/// Low for a plan that gets far along the path, and keeps away from what the scan shows.
fn cost(plan: &Plan, situation: &Situation, path: &[(DVec2, f64)]) -> f64 {
    let (mut at, mut cost) = (situation.pose.position, 0.0);
    for velocity in plan {
        at += *velocity * STEP_SECS;
        let nearest = situation.nearby.iter().map(|it| it.distance_squared(at)).fold(1.0, f64::min);
        let intrusion = (situation.radius + 0.2 - nearest.sqrt()).max(0.0);
        let behind = path.iter().map(|(point, along)| 1.3 * point.distance(at) - along);
        cost += 60.0 * intrusion * intrusion + behind.fold(f64::INFINITY, f64::min);
    }
    cost
}

fn rollouts_per_plan(planners: Query<&WarmStart>) -> Option<Metric> {
    let runs: u64 = planners.iter().map(|it| it.runs).sum();
    let rollouts: u64 = planners.iter().map(|it| it.rollouts).sum();
    (runs > 0).then(|| Metric::Gauge(rollouts as f64 / runs as f64))
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let budget = params.within("budget", "80ms", ms(21)..=secs(1), "how long MPPI may sample")?;
    let planner = move || {
        let latency = Latency::counted(ms(20), ms(1));
        local_planner(mppi).takes(latency).budget(budget).keeping::<WarmStart>()
    };
    Ok(warehouse::with_local_planner(params, planner)?.then(|app| {
        app.register::<WarmStart>().add_metric("rollouts_per_plan", rollouts_per_plan);
        Ok(())
    }))
}

fn main() -> ExitCode {
    if std::env::args_os().len() > 1 {
        return tickwright::cli::main(&[MPPI]);
    }
    the_fleet_works_within_the_budget();
    ExitCode::SUCCESS
}

#[cfg_attr(test, test)]
fn the_fleet_works_within_the_budget() {
    let model = MPPI.model(["robots=4"]).unwrap().lasting(secs(90));
    let summary = model.run(SimPlugin::default()).unwrap();
    let metric = |name| summary.metric(name).unwrap();
    println!("{} deliveries, {} collisions", metric("deliveries"), metric("collisions"));
    assert!(metric("min_deliveries") >= 1.0 && metric("collisions") == 0.0);
    // The warm start, and the 60 that fit into the budget.
    assert_eq!(metric("rollouts_per_plan"), 61.0);
}
