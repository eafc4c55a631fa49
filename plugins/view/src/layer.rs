//! Layers: the named drawings of a site.

use std::sync::{Arc, LazyLock};

use bevy_ecs::prelude::*;
use bevy_ecs::query::{QueryData, QueryItem, ReadOnlyQueryData};
use tickwright_engine::{AgentId, Sight, SimTime};
use tickwright_space::{Body, Map, Occupancy, Pose, Readings, Scan};

use crate::{Colour, Pen};

/// More marks than this in one layer make the page stutter.
const MAX_AGENTS: usize = 20_000;
/// Scans are large, and more than this hide the map.
const MAX_SCANS: usize = 128;

/// A function that draws one agent's or resource's query data.
#[diagnostic::on_unimplemented(
    note = "write `|pen: &mut Pen, at: &Position| ..`, with the types, and return nothing"
)]
pub trait DrawFn<Q: QueryData>: Send + Sync + 'static {
    /// Calls it.
    fn draw(&self, pen: &mut Pen, data: QueryItem<Q>);
}

impl<Q: QueryData, F: Send + Sync + 'static> DrawFn<Q> for F
where
    for<'a> &'a F: Fn(&mut Pen, Q) + Fn(&mut Pen, QueryItem<Q>),
{
    fn draw(&self, pen: &mut Pen, data: QueryItem<Q>) {
        fn call<D>(draw: impl Fn(&mut Pen, D), pen: &mut Pen, data: D) {
            draw(pen, data);
        }
        call(self, pen, data);
    }
}

/// Draws one in this many of a layer's agents, and returns how many there are.
type Paint = dyn Fn(&mut Sight, &mut Pen, u64) -> usize + Send + Sync;

#[derive(Clone)]
pub(crate) struct Layer {
    pub name: Arc<str>,
    pub paint: Arc<Paint>,
    pub max_agents: usize,
    /// A number that changes whenever it needs drawing again, unless it always does.
    pub version: Option<fn(&mut Sight) -> u64>,
}

/// The layers that the model has declared. They are in the world whether or not anything watches.
#[derive(Resource, Default)]
pub(crate) struct Layers(pub Vec<Layer>);

impl Layer {
    pub fn new<Q: ReadOnlyQueryData + 'static>(name: &str, drawing: impl DrawFn<Q>) -> Self {
        let paint = move |sight: &mut Sight, pen: &mut Pen, one_in: u64| {
            let mut count = 0;
            sight.each::<(Option<&AgentId>, Q)>(|(agent, data)| {
                count += 1;
                if agent.is_none_or(|agent| is_in_sample(*agent, one_in)) {
                    pen.hand_to(agent.copied());
                    drawing.draw(pen, data);
                }
            });
            count
        };
        Self { name: name.into(), paint: Arc::new(paint), max_agents: MAX_AGENTS, version: None }
    }

    pub fn backdrop<C: Component>(
        name: &str,
        drawing: impl Fn(&mut Pen, &C) + Send + Sync + 'static,
    ) -> Self {
        Self { version: Some(version_of::<C>), ..Self::new::<&C>(name, drawing) }
    }

    /// The layers of the model itself.
    pub fn declared(sight: &Sight) -> Vec<Self> {
        sight.world().get_resource().map_or_else(Vec::new, |layers: &Layers| layers.0.clone())
    }

    /// Those of maps, scans and bodies, and then the model's own.
    pub fn all(sight: &Sight) -> Vec<Self> {
        static OF_SPACE: LazyLock<[Layer; 3]> = LazyLock::new(|| {
            // Drawn again from a later pose, an old scan would miss the walls.
            let version = Some(version_of::<Readings<Scan>> as _);
            let scans = Layer { max_agents: MAX_SCANS, version, ..Layer::new("scans", draw_scan) };
            [Layer::backdrop("map", draw_map), scans, Layer::new("bodies", draw_body)]
        });
        OF_SPACE.iter().cloned().chain(Self::declared(sight)).collect()
    }
}

/// Scrambled, since kinds of agent are often spawned in turn. A smaller sample is part of a larger.
fn is_in_sample(agent: AgentId, one_in: u64) -> bool {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    agent.serial().wrapping_mul(GOLDEN_RATIO) <= u64::MAX / one_in
}

pub(crate) fn version_of<C: Component>(sight: &mut Sight) -> u64 {
    let mut version = 0_u64;
    sight.each::<Ref<C>>(|it| {
        version = version.wrapping_add((1 << 32) + u64::from(it.last_changed().get()));
    });
    version
}

fn draw_map(pen: &mut Pen, map: &Map) {
    pen.colour(Colour::Ink).grid(map.grid(), |cell| match *cell {
        Occupancy::Free => 0.0,
        Occupancy::Costly(cost) => f64::from(cost) / 400.0,
        Occupancy::Unknown => 0.12,
        Occupancy::Occupied => 0.7,
    });
}

fn draw_scan(pen: &mut Pen, (pose, scans): (&Pose, &Readings<Scan>)) {
    // The newest, even if the agent may not use it yet, since that is nearest to this pose.
    if let Some(scan) = scans.latest(SimTime::NEVER) {
        pen.colour(Colour::Teal).scan(*pose, &scan.value);
    }
}

fn draw_body(pen: &mut Pen, (pose, body): (&Pose, Option<&Body>)) {
    match body {
        Some(body) => pen.body(*pose, body.radius),
        None => pen.arrow(pose.position, pose.heading()),
    }
}
