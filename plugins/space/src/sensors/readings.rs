//! What a sensor has measured, and when that may be known.

use std::collections::VecDeque;
use std::time::Duration;

use bevy_ecs::prelude::*;
use serde::{Deserialize, Serialize};
use tickwright_engine::SimTime;

/// One measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading<T> {
    /// When the world was as the value says.
    pub captured: SimTime,
    /// When the sensor's delay is over, and the agent may use it.
    pub available: SimTime,
    /// What was measured.
    pub value: T,
}

/// The output of an agent's sensor: its latest reading, and those still held up by its delay.
#[derive(Component, Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Readings<T: Send + Sync + 'static> {
    queue: VecDeque<Reading<T>>,
    captures: u64,
}

impl<T: Send + Sync> Readings<T> {
    /// The newest reading that is available at `now`.
    pub fn latest(&self, now: SimTime) -> Option<&Reading<T>> {
        self.queue.iter().take_while(|reading| reading.available <= now).last()
    }

    /// How many readings have been captured in all.
    pub fn captures(&self) -> u64 {
        self.captures
    }

    /// Adds a reading that was captured `now`. A sensor of your own can use this too.
    pub fn capture(&mut self, now: SimTime, delay: Duration, value: T) {
        self.captures += 1;
        self.queue.push_back(Reading { captured: now, available: now + delay, value });
        while self.queue.get(1).is_some_and(|next| next.available <= now) {
            self.queue.pop_front();
        }
    }
}

impl<T: Send + Sync> Default for Readings<T> {
    fn default() -> Self {
        Self { queue: VecDeque::new(), captures: 0 }
    }
}
