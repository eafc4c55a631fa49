//! The container of journals and snapshots: a header, then frames that each carry a checksum.
//!
//! A frame's length has a checksum of its own, so that damage to it is not taken for a file that
//! ends early. Each frame's checksum seeds the next, so that none can be dropped or moved.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tickwright_engine::SimError;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::files::{check_writable, read_error, write_error};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Journal,
    Snapshot,
}

impl FileKind {
    fn magic(self) -> [u8; 8] {
        match self {
            Self::Journal => *b"TWJOURNL",
            Self::Snapshot => *b"TWSNAPSH",
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Journal => "journal",
            Self::Snapshot => "snapshot",
        }
    }

    /// Refuses a path that cannot be written, or that holds something else than this kind of file.
    pub fn check_replaceable(self, path: &Path) -> Result<(), SimError> {
        check_writable(path)?;
        let start =
            File::open(path).and_then(|mut file| read_up_to(&mut file, 8)).unwrap_or_default();
        if self.magic().starts_with(&start) {
            return Ok(());
        }
        Err(write_error(path, format!("it exists, and is no {}", self.name()))
            .help("name another file, or delete it"))
    }
}

fn read_up_to(file: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}

/// Turns values into the bytes of a file.
pub(crate) struct FrameWriter {
    pub bytes: Vec<u8>,
    checksum: u64,
}

impl FrameWriter {
    pub fn new(kind: FileKind) -> Self {
        let bytes = [&kind.magic()[..], &FORMAT_VERSION.to_le_bytes()].concat();
        Self { checksum: xxh3_64_with_seed(&bytes, 0), bytes }
    }

    pub fn push(&mut self, value: &impl Serialize) {
        let payload = postcard::to_stdvec(value).expect("frames hold plain data");
        for part in [&(payload.len() as u64).to_le_bytes()[..], &payload] {
            self.checksum = xxh3_64_with_seed(part, self.checksum);
            self.bytes.extend(part);
            self.bytes.extend(self.checksum.to_le_bytes());
        }
    }
}

pub(crate) struct FrameReader<'a> {
    path: &'a Path,
    file: BufReader<File>,
    checksum: u64,
}

impl<'a> FrameReader<'a> {
    pub fn open(path: &'a Path, kind: FileKind) -> Result<Self, SimError> {
        let mut file = BufReader::new(File::open(path).map_err(|it| read_error(path, it))?);
        let header = read_up_to(&mut file, 12).map_err(|it| read_error(path, it))?;
        let kinds = [FileKind::Journal, FileKind::Snapshot];
        match kinds.into_iter().find(|it| header.starts_with(&it.magic())) {
            Some(found) if found == kind => {}
            Some(found) => {
                return Err(read_error(
                    path,
                    format!("it is a {}, not a {}", found.name(), kind.name()),
                )
                .help("`replay` and `diff` take journals, and `resume` takes a snapshot"));
            }
            None => {
                return Err(read_error(path, format!("it is not a Tickwright {}", kind.name()))
                    .help("`--record` writes journals, and `--save` snapshots"));
            }
        }
        let reader = Self { path, file, checksum: xxh3_64_with_seed(&header, 0) };
        match header[8..].try_into().map(u32::from_le_bytes) {
            Ok(FORMAT_VERSION) => Ok(reader),
            Ok(newer) if newer > FORMAT_VERSION => {
                let fault = format!(
                    "its format is version {newer}, and this release knows {FORMAT_VERSION}"
                );
                Err(read_error(path, fault).help("use the release that wrote it, or a later one"))
            }
            _ => Err(reader.damaged()),
        }
    }

    /// The next value, or `None` if the file ends before its frame does.
    pub fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, SimError> {
        let Some(length) = self.checked(8)? else { return Ok(None) };
        let length = u64::from_le_bytes(length.try_into().expect("eight bytes were asked for"));
        let payload = self.checked(length)?;
        payload.map(|it| postcard::from_bytes(&it).map_err(|_| self.damaged())).transpose()
    }

    fn checked(&mut self, length: u64) -> Result<Option<Vec<u8>>, SimError> {
        let wanted = length.saturating_add(8);
        let mut bytes =
            read_up_to(&mut self.file, wanted).map_err(|it| read_error(self.path, it))?;
        if (bytes.len() as u64) < wanted {
            return Ok(None);
        }
        let stored = bytes.split_off(bytes.len() - 8);
        self.checksum = xxh3_64_with_seed(&bytes, self.checksum);
        if stored == self.checksum.to_le_bytes() { Ok(Some(bytes)) } else { Err(self.damaged()) }
    }

    pub fn damaged(&self) -> SimError {
        read_error(self.path, "it is damaged").help("get a whole copy of it, or make it again")
    }
}
