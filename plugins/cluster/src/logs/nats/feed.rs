//! Reading a stream in order, across reconnections.
//!
//! The client library's ordered consumer takes ten seconds to notice a restart of the server, and
//! cannot tell an idle stream from a dead consumer. This asks.

use std::time::{Duration, Instant};

use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, PullConsumer, pull};
use async_nats::jetstream::stream::LastRawMessageErrorKind::NoMessageFound;
use futures_util::StreamExt;
use tickwright_engine::{hours, mins};
use tokio::time::timeout;

use super::connection::{Connection, Fault};
use crate::SimResult;
use crate::pulse::BEAT;

/// How many messages are asked for at once. They then come as soon as they are stored.
const PULL: usize = 128;

pub(super) struct Feed {
    stream: String,
    /// The latest message's sequence number, and when it was stored.
    last: Option<(u64, i128)>,
    reading: Option<Reading>,
    /// Set when it starts again from the first message, for its owner to clear.
    pub has_rewound: bool,
}

struct Reading {
    consumer: PullConsumer,
    generation: u64,
    pull: Option<pull::Batch>,
    delivered: u64,
}

impl Feed {
    pub fn new(stream: String) -> Self {
        Self { stream, last: None, reading: None, has_rewound: false }
    }

    /// The sequence number of the latest message that it has returned, or 0.
    pub fn position(&self) -> u64 {
        self.last.map_or(0, |(sequence, _)| sequence)
    }

    /// The next message, or `None` if the stream has no more after this wait. If the server has
    /// lost messages, it starts again from the first.
    pub fn next(&mut self, connection: &Connection, wait: Duration) -> SimResult<Option<Message>> {
        let began = Instant::now();
        loop {
            // In short waits, since only the end of one finds out that the consumer is gone.
            let left = wait.saturating_sub(began.elapsed());
            let attempt = async || self.attempt(connection, left.min(BEAT)).await;
            let message = connection.persist_waiting(left.min(BEAT), attempt)?;
            if message.is_some() || left <= BEAT {
                return Ok(message);
            }
        }
    }

    /// Drops the messages before this one, if there are at least `least`.
    pub fn purge(&self, connection: &Connection, before: u64, least: u64) -> SimResult {
        connection.persist(async || {
            let stream = connection.jetstream.get_stream(&self.stream).await?;
            // After a restart, the number may be that of a later message.
            let generation = self.reading.as_ref().map(|reading| reading.generation);
            let is_current = generation == Some(connection.generation());
            if is_current && before >= stream.cached_info().state.first_sequence.max(1) + least {
                stream.purge().sequence(before).await?;
            }
            Ok(())
        })
    }

    async fn attempt(
        &mut self,
        connection: &Connection,
        wait: Duration,
    ) -> Result<Option<Message>, Fault> {
        // Put back only on success, so that any failure is followed by a new consumer.
        let kept = self.reading.take().filter(|it| it.generation == connection.generation());
        let mut reading = match kept {
            Some(reading) => reading,
            None => self.begin(connection).await?,
        };
        let message = match timeout(wait, reading.next()).await {
            Ok(message) => Some(message?),
            Err(_) => {
                let stream = connection.jetstream.get_stream(&self.stream).await?;
                if reading.generation != connection.generation() {
                    return Err("the connection was lost".into());
                }
                let state = &stream.cached_info().state;
                let is_behind = state.messages > 0 && state.last_sequence > self.position();
                if is_behind { Some(reading.next().await?) } else { None }
            }
        };
        if let Some(message) = &message {
            let info = message.info()?;
            reading.delivered += 1;
            if info.consumer_sequence != reading.delivered {
                return Err("a message was lost on its way".into());
            }
            self.last = Some((info.stream_sequence, info.published.unix_timestamp_nanos()));
        }
        self.reading = Some(reading);
        Ok(message)
    }

    async fn begin(&mut self, connection: &Connection) -> Result<Reading, Fault> {
        let generation = connection.generation();
        let stream = connection.jetstream.get_stream_no_info(&self.stream).await?;
        if let Some((sequence, time)) = self.last {
            // A server that lost its latest messages gives their numbers to others.
            match stream.get_raw_message(sequence).await {
                Ok(stored) if stored.time.unix_timestamp_nanos() == time => {}
                Err(fault) if fault.kind() != NoMessageFound => return Err(fault.into()),
                _ => (self.last, self.has_rewound) = (None, true),
            }
        }
        let config = pull::Config {
            deliver_policy: DeliverPolicy::ByStartSequence { start_sequence: self.position() + 1 },
            ack_policy: AckPolicy::None,
            memory_storage: true,
            inactive_threshold: mins(1),
            ..Default::default()
        };
        let consumer = stream.create_consumer(config).await?;
        Ok(Reading { consumer, generation, pull: None, delivered: 0 })
    }
}

impl Reading {
    async fn next(&mut self) -> Result<Message, Fault> {
        loop {
            if let Some(pull) = &mut self.pull
                && let Some(message) = pull.next().await
            {
                return message;
            }
            let request = self.consumer.batch().max_messages(PULL).expires(hours(1));
            self.pull = Some(request.messages().await?);
        }
    }
}
