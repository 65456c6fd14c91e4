//! The one table that chooses how a message travels, from its size, its layout and its peer.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use striate_fabric::SOCKET_PIECE;
use striate_shm::{Mailbox, RingSize};

use super::packet::SMALL;
use crate::Buffer;
use crate::host::{Crowding, Host};

/// The longest message that is sent before its receive is known.
const EAGER: usize = 128 << 10;
/// The longest message that is never cut into pieces.
pub(crate) const WHOLE: usize = 4096;
/// The payload of unexpected messages that one process holds, at most, if it has up to 1,024 peers.
const UNEXPECTED: usize = 64 << 20;
/// From this size on, a sender that would have to transpose offers its layout, in case the receiver can undo that.
const REORDER: usize = 16 << 10;
/// Pieces are an eighth of a message, from [`WHOLE`] up to this.
const LONGEST_FRAGMENT: usize = 64 << 10;
/// With a smaller ring than this, ranks that share cores spend more on taking turns than on copying.
const ROOMY_RING: usize = 128 << 10;
/// How long a sender may take from its offer to its wait, and still count as waiting.
const GRACE: Duration = Duration::from_micros(3);

/// The longest message that goes through the network before its receive is known: contiguous, and with gaps. The
/// latter would go in frames anyway, so waiting for the receiver saves it no copy. The former stays below 256 KiB,
/// since programs written for MPICH expect to be able to cancel a send of that size.
const EAGER_FRAMES: [usize; 2] = [2 * SOCKET_PIECE, 1 << 20];
/// Pieces for the network are a quarter of a message, from this up. Each costs a system call, or a doorbell.
const SHORTEST_FRAME: usize = 48 << 10;
/// From this size on, contiguous data is registered with the network, for the receiver to read.
pub(super) const EXPOSED: usize = 64 << 10;

pub(super) fn is_eager_on_network(buffer: &Buffer) -> bool {
    buffer.len() <= EAGER_FRAMES[usize::from(buffer.contiguous().is_none())] && !wants_reordering(buffer)
}

/// What [`Host::fragment`] is to a ring, for the network.
pub(crate) fn frame_fragment(len: usize, grain: usize) -> usize {
    (len / 4).max(SHORTEST_FRAME).next_multiple_of(grain).min(SOCKET_PIECE).next_multiple_of(64)
}

/// The rings of a job with so many ranks on the host. Those that a rank writes take under 3 MiB up to 64 ranks.
///
/// A ring that is larger than the reader's own cache is faster, since the writer then need not take lines from there.
pub(crate) fn ring_size(ranks: u32) -> RingSize {
    let bulk = ((2 << 20) / ranks.next_power_of_two() as usize).clamp(16 << 10, 1 << 20);
    RingSize { cells: (bulk / 256).min(256), bulk }
}

impl Host {
    /// The eager payload that one peer may leave unmatched here.
    #[inline]
    pub(super) fn eager_credit(&self) -> u64 {
        (UNEXPECTED >> self.job.size.next_power_of_two().ilog2()).max(64 << 10) as u64
    }

    #[inline]
    pub(super) fn is_eager(&self, buffer: &Buffer) -> bool {
        buffer.len() <= EAGER.min(self.rings.bulk / 2) && !wants_reordering(buffer)
    }

    /// Whether the ring is sure to be slower than a system call: it is small, its sender is not there to fill it, or
    /// its sender shares a core and `is_busy` with other rings.
    pub(super) fn is_ring_slow(&self, sender: &Mailbox, is_busy: bool) -> bool {
        let is_away = || !sender.attentive.load(Ordering::Relaxed);
        if self.crowding() != Crowding::Roomy {
            return self.rings.bulk < ROOMY_RING || is_busy || is_away();
        }
        is_away() && {
            let since = Instant::now();
            std::iter::repeat_with(is_away).take_while(|_| since.elapsed() < GRACE).all(|away| away)
        }
    }

    /// The size of the pieces in which `len` bytes go through a ring. Short ones let the receiver begin sooner, and
    /// long ones cost less each. It is a multiple of 64, so that no piece cuts an operand of a reduction.
    #[inline]
    pub(crate) fn fragment(&self, len: usize, grain: usize) -> usize {
        if len <= WHOLE {
            return WHOLE;
        }
        let wanted = (len / 8).clamp(WHOLE, LONGEST_FRAGMENT);
        wanted.next_multiple_of(grain).min(self.rings.bulk / 2).next_multiple_of(64)
    }
}

#[inline]
pub(super) fn wants_reordering(buffer: &Buffer) -> bool {
    buffer.len() >= REORDER && buffer.grain() > 1 && buffer.whole_layout().is_some()
}

/// The protocols of a job with so many ranks on a host: which messages, and how they travel.
pub fn protocol_table(ranks: u32) -> Vec<(String, &'static str)> {
    let eager = EAGER.min(ring_size(ranks).bulk / 2);
    vec![
        (format!("up to {SMALL} bytes"), "in one cache line with the envelope"),
        (format!("up to {} KiB", eager >> 10), "eagerly through the ring, packing overlapped with unpacking"),
        (format!("from {} KiB, transposed", REORDER >> 10), "in the order that suits both layouts, once matched"),
        ("larger, or synchronous".into(), "through the ring once matched, packing overlapped with unpacking"),
        ("larger, contiguous".into(), "read by system call if that is timed to be faster, or the sender is busy"),
        ("larger, between CUDA devices".into(), "through device memory that both have mapped, once matched"),
        (format!("to another host, up to {} KiB", EAGER_FRAMES[0] >> 10), "eagerly, in frames"),
        (
            format!("the same with gaps, up to {} KiB", EAGER_FRAMES[1] >> 10),
            "likewise, packing overlapped with sending",
        ),
        ("to another host, larger".into(), "in frames once matched, packing overlapped with sending"),
        ("to another host, larger, contiguous".into(), "read by the receiver with the provider's RMA"),
    ]
}
