//! Partitioned messages, whose parts leave as soon as each is ready.
//!
//! The n-th send and the n-th receive that two ranks set up with one tag are a pair, and work out a context of their
//! own from that. Each piece of the buffer is a plain message there, with its number for a tag. The two sides may cut
//! the buffer differently, so the first round opens with the sender's cut.

use std::ops::Range;
use std::sync::Mutex;

use rustc_hash::FxHashMap;

use super::{Key, Mode, Source};
use crate::comm::derived_context;
use crate::mutex::hold;
use crate::request::{Heir, Partner, Recipe, misuse};
use crate::state::{self, State};
use crate::{Buffer, Comm, Error, ErrorKind, PeerId, Phase, RequestId, Result, Status, wait};

/// With more partitions than this, neighbours travel together.
const MOST_PIECES: usize = 1024;
/// The tag of the sender's cut.
const CUT: u32 = MOST_PIECES as u32;

/// How many partitioned sends (`true`) and receives a communicator has set up with each rank and tag.
#[derive(Default)]
pub(crate) struct Pairings(Mutex<FxHashMap<(bool, u32, u32), u64>>);

/// One side of a pair.
pub(crate) struct Partitions {
    buffer: Buffer,
    count: usize,
    /// That of the communicator.
    context: u64,
    /// The envelope of the cut; `None` for the null process.
    key: Option<Key>,
    /// The sender's bytes in all and in one piece, and its pieces. A receiver has zeros until it is told.
    cut: Box<[usize; 3]>,
    /// Whether the cut has been sent, or received.
    introduced: bool,
    /// For each piece, how many partitions are not ready, or 1 until it has arrived.
    missing: Vec<usize>,
    side: Side,
}

enum Side {
    Send { peer: Option<PeerId>, ready: Vec<bool> },
    Receive { status: Status, from: Partner },
}

impl Partitions {
    fn partitions_in_a_piece(&self) -> usize {
        self.count.div_ceil(MOST_PIECES).max(1)
    }

    /// A piece's envelope and bytes, or as many as this side has.
    fn piece(&self, number: usize) -> Option<(Key, Buffer)> {
        let [start, end] = [number, number + 1].map(|number| (number * self.cut[1]).min(self.buffer.len()));
        Some((Key { tag: number as u32, ..self.key? }, self.buffer.part(start, end - start)))
    }

    fn cut(&mut self) -> Option<(Key, Buffer)> {
        // SAFETY: the cut's own request is a child of the one that owns the box, which so outlives it.
        Some((self.key?, unsafe { Buffer::bytes(self.cut.as_mut_ptr().cast(), size_of_val(&*self.cut)) }))
    }

    fn check(&self, partitions: &Range<usize>) -> Result {
        if partitions.end <= self.count {
            return Ok(());
        }
        let cause = format_args!("there is no partition {}; the request has {}", partitions.end - 1, self.count);
        Err(Error::new(ErrorKind::Argument, cause))
    }
}

impl Comm {
    /// A persistent send of a buffer in `count` equal partitions, each of which waits for [`RequestId::ready`].
    pub fn partitioned_send(&self, buffer: Buffer, count: usize, to: Option<u32>, tag: u32) -> Result<RequestId> {
        let side = Side::Send { peer: to.map(|rank| self.partners().peer(rank)), ready: Vec::new() };
        self.partitioned(buffer, count, to.map(|to| self.pair(true, to, tag)), side)
    }

    /// A persistent receive of a buffer in `count` equal partitions, which [`RequestId::has_arrived`] tells of.
    pub fn partitioned_receive(&self, buffer: Buffer, count: usize, from: Option<u32>, tag: u32) -> Result<RequestId> {
        let status =
            from.map_or(Status::NULL, |from| Status { source: Source::Rank(from), tag: Some(tag), ..Status::EMPTY });
        let side = Side::Receive {
            status,
            from: from.map_or(Partner::None, |from| Partner::Peer(self.partners().peer(from))),
        };
        self.partitioned(buffer, count, from.map(|from| self.pair(false, from, tag)), side)
    }

    fn pair(&self, sends: bool, other: u32, tag: u32) -> Key {
        let mut pairings = hold(&self.pairings.0);
        let serial = *pairings.entry((sends, other, tag)).and_modify(|serial| *serial += 1).or_default();
        let source = if sends { self.rank() } else { other };
        Key { context: derived_context((self.context(), tag, serial)), source, tag: CUT }
    }

    fn partitioned(&self, buffer: Buffer, count: usize, key: Option<Key>, side: Side) -> Result<RequestId> {
        let (context, (cut, missing)) = (self.context(), Default::default());
        self.persistent(Recipe::Partitioned(Partitions {
            buffer,
            count,
            context,
            key,
            cut,
            introduced: false,
            missing,
            side,
        }))
    }
}

impl RequestId {
    /// Lets partitions of an active partitioned send go. Their bytes must not change until it is complete.
    pub fn ready(self, partitions: Range<usize>) -> Result {
        let mut state = state::lock();
        let index = state.index_of(self)?;
        let active = state.requests[index].phase != Phase::Inactive;
        let whole = state.partitions(index)?;
        whole.check(&partitions)?;
        let together = whole.partitions_in_a_piece();
        let (Side::Send { peer, ready }, true) = (&mut whole.side, active) else {
            return Err(misuse("is not a send that has been started"));
        };
        if let Some(twice) = partitions.clone().find(|&partition| ready[partition]) {
            return Err(Error::new(ErrorKind::Argument, format_args!("partition {twice} is ready already")));
        }
        ready[partitions.clone()].fill(true);
        let peer = *peer;
        for number in partitions.map(|partition| partition / together) {
            let whole = state.partitions(index)?;
            whole.missing[number] -= 1;
            if whole.missing[number] == 0 {
                if let Some((peer, (key, bytes))) = peer.zip(whole.piece(number)) {
                    state.send(peer, key, &bytes, Mode::Standard, 0, Heir::Parent(index))?;
                }
                state.count_down(index, 1);
            }
        }
        state.wake_threads();
        Ok(())
    }

    /// Whether one partition of a partitioned receive is there. That of an inactive request is.
    pub fn has_arrived(self, partition: usize) -> Result<bool> {
        let look = |state: &mut State| {
            let index = state.index_of(self)?;
            let pending = state.requests[index].phase == Phase::Pending;
            state.requests[index].error.clone().filter(Error::is_failure).map_or(Ok(()), Err)?;
            let whole = state.partitions(index)?;
            whole.check(&(partition..partition + 1))?;
            if let Side::Send { .. } = whole.side {
                return Err(misuse("is not a receive"));
            }
            let (len, piece) = (whole.buffer.len() / whole.count, whole.cut[1].max(1));
            // An empty partition has no piece of its own, and waits for all.
            let pieces = match len {
                0 => Some(&whole.missing[..]),
                _ => whole.missing.get(partition * len / piece..((partition + 1) * len).div_ceil(piece)),
            };
            Ok(!pending || whole.introduced && pieces.is_some_and(|pieces| pieces.iter().all(|&missing| missing == 0)))
        };
        Ok(wait::test(|state| look(state).map(|there| there.then_some(())).transpose())?.transpose()?.is_some())
    }
}

impl State {
    fn partitions(&mut self, index: u32) -> Result<&mut Partitions> {
        match self.requests[index].recipe.as_deref_mut() {
            Some(Recipe::Partitioned(partitions)) => Ok(partitions),
            _ => Err(misuse("is not partitioned")),
        }
    }

    /// The open context of a partitioned request's own, if it is one of the communicator with `context`.
    pub fn own_context_within(&self, index: u32, context: u64) -> Option<u64> {
        let Some(Recipe::Partitioned(whole)) = self.requests[index].recipe.as_deref() else { return None };
        Some(whole.key?.context).filter(|&own| whole.context == context && self.closure(own).is_none())
    }

    /// Begins a round. The request counts its children, the pieces that are not ready, and this call.
    pub fn start_partitioned(&mut self, index: u32) -> Result {
        self.requests[index].remaining = 1;
        let context = self.partitions(index)?.context;
        if let Some((cause, own)) = self.closure(context).zip(self.own_context_within(index, context)) {
            self.close(own, cause)?;
        }
        let whole = self.partitions(index)?;
        let (count, together, introduced) = (whole.count, whole.partitions_in_a_piece(), whole.introduced);
        match &mut whole.side {
            Side::Send { peer, ready } => {
                *ready = vec![false; count];
                let peer = peer.filter(|_| !introduced);
                whole.missing = (0..count).step_by(together).map(|first| together.min(count - first)).collect();
                *whole.cut = [whole.buffer.len(), whole.buffer.len() / count.max(1) * together, whole.missing.len()];
                whole.introduced = true;
                let (pieces, cut) = (whole.missing.len(), whole.cut());
                self.requests[index].remaining += pieces;
                if let Some((peer, (key, cut))) = peer.zip(cut) {
                    self.send(peer, key, &cut, Mode::Standard, 0, Heir::Parent(index))?;
                }
            }
            &mut Side::Receive { status, from } => {
                let cut = whole.cut().filter(|_| !introduced);
                self.requests[index].status = status;
                match cut {
                    Some((key, cut)) => _ = self.receive(key, from, &cut, 0, Heir::Partitioned(index))?,
                    None => self.expect_pieces(index)?,
                }
            }
        }
        self.count_down(index, 1);
        Ok(())
    }

    fn expect_pieces(&mut self, index: u32) -> Result {
        let whole = self.partitions(index)?;
        let ([sent, _, pieces], room) = (*whole.cut, whole.buffer.len());
        let Side::Receive { from, .. } = whole.side else { return Err(misuse("is not a receive")) };
        (whole.introduced, whole.missing) = (true, vec![1; pieces]);
        self.requests[index].status.bytes = sent.min(room);
        if sent > room {
            let cause = format_args!("the partitions that are sent have {sent} bytes, but the buffer holds {room}");
            self.requests[index].error = Some(Error::new(ErrorKind::Truncated, cause));
        }
        for number in 0..pieces {
            if let Some((key, bytes)) = self.partitions(index)?.piece(number) {
                self.receive(key, from, &bytes, 0, Heir::Partitioned(index))?;
            }
        }
        Ok(())
    }

    /// Takes note of a child of a partitioned receive that is complete.
    ///
    /// The cut comes before the pieces. So if it is being taken from a ring now, the receives for them are only posted.
    pub fn note_arrival(&mut self, index: u32, status: Status) {
        let noted = match status.tag {
            Some(number) if number < CUT => self.partitions(index).map(|whole| whole.missing[number as usize] = 0),
            _ => self.expect_pieces(index),
        };
        if let Err(error) = noted {
            self.requests[index].error = Some(error);
        }
    }
}
