//! What one cell of a message ring says.
//!
//! `send` and `receive` are the indices of requests in the sending and the receiving process.

use std::mem::MaybeUninit;

use super::{Key, Stamp};

/// The payload that fits in a cell beside its envelope.
pub(crate) const SMALL: usize = 32;

/// There are tags to spare, so an extension to an envelope (a signature, a call site) can be a cell of its own that
/// goes just before it, and costs nothing when absent.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Packet {
    /// A whole message.
    Small { len: u8, stamp: Option<Stamp>, key: Key, bytes: MaybeUninit<[u64; SMALL / 8]> },
    /// A message of `total` bytes, the first of which are in the bulk.
    Eager { stamp: Option<Stamp>, key: Key, total: usize },
    /// The next bytes of the last eager message.
    More,
    /// A message that waits for its receive. `address` is that of contiguous data, or zero. The bulk may hold the
    /// sender's layout, if it would like to pack in another order.
    Offer { send: u32, key: Key, total: usize, address: usize, stamp: Option<Stamp> },
    /// Asks for the first `len` bytes of an offer, in pieces of at least `grain`. The bulk may hold the layout to pack by.
    Accept { send: u32, receive: u32, len: usize, grain: usize },
    /// Accepted bytes, in the bulk.
    Data { receive: u32, position: usize },
    /// The receiver has read that many bytes of an offer itself, or has no room for them.
    Taken { send: u32, len: usize },
    /// Asks to cancel an offer.
    Withdraw { send: u32, key: Key },
    /// The offer had not been matched, and is gone.
    Withdrawn { send: u32 },
    /// The bulk holds the name of a stamp.
    Name { stamp: Stamp },
}
