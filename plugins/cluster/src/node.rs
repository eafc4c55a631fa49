//! One node's part in a run: its exchanges through the log, its checkpoints, and catching up.
//!
//! Every node makes the same sequence of exchanges, numbered as *windows*: one where each stretch
//! of the run begins, one after each window of virtual time, and one for each summary. What ends
//! a stretch (a grant, a wish for a checkpoint, an interruption) is itself in the log, so a node
//! that repeats the run meets the same sequence.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tickwright_engine::{
    Batch, Control, Digest, ErrorKind, Pace, Peers, SimError, SimTime, Simulation, Stopped, Summary,
};

use crate::charter::Charter;
use crate::conduct::{Grant, Status};
use crate::frame::Frame;
use crate::pulse::{BEAT, Pulse, Vigil};
use crate::{Log, SimResult, Via};

/// A run spends at most one part in this many on checkpoints.
const RUN_TIME_PER_CHECKPOINT_TIME: u32 = 10;

/// What the nodes of one process have in common.
pub(crate) struct Terms {
    pub via: Via,
    pub run: String,
    pub charter: Charter,
    pub end: SimTime,
    /// `None` if no node can ever restart, so that a batch that all have read is done with.
    pub checkpoint_interval: Option<Duration>,
    /// The error that ended one of them, which the others need not wait out.
    pub failure: OnceLock<SimError>,
}

/// What a node appends for a window.
#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    batch: Cow<'a, Batch>,
    /// Has every node save a checkpoint after this exchange.
    wants_checkpoint: bool,
    /// Whether this node can do without the earlier windows, even if it restarts.
    needs_no_earlier: bool,
}

/// How far a node has come.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Place {
    /// Of the next exchange.
    window: u64,
    /// The latest time that has been granted, and whether the run has halted there.
    granted: Option<(SimTime, bool)>,
}

#[derive(Serialize, Deserialize)]
struct Checkpoint {
    place: Place,
    digest: Digest,
    image: Vec<u8>,
}

pub(crate) struct Node<'a> {
    terms: &'a Terms,
    index: u16,
    log: Box<dyn Log>,
    pulse: Pulse,
    place: Place,
    /// The windows before this had the node's batch in the log when it started.
    first_new_window: u64,
    /// The pace that the run takes up again once it has caught up.
    held_pace: Option<(Control, Pace)>,
    /// The window that the latest checkpoint is followed by, or that the node started at.
    saved_at: u64,
    /// `None` if the model cannot be restored directly.
    next_checkpoint: Option<Instant>,
    is_checkpoint_due: bool,
    /// Whether the latest exchange asked for a checkpoint.
    wants_break: bool,
    /// The window in which a node was interrupted, until that has been heeded.
    interrupted_at: Option<u64>,
}

impl<'a> Node<'a> {
    /// Joins the run, and takes the simulation to its end.
    pub fn run(
        terms: &'a Terms,
        index: u16,
        simulation: &mut Simulation,
    ) -> SimResult<(Stopped, Summary)> {
        let mut log = terms.via.open(&terms.run)?;
        terms.charter.join(&mut *log, &terms.run, index)?;
        let mut node = Self {
            terms,
            index,
            log,
            pulse: Pulse::start(terms.via.open(&terms.run)?, index),
            place: Place::default(),
            first_new_window: 0,
            held_pace: None,
            saved_at: 0,
            next_checkpoint: terms
                .checkpoint_interval
                .and_then(|it| Instant::now().checked_add(it)),
            is_checkpoint_due: false,
            wants_break: false,
            interrupted_at: None,
        };
        node.restore(simulation)?;
        node.follow_own_batches(simulation)?;

        let ending = node.advance(simulation);
        match &ending {
            Ok((Stopped::Interrupted, _)) => return ending,
            Ok(_) => {}
            // The model's own errors have a time, and end the run for good.
            Err(error) if error.time().is_some() && !error.can_go_on() => {
                node.announce(&Status::Failed { error: error.to_string() })?;
            }
            Err(_) => return ending,
        }
        node.pulse.leave(&mut *node.log).and(ending)
    }

    fn advance(&mut self, simulation: &mut Simulation) -> SimResult<(Stopped, Summary)> {
        loop {
            if std::mem::take(&mut self.is_checkpoint_due) {
                self.save(simulation)?;
            }
            let (target, window) = (self.target()?, self.place.window);
            let stopped = simulation.run_with_peers(self, target)?;
            if self.place.window == window {
                // A lone site was interrupted, which leaves nothing in the log.
                return Ok((stopped, simulation.summary()?));
            }
            let interrupted_at = self.interrupted_at.take();
            if stopped == Stopped::Interrupted && interrupted_at.is_none() {
                continue;
            }
            let summary = simulation.summary_with_peers(self)?;
            if stopped != Stopped::Interrupted {
                let is_finished = stopped != Stopped::AtEnd || target == self.terms.end;
                self.place.granted = Some((target, true));
                self.announce(&Status::of(&summary, is_finished))?;
                if is_finished {
                    return Ok((stopped, summary));
                }
            }
            // To start an interrupted run again is to ask for it to go on.
            if interrupted_at.is_some_and(|window| window >= self.first_new_window) {
                return Ok((Stopped::Interrupted, summary));
            }
        }
    }

    /// The time to run to. A conducted run halts at every grant that is later than the one before.
    fn target(&mut self) -> SimResult<SimTime> {
        if !self.terms.charter.conducted {
            return Ok(self.terms.end);
        }
        loop {
            if let Some((target, false)) = self.place.granted {
                return Ok(target);
            }
            let Some(text) = self.log.next_grant(BEAT)? else {
                self.terms.check()?;
                continue;
            };
            let Ok(Grant { until_ns }) = serde_json::from_slice(&text) else {
                // It stays in the log, so an error would end the run for good.
                self.terms.via.tell(r#"ignoring a grant that is not like {"until_ns": 40000000}"#);
                continue;
            };
            let until = SimTime::from_nanos(until_ns).min(self.terms.end);
            if self.place.granted.is_none_or(|(reached, _)| until > reached) {
                self.place.granted = Some((until, false));
            }
        }
    }

    fn announce(&mut self, status: &Status) -> SimResult {
        let is_news = self.place.window >= self.first_new_window;
        if self.index == 0 && is_news { status.write(&mut *self.log) } else { Ok(()) }
    }

    fn checkpoint_note(&self) -> String {
        format!("checkpoint-{}", self.index)
    }

    fn save(&mut self, simulation: &mut Simulation) -> SimResult {
        if self.next_checkpoint.take().is_none() {
            return Ok(());
        }
        let began = Instant::now();
        let image = simulation.image().unwrap_or_else(|fault| {
            self.terms.via.tell(format_args!("the log will keep the whole run, since {fault}"));
            None
        });
        let Some(image) = image else { return Ok(()) };
        let checkpoint = Checkpoint { place: self.place, digest: simulation.digest()?, image };
        self.log.put(&self.checkpoint_note(), &Frame::checkpoint(self.index).seal(&checkpoint))?;
        let interval = self.terms.checkpoint_interval.unwrap_or_default();
        let interval = interval.max(began.elapsed() * RUN_TIME_PER_CHECKPOINT_TIME);
        (self.saved_at, self.next_checkpoint) =
            (self.place.window, Instant::now().checked_add(interval));
        Ok(())
    }

    fn restore(&mut self, simulation: &mut Simulation) -> SimResult {
        let Some(bytes) = self.log.get(&self.checkpoint_note())? else { return Ok(()) };
        let what = format!("node {}'s checkpoint", self.index);
        let Checkpoint { place, digest, image } =
            Frame::checkpoint(self.index).open(&bytes, &what)?;
        if simulation.restore(&image).and_then(|()| simulation.digest()) != Ok(digest) {
            return Err(SimError::new(ErrorKind::Diverged, format!("{what} cannot be restored"))
                .help("restart it with the program that it ran before, which `check` must pass"));
        }
        (self.place, self.saved_at) = (place, place.window);
        Ok(())
    }

    /// Finds the batches that the node appended before it restarted, and has the simulation take
    /// from the host what it took then.
    fn follow_own_batches(&mut self, simulation: &mut Simulation) -> SimResult {
        let mut log = self.terms.via.open(&self.terms.run)?;
        let (mut window, mut journal, mut until) = (self.place.window, Vec::new(), SimTime::ZERO);
        while let Some(bytes) = log.read(self.index, window, Duration::ZERO)? {
            let (entries, time) =
                open(&bytes, self.index, window)?.batch.into_owned().into_journal();
            journal.extend(entries);
            (window, until) = (window + 1, until.max(time));
        }
        self.first_new_window = window;
        if window > 0 {
            let (index, now, backlog) = (self.index, simulation.now(), window - self.place.window);
            let notice = format!("node {index} rejoins at {now}, with {backlog} windows to repeat");
            self.terms.via.tell(notice);
        }
        if window > self.place.window {
            simulation.follow(&journal, until)?;
            let control = simulation.control();
            self.held_pace = control.status().pace.map(|pace| (control.clone(), pace));
            control.set_pace(None);
        }
        Ok(())
    }

    fn append(&mut self, own: &Batch) -> SimResult {
        let window = self.place.window;
        if let Some((control, pace)) = self.held_pace.take() {
            control.set_pace(Some(pace));
        }
        // Not in a stretch's first exchange, or the run could do nothing else.
        let wants_checkpoint =
            window > self.saved_at && self.next_checkpoint.is_some_and(|due| due <= Instant::now());
        let needs_no_earlier = window == self.saved_at || self.terms.checkpoint_interval.is_none();
        let entry = Entry { batch: Cow::Borrowed(own), wants_checkpoint, needs_no_earlier };
        self.log.append(self.index, window, &Frame::batch(self.index, window).seal(&entry))
    }

    fn receive(&mut self, node: u16) -> SimResult<Entry<'static>> {
        let (window, mut vigil) = (self.place.window, Vigil::new(node));
        loop {
            if let Some(bytes) = self.log.read(node, window, BEAT)? {
                return open(&bytes, node, window);
            }
            self.terms.check()?;
            vigil.look(&mut *self.log, &self.terms.via, Some(window))?;
        }
    }
}

impl Peers for Node<'_> {
    fn exchange(&mut self, own: &Batch) -> SimResult<Vec<Batch>> {
        let window = self.place.window;
        if window >= self.first_new_window {
            self.append(own)?;
        }
        self.pulse.note_appended(window);
        // Its own too, since another process may have been first in this node's name.
        let entries = (0..self.terms.charter.nodes).map(|node| self.receive(node));
        let entries = entries.collect::<SimResult<Vec<_>>>()?;

        if self.index == 0 && window > 0 && entries.iter().all(|entry| entry.needs_no_earlier) {
            self.log.trim(window)?;
        }
        self.wants_break = entries.iter().any(|entry| entry.wants_checkpoint);
        self.is_checkpoint_due |= self.wants_break;
        if entries.iter().any(|entry| entry.batch.is_interrupted()) {
            self.interrupted_at = Some(window);
        }
        self.place.window += 1;
        Ok(entries.into_iter().map(|entry| entry.batch.into_owned()).collect())
    }

    fn wants_break(&self) -> bool {
        self.wants_break
    }
}

impl Terms {
    fn check(&self) -> SimResult {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }
}

fn open(bytes: &[u8], node: u16, window: u64) -> SimResult<Entry<'static>> {
    Frame::batch(node, window).open(bytes, format_args!("node {node}'s batch of window {window}"))
}
