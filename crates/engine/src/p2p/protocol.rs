//! The one table that chooses how a message travels, from its size, its layout and its peer.

use striate_shm::RingSize;

use super::packet::SMALL;
use crate::Buffer;
use crate::host::{Crowding, Host};

/// The longest message that is sent before its receive is known.
const EAGER: usize = 128 << 10;
/// The payload of unexpected messages that one process holds, at most, if it has up to 1,024 peers.
const UNEXPECTED: usize = 64 << 20;
/// From this size on, a sender that would have to transpose offers its layout, in case the receiver can undo that.
const REORDER: usize = 16 << 10;
/// From this size on, each side copies half of contiguous data by system call.
const SPLIT: usize = 8 << 20;

/// The rings of a job with so many ranks on the host. Those that a rank writes take under 3 MiB up to 64 ranks.
pub(crate) fn ring_size(ranks: u32) -> RingSize {
    let bulk = ((2 << 20) / ranks.next_power_of_two() as usize).clamp(16 << 10, 256 << 10);
    RingSize { cells: (bulk / 256).min(256), bulk }
}

/// How the bytes of a message travel once it has been offered and matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rendezvous {
    /// Through the ring, packed by the sender while the receiver unpacks.
    Pipeline,
    /// Read by the receiver, so that the sender need not run.
    Read,
    /// Half read by the receiver and half written by the sender.
    Split,
}

impl Host {
    /// The eager payload that one peer may leave unmatched here.
    #[inline]
    pub(super) fn eager_credit(&self) -> u64 {
        (UNEXPECTED >> self.job.size.next_power_of_two().ilog2()).max(64 << 10) as u64
    }

    #[inline]
    pub(super) fn is_eager(&self, buffer: &Buffer) -> bool {
        let eager = if self.settings.knobs[1] > 0 { self.settings.knobs[1] << 10 } else { EAGER };
        buffer.len() <= eager.min(self.rings.bulk / 2) && !wants_reordering(buffer)
    }

    /// For `len` bytes that are contiguous on both sides.
    pub(super) fn rendezvous(&self, len: usize) -> Rendezvous {
        let split = if self.settings.knobs[2] > 0 { self.settings.knobs[2] << 10 } else { SPLIT };
        match self.crowding {
            Crowding::Roomy if len < split => Rendezvous::Pipeline,
            Crowding::Roomy => Rendezvous::Split,
            _ => Rendezvous::Read,
        }
    }

    /// The size of the pieces in which `len` bytes go through a ring. Short ones let the receiver begin sooner, and
    /// long ones cost less each. It is a multiple of 64, so that no piece cuts an operand of a reduction.
    #[inline]
    pub(crate) fn fragment(&self, len: usize, grain: usize) -> usize {
        let k = |i: usize, default| if self.settings.knobs[i] > 0 { self.settings.knobs[i] } else { default };
        let wanted = (len / k(3, 8)).clamp(k(4, 2048), k(5, 16384));
        wanted.next_multiple_of(grain).min(self.rings.bulk / 2).next_multiple_of(64)
    }
}

#[inline]
pub(super) fn wants_reordering(buffer: &Buffer) -> bool {
    buffer.len() >= REORDER && buffer.grain() > 1 && buffer.whole_layout().is_some()
}

/// The protocols of a job with so many ranks on one host: which messages, and how they travel.
pub fn protocol_table(ranks: u32) -> Vec<(String, &'static str)> {
    let eager = EAGER.min(ring_size(ranks).bulk / 2);
    vec![
        (format!("up to {SMALL} bytes"), "in one cache line with the envelope"),
        (format!("up to {} KiB", eager >> 10), "eagerly through the ring, packing overlapped with unpacking"),
        (format!("from {} KiB, transposed", REORDER >> 10), "in the order that suits both layouts, once matched"),
        ("larger, or synchronous".into(), "through the ring once matched, packing overlapped with unpacking"),
        (format!("from {} MiB, contiguous", SPLIT >> 20), "each side copies half by system call, where permitted"),
        ("larger, contiguous, more ranks than cores".into(), "the receiver copies by system call, where permitted"),
    ]
}
