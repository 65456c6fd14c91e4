//! A doorbell that a thread sleeps on, and that costs whoever rings it one load while nobody sleeps.

use std::sync::atomic::{AtomicU32, Ordering, compiler_fence};
use std::time::Duration;

use rustix::thread::futex;

/// The low bit says that somebody may sleep; the rest counts the rings that found it set.
///
/// A ringer does not fence between publishing and looking at the bell, since that would stall every send. So a ring
/// can be missed while the published store is still in the ringer's store buffer. Sleepers make up for that by always
/// sleeping with a time limit, the first one short.
#[repr(transparent)]
pub struct Bell(AtomicU32);

impl Bell {
    /// Announces a sleep. The caller then looks for work once more, and passes the result to [`sleep`](Self::sleep).
    pub fn arm(&self) -> u32 {
        // SeqCst: the look that follows must not move before the announcement.
        self.0.fetch_or(1, Ordering::SeqCst) | 1
    }

    /// Sleeps until the bell rings or the time is up, or not at all if it has rung since it was armed.
    pub fn sleep(&self, armed: u32, limit: Duration) {
        let limit = futex::Timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
        // Every way out, a signal included, means the same: look again.
        let _ = futex::wait(&self.0, futex::Flags::empty(), armed, Some(&limit));
    }

    /// Wakes every sleeper.
    #[inline]
    pub fn ring(&self) {
        self.ring_if(|| true);
    }

    /// Like [`ring`](Self::ring), if somebody sleeps and `wanted` then says so.
    #[inline]
    pub fn ring_if(&self, wanted: impl FnOnce() -> bool) {
        compiler_fence(Ordering::SeqCst);
        let state = self.0.load(Ordering::Relaxed);
        if state & 1 == 1 && wanted() {
            self.wake(state);
        }
    }

    /// A number that changes whenever a ring finds the bell armed.
    #[inline]
    pub fn rings(&self) -> u32 {
        self.0.load(Ordering::Relaxed) >> 1
    }

    #[cold]
    fn wake(&self, state: u32) {
        // Release: a sleeper that sees the new count sees what was published. If it fails, another ringer has won.
        if self.0.compare_exchange(state, state.wrapping_add(1), Ordering::Release, Ordering::Relaxed).is_ok() {
            let _ = futex::wake(&self.0, futex::Flags::empty(), i32::MAX as u32);
        }
    }
}
