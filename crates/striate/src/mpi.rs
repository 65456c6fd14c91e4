//! Shares the engine and its communicators with C libraries that use MPI.

use std::ffi::c_int;
use std::sync::Mutex;

use striate_mpi::embed;

use crate::{Comm, Error, ErrorKind, Result};

/// An `MPI_Comm` of MPICH's ABI, to pass to and from C functions. It needs the feature `mpi`.
///
/// With that feature the program contains Striate's C library, so the MPI calls of the libraries that it is linked
/// with reach the same engine. [`run`](crate::run) and [`Job`](crate::Job) then initialise and finalise MPI, unless
/// the program has initialised it before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct MpiComm(pub c_int);

/// A communicator's one handle, if it has been given any.
#[derive(Default)]
pub(crate) struct Handle {
    known: Mutex<Option<MpiComm>>,
    /// Whether C has made the handle, and so frees it.
    borrowed: bool,
}

impl Handle {
    fn borrowed(handle: MpiComm) -> Self {
        Self { known: Mutex::new(Some(handle)), borrowed: true }
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let (Ok(Some(MpiComm(handle))), false) = (self.known.get_mut(), self.borrowed) {
            // SAFETY: the handle was lent only for as long as its communicator lives.
            unsafe { embed::free(*handle) };
        }
    }
}

fn failed(kind: ErrorKind) -> impl Fn(String) -> Error {
    move |cause| Error::new(kind, cause)
}

/// The world with its handle, and whether MPI had to be initialised for that.
pub(crate) fn join() -> Result<(Comm, bool)> {
    let initialised = embed::initialise().map_err(failed(ErrorKind::Startup))?;
    Ok((Comm::with_handle(striate_engine::Comm::world(), Handle::borrowed(MpiComm(embed::world()))), initialised))
}

pub(crate) fn finalise() -> Result<()> {
    embed::finalise().map_err(failed(ErrorKind::Startup))
}

/// MPI. Both forms are one communicator, so a message from either can be received by the other. Neither call is
/// collective.
impl Comm {
    /// A handle for C. It is valid while this communicator or a clone lives, and C must not free it. For one that came
    /// [from C](Self::from_mpi), it is the handle that C gave.
    pub fn to_mpi(&self) -> Result<MpiComm> {
        let mut known = striate_engine::hold(&self.handle().known);
        let register = || embed::register(self.engine().share()).map(MpiComm).map_err(failed(ErrorKind::Resource));
        known.map_or_else(register, Ok).inspect(|&handle| *known = Some(handle))
    }

    /// The intracommunicator behind a handle. It stays usable if C frees the handle later.
    ///
    /// # Safety
    /// No other thread frees the handle during the call.
    pub unsafe fn from_mpi(handle: MpiComm) -> Result<Self> {
        // SAFETY: the caller's promise.
        let engine = unsafe { embed::share(handle.0) }.map_err(failed(ErrorKind::Argument))?;
        Ok(Self::with_handle(engine, Handle::borrowed(handle)))
    }
}
