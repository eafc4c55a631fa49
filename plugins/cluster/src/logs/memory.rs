//! The log of threads.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{CHARTER, Log, SPIN};
use crate::SimResult;

/// Stands for a node where grants are waited for.
const CONDUCTOR: u16 = u16::MAX;

#[derive(Default)]
pub(crate) struct Memory(Mutex<HashMap<String, Arc<Shared>>>);

#[derive(Default)]
struct Shared {
    contents: Mutex<Contents>,
    /// Each is for the batches of some nodes, so that one batch does not wake every reader.
    bells: [Condvar; 32],
}

#[derive(Default)]
struct Contents {
    batches: BTreeMap<(u64, u16), Arc<[u8]>>,
    grants: BTreeMap<u64, Vec<u8>>,
    grants_given: u64,
    notes: HashMap<String, Vec<u8>>,
}

pub(crate) struct MemoryLog {
    shared: Arc<Shared>,
    next_grant: u64,
}

impl Memory {
    pub fn open(&self, run: &str) -> MemoryLog {
        MemoryLog {
            shared: self.0.lock().entry(run.to_owned()).or_default().clone(),
            next_grant: 0,
        }
    }
}

impl Shared {
    fn bell(&self, node: u16) -> &Condvar {
        &self.bells[usize::from(node) % self.bells.len()]
    }

    fn add(&self, node: u16, change: impl FnOnce(&mut Contents)) {
        change(&mut self.contents.lock());
        self.bell(node).notify_all();
    }

    fn wait_for<T>(
        &self,
        node: u16,
        wait: Duration,
        look: impl Fn(&Contents) -> Option<T>,
    ) -> Option<T> {
        let (began, mut contents) = (Instant::now(), self.contents.lock());
        loop {
            let (found, waited) = (look(&contents), began.elapsed());
            if found.is_some() || waited >= wait {
                return found;
            }
            if waited < SPIN {
                MutexGuard::unlocked(&mut contents, std::thread::yield_now);
            } else {
                self.bell(node).wait_for(&mut contents, wait - waited);
            }
        }
    }
}

impl Log for MemoryLog {
    fn create(&mut self, setup: &[u8]) -> SimResult<Vec<u8>> {
        let notes = &mut self.shared.contents.lock().notes;
        Ok(notes.entry(CHARTER.to_owned()).or_insert_with(|| setup.to_vec()).clone())
    }

    fn append(&mut self, node: u16, window: u64, batch: &[u8]) -> SimResult {
        let batch = batch.into();
        self.shared
            .add(node, |contents| _ = contents.batches.entry((window, node)).or_insert(batch));
        Ok(())
    }

    fn read(&mut self, node: u16, window: u64, wait: Duration) -> SimResult<Option<Vec<u8>>> {
        let batch = self.shared.wait_for(node, wait, |it| it.batches.get(&(window, node)).cloned());
        Ok(batch.map(|batch| batch.to_vec()))
    }

    fn grant(&mut self, grant: &[u8]) -> SimResult {
        self.shared.add(CONDUCTOR, |contents| {
            contents.grants.insert(contents.grants_given, grant.to_vec());
            contents.grants_given += 1;
        });
        Ok(())
    }

    fn next_grant(&mut self, wait: Duration) -> SimResult<Option<Vec<u8>>> {
        let found = self.shared.wait_for(CONDUCTOR, wait, |contents| {
            contents.grants.range(self.next_grant..).next().map(|(&id, grant)| (id, grant.clone()))
        });
        Ok(found.map(|(id, grant)| {
            self.next_grant = id + 1;
            grant
        }))
    }

    fn trim(&mut self, window: u64) -> SimResult {
        let Contents { batches, grants, .. } = &mut *self.shared.contents.lock();
        *batches = batches.split_off(&(window, 0));
        *grants = grants.split_off(&self.next_grant.saturating_sub(1));
        Ok(())
    }

    fn put(&mut self, name: &str, note: &[u8]) -> SimResult {
        self.shared.contents.lock().notes.insert(name.to_owned(), note.to_vec());
        Ok(())
    }

    fn get(&mut self, name: &str) -> SimResult<Option<Vec<u8>>> {
        Ok(self.shared.contents.lock().notes.get(name).cloned())
    }

    fn delete(&mut self) -> SimResult {
        *self.shared.contents.lock() = Contents::default();
        Ok(())
    }
}
