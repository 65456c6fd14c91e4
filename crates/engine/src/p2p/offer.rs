//! Chooses how the data of a matched offer comes, and gets it under way.

use striate_fabric::Permit;
use striate_layout::{Layout, Plan};

use super::packet::Packet;
use super::receive::Inlet;
use super::wire::Reading;
use crate::host::Crowding;
use crate::request::{Heir, Partner};
use crate::state::{Peer, State};
use crate::{PeerId, Result};

/// What [`Packet::Offer`] says of its data.
pub(super) struct Offer {
    pub is_busy: bool,
    pub send: u32,
    pub address: usize,
    pub permit: u64,
    pub layout: Option<Layout>,
}

/// The depot on a device that an offer names.
pub(super) fn depot_of(inlet: Inlet, permit: u64) -> Option<usize> {
    (permit as usize).checked_sub(1).filter(|_| matches!(inlet, Inlet::Ring(_)))
}

impl State {
    /// Has a request take up an offer of `total` bytes.
    pub(super) fn accept(
        &mut self,
        receive: u32,
        inlet: Inlet,
        total: usize,
        Offer { is_busy, send, address, permit, layout }: Offer,
    ) -> Result {
        let peer = self.sender(inlet);
        self.requests[receive].partner = Partner::Peer(peer);
        let (len, combines) = (self.requests[receive].status.bytes, self.requests[receive].combine.is_some());
        if peer.0 == self.host.job.rank && !combines {
            self.requests[send].buffer.copy_to(&self.requests[receive].buffer);
            self.count_down(send, total);
            self.count_down(receive, total);
            return Ok(());
        }
        let reordered = layout.and_then(|layout| self.reorder(receive, &layout));
        let buffer = &self.requests[receive].buffer;
        let (grain, first) = (buffer.grain(), buffer.contiguous().filter(|_| address != 0 && !combines && len > 0));
        // A read from a host that is cut off could neither be ended nor be kept from the buffer later on.
        if let (Inlet::Wire(_), Some(first), false) = (inlet, first, self.host.survives) {
            let (reading, permit) =
                (Reading { peer, send, receive, total }, Permit { address: address as u64, key: permit });
            // SAFETY: the buffer is contiguous, and has at least `len` bytes.
            if unsafe { self.start_reading(reading, permit, first, len) } {
                return Ok(());
            }
        }
        let first = first.filter(|_| self.should_read(peer, receive, len, is_busy));
        // SAFETY: the buffer is contiguous, and has at least `len` bytes.
        let read = first
            .is_some_and(|first| self.remote(peer).is_some_and(|remote| unsafe { remote.read(address, first, len) }));
        let buffer = &self.requests[receive].buffer;
        let depot = depot_of(inlet, permit).filter(|_| len > 0 && !self.host.survives);
        if depot.and_then(|depot| self.parcels.mapping(peer, depot, buffer)).is_some() {
            self.send_control(peer, Packet::Fetch { send, receive, len }, Vec::new())?;
        } else if !read && len > 0 {
            self.send_control(peer, Packet::Accept { send, receive, len, grain }, reordered.unwrap_or_default())?;
        }
        if read {
            self.bytes_read += len as u64;
            self.races.reach(receive, len);
        }
        let taken = if read { total } else { total - len };
        if taken > 0 || len == 0 { self.finish_taking(peer, (send, receive), taken) } else { Ok(()) }
    }

    /// Whether a receive of contiguous data had better read it by system call.
    fn should_read(&mut self, peer: PeerId, receive: u32, len: usize, is_busy: bool) -> bool {
        let Peer { job, rank, far, .. } = self.peers[peer.0 as usize];
        // Ranks that take turns cannot time each other. Nor can those in a collective, where the way that one receives
        // holds up what it sends.
        let may_race =
            self.host.crowding() == Crowding::Roomy && !matches!(self.requests[receive].heir, Heir::Parent(_));
        !far && (self.host.is_ring_slow(job.mailbox(rank), is_busy)
            || may_race && self.remote(peer).is_some() && self.races.enter(receive, len))
    }

    /// Counts bytes of an offer that the sender need not send as done, on both sides.
    pub(super) fn finish_taking(&mut self, peer: PeerId, (send, receive): (u32, u32), len: usize) -> Result {
        self.send_control(peer, Packet::Taken { send, len }, Vec::new())?;
        self.count_down(receive, len);
        Ok(())
    }

    /// Plans the copy from the sender's layout. If another order is better, takes it up and returns the sender's part.
    fn reorder(&mut self, receive: u32, offered: &Layout) -> Option<Vec<u8>> {
        let buffer = &mut self.requests[receive].buffer;
        let (theirs, mine) = Plan::new(offered, buffer.whole_layout()?).reordered()?;
        // SAFETY: a plan reorders the bytes of the layout that it was given.
        *buffer = unsafe { buffer.reordered(mine) };
        let mut encoded = Vec::new();
        theirs.encode(&mut encoded);
        Some(encoded)
    }
}
