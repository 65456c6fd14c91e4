//! The receiving side of the protocols.

use std::mem::MaybeUninit;

use striate_layout::{Layout, Plan};
use striate_reduce::Kernel;
use striate_schedule::Side;

use super::packet::{Packet, SMALL};
use super::protocol::Rendezvous;
use super::{Key, Source};
use crate::error::room_for;
use crate::request::Role;
use crate::state::State;
use crate::{Error, ErrorKind, PeerId, Result, Status, me};

/// A writer that waits for room is woken after so many cells, and after each that had bulk.
const WAKE_EVERY: u32 = 16;

/// Makes a receive combine what arrives with a contiguous operand, straight out of the ring.
#[derive(Clone, Copy)]
pub(crate) struct Combine {
    /// Its unit divides 64.
    pub kernel: Kernel,
    /// The operand's address, which is valid as long as the request's buffer is.
    pub with: usize,
    pub incoming: Side,
}

/// A message that came before its receive.
pub(crate) struct Arrival {
    key: Key,
    total: usize,
    ring: usize,
    payload: Payload,
}

enum Payload {
    Small([MaybeUninit<u8>; SMALL]),
    /// As much as has come.
    Eager(Vec<u8>),
    Offer(Offer),
}

struct Offer {
    send: u32,
    address: usize,
    layout: Option<Layout>,
}

/// The state of one incoming ring.
#[derive(Clone, Copy, Default)]
pub(crate) struct Inbound {
    /// Where the rest of the last eager message goes.
    sink: Sink,
    cells: u32,
}

#[derive(Clone, Copy, Default)]
enum Sink {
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
        status(self.key, self.total)
    }
}

#[inline(always)]
fn status(key: Key, bytes: usize) -> Status {
    Status { source: Source::Rank(key.source), tag: Some(key.tag), bytes, cancelled: false }
}

#[cold]
fn truncated(key: Key, total: usize, room: usize) -> Error {
    let cause = match key.context % 2 {
        0 => format!("the message {key} has {total} bytes, but the buffer holds {room}"),
        _ => format!("rank {} sent {total} bytes where {room} were expected", key.source),
    };
    Error::new(ErrorKind::Truncated, cause)
}

impl State {
    /// Has a request, whose buffer is set, receive the first message that `pattern` admits.
    #[inline(always)]
    pub fn start_receive(&mut self, receive: u32, pattern: Key) -> Result {
        if let Some(arrival) = self.unexpected.find(pattern, true) {
            return self.receive_arrival(receive, arrival);
        }
        (self.requests[receive].role, self.requests[receive].key) = (Role::Posted, pattern);
        self.posted.push(pattern, receive);
        Ok(())
    }

    pub fn cancel_receive(&mut self, receive: u32) {
        self.posted.withdraw(self.requests[receive].key, receive);
        self.complete_cancelled(receive);
    }

    /// Has a request receive a message that is no longer in the unexpected queue.
    pub fn receive_arrival(&mut self, receive: u32, arrival: u32) -> Result {
        let Arrival { key, total, ring, payload } = self.arrivals.remove(arrival);
        self.bind(receive, key, total);
        match payload {
            Payload::Small(bytes) => self.deliver(receive, 0, bytes.as_ptr().cast(), total),
            Payload::Eager(bytes) => self.begin_eager(receive, ring, total, &bytes),
            Payload::Offer(offer) => return self.accept(receive, ring, total, offer),
        }
        Ok(())
    }

    #[inline(always)]
    fn bind(&mut self, receive: u32, key: Key, total: usize) {
        let request = &mut self.requests[receive];
        let room = request.buffer.len();
        (request.role, request.remaining, request.status) = (Role::Committed, total, status(key, total.min(room)));
        if total > room {
            request.error = Some(truncated(key, total, room));
        }
    }

    /// Stores `len` bytes of a message that are readable at `from`, and drops those that do not fit.
    #[inline(always)]
    fn deliver(&mut self, receive: u32, position: usize, from: *const u8, len: usize) {
        let request = &self.requests[receive];
        let kept = len.min(request.buffer.len().saturating_sub(position));
        match (request.combine, request.buffer.contiguous()) {
            _ if kept == 0 => {}
            (Some(Combine { kernel, with, incoming }), Some(into)) => {
                let with = std::ptr::with_exposed_provenance(with + position);
                let (left, right) = if incoming == Side::Left { (from, with) } else { (with, from) };
                // SAFETY: the operand is as long as the buffer, in which `kept` bytes at `position` lie.
                unsafe { kernel.apply(left, right, into.add(position), kept - kept % kernel.unit()) }
            }
            // SAFETY: `from` is in a ring or in the engine's own memory.
            _ => unsafe { request.buffer.write(position, from, kept) },
        }
        self.count_down(receive, len);
    }

    #[inline]
    fn begin_eager(&mut self, receive: u32, ring: usize, total: usize, first: &[u8]) {
        self.inbox.ring(ring).add_to_tally(first.len() as u64);
        if first.len() < total {
            self.inbound[ring].sink = Sink::Request { receive, position: first.len() };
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

    #[inline(never)]
    fn receive_cell(&mut self, ring: usize) -> Result {
        let Some((packet, bulk)) = self.inbox.ring(ring).peek() else { return Ok(()) };
        if ring >= self.inbound.len() {
            self.inbound.resize(ring + 1, Inbound::default());
        }
        // SAFETY: the bulk is this side's until the ring advances, below.
        let bulk = unsafe { &*bulk };
        match packet {
            Packet::Small { len, key, ref bytes } => match self.posted.take(key) {
                Some(receive) => {
                    self.bind(receive, key, len.into());
                    self.deliver(receive, 0, bytes.as_ptr().cast(), len.into());
                }
                None => _ = self.keep(Arrival { key, total: len.into(), ring, payload: Payload::Small(*bytes) }),
            },
            Packet::Eager { key, total } => self.on_eager(ring, key, total, bulk)?,
            Packet::More => self.on_more(ring, bulk),
            Packet::Data { receive, position } => self.deliver(receive, position, bulk.as_ptr(), bulk.len()),
            _ => self.on_control(ring, packet, bulk)?,
        }
        let (inbound, ring) = (&mut self.inbound[ring], self.inbox.ring(ring));
        ring.advance(bulk.len());
        inbound.cells = inbound.cells.wrapping_add(1);
        if !bulk.is_empty() || inbound.cells.is_multiple_of(WAKE_EVERY) {
            let writer = &self.peers[ring.writer() as usize];
            writer.job.mailbox(writer.rank).bell.ring();
        }
        Ok(())
    }

    fn keep(&mut self, arrival: Arrival) -> u32 {
        let (key, index) = (arrival.key, self.arrivals.insert(arrival));
        self.unexpected.push(key, index);
        index
    }

    #[inline]
    fn on_eager(&mut self, ring: usize, key: Key, total: usize, first: &[u8]) -> Result {
        if let Some(receive) = self.posted.take(key) {
            self.bind(receive, key, total);
            self.begin_eager(receive, ring, total, first);
        } else {
            let mut bytes = room_for(total, "a message that came before its receive")?;
            bytes.extend_from_slice(first);
            self.inbound[ring].sink =
                Sink::Arrival(self.keep(Arrival { key, total, ring, payload: Payload::Eager(bytes) }));
        }
        Ok(())
    }

    #[inline]
    fn on_more(&mut self, ring: usize, more: &[u8]) {
        match self.inbound[ring].sink {
            Sink::Request { receive, position } => {
                self.inbound[ring].sink = Sink::Request { receive, position: position + more.len() };
                self.inbox.ring(ring).add_to_tally(more.len() as u64);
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
    fn on_control(&mut self, ring: usize, packet: Packet, bulk: &[u8]) -> Result {
        let peer = PeerId(self.inbox.ring(ring).writer());
        match packet {
            Packet::Offer { send, key, total, address } => {
                let offer =
                    Offer { send, address, layout: (!bulk.is_empty()).then(|| Layout::decode(bulk)).transpose()? };
                if let Some(receive) = self.posted.take(key) {
                    self.bind(receive, key, total);
                    return self.accept(receive, ring, total, offer);
                }
                self.keep(Arrival { key, total, ring, payload: Payload::Offer(offer) });
            }
            Packet::Written { receive: request, len } | Packet::Taken { send: request, len } => {
                self.count_down(request, len)
            }
            Packet::Withdraw { send, key } => {
                let arrivals = &self.arrivals;
                let is_it = |arrival| matches!(&arrivals[arrival].payload, Payload::Offer(offer) if offer.send == send);
                if let Some(arrival) = self.unexpected.withdraw(key, is_it) {
                    self.arrivals.remove(arrival);
                    return self.send_control(peer, Packet::Withdrawn { send }, Vec::new());
                }
            }
            Packet::Withdrawn { send } => self.complete_cancelled(send),
            _ => return self.on_accept(peer, packet, bulk),
        }
        Ok(())
    }

    /// Gets the data of a matched offer under way.
    fn accept(&mut self, receive: u32, ring: usize, total: usize, Offer { send, address, layout }: Offer) -> Result {
        let peer = PeerId(self.inbox.ring(ring).writer());
        let (len, combines) = (self.requests[receive].status.bytes, self.requests[receive].combine.is_some());
        if peer == me() && !combines {
            self.requests[send].buffer.copy_to(&self.requests[receive].buffer);
            self.count_down(send, total);
            self.count_down(receive, total);
            return Ok(());
        }
        let reordered = layout.and_then(|layout| self.reorder(receive, &layout));
        let buffer = &self.requests[receive].buffer;
        let (grain, first) = (buffer.grain(), buffer.contiguous().filter(|_| address != 0 && !combines));
        let ask = |start, end, address| Packet::Accept { send, receive, start, end, grain, address };
        let way = self.host.rendezvous(len);
        // What the receiver reads itself, and what does not fit.
        let mut taken = total - len;
        match first
            .filter(|_| way != Rendezvous::Pipeline && len > 0)
            .and_then(|first| Some((first, self.remote(peer)?)))
        {
            None if len == 0 => {}
            None => self.send_control(peer, ask(0, len, 0), reordered.unwrap_or_default())?,
            Some((first, remote)) => {
                let mine = if way == Rendezvous::Split { (len / 2).next_multiple_of(64).min(len) } else { len };
                if mine < len {
                    self.send_control(peer, ask(mine, len, first.addr()), Vec::new())?;
                }
                // SAFETY: the buffer is contiguous and has at least `len` bytes.
                if unsafe { remote.read(address, first, mine) } {
                    taken += mine;
                } else {
                    self.send_control(peer, ask(0, mine, 0), Vec::new())?;
                }
            }
        }
        if taken > 0 || len == 0 {
            self.send_control(peer, Packet::Taken { send, len: taken }, Vec::new())?;
            self.count_down(receive, taken);
        }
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
