//! The locks of a window. They live in shared memory, so that taking one on the same host never involves its owner.
//! For an origin elsewhere, the owner's service takes it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use striate_fabric::{Channel, Net, Station};
use striate_shm::{LockKind, Mailbox, SharedLock};

use super::order::Errand;
use super::{Window, link, service};
use crate::failure::{Cause, GRACE, news};
use crate::network::{self, with_head};
use crate::p2p::Packet;
use crate::request::Heir;
use crate::state::{self, State};
use crate::{Phase, Result, jobs, wait};

/// After a death, the service waits no longer than this for a lock that is held for one accumulate.
const HELD_BY_THE_DEAD: Duration = Duration::from_millis(500);

/// One member's locks.
#[repr(C)]
pub(super) struct Locks {
    epoch: SharedLock,
    /// Held during each accumulate to memory that the library allocated.
    atomic: SharedLock,
    /// The member has freed the window after a failure.
    has_left: AtomicBool,
}

/// A member's locks as its own service sees them.
pub(super) struct Gate {
    locks: &'static Locks,
    /// Whether other processes accumulate to the member's memory directly.
    is_mapped: bool,
    /// The members that may sleep for the locks.
    neighbours: Vec<&'static Mailbox>,
}

/// An origin on the network that has asked for a lock.
pub(super) struct Waiter {
    pub window: u64,
    pub exclusive: bool,
    pub station: Station,
    pub request: u32,
}

fn kind(exclusive: bool) -> LockKind {
    if exclusive { LockKind::Exclusive } else { LockKind::Shared }
}

impl Gate {
    /// Counts a waiter, who is then to be [admitted](Self::admit).
    pub fn enqueue(&self, waiter: Waiter) -> Waiter {
        self.locks.epoch.add_waiter();
        waiter
    }

    /// Takes the lock for a waiter and tells it, if that needs no waiting.
    pub fn admit(&self, net: &Net, &Waiter { exclusive, station, request, .. }: &Waiter) -> bool {
        let taken = self.locks.epoch.try_take(kind(exclusive));
        if taken {
            self.locks.epoch.remove_waiter();
            with_head(&Packet::Granted { request }, |head| net.send(station, Channel::Messages, head, &[]));
        }
        taken
    }

    pub fn leave(&self, exclusive: bool) {
        self.give_back(&self.locks.epoch, kind(exclusive));
    }

    fn give_back(&self, lock: &SharedLock, kind: LockKind) {
        if lock.give_back(kind) {
            self.neighbours.iter().for_each(|neighbour| neighbour.bell.ring());
        }
    }

    /// Does some work while no other process accumulates to the member's memory, and says whether it could.
    #[inline(always)]
    pub fn atomically(&self, work: impl FnOnce()) -> bool {
        // Whoever holds this lock waits for nothing meanwhile, but may have died.
        let mut since = None;
        while self.is_mapped && !self.locks.atomic.try_take(LockKind::Exclusive) {
            if news::any_death() && since.get_or_insert_with(Instant::now).elapsed() > HELD_BY_THE_DEAD {
                return false;
            }
            std::thread::yield_now();
        }
        work();
        if self.is_mapped {
            self.give_back(&self.locks.atomic, LockKind::Exclusive);
        }
        true
    }
}

impl Window {
    fn locks(&self, rank: u32) -> &Locks {
        assert!(rank < self.comm.size());
        // SAFETY: the mapping begins with each member's locks, which are all atomics.
        unsafe { &*self.shared.base().cast::<Locks>().add(rank as usize) }
    }

    fn mailbox(&self, rank: u32) -> &'static Mailbox {
        let (segment, rank) = jobs::home(self.comm.group().peer(rank));
        segment.mailbox(rank)
    }

    fn neighbours(&self) -> impl Iterator<Item = &'static Mailbox> {
        (0..self.comm.size()).filter(|&rank| self.is_near(rank)).map(|rank| self.mailbox(rank))
    }

    /// # Safety
    /// The gate is dropped before the window.
    pub(super) unsafe fn gate(&self) -> Gate {
        // SAFETY: the caller's promise.
        let locks = unsafe { &*std::ptr::from_ref(self.locks(self.comm.rank())) };
        let neighbours = if self.near.is_some() { self.neighbours().collect() } else { Vec::new() };
        Gate { locks, is_mapped: self.flavor.is_allocated(), neighbours }
    }

    /// Says that this member is done with the shared memory, and whether all the living that share it are.
    pub(super) fn is_last_to_leave(&self) -> bool {
        // SeqCst: of two that leave at once, at least one sees the other.
        self.locks(self.comm.rank()).has_left.store(true, Ordering::SeqCst);
        let is_dead = |rank| state::lock().is_dead(self.comm.group().peer(rank));
        let mut sharers = (0..self.comm.size()).filter(|&rank| self.is_near(rank));
        sharers.all(|rank| self.locks(rank).has_left.load(Ordering::SeqCst) || is_dead(rank))
    }

    fn take(&self, lock: &SharedLock, kind: LockKind, rank: u32) -> Result {
        if lock.try_take(kind) {
            return Ok(());
        }
        lock.while_waiting(|| self.await_lock(rank, |_| lock.try_take(kind)))
    }

    /// A lock does not know its holders, and one that a dead member held guards data that may be half changed. So once a
    /// member has died, a lock that is not to be had soon is not had at all.
    fn await_lock(&self, rank: u32, is_had: impl Fn(&mut State) -> bool) -> Result {
        let mut since = None;
        let check = |state: &mut State| {
            if is_had(state) {
                return Some(Ok(()));
            }
            let dead = state.lapsed_member(&self.comm.route)?;
            (since.get_or_insert_with(Instant::now).elapsed() > GRACE).then(|| Err(state.explain(Cause::Death(dead))))
        };
        wait::wait_for(|| format!("the lock of rank {rank}'s window"), check)?
    }

    #[inline]
    fn give_back(&self, lock: &SharedLock, kind: LockKind) -> bool {
        let is_wanted = lock.give_back(kind);
        if is_wanted {
            self.neighbours().for_each(|neighbour| neighbour.bell.ring());
        }
        is_wanted
    }

    fn send_errand(&self, rank: u32, errand: Errand) -> Result {
        let (segment, rank) = jobs::home(self.comm.group().peer(rank));
        network::station(segment, rank).map(|way| link::send_errand(way, errand))
    }

    /// Waits for the lock of a member's window.
    pub(super) fn take_epoch(&self, rank: u32, kind: LockKind) -> Result {
        if self.is_near(rank) {
            return self.take(&self.locks(rank).epoch, kind, rank);
        }
        let request = state::lock().requests.add(0, Heir::Caller)?;
        let (window, exclusive) = (self.comm.context(), kind == LockKind::Exclusive);
        self.send_errand(rank, Errand::Lock { window, exclusive, request })?;
        let granted = self.await_lock(rank, |state| state.requests[request].phase != Phase::Pending);
        let request = state::lock().requests.id(request);
        request.free().and(granted)
    }

    pub(super) fn give_back_epoch(&self, rank: u32, kind: LockKind) -> Result {
        if !self.is_near(rank) {
            let (window, exclusive) = (self.comm.context(), kind == LockKind::Exclusive);
            return self.send_errand(rank, Errand::Unlock { window, exclusive });
        }
        if self.give_back(&self.locks(rank).epoch, kind) && self.near.is_some() {
            // The owner's service may wait for it. The owner lets that go first, or its own loop would starve it.
            match rank == self.comm.rank() {
                true => _ = service::serve_surely(),
                false => self.mailbox(rank).helper.ring(),
            }
        }
        Ok(())
    }

    /// Does some work while no other accumulate touches a member's memory.
    pub(super) fn exclusively(&self, rank: u32, work: impl FnOnce()) -> Result {
        let lock = &self.locks(rank).atomic;
        self.take(lock, LockKind::Exclusive, rank)?;
        work();
        self.give_back(lock, LockKind::Exclusive);
        Ok(())
    }
}
