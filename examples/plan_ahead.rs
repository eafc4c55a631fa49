//! A planner every 50 ms, a controller every 5 ms and a world every 3 ms, as a timeline. Each plan
//! takes 20 ms, during which the controller goes on with the one before.

use tickwright::prelude::*;

#[derive(Component)]
struct Position(f64);

#[derive(Component)]
struct Speed(f64);

#[derive(Component, Serialize, Deserialize)]
struct Plan {
    made_from: SimTime,
    waypoint: f64,
}

/// The row, the millisecond and the mark of each event.
#[derive(Resource, Default)]
struct Timeline(Vec<(&'static str, u64, char)>);

fn world(time: JobTime, robot: Single<(&mut Position, &Speed)>, mut timeline: ResMut<Timeline>) {
    let (mut at, speed) = robot.into_inner();
    at.0 += speed.0 * time.dt_secs();
    timeline.0.push(("world", time.now().as_millis(), '|'));
}

fn control(
    time: JobTime,
    robot: Single<(&Position, Option<&Plan>, &mut Speed)>,
    mut timeline: ResMut<Timeline>,
) {
    let (at, plan, mut speed) = robot.into_inner();
    speed.0 = plan.map_or(0.0, |plan| 10.0 * (plan.waypoint - at.0));
    let plan_number =
        plan.and_then(|plan| char::from_digit(plan.made_from.as_millis() as u32 / 50 + 1, 10));
    timeline.0.push(("controller", time.now().as_millis(), plan_number.unwrap_or('.')));
}

fn note_plan(
    time: JobTime,
    _: Inbox<TaskEnd<Plan>>,
    plan: Single<&Plan>,
    mut timeline: ResMut<Timeline>,
) {
    let (start, end) = (plan.made_from.as_millis(), time.now().as_millis());
    timeline.0.extend((start..end).map(|thinking| ("planner", thinking, '=')));
    timeline.0.push(("planner", end, '>'));
}

fn main() -> Result<(), SimError> {
    let plan = Task::new(
        |at: &Position| at.0,
        |x, run| Plan { made_from: run.started(), waypoint: x + 0.1 },
    );
    let mut app = App::new();
    app.add_plugins(SimPlugin::default())
        .init_resource::<Timeline>()
        .add_job(world.every(ms(3)).in_phase(Physics))
        .add_job(note_plan.on_mail::<TaskEnd<Plan>>().in_phase(Sense))
        .add_task(plan.every(ms(50)).first_at(ms(0)).takes(ms(20)))
        .add_job(control.every(ms(5)).in_phase(Act));
    app.spawn_agent((Position(0.0), Speed(0.0)));
    app.run_for(ms(99))?;

    let timeline = &app.world().resource::<Timeline>().0;
    let row = |name| -> String {
        let mark =
            |at| timeline.iter().find(|it| (it.0, it.1) == (name, at)).map_or(' ', |it| it.2);
        (0..100).map(mark).collect()
    };
    println!("{:11}{}", "ms", (0..10).map(|tens| format!("{:<10}", 10 * tens)).collect::<String>());
    for name in ["planner", "controller", "world"] {
        println!("{name:11}{}", row(name));
    }
    println!("The controller's mark is the number of the plan that it follows.");
    assert_eq!(row("controller").replace(' ', ""), "...1111111111222222");
    Ok(())
}

#[test]
fn its_checks_hold() {
    main().unwrap();
}
