//! What each rank shows to the others on its host.

use crate::remote::Identity;
use crate::sync::{AtomicBool, AtomicU64};
use crate::{Bell, Padded};

/// One of a rank's two sets of incoming rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Read by the threads that call the library.
    Messages,
    /// One-sided requests, which a helper thread serves when no other does.
    Service,
}

/// A rank's bells and doors. All zeroes is a valid mailbox, so it can be used before its rank has started.
#[repr(C)]
pub struct Mailbox {
    /// Wakes the rank's waiting threads.
    pub bell: Padded<Bell>,
    /// How many of them wait for a word in a window to change.
    pub listeners: Padded<AtomicU64>,
    /// Wakes the rank's helper thread.
    pub helper: Padded<Bell>,
    /// A thread is awake in a wait, so it serves one-sided requests and fills rings without being woken.
    pub attentive: Padded<AtomicBool>,
    /// For each channel, the card of the last ring that asked to be watched; each links to the one before.
    pub(crate) doors: [Padded<AtomicU64>; 2],
    pub(crate) identity: Identity,
    /// The rank has finalised, so its end is no death.
    pub has_finished: AtomicBool,
}
