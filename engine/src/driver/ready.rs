use crate::Phase;
use crate::job::Order;

const NONE: usize = usize::MAX;

/// The ranks of the jobs that are to fire at this instant.
pub(crate) struct Ready {
    words: Vec<u64>,
    occupied_words: usize,
    /// The lowest rank, or `NONE`.
    first: usize,
    /// For each phase, the rank after its last.
    phase_ends: [usize; Phase::Record as usize + 1],
}

impl Default for Ready {
    fn default() -> Self {
        Self::new(&Order::default())
    }
}

impl Ready {
    pub fn new(order: &Order) -> Self {
        use Phase::*;
        let phase_ends = [Physics, Sense, Decide, Act, Record].map(|phase| order.end_of(phase));
        let words = vec![0; order.end_of(Record).div_ceil(64)];
        Self { words, occupied_words: 0, first: NONE, phase_ends }
    }

    #[inline]
    pub fn position(rank: usize) -> (usize, u64) {
        (rank / 64, 1 << (rank % 64))
    }

    #[inline]
    pub fn insert(&mut self, rank: usize) {
        let (word, bit) = Self::position(rank);
        self.insert_word(word, bit);
    }

    #[inline]
    pub fn insert_word(&mut self, word: usize, bits: u64) {
        self.occupied_words += usize::from(self.words[word] == 0);
        self.words[word] |= bits;
        self.first = self.first.min(lowest(word, bits));
    }

    /// Takes the first rank, unless it is in a phase after `last`.
    #[inline]
    pub fn pop_through(&mut self, last: Phase) -> Option<usize> {
        let rank = self.first;
        if rank >= self.phase_ends[last as usize] {
            return None;
        }
        let mut word = rank / 64;
        let mut bits = self.words[word] & (self.words[word] - 1);
        self.words[word] = bits;
        self.occupied_words -= usize::from(bits == 0);
        while bits == 0 && self.occupied_words > 0 {
            word += 1;
            bits = self.words[word];
        }
        self.first = if bits == 0 { NONE } else { lowest(word, bits) };
        Some(rank)
    }
}

#[inline]
fn lowest(word: usize, bits: u64) -> usize {
    word * 64 + bits.trailing_zeros() as usize
}
