use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tickwright_engine::{ErrorKind, SimError};

/// Replaces a file in one step, so that a crash leaves either the old one or the new one. Returns
/// the new file, ready to be added to.
pub fn write_whole(path: &Path, contents: &[u8]) -> Result<File, SimError> {
    let partial = partial_path(path);
    let written = File::create(&partial).and_then(|mut file| {
        file.write_all(contents)?;
        file.sync_all()?;
        std::fs::rename(&partial, path)?;
        Ok(file)
    });
    written.map_err(|fault| {
        // The first error is the one to report.
        let _ = std::fs::remove_file(&partial);
        write_error(path, fault)
    })
}

/// Finds out whether [`write_whole`] could work, and leaves the file alone.
pub fn check_writable(path: &Path) -> Result<(), SimError> {
    let partial = partial_path(path);
    let tried = match path.metadata() {
        Ok(existing) if !existing.is_file() => Err(io::Error::other("it is not a plain file")),
        _ => File::create(&partial).and_then(|_| std::fs::remove_file(&partial)),
    };
    tried.map_err(|fault| write_error(path, fault))
}

fn partial_path(path: &Path) -> PathBuf {
    path.with_added_extension(format!("{}.partial", std::process::id()))
}

pub(crate) fn write_error(path: &Path, fault: impl Display) -> SimError {
    SimError::new(ErrorKind::Output, format!("cannot write {}: {fault}", path.display()))
        .help("name a file in a folder that exists, on a disk with room")
}

pub(crate) fn read_error(path: &Path, fault: impl Display) -> SimError {
    SimError::new(ErrorKind::Input, format!("cannot read {}: {fault}", path.display()))
}
