//! The streams of one run or sweep, and its notes.

use async_nats::jetstream::context::{DeleteStreamErrorKind, GetStreamErrorKind};
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind};
use async_nats::jetstream::{self, ErrorCode};
use tickwright_engine::secs;

use super::connection::{Connection, message};
use super::feed::Feed;
use crate::SimResult;
use crate::logs::CHARTER;

pub(super) const BATCH: &str = "batch";
pub(super) const GRANT: &str = "grant";
pub(super) const RESULT: &str = "result";
const NOTE: &str = "note";
/// On a note that is stored in parts: which of two sets has them, and how many there are.
const PARTS_HEADER: &str = "Tickwright-Parts";

/// Each kind of thing has a stream of its own, so that trimming one is cheap.
pub(super) struct Space {
    pub name: String,
}

impl Space {
    pub fn subject(&self, kind: &str) -> String {
        format!("tickwright.{}.{kind}", self.name)
    }

    pub fn feed(&self, kind: &str) -> Feed {
        Feed::new(self.stream(kind))
    }

    fn stream(&self, kind: &str) -> String {
        format!("tickwright_{kind}_{}", self.name)
    }

    fn note_subject(&self, name: &str) -> String {
        format!("{}.{name}", self.subject(NOTE))
    }

    /// Creates the notes and these other streams. Returns the charter, which is the first one given.
    pub fn create(&self, to: &Connection, kinds: &[&str], charter: &[u8]) -> SimResult<Vec<u8>> {
        let config = |kind: &str, subject| stream::Config {
            name: self.stream(kind),
            subjects: vec![subject],
            // Readers drop duplicates too, so this only saves room.
            duplicate_window: secs(10),
            ..Default::default()
        };
        kinds.iter().try_for_each(|kind| to.create_stream(&config(kind, self.subject(kind))))?;
        let notes = config(NOTE, self.note_subject(">"));
        to.create_stream(&stream::Config { max_messages_per_subject: 1, ..notes })?;
        let first = message(charter).expected_last_subject_sequence(0);
        to.publish(&self.note_subject(CHARTER), &first)?;
        self.get(to, CHARTER).map(Option::unwrap_or_default)
    }

    /// A large note's parts go to the set that is not in use, and one last message switches to it.
    pub fn put(&self, to: &Connection, name: &str, note: &[u8]) -> SimResult {
        let (subject, parts) = (self.note_subject(name), note.chunks(to.part_bytes()));
        if parts.len() <= 1 {
            return to.publish(&subject, &message(note));
        }
        let in_use = self.last_on(to, &subject)?.as_ref().and_then(parts_of);
        let (set, count) = (in_use.map_or(0, |(set, _)| set ^ 1), parts.len());
        for (index, part) in parts.enumerate() {
            to.publish(&format!("{subject}.{set}.{index}"), &message(part))?;
        }
        to.publish(&subject, &message(&[]).header(PARTS_HEADER, format!("{set} {count}")))
    }

    pub fn get(&self, from: &Connection, name: &str) -> SimResult<Option<Vec<u8>>> {
        if !self.exists(from)? {
            return Ok(None);
        }
        let subject = self.note_subject(name);
        let Some(head) = self.last_on(from, &subject)? else { return Ok(None) };
        let (mut note, (set, count)) = (head.payload.to_vec(), parts_of(&head).unwrap_or_default());
        for index in 0..count {
            // Without it the note is short, which its checksum shows.
            let Some(part) = self.last_on(from, &format!("{subject}.{set}.{index}"))? else {
                break;
            };
            note.extend_from_slice(&part.payload);
        }
        Ok(Some(note))
    }

    /// nats-server 2.9 crashes if it is asked for a message of a stream that it is still creating.
    fn exists(&self, at: &Connection) -> SimResult<bool> {
        at.persist(async || match at.jetstream.get_stream(self.stream(NOTE)).await {
            Ok(stream) => Ok(stream.cached_info().state.messages > 0),
            Err(fault) => match fault.kind() {
                GetStreamErrorKind::JetStream(error) if is_absence(&error) => Ok(false),
                _ => Err(fault.into()),
            },
        })
    }

    fn last_on(&self, from: &Connection, subject: &str) -> SimResult<Option<StreamMessage>> {
        from.persist(async || {
            let stream = from.jetstream.get_stream_no_info(self.stream(NOTE)).await?;
            match stream.get_last_raw_message_by_subject(subject).await {
                Ok(message) => Ok(Some(message)),
                Err(fault) => match fault.kind() {
                    LastRawMessageErrorKind::NoMessageFound => Ok(None),
                    LastRawMessageErrorKind::JetStream(error) if is_absence(&error) => Ok(None),
                    _ => Err(fault.into()),
                },
            }
        })
    }

    pub fn delete(&self, at: &Connection) -> SimResult {
        // The notes go last: while the charter is there, no other run can take up the batches.
        [BATCH, GRANT, RESULT, NOTE].iter().try_for_each(|kind| {
            at.persist(async || match at.jetstream.delete_stream(self.stream(kind)).await {
                Ok(_) => Ok(()),
                Err(fault) => match fault.kind() {
                    DeleteStreamErrorKind::JetStream(error) if is_absence(&error) => Ok(()),
                    _ => Err(fault.into()),
                },
            })
        })
    }
}

fn parts_of(head: &StreamMessage) -> Option<(u8, usize)> {
    let (set, count) = head.headers.get(PARTS_HEADER)?.as_str().split_once(' ')?;
    set.parse().ok().zip(count.parse().ok())
}

fn is_absence(error: &jetstream::Error) -> bool {
    error.error_code() == ErrorCode::STREAM_NOT_FOUND
}
