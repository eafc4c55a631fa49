//! What journals and snapshots hold.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tickwright_engine::{Digest, JournalEntry, SimError, SimTime};

use crate::files::{read_error, write_error, write_whole};
use crate::frames::{FileKind, FrameReader, FrameWriter};

/// What a model was made from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup {
    /// The scenario's name.
    pub scenario: String,
    /// Every parameter, as it would be typed.
    pub settings: BTreeMap<String, String>,
    /// What was read from each file that a parameter names, in postcard's encoding.
    pub files: BTreeMap<String, Vec<u8>>,
}

/// The digest that a run had at some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Milestone {
    /// The time.
    pub time: SimTime,
    /// False before the first tick. Otherwise the tick at that time had run.
    pub has_run: bool,
    /// The digest.
    pub digest: Digest,
}

/// The contents of a journal or a snapshot: enough to repeat a run from its beginning.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recording {
    /// What the model was made from.
    pub setup: Setup,
    /// The seed that the run began with.
    pub seed: u64,
    /// All that the run took from its host.
    pub journal: Vec<JournalEntry>,
    /// In the order of their times. A snapshot has one.
    pub milestones: Vec<Milestone>,
    /// A snapshot's whole state, if the model allows, which spares repeating the run.
    pub image: Option<Vec<u8>>,
    /// When the run ended with an error, if it did.
    pub failed_at: Option<SimTime>,
    /// Whether a journal was never closed, as after a crash.
    pub is_cut_short: bool,
}

/// The stored form. Add variants only at the end.
#[derive(Serialize, Deserialize)]
enum Frame<'a> {
    Start { setup: Cow<'a, Setup>, seed: u64 },
    Entries(Cow<'a, [JournalEntry]>),
    Milestone(Milestone),
    Image(Cow<'a, [u8]>),
    End { failed_at: Option<SimTime> },
}

impl Recording {
    /// Reads a journal. One that was cut short is read up to its last whole entry.
    pub fn read_journal(path: &Path) -> Result<Self, SimError> {
        Self::read(path, FileKind::Journal)
    }

    /// Reads a snapshot.
    pub fn read_snapshot(path: &Path) -> Result<Self, SimError> {
        Self::read(path, FileKind::Snapshot)
    }

    fn read(path: &Path, kind: FileKind) -> Result<Self, SimError> {
        let truncated =
            || read_error(path, "it is truncated").help("get a whole copy of it, or make it again");
        let mut frames = FrameReader::open(path, kind)?;
        let Frame::Start { setup, seed } = frames.next()?.ok_or_else(truncated)? else {
            return Err(frames.damaged());
        };
        let mut recording =
            Self { setup: setup.into_owned(), seed, is_cut_short: true, ..Self::default() };
        while recording.is_cut_short
            && let Some(frame) = frames.next()?
        {
            match frame {
                Frame::Entries(entries) => recording.journal.extend(entries.into_owned()),
                Frame::Milestone(next) if next.time >= recording.end() => {
                    // A fork or input between two runs gives one time a second digest.
                    recording.milestones.pop_if(|last| last.time == next.time);
                    recording.milestones.push(next);
                }
                Frame::Image(image) => recording.image = Some(image.into_owned()),
                Frame::End { failed_at } => {
                    (recording.failed_at, recording.is_cut_short) = (failed_at, false)
                }
                Frame::Start { .. } | Frame::Milestone(_) => return Err(frames.damaged()),
            }
        }
        if recording.milestones.is_empty() || recording.is_cut_short && kind == FileKind::Snapshot {
            return Err(truncated());
        }
        Ok(recording)
    }

    /// The time up to which it holds the whole run.
    pub fn end(&self) -> SimTime {
        self.failed_at.or(self.milestones.last().map(|last| last.time)).unwrap_or_default()
    }

    /// The seed of its latest fork, or else the one that it began with.
    pub fn latest_seed(&self) -> u64 {
        let seed = |entry: &JournalEntry| match *entry {
            JournalEntry::Fork { seed, .. } => Some(seed),
            _ => None,
        };
        self.journal.iter().rev().find_map(seed).unwrap_or(self.seed)
    }

    /// Refuses now a path that [`Self::write_snapshot`] would refuse later.
    pub fn check_snapshot_path(path: &Path) -> Result<(), SimError> {
        FileKind::Snapshot.check_replaceable(path)
    }

    /// Refuses now a path that [`Self::begin_journal`] would refuse later.
    pub fn check_journal_path(path: &Path) -> Result<(), SimError> {
        FileKind::Journal.check_replaceable(path)
    }

    /// Writes it as a snapshot. It replaces an earlier one in one step, and refuses any other file.
    pub fn write_snapshot(&self, path: &Path) -> Result<(), SimError> {
        Self::check_snapshot_path(path)?;
        let mut frames = self.frames(FileKind::Snapshot);
        self.image.iter().for_each(|image| frames.push(&Frame::Image(image.into())));
        frames.push(&Frame::End { failed_at: None });
        write_whole(path, &frames.bytes).map(drop)
    }

    /// Writes it as the beginning of a journal. It replaces an earlier one, and refuses any other
    /// file.
    pub fn begin_journal(&self, path: &Path) -> Result<JournalWriter, SimError> {
        Self::check_journal_path(path)?;
        let mut frames = self.frames(FileKind::Journal);
        let file = write_whole(path, &std::mem::take(&mut frames.bytes))?;
        Ok(JournalWriter { path: path.to_owned(), file, frames })
    }

    fn frames(&self, kind: FileKind) -> FrameWriter {
        let mut frames = FrameWriter::new(kind);
        frames.push(&Frame::Start { setup: Cow::Borrowed(&self.setup), seed: self.seed });
        frames.push(&Frame::Entries(Cow::Borrowed(&self.journal)));
        self.milestones.iter().for_each(|&milestone| frames.push(&Frame::Milestone(milestone)));
        frames
    }
}

/// A journal that is being written. It only grows, so whatever a crash leaves can be replayed.
pub struct JournalWriter {
    path: PathBuf,
    file: File,
    frames: FrameWriter,
}

impl JournalWriter {
    /// Adds what the run has taken from its host since the last milestone, and the next one.
    pub fn append(
        &mut self,
        entries: &[JournalEntry],
        milestone: Milestone,
    ) -> Result<(), SimError> {
        self.write(entries, &Frame::Milestone(milestone))
    }

    /// Adds the last entries, and marks the journal as whole.
    pub fn close(
        mut self,
        entries: &[JournalEntry],
        failed_at: Option<SimTime>,
    ) -> Result<(), SimError> {
        self.write(entries, &Frame::End { failed_at })?;
        self.file.sync_all().map_err(|fault| write_error(&self.path, fault))
    }

    fn write(&mut self, entries: &[JournalEntry], then: &Frame) -> Result<(), SimError> {
        if !entries.is_empty() {
            self.frames.push(&Frame::Entries(entries.into()));
        }
        self.frames.push(then);
        let bytes = std::mem::take(&mut self.frames.bytes);
        self.file.write_all(&bytes).map_err(|fault| write_error(&self.path, fault))
    }
}
