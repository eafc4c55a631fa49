use std::borrow::Cow;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tickwright_engine::SimError;

use crate::files::{check_writable, read_error, write_error, write_whole};

/// A row's cells that are not empty, by the name of their column.
pub type Row = Vec<(String, String)>;

/// A CSV file that grows by whole rows, and by a column whenever a row brings a new one.
pub struct Sheet {
    path: PathBuf,
    columns: Vec<String>,
    file: File,
}

impl Sheet {
    /// Replaces the file in one step, with these columns first and these rows.
    pub fn create(path: &Path, mut columns: Vec<String>, rows: &[Row]) -> Result<Self, SimError> {
        check_writable(path)?;
        rows.iter().for_each(|row| add_columns(&mut columns, row));
        let mut text = line(columns.iter().map(String::as_str));
        rows.iter().for_each(|row| text.extend(line_of(row, &columns)));
        Ok(Self { path: path.to_owned(), columns, file: write_whole(path, &text)? })
    }

    /// The whole rows of a file. A last line that a crash cut off is left out.
    pub fn read(path: &Path) -> Result<Vec<Row>, SimError> {
        let text = std::fs::read(path).map_err(|fault| read_error(path, fault))?;
        let whole_lines = text.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let mut reader = csv::Reader::from_reader(&text[..whole_lines]);
        let columns = reader.headers().map_err(|fault| read_error(path, fault))?.clone();
        let row = |record: csv::StringRecord| {
            let cells = columns.iter().zip(&record).filter(|(_, cell)| !cell.is_empty());
            cells.map(|(column, cell)| (unguarded(column), unguarded(cell))).collect()
        };
        reader
            .into_records()
            .map(|record| record.map(row).map_err(|it| read_error(path, it)))
            .collect()
    }

    /// Adds a row, which is in the file when this returns.
    pub fn append(&mut self, row: &Row) -> Result<(), SimError> {
        let known = self.columns.len();
        add_columns(&mut self.columns, row);
        if self.columns.len() > known {
            *self = Self::create(&self.path, self.columns.clone(), &Self::read(&self.path)?)?;
        }
        let length = self.file.stream_position().map_err(|it| write_error(&self.path, it))?;
        self.file.write_all(&line_of(row, &self.columns)).map_err(|fault| {
            // Half a row could pass for a whole one. The first error is the one to report.
            let _ = self.file.set_len(length).and_then(|()| self.file.seek(SeekFrom::End(0)));
            write_error(&self.path, fault)
        })
    }
}

fn add_columns(columns: &mut Vec<String>, row: &Row) {
    for (column, _) in row {
        if !columns.contains(column) {
            columns.push(column.clone());
        }
    }
}

fn line_of(row: &Row, columns: &[String]) -> Vec<u8> {
    line(
        columns
            .iter()
            .map(|column| row.iter().find(|cell| cell.0 == *column).map_or("", |it| &it.1)),
    )
}

fn line<'a>(cells: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    // One line a row, so that a row that was cut off can be told.
    let cells = cells.map(|cell| guarded(cell).replace(['\r', '\n'], " "));
    writer
        .write_record(cells)
        .ok()
        .and_then(|()| writer.into_inner().ok())
        .expect("it writes to memory")
}

/// Keeps a spreadsheet from taking text for a formula.
fn guarded(cell: &str) -> Cow<'_, str> {
    let is_risky = cell.starts_with(['=', '+', '-', '@', '\t', '\r', '\'']);
    if is_risky && !cell.parse().is_ok_and(f64::is_finite) {
        format!("'{cell}").into()
    } else {
        cell.into()
    }
}

fn unguarded(cell: &str) -> String {
    cell.strip_prefix('\'').unwrap_or(cell).to_owned()
}
