//! The ways in which a job fails, and what the launcher then says and returns.

use std::fmt;
use std::io;
use std::time::Duration;

use rustix::process::Signal;

use crate::server::Stage;
use crate::signals::describe;

/// Why a job ends early.
#[derive(Debug)]
pub enum Failure {
    Killed {
        rank: u32,
        signal: i32,
    },
    Exited {
        rank: u32,
        status: u8,
        stage: Stage,
    },
    /// The MPI process behind a wrapper ended, and the wrapper goes on.
    Vanished {
        rank: u32,
    },
    /// A rank is gone that others wait for in a fence.
    Absent {
        rank: u32,
        stage: Stage,
    },
    Aborted {
        rank: u32,
        code: i32,
        message: String,
    },
    OpenMpi {
        rank: u32,
    },
    Protocol {
        rank: u32,
        problem: String,
    },
    WantsTerminal {
        rank: u32,
    },
    Timeout(Duration),
    Interrupted(Signal),
    Output(io::Error),
}

impl Failure {
    /// The launcher's exit status.
    pub fn status(&self) -> u8 {
        match self {
            Failure::Killed { signal, .. } => 128 + *signal as u8,
            Failure::Exited { status, .. } => (*status).max(1),
            Failure::Aborted { code, .. } => striate_boot::abort_status(*code),
            Failure::Timeout(_) => 124,
            Failure::Interrupted(signal) => 128 + signal.as_raw() as u8,
            Failure::Output(_) if self.is_silent() => 128 + libc::SIGPIPE as u8,
            _ => 1,
        }
    }

    /// Whether it needs no words: `mpiexec ... | head` ends as quietly as any other command.
    pub fn is_silent(&self) -> bool {
        matches!(self, Failure::Output(error) if error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Failure::Killed { rank, signal } => write!(f, "rank {rank} was killed by {}", describe(*signal)),
            Failure::Exited { rank, status, stage } => {
                write!(f, "rank {rank} exited with status {status}")?;
                if *stage == Stage::Initialized {
                    write!(f, " without calling MPI_Finalize")?;
                }
                if (129..=143).contains(status) {
                    write!(f, "; that is how a shell reports {}", describe(i32::from(status - 128)))?;
                }
                Ok(())
            }
            Failure::Vanished { rank } => {
                write!(f, "rank {rank} ended without calling MPI_Finalize, behind a wrapper that hides the cause")
            }
            Failure::Absent { rank, stage: Stage::Started } => {
                write!(f, "rank {rank} exited without calling MPI_Init, and other ranks wait for it")
            }
            Failure::Absent { rank, .. } => write!(f, "rank {rank} has finished, and other ranks wait for it"),
            Failure::Aborted { rank, code, message } => {
                write!(f, "rank {rank} aborted with code {code}{}{message}", if message.is_empty() { "" } else { ": " })
            }
            Failure::OpenMpi { rank } => write!(
                f,
                "the program of rank {rank} is linked to Open MPI, whose ABI is not Striate's; \
                 rebuild it with Striate's mpicc or for MPICH, or start it with Open MPI's own mpiexec"
            ),
            Failure::Protocol { rank, problem } => write!(f, "rank {rank} {problem}"),
            Failure::WantsTerminal { rank } => {
                write!(f, "rank {rank} tried to take the terminal; a rank can only use its standard streams")
            }
            Failure::Timeout(limit) => write!(f, "the job timed out after {} s", limit.as_secs_f64()),
            Failure::Interrupted(signal) => write!(f, "ending the job on {}", describe(signal.as_raw())),
            Failure::Output(error) => write!(f, "cannot write the job's output: {error}"),
        }
    }
}
