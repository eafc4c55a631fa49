//! The log of the processes of one machine: a SQLite file, which can hold many runs.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::types::FromSql;
use rusqlite::{
    Connection, ErrorCode, OpenFlags, OptionalExtension, ToSql, TransactionBehavior, params,
};
use tickwright_engine::{ErrorKind, SimError};

use super::{CHARTER, Log, poll};
use crate::SimResult;
use crate::frame::{FORMAT_VERSION, check_version};

/// "TWND", which marks the file as a log of nodes.
const APPLICATION_ID: i32 = 0x5457_4e44;

const SCHEMA: &str = "
CREATE TABLE IF NOT EXISTS batches (
    run TEXT, window INTEGER, node INTEGER, bytes BLOB NOT NULL, PRIMARY KEY (run, window, node)
);
CREATE TABLE IF NOT EXISTS grants (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, bytes BLOB NOT NULL
);
CREATE TABLE IF NOT EXISTS notes (
    run TEXT, name TEXT, bytes BLOB NOT NULL, PRIMARY KEY (run, name)
);";

pub(crate) struct SqliteLog {
    path: PathBuf,
    run: String,
    timeout: Duration,
    /// `None` until there is a log at the path, since only creating a run may make the file.
    connection: Option<Connection>,
    last_grant: i64,
}

impl SqliteLog {
    pub fn open(path: &Path, run: &str, timeout: Duration) -> SimResult<Self> {
        let (path, run) = (path.to_owned(), run.to_owned());
        let mut log = Self { path, run, timeout, connection: None, last_grant: 0 };
        log.connect(false).map(|()| log)
    }

    fn connect(&mut self, may_create: bool) -> SimResult {
        if self.connection.is_some() || !(may_create || self.path.exists()) {
            return Ok(());
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // SQLite gives some relative names, such as `:memory:`, a meaning of their own.
        let opened = Connection::open_with_flags(Path::new(".").join(&self.path), flags);
        let mut connection = opened.map_err(|fault| self.refusal(fault))?;
        // Its own wait for a lock is a millisecond at least, which is many windows.
        connection.busy_timeout(Duration::ZERO).map_err(|fault| self.refusal(fault))?;

        let identify = "SELECT * FROM pragma_application_id, pragma_user_version,
                        (SELECT count(*) FROM sqlite_schema)";
        let identity = self.when_free(|| connection.query_row(identify, [], |row| row.try_into()));
        match identity? {
            (APPLICATION_ID, version, _) => check_version(version, self.path.display())?,
            (0, 0, 0) if !may_create => return Ok(()),
            (0, 0, 0) => self.when_free(|| set_up(&mut connection))?,
            (_, _, _) => return Err(self.refusal("it is a database of another kind")),
        }
        // A crash of the machine can then lose the latest batches, which the nodes make again.
        self.when_free(|| connection.execute_batch("PRAGMA synchronous = NORMAL"))?;
        self.connection = Some(connection);
        Ok(())
    }

    /// Tries again for as long as another connection holds the lock.
    fn when_free<T>(&self, mut attempt: impl FnMut() -> rusqlite::Result<T>) -> SimResult<T> {
        let done = poll(self.timeout, || match attempt() {
            Ok(value) => Ok(Some(value)),
            Err(fault) if fault.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
            Err(fault) => Err(self.refusal(fault)),
        });
        done?.ok_or_else(|| {
            let cause = format!("{} has been locked for {:?}", self.path.display(), self.timeout);
            SimError::new(ErrorKind::Unreachable, cause).help("let other programs only read it")
        })
    }

    fn refusal(&self, fault: impl Display) -> SimError {
        let cause = format!("cannot keep a log in {}: {fault}", self.path.display());
        SimError::new(ErrorKind::Input, cause).help(
            "name a new file, or an earlier log of nodes, in a folder on a local disk with room",
        )
    }

    /// Runs a statement whose first parameter is the run, and returns its first row if any.
    fn query<A: FromSql, B: FromSql>(
        &mut self,
        sql: &str,
        values: &[&dyn ToSql],
    ) -> SimResult<Option<(A, B)>> {
        self.connect(false)?;
        let Some(connection) = &self.connection else { return Ok(None) };
        let values = [params![self.run], values].concat();
        self.when_free(|| {
            connection.prepare_cached(sql)?.query_row(&*values, |row| row.try_into()).optional()
        })
    }

    fn execute(&mut self, sql: &str, values: &[&dyn ToSql]) -> SimResult {
        self.query::<i64, i64>(sql, values).map(drop)
    }

    fn bytes(&mut self, sql: &str, values: &[&dyn ToSql]) -> SimResult<Option<Vec<u8>>> {
        Ok(self.query::<i64, _>(sql, values)?.map(|(_, bytes)| bytes))
    }
}

fn set_up(connection: &mut Connection) -> rusqlite::Result<()> {
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(&format!(
        "PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION}; {SCHEMA}"
    ))?;
    transaction.commit()
}

impl Log for SqliteLog {
    fn create(&mut self, setup: &[u8]) -> SimResult<Vec<u8>> {
        self.connect(true)?;
        self.execute("INSERT OR IGNORE INTO notes VALUES (?, ?, ?)", params![CHARTER, setup])?;
        self.get(CHARTER).map(Option::unwrap_or_default)
    }

    fn append(&mut self, node: u16, window: u64, batch: &[u8]) -> SimResult {
        let sql = "INSERT OR IGNORE INTO batches VALUES (?, ?, ?, ?)";
        self.execute(sql, params![window as i64, node, batch])
    }

    fn read(&mut self, node: u16, window: u64, wait: Duration) -> SimResult<Option<Vec<u8>>> {
        let sql = "SELECT rowid, bytes FROM batches WHERE run = ? AND window = ? AND node = ?";
        poll(wait, || self.bytes(sql, params![window as i64, node]))
    }

    fn grant(&mut self, grant: &[u8]) -> SimResult {
        self.execute("INSERT INTO grants (run, bytes) VALUES (?, ?)", params![grant])
    }

    fn next_grant(&mut self, wait: Duration) -> SimResult<Option<Vec<u8>>> {
        let sql = "SELECT id, CAST(bytes AS BLOB) FROM grants WHERE run = ? AND id > ? ORDER BY id";
        let last = self.last_grant;
        Ok(poll(wait, || self.query(sql, params![last]))?.map(|(id, grant)| {
            self.last_grant = id;
            grant
        }))
    }

    fn trim(&mut self, window: u64) -> SimResult {
        let last_grant = self.last_grant;
        self.execute("DELETE FROM batches WHERE run = ? AND window < ?", params![window as i64])?;
        self.execute("DELETE FROM grants WHERE run = ? AND id < ?", params![last_grant])
    }

    fn put(&mut self, name: &str, note: &[u8]) -> SimResult {
        self.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", params![name, note])
    }

    fn get(&mut self, name: &str) -> SimResult<Option<Vec<u8>>> {
        let sql = "SELECT rowid, CAST(bytes AS BLOB) FROM notes WHERE run = ? AND name = ?";
        self.bytes(sql, params![name])
    }

    fn delete(&mut self) -> SimResult {
        // The notes go last: while the set-up is there, no other run can take up the batches.
        ["batches", "grants", "notes"]
            .iter()
            .try_for_each(|table| self.execute(&format!("DELETE FROM {table} WHERE run = ?"), &[]))
    }
}
