//! The jobs that sit between a robot's sensors, its planners and its wheels.

use bevy_app::{App, Plugin};
use bevy_ecs::prelude::SystemSet;
use tickwright_engine::{Act, IntoJob, Rate, Sense, SimAccess, SimApp, hz};
use tickwright_space::SpaceJobs;
use tickwright_view::{Colour, Pen, ViewApp};

use crate::control::control;
use crate::estimate::estimate;
use crate::navigator::navigate;
use crate::{Estimate, Navigator, Setpoint};

/// Drives every [`Navigator`]. The two planners are tasks that you add beside it, so that you choose
/// their latencies, deadlines and processors: [`global_planner`](crate::global_planner), and
/// [`steering_planner`](crate::steering_planner) or your own [`local_planner`](crate::local_planner).
pub struct NavigationPlugin {
    /// How often the estimate is brought up to date and the controller runs.
    pub control_rate: Rate,
}

impl Default for NavigationPlugin {
    /// 50 Hz, to match the default rate of motion.
    fn default() -> Self {
        Self { control_rate: hz(50) }
    }
}

/// The labels of [`NavigationPlugin`]'s jobs, to order your own against.
#[derive(SystemSet, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NavigationJobs {
    /// In `Sense`: updates each [`Estimate`].
    Estimate,
    /// In `Decide`, at 10 Hz: follows progress, and asks for routes. Give goals before it.
    Navigate,
    /// In `Act`: turns each [`Setpoint`] into a drive command.
    Control,
}

impl Plugin for NavigationPlugin {
    fn build(&self, app: &mut App) {
        let now = app.now();
        let estimate = estimate.every(self.control_rate).in_phase(Sense).after(SpaceJobs::Sensors);
        let control = control.every(self.control_rate).in_phase(Act).before(SpaceJobs::Actuation);
        app.add_job(estimate.first_at(now).in_set(NavigationJobs::Estimate))
            .add_job(navigate.every(hz(10)).in_set(NavigationJobs::Navigate))
            .add_job(control.in_set(NavigationJobs::Control));
        app.draw("paths", |pen: &mut Pen, navigator: &Navigator| {
            let ahead = navigator.path().into_iter().flat_map(|path| path.ahead());
            pen.colour(Colour::Purple).path(ahead.copied());
        });
        app.register::<Estimate>().register::<Setpoint>().register::<Navigator>();
    }
}
