//! What an origin says to the service of a target.

use serde::{Deserialize, Serialize};

use super::action::Coded;

/// How many of an origin's layouts a target remembers.
pub(super) const SHAPES: usize = 32;

/// What one cell of a service ring says.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Order {
    /// A piece of an encoded layout, to be remembered in `slot`.
    Shape { slot: u8, last: bool },
    /// An action from `position` on in the stream of a remembered layout, or of contiguous bytes, at `address`.
    Access { action: Coded, shape: Option<u8>, window: u64, address: usize, position: usize },
}

/// What one frame to the service says. Replies go back as packets among the messages.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Errand {
    /// An order on `len` packed bytes, which the frame holds unless it only fetches them. The first `wanted` go back.
    Order {
        order: Order,
        len: usize,
        wanted: usize,
    },
    /// Asks how many orders have been carried out.
    Flush,
    /// Asks for the lock of a window, and for the completion of a request once it is had.
    Lock {
        window: u64,
        exclusive: bool,
        request: u32,
    },
    Unlock {
        window: u64,
        exclusive: bool,
    },
}
