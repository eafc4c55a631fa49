use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tickwright_engine::{ErrorKind, SimError};

/// A file that takes its name only once it is whole, so that a crash or a full disk leaves what was
/// there before. Dropping it discards it.
pub struct NewFile {
    path: PathBuf,
    /// Where `path` leads, so that a link stays a link.
    target: PathBuf,
    partial: PathBuf,
    writer: BufWriter<File>,
    /// Kept for `finish`, since not every writer of a format passes errors on.
    first_fault: Option<String>,
}

impl NewFile {
    /// Starts a file beside that path. It fails if the path could not be written.
    pub fn create(path: &Path) -> Result<Self, SimError> {
        let existing = path.metadata().ok();
        if existing.as_ref().is_some_and(|it| !it.is_file())
            || path.to_string_lossy().ends_with(std::path::is_separator)
        {
            return Err(write_error(path, "it is not a plain file"));
        }
        let (target, permissions) = (real_path(path), existing.map(|it| it.permissions()));
        if permissions.as_ref().is_some_and(|it| it.readonly()) {
            return Err(write_error(path, "it is read-only").help("name another file"));
        }
        let partial = target.with_added_extension(format!("{}.partial", std::process::id()));
        let file = File::create(&partial).map_err(|fault| write_error(path, fault))?;
        // Some file systems have no permissions to keep.
        let _ = permissions.map(|permissions| file.set_permissions(permissions));
        let writer = BufWriter::with_capacity(1 << 16, file);
        Ok(Self { path: path.to_owned(), target, partial, writer, first_fault: None })
    }

    /// Fails if any write has failed.
    pub fn check(&self) -> Result<(), SimError> {
        self.first_fault.as_ref().map_or(Ok(()), |fault| Err(write_error(&self.path, fault)))
    }

    /// Puts the file in place in one step, and returns it, ready to be added to.
    pub fn finish(mut self) -> Result<File, SimError> {
        self.check()?;
        let finished = self.writer.flush().and_then(|()| {
            self.writer.get_ref().sync_all()?;
            std::fs::rename(&self.partial, &self.target)?;
            self.writer.get_ref().try_clone()
        });
        finished.map_err(|fault| write_error(&self.path, fault))
    }

    fn noting<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|fault| _ = self.first_fault.get_or_insert_with(|| fault.to_string()))
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.writer.write_all(bytes);
        self.noting(outcome).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.writer.flush();
        self.noting(outcome)
    }
}

impl Seek for NewFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let outcome = self.writer.seek(to);
        self.noting(outcome)
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        // A finished file is no longer there, and an earlier error is the one to report.
        let _ = std::fs::remove_file(&self.partial);
    }
}

/// The same for every way to name one file, whether or not it exists yet.
pub fn real_path(path: &Path) -> PathBuf {
    let in_real_folder = || {
        let full = std::path::absolute(path).ok()?;
        Some(full.parent()?.canonicalize().ok()?.join(full.file_name()?))
    };
    path.canonicalize().ok().or_else(in_real_folder).unwrap_or_else(|| path.to_owned())
}

/// Replaces a file in one step. Returns the new file, ready to be added to.
pub fn write_whole(path: &Path, contents: &[u8]) -> Result<File, SimError> {
    let mut file = NewFile::create(path)?;
    file.write_all(contents).map_err(|fault| write_error(path, fault))?;
    file.finish()
}

/// Finds out whether [`write_whole`] could work, and leaves the file alone.
pub fn check_writable(path: &Path) -> Result<(), SimError> {
    NewFile::create(path).map(drop)
}

pub(crate) fn write_error(path: &Path, fault: impl Display) -> SimError {
    SimError::new(ErrorKind::Output, format!("cannot write {}: {fault}", path.display()))
        .help("name a file in a folder that exists, on a disk with room")
}

pub(crate) fn read_error(path: &Path, fault: impl Display) -> SimError {
    SimError::new(ErrorKind::Input, format!("cannot read {}: {fault}", path.display()))
}
