//! The engine's record of each operation in flight.

use std::sync::Arc;

use super::{Completion, Phase, RequestId, Status};
use crate::coll::run::Job;
use crate::p2p::{Combine, Key, Mode, Partitions};
use crate::watch::Checked;
use crate::watch::check::messages::Probe;
use crate::{Buffer, Error, ErrorKind, PeerId, Result};

pub(super) const INDEX_BITS: u32 = 22;
pub(super) const GENERATIONS: u32 = 1 << 5;
/// The last index is [`RequestId::SENT`]'s.
const LIMIT: usize = (1 << INDEX_BITS) - 1;

/// What a request is doing, as far as cancelling it needs to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Send(PeerId),
    /// Not matched yet.
    Posted,
    /// Past the point where it could be cancelled.
    Committed,
    /// Completed by the caller.
    External,
}

/// Whose death ends a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Partner {
    None,
    Peer(PeerId),
    /// That of any rank that might send to it.
    Any,
    /// Such a death is reported, and the request stays pending.
    AnyPatiently,
}

impl Partner {
    pub fn peer(self) -> Option<PeerId> {
        if let Self::Peer(peer) = self { Some(peer) } else { None }
    }
}

/// Who learns of a request's completion.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Heir {
    Caller,
    /// The checker first, and then the heir that its probe names.
    Checker,
    Nobody,
    /// Another request, which counts its children in `remaining`.
    Parent(u32),
    /// The same, and the parent takes over the status.
    StatusTo(u32),
    /// A task that awaits it, and is its caller again once woken.
    Task,
    /// A partitioned receive, which counts it like a parent, and notes what has arrived.
    Partitioned(u32),
}

/// How to start a persistent request.
pub(crate) enum Recipe {
    Send {
        peer: PeerId,
        key: Key,
        buffer: Buffer,
        mode: Mode,
        checked: Checked,
    },
    Receive {
        key: Key,
        buffer: Buffer,
        from: Partner,
        checked: Checked,
    },
    Partitioned(Partitions),
    /// The request's own job.
    Schedule,
    /// A function that is called outside the lock, and gives the status.
    Call(Arc<dyn Fn() -> Result<Status> + Send + Sync>),
}

impl Recipe {
    /// What the checker keeps of the call that made the request.
    pub fn checked(&self) -> Checked {
        if let Self::Send { checked, .. } | Self::Receive { checked, .. } = self { checked.clone() } else { None }
    }
}

pub(crate) struct Request {
    pub phase: Phase,
    generation: u8,
    pub role: Role,
    pub partner: Partner,
    pub heir: Heir,
    pub label: u32,
    /// A receive that a shorter message fails.
    pub exact: bool,
    /// Bytes to transfer, or children to wait for.
    pub remaining: usize,
    pub key: Key,
    pub buffer: Buffer,
    pub status: Status,
    pub error: Option<Error>,
    pub combine: Option<Combine>,
    pub job: Option<Box<Job>>,
    pub recipe: Option<Box<Recipe>>,
    /// What the buffer points into, if the request owns that.
    pub kept: Option<Box<dyn Send>>,
    pub probe: Option<Box<Probe>>,
}

const _: () = assert!(size_of::<Request>() <= 224);

/// A free slot has no buffer and nothing optional, so taking one into use writes little.
#[derive(Default)]
pub(crate) struct Table {
    slots: Vec<Request>,
    free: Vec<u32>,
}

impl Table {
    /// A pending request with an empty status.
    #[inline(always)]
    pub fn add(&mut self, label: u32, heir: Heir) -> Result<u32> {
        let index = match self.free.pop() {
            Some(index) => index,
            None => self.grow()?,
        };
        let request = &mut self[index];
        (request.phase, request.role, request.heir, request.label) = (Phase::Pending, Role::Committed, heir, label);
        (request.remaining, request.status, request.exact, request.partner) = (0, Status::EMPTY, false, Partner::None);
        if let Heir::Parent(parent) | Heir::StatusTo(parent) | Heir::Partitioned(parent) = heir {
            self[parent].remaining += 1;
        }
        Ok(index)
    }

    #[cold]
    fn grow(&mut self) -> Result<u32> {
        if self.slots.len() == LIMIT || self.slots.try_reserve(1).is_err() {
            let cause = format!("no room for more than {} requests; is each one completed or freed?", self.slots.len());
            return Err(Error::new(ErrorKind::Resource, cause));
        }
        self.slots.push(Request {
            phase: Phase::Stale,
            generation: 0,
            role: Role::Committed,
            partner: Partner::None,
            heir: Heir::Nobody,
            label: 0,
            exact: false,
            remaining: 0,
            key: Key::default(),
            buffer: Buffer::EMPTY,
            status: Status::EMPTY,
            error: None,
            combine: None,
            job: None,
            recipe: None,
            kept: None,
            probe: None,
        });
        Ok(self.slots.len() as u32 - 1)
    }

    #[inline(always)]
    pub fn remove(&mut self, index: u32) {
        let request = &mut self[index];
        request.retire_id();
        request.phase = Phase::Stale;
        (request.buffer, request.error, request.combine) = (Buffer::EMPTY, None, None);
        if request.job.is_some() || request.recipe.is_some() || request.kept.is_some() || request.probe.is_some() {
            request.forget_plans();
        }
        self.free.push(index);
    }

    /// Hands out the outcome of a completed request, which is then gone or, if persistent, inactive.
    #[inline(always)]
    pub fn take(&mut self, index: u32) -> Completion {
        let request = &mut self[index];
        let completion = Completion { status: request.status, error: request.error.take(), label: request.label };
        if request.recipe.is_some() {
            (request.phase, request.status) = (Phase::Inactive, Status::EMPTY);
            request.end_probe();
        } else {
            self.remove(index);
        }
        completion
    }

    /// How many requests there are.
    pub fn len(&self) -> usize {
        self.slots.len() - self.free.len()
    }

    /// How many receives wait for a message.
    pub fn posted(&self) -> usize {
        self.pending().filter(|(_, request)| request.role == Role::Posted).count()
    }

    /// The peers of the sends that their callers have freed, and that no receive has matched yet.
    pub fn abandoned_sends(&self) -> impl Iterator<Item = PeerId> {
        self.pending().filter_map(|(_, request)| match (request.heir, request.role) {
            (Heir::Nobody, Role::Send(peer)) => Some(peer),
            _ => None,
        })
    }

    pub fn pending(&self) -> impl Iterator<Item = (u32, &Request)> {
        (0..).zip(&self.slots).filter(|(_, request)| request.phase == Phase::Pending)
    }

    pub fn held_by_caller(&self) -> impl Iterator<Item = (u32, &Request)> {
        (0..).zip(&self.slots).filter(|&(index, _)| self.find(self.id(index)).is_some())
    }

    #[inline(always)]
    pub fn id(&self, index: u32) -> RequestId {
        RequestId(u32::from(self[index].generation) << INDEX_BITS | index)
    }

    /// The index of a request that the caller still holds.
    #[inline(always)]
    pub fn find(&self, id: RequestId) -> Option<u32> {
        let index = id.0 & ((1 << INDEX_BITS) - 1);
        let request = self.slots.get(index as usize)?;
        (self.id(index) == id && request.phase != Phase::Stale && matches!(request.heir, Heir::Caller | Heir::Checker))
            .then_some(index)
    }
}

impl Request {
    #[inline(always)]
    fn retire_id(&mut self) {
        self.generation = (self.generation + 1) % GENERATIONS as u8;
    }

    #[cold]
    fn forget_plans(&mut self) {
        self.end_probe();
        (self.job, self.recipe, self.kept) = (None, None, None);
    }

    #[inline(always)]
    fn end_probe(&mut self) {
        if let Some(probe) = self.probe.take() {
            probe.verify();
        }
    }
}

impl std::ops::Index<u32> for Table {
    type Output = Request;

    #[inline(always)]
    fn index(&self, index: u32) -> &Request {
        &self.slots[index as usize]
    }
}

impl std::ops::IndexMut<u32> for Table {
    #[inline(always)]
    fn index_mut(&mut self, index: u32) -> &mut Request {
        &mut self.slots[index as usize]
    }
}

impl crate::state::State {
    /// Marks a request as done, and tells its heir.
    #[inline(always)]
    pub fn complete(&mut self, index: u32) {
        let request = &mut self.requests[index];
        (request.phase, request.role) = (Phase::Done, Role::Committed);
        if request.heir != Heir::Caller {
            self.bequeath(index);
        }
    }

    fn bequeath(&mut self, index: u32) {
        if self.requests[index].heir == Heir::Checker {
            return if self.may_complete(index) {
                self.complete(index)
            } else {
                self.requests[index].phase = Phase::Pending
            };
        }
        let child = &mut self.requests[index];
        if child.heir == Heir::Task {
            child.heir = Heir::Caller;
            return super::task::wake_heir(index);
        }
        let (heir, status, error) = (child.heir, child.status, child.error.take());
        self.requests.remove(index);
        let (Heir::Parent(index) | Heir::StatusTo(index) | Heir::Partitioned(index)) = heir else { return };
        let parent = &mut self.requests[index];
        if heir == Heir::StatusTo(index) {
            parent.status = status;
        }
        let has_failed = error.as_ref().is_some_and(Error::is_failure);
        if has_failed || error.is_some() && parent.error.is_none() {
            parent.error = error;
        }
        if heir == Heir::Partitioned(index) && !has_failed {
            self.note_arrival(index, status);
        }
        self.count_down(index, 1);
    }

    /// Counts bytes or children of a request as done.
    #[inline(always)]
    pub fn count_down(&mut self, index: u32, done: usize) {
        let request = &mut self.requests[index];
        request.remaining -= done;
        match (request.remaining, &request.job) {
            (0, _) => self.complete(index),
            // What is left is the schedule's own count.
            (1, Some(_)) => self.runnable.push(index),
            _ => {}
        }
    }
}
