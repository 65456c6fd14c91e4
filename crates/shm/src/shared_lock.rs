//! A readers-writer lock in memory that several processes map.

use crate::sync::{AtomicU32, Ordering};

/// How a [`SharedLock`] is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// By any number of holders.
    Shared,
    /// By one.
    Exclusive,
}

const EXCLUSIVE: u32 = 1 << 31;

/// All zeroes is a free lock. Readers never queue behind a writer that waits, since a program may have one reader wait
/// for another.
#[derive(Default)]
#[repr(C, align(128))]
pub struct SharedLock {
    /// The number of readers, or `EXCLUSIVE`.
    holders: AtomicU32,
    waiters: AtomicU32,
}

impl SharedLock {
    /// Takes the lock if that needs no waiting.
    #[inline]
    pub fn try_take(&self, kind: LockKind) -> bool {
        let taken = |holders| match kind {
            LockKind::Shared => (holders != EXCLUSIVE).then_some(holders + 1),
            LockKind::Exclusive => (holders == 0).then_some(EXCLUSIVE),
        };
        // SeqCst here and below: a waiter sees the lock free, or the holder that frees it sees the waiter.
        self.holders.fetch_update(Ordering::SeqCst, Ordering::SeqCst, taken).is_ok()
    }

    /// Counts as a waiter during `wait`, which tries to take the lock until it has.
    pub fn while_waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.add_waiter();
        let outcome = wait();
        self.remove_waiter();
        outcome
    }

    /// Counts one more waiter, who then tries to take the lock.
    pub fn add_waiter(&self) {
        self.waiters.fetch_add(1, Ordering::SeqCst);
    }

    /// Undoes [`add_waiter`](Self::add_waiter).
    pub fn remove_waiter(&self) {
        self.waiters.fetch_sub(1, Ordering::SeqCst);
    }

    /// Lets go of the lock, and says whether waiters must now be woken.
    #[inline]
    #[must_use]
    pub fn give_back(&self, kind: LockKind) -> bool {
        let held = if kind == LockKind::Shared { 1 } else { EXCLUSIVE };
        self.holders.fetch_sub(held, Ordering::SeqCst) == held && self.waiters.load(Ordering::SeqCst) > 0
    }
}
