//! Reading files, and the limits that every format shares.

use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::MapFault;

/// The most cells in a map: 8192 x 8192, which at 5 cm is 400 m square.
pub const MAX_CELLS: usize = 1 << 26;

/// The most bytes in any one file.
pub const MAX_FILE_BYTES: u64 = 1 << 29;

/// How wide a cell may be, in metres.
pub const RESOLUTIONS: RangeInclusive<f64> = 0.001..=100.0;

pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, MapFault> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    if file.metadata()?.len() > MAX_FILE_BYTES {
        return Err(MapFault::FileTooLarge);
    }
    // A pipe or a device does not tell its length.
    let length = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if length as u64 > MAX_FILE_BYTES { Err(MapFault::FileTooLarge) } else { Ok(bytes) }
}

pub(crate) fn read_text(path: &Path) -> Result<String, MapFault> {
    let (bytes, mut text) = (read_bytes(path)?, String::new());
    DecodeReaderBytesBuilder::new().strip_bom(true).build(&bytes[..]).read_to_string(&mut text)?;
    Ok(text)
}

pub(crate) fn check_size(width: usize, height: usize) -> Result<(), MapFault> {
    let fits = (1..=MAX_CELLS).contains(&width.saturating_mul(height));
    if fits { Ok(()) } else { Err(MapFault::Size { width, height }) }
}

pub(crate) fn check_resolution(key: &'static str, metres: f64) -> Result<(), MapFault> {
    let (least, most) = RESOLUTIONS.into_inner();
    match RESOLUTIONS.contains(&metres) {
        true => Ok(()),
        false => Err(MapFault::value(key, metres, format!("from {least} to {most} metres a cell"))),
    }
}
