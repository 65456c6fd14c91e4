//! Operations in flight that borrow their buffers.

use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use striate_engine::{RequestId, hold};

use crate::job::abort_for_panic;
use crate::op::Builtin;
use crate::request::{Fate, Flight};
use crate::{Comm, Data, DataMut, Request, Result, Source, Tag};

/// A scope's operations that nobody has waited for.
#[derive(Default)]
pub(crate) struct Ledger(Mutex<HashMap<RequestId, Flight>>);

impl Ledger {
    fn flights(&self) -> MutexGuard<'_, HashMap<RequestId, Flight>> {
        hold(&self.0)
    }

    pub fn enter(&self, flight: Flight) {
        self.flights().insert(flight.id, flight);
    }

    pub fn strike(&self, id: RequestId) {
        self.flights().remove(&id);
    }
}

/// Starts operations on borrowed buffers. See [`scope`].
pub struct Scope<'scope, 'env: 'scope> {
    ledger: Arc<Ledger>,
    /// Both lifetimes are invariant, so that neither can shrink to let a shorter borrow in.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// Runs `body`, and then waits for all operations that it has started, even those whose requests it has forgotten.
///
/// If `body` fails, they are cancelled first where they can be. If it panics while one is in flight, the job ends.
///
/// ```
/// # fn main() -> std::process::ExitCode { striate::run(2, |world| {
/// let (other, mine, mut theirs) = (1 - world.rank(), [world.rank(); 3], [0; 3]);
/// striate::scope(|scope| {
///     scope.receive_into(world, &mut theirs, other, 0)?;
///     scope.send(world, &mine, other, 0)?;
///     Ok(())
/// })?;
/// assert_eq!(theirs, [other; 3]);
/// # Ok(()) }) }
/// ```
///
/// A buffer in flight cannot be changed, whatever happens to its request:
///
/// ```compile_fail,E0502
/// # fn f(world: &striate::Comm) -> striate::Result<()> {
/// let mut buffer = vec![0u8; 4];
/// striate::scope(|scope| {
///     std::mem::forget(scope.send(world, &buffer, 0, 0)?);
///     buffer.clear();
///     Ok(())
/// })
/// # }
/// ```
///
/// Nor can it be freed:
///
/// ```compile_fail,E0597
/// # fn f(world: &striate::Comm) -> striate::Result<()> {
/// striate::scope(|scope| {
///     let mut buffer = vec![0u8; 4];
///     std::mem::forget(scope.receive_into(world, &mut buffer, 0, 0)?);
///     Ok(())
/// })
/// # }
/// ```
///
/// And no request leaves its scope:
///
/// ```compile_fail,E0521
/// # fn f(world: &striate::Comm) -> striate::Result<()> {
/// let (buffer, mut kept) = ([0u8; 4], None);
/// striate::scope(|scope| {
///     kept = Some(scope.send(world, &buffer, 0, 0)?);
///     Ok(())
/// })
/// # }
/// ```
pub fn scope<'env, R>(body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R>) -> Result<R> {
    let scope = Scope { ledger: Arc::default(), lifetimes: PhantomData };
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&scope)));
    let flights = std::mem::take(&mut *scope.ledger.flights());
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(panic) if flights.is_empty() => resume_unwind(panic),
        Err(panic) => abort_for_panic(&*panic),
    };
    if outcome.is_err() {
        // A collective refuses, and is waited for.
        flights.keys().for_each(|id| drop(id.cancel()));
    }
    flights.into_values().fold(outcome, |outcome, flight| {
        let landed = flight.land();
        outcome.and_then(|value| landed.map(|_| value))
    })
}

impl<'scope> Scope<'scope, '_> {
    fn fate<B>(&self) -> Fate<B> {
        Fate::Scoped(self.ledger.clone())
    }

    /// Starts a [`Comm::send`].
    pub fn send<D: Data + ?Sized>(
        &'scope self,
        comm: &Comm,
        data: &'scope D,
        to: usize,
        tag: u32,
    ) -> Result<Request<&'scope D>> {
        // SAFETY: `data` is borrowed for the whole scope.
        unsafe { Request::send(comm, data, self.fate(), to, tag) }
    }

    /// Starts a [`Comm::receive_into`].
    pub fn receive_into<D: DataMut + ?Sized>(
        &'scope self,
        comm: &Comm,
        data: &'scope mut D,
        from: impl Into<Source>,
        tag: impl Into<Tag>,
    ) -> Result<Request<&'scope mut D>> {
        // SAFETY: `data` is borrowed for the whole scope.
        unsafe { Request::receive(comm, data, self.fate(), from.into(), tag.into()) }
    }

    /// Like [`Comm::start_broadcast`].
    pub fn broadcast<D: DataMut + ?Sized>(
        &'scope self,
        comm: &Comm,
        data: &'scope mut D,
        root: usize,
    ) -> Result<Request<&'scope mut D>> {
        // SAFETY: `data` is borrowed for the whole scope.
        unsafe { Request::broadcast(comm, data, self.fate(), root) }
    }

    /// Like [`Comm::start_all_reduce`].
    pub fn all_reduce<D: DataMut + ?Sized>(
        &'scope self,
        comm: &Comm,
        data: &'scope mut D,
        op: impl Builtin<D::Elem>,
    ) -> Result<Request<&'scope mut D>> {
        // SAFETY: `data` is borrowed for the whole scope.
        unsafe { Request::all_reduce(comm, data, self.fate(), op) }
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("in_flight", &self.ledger.flights().len()).finish()
    }
}
