//! Random streams that depend on the seed, their owner and their purpose, and on nothing else.

use std::any::TypeId;
use std::convert::Infallible;
use std::marker::PhantomData;
use std::ops::Range;

use bevy_ecs::lifecycle::HookContext;
use bevy_ecs::prelude::*;
use bevy_ecs::world::DeferredWorld;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::agent::is_seeded_at_birth;
use crate::bridge::Bridge;
use crate::naming::{key_of, type_name};
use crate::{Address, AgentId, SimError};

/// A stream of random numbers, the same on every platform (PCG XSL RR 128/64, multiplicative).
///
/// Every agent has one as a component: query `&mut Random`. To keep one use from shifting the
/// draws of another, name a purpose with any type, and add `Random::<Noise>::default()` to the
/// agent. A stream is seeded when it is added.
#[derive(Component, Serialize, Deserialize)]
#[component(on_insert = Self::seed_from_owner)]
pub struct Random<Purpose: Send + Sync + 'static = ()> {
    /// Odd once seeded.
    pub(crate) state: [u64; 2],
    #[serde(skip)]
    purpose: PhantomData<Purpose>,
}

impl Random {
    /// A stream outside any simulation, for tests and tools.
    pub fn from_seed(seed: u64) -> Self {
        Self::derive(seed, [])
    }
}

impl<P: Send + Sync + 'static> Random<P> {
    pub(crate) fn derive<const N: usize>(seed: u64, path: [u64; N]) -> Self {
        let state = xxh3_128_with_seed(path.map(u64::to_le_bytes).as_flattened(), seed) | 1;
        Self { state: [state as u64, (state >> 64) as u64], purpose: PhantomData }
    }

    pub(crate) fn purpose_key() -> u64 {
        if TypeId::of::<P>() == TypeId::of::<()>() { 0 } else { key_of(&type_name::<P>()) }
    }

    pub(crate) fn of(owner: Address, seed: u64) -> Self {
        Self::derive(seed, [owner.to_bits(), Self::purpose_key()])
    }

    #[inline]
    fn is_seeded(&self) -> bool {
        self.state[0] != 0
    }

    fn seed_from_owner(mut world: DeferredWorld, context: HookContext) {
        let is_default = TypeId::of::<P>() == TypeId::of::<()>();
        if is_default && is_seeded_at_birth(context.entity) {
            return;
        }
        let agent = world.entity(context.entity);
        if agent.get::<Self>().is_none_or(Self::is_seeded) {
            return;
        }
        let bridge = world.resource::<Bridge>();
        let Some(&owner) = agent.get::<AgentId>() else {
            let cause = format!("`{}` is on an entity that is no agent", type_name::<Self>());
            return bridge.fail(SimError::setup(cause).help("spawn it with `spawn_agent`"));
        };
        if !is_default {
            bridge.defer(|engine, world| engine.state.register_stream::<P>(world));
        }
        let seeded = Self::of(owner.into(), bridge.seed());
        *world.get_mut::<Self>(context.entity).expect("it was just inserted") = seeded;
    }

    /// A new, independent stream, to hand to code that outlives this borrow.
    pub fn fork(&mut self) -> Random {
        Random::derive(self.bits(), [self.bits()])
    }

    /// 64 random bits.
    ///
    /// # Panics
    /// Like every draw, on a default stream that was never added to an agent.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        const MULTIPLIER: u128 = 0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645;
        assert!(
            self.is_seeded(),
            "this `Random` has no seed: add it to an agent, `fork` another, or use `JobRandom`"
        );
        let [low, high] = self.state.map(u128::from);
        let state = (high << 64 | low).wrapping_mul(MULTIPLIER);
        self.state = [state as u64, (state >> 64) as u64];
        (self.state[0] ^ self.state[1]).rotate_right((state >> 122) as u32)
    }

    /// A whole number from 0 up to, but not including, `bound`; 0 if `bound` is 0.
    #[inline]
    pub fn below(&mut self, bound: u64) -> u64 {
        // The bias is at most `bound / 2^64`, far below what any run could sample.
        ((u128::from(self.bits()) * u128::from(bound)) >> 64) as u64
    }

    /// An index into something of this length.
    #[inline]
    pub fn index(&mut self, length: usize) -> usize {
        self.below(length as u64) as usize
    }

    /// Uniform from 0 up to, but not including, 1.
    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1_u64 << 53) as f64
    }

    /// Uniform in the range.
    #[inline]
    pub fn uniform(&mut self, range: Range<f64>) -> f64 {
        range.start + (range.end - range.start) * self.unit()
    }

    /// True with this probability.
    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        self.unit() < probability
    }

    /// Exponentially distributed with this mean.
    #[inline]
    pub fn exponential(&mut self, mean: f64) -> f64 {
        -mean * libm::log(1.0 - self.unit())
    }

    /// Normally distributed with this mean and standard deviation.
    pub fn normal(&mut self, mean: f64, deviation: f64) -> f64 {
        // Marsaglia's polar method.
        loop {
            let (x, y) = (self.uniform(-1.0..1.0), self.uniform(-1.0..1.0));
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                return mean + deviation * x * (-2.0 * libm::log(square) / square).sqrt();
            }
        }
    }

    /// One of the items, or `None` if there are none.
    #[inline]
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> Option<&'a T> {
        items.get(self.index(items.len()))
    }

    /// Puts the items in a random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.index(last + 1));
        }
    }
}

impl<P: Send + Sync + 'static> Default for Random<P> {
    /// A stream that takes its seed from the agent that it is added to.
    fn default() -> Self {
        Self { state: [0; 2], purpose: PhantomData }
    }
}

impl<P: Send + Sync + 'static> Clone for Random<P> {
    fn clone(&self) -> Self {
        Self { state: self.state, purpose: PhantomData }
    }
}

impl<P: Send + Sync + 'static> rand_core::TryRng for Random<P> {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        Ok(self.bits() as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        Ok(self.bits())
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        rand_core::utils::fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}
