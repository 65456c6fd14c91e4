//! Counts what this process sends.

use std::ops::Sub;
use std::sync::atomic::{AtomicU64, Ordering};

static COPIES: AtomicU64 = AtomicU64::new(0);

pub(crate) fn count_copies(copies: usize) {
    COPIES.fetch_add(copies as u64, Ordering::Relaxed);
}

/// How many transfers this process has made. The difference of two readings is the cost of what lies between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Messages sent outside collectives: the program's own, and those in which arrays send their elements.
    pub messages: u64,
    /// Messages sent in collectives, those with which arrays synchronise included.
    pub collective_messages: u64,
    /// Copies straight from or to another rank's memory.
    pub copies: u64,
}

impl Traffic {
    /// The counts so far.
    pub fn now() -> Self {
        let (all, collective_messages) = striate_engine::job().map_or((0, 0), |_| striate_engine::messages_sent());
        Self { messages: all - collective_messages, collective_messages, copies: COPIES.load(Ordering::Relaxed) }
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            messages: self.messages - earlier.messages,
            collective_messages: self.collective_messages - earlier.collective_messages,
            copies: self.copies - earlier.copies,
        }
    }
}
