//! The locks of a window, which live in shared memory so that taking one never involves its owner.

use striate_shm::{LockKind, SharedLock};

use super::Window;
use crate::{Result, jobs, wait};

/// One member's locks.
#[repr(C)]
pub(super) struct Locks {
    pub epoch: SharedLock,
    /// Held during each accumulate to memory that the library allocated.
    atomic: SharedLock,
}

impl Window {
    pub(super) fn locks(&self, rank: u32) -> &Locks {
        assert!(rank < self.comm.size());
        // SAFETY: the mapping begins with each member's locks, which are all atomics.
        unsafe { &*self.shared.base().cast::<Locks>().add(rank as usize) }
    }

    pub(super) fn take(&self, lock: &SharedLock, kind: LockKind, rank: u32) -> Result {
        if lock.try_take(kind) {
            return Ok(());
        }
        let awaited = || format!("the lock of rank {rank}'s window");
        lock.while_waiting(|| wait::wait_for(awaited, |_| lock.try_take(kind).then_some(())))
    }

    pub(super) fn give_back(&self, lock: &SharedLock, kind: LockKind) {
        if lock.give_back(kind) {
            self.comm.group().peers().map(jobs::home).for_each(|(segment, rank)| segment.mailbox(rank).bell.ring());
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
