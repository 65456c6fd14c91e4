//! Waits for requests and tests them: one, any, some or all.
//!
//! The `MPI_Request_get_status` calls are tests that leave the requests as they are.

use striate_engine::{self as engine, Phase, RequestId, Requests};

use super::request::phase;
use super::{generalized, report};
use crate::prelude::*;
use crate::status::StatusPlaces;
use crate::table::invalid_handle;

/// A call's requests.
struct Batch<'a> {
    handles: Handles<'a>,
    name: ArgName,
    /// Whether the call waits.
    block: bool,
}

enum Handles<'a> {
    Completed(&'a mut [RequestHandle]),
    Inspected(&'a [RequestHandle]),
}

impl<'a> Batch<'a> {
    #[inline(always)]
    fn completing(count: Arg<i32>, array: ArrayMut<'a, RequestHandle>, block: bool) -> Result<Self> {
        Ok(Self {
            name: array.name(),
            handles: Handles::Completed(array.slice(count.nonnegative(MPI_ERR_COUNT)?)?),
            block,
        })
    }

    fn inspecting(count: Arg<i32>, array: Array<'a, RequestHandle>) -> Result<Self> {
        let handles = Handles::Inspected(array.slice(count.nonnegative(MPI_ERR_COUNT)?)?);
        Ok(Self { handles, name: array.named(()).name, block: false })
    }

    #[inline(always)]
    fn handles(&self) -> &[RequestHandle] {
        match &self.handles {
            Handles::Completed(handles) => handles,
            Handles::Inspected(handles) => handles,
        }
    }

    /// Makes progress until `check` gives a value, or the index of a stale handle; in a test, only for a moment.
    #[inline(always)]
    fn progress<T>(
        &self,
        check: impl FnMut(&mut Requests) -> Option<std::result::Result<T, usize>>,
    ) -> Result<Option<T>> {
        if engine::job().is_none() {
            return Err(Error::new(MPI_ERR_OTHER, "there are no requests before MPI_Init"));
        }
        let found = if self.block { Some(Requests::wait(check)?) } else { Requests::test(check)? };
        found.transpose().map_err(|index| invalid_handle(Arg { value: self.handles()[index], name: self.name }))
    }

    /// Reports a request that is not pending, and unless inspecting lets go of it.
    fn conclude(&mut self, index: usize, status: &mut StatusOut) -> Result {
        let Some(id) = self.handles()[index].id().map(RequestId::from_bits) else {
            status.set(Status::EMPTY);
            return Ok(());
        };
        let completion = match &mut self.handles {
            Handles::Inspected(_) => Requests::with(|requests| {
                requests.disclose(id);
                requests.peek(id)
            }),
            Handles::Completed(handles) => {
                let (completion, after) = Requests::with(|requests| (requests.take(id), requests.phase(id)));
                if after == Phase::Stale || id == RequestId::SENT {
                    handles[index] = MPI_REQUEST_NULL;
                }
                completion?
            }
        };
        if completion.label == generalized::LABEL {
            return generalized::conclude(id, matches!(self.handles, Handles::Completed(_)), status);
        }
        report(completion, status)
    }

    /// Concludes requests, each given as a status's place and its own index. Each status gets its own request's error
    /// code. The standard asks for that only if one has failed, but programs read it after any such call of MPICH's.
    fn conclude_many(&mut self, places: impl Iterator<Item = (usize, usize)>, mut statuses: StatusPlaces) -> Result {
        let mut first: Option<Error> = None;
        for (place, index) in places {
            let outcome = self.conclude(index, &mut statuses.at(place));
            statuses
                .at(place)
                .set_error(outcome.as_ref().map_or_else(|error| error.code("a request"), |()| MPI_SUCCESS.0));
            if let (None, Err(error)) = (&first, outcome) {
                first = Some(error.in_status(index));
            }
        }
        first.map_or(Ok(()), Err)
    }

    /// In a wait, concludes requests in order for as long as they are plain successes, and returns how many.
    #[inline(always)]
    fn reap(&mut self, mut store: impl FnMut(usize, Status)) -> Result<usize> {
        let (Handles::Completed(handles), true) = (&mut self.handles, self.block && engine::job().is_some()) else {
            return Ok(0);
        };
        let mut next = 0;
        Ok(Requests::wait(|requests| {
            while let Some(handle) = handles.get_mut(next) {
                match handle.id().map(|id| requests.take_plain(RequestId::from_bits(id), generalized::LABEL)) {
                    Some(Ok(status)) => store(next, status.into()),
                    None if *handle == MPI_REQUEST_NULL => store(next, Status::EMPTY),
                    Some(Err(Phase::Pending)) => return None,
                    _ => break,
                }
                (*handle, next) = (MPI_REQUEST_NULL, next + 1);
            }
            Some(next)
        })?)
    }

    /// Whether no request is pending.
    fn settled(&self) -> Result<bool> {
        let (handles, mut next) = (self.handles(), 0);
        let check = |requests: &mut Requests| {
            while let Some(&handle) = handles.get(next) {
                match phase(requests, handle) {
                    Phase::Pending => return None,
                    Phase::Stale => return Some(Err(next)),
                    Phase::Inactive | Phase::Done => next += 1,
                }
            }
            Some(Ok(()))
        };
        Ok(self.progress(check)?.is_some())
    }

    /// The first request that is done, `Some(None)` if none is active, and `None` if all active ones are pending.
    fn first_done(&self) -> Result<Option<Option<usize>>> {
        self.progress(|requests| {
            let mut active = false;
            for (index, &handle) in self.handles().iter().enumerate() {
                match phase(requests, handle) {
                    Phase::Done => return Some(Ok(Some(index))),
                    Phase::Stale => return Some(Err(index)),
                    Phase::Pending => active = true,
                    Phase::Inactive => {}
                }
            }
            (!active).then_some(Ok(None))
        })
    }

    #[inline(always)]
    fn one(mut self, flag: Option<Out<i32>>, mut status: StatusOut) -> Result {
        if self.reap(|_, found| status.set(found))? == 1 {
            return Ok(());
        }
        let settled = self.settled()?;
        flag.inspect(|flag| flag.set(settled.into()));
        let outcome = if settled { self.conclude(0, &mut status) } else { Ok(()) };
        outcome.inspect_err(|error| {
            flag.iter().for_each(|flag| flag.set((error.class() != MPIX_ERR_PROC_FAILED_PENDING).into()))
        })
    }

    #[inline(always)]
    fn all(mut self, flag: Option<Out<i32>>, statuses: Statuses) -> Result {
        let (count, mut statuses) = (self.handles().len(), statuses.places(self.handles().len())?);
        let reaped = self.reap(|index, found| statuses.at(index).set_whole(found))?;
        if self.block && reaped == count {
            return Ok(());
        }
        let settled = self.settled()?;
        flag.inspect(|flag| flag.set(settled.into()));
        if settled { self.conclude_many((reaped..count).zip(reaped..), statuses) } else { Ok(()) }
    }

    fn any(mut self, index: Out<i32>, flag: Option<Out<i32>>, mut status: StatusOut) -> Result {
        let found = self.first_done()?;
        flag.inspect(|flag| flag.set(found.is_some().into()));
        index.set(found.flatten().map_or(MPI_UNDEFINED, |index| index as i32));
        match found {
            Some(Some(index)) => return self.conclude(index, &mut status),
            Some(None) => {
                status.set(Status::EMPTY);
                status.set_error(MPI_SUCCESS.0);
            }
            None => {}
        }
        Ok(())
    }

    fn some(mut self, outcount: Out<i32>, indices: ArrayMut<i32>, statuses: Statuses) -> Result {
        match self.first_done()? {
            Some(Some(_)) => {}
            Some(None) => return outcount.reply(MPI_UNDEFINED),
            None => return outcount.reply(0),
        }
        // Take in what else has arrived, so that no sender starves.
        Requests::test(|_| None::<()>)?;
        let all = 0..self.handles().len();
        let done: Vec<_> =
            Requests::with(|requests| all.filter(|&at| phase(requests, self.handles()[at]) == Phase::Done).collect());
        let statuses = statuses.places(done.len())?;
        indices.fill(done.iter().map(|&index| index as i32))?;
        outcount.set(done.len() as i32);
        self.conclude_many((0..).zip(done), statuses)
    }
}

#[inline(always)]
fn complete_one(request: Out<RequestHandle>, flag: Option<Out<i32>>, status: StatusOut) -> Result {
    let Arg { value, name } = request.get();
    let mut handles = [value];
    let outcome = Batch { handles: Handles::Completed(&mut handles), name, block: flag.is_none() }.one(flag, status);
    request.set(handles[0]);
    outcome
}

#[inline(always)]
pub fn mpi_wait(request: Out<RequestHandle>, status: StatusOut) -> Result {
    complete_one(request, None, status)
}

#[inline(always)]
pub fn mpi_test(request: Out<RequestHandle>, flag: Out<i32>, status: StatusOut) -> Result {
    complete_one(request, Some(flag), status)
}

pub fn mpi_request_get_status(request: Arg<RequestHandle>, flag: Out<i32>, status: StatusOut) -> Result {
    Batch { handles: Handles::Inspected(&[request.value]), name: request.name, block: false }.one(Some(flag), status)
}

#[inline(always)]
pub fn mpi_waitall(count: Arg<i32>, requests: ArrayMut<RequestHandle>, statuses: Statuses) -> Result {
    Batch::completing(count, requests, true)?.all(None, statuses)
}

pub fn mpi_testall(count: Arg<i32>, requests: ArrayMut<RequestHandle>, flag: Out<i32>, statuses: Statuses) -> Result {
    Batch::completing(count, requests, false)?.all(Some(flag), statuses)
}

pub fn mpi_request_get_status_all(
    count: Arg<i32>,
    requests: Array<RequestHandle>,
    flag: Out<i32>,
    statuses: Statuses,
) -> Result {
    Batch::inspecting(count, requests)?.all(Some(flag), statuses)
}

pub fn mpi_waitany(count: Arg<i32>, requests: ArrayMut<RequestHandle>, index: Out<i32>, status: StatusOut) -> Result {
    Batch::completing(count, requests, true)?.any(index, None, status)
}

pub fn mpi_testany(
    count: Arg<i32>,
    requests: ArrayMut<RequestHandle>,
    index: Out<i32>,
    flag: Out<i32>,
    status: StatusOut,
) -> Result {
    Batch::completing(count, requests, false)?.any(index, Some(flag), status)
}

pub fn mpi_request_get_status_any(
    count: Arg<i32>,
    requests: Array<RequestHandle>,
    index: Out<i32>,
    flag: Out<i32>,
    status: StatusOut,
) -> Result {
    Batch::inspecting(count, requests)?.any(index, Some(flag), status)
}

pub fn mpi_waitsome(
    incount: Arg<i32>,
    requests: ArrayMut<RequestHandle>,
    outcount: Out<i32>,
    indices: ArrayMut<i32>,
    statuses: Statuses,
) -> Result {
    Batch::completing(incount, requests, true)?.some(outcount, indices, statuses)
}

pub fn mpi_testsome(
    incount: Arg<i32>,
    requests: ArrayMut<RequestHandle>,
    outcount: Out<i32>,
    indices: ArrayMut<i32>,
    statuses: Statuses,
) -> Result {
    Batch::completing(incount, requests, false)?.some(outcount, indices, statuses)
}

pub fn mpi_request_get_status_some(
    incount: Arg<i32>,
    requests: Array<RequestHandle>,
    outcount: Out<i32>,
    indices: ArrayMut<i32>,
    statuses: Statuses,
) -> Result {
    Batch::inspecting(incount, requests)?.some(outcount, indices, statuses)
}
