//! The log of several machines, on NATS JetStream.
//!
//! All nodes' batches go to one stream, each in as many parts as the server's payload limit calls
//! for. A batch exists once its last part does, and of two for one window the first in the stream
//! stands. So appending is atomic and idempotent, however long ago the first attempt was.

mod connection;
mod feed;
mod queue;
mod server;
mod space;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use async_nats::header::NATS_MESSAGE_ID;
use async_nats::jetstream::Message;
use xxhash_rust::xxh3::xxh3_64;

use self::connection::{Connection, message};
use self::feed::Feed;
pub use self::queue::{Assignment, Queue, Sweep};
pub(crate) use self::server::Server;
use self::space::{BATCH, GRANT, Space};
use super::Log;
use crate::{SimResult, Via};

/// No running node can be waiting for an older batch than these.
const BATCHES_KEPT: usize = 2;
/// nats-server 2.9 can lose a stream's latest messages if it is killed while it purges. Nodes can
/// send their batches again, but not the grants, which are small.
const GRANTS_WORTH_PURGING: u64 = 10_000;

pub(crate) struct NatsLog {
    space: Space,
    batches: Feed,
    grants: Feed,
    /// What has arrived of the latest window that was read, and of those after it.
    windows: BTreeMap<u64, Window>,
    /// A server acknowledges before it syncs its disk, so these are sent again if it restarts.
    appended: VecDeque<(u16, u64, Vec<u8>)>,
    generation: u64,
    connection: Connection,
}

#[derive(Default)]
struct Window {
    /// No message of this window is earlier in the stream.
    first_sequence: Option<u64>,
    batches: HashMap<u16, Vec<u8>>,
    /// By node, hash and number of parts, and then by index.
    parts: HashMap<[u64; 3], BTreeMap<u64, Vec<u8>>>,
}

impl NatsLog {
    pub fn open(via: &Via, run: &str) -> SimResult<Self> {
        let (space, connection) = (Space { name: run.to_owned() }, Connection::open(via)?);
        Ok(Self {
            batches: space.feed(BATCH),
            grants: space.feed(GRANT),
            windows: BTreeMap::new(),
            appended: VecDeque::new(),
            generation: connection.generation(),
            space,
            connection,
        })
    }

    fn publish(&self, node: u16, window: u64, batch: &[u8]) -> SimResult {
        let (size, hash) = (self.connection.part_bytes(), xxh3_64(batch));
        let count = batch.len().div_ceil(size).max(1);
        (0..count).try_for_each(|index| {
            let part = message(&batch[index * size..batch.len().min((index + 1) * size)]);
            let part = part.message_id(format!("{window}.{node}.{hash}.{count}.{index}"));
            self.connection.publish(&self.space.subject(BATCH), &part)
        })
    }

    fn repeat_after_reconnecting(&mut self) -> SimResult {
        let generation = self.connection.generation();
        if std::mem::replace(&mut self.generation, generation) == generation {
            return Ok(());
        }
        self.appended.iter().try_for_each(|(node, window, it)| self.publish(*node, *window, it))
    }

    /// Takes in a part, unless it is of an earlier window than `oldest`, or is none of ours.
    fn file(&mut self, part: &Message, oldest: u64) -> Option<()> {
        let id = part.headers.as_ref()?.get(NATS_MESSAGE_ID)?.as_str().split('.');
        let id: Vec<u64> = id.map(|number| number.parse().ok()).collect::<Option<_>>()?;
        let [window, node, hash, count, index] = id.try_into().ok()?;
        let sender = u16::try_from(node).ok().filter(|_| window >= oldest)?;

        let (window, sequence) = (self.windows.entry(window).or_default(), self.batches.position());
        window.first_sequence = Some(window.first_sequence.map_or(sequence, |it| it.min(sequence)));
        let parts = window.parts.entry([node, hash, count]).or_default();
        parts.insert(index, part.payload.to_vec());
        if parts.len() as u64 == count {
            let parts: Vec<_> = std::mem::take(parts).into_values().collect();
            window.batches.entry(sender).or_insert_with(|| parts.concat());
        }
        Some(())
    }
}

impl Log for NatsLog {
    fn create(&mut self, setup: &[u8]) -> SimResult<Vec<u8>> {
        self.space.create(&self.connection, &[BATCH, GRANT], setup)
    }

    fn append(&mut self, node: u16, window: u64, batch: &[u8]) -> SimResult {
        self.repeat_after_reconnecting()?;
        if self.appended.len() == BATCHES_KEPT {
            self.appended.pop_front();
        }
        self.appended.push_back((node, window, batch.to_vec()));
        self.publish(node, window, batch)
    }

    fn read(&mut self, node: u16, window: u64, wait: Duration) -> SimResult<Option<Vec<u8>>> {
        let began = Instant::now();
        self.windows.retain(|&kept, _| kept >= window);
        loop {
            if let Some(batch) = self.windows.get(&window).and_then(|it| it.batches.get(&node)) {
                return Ok(Some(batch.clone()));
            }
            self.repeat_after_reconnecting()?;
            let part = self.batches.next(&self.connection, wait.saturating_sub(began.elapsed()))?;
            if std::mem::take(&mut self.batches.has_rewound) {
                self.windows.clear();
            }
            match part {
                Some(part) => _ = self.file(&part, window),
                None => return Ok(None),
            }
        }
    }

    fn grant(&mut self, grant: &[u8]) -> SimResult {
        self.connection.publish(&self.space.subject(GRANT), &message(grant))
    }

    fn next_grant(&mut self, wait: Duration) -> SimResult<Option<Vec<u8>>> {
        self.repeat_after_reconnecting()?;
        Ok(self.grants.next(&self.connection, wait)?.map(|grant| grant.payload.to_vec()))
    }

    fn trim(&mut self, window: u64) -> SimResult {
        let firsts = self.windows.range(window..).filter_map(|(_, it)| it.first_sequence);
        self.batches.purge(&self.connection, firsts.min().unwrap_or(0), 1)?;
        self.grants.purge(&self.connection, self.grants.position(), GRANTS_WORTH_PURGING)
    }

    fn put(&mut self, name: &str, note: &[u8]) -> SimResult {
        self.space.put(&self.connection, name, note)
    }

    fn get(&mut self, name: &str) -> SimResult<Option<Vec<u8>>> {
        self.space.get(&self.connection, name)
    }

    fn delete(&mut self) -> SimResult {
        self.space.delete(&self.connection)
    }
}
