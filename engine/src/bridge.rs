//! How systems, hooks and the program reach the engine, which lives outside the `World` while it
//! runs.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use atomic_refcell::AtomicRefCell;
use bevy_ecs::prelude::*;
use parking_lot::Mutex;

use crate::agent::{Directory, TimerChange};
use crate::driver::Engine;
use crate::error::{SimError, SimResult};
use crate::plugin::Settings;
use crate::{Metric, SimPlugin, SimTime};

/// Work that needs the engine. It is done as soon as the running job ends, or before the next
/// run, so no errand ever waits across virtual time.
pub(crate) type Errand = Box<dyn FnOnce(&mut Engine, &mut World) -> SimResult + Send>;

/// A site's shared state. System parameters keep a clone, so they conflict with nothing.
#[derive(Resource, Clone)]
pub(crate) struct Bridge(Arc<Shared>);

pub(crate) struct Shared {
    pub settings: Settings,
    /// Not a resource, since looking one up takes a tenth of the time of a message. Nor a lock:
    /// whatever changes it runs alone.
    pub directory: AtomicRefCell<Directory>,
    pub metrics: Mutex<BTreeMap<String, Metric>>,
    pub timer_changes: Mutex<Vec<TimerChange>>,
    seed: AtomicU64,
    now: AtomicU64,
    has_errands: AtomicBool,
    errands: Mutex<Vec<Errand>>,
}

impl Bridge {
    pub fn new(settings: Settings, seed: u64) -> Self {
        Self(Arc::new(Shared {
            directory: AtomicRefCell::new(Directory::new(settings.site)),
            settings,
            metrics: Mutex::default(),
            timer_changes: Mutex::default(),
            seed: AtomicU64::new(seed),
            now: AtomicU64::new(0),
            has_errands: AtomicBool::new(false),
            errands: Mutex::default(),
        }))
    }

    /// The world's bridge. A world without [`SimPlugin`] gets the default settings.
    pub fn of(world: &mut World) -> Self {
        world.get_resource().cloned().unwrap_or_else(|| {
            SimPlugin::default().install(world);
            world.resource::<Self>().clone()
        })
    }

    /// What new random streams are derived from. A fork changes it.
    #[inline]
    pub fn seed(&self) -> u64 {
        self.seed.load(Relaxed)
    }

    pub fn set_seed(&self, seed: u64) {
        self.seed.store(seed, Relaxed);
    }

    #[inline]
    pub fn now(&self) -> SimTime {
        SimTime::from_nanos(self.now.load(Relaxed))
    }

    #[inline]
    pub fn set_now(&self, now: SimTime) {
        self.now.store(now.as_nanos(), Relaxed);
    }

    pub fn defer(
        &self,
        errand: impl FnOnce(&mut Engine, &mut World) -> SimResult + Send + 'static,
    ) {
        self.errands.lock().push(Box::new(errand));
        self.has_errands.store(true, Relaxed);
    }

    pub fn fail(&self, error: SimError) {
        self.defer(|_, _| Err(error));
    }

    #[inline]
    pub fn has_errands(&self) -> bool {
        self.has_errands.load(Relaxed)
    }

    /// Exchanges the waiting errands for an empty buffer.
    pub fn swap_errands(&self, empty: &mut Vec<Errand>) {
        self.has_errands.store(false, Relaxed);
        std::mem::swap(&mut *self.errands.lock(), empty);
    }
}

impl Deref for Bridge {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl FromWorld for Bridge {
    fn from_world(world: &mut World) -> Self {
        Self::of(world)
    }
}
