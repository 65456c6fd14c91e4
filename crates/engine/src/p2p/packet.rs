//! What one cell of a message ring says, or one frame from the network.
//!
//! `send` and `receive` are the indices of requests in the sending and the receiving process.

use std::mem::MaybeUninit;

use serde::{Deserialize, Serialize};

use super::{Key, Stamp};
use crate::failure::Cause;

/// The payload that fits in a cell beside its envelope.
pub(crate) const SMALL: usize = 32;

/// An extension to an envelope is a cell of its own that goes just before it, and costs nothing when absent.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[repr(u8)]
pub(crate) enum Packet {
    /// A message of `total` bytes, the first of which are in the bulk.
    Eager { stamp: Option<Stamp>, key: Key, total: usize },
    /// The next bytes of the last eager message.
    More,
    /// A message that waits for its receive. `address` is that of contiguous data, or zero; from the network, `permit`
    /// opens it. The bulk may hold the sender's layout, if it would like to pack in another order. On a ring, a `permit`
    /// is one more than the number of a depot on a device, and the bulk is its ticket. A sender `is_busy` if the
    /// operation that the send is part of has other transfers under way.
    Offer { is_busy: bool, send: u32, key: Key, total: usize, address: usize, permit: u64, stamp: Option<Stamp> },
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
    /// The offer's context is closed at the receiver.
    Refused { send: u32, cause: Cause },
    /// The bulk holds the name of a stamp.
    Name { stamp: Stamp },
    /// So much eager payload has been matched in all. A ring has its tally for this.
    Credit { matched: u64 },
    /// So many orders from the network have been carried out, with this sum of verdicts. The bulk holds the last result.
    Answer { done: u64, refused: u64 },
    /// The lock that a request waits for has been taken on its behalf.
    Granted { request: u32 },
    /// The bulk holds a piece of a note of the checker's.
    Note { last: bool },
    /// The bulk holds a piece of a revocation, or of a step in an agreement.
    Word { last: bool },
    /// Asks for the first `len` bytes of an offer through its depot.
    Fetch { send: u32, receive: u32, len: usize },
    /// Bytes that were fetched lie in a dock of the depot.
    Parcel { receive: u32, dock: usize, position: usize, len: usize },
    /// The oldest parcel in a dock has been unpacked.
    Emptied { dock: usize, len: usize },
    /// A whole message. It is only for rings, and comes last so that skipping it renumbers no other.
    #[serde(skip)]
    Small { len: u8, stamp: Option<Stamp>, key: Key, bytes: MaybeUninit<[u64; SMALL / 8]> },
}
