//! What can go wrong between a rank and its launcher.

/// A failure to join a job, or to exchange keys in it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The process is one of several that an unknown kind of launcher started.
    #[error(
        "this process was started by {launcher}, which Striate cannot speak to; {advice}, \
         or set STRIATE_SINGLETON=1 to run each process as a job of one"
    )]
    ForeignLauncher {
        /// Who started the process.
        launcher: &'static str,
        /// What to do instead.
        advice: &'static str,
    },
    /// A variable of the launcher's is missing or makes no sense.
    #[error("the launcher's variable {name} is {value:?}, where {expected} was expected")]
    Variable {
        /// The variable.
        name: &'static str,
        /// What it holds.
        value: String,
        /// What it should hold.
        expected: &'static str,
    },
    /// Something between the launcher and this process closed the connection.
    #[error(
        "descriptor {0} (PMI_FD), the connection to the launcher, was closed before this program started; \
         keep it open in the wrapper, or set STRIATE_SINGLETON=1 to run as a job of one"
    )]
    Closed(i32),
    /// The launcher serves PMIx, and its library cannot be loaded.
    #[error(
        "this process was started by a launcher that serves PMIx, such as Open MPI's mpiexec or srun --mpi=pmix, and \
         libpmix cannot be loaded ({0}); put its folder in LD_LIBRARY_PATH, or use Striate's mpiexec or srun --mpi=pmi2"
    )]
    NoPmix(String),
    /// A call to libpmix failed.
    #[error("the launcher's {call} failed: {cause}")]
    Pmix {
        /// The function.
        call: &'static str,
        /// What the library says of it.
        cause: String,
    },
    /// The connection broke.
    #[error("lost the connection to the launcher: {0}")]
    Io(#[from] std::io::Error),
    /// The launcher refused a request, or answered something else.
    #[error("the launcher answered {reply:?} where {expected} was expected")]
    Reply {
        /// The command that was due.
        expected: &'static str,
        /// The line that came.
        reply: String,
    },
    /// No rank put the key before the last fence.
    #[error("no rank has published the key {0:?}")]
    Missing(String),
    /// A key or a value is longer than PMI carries.
    #[error("the {part} of {key:?} takes {length} bytes, and the launcher carries at most {limit}")]
    TooLong {
        /// "name" or "value".
        part: &'static str,
        /// The key.
        key: String,
        /// The length once escaped.
        length: usize,
        /// The greatest length.
        limit: usize,
    },
}
