//! An environment of your own: two rooms, and between them a gate that opens on a timer.
//!
//! The gate is on no map. The robot finds it shut with its lidar, backs off, and keeps trying.

use tickwright::agents::{Roadmap, global_planner, steering_planner};
use tickwright::prelude::*;
use tickwright::space::{Grid, Occupancy};

const RADIUS: f64 = 0.2;
const OPENS: Duration = secs(20);

/// The kind of the gate's timer.
struct Opening;

/// 8 m x 4 m, with a wall across the middle that has a doorway 1 m wide.
fn two_rooms() -> Map {
    Map::new(Grid::from_fn(80, 40, 0.1, |cell| {
        let is_wall = cell.x == 40 && !(15..25).contains(&cell.y);
        if is_wall { Occupancy::Occupied } else { Occupancy::Free }
    }))
}

fn open_gates(mut wakes: Wakes<Opening>, mut commands: Commands) {
    for wake in wakes.read() {
        commands.entity(wake.entity()).remove::<Body>();
    }
}

#[cfg_attr(test, test)]
fn main() -> Result<(), SimError> {
    let mut app = App::new();
    app.add_plugins((SimPlugin::default(), SpacePlugin::default(), NavigationPlugin::default()))
        .add_task(global_planner())
        .add_task(steering_planner())
        .add_job(open_gates.on_timer::<Opening>());

    let map = two_rooms();
    let rooms = InEnvironment(app.spawn_environment((Roadmap::new(&map, RADIUS), map)));
    let gate = (Pose::new(4.05, 2.0, 0.0), Body { radius: 0.45 }, Timer::<Opening>::at(OPENS));
    app.spawn_agent((rooms, gate));

    let (goal, mut navigator) = (DVec2::new(7.0, 3.0), Navigator::default());
    navigator.go_to(goal);
    let chassis = (Body { radius: RADIUS }, Drive::DIFFERENTIAL, Contacts::default());
    let sensors = (
        Lidar::new(360, 8.0).every(hz(10)),
        Odometer { noise: 0.02, ..Odometer::default() }.every(hz(50)),
        PositionFix { noise: 0.01, delay: ms(200), ..PositionFix::default() }.every(hz(1)),
    );
    let robot = app.spawn_agent((rooms, Pose::new(1.0, 1.0, 0.0), chassis, sensors, navigator));
    let position = |app: &App| app.component::<Pose>(robot).unwrap().position;

    app.run_until(OPENS)?;
    println!("when the gate opens, the robot is at {:.2}", position(&app));
    assert!(position(&app).x < 4.0);

    app.run_for(secs(30))?;
    println!("30 s later it is at {:.2}", position(&app));
    assert!(position(&app).distance(goal) < 0.5);
    assert_eq!(app.component::<Contacts>(robot).unwrap().collisions, 0);
    Ok(())
}
