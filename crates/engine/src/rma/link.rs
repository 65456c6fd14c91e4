//! The origin's side of one-sided access to another process's private memory.
//!
//! Each cell of the ring is a whole order for one piece. The target answers in the order's own bulk bytes, so it never
//! waits for the origin, and an order is complete at the target once its cell has been read.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;

use striate_layout::Layout;
use striate_shm::{Channel, Sender};

use super::action::{Coded, Operation};
use crate::host::{Crowding, host};
use crate::state::{self, State};
use crate::{Buffer, Error, ErrorKind, PeerId, Result, wait};

/// How many of an origin's layouts a target remembers.
pub(super) const SHAPES: usize = 32;
/// An origin that has looked so often in vain wakes the target's helper.
const PATIENCE: u32 = 32;

/// What one cell of a service ring says.
#[derive(Clone, Copy)]
pub(crate) enum Order {
    /// A piece of an encoded layout, to be remembered in `slot`.
    Shape { slot: u8, last: bool },
    /// An action from `position` on in the stream of a remembered layout, or of contiguous bytes, at `address`.
    Access { action: Coded, shape: Option<u8>, window: u64, address: usize, position: usize },
}

/// The bytes in a ring that the target will replace with its answer.
struct Answer {
    /// The number of cells published, up to this one.
    cell: u64,
    from: Buffer,
    into: Buffer,
}

/// The service ring to one peer.
pub(crate) struct Link {
    ring: Sender<Order>,
    answers: VecDeque<Answer>,
    shapes: [Option<Layout>; SHAPES],
    next_shape: usize,
    /// The orders that the target has refused, as far as that has been reported.
    refused: u64,
    stalls: u32,
    /// A thread is in the middle of an operation, which relies on the remembered layouts.
    claimed: bool,
}

impl Link {
    /// Collects answers, and makes sure that somebody serves the rest.
    fn collect(&mut self) {
        let before = self.ring.read();
        self.ring.refresh();
        let answered = self.answers.partition_point(|answer| answer.cell <= self.ring.read());
        for Answer { from, into, .. } in self.answers.drain(..answered) {
            // SAFETY: the target is done with the bytes in the ring, which are at least as many as are wanted.
            unsafe { into.write_from_ring(0, from.contiguous_part(0, into.len()), into.len()) };
        }
        self.stalls = if self.ring.read() == before && before < self.ring.published() { self.stalls + 1 } else { 0 };
        let target = self.ring.reader();
        if self.stalls > 0 && (self.stalls >= PATIENCE || host().crowding() != Crowding::Roomy) {
            self.stalls = PATIENCE;
            if !target.attentive.load(Ordering::Relaxed) {
                target.helper.ring();
            }
        }
    }

    /// Publishes an order, if there is room, after `fill` has seen its bulk bytes.
    fn push(&mut self, order: Order, len: usize, fill: impl FnOnce(&mut Self, Buffer)) -> bool {
        let place = self.ring.room(len).or_else(|| {
            self.collect();
            self.ring.room(len)
        });
        let Some(place) = place else { return false };
        // SAFETY: the ring has granted the bytes, and grants them again only after `collect` has passed this cell.
        unsafe {
            fill(self, Buffer::bytes(place, len));
            self.ring.publish(order, len);
        }
        true
    }
}

impl State {
    fn link(&mut self, peer: PeerId) -> &mut Link {
        self.peers[peer.0 as usize].link.as_mut().expect("a link is opened before it is used")
    }

    fn open_link(&mut self, peer: PeerId) -> Result {
        let peer = &mut self.peers[peer.0 as usize];
        if peer.link.is_none() {
            let ring = Sender::open(peer.job, self.host.name(), peer.rank, Channel::Service, self.host.rings)?;
            let (answers, shapes) = (VecDeque::new(), Default::default());
            peer.link =
                Some(Box::new(Link { ring, answers, shapes, next_shape: 0, refused: 0, stalls: 0, claimed: false }));
        }
        Ok(())
    }
}

/// Waits until `step`, which is called whenever the link may have changed, says that it is done. Each call of `step`
/// that moves the link on starts the wait afresh, so that a long transfer does not look like an idle one.
fn drive(peer: PeerId, mut step: impl FnMut(&mut Link) -> bool) -> Result {
    loop {
        let check = |state: &mut State| {
            let link = state.link(peer);
            let before = link.ring.read();
            let done = step(link);
            (done || link.ring.read() != before).then_some(done)
        };
        if wait::wait_for(|| format!("process {} to serve its window", peer.0), check)? {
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
    let fragment = host.fragment(len, grain.unwrap_or(1)) / unit * unit;
    state::lock().open_link(peer)?;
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
        for piece in encoded[shipped..].chunks(host.rings.bulk / 4) {
            let order = Order::Shape { slot: shape.unwrap_or(0), last: shipped + piece.len() == encoded.len() };
            // SAFETY: the slice outlives the buffer, which is only read.
            let bytes = unsafe { Buffer::bytes(piece.as_ptr(), piece.len()) };
            if !link.push(order, piece.len(), |_, bulk| bytes.copy_to(&bulk)) {
                return false;
            }
            shipped += piece.len();
        }
        while position < len {
            let piece = fragment.min(len - position);
            let fill = |link: &mut Link, bulk: Buffer| {
                // SAFETY: the bulk is contiguous, and `piece` bytes long.
                source.zip(bulk.contiguous()).inspect(|(source, to)| unsafe {
                    source.read_to_ring(position, *to, piece, link.ring.courier(piece))
                });
                if let Some(result) = result {
                    let into = result.part(position, action.target_len(piece));
                    link.answers.push_back(Answer { cell: link.ring.published() + 1, from: bulk, into });
                }
            };
            if !link.push(Order::Access { action: action.into(), shape, window, address, position }, piece, fill) {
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

/// Waits until the orders so far have been carried out, or if `locally` just until their results are here.
pub(super) fn flush(peer: PeerId, locally: bool) -> Result {
    let (mut goal, mut refused) = (None, 0);
    if state::lock().peers[peer.0 as usize].link.is_none() {
        return Ok(());
    }
    drive(peer, |link| {
        let last = if locally { link.answers.back().map_or(0, |answer| answer.cell) } else { link.ring.published() };
        let goal = *goal.get_or_insert(last);
        if link.ring.read() < goal {
            link.collect();
        }
        refused += link.ring.tally() - std::mem::replace(&mut link.refused, link.ring.tally());
        link.ring.read() >= goal
    })?;
    if refused > 0 {
        return Err(Error::new(
            ErrorKind::Range,
            format_args!("process {} has not attached the memory that was accessed", peer.0),
        ));
    }
    Ok(())
}
