//! Runs the `flat` algorithm of small blocking collectives on one host with no messages: each rank posts its part once,
//! and reads the others'.
//!
//! It serves the operations in which every rank waits for all, so that a post is also the receipt for the one before.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use striate_schedule::{Group, Kind, Place, Span};
use striate_shm::{POST, Slate};

use super::fold::fold;
use super::{Collective, Reduction};
use crate::comm::Route;
use crate::host::host;
use crate::p2p::{DIRECT_SPINS, Key, truncated};
use crate::state::{self, State};
use crate::watch::{self, Awaited};
use crate::{Buffer, Comm, Result, jobs, wait};

/// Every rank reads every post, so beyond this a tree of messages has less to do.
const MOST_RANKS: u32 = 32;
/// A slate costs a mapping and some page faults, so a communicator gets one after this many calls that could use it.
const OPEN_AFTER: u32 = 32;
/// So that slates never use up a process's mappings.
const MOST_OPEN: u32 = 256;

static OPEN: AtomicU32 = AtomicU32::new(0);

/// A communicator's slate. All ranks change from one state to the next in the same call.
pub(super) enum Sharing {
    /// So many calls could have used one.
    Counting(u32),
    Open(Shared),
    Never,
}

pub(super) struct Shared(Slate);

impl Drop for Shared {
    fn drop(&mut self) {
        OPEN.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Whether the calls with a key could use a slate, if they have data.
pub(super) fn suits(key: &striate_tune::Key, group: &Group) -> bool {
    let blocks = match key.kind {
        Kind::Barrier => 1,
        // Two ranks send one message each, and data is sooner put into a ring's cell.
        _ if group.size == 2 => return false,
        Kind::Allreduce | Kind::Allgather => 1,
        Kind::Alltoall => group.size as usize,
        _ => return false,
    };
    let is_one_group = (2..=MOST_RANKS).contains(&group.size) && group.remote == 0;
    is_one_group && key.bytes <= POST / blocks && !key.fenced_entry && !key.fenced_exit
}

impl Sharing {
    /// Counts a call that [`suits`] a slate, and says whether it is time to [`open`](Self::open) one.
    #[inline(always)]
    pub fn is_due(&mut self) -> bool {
        let Self::Counting(calls) = self else { return false };
        *calls += 1;
        *calls > OPEN_AFTER
    }

    /// Opens the slate if every rank can, and says whether they could. `greatest` is an allreduce of maxima.
    #[cold]
    pub fn open(&mut self, comm: &Comm, mut greatest: impl FnMut(&mut [u64]) -> Result) -> Result<bool> {
        *self = Self::Never;
        let (host, bytes) = (host(), Slate::bytes(comm.size()));
        let is_near = !jobs::leaves_own(comm.group()) && comm.group().peers().all(|peer| !host.is_far(peer.0));
        // Failure handling and the checker both follow a collective by its messages.
        if !is_near || host.survives {
            return Ok(false);
        }
        let is_willing = !watch::is_checking() && OPEN.load(Ordering::Relaxed) < MOST_OPEN;
        let made = (is_willing && comm.rank() == 0).then(|| host.segment.allocate(bytes).ok()).flatten();
        let mut words = [u64::from(!is_willing), made.unwrap_or(0)];
        greatest(&mut words)?;
        let join = |offset| {
            // SAFETY: the first rank has just allocated the bytes, and each rank comes here once.
            unsafe { Slate::join(&host.segment, offset, comm.size(), comm.rank()) }.ok()
        };
        let [any_unwilling, offset] = words;
        let shared = if any_unwilling == 0 && offset > 0 { join(offset).map(Shared::new) } else { None };
        let mut any_failed = [u64::from(shared.is_none())];
        greatest(&mut any_failed)?;
        match shared {
            Some(shared) if any_failed == [0] => *self = Self::Open(shared),
            _ => made.into_iter().for_each(|offset| host.segment.release(offset, bytes)),
        }
        Ok(matches!(self, Self::Open(_)))
    }
}

/// The reason why a collective cannot go on, if there is one.
#[inline(always)]
fn check(state: &mut State, route: &Route) -> Result {
    let cause = state.closure(route.context + 1);
    cause.map_or(Ok(()), |cause| Err(state.explain(cause)))
}

impl Collective<'_> {
    #[inline(always)]
    fn part(&self, Span { place, offset, len }: Span) -> Buffer {
        match place {
            Place::Send(index) if len > 0 => self.send[index as usize].part(offset, len),
            Place::Recv(index) if len > 0 => self.recv[index as usize].part(offset, len),
            _ => Buffer::EMPTY,
        }
    }
}

impl Shared {
    fn new(slate: Slate) -> Self {
        OPEN.fetch_add(1, Ordering::Relaxed);
        Self(slate)
    }

    /// Runs a call that [`suits`] a slate.
    #[inline]
    pub fn run(&mut self, route: &Route, collective: &Collective) -> Result {
        let (call, size) = (&collective.call, route.group.size());
        let outgoing = |index| match call.kind {
            Kind::Allreduce => call.input(call.send.size(0)),
            _ if call.in_place => call.recv_block(index),
            _ => call.send_block(index),
        };
        let (blocks, own) = match call.kind {
            Kind::Barrier => (0..0, 0),
            Kind::Alltoall => (0..size, route.rank),
            Kind::Allgather if call.in_place => (route.rank..route.rank + 1, 0),
            _ => (0..1, 0),
        };
        let len = blocks.clone().next().map_or(0, |first| outgoing(first).len);
        // More than this is more than the others expect, and they need only see that.
        let room = POST / blocks.len().max(1);
        let (len, is_excessive) = (len.min(room), len > room);
        self.exchange(route, len * blocks.len(), |post| {
            for (place, index) in blocks.clone().enumerate() {
                // SAFETY: the post has room for all the blocks.
                collective.part(outgoing(index)).copy_to(&unsafe { Buffer::bytes(post.add(place * len), len) });
            }
        })?;
        let mut outcome = if is_excessive { Err(mismatch(route, route.rank, outgoing(0).len, room)) } else { Ok(()) };
        if let (Kind::Allreduce, Some(reduction)) = (call.kind, collective.reduction) {
            let wrong = (0..size).map(|rank| (rank, self.post(rank).len())).find(|&(_, posted)| posted != len);
            wrong.map_or(outcome, |(rank, posted)| Err(mismatch(route, rank, posted, len)))?;
            let mut rooms = [const { Room(MaybeUninit::uninit()) }; MOST_RANKS.ilog2() as usize];
            return self.total(0..size, reduction, &mut rooms).map(|total| total.copy_to(&collective.recv[0]));
        }
        for rank in (0..size).filter(|_| !blocks.is_empty()) {
            let (post, into) = (self.post(rank), collective.part(call.recv_block(rank)));
            let len = post.len() / blocks.len();
            post.part(own as usize * len, len).copy_to(&into);
            if len > into.len() {
                outcome = Err(mismatch(route, rank, len, into.len()));
            }
        }
        outcome
    }

    /// Posts `len` bytes, and waits until all ranks have posted theirs.
    #[inline(always)]
    fn exchange(&mut self, route: &Route, len: usize, fill: impl FnOnce(*mut u8)) -> Result {
        let mut state = state::lock();
        check(&mut state, route)?;
        state.fault.clone().map_or(Ok(()), Err)?;
        self.0.post(len, fill);
        // A rank that is always the last to come would else never make progress.
        if state.poll() {
            state.wake_threads();
        }
        drop(state);
        let spins = if host().may_spin() { DIRECT_SPINS } else { 1 };
        let is_complete = (0..spins).any(|_| self.0.missing().inspect(|_| std::hint::spin_loop()).is_none());
        let look = |state: &mut State| {
            let Some(source) = self.0.missing() else { return Some(Ok(())) };
            watch::awaits(Awaited::Message(Key { context: route.context + 1, source, tag: 0 }));
            check(state, route).err().map(Err)
        };
        if !is_complete {
            wait::wait_for(|| "a collective".into(), look)??;
        }
        self.0.claim_next();
        // No rank knows whether it was the last to post, so each wakes those that have gone to sleep.
        route.group.peers().for_each(|peer| host().segment.mailbox(peer.0).bell.ring());
        Ok(())
    }

    #[inline(always)]
    fn post(&self, rank: u32) -> Buffer {
        let post = self.0.read(rank);
        // SAFETY: it stays until the next round, and is only read.
        unsafe { Buffer::bytes(post.cast(), post.len()) }
    }

    /// Combines some ranks' posts in the tree that every algorithm follows. The result may lie in the first room.
    fn total(&self, ranks: Range<u32>, reduction: &Reduction, rooms: &mut [Room]) -> Result<Buffer> {
        let Some(level) = (ranks.len() - 1).checked_ilog2() else { return Ok(self.post(ranks.start)) };
        let middle = ranks.start + (1 << level);
        let left = self.total(ranks.start..middle, reduction, rooms)?;
        let (room, further) = rooms.split_first_mut().expect("there is a room for each level");
        let right = self.total(middle..ranks.end, reduction, further)?;
        // SAFETY: a room is as long as any post, and outlives the result.
        let into = unsafe { Buffer::bytes(room.0.as_mut_ptr().cast(), left.len()) };
        fold(reduction, &left, &right, &into).map(|()| into)
    }
}

/// Holds a partial result.
#[repr(align(16))]
struct Room(MaybeUninit<[u8; POST]>);

#[cold]
fn mismatch(route: &Route, source: u32, sent: usize, expected: usize) -> crate::Error {
    truncated(Key { context: route.context + 1, source, tag: 0 }, sent, expected)
}
