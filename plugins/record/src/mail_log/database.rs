use std::fmt::Write;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags, Statement, TransactionBehavior, params};
use tickwright_engine::{Address, ErrorKind, Fate, MailId, SimError, SimTime};

use super::{Batch, Entry};

/// "TWML", which marks the file as a mail log.
const APPLICATION_ID: i32 = 0x5457_4d4c;
const FORMAT_VERSION: i32 = 1;

const SCHEMA: &str = "
DROP TABLE IF EXISTS agents;
DROP TABLE IF EXISTS mail;
CREATE TABLE agents (
    id TEXT PRIMARY KEY, name TEXT, spawned_ns INTEGER NOT NULL, despawned_ns INTEGER
);
CREATE TABLE mail (
    id TEXT, sender TEXT, recipient TEXT, type TEXT, sent_ns INTEGER, due_ns INTEGER,
    reply_to TEXT, fate TEXT, body TEXT, topic TEXT
);";
const MAIL_COLUMNS: usize = 10;
/// Inserting many rows in one statement halves the cost of each.
const ROWS_PER_INSERT: usize = 64;

pub(super) struct Database {
    path: PathBuf,
    connection: Connection,
    labels: Labels,
}

impl Database {
    pub fn create(path: &Path) -> Result<Self, SimError> {
        let refuse = |fault: &dyn std::fmt::Display| {
            error(path, fault)
                .help("name a new file, or an earlier mail log, in a folder that exists")
        };
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE
            | OpenFlags::SQLITE_OPEN_CREATE
            | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        // SQLite gives some relative names, such as `:memory:`, a meaning of their own.
        let connection = Connection::open_with_flags(Path::new(".").join(path), flags)
            .map_err(|it| refuse(&it))?;
        let identify = "SELECT * FROM pragma_application_id, pragma_user_version, \
                        (SELECT count(*) FROM sqlite_schema)";
        let (id, version, tables): (i32, i64, i64) =
            connection.query_row(identify, [], |row| row.try_into()).map_err(|it| refuse(&it))?;
        if id != APPLICATION_ID && tables > 0 {
            return Err(refuse(&"it is a database of another kind"));
        }
        if version > FORMAT_VERSION.into() {
            let fault =
                format!("its format is version {version}, and this release knows {FORMAT_VERSION}");
            return Err(refuse(&fault));
        }
        let set_up = format!(
            "PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
             BEGIN IMMEDIATE;
             PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT_VERSION};
             {SCHEMA} COMMIT;"
        );
        connection.execute_batch(&set_up).map_err(|it| refuse(&it))?;
        Ok(Self { path: path.to_owned(), connection, labels: Labels::default() })
    }

    /// Writes the batch in one transaction, and empties it.
    pub fn write(&mut self, batch: &mut Batch) -> Result<(), SimError> {
        let written = if batch.entries.is_empty() { Ok(()) } else { self.insert(batch) };
        batch.entries.clear();
        batch.text.clear();
        written.map_err(|fault| {
            error(&self.path, &fault).help("free some space, and let other programs only read it")
        })
    }

    fn insert(&mut self, batch: &Batch) -> rusqlite::Result<()> {
        let transaction =
            self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let change =
            |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
        let inserter = |rows| {
            let row = format!("({})", ["?"; MAIL_COLUMNS].join(","));
            transaction
                .prepare_cached(&format!("INSERT INTO mail VALUES {}", vec![row; rows].join(",")))
        };
        let (mut many, mut one) = (inserter(ROWS_PER_INSERT)?, inserter(1)?);
        let messages = batch.entries.iter().filter(|it| matches!(it, Entry::Mail { .. })).count();
        let (mut text, mut row) = (&batch.text[..], 0);

        for entry in &batch.entries {
            match *entry {
                Entry::Spawned(agent, time) => {
                    let sql = "INSERT INTO agents (id, spawned_ns) VALUES (?, ?)";
                    change(sql, params![agent.to_string(), nanos(time)])?;
                }
                Entry::Despawned(agent, time) => {
                    let sql = "UPDATE agents SET despawned_ns = ? WHERE id = ?";
                    change(sql, params![nanos(time), agent.to_string()])?;
                }
                Entry::Named(address, ref name) => match (address.agent(), address.site()) {
                    (Some(agent), _) => {
                        change(
                            "UPDATE agents SET name = ? WHERE id = ?",
                            params![name, agent.to_string()],
                        )?;
                    }
                    (None, Some(site)) => {
                        _ = self.labels.names.insert(address, format!("{}:job:{name}", site.0))
                    }
                    (None, None) => _ = self.labels.names.insert(address, name.clone()),
                },
                Entry::Mail { envelope, recipient, fate, kind_len, body_len } => {
                    let mut next_text =
                        |length| text.split_off(..length).expect("it was written with its entry");
                    let (kind, body) = (next_text(kind_len), next_text(body_len));
                    let is_in_full_insert = row < messages - messages % ROWS_PER_INSERT;
                    let (statement, place) = if is_in_full_insert {
                        (&mut many, row % ROWS_PER_INSERT)
                    } else {
                        (&mut one, 0)
                    };
                    let mut cells = Cells { statement, next: place * MAIL_COLUMNS + 1 };
                    let labels = &mut self.labels;
                    cells.bind(labels.of_mail(envelope.id()))?;
                    cells.bind(labels.of(envelope.id().sender))?;
                    cells.bind(labels.of(recipient))?;
                    cells.bind(ValueRef::Text(kind))?;
                    cells.bind(ValueRef::Integer(nanos(envelope.sent())))?;
                    cells.bind(ValueRef::Integer(nanos(envelope.due())))?;
                    cells.bind(
                        envelope.reply_to().map_or(ValueRef::Null, |id| labels.of_mail(id)),
                    )?;
                    cells.bind(name_of(fate).into())?;
                    cells.bind(ValueRef::Text(body))?;
                    cells.bind(if envelope.to().is_topic() {
                        labels.of(envelope.to())
                    } else {
                        ValueRef::Null
                    })?;
                    row += 1;
                    if !is_in_full_insert || row % ROWS_PER_INSERT == 0 {
                        cells.statement.raw_execute()?;
                    }
                }
            }
        }
        drop((many, one));
        transaction.commit()
    }
}

struct Cells<'a, 'connection> {
    statement: &'a mut Statement<'connection>,
    next: usize,
}

impl Cells<'_, '_> {
    fn bind(&mut self, value: ValueRef) -> rusqlite::Result<()> {
        self.next += 1;
        self.statement.raw_bind_parameter(self.next - 1, value)
    }
}

/// Addresses and ids as text, with jobs and topics by name.
#[derive(Default)]
struct Labels {
    names: HashMap<Address, String>,
    buffer: String,
}

impl Labels {
    fn of(&mut self, address: Address) -> ValueRef<'_> {
        self.buffer.clear();
        match self.names.get(&address) {
            Some(name) => self.buffer.push_str(name),
            None => _ = write!(self.buffer, "{address}"),
        }
        self.buffer.as_str().into()
    }

    fn of_mail(&mut self, id: MailId) -> ValueRef<'_> {
        self.of(id.sender);
        _ = write!(self.buffer, "/{}", id.number);
        self.buffer.as_str().into()
    }
}

fn name_of(fate: Fate) -> &'static str {
    match fate {
        Fate::Delivered => "delivered",
        Fate::Lost => "lost",
        Fate::Undeliverable => "undeliverable",
        Fate::Late => "late",
        Fate::InFlight => "in flight",
    }
}

/// SQLite's integers end at 292 years.
fn nanos(time: SimTime) -> i64 {
    time.as_nanos().try_into().unwrap_or(i64::MAX)
}

fn error(path: &Path, fault: &dyn std::fmt::Display) -> SimError {
    SimError::new(
        ErrorKind::Output,
        format!("cannot write the mail log {}: {fault}", path.display()),
    )
}
