use crate::Phase;
use crate::job::Order;

/// The ranks of the jobs that are to fire at this instant.
#[derive(Default)]
pub(crate) struct Ready {
    words: Vec<u64>,
    occupied_words: usize,
    /// No earlier word has a bit set.
    first_word: usize,
    /// For each phase, the rank after its last.
    phase_ends: [usize; Phase::Record as usize + 1],
}

impl Ready {
    pub fn new(order: &Order) -> Self {
        use Phase::*;
        let phase_ends = [Physics, Sense, Decide, Act, Record].map(|phase| order.end_of(phase));
        let words = vec![0; order.end_of(Record).div_ceil(64)];
        Self { words, occupied_words: 0, first_word: usize::MAX, phase_ends }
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
        self.first_word = self.first_word.min(word);
    }

    /// Takes the first rank, unless it is in a phase after `last`.
    #[inline]
    pub fn pop_through(&mut self, last: Phase) -> Option<usize> {
        if self.occupied_words == 0 {
            return None;
        }
        while self.words[self.first_word] == 0 {
            self.first_word += 1;
        }
        let word = &mut self.words[self.first_word];
        let rank = self.first_word * 64 + word.trailing_zeros() as usize;
        if rank >= self.phase_ends[last as usize] {
            return None;
        }
        *word &= *word - 1;
        if *word == 0 {
            self.occupied_words -= 1;
            self.first_word = if self.occupied_words == 0 { usize::MAX } else { self.first_word };
        }
        Some(rank)
    }
}
