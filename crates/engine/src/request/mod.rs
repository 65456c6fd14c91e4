//! Requests as callers see them: starting, testing, waiting for, cancelling and freeing them.

mod table;
pub(crate) mod task;

use std::sync::Arc;

pub(crate) use self::table::{Heir, Partner, Recipe, Request, Role, Table};
use crate::state::{self, State};
use crate::watch::{self, Awaited};
use crate::{Error, ErrorKind, Result, Source, Stamp, wait};

/// What a completed operation did, or what a probe found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// The sender of a received message.
    pub source: Source,
    /// Its tag.
    pub tag: Option<u32>,
    /// How many bytes were received.
    pub bytes: usize,
    /// The stamp of the buffer that they were sent from.
    pub stamp: Option<Stamp>,
    /// The operation was cancelled, and did nothing.
    pub cancelled: bool,
}

impl Status {
    /// The status of anything but a receive.
    pub const EMPTY: Self = Self { source: Source::Any, tag: None, bytes: 0, stamp: None, cancelled: false };
    /// The status of a receive from the null process.
    pub const NULL: Self = Self { source: Source::Null, ..Self::EMPTY };
}

/// The outcome of a request.
#[derive(Clone, Debug)]
pub struct Completion {
    /// What it did.
    pub status: Status,
    /// What went wrong, if anything.
    pub error: Option<Error>,
    /// The [label](crate::Comm::label) of its communicator.
    pub label: u32,
}

impl Completion {
    pub(crate) const EMPTY: Self = Self { status: Status::EMPTY, error: None, label: 0 };

    /// The status, unless there was an error.
    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

/// Where a request is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// There is no such request, or no longer.
    Stale,
    /// Persistent, and not started.
    Inactive,
    /// In flight.
    Pending,
    /// Complete, with its outcome yet to be taken.
    Done,
}

/// A request: an index, and a generation that tells it from the last few that had this index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(u32);

#[cold]
pub(crate) fn misuse(what: &str) -> Error {
    Error::new(ErrorKind::Request, format_args!("the request {what}"))
}

impl State {
    pub(crate) fn index_of(&self, id: RequestId) -> Result<u32> {
        self.requests.find(id).ok_or_else(|| misuse("has been completed or freed"))
    }

    /// An inactive persistent request.
    pub(crate) fn persistent(&mut self, label: u32, recipe: Recipe) -> Result<u32> {
        let index = self.requests.add(label, Heir::Caller)?;
        (self.requests[index].phase, self.requests[index].recipe) = (Phase::Inactive, Some(Box::new(recipe)));
        Ok(index)
    }
}

impl RequestId {
    /// How many bits an id has.
    pub const BITS: u32 = table::INDEX_BITS + table::GENERATIONS.ilog2();
    /// Stands for every send that was complete as soon as it was started. It is always [`Phase::Done`].
    pub const SENT: Self = Self((1 << Self::BITS) - 1);

    /// The id as a number.
    #[inline(always)]
    pub fn bits(self) -> u32 {
        self.0
    }

    /// The id with that number, which need not be a live request's.
    #[inline(always)]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }

    /// A request that is complete already.
    pub fn finished(label: u32, status: Status) -> Result<Self> {
        let mut state = state::lock();
        let index = state.requests.add(label, Heir::Caller)?;
        (state.requests[index].phase, state.requests[index].status) = (Phase::Done, status);
        Ok(state.requests.id(index))
    }

    /// A request that stays pending until [`complete_external`](Self::complete_external).
    pub fn external(label: u32) -> Result<Self> {
        let mut state = state::lock();
        let index = state.requests.add(label, Heir::Caller)?;
        state.requests[index].role = Role::External;
        Ok(state.requests.id(index))
    }

    /// Completes a request from [`external`](Self::external).
    pub fn complete_external(self) -> Result {
        let mut state = state::lock();
        let index = state.index_of(self)?;
        if state.requests[index].role != Role::External {
            return Err(misuse("is not one that the program completes"));
        }
        state.complete(index);
        state.wake_threads();
        Ok(())
    }

    /// A persistent request that calls a function when started, and is then complete.
    pub fn persistent_call(label: u32, call: impl Fn() -> Result<Status> + Send + Sync + 'static) -> Result<Self> {
        let mut state = state::lock();
        state.persistent(label, Recipe::Call(Arc::new(call))).map(|index| state.requests.id(index))
    }

    /// Starts an inactive persistent request.
    pub fn start(self) -> Result {
        let mut locked = state::lock();
        let state = &mut *locked;
        let index = state.index_of(self)?;
        let request = &mut state.requests[index];
        let recipe = request.recipe.as_deref().ok_or_else(|| misuse("is not persistent"))?;
        if request.phase != Phase::Inactive {
            return Err(misuse("is active already"));
        }
        if let Recipe::Call(call) = recipe {
            let call = call.clone();
            drop(locked);
            let status = call()?;
            let request = &mut state::lock().requests[index];
            (request.phase, request.status) = (Phase::Done, status);
            return Ok(());
        }
        request.phase = Phase::Pending;
        match *recipe {
            Recipe::Send { peer, key, ref buffer, mode, ref checked } if watch::is_on() => {
                let (message, checked) = ((key, buffer.clone()), checked.clone());
                state.start_watched_send(index, peer, message, mode, checked)
            }
            Recipe::Send { peer, key, ref buffer, mode, .. } => {
                let buffer = buffer.clone();
                state.start_send(index, peer, key, buffer, mode)
            }
            Recipe::Receive { key, ref buffer, from, .. } => {
                request.buffer = buffer.clone();
                if watch::is_on() {
                    let checked = recipe.checked();
                    state.watch_receive(index, key, from.peer(), checked);
                }
                state.start_receive(index, key, from)
            }
            Recipe::Partitioned(_) => state.start_partitioned(index),
            _ => state.start_job(index).inspect_err(|_| state.requests[index].phase = Phase::Inactive),
        }
    }

    /// Asks for a send or a receive to be cancelled. The request must still be completed; its status tells.
    pub fn cancel(self) -> Result {
        if self == Self::SENT {
            return Ok(());
        }
        let mut state = state::lock();
        let index = state.index_of(self)?;
        state.release_send(index, false, None);
        match state.requests[index].role {
            _ if state.requests[index].phase == Phase::Inactive => return Err(misuse("is not active")),
            Role::Send(peer) => state.cancel_send(index, peer)?,
            Role::Posted => state.cancel_receive(index),
            _ if state.requests[index].job.is_some() => {
                return Err(misuse("is a collective's, and cannot be cancelled"));
            }
            _ => {}
        }
        state.wake_threads();
        Ok(())
    }

    /// Has the request own a value, such as the memory that it sends. Dropping the value must not call the engine.
    pub fn keep(self, value: impl Send + 'static) {
        let mut state = state::lock();
        if let Some(index) = state.requests.find(self) {
            state.requests[index].kept = Some(Box::new(value));
        }
    }

    /// Gives the request up. An operation in flight goes on.
    pub fn free(self) -> Result {
        if self != Self::SENT {
            let mut state = state::lock();
            let index = state.index_of(self)?;
            if state.requests[index].probe.is_some() {
                state.drop_probe(index);
            }
            match state.requests[index].phase {
                Phase::Pending => state.requests[index].heir = Heir::Nobody,
                _ => state.requests.remove(index),
            }
        }
        Ok(())
    }

    /// Waits for a request whose status is of no interest, such as a send's.
    #[inline(always)]
    pub fn finish(self) -> Result {
        #[inline(never)]
        fn wait(request: RequestId) -> Result {
            request.wait()?.into_result().map(drop)
        }
        if self == Self::SENT { Ok(()) } else { wait(self) }
    }

    /// Waits for the request, and takes its outcome. An inactive one has an empty status.
    #[inline(always)]
    pub fn wait(self) -> Result<Completion> {
        if self == Self::SENT {
            return Ok(Completion::EMPTY);
        }
        let taken = |requests: &mut Requests| (requests.phase(self) != Phase::Pending).then(|| requests.take(self));
        wait::wait_for(|| state::lock().describe(self), |state| taken(&mut Requests(state)))?
    }
}

/// The process's requests, for a caller that looks at several at once.
pub struct Requests<'a>(&'a mut State);

impl Requests<'_> {
    /// Makes progress until `check` gives a value. `check` runs under the engine's lock, and must not call the engine.
    #[inline(always)]
    pub fn wait<T>(mut check: impl FnMut(&mut Requests) -> Option<T>) -> Result<T> {
        wait::wait_for(|| "requests".into(), |state| check(&mut Requests(state)))
    }

    /// Like [`wait`](Self::wait), but makes only the progress that needs no waiting.
    #[inline(always)]
    pub fn test<T>(mut check: impl FnMut(&mut Requests) -> Option<T>) -> Result<Option<T>> {
        wait::test(|state| check(&mut Requests(state)))
    }

    /// Looks at the requests as they are.
    #[inline(always)]
    pub fn with<T>(look: impl FnOnce(&mut Requests) -> T) -> T {
        look(&mut Requests(&mut state::lock()))
    }

    /// The phase of a pending request that is being waited for. One that has a doubt to report counts as done.
    #[inline(always)]
    fn pending(&self, index: u32) -> Phase {
        watch::awaits(Awaited::Request(index));
        if self.0.failures.any && self.0.doubt(index).is_some() { Phase::Done } else { Phase::Pending }
    }

    /// Where a request is in its life.
    #[inline(always)]
    pub fn phase(&self, id: RequestId) -> Phase {
        match self.0.requests.find(id) {
            Some(index) if self.0.requests[index].phase == Phase::Pending => self.pending(index),
            Some(index) => self.0.requests[index].phase,
            None if id == RequestId::SENT => Phase::Done,
            None => Phase::Stale,
        }
    }

    /// The outcome so far, which stays with the request.
    pub fn peek(&self, id: RequestId) -> Completion {
        let Some(index) = self.0.requests.find(id) else { return Completion::EMPTY };
        let Request { status, ref error, label, .. } = self.0.requests[index];
        Completion { status, error: error.clone().or_else(|| self.0.failures.any.then(|| self.0.doubt(index))?), label }
    }

    /// Tells the checker that the program has seen a request to be complete, and may use its buffer again.
    pub fn disclose(&mut self, id: RequestId) {
        if let Some(index) = self.0.requests.find(id).filter(|&index| self.0.requests[index].probe.is_some()) {
            self.0.drop_probe(index);
        }
    }

    /// The usual case of [`take`](Self::take), made quick: a request that succeeded, and is not persistent.
    ///
    /// # Errors
    /// The phase of any other request, and of one with the label `except`.
    #[inline(always)]
    pub fn take_plain(&mut self, id: RequestId, except: u32) -> std::result::Result<Status, Phase> {
        if id == RequestId::SENT {
            return Ok(Status::EMPTY);
        }
        let index = self.0.requests.find(id).ok_or(Phase::Stale)?;
        let Request { phase, label, status, ref error, ref recipe, .. } = self.0.requests[index];
        if phase != Phase::Done || error.is_some() || recipe.is_some() || label == except {
            return Err(if phase == Phase::Pending { self.pending(index) } else { phase });
        }
        self.0.requests.remove(index);
        Ok(status)
    }

    /// Takes the outcome of a request that is not pending. It is then stale or, if persistent, inactive.
    /// With the error [`ErrorKind::FailedPending`], it stays as it was.
    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Result<Completion> {
        match self.0.requests.find(id) {
            Some(index) if self.0.requests[index].phase == Phase::Pending => {
                Some(self.peek(id)).filter(|_| self.0.doubt(index).is_some()).ok_or_else(|| misuse("is not complete"))
            }
            Some(index) => Ok(self.0.requests.take(index)),
            None if id == RequestId::SENT => Ok(Completion::EMPTY),
            None => Err(misuse("has been completed or freed")),
        }
    }
}

impl State {
    /// What a request waits for, in words.
    #[cold]
    fn describe(&self, id: RequestId) -> String {
        match self.requests.find(id).map(|index| &self.requests[index]) {
            Some(request) if request.role == Role::Posted => format!("a message {}", request.key),
            Some(Request { role: Role::Send(peer), key, .. }) => {
                format!("process {} to receive a message {key}", peer.0)
            }
            Some(request) if request.job.is_some() => "a collective".into(),
            _ => "a transfer".into(),
        }
    }
}
