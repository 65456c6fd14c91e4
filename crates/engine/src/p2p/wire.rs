//! What takes the place of rings for peers on the network.

use rustc_hash::FxHashMap;
use striate_fabric::{Channel, Delivery, Net, Permit, Station};

use super::Packet;
use super::protocol::EXPOSED;
use super::receive::{Inlet, Sink};
use crate::network::{self, calls, with_head};
use crate::slab::Slab;
use crate::state::State;
use crate::{Buffer, PeerId, Result, jobs};

/// The sending end.
pub(super) struct Wire {
    net: &'static Net,
    station: Station,
    pub frames: u64,
    /// How much of the eager payload the receiver has said that it has matched.
    pub matched: u64,
    /// For the offers that the receiver may read.
    permits: FxHashMap<u32, Permit>,
}

impl Wire {
    pub fn new((net, station): (&'static Net, Station)) -> Self {
        Self { net, station, frames: 0, matched: 0, permits: FxHashMap::default() }
    }

    /// Sends a frame, if there is room, with `len` bytes of a buffer as its bulk.
    #[inline(never)]
    pub fn push(&mut self, packet: Packet, buffer: &Buffer, position: usize, len: usize) -> bool {
        // SAFETY: a frame has room for its bulk.
        let fill = |place| unsafe { buffer.read(position, place, len) };
        let sent = with_head(&packet, |head| self.net.try_send(self.station, Channel::Messages, head, len, fill));
        self.frames += u64::from(sent);
        sent
    }

    /// Lets the receiver read the buffer of a request, if that is worth it, until it is [withdrawn](Self::withdraw).
    pub fn expose(&mut self, send: u32, buffer: &Buffer) -> Option<Permit> {
        let first = buffer.contiguous().filter(|_| buffer.len() >= EXPOSED)?;
        // SAFETY: the request stays pending until an answer to its offer has come, and that withdraws the permit.
        let permit = self.permits.get(&send).copied().or_else(|| unsafe { self.net.expose(first, buffer.len()) })?;
        self.permits.insert(send, permit);
        Some(permit)
    }

    pub fn withdraw(&mut self, send: u32) {
        self.permits.remove(&send).into_iter().for_each(|permit| self.net.withdraw(permit));
    }
}

/// The receiving end.
#[derive(Default)]
pub(super) struct Source {
    pub sink: Sink,
    /// The eager payload that has been matched, and how much of it the sender has been told of.
    matched: u64,
    told: u64,
}

/// An offer whose data is being read.
pub(super) struct Reading {
    pub peer: PeerId,
    pub send: u32,
    pub receive: u32,
    pub total: usize,
}

/// All that is kept about what comes from the network.
#[derive(Default)]
pub(crate) struct Wires {
    pub(super) sources: FxHashMap<PeerId, Source>,
    readings: Slab<Reading>,
}

impl State {
    /// Handles one frame, and says whether anything happened.
    #[inline(never)]
    pub fn receive_frame(&mut self, net: &'static Net) -> Result<bool> {
        let moved = !net.has_waiting(Channel::Messages) && net.poll()?;
        if net.has_waiting(Channel::Calls) {
            calls::answer(net);
        }
        let take = |delivery: Delivery| match delivery {
            // What a dead peer sent last may come after its job has been let go.
            Delivery::Frame { from, .. } if self.failures.any && net.has_forgotten(from.station) => Ok(()),
            Delivery::Frame { from, head, bulk } => {
                let known = jobs::peer(from.name).zip(postcard::from_bytes(head).ok());
                let (peer, packet) = known.ok_or_else(|| network::garbled(from.name))?;
                self.on_packet(Inlet::Wire(peer), &packet, bulk)
            }
            Delivery::Read(reading) => {
                let Reading { peer, send, receive, total } = self.wires.readings.remove(reading as u32);
                self.finish_taking(peer, (send, receive), total)
            }
        };
        // Frames for the service leave the caller idle, since it is then that it serves them.
        let taken = net.receive(Channel::Messages, take).transpose()?.is_some();
        Ok(taken || moved && !net.has_waiting(Channel::Service))
    }

    /// Counts eager payload from a peer as matched.
    #[inline(never)]
    pub(super) fn give_credit(&mut self, peer: PeerId, len: usize) {
        let source = self.wires.sources.entry(peer).or_default();
        source.matched += len as u64;
        if source.matched - source.told >= self.host.eager_credit() / 4 {
            source.told = source.matched;
            let credit = Packet::Credit { matched: source.matched };
            self.fault = self.send_control(peer, credit, Vec::new()).err().or(self.fault.take());
        }
    }

    /// Starts to read `len` bytes of an offer into `first`, and says whether it could.
    ///
    /// # Safety
    /// The bytes are those of the receive's buffer.
    pub(super) unsafe fn start_reading(
        &mut self,
        reading: Reading,
        permit: Permit,
        first: *mut u8,
        len: usize,
    ) -> bool {
        let peer = &self.peers[reading.peer.0 as usize];
        let Ok((net, station)) = network::station(peer.job, peer.rank) else { return false };
        let token = self.wires.readings.insert(reading);
        // SAFETY: the receive stays pending until the read has ended.
        let started = unsafe { net.read(station, permit, first, len, token.into()) };
        if !started {
            self.wires.readings.remove(token);
        }
        started
    }
}
