//! Generalized requests, whose work and status are the program's.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use striate_engine::{Phase, RequestId, Requests};

use super::request::{act, reply};
use crate::prelude::*;

/// Their label in the engine, which is no communicator's or window's handle.
pub(super) const LABEL: u32 = 1;

#[derive(Clone, Copy)]
struct Callbacks {
    query: Option<GrequestQueryFunction>,
    free: Option<GrequestFreeFunction>,
    cancel: Option<GrequestCancelFunction>,
    state: Address,
    /// The program has freed the request, but not yet completed it.
    abandoned: bool,
}

static CALLBACKS: LazyLock<Mutex<HashMap<RequestId, Callbacks>>> = LazyLock::new(Mutex::default);

fn callbacks(id: RequestId, remove: bool) -> Result<Callbacks> {
    let mut all = hold(&CALLBACKS);
    let found = if remove { all.remove(&id) } else { all.get(&id).copied() };
    found.ok_or_else(|| Error::new(MPI_ERR_REQUEST, "the request is not a generalized one"))
}

fn is_done(id: RequestId) -> bool {
    Requests::with(|requests| requests.phase(id)) == Phase::Done
}

impl Callbacks {
    fn release(self) -> Result {
        // SAFETY: the program registered the function with this signature and this state.
        Error::check_callback(self.free.map_or(MPI_SUCCESS.0, |free| unsafe { free(self.state) }), "free")
    }
}

/// Asks for the status of a complete request, and if it has been `taken` frees it.
#[cold]
pub(super) fn conclude(id: RequestId, taken: bool, place: &mut StatusOut) -> Result {
    let (callbacks, mut status) = (callbacks(id, taken)?, Status::EMPTY);
    // SAFETY: the program registered the function with this signature and this state.
    let code = callbacks.query.map_or(MPI_SUCCESS.0, |query| unsafe { query(callbacks.state, &mut status) });
    place.set(status);
    Error::check_callback(code, "query").and(if taken { callbacks.release() } else { Ok(()) })
}

pub(super) fn cancel(id: RequestId) -> Result {
    let Callbacks { cancel, state, .. } = callbacks(id, false)?;
    // SAFETY: the program registered the function with this signature and this state.
    Error::check_callback(cancel.map_or(MPI_SUCCESS.0, |cancel| unsafe { cancel(state, is_done(id).into()) }), "cancel")
}

pub(super) fn free(id: RequestId) -> Result {
    let mut all = hold(&CALLBACKS);
    if !is_done(id) {
        all.entry(id).and_modify(|callbacks| callbacks.abandoned = true);
        return Ok(());
    }
    let callbacks = all.remove(&id);
    drop(all);
    id.free()?;
    callbacks.map_or(Ok(()), Callbacks::release)
}

pub fn mpi_grequest_start(
    query_fn: Arg<Option<GrequestQueryFunction>>,
    free_fn: Arg<Option<GrequestFreeFunction>>,
    cancel_fn: Arg<Option<GrequestCancelFunction>>,
    state: Address,
    request: Out<RequestHandle>,
) -> Result {
    let callbacks =
        Callbacks { query: query_fn.value, free: free_fn.value, cancel: cancel_fn.value, state, abandoned: false };
    let id = RequestId::external(LABEL)?;
    hold(&CALLBACKS).insert(id, callbacks);
    reply(id, request)
}

pub fn mpi_grequest_complete(request: Arg<RequestHandle>) -> Result {
    act(request, |id, _| {
        // Under the lock, so that a `free` on another thread sees the request either complete or not.
        let all = hold(&CALLBACKS);
        let abandoned = all.get(&id).is_some_and(|callbacks| callbacks.abandoned);
        id.complete_external()?;
        drop(all);
        if abandoned { free(id) } else { Ok(()) }
    })
}
