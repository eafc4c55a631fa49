//! Sweeps across machines: a work queue of runs, and a stream of each sweep's results.
//!
//! A worker holds a run by saying several times a second that it is at it. If that stops for the
//! timeout, the server gives the run to another. So a result can come twice, with the same key.

use std::collections::{BTreeMap, HashSet};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use async_nats::Subscriber;
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::stream::{self, RetentionPolicy};
use async_nats::jetstream::{AckKind, Message};
use futures_util::{FutureExt, StreamExt};
use serde::{Deserialize, Serialize};
use tickwright_engine::{ErrorKind, SimError};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::connection::{Connection, message};
use super::feed::Feed;
use super::space::{RESULT, Space};
use crate::charter::Charter;
use crate::frame::{FORMAT_VERSION, Frame};
use crate::logs::CHARTER;
use crate::pulse::BEAT;
use crate::via::check_name;
use crate::{SimResult, Via};

const WORKERS: &str = "workers";

/// The runs that wait for the workers of one program.
pub struct Queue {
    /// Of its stream, and the start of its subjects.
    name: String,
    consumer: PullConsumer,
    /// The latest attachment that a worker fetched, with its name.
    attachment: (String, Vec<u8>),
    connection: Connection,
}

/// A run, as a worker gets it.
#[non_exhaustive]
pub struct Assignment<'a> {
    /// What was given to [`Sweep::add`].
    pub job: &'a [u8],
    /// What was given with it.
    pub attachment: &'a [u8],
    /// How many workers have taken it before, and fallen silent.
    pub failed_attempts: u64,
}

#[derive(Serialize, Deserialize)]
struct Order {
    sweep: String,
    attachment: String,
    job: Vec<u8>,
}

impl Queue {
    /// Opens the queue of the program that this text describes, so that a worker gets only runs
    /// that it can do.
    pub fn open(via: &Via, program: &str) -> Result<Self, SimError> {
        let program = format!("{FORMAT_VERSION} {} {program}", env!("CARGO_PKG_VERSION"));
        let name = format!("tickwright_queue_{:016x}", xxh3_64(program.as_bytes()));
        let connection = Connection::open(via)?;
        connection.create_stream(&stream::Config {
            name: name.clone(),
            subjects: vec![format!("{name}.run.*")],
            retention: RetentionPolicy::WorkQueue,
            ..Default::default()
        })?;
        let consumer = connection.persist(async || {
            let stream = connection.jetstream.get_stream_no_info(&name).await?;
            Ok(stream.get_or_create_consumer(WORKERS, consumer_config(via)).await?)
        })?;
        Ok(Self { name, consumer, attachment: Default::default(), connection })
    }

    /// Begins the sweep of this name, or takes it up again with the results that it has.
    pub fn into_sweep(self, name: &str) -> Result<Sweep, SimError> {
        check_name(name)?;
        let (space, to) = (Space { name: name.to_owned() }, &self.connection);
        let charter = serde_json::to_vec(&Charter::new(0, false, BTreeMap::new()));
        space.create(to, &[RESULT], &charter.expect("plain data"))?;
        let beats = to.persist(async || {
            // The sweep's timeout replaces whichever the queue had.
            to.jetstream.create_consumer_on_stream(consumer_config(&to.via), &self.name).await?;
            Ok(to.client.subscribe(self.beat_subject()).await?)
        })?;
        Ok(Sweep {
            results: space.feed(RESULT),
            space,
            beats,
            attachments: HashSet::new(),
            generation: to.generation(),
            silence: Duration::ZERO,
            suffix: String::new(),
            queue: self,
        })
    }

    /// Waits a moment for a run, and has `work` make its result on another thread. Returns whether
    /// there was one.
    pub fn serve(
        &mut self,
        work: impl FnOnce(Assignment) -> Vec<u8> + Send,
    ) -> Result<bool, SimError> {
        let taken = self.connection.persist_waiting(BEAT, async || {
            self.connection.client.publish(self.beat_subject(), Vec::new().into()).await?;
            let mut pull = self.consumer.batch().max_messages(1).expires(BEAT).messages().await?;
            pull.next().await.transpose()
        })?;
        let Some(taken) = taken else { return Ok(false) };
        // A run that cannot be read, or whose sweep or attachment is gone, is dropped. A sweep that
        // still misses it adds it again.
        if let Ok(Order { sweep, attachment, job }) = Frame::WORK.open(&taken.payload, "a run")
            && let space = (Space { name: sweep })
            && space.get(&self.connection, CHARTER)?.is_some()
            && self.fetch(attachment, &space, &taken)?
        {
            let failed_attempts = taken.info().map_or(0, |info| info.delivered.max(1) as u64 - 1);
            let assignment =
                Assignment { job: &job, attachment: &self.attachment.1, failed_attempts };
            let result = self.holding(&taken, || work(assignment));
            if space.get(&self.connection, CHARTER)?.is_some() {
                let result = Frame::WORK.seal(&(xxh3_128(&taken.payload), result));
                self.connection.publish(&space.subject(RESULT), &message(&result))?;
            }
        }
        self.connection.persist(async || taken.double_ack().await).map(|()| true)
    }

    /// Returns false if the server has lost the attachment.
    fn fetch(&mut self, name: String, space: &Space, taken: &Message) -> SimResult<bool> {
        if self.attachment.0 != name {
            // On a connection of its own, since this one is busy with holding the run.
            let get = || space.get(&Connection::open(&self.connection.via)?, &name);
            let whole = self.holding(taken, get)?.filter(|bytes| attachment_name(bytes) == name);
            let Some(bytes) = whole else { return Ok(false) };
            self.attachment = (name, bytes);
        }
        Ok(true)
    }

    /// Does something on another thread, while this one keeps its hold on the run.
    fn holding<T: Send>(&self, taken: &Message, work: impl FnOnce() -> T + Send) -> T {
        let (client, (done, outcome)) = (&self.connection.client, mpsc::channel());
        let beat = async || {
            taken.ack_with(AckKind::Progress).await?;
            client.publish(self.beat_subject(), Vec::new().into()).await?;
            Ok::<_, async_nats::Error>(client.flush().await?)
        };
        std::thread::scope(|scope| {
            scope.spawn(move || done.send(work()));
            loop {
                match outcome.recv_timeout(BEAT) {
                    Ok(value) => return value,
                    Err(RecvTimeoutError::Disconnected) => panic!("the work has panicked"),
                    // A beat that is lost costs at most that the run is done twice.
                    Err(RecvTimeoutError::Timeout) => {
                        let beat = async { tokio::time::timeout(BEAT * 4, beat()).await };
                        let _ = self.connection.runtime.block_on(beat);
                    }
                }
            }
        })
    }

    /// Whether no run waits, and no worker has one.
    fn is_empty(&self) -> SimResult<bool> {
        let info = self.connection.persist(async || Ok(self.consumer.get_info().await?))?;
        Ok(info.num_pending == 0 && info.num_ack_pending == 0)
    }

    fn beat_subject(&self) -> String {
        format!("{}.beat", self.name)
    }
}

fn consumer_config(via: &Via) -> pull::Config {
    pull::Config {
        durable_name: Some(WORKERS.to_owned()),
        ack_wait: via.timeout,
        max_ack_pending: -1,
        // The default of 512 would be the most threads that could wait for a run.
        max_waiting: 1 << 16,
        ..Default::default()
    }
}

fn attachment_name(bytes: &[u8]) -> String {
    format!("attachment-{:032x}", xxh3_128(bytes))
}

/// One sweep's end of a [`Queue`].
pub struct Sweep {
    space: Space,
    results: Feed,
    beats: Subscriber,
    attachments: HashSet<String>,
    generation: u64,
    silence: Duration,
    /// Of each run's subject. After a crash, a server can hold a run that it will never hand out.
    suffix: String,
    queue: Queue,
}

impl Sweep {
    /// The key that the result of this run will have.
    pub fn key(&self, job: &[u8], attachment: &[u8]) -> u128 {
        xxh3_128(&self.order(job, attachment_name(attachment)))
    }

    /// Queues a run, unless it is queued. An attachment can be large, and is sent only once.
    pub fn add(&mut self, job: &[u8], attachment: &[u8]) -> Result<(), SimError> {
        let (name, to) = (attachment_name(attachment), &self.queue.connection);
        if self.attachments.insert(name.clone()) {
            self.space.put(to, &name, attachment)?;
        }
        let order = self.order(job, name);
        let subject = format!("{}.run.{:032x}{}", self.queue.name, xxh3_128(&order), self.suffix);
        to.publish(&subject, &message(&order).expected_last_subject_sequence(0))
    }

    fn order(&self, job: &[u8], attachment: String) -> Vec<u8> {
        Frame::WORK.seal(&Order { sweep: self.space.name.clone(), attachment, job: job.to_vec() })
    }

    /// The next result that has come in, with its key.
    pub fn next_result(&mut self) -> Result<Option<(u128, Vec<u8>)>, SimError> {
        self.result_within(Duration::ZERO)
    }

    /// Waits for the next result. Returns `None` if the server may have lost runs: take the
    /// results that have come in, and add the rest again. Fails if no worker has been heard of for
    /// the timeout.
    pub fn await_result(&mut self) -> Result<Option<(u128, Vec<u8>)>, SimError> {
        let mut waited = Duration::ZERO;
        loop {
            if waited >= Via::LONG_WAIT && self.queue.is_empty()? {
                self.suffix = self.queue.connection.client.new_inbox().replace('.', "");
                self.attachments.clear();
                return Ok(None);
            }
            waited += BEAT;
            let generation = self.queue.connection.generation();
            if std::mem::replace(&mut self.generation, generation) != generation {
                self.attachments.clear();
                return Ok(None);
            }
            let result = self.result_within(BEAT)?;
            let beats = std::iter::from_fn(|| self.beats.next().now_or_never().flatten()).count();
            self.silence = if beats > 0 { Duration::ZERO } else { self.silence + BEAT };
            if result.is_some() {
                self.silence = Duration::ZERO;
                return Ok(result);
            }
            let via = &self.queue.connection.via;
            if self.silence >= via.timeout {
                let cause = format!("no worker has been at {via} for {:?}", via.timeout);
                return Err(SimError::new(ErrorKind::Unreachable, cause)
                    .help("start this same program's `worker`, and then the sweep again"));
            }
            if self.silence == Via::LONG_WAIT {
                via.tell(format_args!("waiting for a worker, for up to {:?}", via.timeout));
            }
        }
    }

    fn result_within(&mut self, wait: Duration) -> SimResult<Option<(u128, Vec<u8>)>> {
        let result = self.results.next(&self.queue.connection, wait)?;
        let what = format_args!("a result of `{}`", self.space.name);
        result.map(|result| Frame::WORK.open(&result.payload, what)).transpose()
    }

    /// Deletes the sweep's results from the server. Workers drop any run of it that is left.
    pub fn finish(self) -> Result<(), SimError> {
        self.space.delete(&self.queue.connection)
    }
}
