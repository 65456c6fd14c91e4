//! The receiving side of the protocols.

use std::mem::MaybeUninit;

use striate_layout::Layout;
use striate_reduce::Kernel;
use striate_schedule::Side;
use striate_shm::Receiver;

use super::offer::{Offer, depot_of};
use super::packet::{Packet, SMALL};
use super::protocol::WHOLE;
use super::{Key, Source, Stamp};
use crate::error::room_for;
use crate::failure::Cause;
use crate::request::{Heir, Partner, Role};
use crate::state::State;
use crate::{Buffer, Error, ErrorKind, PeerId, Result, Status};

/// A writer that waits for room is woken after so many cells, and after each that had bulk.
const WAKE_EVERY: u64 = 16;
/// How often to look for a short message, while all else waits: for about two microseconds.
pub(crate) const DIRECT_SPINS: u32 = 64;
/// One such receive in so many takes the long way, which polls every ring, so that other transfers never starve.
const POLL_EVERY: u32 = 64;

/// Makes a receive combine what arrives with a contiguous operand, straight out of the ring.
#[derive(Clone, Copy)]
pub(crate) struct Combine {
    /// Its unit divides 64.
    pub kernel: Kernel,
    /// The operand's address, which is valid as long as the request's buffer is.
    pub with: usize,
    pub incoming: Side,
}

/// Where a packet has come from.
#[derive(Clone, Copy)]
pub(super) enum Inlet {
    /// A ring of the inbox.
    Ring(u32),
    Wire(PeerId),
}

/// A message that came before its receive.
pub(crate) struct Arrival {
    key: Key,
    stamp: Option<Stamp>,
    total: usize,
    inlet: Inlet,
    payload: Payload,
}

enum Payload {
    Small(MaybeUninit<[u64; SMALL / 8]>),
    /// As much as has come.
    Eager(Vec<u8>),
    Offer(Offer),
}

/// Where the rest of the last eager message from an inlet goes.
#[derive(Clone, Copy, Default)]
pub(crate) enum Sink {
    #[default]
    Nowhere,
    Arrival(u32),
    Request {
        receive: u32,
        position: usize,
    },
}

impl Arrival {
    pub fn status(&self) -> Status {
        status(self.key, self.stamp, self.total)
    }
}

#[inline(always)]
fn status(key: Key, stamp: Option<Stamp>, bytes: usize) -> Status {
    Status { source: Source::Rank(key.source), tag: Some(key.tag), bytes, stamp, cancelled: false }
}

#[cold]
pub(crate) fn truncated(key: Key, total: usize, room: usize) -> Error {
    let cause = match key.context % 2 {
        0 => format!("the message {key} has {total} bytes, but the buffer holds {room}"),
        _ => format!("rank {} sent {total} bytes where {room} were expected", key.source),
    };
    Error::new(ErrorKind::Truncated, cause)
}

/// Puts `len` bytes of a message, which are readable at `from`, in their place. The message fills `filled` bytes.
#[inline(always)]
unsafe fn store(
    buffer: &Buffer,
    combine: Option<&Combine>,
    filled: usize,
    position: usize,
    from: *const u8,
    len: usize,
) {
    match (combine, buffer.contiguous()) {
        _ if len == 0 => {}
        (Some(&Combine { ref kernel, with, incoming }), Some(into)) => {
            let with = std::ptr::with_exposed_provenance(with + position);
            let (left, right) = if incoming == Side::Left { (from, with) } else { (with, from) };
            // SAFETY: the operand is as long as the buffer, in which the caller has found room for the bytes.
            unsafe { kernel.apply(left, right, into.add(position), len & !(kernel.unit() - 1)) }
        }
        // SAFETY: the caller's promise.
        (_, None) if buffer.region().is_some() => unsafe { buffer.write_device(0..filled, position, from, len) },
        // SAFETY: as above.
        _ => unsafe { buffer.write_from_ring(position, from, len) },
    }
}

/// Returns a cell to its writer, who may be asleep for want of room.
#[inline(always)]
fn hand_back(ring: &mut Receiver<Packet>, bulk: usize) {
    ring.advance(bulk);
    if bulk > 0 || ring.read().is_multiple_of(WAKE_EVERY) {
        ring.mailbox().bell.ring();
    }
}

impl State {
    /// Receives a short message with no request, if it is the next cell from `peer` and no other receive or message
    /// has a prior claim, and if it is `exact`ly as long as the buffer where that matters. If `patient()`, it allows a moment for the cell to come.
    #[inline(always)]
    pub fn receive_directly(
        &mut self,
        peer: PeerId,
        pattern: Key,
        (buffer, exact): (&Buffer, bool),
        combine: Option<&Combine>,
        patient: impl FnOnce() -> bool,
    ) -> Option<Status> {
        self.direct_tries = self.direct_tries.wrapping_add(1);
        if buffer.len() > WHOLE
            || !self.backlog.is_empty()
            || self.direct_tries.is_multiple_of(POLL_EVERY)
            || !self.posted.is_empty()
            || self.unexpected.find(pattern, false).is_some()
            || self.fault.is_some()
            || self.failures.any && self.obstacle(pattern.context, Partner::Peer(peer)).is_some()
        {
            return None;
        }
        let mut ring = self.inbox.ring_from(peer.0)?;
        if !ring.is_ready() {
            let mut spins = if self.host.may_spin() && patient() { DIRECT_SPINS } else { 0 };
            while !ring.is_ready() {
                spins = spins.checked_sub(1)?;
                if buffer.len() > SMALL {
                    ring.expect_bulk(buffer.len().min(512));
                }
                self.ready_ring();
                std::hint::spin_loop();
                ring = self.inbox.ring_from(peer.0)?;
            }
        }
        let (packet, bulk) = ring.peek()?;
        let (key, stamp, from, len) = match *packet {
            Packet::Small { len, stamp, key, ref bytes } => (key, stamp, bytes.as_ptr().cast(), len as usize),
            Packet::Eager { stamp, key, total } if total == bulk.len() => (key, stamp, bulk.cast_const().cast(), total),
            _ => return None,
        };
        if !pattern.admits(key) || len > buffer.len() || exact && len < buffer.len() || buffer.refuses(stamp, len) {
            return None;
        }
        // SAFETY: the bytes are in the ring, and this side's until it advances.
        unsafe { store(buffer, combine, len, 0, from, len) };
        ring.add_to_tally(bulk.len() as u64);
        hand_back(ring, bulk.len());
        Some(status(key, stamp, len))
    }

    /// Has a request, whose buffer is set, receive the first message that `pattern` admits.
    #[inline(always)]
    pub fn start_receive(&mut self, receive: u32, pattern: Key, from: Partner) -> Result {
        if let Some(cause) = self.closure(pattern.context) {
            self.fail(receive, cause);
            return Ok(());
        }
        if self.requests[receive].buffer.stamp().is_some()
            && let Some(arrival) = self.unexpected.find(pattern, false)
            && let Arrival { key, stamp, total, .. } = self.arrivals[arrival]
            && self.requests[receive].buffer.refuses(stamp, total)
        {
            self.refuse(receive, key, stamp, total);
            return Ok(());
        }
        if let Some(arrival) = self.unexpected.find(pattern, true) {
            return self.receive_arrival(receive, arrival);
        }
        let request = &mut self.requests[receive];
        (request.role, request.key, request.partner) = (Role::Posted, pattern, from);
        self.posted.push(pattern, receive);
        if self.failures.any {
            self.review_receive(receive);
        }
        Ok(())
    }

    /// Fails a receive that has just been posted, if a death leaves it no hope.
    #[cold]
    fn review_receive(&mut self, receive: u32) {
        let request = &self.requests[receive];
        match (self.obstacle(request.key.context, request.partner), request.partner) {
            (None, _) => {}
            (Some(cause), Partner::Peer(_)) => self.fail(receive, cause),
            (Some(_), _) => {
                self.catch_up();
                self.fail_if_in_doubt(receive);
            }
        }
    }

    /// Throws away a message that is no longer in the unexpected queue.
    pub fn discard(&mut self, arrival: u32, cause: Cause) -> Result {
        if let Arrival { inlet, payload: Payload::Offer(Offer { send, .. }), .. } = self.arrivals[arrival] {
            self.arrivals.remove(arrival);
            return self.send_control(
                self.sender(inlet),
                Packet::Refused { send, cause: cause.for_others() },
                Vec::new(),
            );
        }
        let receive = self.requests.add(0, Heir::Nobody)?;
        self.receive_arrival(receive, arrival)
    }

    pub fn cancel_receive(&mut self, receive: u32) {
        self.posted.withdraw(self.requests[receive].key, receive);
        self.complete_cancelled(receive);
    }

    /// Has a request receive a message that is no longer in the unexpected queue.
    pub fn receive_arrival(&mut self, receive: u32, arrival: u32) -> Result {
        let Arrival { key, stamp, total, inlet, payload } = self.arrivals.remove(arrival);
        if self.checker.is_some() {
            self.recall_label(arrival);
        }
        self.bind(receive, key, stamp, total);
        match payload {
            Payload::Small(bytes) => self.deliver(receive, 0, bytes.as_ptr().cast(), total),
            // It stayed in the queue so that no later message of its sender's would be taken for it.
            _ if self.failures.any && self.is_dead(self.sender(inlet)) => match payload {
                Payload::Eager(bytes) if bytes.len() == total => self.deliver(receive, 0, bytes.as_ptr(), total),
                _ => self.fail(receive, Cause::Death(self.sender(inlet))),
            },
            Payload::Eager(bytes) => self.begin_eager(receive, inlet, total, &bytes),
            Payload::Offer(offer) => return self.accept(receive, inlet, total, offer),
        }
        Ok(())
    }

    #[inline(always)]
    fn bind(&mut self, receive: u32, key: Key, stamp: Option<Stamp>, total: usize) {
        let request = &mut self.requests[receive];
        let room = request.buffer.len();
        (request.role, request.remaining, request.status) =
            (Role::Committed, total, status(key, stamp, total.min(room)));
        if total > room || request.exact && total < room {
            request.error = Some(truncated(key, total, room));
        }
        if self.checker.is_some() {
            self.check_match(receive, key);
        }
    }

    /// Stores `len` bytes of a message that are readable at `from`, and drops those that do not fit.
    #[inline(always)]
    fn deliver(&mut self, receive: u32, position: usize, from: *const u8, len: usize) {
        let request = &self.requests[receive];
        let kept = len.min(request.buffer.len().saturating_sub(position));
        // SAFETY: `from` is in a ring or in the engine's own memory.
        unsafe { store(&request.buffer, request.combine.as_ref(), request.status.bytes, position, from, kept) };
        self.count_down(receive, len);
    }

    #[inline]
    fn begin_eager(&mut self, receive: u32, inlet: Inlet, total: usize, first: &[u8]) {
        self.count_matched(inlet, first.len());
        if first.len() < total {
            *self.sink(inlet) = Sink::Request { receive, position: first.len() };
            self.requests[receive].partner = Partner::Peer(self.sender(inlet));
        }
        self.deliver(receive, 0, first.as_ptr(), first.len());
    }

    /// Handles one cell from each watched ring.
    #[inline(always)]
    pub fn receive_cells(&mut self) -> Result<bool> {
        self.inbox.attend()?;
        let mut moved = false;
        for at in 0..self.inbox.watched().len() {
            let ring = self.inbox.watched()[at];
            if self.inbox.ring(ring).is_ready() {
                self.receive_cell(ring)?;
                moved = true;
            }
        }
        Ok(moved)
    }

    /// Handles the next cell from a peer, and says whether there was one.
    pub fn receive_cell_from(&mut self, peer: PeerId) -> Result<bool> {
        self.inbox.attend()?;
        let ring = self.inbox.index_of(peer.0).filter(|&ring| self.inbox.ring(ring).is_ready());
        ring.map_or(Ok(false), |ring| self.receive_cell(ring).map(|()| true))
    }

    #[inline(never)]
    fn receive_cell(&mut self, ring: usize) -> Result {
        let Some((packet, bulk)) = self.inbox.ring(ring).peek() else { return Ok(()) };
        // SAFETY: the cell and its bulk are this side's until the ring advances, below.
        let (packet, bulk) = unsafe { (&*std::ptr::from_ref(packet), &*bulk) };
        // A wrapper's program may write a little after the wrapper's end has been taken for its own.
        if !(self.failures.any && self.is_dead(PeerId(self.inbox.writer(ring)))) {
            self.on_packet(Inlet::Ring(ring as u32), packet, bulk)?;
        }
        hand_back(self.inbox.ring(ring), bulk.len());
        Ok(())
    }

    #[inline(always)]
    pub(super) fn on_packet(&mut self, inlet: Inlet, packet: &Packet, bulk: &[u8]) -> Result {
        match *packet {
            Packet::Small { len, stamp, key, ref bytes } => match self.take_posted(key, stamp, len as usize) {
                Some(receive) => {
                    self.bind(receive, key, stamp, len as usize);
                    self.deliver(receive, 0, bytes.as_ptr().cast(), len as usize);
                }
                None => {
                    _ = self.keep(Arrival { key, stamp, total: len as usize, inlet, payload: Payload::Small(*bytes) })
                }
            },
            Packet::Eager { stamp, key, total } => self.on_eager(inlet, key, stamp, total, bulk)?,
            Packet::More => self.on_more(inlet, bulk),
            Packet::Data { receive, position } => {
                if position == 0 && self.checker.is_some() {
                    self.check_untouched(receive);
                }
                self.deliver(receive, position, bulk.as_ptr(), bulk.len());
                self.races.reach(receive, position + bulk.len());
            }
            _ => self.on_control(inlet, *packet, bulk)?,
        }
        Ok(())
    }

    /// Gives the sender back its credit for some eager payload.
    #[inline(always)]
    fn count_matched(&mut self, inlet: Inlet, len: usize) {
        match inlet {
            Inlet::Ring(ring) => self.inbox.ring(ring as usize).add_to_tally(len as u64),
            Inlet::Wire(peer) => self.give_credit(peer, len),
        }
    }

    pub(super) fn sender(&self, inlet: Inlet) -> PeerId {
        match inlet {
            Inlet::Ring(ring) => PeerId(self.inbox.writer(ring as usize)),
            Inlet::Wire(peer) => peer,
        }
    }

    /// The messages that have come and have not been received: each one's number, envelope and sender.
    pub fn unmatched(&self) -> impl Iterator<Item = (u32, Key, PeerId)> {
        self.arrivals.iter().map(|(index, arrival)| (index, arrival.key, self.sender(arrival.inlet)))
    }

    /// The envelope and the sender of such a message.
    pub fn arrival_origin(&self, arrival: u32) -> (Key, PeerId) {
        (self.arrivals[arrival].key, self.sender(self.arrivals[arrival].inlet))
    }

    fn sink(&mut self, inlet: Inlet) -> &mut Sink {
        let ring = match inlet {
            Inlet::Ring(ring) => ring as usize,
            Inlet::Wire(peer) => return &mut self.wires.sources.entry(peer).or_default().sink,
        };
        if ring >= self.sinks.len() {
            self.sinks.resize(ring + 1, Sink::Nowhere);
        }
        &mut self.sinks[ring]
    }

    #[inline(never)]
    fn keep(&mut self, arrival: Arrival) -> u32 {
        let (key, index) = (arrival.key, self.arrivals.insert(arrival));
        self.unexpected.push(key, index);
        if self.closure(key.context).is_some() {
            self.note_litter(key.context);
        }
        if self.checker.is_some() {
            self.keep_label(key, index);
        }
        index
    }

    #[inline(never)]
    fn on_eager(&mut self, inlet: Inlet, key: Key, stamp: Option<Stamp>, total: usize, first: &[u8]) -> Result {
        if let Some(receive) = self.take_posted(key, stamp, total) {
            self.bind(receive, key, stamp, total);
            self.begin_eager(receive, inlet, total, first);
        } else {
            let mut bytes = room_for(total, "a message that came before its receive")?;
            bytes.extend_from_slice(first);
            *self.sink(inlet) =
                Sink::Arrival(self.keep(Arrival { key, stamp, total, inlet, payload: Payload::Eager(bytes) }));
        }
        Ok(())
    }

    #[inline(never)]
    fn on_more(&mut self, inlet: Inlet, more: &[u8]) {
        match *self.sink(inlet) {
            Sink::Request { receive, position } => {
                *self.sink(inlet) = Sink::Request { receive, position: position + more.len() };
                self.count_matched(inlet, more.len());
                self.deliver(receive, position, more.as_ptr(), more.len());
            }
            Sink::Arrival(arrival) => match &mut self.arrivals[arrival].payload {
                Payload::Eager(bytes) => bytes.extend_from_slice(more),
                _ => unreachable!("only an eager message goes on"),
            },
            Sink::Nowhere => unreachable!("an eager message begins before it goes on"),
        }
    }

    #[inline(never)]
    fn on_control(&mut self, inlet: Inlet, packet: Packet, bulk: &[u8]) -> Result {
        let peer = self.sender(inlet);
        match packet {
            Packet::Offer { is_busy, send, key, total, address, permit, stamp } => {
                let mut offer = Offer { is_busy, send, address, permit, layout: None };
                match depot_of(inlet, permit) {
                    Some(depot) => self.parcels.note(peer, depot, bulk),
                    None => offer.layout = (!bulk.is_empty()).then(|| Layout::decode(bulk)).transpose()?,
                }
                if let Some(receive) = self.take_posted(key, stamp, total) {
                    self.bind(receive, key, stamp, total);
                    return self.accept(receive, inlet, total, offer);
                }
                self.keep(Arrival { key, stamp, total, inlet, payload: Payload::Offer(offer) });
            }
            Packet::Accept { send, receive, len, grain } => {
                return self.on_accept(peer, (send, receive), len, grain, bulk);
            }
            Packet::Taken { send, len } => {
                self.close_offer(peer, send)?;
                self.count_down(send, len);
            }
            Packet::Withdraw { send, key } => {
                let arrivals = &self.arrivals;
                let is_it = |arrival| matches!(&arrivals[arrival].payload, Payload::Offer(offer) if offer.send == send);
                if let Some(arrival) = self.unexpected.withdraw(key, is_it) {
                    self.arrivals.remove(arrival);
                    return self.send_control(peer, Packet::Withdrawn { send }, Vec::new());
                }
            }
            Packet::Withdrawn { send } => {
                self.close_offer(peer, send)?;
                self.complete_cancelled(send);
            }
            Packet::Refused { send, cause } => {
                self.close_offer(peer, send)?;
                self.fail(send, cause);
            }
            Packet::Word { last } => return self.on_word(peer, last, bulk),
            Packet::Fetch { send, receive, len } => return self.on_fetch(peer, (send, receive), len),
            Packet::Parcel { receive, dock, position, len } => {
                return self.on_parcel(peer, receive, dock, position, len);
            }
            Packet::Emptied { dock, len } => return self.on_emptied(peer, dock, len),
            Packet::Credit { matched } => return self.on_credit(peer, matched),
            Packet::Answer { done, refused } => self.on_answer(peer, done, refused, bulk),
            Packet::Note { last } => return self.on_note(peer, last, bulk),
            Packet::Granted { request } => self.complete(request),
            Packet::Name { stamp } => self.stamps.learn(stamp, bulk),
            Packet::Small { .. } | Packet::Eager { .. } | Packet::More | Packet::Data { .. } => {
                unreachable!("data is not control")
            }
        }
        Ok(())
    }
}
