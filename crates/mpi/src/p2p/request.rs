//! Request handles, and the calls that start, cancel and free requests.

use striate_engine::{self as engine, Phase, RequestId, Requests};

use super::generalized;
use crate::prelude::*;
use crate::table::invalid_handle;

/// Gives the caller a request's handle.
#[inline(always)]
pub fn reply(id: RequestId, place: Out<RequestHandle>) -> Result {
    place.reply(RequestHandle::from_id(id.bits()))
}

/// Where the request behind a handle is in its life. The null request counts as inactive.
#[inline(always)]
pub(super) fn phase(requests: &Requests, handle: RequestHandle) -> Phase {
    match handle.id() {
        Some(id) => requests.phase(RequestId::from_bits(id)),
        None if handle == MPI_REQUEST_NULL => Phase::Inactive,
        None => Phase::Stale,
    }
}

/// Acts on the request that an argument names, given its id and its label.
pub(super) fn act(arg: Arg<RequestHandle>, action: impl FnOnce(RequestId, u32) -> Result) -> Result {
    let id = arg.value.id().filter(|_| engine::job().is_some()).map(RequestId::from_bits);
    let live =
        |id| Requests::with(|requests| (requests.phase(id) != Phase::Stale).then(|| (id, requests.peek(id).label)));
    let (id, label) = id.and_then(live).ok_or_else(|| invalid_handle(arg))?;
    action(id, label).map_err(|error| error.on(Target::labelled(label)))
}

pub fn mpi_start(request: Out<RequestHandle>) -> Result {
    act(request.get(), |id, _| Ok(id.start()?))
}

pub fn mpi_startall(count: Arg<i32>, requests: ArrayMut<RequestHandle>) -> Result {
    let name = requests.name();
    let requests = requests.slice(count.nonnegative(MPI_ERR_COUNT)?)?;
    requests.iter().try_for_each(|&value| act(Arg { value, name }, |id, _| Ok(id.start()?)))
}

pub fn mpi_cancel(request: Out<RequestHandle>) -> Result {
    act(request.get(), |id, label| if label == generalized::LABEL { generalized::cancel(id) } else { Ok(id.cancel()?) })
}

pub fn mpi_request_free(request: Out<RequestHandle>) -> Result {
    act(request.get(), |id, label| if label == generalized::LABEL { generalized::free(id) } else { Ok(id.free()?) })?;
    request.reply(MPI_REQUEST_NULL)
}
