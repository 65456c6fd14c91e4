//! Where a blocked rank shows what it waits for, and where ranks agree who reports something.

use std::sync::atomic::{AtomicU64, Ordering, fence};

/// One rank's notice. One thread at a time writes it. All zeroes is an empty board.
#[repr(C)]
pub struct Board {
    /// Odd while the notice holds.
    epoch: AtomicU64,
    looks: AtomicU64,
    len: AtomicU64,
    words: [AtomicU64; 509],
}

impl Board {
    /// Replaces the notice, and says whether it fits.
    pub fn post(&self, notice: &[u8]) -> bool {
        self.clear();
        // Release: a reader that sees any new word then sees that the epoch has changed.
        fence(Ordering::Release);
        for (word, bytes) in self.words.iter().zip(notice.chunks(8)) {
            word.store(bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)), Ordering::Relaxed);
        }
        self.len.store(notice.len() as u64, Ordering::Relaxed);
        let fits = notice.len() <= size_of_val(&self.words);
        // SeqCst here and below: whoever sees a count sees all that the rank had sent before it.
        self.epoch.fetch_add(fits.into(), Ordering::SeqCst);
        fits
    }

    /// Takes the notice down.
    pub fn clear(&self) {
        self.epoch.store(self.epoch.load(Ordering::Relaxed).next_multiple_of(2), Ordering::SeqCst);
    }

    /// Counts a look for work that has found none.
    pub fn count_look(&self) {
        self.looks.fetch_add(1, Ordering::SeqCst);
    }

    /// Whether there is a notice.
    pub fn is_posted(&self) -> bool {
        self.epoch.load(Ordering::SeqCst) % 2 == 1
    }

    /// The epoch, the count of looks, and the notice if there is one that was not changing.
    pub fn read(&self) -> (u64, u64, Option<Vec<u8>>) {
        let (epoch, looks) = (self.epoch.load(Ordering::SeqCst), self.looks.load(Ordering::SeqCst));
        let bytes = self.words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_le_bytes());
        let notice = (epoch % 2 == 1).then(|| bytes.take(self.len.load(Ordering::Relaxed) as usize).collect());
        // Acquire: pairs with the fence in `post`.
        fence(Ordering::Acquire);
        (epoch, looks, notice.filter(|_| self.epoch.load(Ordering::SeqCst) == epoch))
    }
}

/// A set of numbers that only grows. All zeroes is an empty one.
#[repr(C)]
pub struct Claims([AtomicU64; 512]);

impl Claims {
    /// Adds a number, and says whether this was the first time. Once the set is full, every new number seems so.
    pub fn claim(&self, number: u64) -> bool {
        let (number, start) = (number.max(1), number as usize % self.0.len());
        let held = |slot: &AtomicU64| {
            slot.compare_exchange(0, number, Ordering::Relaxed, Ordering::Relaxed).unwrap_or_else(|held| held)
        };
        self.0[start..].iter().chain(&self.0[..start]).map(held).find(|&held| held == 0 || held == number)
            != Some(number)
    }
}
