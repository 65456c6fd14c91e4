//! Starts the ranks of a job on one host or many, serves them PMI, relays their output, and leaves nothing behind.
//!
//! [`Request::parse`] reads a command line in the manner of Hydra or Open MPI, and [`run`] runs the job.

#![deny(unsafe_code)]

mod agent;
mod binding;
mod branch;
mod channel;
mod cluster;
mod deal;
mod events;
mod failure;
mod family;
mod hostfile;
mod hosts;
mod input;
mod job;
mod links;
mod options;
mod order;
mod output;
mod plan;
mod program;
mod protocol;
mod rank;
mod reach;
mod redirect;
#[doc(hidden)]
pub mod server;
#[allow(unsafe_code)]
mod signals;
mod sink;
mod slurm;
#[allow(unsafe_code)]
mod spawn;
mod text;
mod topology;
mod tree;

pub use agent::run_agent;
pub use job::run;
pub use options::{HELP, Options, Request};
pub use order::run_spawned;

/// Why a job could not be started.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The command line asks for something wrong or impossible.
    #[error("{0}")]
    Usage(String),
    /// A program does not exist.
    #[error("cannot find the program {0:?}")]
    NotFound(std::path::PathBuf),
    /// A program exists, and cannot be run.
    #[error("cannot run {0:?}: {1}")]
    NotExecutable(std::path::PathBuf, String),
    /// The system refused something.
    #[error("cannot {0}: {cause}", cause = striate_shm::Explained(.1))]
    System(String, std::io::Error),
}

impl Error {
    /// The exit status that a shell would give.
    pub fn status(&self) -> u8 {
        match self {
            Error::Usage(_) => 2,
            Error::NotFound(_) => 127,
            Error::NotExecutable(..) => 126,
            Error::System(..) => 1,
        }
    }
}

type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns an [`Error::Usage`].
macro_rules! refuse {
    ($($format:tt)*) => { return Err(crate::Error::Usage(format!($($format)*))) };
}
use refuse;

/// Names what was being tried when the system refused.
trait Trying<T> {
    fn trying(self, what: impl std::fmt::Display) -> Result<T>;
}

impl<T, E: Into<std::io::Error>> Trying<T> for Result<T, E> {
    fn trying(self, what: impl std::fmt::Display) -> Result<T> {
        self.map_err(|error| Error::System(what.to_string(), error.into()))
    }
}
