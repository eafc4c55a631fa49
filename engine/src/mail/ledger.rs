use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

/// What became of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    /// It reached a reader, or answered a request.
    Delivered,
    /// Its link lost it, or a job dropped it.
    Lost,
    /// Its recipient was gone, or no reader matched it.
    Undeliverable,
    /// It replied to a request that had already ended.
    Late,
    /// Nothing yet.
    InFlight,
}

/// How many messages met each [`Fate`]. The fates always add up to `sent`.
///
/// Mail to a topic counts once for each subscriber, from when it is due. Mail between sites
/// counts at its destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field is the count of the fate of that name")]
pub struct MailCounts {
    pub sent: u64,
    pub delivered: u64,
    pub lost: u64,
    pub undeliverable: u64,
    pub late: u64,
    pub in_flight: u64,
}

impl MailCounts {
    #[inline]
    pub(super) fn open(&mut self, messages: u64) {
        self.sent += messages;
        self.in_flight += messages;
    }

    pub(super) fn hand_over(&mut self, messages: u64) {
        self.sent -= messages;
        self.in_flight -= messages;
    }

    #[inline]
    pub(super) fn close(&mut self, fate: Fate) {
        self.in_flight -= 1;
        *match fate {
            Fate::Delivered => &mut self.delivered,
            Fate::Lost => &mut self.lost,
            Fate::Undeliverable => &mut self.undeliverable,
            Fate::Late => &mut self.late,
            Fate::InFlight => &mut self.in_flight,
        } += 1;
    }
}

impl AddAssign for MailCounts {
    fn add_assign(&mut self, other: Self) {
        self.sent += other.sent;
        self.delivered += other.delivered;
        self.lost += other.lost;
        self.undeliverable += other.undeliverable;
        self.late += other.late;
        self.in_flight += other.in_flight;
    }
}
