//! The sending side of the protocols.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use striate_layout::Layout;
use striate_shm::{Channel, Sender};

use super::packet::{Packet, SMALL};
use super::protocol::{WHOLE, frame_fragment, is_eager_on_network, wants_reordering};
use super::wire::Wire;
use super::{Key, Mode, parcels};
use crate::host::{Crowding, Host};
use crate::request::{Heir, Partner, Role};
use crate::state::{Peer, State};
use crate::{Buffer, PeerId, Result, network};

/// The longest layout that goes along with an offer.
const OFFERED_LAYOUT: usize = 1024;

/// After a message of such a length, the ring is readied for the next. The receiver of a shorter one is already polling
/// those lines, and a longer one is sooner streamed than taken from a distant cache.
const READIED: RangeInclusive<usize> = 513..=1536;

enum Way {
    Ring(Sender<Packet>),
    Wire(Wire),
}

/// The way to one peer, and what waits for room in it.
pub(crate) struct Outbound {
    way: Way,
    host: &'static Host,
    /// In the order of sending, which is the order of matching.
    queue: VecDeque<Queued>,
    /// Accepted data, which the queue may overtake.
    streams: VecDeque<Stream>,
    /// All eager payload so far. A ring's tally is how much of it has been matched.
    eager: u64,
    /// The envelopes so far, by the parity of their context.
    envelopes: [u64; 2],
    backlogged: bool,
}

enum Queued {
    Message(u32, Mode),
    /// An eager message, and how much of it has been sent.
    Rest(u32, usize),
    Control(Packet, Vec<u8>),
}

struct Stream {
    send: u32,
    receive: u32,
    position: usize,
    end: usize,
    fragment: usize,
}

/// What one attempt to add a cell came to.
enum Sent {
    Nothing,
    Cell,
    /// It held the last of that many bytes of a request.
    Last(u32, usize),
}

impl Outbound {
    /// The cells that have been sent, and the eager payload that went beside them.
    pub fn traffic(&self) -> (u64, u64) {
        match &self.way {
            Way::Ring(ring) => (ring.published(), self.eager),
            Way::Wire(wire) => (wire.frames, self.eager),
        }
    }

    #[inline(always)]
    fn fragment(&self, len: usize, grain: usize) -> usize {
        match self.way {
            Way::Ring(_) => self.host.fragment(len, grain),
            Way::Wire(_) => frame_fragment(len, grain),
        }
    }

    /// Adds a cell, if there is room, with `len` bytes of a buffer as its bulk.
    #[inline(always)]
    fn push_data(&mut self, packet: Packet, buffer: &Buffer, position: usize, len: usize) -> bool {
        let ring = match &mut self.way {
            Way::Ring(ring) => ring,
            Way::Wire(wire) => return wire.push(packet, buffer, position, len),
        };
        let Some(place) = ring.find_room(len) else { return false };
        if len <= 1024 {
            ring.expect_cell();
        }
        // SAFETY: the ring has just granted `len` bytes at `place`.
        unsafe {
            buffer.read_to_ring(position, place, len, ring.courier(len));
            ring.publish(packet, len);
        }
        ring.reader().bell.ring();
        true
    }

    fn push_bytes(&mut self, packet: Packet, bytes: &[u8]) -> bool {
        // SAFETY: the slice outlives the buffer, which is only read.
        self.push_data(packet, &unsafe { Buffer::bytes(bytes.as_ptr(), bytes.len()) }, 0, bytes.len())
    }

    #[inline(always)]
    fn push_small(&mut self, key: Key, buffer: &Buffer) -> bool {
        let Way::Ring(ring) = &mut self.way else { return self.push_whole(key, buffer) };
        if buffer.len() > SMALL || ring.find_room(0).is_none() {
            return false;
        }
        // SAFETY: the buffer fits, and the ring has just granted a cell.
        unsafe {
            ring.publish_with(0, |place| {
                let (len, stamp) = (buffer.len() as u8, buffer.stamp());
                let packet = place.write(Packet::Small { len, stamp, key, bytes: MaybeUninit::uninit() });
                if let Packet::Small { bytes, .. } = packet {
                    buffer.read(0, bytes.as_mut_ptr().cast(), buffer.len());
                }
            });
        }
        self.envelopes[key.context as usize % 2] += 1;
        ring.reader().bell.ring();
        true
    }

    #[inline(never)]
    fn push_whole(&mut self, key: Key, buffer: &Buffer) -> bool {
        let pushed =
            self.push_data(Packet::Eager { stamp: buffer.stamp(), key, total: buffer.len() }, buffer, 0, buffer.len());
        self.envelopes[key.context as usize % 2] += u64::from(pushed);
        self.eager += if pushed { buffer.len() as u64 } else { 0 };
        pushed
    }

    /// Whether the protocol is the eager one and the peer can still hold that much unexpected payload.
    #[inline]
    fn may_be_eager(&mut self, buffer: &Buffer) -> bool {
        let (after, credit) = (self.eager + buffer.len() as u64, self.host.eager_credit());
        match &mut self.way {
            Way::Ring(ring) => {
                self.host.is_eager(buffer)
                    && (after - ring.tally() <= credit || {
                        ring.refresh();
                        after - ring.tally() <= credit
                    })
            }
            Way::Wire(wire) => is_eager_on_network(buffer) && after - wire.matched <= credit,
        }
    }

    /// Sends as much of an eager message as there is room for, and returns the position reached.
    #[inline]
    fn push_eager(&mut self, key: Key, buffer: &Buffer, mut position: usize) -> usize {
        let total = buffer.len();
        let fragment = self.fragment(total, buffer.grain());
        while position < total {
            let len = fragment.min(total - position);
            let packet = if position == 0 { Packet::Eager { stamp: buffer.stamp(), key, total } } else { Packet::More };
            if !self.push_data(packet, buffer, position, len) {
                break;
            }
            self.envelopes[key.context as usize % 2] += u64::from(position == 0);
            self.eager += len as u64;
            position += len;
        }
        position
    }

    fn push_offer(&mut self, send: u32, requests: &crate::request::Table) -> bool {
        let (key, buffer) = (requests[send].key, &requests[send].buffer);
        // A run counts itself, and this send.
        let is_busy = matches!(requests[send].heir, Heir::Parent(run) if requests[run].remaining > 2);
        let mut beside = Vec::new();
        if let Some(whole) = buffer.whole_layout().filter(|_| wants_reordering(buffer)) {
            whole.encode(&mut beside);
        }
        let (address, permit) = match &mut self.way {
            // What becomes of a depot whose owner dies is undefined.
            Way::Ring(_) if buffer.region().is_some() && !self.host.survives => {
                parcels::depot_for(buffer).map_or((0, 0), |(number, (ticket, _))| {
                    beside.extend(ticket.0);
                    (0, number as u64 + 1)
                })
            }
            Way::Ring(_) => (buffer.contiguous().map_or(0, |first| first.expose_provenance()), 0),
            Way::Wire(wire) => wire.expose(send, buffer).map_or((0, 0), |permit| (permit.address as usize, permit.key)),
        };
        let offer = Packet::Offer { is_busy, send, key, total: buffer.len(), address, permit, stamp: buffer.stamp() };
        let pushed = self.push_bytes(offer, if beside.len() <= OFFERED_LAYOUT { &beside } else { &[] });
        self.envelopes[key.context as usize % 2] += u64::from(pushed);
        pushed
    }

    /// Works on the first thing that waits.
    fn push_next(&mut self, requests: &crate::request::Table) -> Sent {
        let Some(first) = self.queue.pop_front() else { return self.push_stream(requests) };
        let (send, position) = match first {
            Queued::Control(packet, ref bytes) if self.push_bytes(packet, bytes) => return Sent::Cell,
            Queued::Control(..) => return self.requeue(first, Sent::Nothing),
            Queued::Rest(send, position) => (send, position),
            Queued::Message(send, mode) => {
                let (key, buffer) = (requests[send].key, &requests[send].buffer);
                if mode == Mode::Standard && buffer.len() <= SMALL {
                    let pushed = self.push_small(key, buffer);
                    return if pushed { Sent::Last(send, buffer.len()) } else { self.requeue(first, Sent::Nothing) };
                }
                if mode == Mode::Synchronous || !self.may_be_eager(buffer) {
                    return if self.push_offer(send, requests) {
                        Sent::Cell
                    } else {
                        self.requeue(first, Sent::Nothing)
                    };
                }
                (send, 0)
            }
        };
        match self.push_eager(requests[send].key, &requests[send].buffer, position) {
            reached if reached == requests[send].buffer.len() => Sent::Last(send, reached),
            reached if reached == position => self.requeue(first, Sent::Nothing),
            reached => self.requeue(Queued::Rest(send, reached), Sent::Cell),
        }
    }

    fn requeue(&mut self, first: Queued, sent: Sent) -> Sent {
        self.queue.push_front(first);
        sent
    }

    fn push_stream(&mut self, requests: &crate::request::Table) -> Sent {
        let Some(&Stream { send, receive, position, end, fragment }) = self.streams.front() else {
            return Sent::Nothing;
        };
        let len = fragment.min(end - position);
        if !self.push_data(Packet::Data { receive, position }, &requests[send].buffer, position, len) {
            return Sent::Nothing;
        }
        self.streams[0].position += len;
        if position + len == end {
            self.streams.pop_front();
        }
        Sent::Last(send, len)
    }
}

/// How many messages have left this process, and how many of them belonged to collectives.
pub fn messages_sent() -> (u64, u64) {
    let state = crate::state::lock();
    let counts = state.peers.iter().filter_map(|peer| Some(peer.outbound.as_ref()?.envelopes));
    counts.fold((0, 0), |(all, collective), [even, odd]| (all + even + odd, collective + odd))
}

impl Peer {
    #[inline(always)]
    fn outbound(&mut self, host: &'static Host) -> Result<&mut Outbound> {
        if self.outbound.is_none() {
            self.connect(host)?;
        }
        Ok(self.outbound.as_mut().expect("just connected"))
    }

    #[cold]
    fn connect(&mut self, host: &'static Host) -> Result {
        let way = match self.far {
            true => Way::Wire(Wire::new(network::station(self.job, self.rank)?)),
            false => Way::Ring(Sender::open(self.job, host.name(), self.rank, Channel::Messages, host.rings)?),
        };
        let (queue, streams) = (VecDeque::new(), VecDeque::new());
        self.outbound =
            Some(Box::new(Outbound { way, host, queue, streams, eager: 0, envelopes: [0; 2], backlogged: false }));
        Ok(())
    }
}

impl State {
    #[inline(always)]
    fn outbound(&mut self, peer: PeerId) -> Result<&mut Outbound> {
        self.peers[peer.0 as usize].outbound(self.host)
    }

    /// Sends a standard-mode message as far as it goes without a request. The rest, if any, needs
    /// [`finish_send`](Self::finish_send) with the position that is returned.
    #[inline(always)]
    pub fn try_send(&mut self, peer: PeerId, key: Key, buffer: &Buffer) -> Result<Option<usize>> {
        if self.failures.any && self.obstacle(key.context, Partner::Peer(peer)).is_some() {
            return Ok(Some(0));
        }
        let outbound = self.outbound(peer)?;
        Ok(if !outbound.queue.is_empty() {
            Some(0)
        } else if buffer.len() <= SMALL {
            (!outbound.push_small(key, buffer)).then_some(0)
        } else if outbound.may_be_eager(buffer) {
            let position = outbound.push_eager(key, buffer, 0);
            self.to_ready = (self.host.crowding() == Crowding::Roomy && READIED.contains(&buffer.len()))
                .then_some((peer, buffer.len()));
            (position < buffer.len()).then_some(position)
        } else {
            Some(0)
        })
    }

    /// How a message would travel now, in words.
    pub fn protocol(&mut self, peer: PeerId, buffer: &Buffer, mode: Mode) -> String {
        let medium = if self.peers[peer.0 as usize].far { "the network" } else { "shared memory" };
        let how = match mode {
            Mode::Standard if buffer.len() <= SMALL => "inline",
            _ if self.is_dead(peer) => return "none, since the peer has died".into(),
            Mode::Standard if self.outbound(peer).is_ok_and(|outbound| outbound.may_be_eager(buffer)) => "eager",
            _ => "rendezvous",
        };
        format!("{how} through {medium}")
    }

    /// Uses an idle moment for a step in readying the ring of the last eager message for the next.
    #[inline(always)]
    pub fn ready_ring(&mut self) {
        if let Some((peer, len)) = self.to_ready {
            let way = self.peers[peer.0 as usize].outbound.as_mut().map(|outbound| &mut outbound.way);
            self.to_ready.take_if(|_| if let Some(Way::Ring(ring)) = way { !ring.claim_ahead(len) } else { true });
        }
    }

    /// Has a request send a message from `position` on.
    pub fn finish_send(
        &mut self,
        send: u32,
        peer: PeerId,
        (key, buffer): (Key, Buffer),
        mode: Mode,
        position: usize,
    ) -> Result {
        let request = &mut self.requests[send];
        (request.role, request.key, request.remaining, request.buffer) = (Role::Send(peer), key, buffer.len(), buffer);
        request.partner = Partner::Peer(peer);
        if let Some(cause) = self.failures.any.then(|| self.obstacle(key.context, Partner::Peer(peer))).flatten() {
            self.fail(send, cause);
            return Ok(());
        }
        self.enqueue(peer, if position == 0 { Queued::Message(send, mode) } else { Queued::Rest(send, position) })
    }

    /// Has a request send a message.
    pub fn start_send(&mut self, send: u32, peer: PeerId, key: Key, buffer: Buffer, mode: Mode) -> Result {
        match if mode == Mode::Standard { self.try_send(peer, key, &buffer)? } else { Some(0) } {
            Some(position) => return self.finish_send(send, peer, (key, buffer), mode, position),
            None => self.complete(send),
        }
        Ok(())
    }

    pub(crate) fn send_control(&mut self, peer: PeerId, packet: Packet, bytes: Vec<u8>) -> Result {
        if self.is_dead(peer) { Ok(()) } else { self.enqueue(peer, Queued::Control(packet, bytes)) }
    }

    /// Sends bytes of any length, in packets that each say whether they are the last.
    pub(crate) fn send_in_pieces(&mut self, peer: PeerId, bytes: &[u8], packet: fn(bool) -> Packet) -> Result {
        let pieces = bytes.len().div_ceil(WHOLE);
        let mut numbered = bytes.chunks(WHOLE).zip(1..);
        numbered.try_for_each(|(piece, number)| self.send_control(peer, packet(number == pieces), piece.into()))
    }

    fn enqueue(&mut self, peer: PeerId, item: Queued) -> Result {
        self.outbound(peer)?.queue.push_back(item);
        while !self.outbound(peer)?.queue.is_empty() && self.send_next(peer)? {}
        self.note_backlog(peer)
    }

    fn note_backlog(&mut self, peer: PeerId) -> Result {
        let outbound = self.outbound(peer)?;
        if !(outbound.backlogged || outbound.queue.is_empty() && outbound.streams.is_empty()) {
            outbound.backlogged = true;
            self.backlog.push(peer);
            self.wake_threads();
        }
        Ok(())
    }

    fn send_next(&mut self, peer: PeerId) -> Result<bool> {
        match self.peers[peer.0 as usize].outbound(self.host)?.push_next(&self.requests) {
            Sent::Nothing => return Ok(false),
            Sent::Cell => {}
            Sent::Last(send, len) => self.count_down(send, len),
        }
        Ok(true)
    }

    pub fn send_backlog(&mut self) -> Result<bool> {
        let mut moved = false;
        for at in (0..self.backlog.len()).rev() {
            let peer = self.backlog[at];
            moved |= self.send_next(peer)?;
            let outbound = self.outbound(peer)?;
            if outbound.queue.is_empty() && outbound.streams.is_empty() {
                outbound.backlogged = false;
                self.backlog.swap_remove(at);
                moved = true;
            }
        }
        Ok(moved)
    }

    /// Acts on [`Packet::Credit`].
    pub(super) fn on_credit(&mut self, peer: PeerId, matched: u64) -> Result {
        if let Way::Wire(wire) = &mut self.outbound(peer)?.way {
            wire.matched = matched;
        }
        Ok(())
    }

    /// Keeps a peer from reading the buffer of a send from now on.
    pub(super) fn close_offer(&mut self, peer: PeerId, send: u32) -> Result {
        if let Way::Wire(wire) = &mut self.outbound(peer)?.way {
            wire.withdraw(send);
        }
        Ok(())
    }

    /// Acts on [`Packet::Accept`].
    pub(super) fn on_accept(
        &mut self,
        peer: PeerId,
        (send, receive): (u32, u32),
        len: usize,
        grain: usize,
        layout: &[u8],
    ) -> Result {
        self.close_offer(peer, send)?;
        let request = &mut self.requests[send];
        request.role = Role::Committed;
        if !layout.is_empty() {
            // SAFETY: the receiver made the layout by reordering the one that was offered.
            request.buffer = unsafe { request.buffer.reordered(Layout::decode(layout)?) };
        }
        let grain = grain.max(request.buffer.grain());
        let fragment = self.outbound(peer)?.fragment(len, grain);
        self.outbound(peer)?.streams.push_back(Stream { send, receive, position: 0, end: len, fragment });
        self.note_backlog(peer)
    }

    pub fn cancel_send(&mut self, send: u32, peer: PeerId) -> Result {
        let key = self.requests[send].key;
        self.requests[send].role = Role::Committed;
        let queue = &mut self.outbound(peer)?.queue;
        match queue
            .iter()
            .position(|item| matches!(*item, Queued::Message(other, _) | Queued::Rest(other, _) if other == send))
        {
            Some(at) if matches!(queue[at], Queued::Message(..)) => {
                queue.remove(at);
                self.complete_cancelled(send);
                self.close_offer(peer, send)
            }
            Some(_) => Ok(()),
            None => self.send_control(peer, Packet::Withdraw { send, key }, Vec::new()),
        }
    }

    pub(super) fn complete_cancelled(&mut self, index: u32) {
        self.requests[index].status.cancelled = self.requests[index].error.is_none();
        self.complete(index);
    }
}
