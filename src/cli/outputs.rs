//! The files that a run writes beside its result.

use std::path::PathBuf;
use std::time::Duration;

use bevy_app::App;
use clap::Args;
use tickwright_engine::{Metric, SimApp, SimError, SimTime, Simulation, Summary};
#[cfg(feature = "sqlite")]
use tickwright_record::{MailLog, OpenMailLog};
use tickwright_record::{Row, Sheet, check_writable, real_path};

use super::options::parse;
use super::views::ViewOptions;
use crate::scenario::{BadInput, Failure};

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputOptions {
    /// Print the result as one JSON object
    #[arg(long)]
    json: bool,
    /// Write the metrics over time
    #[arg(long, value_name = "FILE.csv")]
    csv: Option<PathBuf>,
    /// The virtual time between the rows of `--csv`, and between a journal's digests
    /// [default: a hundredth of the run, and at most 10s]
    #[arg(long, value_name = "DURATION", value_parser = parse_interval)]
    every: Option<Duration>,
    /// Write every message to a SQLite file, which can be queried while the run goes on
    #[arg(long, value_name = "FILE.sqlite", hide = cfg!(not(feature = "sqlite")))]
    db: Option<PathBuf>,
    #[command(flatten)]
    pub views: ViewOptions,
}

fn parse_interval(text: &str) -> Result<Duration, String> {
    Some(parse::<Duration>(text)?)
        .filter(|it| !it.is_zero())
        .ok_or_else(|| "give a time above zero".into())
}

impl OutputOptions {
    /// Refuses to use one file for two things, among these outputs and those other files.
    pub fn check_distinct<'a>(
        &'a self,
        others: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<(), BadInput> {
        check_distinct(self.csv.iter().chain(&self.db).chain(self.views.paths()).chain(others))
    }
}

/// Refuses to use one file for two things.
pub(super) fn check_distinct<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> Result<(), BadInput> {
    let mut seen = Vec::new();
    for path in paths {
        let full = real_path(path);
        if seen.contains(&full) {
            return Err(BadInput::new(format!("{} is named twice", path.display()))
                .help("give each its own file"));
        }
        seen.push(full);
    }
    Ok(())
}

pub(super) struct Outputs<'a> {
    pub options: &'a OutputOptions,
    /// Whether something other than these outputs needs the run looked at on its way.
    pub looks_often: bool,
    series: Option<Series>,
    #[cfg(feature = "sqlite")]
    mail_log: (MailLog, Option<OpenMailLog>),
}

/// The metrics over time.
struct Series {
    sheet: Sheet,
    every: Duration,
    last_row: Option<SimTime>,
}

impl<'a> Outputs<'a> {
    pub fn new(options: &'a OutputOptions) -> Self {
        Self {
            options,
            looks_often: false,
            series: None,
            #[cfg(feature = "sqlite")]
            mail_log: Default::default(),
        }
    }

    /// What has a site feed the outputs. No file is touched yet, in case the model cannot be built.
    pub fn feed(&self) -> impl Fn(&mut App) -> Result<(), BadInput> + use<> {
        #[cfg(feature = "sqlite")]
        let watcher = self.options.db.as_ref().map(|_| self.mail_log.0.watcher());
        #[cfg(not(feature = "sqlite"))]
        let watcher = None::<fn(SimTime, &tickwright_engine::Observation)>;
        move |site| {
            watcher.iter().cloned().for_each(|watcher| _ = site.add_watcher(watcher));
            Ok(())
        }
    }

    pub fn is_json(&self) -> bool {
        self.options.json
    }

    /// Opens the files, and returns how often the run is to be looked at.
    pub fn open(
        &mut self,
        usual_interval: Duration,
        simulation: &mut Simulation,
    ) -> Result<Duration, BadInput> {
        let every = self.options.every.unwrap_or(usual_interval);
        self.options.csv.iter().try_for_each(|path| check_writable(path))?;
        if let Some(path) = &self.options.db {
            #[cfg(feature = "sqlite")]
            (self.mail_log.1 = Some(std::mem::take(&mut self.mail_log.0).open(path)?));
            #[cfg(not(feature = "sqlite"))]
            return Err(super::lacks_feature(&format!("--db {}", path.display()), "sqlite"));
        }
        if let Some(path) = &self.options.csv {
            let sheet = Sheet::create(path, vec!["time_s".to_owned()], &[])?;
            self.series.insert(Series { sheet, every, last_row: None }).add_row(simulation)?;
        }
        Ok(if self.looks_often || self.series.is_some() { every } else { Duration::MAX })
    }

    pub fn look(&mut self, simulation: &mut Simulation) -> Result<(), Failure> {
        let now = u128::from(simulation.now().as_nanos());
        let due = self.series.as_mut().filter(|series| now.is_multiple_of(series.every.as_nanos()));
        Ok(due.map_or(Ok(()), |series| series.add_row(simulation))?)
    }

    /// Closes every file, even after a failed run, and returns the first error.
    pub fn close(self, simulation: &mut Simulation) -> Result<(), SimError> {
        let closed = self.series.map_or(Ok(()), |mut series| series.add_row(simulation));
        #[cfg(feature = "sqlite")]
        let closed =
            closed.and(self.mail_log.1.map_or(Ok(()), |log| log.close(simulation.sites_mut())));
        closed
    }
}

impl Series {
    fn add_row(&mut self, simulation: &mut Simulation) -> Result<(), SimError> {
        let now = simulation.now();
        if self.last_row.replace(now) == Some(now) {
            return Ok(());
        }
        let row = vec![("time_s".to_owned(), now.as_secs_f64().to_string())];
        self.sheet.append(&with_metrics(row, &simulation.summary()?))
    }
}

/// Adds a cell for each metric. One whose name is taken gets `metric_` before it.
pub(super) fn with_metrics(mut row: Row, summary: &Summary) -> Row {
    for (name, metric) in &summary.metrics {
        let cell = match metric {
            Metric::Counter(count) => Some(count.to_string()),
            other => other.value().map(|value| value.to_string()),
        };
        let is_taken = name == "error" || row.iter().any(|(column, _)| column == name);
        row.extend(
            cell.map(|cell| (if is_taken { format!("metric_{name}") } else { name.clone() }, cell)),
        );
    }
    row
}
