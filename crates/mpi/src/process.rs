//! Starts and ends MPI in this process.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, ThreadId};

use striate_engine::{self as engine, JobInfo};

use crate::comm::Comm;
use crate::prelude::*;

/// How `MPI_Init` was called.
struct Start {
    thread: ThreadId,
    level: i32,
}

static START: OnceLock<Start> = OnceLock::new();
static FINALIZED: AtomicBool = AtomicBool::new(false);

/// Prints why the job ends, and ends it with `status`.
pub fn fail(status: i32, message: impl fmt::Display) -> ! {
    engine::abort(status, &message.to_string())
}

fn before_init() -> Error {
    Error::new(MPI_ERR_OTHER, "it was called before MPI_Init")
}

/// This process's place in its job, once `MPI_Init` or a session has joined it.
pub fn job() -> Result<JobInfo> {
    engine::job().ok_or_else(before_init)
}

fn running() -> Result<&'static Start> {
    if FINALIZED.load(Ordering::Acquire) {
        return Err(Error::new(MPI_ERR_OTHER, "it was called after MPI_Finalize"));
    }
    START.get().ok_or_else(before_init)
}

/// Fails unless the call lies between `MPI_Init` and `MPI_Finalize`.
pub fn check_running() -> Result {
    running().map(drop)
}

fn start(level: i32) -> Result {
    if START.get().is_some() {
        running()?;
        return Err(Error::new(MPI_ERR_OTHER, "MPI is already initialised"));
    }
    engine::init()?;
    if level != MPI_THREAD_MULTIPLE {
        engine::watch::promise_one_caller();
    }
    Comm::install(MPI_COMM_WORLD, "MPI_COMM_WORLD", engine::Comm::world());
    Comm::install(MPI_COMM_SELF, "MPI_COMM_SELF", engine::Comm::this_process());
    START.get_or_init(|| Start { thread: thread::current().id(), level });
    Ok(())
}

/// Starts MPI unless it is running, and says whether it has done so.
pub fn start_once(level: i32) -> Result<bool> {
    if START.get().is_some() { check_running().map(|()| false) } else { start(level).map(|()| true) }
}

type Argv = Arg<*mut *mut *mut u8>;

pub fn mpi_init(_argc: Arg<*mut i32>, _argv: Argv) -> Result {
    start(MPI_THREAD_SINGLE)
}

/// The level that is granted, which is any that exists: the engine is safe under any use of threads.
pub fn thread_level(required: i32) -> i32 {
    let mut lower = [MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED].into_iter();
    lower.find(|&level| level >= required).unwrap_or(MPI_THREAD_MULTIPLE)
}

pub fn mpi_init_thread(_argc: Arg<*mut i32>, _argv: Argv, required: i32, provided: Out<i32>) -> Result {
    start(thread_level(required))?;
    provided.reply(thread_level(required))
}

pub fn mpi_finalize() -> Result {
    running()?;
    Comm::delete_attributes(MPI_COMM_SELF)?;
    Comm::delete_attributes(MPI_COMM_WORLD)?;
    engine::finalize()?;
    FINALIZED.store(true, Ordering::Release);
    Comm::table().remove(MPI_COMM_SELF);
    Comm::table().remove(MPI_COMM_WORLD);
    Ok(())
}

pub fn mpi_initialized(flag: Out<i32>) -> Result {
    flag.reply(START.get().is_some())
}

pub fn mpi_finalized(flag: Out<i32>) -> Result {
    flag.reply(FINALIZED.load(Ordering::Acquire))
}

pub fn mpi_query_thread(provided: Out<i32>) -> Result {
    job()?;
    provided.reply(START.get().map_or(MPI_THREAD_MULTIPLE, |start| start.level))
}

pub fn mpi_is_thread_main(flag: Out<i32>) -> Result {
    flag.reply(running()?.thread == thread::current().id())
}

/// It ends the whole job, whatever the communicator.
pub fn mpi_abort(_comm: Arg<CommHandle>, errorcode: i32) -> Result {
    fail(errorcode, format_args!("the program called MPI_Abort with code {errorcode}"))
}
