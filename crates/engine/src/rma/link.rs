//! The origin's side of one-sided access to another process's private memory.
//!
//! Each cell of a ring is a whole order for one piece. The target answers in the order's own bulk bytes, so it never
//! waits for the origin, and an order is complete at the target once its cell has been read. On the network an order is
//! a frame, and only those that fetch something are answered.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use striate_fabric::{Net, Station};
use striate_layout::Layout;
use striate_shm::{Channel, Sender, mark_defined};

use super::action::Operation;
use super::order::{Errand, Order, SHAPES};
use super::service::Verdict;
use crate::failure::{Cause, news};
use crate::host::{Crowding, host};
use crate::network::{self, with_head};
use crate::p2p::frame_fragment;
use crate::state::{self, State};
use crate::{Buffer, Error, ErrorKind, PeerId, Result, wait};

/// An origin that has looked so often in vain wakes the target's helper.
const PATIENCE: u32 = 32;
/// A target never waits to send its answers, so an origin asks for no more bytes than this at a time.
const MOST_AWAITED: usize = 2 << 20;

/// A result that is yet to come.
struct Answer {
    /// The number of orders, up to this one.
    order: u64,
    /// The bytes in a ring that the target will replace with it.
    from: Buffer,
    into: Buffer,
}

/// How far the orders to a target on the network have come.
struct Wire {
    net: &'static Net,
    station: Station,
    sent: u64,
    /// The last one that will be answered.
    asked: u64,
    done: u64,
    refused: u64,
    awaited: usize,
}

enum Way {
    Ring(Sender<Order>),
    Wire(Wire),
}

/// The way to one peer's service.
pub(crate) struct Link {
    way: Way,
    answers: VecDeque<Answer>,
    shapes: [Option<Layout>; SHAPES],
    next_shape: usize,
    /// The sum of the target's [verdicts](Verdict), as far as that has been reported.
    refused: u64,
    stalls: u32,
    /// A thread is in the middle of an operation, which relies on the remembered layouts.
    claimed: bool,
}

impl Link {
    /// How many orders have been sent, how many are known to be done, and the sum of their verdicts.
    #[inline(always)]
    fn counts(&self) -> (u64, u64, u64) {
        match &self.way {
            Way::Ring(ring) => (ring.published(), ring.read(), ring.tally()),
            Way::Wire(wire) => (wire.sent, wire.done, wire.refused),
        }
    }

    /// Collects answers, and makes sure that the orders up to `goal` will be served and answered.
    fn collect(&mut self, goal: u64) {
        let ring = match &mut self.way {
            Way::Ring(ring) => ring,
            Way::Wire(wire) if wire.asked >= goal => return,
            Way::Wire(wire) => {
                wire.asked = wire.sent;
                return send_errand((wire.net, wire.station), Errand::Flush);
            }
        };
        let before = ring.read();
        ring.refresh();
        let answered = self.answers.partition_point(|answer| answer.order <= ring.read());
        for Answer { from, into, .. } in self.answers.drain(..answered) {
            // SAFETY: the target is done with the bytes in the ring, which are at least as many as are wanted.
            unsafe {
                let result = from.contiguous_part(0, into.len());
                mark_defined(result, into.len());
                into.write_from_ring(0, result, into.len());
            }
        }
        self.stalls = if ring.read() == before && before < ring.published() { self.stalls + 1 } else { 0 };
        let target = ring.reader();
        if self.stalls > 0 && (self.stalls >= PATIENCE || host().crowding() != Crowding::Roomy) {
            self.stalls = PATIENCE;
            if !target.attentive.load(Ordering::Relaxed) {
                target.helper.ring();
            }
        }
    }

    /// Sends an order, if there is room, on `len` bytes that come from a position in `source` and go `into` a buffer.
    #[inline(always)]
    fn push(&mut self, order: Order, len: usize, source: Option<(&Buffer, usize)>, into: Option<Buffer>) -> bool {
        if matches!(&self.way, Way::Ring(ring) if ring.room(len).is_none()) {
            self.collect(0);
        }
        let from = match &mut self.way {
            Way::Ring(ring) => {
                let Some(place) = ring.room(len) else { return false };
                // SAFETY: the ring has granted the bytes, and grants them again only after `collect` has passed this
                // cell.
                unsafe {
                    source.inspect(|(source, position)| source.read_to_ring(*position, place, len, ring.courier(len)));
                    ring.publish(order, len);
                    Buffer::bytes(place, len)
                }
            }
            Way::Wire(wire) => match wire.push(order, len, source, into.as_ref().map_or(0, Buffer::len)) {
                true => Buffer::EMPTY,
                false => return false,
            },
        };
        if let Some(into) = into {
            self.answers.push_back(Answer { order: self.counts().0, from, into });
        }
        true
    }
}

impl Wire {
    #[inline(never)]
    fn push(&mut self, order: Order, len: usize, source: Option<(&Buffer, usize)>, wanted: usize) -> bool {
        // SAFETY: a frame has room for its bulk.
        let fill = |place| _ = source.inspect(|(source, position)| unsafe { source.read(*position, place, len) });
        let (bulk, on) = (source.map_or(0, |_| len), striate_fabric::Channel::Service);
        let send = |head: &[u8]| self.net.try_send(self.station, on, head, bulk, fill);
        let sent = self.awaited < MOST_AWAITED && with_head(&Errand::Order { order, len, wanted }, send);
        self.sent += u64::from(sent);
        if sent && wanted > 0 {
            (self.asked, self.awaited) = (self.sent, self.awaited + wanted + size_of::<Answer>());
        }
        sent
    }
}

/// Sends an errand that has no bulk.
pub(super) fn send_errand((net, station): (&Net, Station), errand: Errand) {
    with_head(&errand, |head| net.send(station, striate_fabric::Channel::Service, head, &[]));
}

impl State {
    fn link(&mut self, peer: PeerId) -> &mut Link {
        self.peers[peer.0 as usize].link.as_mut().expect("a link is opened before it is used")
    }

    fn check_alive(&self, peer: PeerId) -> Result {
        if self.is_dead(peer) { Err(self.explain(Cause::Death(peer))) } else { Ok(()) }
    }

    /// Opens the link to a peer unless it is open, and says whether it leads through the network.
    fn open_link(&mut self, peer: PeerId) -> Result<bool> {
        self.check_alive(peer)?;
        let peer = &mut self.peers[peer.0 as usize];
        if peer.link.is_none() {
            let way = if peer.far {
                let (net, station) = network::station(peer.job, peer.rank)?;
                Way::Wire(Wire { net, station, sent: 0, asked: 0, done: 0, refused: 0, awaited: 0 })
            } else {
                Way::Ring(Sender::open(peer.job, self.host.name(), peer.rank, Channel::Service, self.host.rings)?)
            };
            let (answers, shapes) = (VecDeque::new(), Default::default());
            peer.link =
                Some(Box::new(Link { way, answers, shapes, next_shape: 0, refused: 0, stalls: 0, claimed: false }));
        }
        Ok(peer.far)
    }

    /// Acts on the packet `Answer`.
    pub fn on_answer(&mut self, peer: PeerId, done: u64, refused: u64, result: &[u8]) {
        let Link { way: Way::Wire(wire), answers, .. } = self.link(peer) else { return };
        (wire.done, wire.refused) = (done, refused);
        if let Some(Answer { into, .. }) =
            answers.front().is_some_and(|next| next.order <= done).then(|| answers.pop_front()).flatten()
        {
            wire.awaited -= into.len() + size_of::<Answer>();
            // SAFETY: the slice is the network's, and is read no further than it goes.
            unsafe { into.write_from_ring(0, result.as_ptr(), result.len().min(into.len())) };
        }
    }
}

/// Waits until `step`, which is called whenever the link may have changed, says that it is done. Each call of `step`
/// that moves the link on starts the wait afresh, so that a long transfer does not look like an idle one.
fn drive(peer: PeerId, mut step: impl FnMut(&mut Link) -> bool) -> Result {
    loop {
        let check = |state: &mut State| {
            if let Err(death) = state.check_alive(peer) {
                return Some(Err(death));
            }
            let link = state.link(peer);
            let before = link.counts();
            let done = step(link);
            (done || link.counts().1 != before.1).then_some(Ok(done))
        };
        if wait::wait_for(|| format!("process {} to serve its window", peer.0), check)?? {
            return Ok(());
        }
    }
}

/// Sends the orders for an operation on a layout, or on contiguous bytes, at an address in a peer's window. The
/// source can be used again on return; the result is there after [`flush`].
pub(super) fn issue(
    peer: PeerId,
    window: u64,
    address: usize,
    layout: Option<&Layout>,
    operation: Operation,
) -> Result {
    let Operation { action, source, result, len, unit } = operation;
    let host = host();
    let grain = [source, result].into_iter().flatten().map(Buffer::grain).chain(layout.map(Layout::grain)).max();
    let fragment = match state::lock().open_link(peer)? {
        true => frame_fragment(len, grain.unwrap_or(1)),
        false => host.fragment(len, grain.unwrap_or(1)),
    } / unit
        * unit;
    let (mut claimed, mut shape, mut encoded, mut shipped, mut position) = (false, None, Vec::new(), 0, 0);
    drive(peer, |link| {
        if !claimed {
            if std::mem::replace(&mut link.claimed, true) {
                return false;
            }
            claimed = true;
            shape = layout.map(|layout| {
                let known =
                    link.shapes.iter().position(|known| known.as_ref().is_some_and(|known| known.same_as(layout)));
                known.unwrap_or_else(|| {
                    link.next_shape = (link.next_shape + 1) % SHAPES;
                    link.shapes[link.next_shape] = Some(layout.clone());
                    layout.encode(&mut encoded);
                    link.next_shape
                }) as u8
            });
        }
        for piece in encoded[shipped..].chunks((host.rings.bulk / 4).min(striate_fabric::LONGEST_BULK)) {
            let order = Order::Shape { slot: shape.unwrap_or(0), last: shipped + piece.len() == encoded.len() };
            // SAFETY: the slice outlives the buffer, which is only read.
            let bytes = unsafe { Buffer::bytes(piece.as_ptr(), piece.len()) };
            if !link.push(order, piece.len(), Some((&bytes, 0)), None) {
                return false;
            }
            shipped += piece.len();
        }
        while position < len {
            let piece = fragment.min(len - position);
            let order = Order::Access { action: action.into(), shape, window, address, position };
            let into = result.map(|result| result.part(position, action.target_len(piece)));
            if !link.push(order, piece, source.map(|source| (source, position)), into) {
                return false;
            }
            position += piece;
        }
        link.claimed = false;
        true
    })?;
    state::lock().wake_threads();
    Ok(())
}

/// Fails if a peer is known to have died.
#[cold]
pub(super) fn check_alive(peer: PeerId) -> Result {
    if news::is_due() {
        wait::test(|_| None::<()>)?;
    }
    state::lock().check_alive(peer)
}

/// Has a peer on the network begin to answer a [`flush`] that is about to come.
pub(super) fn announce_flush(peer: PeerId) {
    if let Some(link) =
        state::lock().peers[peer.0 as usize].link.as_mut().filter(|link| matches!(link.way, Way::Wire(_)))
    {
        link.collect(link.counts().0);
    }
}

/// Waits until the orders so far have been carried out, or if `locally` just until their results are here.
pub(super) fn flush(peer: PeerId, locally: bool) -> Result {
    let (mut goal, mut refused) = (None, 0);
    if state::lock().peers[peer.0 as usize].link.is_none() {
        return if news::any_death() { check_alive(peer) } else { Ok(()) };
    }
    drive(peer, |link| {
        let last = if locally { link.answers.back().map_or(0, |answer| answer.order) } else { link.counts().0 };
        let goal = *goal.get_or_insert(last);
        if link.counts().1 < goal {
            link.collect(goal);
        }
        let (_, done, tally) = link.counts();
        refused += tally - std::mem::replace(&mut link.refused, tally);
        done >= goal
    })?;
    if refused >= Verdict::Abandoned as u64 {
        return Err(state::lock().explain(Cause::Hearsay));
    } else if refused > 0 {
        return Err(Error::new(
            ErrorKind::Range,
            format_args!("process {} has not attached the memory that was accessed", peer.0),
        ));
    }
    Ok(())
}
