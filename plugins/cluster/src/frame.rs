//! The container of all that is stored in postcard's encoding: a kind, a version, the payload, and
//! a checksum.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tickwright_engine::{ErrorKind, SimError};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::SimResult;

pub(crate) const FORMAT_VERSION: u32 = 1;

/// What a frame is, and where it belongs. One that is found anywhere else fails its checksum.
#[derive(Clone, Copy)]
pub(crate) struct Frame {
    magic: [u8; 4],
    place: u64,
}

impl Frame {
    #[cfg(feature = "nats")]
    pub const WORK: Self = Self { magic: *b"TWWK", place: 0 };

    pub fn batch(node: u16, window: u64) -> Self {
        Self { magic: *b"TWBA", place: window << 16 | u64::from(node) }
    }

    pub fn checkpoint(node: u16) -> Self {
        Self { magic: *b"TWCP", place: node.into() }
    }

    pub fn seal(self, value: &impl Serialize) -> Vec<u8> {
        let header = [self.magic, FORMAT_VERSION.to_le_bytes()].concat();
        let mut bytes = postcard::to_extend(value, header).expect("frames hold plain data");
        bytes.extend(xxh3_64_with_seed(&bytes, self.place).to_le_bytes());
        bytes
    }

    /// `what` names the frame in an error.
    pub fn open<T: DeserializeOwned>(self, bytes: &[u8], what: impl Display) -> SimResult<T> {
        let is_whole = |(body, checksum): &(&[u8], &[u8; 8])| {
            xxh3_64_with_seed(body, self.place).to_le_bytes() == **checksum
        };
        let (body, _) = bytes.split_last_chunk().filter(is_whole).ok_or_else(|| damaged(&what))?;
        let contents = body.strip_prefix(&self.magic).and_then(<[u8]>::split_first_chunk);
        let (version, payload) = contents.ok_or_else(|| damaged(&what))?;
        check_version(u32::from_le_bytes(*version), &what)?;
        postcard::from_bytes(payload).map_err(|_| damaged(&what))
    }
}

pub(crate) fn check_version(version: u32, what: impl Display) -> SimResult {
    if version == FORMAT_VERSION {
        return Ok(());
    }
    let cause = format!("{what} has format {version}, and this release knows {FORMAT_VERSION}");
    Err(SimError::new(ErrorKind::Input, cause).help("use the release that wrote it"))
}

pub(crate) fn damaged(what: impl Display) -> SimError {
    SimError::new(ErrorKind::Input, format!("{what} is damaged"))
        .help("delete the run, and start it again")
}
