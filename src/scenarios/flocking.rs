//! Birds on a torus that steer by the birds in sight.

use std::f64::consts::PI;

use crate::prelude::*;
use crate::space::crowd::{Area, Neighbours, Turns};

/// `tickwright run flocking`
pub const SCENARIO: Scenario =
    Scenario::new("flocking", "Birds that steer by the birds in sight", set_up);

/// A step with more than this takes minutes.
const MAX_SIGHTINGS_PER_STEP: f64 = 1e10;

/// Where a bird is.
#[derive(Component, Serialize, Deserialize)]
pub struct Position(pub DVec2);

/// How far a bird flies in a step.
#[derive(Component, Serialize, Deserialize)]
pub struct BirdVelocity(pub DVec2);

/// Where the birds fly.
#[derive(Resource)]
pub struct Sky(pub Area);

#[derive(Resource, Clone, Copy)]
struct Rules {
    sight: f64,
    cohesion: f64,
    alignment: f64,
    separation: f64,
    too_close: f64,
    speed: f64,
}

#[derive(Resource, Default, Serialize, Deserialize)]
struct Sightings {
    looks: u64,
    birds_seen: u64,
}

fn fly(
    sky: Res<Sky>,
    rules: Res<Rules>,
    mut birds: Turns<(&mut Position, &mut BirdVelocity)>,
    mut sightings: ResMut<Sightings>,
    mut random: JobRandom,
) {
    let Rules { sight, cohesion, alignment, separation, too_close, speed } = *rules;
    let birds: Vec<_> = birds.shuffled(&mut random).collect();
    let mut flock = Neighbours::new(sky.0, sight, birds.iter().map(|bird| (bird.0.0, bird.1.0)));
    for (me, (mut position, mut velocity)) in birds.into_iter().enumerate() {
        let (at, heading) = flock.get(me);
        let (mut steering, mut seen) = (DVec2::ZERO, 0_u32);
        for other in flock.around(me, sight) {
            let is_too_close = other.offset.length_squared() < too_close * too_close;
            let pull = if is_too_close { cohesion - separation } else { cohesion };
            steering += pull * other.offset + alignment * *other.value;
            seen += 1;
        }
        velocity.0 = speed * (heading + steering / f64::from(seen.max(1))).normalize_or_zero();
        position.0 = sky.0.confine(at + velocity.0);
        flock.update(me, position.0, velocity.0);
        sightings.looks += 1;
        sightings.birds_seen += u64::from(seen);
    }
}

fn polarisation(birds: Query<(&AgentId, &BirdVelocity)>) -> Metric {
    // In the order of ids, because a sum of floats depends on its order.
    let headings = birds.iter().sort::<&AgentId>().map(|(_, it)| it.0.normalize_or_zero());
    Metric::Gauge(headings.sum::<DVec2>().length() / birds.count() as f64)
}

fn neighbours(sightings: Res<Sightings>) -> Option<Metric> {
    let Sightings { looks, birds_seen } = *sightings;
    (looks > 0).then(|| Metric::Gauge(birds_seen as f64 / looks as f64))
}

fn set_up(params: &mut Params) -> Result<Model, BadInput> {
    let size = super::read_size(params)?;
    let side = params.within("side", ["100", "150"][size], 1e-6..=1e9, "the side of the torus")?;
    let birds: u32 = params.within("birds", ["200", "400"][size], 1..=4_000_000, "how many fly")?;
    let mut read = |key, default, about| params.within(key, default, 0.0..=1e9, about);
    let rules = Rules {
        sight: read("sight", ["5", "15"][size], "how far a bird sees")?,
        cohesion: read("cohesion", "0.03", "the pull towards each bird in sight")?,
        alignment: read("alignment", "0.05", "the weight of each such bird's velocity")?,
        separation: read("separation", "0.015", "the push away from a bird that is too close")?,
        too_close: read("too_close", "1", "the distance below which a bird is too close")?,
        speed: read("speed", "1", "how far a bird flies in a step")?,
    };
    let in_sight = f64::from(birds) * (PI * rules.sight * rules.sight / (side * side)).min(1.0);
    if f64::from(birds) * in_sight > MAX_SIGHTINGS_PER_STEP {
        let cause = format!("each of {birds} birds would see about {in_sight:.0} others in a step");
        return Err(BadInput::new(cause).help("raise `side`, or lower `birds` or `sight`"));
    }

    Ok(Model::new(secs(100), move |app| {
        let (sky, mut random) = (Area::torus(side, side)?, app.random("birds"));
        for _ in 0..birds {
            let velocity = DVec2::new(random.uniform(-1.0..1.0), random.uniform(-1.0..1.0));
            app.spawn_agent((Position(sky.random_point(&mut random)), BirdVelocity(velocity)));
        }
        app.insert_resource(Sky(sky)).insert_resource(rules).init_resource::<Sightings>();
        app.register::<Position>().register::<BirdVelocity>().register::<Sightings>();
        app.all_state_is_registered();
        app.add_metric("polarisation", polarisation).add_metric("neighbours", neighbours);
        app.draw("birds", |pen: &mut Pen, (at, velocity): (&Position, &BirdVelocity)| {
            pen.arrow(at.0, velocity.0);
        });
        app.add_job(fly.every(secs(1)));
        Ok(())
    }))
}
