//! Moving bodies, and stopping them where they touch.
//!
//! A step is cut into parts so short that no body moves more than half its radius. In each part the
//! bodies move one after another, in the order of their ids, and each sweeps its whole move against
//! the walls and the others. So bodies never overlap or pass through anything, at any step size.
//! What does not depend on that order is worked out in parallel, before and after.

use bevy_ecs::prelude::*;
use glam::DVec2;
use serde::{Deserialize, Serialize};
use tickwright_engine::{AgentId, InEnvironment, JobTime, Parallel, SimError};

use crate::body::Obstacle;
use crate::tree::BoxTree;
use crate::{Body, Contacts, Disc, Drive, DriveCommand, Environments, Map, Pose, Twist};

/// A body stops this many metres short of a touch, so that rounding never leaves it inside.
const SKIN: f64 = 1e-6;

/// Bounds the cost of an absurd speed. Longer parts are still swept, as straight lines.
const MAX_PARTS: f64 = 1e5;

/// The command that was in force when the present step began.
#[derive(Component, Default, Serialize, Deserialize)]
pub(crate) struct HeldCommand(Twist);

pub(crate) fn hold_commands(
    mut drives: Query<(&AgentId, &DriveCommand, &mut HeldCommand, Has<Body>)>,
) -> Result {
    for (agent, command, mut held, has_body) in &mut drives {
        if !has_body {
            let error = SimError::setup(format!("agent {agent} has a `Drive` and no `Body`"));
            return Err(error.help("add `Body { radius }`: only a body moves").into());
        }
        if !command.0.is_finite() {
            let error = SimError::setup(format!("agent {agent} was given {command:?}"));
            return Err(error.help("look for a division by zero in its controller").into());
        }
        held.0 = command.0;
    }
    Ok(())
}

pub(crate) fn move_bodies(
    time: JobTime,
    maps: Environments,
    mut parallel: (Parallel, Parallel),
    mut bodies: Query<(
        &AgentId,
        Option<&InEnvironment>,
        &Body,
        &mut Pose,
        Option<(&Drive, &HeldCommand, &mut Twist)>,
        Option<&mut Contacts>,
    )>,
) -> Result {
    let mut movers = Vec::new();
    for (&agent, environment, body, pose, drive, contacts) in &mut bodies {
        let radius = body.outline(agent, *pose)?.radius;
        movers.push(Mover { agent, environment, radius, pose, drive, contacts, intent: None });
    }
    movers.sort_unstable_by_key(|mover| (mover.environment.map(|it| it.0), mover.agent));
    for movers in movers.chunk_by_mut(|a, b| a.environment == b.environment) {
        let map = maps.of(movers[0].agent, movers[0].environment)?;
        let haste = movers.iter().map(|it| it.top_speed() / it.radius).fold(0.0, f64::max);
        let parts = (2.0 * haste * time.dt_secs()).ceil().clamp(1.0, MAX_PARTS);
        for _ in 0..parts as u32 {
            Part::new(map, movers, time.dt_secs() / parts).run(&mut parallel);
        }
    }
    Ok(())
}

struct Mover<'a> {
    agent: AgentId,
    environment: Option<&'a InEnvironment>,
    radius: f64,
    pose: Mut<'a, Pose>,
    drive: Option<(&'a Drive, &'a HeldCommand, Mut<'a, Twist>)>,
    contacts: Option<Mut<'a, Contacts>>,
    intent: Option<Intent>,
}

/// A body's move in one part, as far as it can be known without the other bodies' moves.
#[derive(Clone, Copy)]
struct Intent {
    to: Pose,
    /// The share of the move at which a wall ends it.
    wall: Option<f64>,
    may_meet_others: bool,
}

impl Mover<'_> {
    fn disc(&self) -> Disc {
        Disc { centre: self.pose.position, radius: self.radius }
    }

    /// No less than its speed at any time in this step.
    fn top_speed(&self) -> f64 {
        self.drive.as_ref().map_or(0.0, |(drive, held, twist)| {
            held.0.linear.length().min(drive.max_speed).max(twist.linear.length())
        })
    }

    fn touches(&self, obstacle: Obstacle) -> bool {
        self.contacts.as_ref().is_some_and(|contacts| contacts.touching.contains(&obstacle))
    }

    /// Speeds the body up or slows it, and works out where that would take it.
    fn intend(
        &mut self,
        me: usize,
        map: &Map,
        reachable: &BoxTree,
        seconds: f64,
    ) -> Option<Intent> {
        let (drive, held, twist) = self.drive.as_mut()?;
        let (before, after) = (**twist, drive.accelerate(**twist, held.0, seconds));
        **twist = after;
        let linear = (before.linear + after.linear) / 2.0;
        let mean = Twist { linear, angular: (before.angular + after.angular) / 2.0 };

        let (disc, to) = (self.disc(), self.pose.then(mean.step(seconds)));
        let step = to.position - disc.centre;
        let mut intent = Intent { to, wall: None, may_meet_others: false };
        if step != DVec2::ZERO {
            intent.wall = map.stops(disc, step);
            let reach = disc.radius + step.length();
            reachable.near(disc.centre, reach, |other, _| intent.may_meet_others |= other != me);
        }
        Some(intent)
    }

    fn measure_gaps(&mut self, map: &Map, reachable: &BoxTree, bodies: &[(AgentId, Disc)]) {
        let disc = self.disc();
        let Some(contacts) = &mut self.contacts else { return };
        let (reach, mut least, mut close) = (contacts.reach(), f64::INFINITY, Vec::new());
        let mut note = |obstacle, gap: f64| {
            least = least.min(gap);
            close.extend((gap < Contacts::APART).then_some(obstacle));
        };
        note(Obstacle::Wall, map.clearance(disc.centre, disc.radius + 2.0 * reach) - disc.radius);
        reachable.near(disc.centre, disc.radius + reach, |other, _| {
            let (agent, other) = bodies[other];
            if agent != self.agent {
                note(Obstacle::Body(agent), other.gap(disc));
            }
        });
        contacts.touching.retain(|obstacle| close.contains(obstacle));
        contacts.note_gap(least);
    }
}

/// One part of a step, for the bodies on one map.
struct Part<'a, 'w> {
    map: &'a Map,
    movers: &'a mut [Mover<'w>],
    seconds: f64,
    /// Everywhere that each body can get to in this part.
    reachable: BoxTree,
}

impl<'a, 'w> Part<'a, 'w> {
    fn new(map: &'a Map, movers: &'a mut [Mover<'w>], seconds: f64) -> Self {
        let reach = |it: &Mover| Disc { radius: it.radius + it.top_speed() * seconds, ..it.disc() };
        let reachable = BoxTree::new(movers.iter().map(|mover| reach(mover).bounds()), 4);
        Self { map, movers, seconds, reachable }
    }

    fn run(mut self, (intending, measuring): &mut (Parallel, Parallel)) {
        intending.for_each(self.movers.iter_mut().enumerate(), |(me, mover)| {
            mover.intent = mover.intend(me, self.map, &self.reachable, self.seconds);
        });
        (0..self.movers.len()).for_each(|me| self.advance(me));
        let bodies: Vec<_> = self.movers.iter().map(|mover| (mover.agent, mover.disc())).collect();
        measuring.for_each(self.movers.iter_mut(), |mover| {
            mover.measure_gaps(self.map, &self.reachable, &bodies);
        });
    }

    fn advance(&mut self, me: usize) {
        let Some(intent) = self.movers[me].intent else { return };
        let (from, mut to) = (self.movers[me].pose.position, intent.to);
        let step = to.position - from;
        if let Some((share, other)) = self.first_touch(me, step, intent) {
            to.position = from + step * (share - SKIN / step.length()).max(0.0);
            if let Some((drive, _, twist)) = &mut self.movers[me].drive {
                **twist = drive.nearest_allowed(Twist { linear: DVec2::ZERO, ..**twist });
            }
            self.count_touch(me, other);
        }
        *self.movers[me].pose = to;
    }

    /// How much of `step` is free, and which body ends it, unless a wall does.
    fn first_touch(&self, me: usize, step: DVec2, intent: Intent) -> Option<(f64, Option<usize>)> {
        let (disc, mut first) = (self.movers[me].disc(), intent.wall.map(|share| (share, None)));
        if intent.may_meet_others {
            self.reachable.near(disc.centre, disc.radius + step.length(), |other, _| {
                if let Some(share) = self.movers[other].disc().stops(disc, step)
                    && first.is_none_or(|first| (share, Some(other)) < first)
                {
                    first = Some((share, Some(other)));
                }
            });
        }
        first
    }

    fn count_touch(&mut self, me: usize, other: Option<usize>) {
        let named = |number: usize| Obstacle::Body(self.movers[number].agent);
        let mine = (me, other.map_or(Obstacle::Wall, named));
        let sides = [Some(mine), other.map(|other| (other, named(me)))].into_iter().flatten();
        let mut is_uncounted = !sides.clone().any(|(who, what)| self.movers[who].touches(what));
        for (who, what) in sides {
            let Some(contacts) = &mut self.movers[who].contacts else { continue };
            contacts.collisions += u64::from(std::mem::take(&mut is_uncounted));
            contacts.note_touch();
            if let Err(place) = contacts.touching.binary_search(&what) {
                contacts.touching.insert(place, what);
            }
        }
    }
}
