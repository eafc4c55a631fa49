//! A simulation whose other sites run on other nodes.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Simulation;
use super::share::Share;
use crate::driver::Horizon;
use crate::error::{ErrorKind, SimResult};
use crate::mail::Export;
use crate::state::{decode, encode};
use crate::{JournalEntry, SimError, SimTime, Stopped, Summary};

/// How a node reaches the others. Every node makes the same sequence of exchanges.
pub trait Peers {
    /// Gives the others this node's next batch, and returns every node's, in their order.
    ///
    /// A node that is repeating an exchange gets back the batch that it gave the first time.
    fn exchange(&mut self, own: &Batch) -> Result<Vec<Batch>, SimError>;

    /// Whether the run is to return after the latest exchange, as if interrupted. The answer must
    /// be the same on every node.
    fn wants_break(&self) -> bool;
}

/// What a node tells the others after a window: its outgoing mail, its next due time, and whether
/// the run must end. It is made for postcard's encoding.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Batch {
    /// Where the run stands, and where it is to end. Every node's must be the same.
    stretch: [SimTime; 2],
    pub(super) next_due: SimTime,
    /// By the node that it is for.
    mail: BTreeMap<usize, Parcel>,
    pub(super) is_stop_requested: bool,
    pub(super) is_interrupted: bool,
    failure: Option<SimError>,
    /// Each site's, in the exchange that makes a summary.
    summaries: Vec<Summary>,
    pub(super) journal: Vec<JournalEntry>,
}

/// The encoded mail for one node, which the others need not decode.
#[derive(Clone, PartialEq)]
struct Parcel(Vec<u8>);

// Serde would take the bytes one by one, which adds half to the cost of a message.
impl Serialize for Parcel {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'de> Deserialize<'de> for Parcel {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(|bytes| Self(bytes.to_vec()))
    }
}

impl Batch {
    /// Whether the node was stopped through its [`Control`](crate::Control).
    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted
    }

    /// What the node has taken from its host since its previous batch, and the time up to which
    /// that is now complete. To repeat its batches, a node must [`follow`](Simulation::follow) this.
    pub fn into_journal(self) -> (Vec<JournalEntry>, SimTime) {
        (self.journal, self.next_due.min(self.stretch[1]))
    }

    pub(super) fn new(stretch: [SimTime; 2], next_due: SimTime, failure: Option<SimError>) -> Self {
        Self { stretch, next_due, failure, ..Self::default() }
    }

    /// The batch of an exchange that no window follows.
    fn at_rest(now: SimTime) -> Self {
        Self::new([now; 2], now, None)
    }

    pub(super) fn pack(&mut self, exports: Vec<Export>, share: Share) -> SimResult {
        let mut by_node = vec![Vec::new(); share.nodes];
        exports.into_iter().for_each(|export| by_node[share.node_of(export.site)].push(export));
        for (node, mail) in by_node.iter().enumerate().filter(|(_, mail)| !mail.is_empty()) {
            self.mail.insert(node, Parcel(encode(mail)?));
        }
        Ok(())
    }

    /// The mail for this node, each with the place of its site.
    pub(super) fn unpack(
        &self,
        share: Share,
        now: SimTime,
    ) -> SimResult<impl Iterator<Item = (usize, Export)>> {
        let fits = |export: &Export| share.index_of(export.site).is_some() && export.due() >= now;
        let exports = self.mail_for(share.node).filter(|exports| exports.iter().all(fits));
        let place = move |export: Export| Some((share.index_of(export.site)?, export));
        Ok(exports.ok_or_else(misfit)?.into_iter().filter_map(place))
    }

    /// `None` if it cannot be decoded.
    fn mail_for(&self, node: usize) -> Option<Vec<Export>> {
        self.mail.get(&node).map_or(Some(Vec::new()), |parcel| decode(&parcel.0).ok())
    }

    /// Exchanges it for every node's, and fails if any node has.
    pub(super) fn trade(self, peers: &mut dyn Peers, share: Share) -> SimResult<Vec<Self>> {
        let batches = peers.exchange(&self)?;
        if batches.len() != share.nodes {
            return Err(misfit());
        }
        let failures = batches.iter().chain([&self]).filter_map(|batch| batch.failure.as_ref());
        if let Some(failure) = failures.min_by_key(|failure| failure.time()) {
            return Err(failure.clone());
        }
        if let Some(node) = batches.iter().position(|batch| batch.stretch != self.stretch) {
            let ([here, _], [there, _]) = (self.stretch, batches[node].stretch);
            let cause = format!("at {here}, node {node}'s batch is out of step, at {there}");
            return Err(SimError::new(ErrorKind::Diverged, cause).help(
                "run the same program on every node; if they do, the log has lost something, and \
                 the run must be deleted",
            ));
        }
        if self.repeats(&batches[share.node]) {
            return Ok(batches);
        }
        let cause = format!("node {} does not repeat what it did before it restarted", share.node);
        Err(SimError::new(ErrorKind::Diverged, cause).help(
            "restart it with the program that it ran before; if this is that program, `check` \
             finds what the model takes from its host",
        ))
    }

    /// The next due time is left out, since past the end of a stretch it depends on the host.
    fn repeats(&self, earlier: &Self) -> bool {
        // A restored world can send the same mail in another order, which no reader sees.
        let sorted = |batch: &Self, node| {
            let exports = batch.mail_for(node)?;
            let mut mail: Vec<_> = exports.iter().map(|export| encode(export).ok()).collect();
            mail.sort_unstable();
            Some(mail)
        };
        let digests = |batch: &Self| batch.summaries.iter().map(|it| it.digest).collect::<Vec<_>>();
        let has_same_mail = self.mail == earlier.mail
            || self
                .mail
                .keys()
                .chain(earlier.mail.keys())
                .all(|&node| sorted(self, node) == sorted(earlier, node));
        has_same_mail && digests(self) == digests(earlier)
    }
}

fn misfit() -> SimError {
    SimError::new(ErrorKind::Input, "another node's batch does not fit this simulation")
        .help("run the same program on every node")
}

impl Simulation {
    /// Like [`Self::run_until`], for a [node](crate::SimPlugin::node). Every node must make the
    /// same calls with peers, and they all return the same.
    pub fn run_with_peers(
        &mut self,
        peers: &mut dyn Peers,
        end: SimTime,
    ) -> Result<Stopped, SimError> {
        let horizon = Horizon::until(end, self.now())?;
        if self.windows.is_some() {
            return self.run_unforked(horizon, Some(peers));
        }
        // A lone site has no windows, and the whole run is one batch.
        let mut journal = self.take_journal();
        let stopped = self.run_unforked(horizon, None)?;
        journal.extend(self.take_journal());
        if stopped != Stopped::Interrupted {
            let own = Batch { journal, ..Batch::at_rest(self.now()) };
            own.trade(peers, self.share)?;
        }
        Ok(stopped)
    }

    /// The summary of every node's sites.
    pub fn summary_with_peers(&mut self, peers: &mut dyn Peers) -> Result<Summary, SimError> {
        let own = Batch::at_rest(self.now());
        let own = match self.site_summaries() {
            Ok(summaries) => Batch { summaries, ..own },
            Err(failure) => Batch { failure: Some(failure), ..own },
        };
        let batches = own.trade(peers, self.share)?;
        let summaries: Vec<_> = batches.into_iter().flat_map(|batch| batch.summaries).collect();
        if summaries.len() == self.share.site_count { self.merge(summaries) } else { Err(misfit()) }
    }
}
