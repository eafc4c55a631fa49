//! Bevy at its best for jobs with rates: one schedule on the single-threaded executor, with a run
//! condition on each system, run only at the instants at which something is due.

use tickwright::bevy_ecs::prelude::*;
use tickwright::bevy_ecs::schedule::SingleThreadedExecutor;
use tickwright::prelude::{Duration, bevy_ecs};

use crate::Timing;

#[derive(Resource, Default)]
struct Millis(u64);

#[derive(Resource, Default)]
struct Fired(u64);

fn count(mut fired: ResMut<Fired>) {
    fired.0 += 1;
}

pub fn periodic(periods_ms: &[u64], span: Duration) -> Timing {
    let (mut world, mut schedule) = (World::new(), Schedule::default());
    world.init_resource::<Millis>();
    world.init_resource::<Fired>();
    schedule.set_executor(SingleThreadedExecutor::new());
    for &period in periods_ms {
        schedule.add_systems(count.run_if(move |now: Res<Millis>| now.0.is_multiple_of(period)));
    }
    schedule.initialize(&mut world).expect("a valid schedule");
    let is_due = |now: &u64| periods_ms.iter().any(|&period| now.is_multiple_of(period));
    let ticks: Vec<_> = (1..=span.as_millis() as u64).filter(is_due).collect();

    let run = |world: &mut World| {
        for now in ticks {
            world.resource_mut::<Millis>().0 = now;
            schedule.run(world);
        }
    };
    Timing::of(world, run, |world| world.resource::<Fired>().0)
}
