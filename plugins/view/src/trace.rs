//! A run in Chrome's trace format, on virtual time.
//!
//! Each agent is a process, and so is each site, for its jobs. Slices on one track must nest, so runs
//! of a task that overlap get tracks of their own, and mail is written as async events.

use std::fmt::{self, Display};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bevy_app::App;
use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::json;
use tickwright_engine::{
    Address, AgentId, Observation, RunFate, SimAccess, SimApp, SimError, SimTime, SiteId, Watcher,
};
use tickwright_record::NewFile;

/// Writes every firing, run of a task and message to a file that Perfetto opens.
pub struct Trace(Arc<Mutex<Option<Output>>>);

struct Output {
    file: NewFile,
    ids: u64,
}

impl Trace {
    /// Traces these sites from now on. The file takes its name when it is closed.
    pub fn start<'a>(
        sites: impl IntoIterator<Item = &'a mut App>,
        path: &Path,
    ) -> Result<Self, SimError> {
        let mut output = Output { file: NewFile::create(path)?, ids: 0 };
        output.write(format_args!(r#"{{"displayTimeUnit":"ns","traceEvents":["#));
        let output = Arc::new(Mutex::new(Some(output)));
        for site in sites {
            let tracks = Tracks { site: site.site(), ..Tracks::default() };
            site.add_watcher(Tracer { output: output.clone(), tracks });
        }
        Ok(Self(output))
    }

    /// Adds what is unfinished at these sites, and finishes the file.
    pub fn close<'a>(self, sites: impl IntoIterator<Item = &'a mut App>) -> Result<(), SimError> {
        let shown = sites.into_iter().try_for_each(App::remove_watchers::<Tracer>);
        let mut output = self.0.lock().take().expect("only closing takes it");
        // Every event is followed by a comma, which JSON does not allow after the last.
        output.write(format_args!(r#"{{"ph":"M","name":"end","pid":0,"args":{{}}}}]}}"#));
        output.file.finish().and(shown)
    }
}

impl Output {
    fn write(&mut self, line: fmt::Arguments) {
        // The file keeps its first error for `check`.
        let _ = writeln!(self.file, "{line}");
    }

    /// `name` is a JSON string.
    fn event(
        &mut self,
        phase: char,
        name: &str,
        (pid, tid): Track,
        at: SimTime,
        rest: impl Display,
    ) {
        let at = Micros(at.as_nanos());
        self.write(format_args!(
            r#"{{"ph":"{phase}","name":{name},"pid":{pid},"tid":{tid},"ts":{at},{rest}}},"#
        ));
    }

    fn slice(&mut self, name: &str, track: Track, from: SimTime, to: SimTime) {
        let span = Micros(to.as_nanos() - from.as_nanos());
        self.event('X', name, track, from, format_args!(r#""dur":{span}"#));
    }

    /// A new process, or a new thread of one.
    fn add_track(&mut self, process: Option<u64>, name: &str) -> Track {
        self.ids += 1;
        let track = (process.unwrap_or(self.ids), self.ids);
        let kind = if process.is_some() { r#""thread_name""# } else { r#""process_name""# };
        self.event('M', kind, track, SimTime::ZERO, format_args!(r#""args":{{"name":{name}}}"#));
        track
    }
}

/// Exact, which a float would not be late in a long run.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

fn quoted(text: impl Display) -> String {
    json!(text.to_string()).to_string()
}

/// A process's id and a thread's.
type Track = (u64, u64);

struct Tracer {
    output: Arc<Mutex<Option<Output>>>,
    tracks: Tracks,
}

#[derive(Default)]
struct Tracks {
    site: SiteId,
    names: HashMap<Address, String>,
    /// `None` is the site's.
    processes: HashMap<Option<AgentId>, Process>,
}

struct Process {
    track: Track,
    lanes: HashMap<Address, Lanes>,
}

/// The tracks of one job or task, each with the end of its last slice.
struct Lanes {
    quoted_name: String,
    tracks: Vec<(Track, SimTime)>,
}

impl Tracks {
    fn name(&self, address: Address) -> String {
        self.names.get(&address).cloned().unwrap_or_else(|| address.to_string())
    }

    fn process(&mut self, owner: Option<AgentId>, output: &mut Output) -> &mut Process {
        self.processes.entry(owner).or_insert_with(|| {
            let name = match owner.map(|agent| (agent, self.names.get(&agent.into()))) {
                None => format!("site {}", self.site.0),
                Some((agent, None)) => format!("agent {agent}"),
                Some((agent, Some(name))) => format!("{name} ({agent})"),
            };
            Process { track: output.add_track(None, &quoted(name)), lanes: HashMap::default() }
        })
    }

    /// A track of this job that is free over this span, and the job's quoted name.
    fn lane(
        &mut self,
        (job, owner): (Address, Option<AgentId>),
        (from, to): (SimTime, SimTime),
        output: &mut Output,
    ) -> (Track, &str) {
        let is_new = !self.process(owner, output).lanes.contains_key(&job);
        let quoted_name = if is_new { quoted(self.name(job)) } else { String::new() };
        let process = self.process(owner, output);
        let lanes = process.lanes.entry(job).or_insert(Lanes { quoted_name, tracks: Vec::new() });
        let free = lanes.tracks.iter().position(|&(_, end)| end <= from).unwrap_or_else(|| {
            lanes.tracks.push((output.add_track(Some(process.track.0), &lanes.quoted_name), to));
            lanes.tracks.len() - 1
        });
        lanes.tracks[free].1 = to;
        (lanes.tracks[free].0, &lanes.quoted_name)
    }

    fn write(&mut self, now: SimTime, observation: &Observation, output: &mut Output) {
        match *observation {
            Observation::Named { address, name } => _ = self.names.insert(address, name.to_owned()),
            Observation::Despawned(agent) => {
                self.processes.remove(&Some(agent));
                self.names.remove(&agent.into());
            }
            Observation::Fired(job) => {
                let (track, name) = self.lane((job, None), (now, now), output);
                output.event('i', name, track, now, r#""s":"t""#);
            }
            Observation::Task { fate: RunFate::Declined, .. } => {}
            Observation::Task { task, owner, triggered, started, fate } => {
                let (track, _) = self.lane((task, owner), (triggered, now), output);
                output.slice(&json!(fate).to_string(), track, triggered, now);
                if let Some(started) = started.filter(|&started| started > triggered) {
                    output.slice(r#""waiting""#, track, triggered, started);
                }
            }
            Observation::Mail { kind, envelope, recipient, fate, .. } => {
                let track = self.process(recipient.agent(), output).track;
                output.ids += 1;
                let (kind, id) =
                    (quoted(kind), format!(r#""cat":"mail","id2":{{"local":{}}}"#, output.ids));
                let args = json!({"from": self.name(envelope.id().sender), "fate": fate});
                output.event(
                    'b',
                    &kind,
                    track,
                    envelope.sent(),
                    format_args!(r#"{id},"args":{args}"#),
                );
                output.event('e', &kind, track, envelope.due().max(envelope.sent()), id);
            }
            _ => {}
        }
    }
}

impl Watcher for Tracer {
    fn observe(&mut self, now: SimTime, observation: &Observation) -> Result<(), SimError> {
        let Some(output) = &mut *self.output.lock() else { return Ok(()) };
        self.tracks.write(now, observation, output);
        output.file.check()
    }
}
