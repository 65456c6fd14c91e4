//! Starts, joins and ends a job.

use std::any::Any;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::ExitCode;

use striate_engine as engine;
use striate_launch::Request;

use crate::error::ensure;
use crate::{Comm, Error, ErrorKind, Result};

/// The status with which a Rust program ends after a panic.
const PANICKED: i32 = 101;

/// Runs `body` on every rank of a job, with the communicator of them all.
///
/// Under a launcher such as `striate run`, the job is the launcher's and `ranks` is ignored. Otherwise this process
/// becomes the launcher: it starts `ranks` copies of the program with the same arguments, and gives their exit status.
/// So call it first in `main`, before any thread starts, and return what it returns.
///
/// An error or a panic on one rank ends all of them, and its message is shown.
pub fn run(ranks: usize, body: impl FnOnce(&Comm) -> Result<(), Box<dyn std::error::Error>>) -> ExitCode {
    run_with(ranks, &[], body)
}

/// Like [`run`], in a job that goes on when ranks die. Under a launcher, that needs `striate run --survive`.
///
/// An error or a panic still ends all ranks. See [`Comm::shrink`] and what is beside it.
pub fn run_surviving(ranks: usize, body: impl FnOnce(&Comm) -> Result<(), Box<dyn std::error::Error>>) -> ExitCode {
    run_with(ranks, &["--survive"], body)
}

/// Runs the job that [`Comm::grow`] has ordered, if this process was started for that.
pub(crate) fn launch_if_ordered() {
    if striate_boot::spawn::is_asked_to_launch() {
        std::process::exit(striate_launch::run_spawned(None).into());
    }
}

fn run_with(
    ranks: usize,
    options: &[&str],
    body: impl FnOnce(&Comm) -> Result<(), Box<dyn std::error::Error>>,
) -> ExitCode {
    launch_if_ordered();
    let is_rank = engine::job().is_some() || striate_boot::is_launched();
    let status =
        if is_rank || ranks == 1 && options.is_empty() { run_rank(body).map(|()| 0) } else { launch(ranks, options) };
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("striate: {error}");
        1
    }))
}

pub(crate) fn run_rank(body: impl FnOnce(&Comm) -> Result<(), Box<dyn std::error::Error>>) -> Result<()> {
    let job = Job::join()?;
    let all = crate::failure::join_elders();
    if let Err(error) = or_abort(|| body(all.as_ref().unwrap_or(job.world()))) {
        let causes = std::iter::successors(Some(&*error), |error| error.source()).map(ToString::to_string);
        job.world().abort(1, causes.collect::<Vec<_>>().join(": "));
    }
    job.finish()
}

/// Runs copies of this program as a job, with some options of `striate run`, and gives its status.
pub(crate) fn launch(ranks: usize, options: &[&str]) -> Result<u8> {
    let failed = |cause: &dyn std::fmt::Display| Error::new(ErrorKind::Startup, format_args!("cannot start: {cause}"));
    // The launcher learns of its ranks' ends by a signal, which another thread would swallow.
    let threads = std::fs::read_dir("/proc/self/task").map_or(1, Iterator::count);
    ensure!(threads == 1, Startup, "`striate::run` cannot start ranks once the program has started threads");
    let (ranks, program) = (ranks.to_string(), std::env::current_exe().map_err(|cause| failed(&cause))?);
    let words = [&["-n", &ranks, "--no-redirect"], options].concat().into_iter().map(OsString::from);
    let Request::Run(mut job) = Request::parse(words.chain([program.into()])).map_err(|cause| failed(&cause))? else {
        unreachable!("the command line names a program");
    };
    job.append_arguments(std::env::args_os().skip(1));
    striate_launch::run(&job, Path::new("/")).map_err(|cause| failed(&cause))
}

/// This process's membership of its job, for a library or a program that cannot use [`run`].
///
/// A rank that exits before [`finish`](Self::finish) has failed, and the launcher ends the others.
#[derive(Debug)]
#[must_use = "a rank must call `finish` before it exits"]
pub struct Job {
    world: Comm,
    /// Whether joining has initialised MPI.
    #[cfg(feature = "mpi")]
    owns_mpi: bool,
}

impl Job {
    /// Joins the job that a launcher has started, or without one a job of this process alone. Collective.
    ///
    /// A process may join several times, and leaves when it has finished as often.
    pub fn join() -> Result<Self> {
        engine::init()?;
        #[cfg(feature = "mpi")]
        return crate::mpi::join().map(|(world, owns_mpi)| Self { world, owns_mpi });
        #[cfg(not(feature = "mpi"))]
        Ok(Self { world: Comm::new(engine::Comm::world()) })
    }

    /// The communicator of all ranks.
    pub fn world(&self) -> &Comm {
        &self.world
    }

    /// Leaves the job. Collective.
    pub fn finish(self) -> Result<()> {
        #[cfg(feature = "mpi")]
        if self.owns_mpi {
            crate::mpi::finalise()?;
        }
        Ok(engine::finalize()?)
    }
}

pub(crate) fn abort_for_panic(payload: &(dyn Any + Send)) -> ! {
    let text = payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    engine::abort(PANICKED, &format!("it panicked: {}", text.unwrap_or("with no message")))
}

/// Runs code whose panic must end the job, since other ranks wait for this one or reach into its memory.
#[inline]
pub(crate) fn or_abort<R>(body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| abort_for_panic(&*payload))
}
