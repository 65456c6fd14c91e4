//! What a Rust program that contains this library needs of it. Handles are integers, as in MPICH's ABI.

use striate_engine as engine;

use crate::boundary::entry::take;
use crate::comm::Comm;
use crate::comm::construct::mpi_comm_free;
use crate::prelude::*;
use crate::process;

type Outcome<T = ()> = std::result::Result<T, String>;

fn told<T>(outcome: Result<T>) -> Outcome<T> {
    outcome.map_err(|error| error.to_string())
}

/// `MPI_COMM_WORLD`.
pub fn world() -> i32 {
    MPI_COMM_WORLD.to_int()
}

/// Initialises MPI for any use of threads unless that has been done, and says whether it has done so.
pub fn initialise() -> Outcome<bool> {
    told(process::start_once(MPI_THREAD_MULTIPLE))
}

/// Finalises MPI, unless that has been done.
pub fn finalise() -> Outcome {
    told(process::check_running().map_or(Ok(()), |()| process::mpi_finalize()))
}

/// Gives a communicator a handle.
pub fn register(comm: engine::Comm) -> Outcome<i32> {
    told(process::check_running().and_then(|()| Comm::new(comm, Default::default()).register())).map(Handle::to_int)
}

/// Frees a handle from [`register`].
///
/// # Safety
/// No other call is using the handle.
pub unsafe fn free(handle: i32) {
    let mut handle = CommHandle::from_int(handle);
    // SAFETY: the place outlives the call.
    let place = unsafe { take(&raw mut handle, &"the handle") };
    // After the end of MPI nothing is freed. There is nobody to tell of a failure.
    let _ = process::check_running().and(place).and_then(mpi_comm_free);
}

/// The intracommunicator behind a handle.
///
/// # Safety
/// No other thread frees the handle meanwhile.
pub unsafe fn share(handle: i32) -> Outcome<engine::Comm> {
    told(Comm::intra(Arg { value: CommHandle::from_int(handle), name: &"the handle" }).map(|comm| comm.engine.share()))
}
