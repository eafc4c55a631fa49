//! Reports, the live page, and the files for other tools.

mod browser;
mod files;
#[cfg(feature = "serve")]
mod live;
mod report;

use tickwright::prelude::*;

const HOSTILE: &str = "</script><b>";

#[derive(Component, Serialize, Deserialize)]
struct Height(f64);

/// A drone with a hostile name. Its plan waits 10 ms for a core, and lands 30 ms later.
fn drones(params: &mut Params) -> Result<Model, BadInput> {
    #[derive(Component, Serialize, Deserialize)]
    struct Chore;
    #[derive(Component, Serialize, Deserialize)]
    struct Plan;
    let fails_at: Duration = params.get("fails_at", "1h", HOSTILE)?;
    let _: String = params.get("label", HOSTILE, "unused")?;
    let climb =
        move |time: JobTime, mut drones: Query<&mut Height>, mut metrics: Metrics| -> Result {
            drones.iter_mut().for_each(|mut height| height.0 += 1.0);
            metrics.add(HOSTILE, 1);
            if time.now() < fails_at { Ok(()) } else { Err(HOSTILE.into()) }
        };
    Ok(Model::new(secs(1), move |app| {
        let chore = Task::new(|_: &Height| (), |(), _| Chore).takes(ms(10)).priority(1);
        let plan = Task::new(|_: &Height| (), |(), _| Plan).takes(ms(30)).named("plan");
        app.add_job(climb.every(ms(10)).in_phase(Physics).named("climb"))
            .add_task(chore.every(ms(100)).on_own_processor())
            .add_task(plan.every(ms(100)).on_own_processor())
            .register::<Height>()
            .draw(HOSTILE, |pen: &mut Pen, (me, height): (&AgentId, &Height)| {
                pen.disc((100.0 * me.serial() as f64, height.0), 5.0);
            });
        app.spawn_agent((Height(0.0), Processor::new(1), AgentName::new("first")));
        app.spawn_agent((Height(0.0), Processor::new(1), AgentName::new(HOSTILE)));
        Ok(())
    }))
}

fn run_drones(options: &str, path: &std::path::Path) -> Result<(), tickwright::scenario::Failure> {
    let words = ["tickwright", "run", "drones"].into_iter().chain(options.split_whitespace());
    let args = words.chain(path.to_str());
    tickwright::cli::execute(&[Scenario::new("drones", "", drones)], args, &mut Vec::new())
}
