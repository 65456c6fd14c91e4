//! Waits for words in this process's part of a window, which other processes change with no message.

use striate_shm::Bell;

use crate::{PeerId, Result, jobs, wait};

/// Makes progress until `look` gives a value. It may only read memory, since it runs under the engine's lock.
/// `awaited` says what for.
#[inline]
pub fn wait<T>(awaited: impl Fn() -> String, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    wait::wait_for(awaited, |_| look())
}

/// Like [`wait`], with only the progress that needs no waiting.
#[inline]
pub fn test<T>(mut look: impl FnMut() -> Option<T>) -> Result<Option<T>> {
    wait::test(|_| look())
}

/// Wakes the threads of one process that have gone to sleep in a [`wait`].
#[derive(Clone, Copy)]
pub struct Doorbell(&'static Bell);

impl Doorbell {
    /// The bell of a peer whose allocated windows this process maps.
    pub fn of(peer: PeerId) -> Self {
        let (segment, rank) = jobs::home(peer);
        Self(&segment.mailbox(rank).bell)
    }

    /// Follows a change to the peer's memory. It is one load while nobody sleeps.
    #[inline(always)]
    pub fn ring(self) {
        self.0.ring();
    }
}
