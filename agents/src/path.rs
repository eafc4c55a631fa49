//! A way across the map, and how far along it an agent has got.

use std::sync::Arc;

use glam::DVec2;
use serde::{Deserialize, Serialize};

/// How far along the path an agent is looked for, in metres. A short way, so that it is not taken
/// to have jumped to a later stretch that passes close by.
const SEARCH_AHEAD: f64 = 1.5;

/// Closely spaced points in the world, with a mark at the one that the agent has reached. Clones
/// share their points.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Path {
    points: Arc<[DVec2]>,
    reached: usize,
}

impl Path {
    /// A path through `points`, which should be no more than half a metre apart.
    pub fn new(points: impl IntoIterator<Item = DVec2>) -> Self {
        Self { points: points.into_iter().collect(), reached: 0 }
    }

    /// The whole path.
    pub fn points(&self) -> &[DVec2] {
        &self.points
    }

    /// What is left, from the point that has been reached.
    pub fn ahead(&self) -> &[DVec2] {
        self.points.get(self.reached..).unwrap_or_default()
    }

    /// Each point of [`ahead`](Self::ahead), with its distance along the path from the first.
    pub fn measured(&self) -> impl Iterator<Item = (DVec2, f64)> {
        self.ahead().iter().scan((None, 0.0), |(previous, along), &point| {
            *along += previous.replace(point).unwrap_or(point).distance(point);
            Some((point, *along))
        })
    }

    /// The length of what is left, in metres.
    pub fn length_ahead(&self) -> f64 {
        self.measured().last().map_or(0.0, |(_, along)| along)
    }

    /// Moves the mark on to the point nearest `position`, and returns how many metres it moved.
    pub fn advance(&mut self, position: DVec2) -> f64 {
        let is_near = |&(steps, (_, along)): &(usize, _)| steps <= 1 || along <= SEARCH_AHEAD;
        let near = self.measured().enumerate().take_while(is_near);
        let away = |point: DVec2| point.distance_squared(position);
        let nearest = near.min_by(|a, b| away(a.1.0).total_cmp(&away(b.1.0)));
        let (steps, along) = nearest.map_or((0, 0.0), |(steps, (_, along))| (steps, along));
        self.reached += steps;
        along
    }

    /// Whether `position` is within `tolerance` of the end, or there is no path.
    pub fn ends_near(&self, position: DVec2, tolerance: f64) -> bool {
        self.points.last().is_none_or(|end| end.distance(position) <= tolerance)
    }
}
