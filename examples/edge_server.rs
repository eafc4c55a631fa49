//! A fleet queues for one server. How many cores does it need for every plan to come in time?

use tickwright::Summary;
use tickwright::prelude::*;

#[derive(Component)]
struct Robot;

#[derive(Component, Serialize, Deserialize)]
struct Plan;

fn fleet_with(cores: u32) -> Result<Summary, SimError> {
    let mut app = App::new();
    app.add_plugins(SimPlugin::default());
    let server = app.spawn_agent(Processor::new(cores));
    for _ in 0..20 {
        app.spawn_agent(Robot);
    }
    let plan = Task::new(|_: &Robot| (), |(), _| Plan)
        .every(hz(2))
        .takes(Spread::Uniform { least: ms(20), most: ms(60) })
        .on_processor(server)
        .deadline(ms(300));
    app.add_task(plan).run_for(mins(10))?;
    app.summary()
}

fn main() -> Result<(), SimError> {
    println!("cores  missed  mean wait  busy");
    let mut misses = Vec::new();
    for cores in 1..=4 {
        let summary = fleet_with(cores)?;
        let (plans, busy) = (&summary.tasks["Plan"], 100.0 * summary.processors[0].utilisation);
        let missed = 100.0 * plans.missed as f64 / plans.triggered as f64;
        let wait = plans.wait_ms.mean().unwrap_or_default();
        println!("{cores:>5} {missed:>6.1}% {wait:>7.0} ms {busy:>4.0}%");
        misses.push(plans.missed);
    }
    assert!(misses.is_sorted_by(|fewer_cores, more_cores| fewer_cores > more_cores));
    assert_eq!(misses[3], 0);
    Ok(())
}

#[test]
fn its_checks_hold() {
    main().unwrap();
}
