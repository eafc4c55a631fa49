//! A planner that starts again the moment it ends, and whose latency is the work that it did.
//! Here it searches the cells between a robot and its goal, so it speeds up as the goal nears.

use tickwright::prelude::*;

#[derive(Component)]
struct CellsToGo(u64);

#[derive(Component, Serialize, Deserialize)]
struct Route {
    cells: u64,
}

fn search(cells_to_go: u64, run: &mut TaskRun) -> Route {
    for ring in 1..=cells_to_go {
        run.count(4 * ring);
    }
    Route { cells: cells_to_go }
}

fn follow(mut robots: Query<&mut CellsToGo, With<Route>>) {
    for mut to_go in &mut robots {
        to_go.0 = to_go.0.saturating_sub(1);
    }
}

fn report(In(done): In<Finished<Route>>, time: JobTime, mut commands: Commands) {
    let (start, end, cells) = (done.started.as_millis(), time.now().as_millis(), done.result.cells);
    println!("{start:>4} ms to {end:>4} ms: a route of {cells} cells");
    commands.entity(done.entity).insert(done.result);
}

fn main() -> Result<(), SimError> {
    // Timings from the robot's own computer: cells searched, and the time that took.
    let latency = Latency::fit(&[(1_000, ms(30)), (10_000, ms(120)), (20_000, ms(220))])?;
    let planner = Task::new(|to_go: &CellsToGo| to_go.0, search);

    let mut app = App::new();
    app.add_plugins(SimPlugin::default())
        .add_job(follow.every(ms(10)).in_phase(Physics))
        .add_task(planner.asap().takes(latency).commit_with(report));
    app.spawn_agent(CellsToGo(100));
    app.run_for(secs(1))?;

    // The first search counts 20,200 cells, at 10 µs each after a fixed 20 ms.
    let latencies = &app.summary()?.tasks["Route"].latency_ms;
    assert_eq!(latencies.max(), Some(222.0));
    assert!(latencies.min() < Some(40.0));
    Ok(())
}

#[test]
fn its_checks_hold() {
    main().unwrap();
}
