use std::collections::hash_map::Entry;

use foldhash::HashMap;

use super::SimTime;
use super::wheel::Wheel;

/// What kind of thing falls due. Within a round the engine takes them in this order.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
// So that an event has no padding, and is copied as two words.
#[repr(u32)]
pub(crate) enum Stage {
    Commit,
    Deadline,
    /// Mail from another site.
    Import,
    Mail,
    Timeout,
    Timer,
    Sleep,
}

const STAGES: usize = Stage::Sleep as usize + 1;

/// Something that waits, as plain data. Its stage's owner gives the two numbers their meaning.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub(crate) struct Event {
    pub stage: Stage,
    pub slot: u32,
    pub key: u64,
}

impl Event {
    #[inline]
    pub fn new(stage: Stage, slot: usize, key: u64) -> Self {
        Self { stage, slot: slot as u32, key }
    }
}

/// Everything that waits for a virtual time, except the periodic jobs.
///
/// Events of one instant come out in no particular order, so each stage sorts its own.
#[derive(Default)]
pub(crate) struct Agenda {
    now: SimTime,
    future: Wheel<Event>,
    present: [Vec<Event>; STAGES],
    present_stages: u8,
    /// Cancelled events stay queued, and are dropped when they fall due or outnumber the rest.
    cancelled: HashMap<(SimTime, Event), u32>,
    cancelled_count: usize,
    queued_count: usize,
}

impl Agenda {
    /// The earliest time at which something may be due.
    #[inline]
    pub fn next_due(&self) -> SimTime {
        if self.has_present() { self.now } else { self.future.earliest() }
    }

    #[inline]
    pub fn has_present(&self) -> bool {
        self.present_stages != 0
    }

    #[inline]
    pub fn is_due(&self, stage: Stage) -> bool {
        self.present_stages & (1 << stage as u8) != 0
    }

    /// How many events wait, not counting cancelled ones.
    pub fn waiting(&self) -> usize {
        self.queued_count - self.cancelled_count
    }

    #[inline(always)]
    pub fn schedule(&mut self, due: SimTime, event: Event) {
        debug_assert!(due >= self.now);
        self.queued_count += 1;
        if due == self.now {
            self.present_stages |= 1 << event.stage as u8;
            self.present[event.stage as usize].push(event);
        } else {
            self.future.push(due, event);
        }
    }

    /// Cancels an event that was scheduled for `due` and has not been taken.
    pub fn cancel(&mut self, due: SimTime, event: Event) {
        *self.cancelled.entry((due, event)).or_default() += 1;
        self.cancelled_count += 1;
        self.drop_cancelled_if_most();
    }

    /// Moves on to `now`, which must not be past [`Self::next_due`].
    #[inline]
    pub fn advance_to(&mut self, now: SimTime) {
        self.now = now;
        if self.future.earliest() == now {
            self.future.pop_earliest(|event| {
                self.present_stages |= 1 << event.stage as u8;
                self.present[event.stage as usize].push(event);
            });
        }
    }

    /// Replaces the contents of `events` with those of the stage that are due now.
    #[inline]
    pub fn take(&mut self, stage: Stage, events: &mut Vec<Event>) {
        events.clear();
        std::mem::swap(events, &mut self.present[stage as usize]);
        self.present_stages &= !(1 << stage as u8);
        let taken = events.len();
        self.queued_count -= taken;
        if self.cancelled_count > 0 {
            events.retain(|&event| !redeem(&mut self.cancelled, self.now, event));
            self.cancelled_count -= taken - events.len();
            self.drop_cancelled_if_most();
        }
    }

    /// Bounds the memory, and means that an agenda with nothing left to do is empty.
    fn drop_cancelled_if_most(&mut self) {
        if self.cancelled_count <= self.waiting() {
            return;
        }
        self.future.retain(|due, &event| !redeem(&mut self.cancelled, due, event));
        self.drop_cancelled_present();
        debug_assert!(self.cancelled.is_empty(), "an event was cancelled that was not queued");
        self.queued_count -= std::mem::take(&mut self.cancelled_count);
    }

    pub fn drop_cancelled_present(&mut self) {
        for (stage, events) in self.present.iter_mut().enumerate() {
            let queued = events.len();
            events.retain(|&event| !redeem(&mut self.cancelled, self.now, event));
            self.queued_count -= queued - events.len();
            self.cancelled_count -= queued - events.len();
            if events.is_empty() {
                self.present_stages &= !(1 << stage);
            }
        }
    }
}

/// Uses up one cancellation of this event, if there is one.
fn redeem(cancelled: &mut HashMap<(SimTime, Event), u32>, due: SimTime, event: Event) -> bool {
    let Entry::Occupied(mut count) = cancelled.entry((due, event)) else { return false };
    *count.get_mut() -= 1;
    if *count.get() == 0 {
        count.remove();
    }
    true
}
