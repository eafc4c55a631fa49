//! Why a map could not be loaded.

use std::path::{Path, PathBuf};

use crate::{MAX_CELLS, MAX_FILE_BYTES};

/// A file that could not be loaded, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct MapError {
    /// The file at fault. For a ROS map it may be the image.
    pub path: PathBuf,
    /// What is wrong with it.
    pub fault: MapFault,
}

/// What is wrong with a map or a file of path problems.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MapFault {
    /// The file could not be opened or read.
    #[error("cannot read the file: {0}")]
    Unreadable(#[from] std::io::Error),
    /// The name's extension is not that of a map.
    #[error("not a known kind of map\nhelp: give a ROS map's .yaml file or a MovingAI .map file")]
    UnknownFormat,
    /// The file is longer than [`MAX_FILE_BYTES`].
    #[error("the file is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20)]
    FileTooLarge,
    /// The map has no cells, or more than [`MAX_CELLS`].
    #[error(
        "the map is {width} x {height} cells, and must have from 1 to {MAX_CELLS}\n\
         help: crop a large map, or save it at a coarser resolution"
    )]
    Size {
        /// In cells.
        width: usize,
        /// In cells.
        height: usize,
    },
    /// A ROS map's YAML is malformed or lacks a key.
    #[error("not a ROS map description: {0}")]
    Yaml(String),
    /// A ROS map's image could not be decoded.
    #[error("cannot decode the image: {0}\nhelp: save it as PGM, PNG or BMP")]
    Image(String),
    /// A setting is out of range.
    #[error("`{key}` is {found}, and must be {expected}")]
    Value {
        /// The setting's name.
        key: &'static str,
        /// What it is.
        found: String,
        /// What it may be.
        expected: String,
    },
    /// A line of a MovingAI file is not what the format calls for.
    #[error("line {line}: expected {expected}, found {found}")]
    Line {
        /// Counted from 1.
        line: usize,
        /// What should be there.
        expected: String,
        /// What is there.
        found: String,
    },
}

impl MapFault {
    pub(crate) fn in_file(self, path: &Path) -> MapError {
        MapError { path: path.to_owned(), fault: self }
    }

    pub(crate) fn value(key: &'static str, found: impl ToString, expected: impl ToString) -> Self {
        Self::Value { key, found: found.to_string(), expected: expected.to_string() }
    }
}
