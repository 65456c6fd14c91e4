//! Operations in flight, which hold their buffers.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::Arc;

use striate_engine::coll::{Kind, Reduction};
use striate_engine::{Buffer, Completion, Phase, RequestId, Requests};

use crate::collective::in_place;
use crate::message::Content;
use crate::op::{self, Builtin};
use crate::scope::Ledger;
use crate::{Comm, Data, DataMut, Envelope, Result, Source, Tag};

/// A value that stays in place on the heap. Unlike a `Box`, moving it claims no exclusive access.
struct Held<B>(NonNull<B>, PhantomData<B>);

// SAFETY: it owns its value, as a box does.
unsafe impl<B: Send> Send for Held<B> {}
// SAFETY: a shared reference gives no access to the value.
unsafe impl<B> Sync for Held<B> {}

impl<B> Held<B> {
    fn new(value: B) -> Self {
        Self(NonNull::from(Box::leak(Box::new(value))), PhantomData)
    }

    fn into_inner(self) -> B {
        // SAFETY: the pointer is the box's, which is not dropped again.
        *unsafe { Box::from_raw(ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<B> Drop for Held<B> {
    fn drop(&mut self) {
        // SAFETY: the pointer is the box's.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

/// An operation that the engine has yet to hand back.
#[derive(Clone, Copy)]
pub(crate) struct Flight {
    pub id: RequestId,
    /// For a receive: what it expects, and the bytes that it has room for.
    expected: Option<(Content, usize)>,
}

impl Flight {
    fn of(id: RequestId) -> Self {
        Self { id, expected: None }
    }

    /// Waits. If that fails the engine has stopped for good, so the buffer is free again in any case.
    pub fn land(self) -> Result<Outcome> {
        let completion: Completion = self.id.wait()?;
        match self.expected {
            _ if completion.status.cancelled => Ok(Outcome::Cancelled),
            Some((content, room)) => content.received(&Ok(completion), room).map(Outcome::Received),
            None => Ok(completion.into_result().map(|_| Outcome::Done)?),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outcome {
    Done,
    Received(Envelope),
    Cancelled,
}

enum State {
    Flying(Flight),
    Landed(Result<Outcome>),
}

/// What happens to an operation in flight when its request is dropped.
pub(crate) enum Fate<B> {
    /// It is cancelled if it can be, and waited for.
    Cancelled,
    /// It goes on, and this gives the engine the buffer.
    Detached(fn(RequestId, Request<B>)),
    /// It is left to a scope.
    Scoped(Arc<Ledger>),
}

/// An operation in flight. It holds its buffer `B`, and gives it back when the operation is complete.
///
/// A request from a [`Comm`] owns the buffer, so it can be kept anywhere. If it is dropped, a send goes on, a receive
/// is cancelled, and a collective is waited for. If it is forgotten, the buffer is leaked. Either way nothing can
/// touch the buffer meanwhile:
///
/// ```compile_fail,E0382
/// # fn f(world: &striate::Comm) -> striate::Result<()> {
/// let mut buffer = vec![0u8; 4];
/// let request = world.start_receive(buffer, 0, 0)?;
/// buffer[0] = 1;
/// # Ok(()) }
/// ```
///
/// Such a request cannot borrow, since forgetting it would end the borrow. Use a [`scope`](crate::scope) for that.
///
/// ```compile_fail,E0597
/// # fn f(world: &striate::Comm) -> striate::Result<()> {
/// let mut buffer = vec![0u8; 4];
/// std::mem::forget(world.start_receive(&mut buffer, 0, 0)?);
/// # Ok(()) }
/// ```
pub struct Request<B> {
    state: State,
    /// Taken when the request ends.
    buffer: Option<Held<B>>,
    fate: Fate<B>,
}

impl<B> Request<B> {
    /// Starts an operation on a buffer, which then stays in place and unused until the operation is complete.
    ///
    /// # Safety
    /// What `buffer` borrows lives for ever, or until the scope in `fate` has waited for its operations. In a scope,
    /// the elements are borrowed and not inside `buffer` itself.
    unsafe fn start(buffer: B, fate: Fate<B>, start: impl FnOnce(&mut B) -> Result<Flight>) -> Result<Self> {
        let mut held = Held::new(buffer);
        // SAFETY: nothing else refers to the new value.
        let flight = start(unsafe { held.0.as_mut() })?;
        let state = if flight.id == RequestId::SENT { State::Landed(Ok(Outcome::Done)) } else { State::Flying(flight) };
        if let (Fate::Scoped(ledger), State::Flying(_)) = (&fate, &state) {
            ledger.enter(flight);
        }
        Ok(Self { state, buffer: Some(held), fate })
    }

    /// The request of an operation that needed no waiting.
    pub(crate) fn complete(buffer: B) -> Self {
        Self { state: State::Landed(Ok(Outcome::Done)), buffer: Some(Held::new(buffer)), fate: Fate::Cancelled }
    }

    fn outcome(&mut self) -> Result<Outcome> {
        let outcome = match &self.state {
            State::Landed(outcome) => return outcome.clone(),
            State::Flying(flight) => {
                if let Fate::Scoped(ledger) = &self.fate {
                    ledger.strike(flight.id);
                }
                flight.land()
            }
        };
        self.state = State::Landed(outcome.clone());
        outcome
    }

    fn is_ready(&self, requests: &Requests) -> bool {
        !matches!(self.state, State::Flying(flight) if requests.phase(flight.id) == Phase::Pending)
    }

    /// Waits for the operation, and gives the buffer back.
    pub fn wait(mut self) -> Result<B> {
        self.outcome()?;
        Ok(self.buffer.take().expect("a request has its buffer until it ends").into_inner())
    }

    /// Waits for the operation, and says which message it has received, if it is a receive.
    pub fn envelope(&mut self) -> Result<Option<Envelope>> {
        Ok(if let Outcome::Received(envelope) = self.outcome()? { Some(envelope) } else { None })
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> Result<bool> {
        Ok(Requests::test(|requests| self.is_ready(requests).then_some(()))?.is_some())
    }

    /// Cancels a send or a receive unless it has been matched, waits, and says whether it was cancelled.
    pub fn cancel(&mut self) -> Result<bool> {
        if let State::Flying(flight) = self.state {
            // A collective refuses, and is waited for.
            let _ = flight.id.cancel();
        }
        Ok(self.outcome()? == Outcome::Cancelled)
    }

    /// Waits until one of the requests is complete, and gives its index; `None` if there are none.
    pub fn wait_any(requests: &[Self]) -> Result<Option<usize>> {
        let first = |engine: &mut Requests| requests.iter().position(|request| request.is_ready(engine));
        Ok((!requests.is_empty()).then(|| Requests::wait(first)).transpose()?)
    }
}

impl<B: Data> Request<B> {
    /// # Safety
    /// That of [`start`](Self::start).
    pub(crate) unsafe fn send(comm: &Comm, data: B, fate: Fate<B>, to: usize, tag: u32) -> Result<Self> {
        // SAFETY: the caller's promise, and then that of `start`.
        unsafe {
            Self::start(data, fate, |data| {
                comm.post_send(data.buffer()?, Content::of::<B::Elem>(), to, tag).map(Flight::of)
            })
        }
    }
}

impl<B: DataMut> Request<B> {
    /// # Safety
    /// That of [`start`](Self::start).
    unsafe fn writing(data: B, fate: Fate<B>, start: impl FnOnce(Buffer) -> Result<Flight>) -> Result<Self> {
        // SAFETY: the caller's promise, and then that of `start`.
        unsafe { Self::start(data, fate, |data| start(data.buffer_mut()?)) }
    }

    /// # Safety
    /// That of [`start`](Self::start).
    pub(crate) unsafe fn receive(comm: &Comm, data: B, fate: Fate<B>, from: Source, tag: Tag) -> Result<Self> {
        let (content, pattern) = (Content::of::<B::Elem>(), comm.pattern(from, tag)?);
        let start = |buffer: Buffer| {
            let expected = Some((content, buffer.len()));
            Ok(Flight { id: comm.engine().irecv(&buffer.stamped(content.stamp), pattern)?, expected })
        };
        // SAFETY: the caller's promise.
        unsafe { Self::writing(data, fate, start) }
    }

    /// # Safety
    /// That of [`start`](Self::start).
    pub(crate) unsafe fn broadcast(comm: &Comm, data: B, fate: Fate<B>, root: usize) -> Result<Self> {
        let root = comm.check_rank(root)?;
        let start = |buffer| Ok(Flight::of(comm.engine().start_collective(&in_place(Kind::Bcast, root, &[buffer]))?));
        // SAFETY: the caller's promise.
        unsafe { Self::writing(data, fate, start) }
    }

    /// # Safety
    /// That of [`start`](Self::start).
    pub(crate) unsafe fn all_reduce(comm: &Comm, data: B, fate: Fate<B>, op: impl Builtin<B::Elem>) -> Result<Self> {
        let start = |buffer| {
            let (buffer, reduction) = ([buffer], Reduction::Kernel(op::kernel(&op)));
            let call = in_place(Kind::Allreduce, 0, &buffer).reducing(&reduction, size_of::<B::Elem>());
            Ok(Flight::of(comm.engine().start_collective(&call)?))
        };
        // SAFETY: the caller's promise.
        unsafe { Self::writing(data, fate, start) }
    }
}

impl<B> Drop for Request<B> {
    fn drop(&mut self) {
        match (&self.state, &self.fate) {
            (State::Landed(_), _) | (_, Fate::Scoped(_)) => {}
            (State::Flying(flight), Fate::Detached(detach)) => {
                let state = State::Landed(Ok(Outcome::Done));
                detach(flight.id, Self { state, buffer: self.buffer.take(), fate: Fate::Cancelled });
            }
            (State::Flying(_), Fate::Cancelled) => drop(self.cancel()),
        }
    }
}

impl<B> fmt::Debug for Request<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("waited", &matches!(self.state, State::Landed(_))).finish_non_exhaustive()
    }
}

/// Operations that own their buffers. They advance whenever this process waits in, or tests, any operation.
impl Comm {
    /// Starts to [`send`](Self::send). An `Arc` lets several sends share their elements.
    pub fn start_send<B: Data + Send + 'static>(&self, data: B, to: usize, tag: u32) -> Result<Request<B>> {
        let detach = |id: RequestId, rest: Request<B>| {
            id.keep(rest);
            let _ = id.free();
        };
        // SAFETY: `B` borrows nothing that can end.
        unsafe { Request::send(self, data, Fate::Detached(detach), to, tag) }
    }

    /// Starts to [`receive_into`](Self::receive_into) a buffer.
    pub fn start_receive<B: DataMut + 'static>(
        &self,
        data: B,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<B>> {
        // SAFETY: `B` borrows nothing that can end.
        unsafe { Request::receive(self, data, Fate::Cancelled, from.into(), tag.into()) }
    }

    /// Starts a [`barrier`](Self::barrier).
    pub fn start_barrier(&self) -> Result<Request<()>> {
        let none = [Buffer::EMPTY];
        let start = |_: &mut ()| Ok(Flight::of(self.engine().start_collective(&in_place(Kind::Barrier, 0, &none))?));
        // SAFETY: there is no buffer.
        unsafe { Request::start((), Fate::Cancelled, start) }
    }

    /// Starts a [`broadcast`](Self::broadcast) on all ranks. It does not check their types and lengths.
    pub fn start_broadcast<B: DataMut + 'static>(&self, data: B, root: usize) -> Result<Request<B>> {
        // SAFETY: `B` borrows nothing that can end.
        unsafe { Request::broadcast(self, data, Fate::Cancelled, root) }
    }

    /// Starts an [`all_reduce`](Self::all_reduce) on all ranks.
    pub fn start_all_reduce<B: DataMut + 'static>(&self, data: B, op: impl Builtin<B::Elem>) -> Result<Request<B>> {
        // SAFETY: `B` borrows nothing that can end.
        unsafe { Request::all_reduce(self, data, Fate::Cancelled, op) }
    }
}
