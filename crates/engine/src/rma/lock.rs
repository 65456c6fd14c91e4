//! The locks of a window, which live in shared memory so that taking one never involves its owner.

use std::sync::atomic::{AtomicU32, Ordering};

use super::Window;
use crate::host::host;
use crate::{Result, wait};

/// The kind of a passive-target lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Held by any number of origins.
    Shared,
    /// Held by one origin.
    Exclusive,
}

const EXCLUSIVE: u32 = 1 << 31;

/// A readers-writer lock. Readers never queue behind a writer that waits, since a program may have one reader wait
/// for another.
#[repr(C, align(128))]
pub(super) struct Lock {
    /// The number of readers, or `EXCLUSIVE`.
    holders: AtomicU32,
    waiters: AtomicU32,
}

/// One member's locks.
#[repr(C)]
pub(super) struct Locks {
    pub epoch: Lock,
    /// Held during each accumulate to memory that the library allocated.
    atomic: Lock,
}

impl Lock {
    fn try_take(&self, kind: LockKind) -> bool {
        let taken = |holders| match kind {
            LockKind::Shared => (holders != EXCLUSIVE).then_some(holders + 1),
            LockKind::Exclusive => (holders == 0).then_some(EXCLUSIVE),
        };
        // SeqCst here and below: a waiter sees the lock free, or the holder that frees it sees the waiter.
        self.holders.fetch_update(Ordering::SeqCst, Ordering::SeqCst, taken).is_ok()
    }
}

impl Window {
    pub(super) fn locks(&self, rank: u32) -> &Locks {
        assert!(rank < self.comm.size());
        // SAFETY: the mapping begins with each member's locks, which are all atomics.
        unsafe { &*self.shared.base().cast::<Locks>().add(rank as usize) }
    }

    pub(super) fn take(&self, lock: &Lock, kind: LockKind, rank: u32) -> Result {
        if lock.try_take(kind) {
            return Ok(());
        }
        lock.waiters.fetch_add(1, Ordering::SeqCst);
        let taken =
            wait::wait_for(|| format!("the lock of rank {rank}'s window"), |_| lock.try_take(kind).then_some(()));
        lock.waiters.fetch_sub(1, Ordering::SeqCst);
        taken
    }

    pub(super) fn give_back(&self, lock: &Lock, kind: LockKind) {
        let held = if kind == LockKind::Shared { 1 } else { EXCLUSIVE };
        if lock.holders.fetch_sub(held, Ordering::SeqCst) == held && lock.waiters.load(Ordering::SeqCst) > 0 {
            self.comm.group().peers().for_each(|peer| host().segment.mailbox(peer.0).bell.ring());
        }
    }

    /// Does some work while no other accumulate touches a member's memory.
    pub(super) fn exclusively(&self, rank: u32, work: impl FnOnce()) -> Result {
        let lock = &self.locks(rank).atomic;
        self.take(lock, LockKind::Exclusive, rank)?;
        work();
        self.give_back(lock, LockKind::Exclusive);
        Ok(())
    }
}
