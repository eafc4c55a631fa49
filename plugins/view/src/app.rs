//! What a model declares for those who watch it.

use std::collections::BTreeMap;

use bevy_app::App;
use bevy_ecs::prelude::*;
use bevy_ecs::query::ReadOnlyQueryData;
use tickwright_engine::{Address, Control, Mail};

use crate::layer::{Layer, Layers};
use crate::{DrawFn, Pen};

/// Declares how a model looks, and what it takes from the live page. This costs a run nothing unless
/// it is watched.
///
/// Maps, bodies, scans and collisions are drawn without being asked for.
///
/// ```
/// # use {bevy_app::App, bevy_ecs::prelude::*, tickwright_view::*};
/// #[derive(Component)]
/// struct Drone { x: f64, y: f64 }
///
/// App::new().draw("drones", |pen: &mut Pen, it: &Drone| pen.dot((it.x, it.y)));
/// ```
pub trait ViewApp {
    /// Adds a layer, in which each agent or resource that has this query data is drawn. Later layers
    /// lie on top.
    fn draw<Q: ReadOnlyQueryData + 'static>(
        &mut self,
        layer: &str,
        drawing: impl DrawFn<Q>,
    ) -> &mut Self;

    /// Like [`Self::draw`], for something large that seldom changes: it is drawn again only then.
    fn draw_backdrop<C: Component>(
        &mut self,
        layer: &str,
        drawing: impl Fn(&mut Pen, &C) + Send + Sync + 'static,
    ) -> &mut Self;

    /// Lets the live API send this type of mail into the simulation, written as JSON.
    fn accept_input<M: Mail>(&mut self) -> &mut Self;
}

pub(crate) type SendJson = fn(&Control, Address, serde_json::Value) -> Result<(), String>;

/// By the name of the type.
#[derive(Resource, Default)]
pub(crate) struct Inputs(pub BTreeMap<String, SendJson>);

impl ViewApp for App {
    fn draw<Q: ReadOnlyQueryData + 'static>(
        &mut self,
        layer: &str,
        drawing: impl DrawFn<Q>,
    ) -> &mut Self {
        add_layer(self, Layer::new(layer, drawing))
    }

    fn draw_backdrop<C: Component>(
        &mut self,
        layer: &str,
        drawing: impl Fn(&mut Pen, &C) + Send + Sync + 'static,
    ) -> &mut Self {
        add_layer(self, Layer::backdrop(layer, drawing))
    }

    fn accept_input<M: Mail>(&mut self) -> &mut Self {
        let name = disqualified::ShortName::of::<M>().to_string();
        self.world_mut().get_resource_or_init::<Inputs>().0.insert(name, |control, to, body| {
            let mail: M = serde_json::from_value(body).map_err(|fault| fault.to_string())?;
            control.send(to, mail).map_err(|fault| fault.to_string())
        });
        self
    }
}

fn add_layer(app: &mut App, layer: Layer) -> &mut App {
    app.world_mut().get_resource_or_init::<Layers>().0.push(layer);
    app
}
