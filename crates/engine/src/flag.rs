//! Waits for words in this process's part of a window, which other processes change with no message.

use std::sync::atomic::Ordering;

use striate_shm::Mailbox;

use crate::host::host;
use crate::{PeerId, Result, jobs, wait};

/// Makes progress until `look` gives a value. It may only read memory, since it runs under the engine's lock.
/// `awaited` says what for.
#[inline]
pub fn wait<T>(awaited: impl Fn() -> String, mut look: impl FnMut() -> Option<T>) -> Result<T> {
    let mailbox = host().mailbox();
    // Relaxed: arming the bell, which comes before any sleep, publishes it.
    mailbox.listeners.fetch_add(1, Ordering::Relaxed);
    let outcome = loop {
        // A ring starts the wait afresh. Back asleep at once, it would cost a stream of puts a system call each time.
        let rings = mailbox.bell.rings();
        let check = |_: &mut _| look().map(Some).or_else(|| (mailbox.bell.rings() != rings).then_some(None));
        if let Some(outcome) = wait::wait_for(&awaited, check).transpose() {
            break outcome;
        }
    };
    mailbox.listeners.fetch_sub(1, Ordering::Relaxed);
    outcome
}

/// Like [`wait`], with only the progress that needs no waiting.
#[inline]
pub fn test<T>(mut look: impl FnMut() -> Option<T>) -> Result<Option<T>> {
    wait::test(|_| look())
}

/// Wakes the threads of one process that have gone to sleep in a [`wait`].
#[derive(Clone, Copy)]
pub struct Doorbell(&'static Mailbox);

impl Doorbell {
    /// The bell of a peer whose allocated windows this process maps.
    pub fn of(peer: PeerId) -> Self {
        let (segment, rank) = jobs::home(peer);
        Self(segment.mailbox(rank))
    }

    pub(crate) fn own() -> Self {
        Self(host().mailbox())
    }

    /// Follows a change to the peer's memory. It is one load while nobody sleeps.
    #[inline(always)]
    pub fn ring(self) {
        self.0.bell.ring_if(|| self.0.listeners.load(Ordering::Relaxed) > 0);
    }
}
