//! Mail that crosses a site's border, as bytes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Address, Envelope, Fate, PostOffice};
use crate::driver::Core;
use crate::error::{ErrorKind, SimError, SimResult};
use crate::time::{Event, Stage};
use crate::{SimTime, SiteId};

/// A message between sites, or from outside.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Export {
    pub site: SiteId,
    pub(super) kind: Arc<str>,
    pub(super) is_counted: bool,
    pub(super) envelope: Envelope,
    pub(super) bytes: Vec<u8>,
}

impl Export {
    pub fn due(&self) -> SimTime {
        self.envelope.due
    }

    pub(super) fn is_from_outside(&self) -> bool {
        self.envelope.from == Address::outside(self.site)
    }
}

impl PostOffice {
    pub fn take_exports(&mut self, exports: &mut Vec<Export>) {
        let counted = self.desk.exports.iter().filter(|export| export.is_counted).count();
        self.desk.counts.hand_over(counted as u64);
        exports.append(&mut self.desk.exports);
    }

    pub fn import(&mut self, import: Export, core: &mut Core) {
        self.desk.counts.open(import.is_counted.into());
        let due = import.envelope.due;
        core.agenda.schedule(due, Event::new(Stage::Import, self.imports.insert(import), 0));
    }

    /// Takes mail from outside. Until it is due it counts for nothing, since a replay knows of it
    /// sooner than the run that it repeats.
    pub fn admit(
        &mut self,
        due: SimTime,
        to: Address,
        kind: &str,
        bytes: Vec<u8>,
        core: &mut Core,
    ) {
        let (site, from) = (core.site, Address::outside(core.site));
        let sent = self.desk.mail_sent(from);
        *sent += 1;
        let envelope = Envelope { number: *sent, sent: due, due, ..Envelope::new(from, to) };
        self.import(Export { site, kind: kind.into(), is_counted: false, envelope, bytes }, core);
    }

    pub(super) fn land_import(&mut self, slot: usize) -> SimResult {
        let import = self.imports.remove(slot);
        let Envelope { from, to, .. } = import.envelope;
        self.desk.counts.open(import.is_from_outside().into());
        match self.find_by_name(&import.kind) {
            Some(index) => {
                self.note_arrival(index);
                self.channels[index].land_import(&import)
            }
            None if to.is_topic() => {
                self.desk.counts.close(Fate::Undeliverable);
                Ok(())
            }
            None => {
                let name = &import.kind;
                let cause = format!("`{name}` from {from} to {to} is of a type that nothing reads");
                Err(SimError::new(ErrorKind::Mail, cause)
                    .help(format!("add a job with an `Inbox<{name}>` at the recipient's site")))
            }
        }
    }
}
