use std::path::Path;
use std::time::Duration;

use tickwright_engine::{
    ErrorKind, JournalEntry, SimError, SimPlugin, SimTime, Simulation, Stopped, Summary, ms, secs,
};
use tickwright_record::{JournalWriter, Milestone, Recording};

use super::{Failure, Model};

/// A simulation that remembers how it came to be, so that it can be recorded, saved, resumed,
/// forked, replayed and reset.
///
/// It knows of the model, the seed, and what came through a [`Control`](crate::Control) or from the
/// host's clock. It does not know of changes that the program makes between runs.
///
/// ```
/// # use tickwright::{prelude::*, record::Recording, scenarios::phold};
/// # let path = std::env::temp_dir().join(format!("phold-{}.snapshot", std::process::id()));
/// let model = phold::SCENARIO.model(["agents=10"])?;
/// let mut run = Run::start(&model, SimPlugin::default())?;
/// run.run_for(secs(1))?;
/// run.save(&path)?;
///
/// let snapshot = Recording::read_snapshot(&path)?;
/// let mut resumed = Run::resume(&model, SimPlugin::default(), &snapshot)?;
/// run.run_for(secs(1))?;
/// resumed.run_for(secs(1))?;
/// assert_eq!(resumed.summary()?, run.summary()?);
/// # std::fs::remove_file(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Run {
    model: Model,
    plugin: SimPlugin,
    simulation: Simulation,
    history: History,
}

struct History {
    recording: Recording,
    writer: Option<JournalWriter>,
    is_kept: bool,
}

/// Looks at a run on its way.
type Look<'a> = &'a mut dyn FnMut(&mut Simulation) -> Result<(), Failure>;

impl Run {
    /// Builds the model, ready for its first tick.
    pub fn start(model: &Model, plugin: SimPlugin) -> Result<Self, Failure> {
        let mut simulation = model.build(plugin.clone())?;
        let (setup, seed, journal) =
            (model.setup().clone(), plugin.chosen_seed(), simulation.take_journal());
        let history = History {
            recording: Recording { setup, seed, journal, ..Recording::default() },
            writer: None,
            is_kept: true,
        };
        Ok(Self { model: model.clone(), plugin, simulation, history })
    }

    /// Builds the model so that, up to the recording's end, it repeats that run. The recording's
    /// seed replaces the plugin's.
    pub fn following(
        model: &Model,
        plugin: SimPlugin,
        recording: &Recording,
    ) -> Result<Self, Failure> {
        let mut run = Self::start(model, plugin.seed(recording.seed))?;
        run.simulation.follow(&recording.journal, recording.end())?;
        run.history.recording.journal.clone_from(&recording.journal);
        Ok(run)
    }

    /// Repeats a recorded run flat out, and fails as soon as a digest differs.
    pub fn replay(
        model: &Model,
        plugin: SimPlugin,
        recording: &Recording,
    ) -> Result<Self, Failure> {
        let mut run = Self::following(model, plugin, recording)?;
        let control = run.simulation.control();
        let pace = control.status().pace;
        control.set_pace(None);
        run.verify(recording, Duration::MAX, &mut |_| Ok(()))?;
        control.set_pace(pace);
        Ok(run)
    }

    /// Brings back the run that a snapshot was taken of: directly if it has an image, and otherwise
    /// by replay. Either way the digest is verified.
    ///
    /// If the model cannot take the image, as after a change to its types, that is an error, and
    /// [`Self::replay`] can still repeat the run. The model's watchers have then seen a simulation
    /// that was given up, so give the replay new ones.
    pub fn resume(model: &Model, plugin: SimPlugin, snapshot: &Recording) -> Result<Self, Failure> {
        let Some(image) = &snapshot.image else { return Self::replay(model, plugin, snapshot) };
        let mut run = Self::start(model, plugin.seed(snapshot.seed))?;
        let restored = run.simulation.restore(image).and_then(|()| milestone(&mut run.simulation));
        let fault = match restored {
            Ok(restored) if snapshot.milestones.last() == Some(&restored) => {
                run.history.recording.journal.clone_from(&snapshot.journal);
                return Ok(run);
            }
            Ok(_) => "its digest comes out different".to_owned(),
            Err(fault) => fault.to_string(),
        };
        let cause = format!("the snapshot's image cannot be restored: {fault}");
        Err(SimError::new(ErrorKind::Diverged, cause)
            .help("`Run::replay` can do without it")
            .into())
    }

    /// Runs one that is [`following`](Self::following) a recording to its end.
    pub(crate) fn verify(
        &mut self,
        recording: &Recording,
        every: Duration,
        look: Look,
    ) -> Result<Stopped, Failure> {
        let (mut last_same, mut stopped) = (None, Stopped::AtEnd);
        for &Milestone { time, has_run, digest } in &recording.milestones {
            let mut is_there = !has_run;
            while !is_there {
                stopped = self.simulation.run_looking(time, every, &mut *look)?;
                if stopped == Stopped::Interrupted {
                    return Ok(stopped);
                }
                is_there = self.simulation.now() == time;
            }
            if self.simulation.digest()? != digest {
                return Err(divergence(last_same, time).into());
            }
            last_same = Some(time);
        }
        if let Some(time) = recording.failed_at {
            stopped = self.simulation.run_looking(time, every, look)?;
        }
        Ok(stopped)
    }

    /// The simulation, to read and to steer.
    pub fn simulation_mut(&mut self) -> &mut Simulation {
        &mut self.simulation
    }

    /// For a run that will be neither recorded nor saved, whose history would only fill memory.
    pub(crate) fn forget_history(&mut self) {
        self.history.is_kept = false;
        self.simulation.stop_journal();
    }

    /// Gives up the history, and keeps the simulation.
    pub fn into_simulation(mut self) -> Simulation {
        self.forget_history();
        self.simulation
    }

    /// The simulation's summary.
    pub fn summary(&mut self) -> Result<Summary, SimError> {
        self.simulation.summary()
    }

    /// Runs for this long, including the tick at its end.
    pub fn run_for(&mut self, span: Duration) -> Result<Stopped, Failure> {
        let every = self.history.writer.is_some().then(|| self.milestone_interval(span));
        self.run_looking(span, every.unwrap_or(Duration::MAX), &mut |_| Ok(()))
    }

    /// A hundredth of the run, but often enough that a crash loses little of a long or paced one.
    pub(crate) fn milestone_interval(&mut self, span: Duration) -> Duration {
        let pace = self.simulation.control().status().pace;
        let wall_second = pace.and_then(|pace| Duration::try_from_secs_f64(pace.speed).ok());
        (span / 100).min(wall_second.unwrap_or(secs(10))).max(ms(1).min(span))
    }

    /// Runs, calling `look` and adding to the journal at each multiple of `every`.
    pub(crate) fn run_looking(
        &mut self,
        span: Duration,
        every: Duration,
        look: Look,
    ) -> Result<Stopped, Failure> {
        let Self { simulation, history, .. } = self;
        let stopped = simulation.run_looking(simulation.now() + span, every, |simulation| {
            history.catch_up(simulation)?;
            look(simulation)
        });
        stopped.inspect_err(|failure| {
            if matches!(failure, Failure::Run(error) if !error.can_go_on()) {
                self.give_up(failure);
            }
        })
    }

    /// Closes any journal as that of a failed run, which is the one most worth having.
    pub(crate) fn give_up(&mut self, failure: &Failure) {
        if let Failure::Run(error) = failure {
            let _ = self.close_journal(error.time());
        }
    }

    /// Starts a journal, which holds the run from its beginning. Close it with
    /// [`Self::stop_recording`].
    pub fn record(&mut self, path: &Path) -> Result<(), SimError> {
        self.stop_recording()?;
        self.history.writer = Some(self.recording()?.begin_journal(path)?);
        Ok(())
    }

    /// Marks the journal as whole, and closes it.
    pub fn stop_recording(&mut self) -> Result<(), SimError> {
        self.close_journal(None)
    }

    fn close_journal(&mut self, failed_at: Option<SimTime>) -> Result<(), SimError> {
        let entries = self.history.take_entries(&mut self.simulation);
        self.history.writer.take().map_or(Ok(()), |writer| writer.close(&entries, failed_at))
    }

    /// What would repeat the run up to now.
    pub fn recording(&mut self) -> Result<Recording, SimError> {
        let written = self.history.catch_up(&mut self.simulation)?;
        let latest = written.map_or_else(|| milestone(&mut self.simulation), Ok)?;
        Ok(Recording { milestones: vec![latest], ..self.history.recording.clone() })
    }

    /// Writes a snapshot. If the model declares its state registered and that is seen to be false,
    /// the snapshot resumes by replay, and this returns why.
    pub fn save(&mut self, path: &Path) -> Result<Option<SimError>, SimError> {
        // First, since waiting for the computes can add to the journal.
        let image = self.simulation.image();
        let snapshot = Recording { image: image.clone().unwrap_or_default(), ..self.recording()? };
        snapshot.write_snapshot(path).map(|()| image.err())
    }

    /// Goes on from here with other random numbers. See [`Simulation::fork`].
    pub fn fork(&mut self, seed: u64) -> Result<(), SimError> {
        self.simulation.fork(seed)?;
        self.history.catch_up(&mut self.simulation).map(drop)
    }

    /// Goes back to the beginning, by building the model again. It closes any journal. The new
    /// simulation has a [`Control`](crate::Control) of its own, and the plugin's pace.
    pub fn reset(&mut self) -> Result<(), Failure> {
        self.stop_recording()?;
        *self = Self::start(&self.model, self.plugin.clone())?;
        Ok(())
    }
}

impl History {
    /// Keeps what the simulation has taken from its host since the last call, and returns it.
    fn take_entries(&mut self, simulation: &mut Simulation) -> Vec<JournalEntry> {
        let entries = if self.is_kept { simulation.take_journal() } else { Vec::new() };
        self.recording.journal.extend_from_slice(&entries);
        entries
    }

    /// Returns the milestone that it has written, if a journal is open.
    fn catch_up(&mut self, simulation: &mut Simulation) -> Result<Option<Milestone>, SimError> {
        let entries = self.take_entries(simulation);
        let Some(writer) = &mut self.writer else { return Ok(None) };
        let latest = milestone(simulation)?;
        writer.append(&entries, latest).map(|()| Some(latest))
    }
}

fn milestone(simulation: &mut Simulation) -> Result<Milestone, SimError> {
    Ok(Milestone {
        time: simulation.now(),
        has_run: simulation.has_run(),
        digest: simulation.digest()?,
    })
}

fn divergence(last_same: Option<SimTime>, time: SimTime) -> SimError {
    let when = last_same.map_or(format!("by {time}"), |same| format!("between {same} and {time}"));
    SimError::new(ErrorKind::Diverged, format!("the replay diverges from the recorded run {when}")).help(
        "use the program that recorded it; if this is that program, `check` finds what the model \
         takes from its host",
    )
}
