use std::collections::hash_map::Entry;
use std::ops::Range;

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

/// With fewer events than this waiting, what they touch stays in the processor's cache.
const MANY_EVENTS: usize = 10_000;
/// Enough events for their waits for memory to overlap, and few enough to stay in the cache. The
/// wheel's levels differ by a factor of 64, so one of them has buckets of such a size.
const IMMINENT: Range<usize> = 6..600;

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
    present: Moment,
    /// Some of the events of one coming instant. Agents that move in step schedule one instant
    /// over and over, and here it is ready to become the present without being sorted or copied.
    coming: Moment,
    coming_at: SimTime,
    future: Wheel<Event>,
    /// Cancelled events stay queued, and are dropped when they fall due or outnumber the rest.
    cancelled: HashMap<(SimTime, Event), u32>,
    cancelled_count: usize,
    /// A time at which something has been seen to be due that is not cancelled.
    known_live: SimTime,
    queued_count: usize,
    imminent: Vec<Event>,
    /// The time of the last event that has been listed as imminent.
    listed_until: SimTime,
}

/// Events that are due at one time, by stage.
#[derive(Default)]
struct Moment {
    events: Box<[Vec<Event>; STAGES]>,
    stages: u8,
}

impl Moment {
    #[inline(always)]
    fn push(&mut self, event: Event) {
        self.stages |= 1 << event.stage as u8;
        self.events[event.stage as usize].push(event);
    }

    /// Returns how many it has dropped.
    fn retain(&mut self, mut keep: impl FnMut(Event) -> bool) -> usize {
        let mut dropped = 0;
        for (stage, events) in self.events.iter_mut().enumerate() {
            dropped += events.extract_if(.., |event| !keep(*event)).count();
            self.stages &= !(u8::from(events.is_empty()) << stage);
        }
        dropped
    }
}

impl Agenda {
    /// The earliest time at which something may be due.
    #[inline]
    pub fn next_due(&self) -> SimTime {
        match (self.present.stages, self.coming.stages) {
            (0, 0) => self.future.earliest(),
            (0, _) => self.future.earliest().min(self.coming_at),
            _ => self.now,
        }
    }

    #[inline]
    pub fn has_present(&self) -> bool {
        self.present.stages != 0
    }

    #[inline]
    pub fn is_due(&self, stage: Stage) -> bool {
        self.present.stages & (1 << stage as u8) != 0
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
            self.present.push(event);
        } else if due == self.coming_at || self.coming.stages == 0 && due < self.future.earliest() {
            self.coming_at = due;
            self.coming.push(event);
        } else {
            self.future.push(due, event);
        }
    }

    /// Cancels an event that was scheduled for `due` and has not been taken.
    pub fn cancel(&mut self, due: SimTime, event: Event) {
        *self.cancelled.entry((due, event)).or_default() += 1;
        self.cancelled_count += 1;
        self.known_live = SimTime::NEVER;
        self.drop_cancelled_if_most();
    }

    /// Whether there are many events, and a new handful of them is [`Self::imminent`].
    #[inline]
    pub fn has_preview(&self) -> bool {
        self.queued_count >= MANY_EVENTS
            && self.future.earliest() > self.listed_until
            && IMMINENT.contains(&self.future.first_entries().len())
    }

    /// Lists some of the events that are due next, and leaves them queued.
    pub fn imminent(&mut self) -> &mut Vec<Event> {
        let entries = self.future.first_entries();
        self.listed_until = entries.iter().map(|&(due, _)| due).max().unwrap_or_default();
        self.imminent.clear();
        self.imminent.extend(entries.iter().map(|&(_, event)| event));
        &mut self.imminent
    }

    /// Moves on to `now`, which must not be past [`Self::next_due`].
    #[inline]
    pub fn advance_to(&mut self, now: SimTime) {
        self.now = now;
        if self.coming.stages != 0 && self.coming_at == now {
            debug_assert!(!self.has_present(), "the previous instant is over");
            std::mem::swap(&mut self.present, &mut self.coming);
        }
        if self.future.earliest() == now {
            self.future.pop_earliest(|event| self.present.push(event));
        }
    }

    /// Replaces the contents of `events` with those of the stage that are due now.
    #[inline]
    pub fn take(&mut self, stage: Stage, events: &mut Vec<Event>) {
        events.clear();
        std::mem::swap(events, &mut self.present.events[stage as usize]);
        self.present.stages &= !(1 << stage as u8);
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
        self.coming.retain(|event| !redeem(&mut self.cancelled, self.coming_at, event));
        self.drop_cancelled_present();
        debug_assert!(self.cancelled.is_empty(), "an event was cancelled that was not queued");
        self.queued_count -= std::mem::take(&mut self.cancelled_count);
    }

    /// Makes [`Self::next_due`] exact. When the rest are dropped depends on the host and on restores.
    pub fn drop_cancelled_first(&mut self) {
        while self.cancelled_count > 0 && self.known_live != self.next_due() {
            self.known_live = self.next_due();
            self.drop_cancelled_present();
            let dropped = self.coming.retain(|it| !redeem(&mut self.cancelled, self.coming_at, it))
                + self.future.retain_first(|due, &it| !redeem(&mut self.cancelled, due, it));
            self.queued_count -= dropped;
            self.cancelled_count -= dropped;
        }
    }

    pub fn drop_cancelled_present(&mut self) {
        let dropped = self.present.retain(|event| !redeem(&mut self.cancelled, self.now, event));
        self.queued_count -= dropped;
        self.cancelled_count -= dropped;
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
