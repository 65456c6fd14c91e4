//! The ways in which a job fails, and what the launcher then says and returns.

use std::fmt;
use std::io;
use std::ops::Range;
use std::time::Duration;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use striate_watch::RankList;

use crate::server::Stage;
use crate::signals::describe;

/// Why a job ends early.
#[derive(Clone, Debug, Serialize, Deserialize)]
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
    /// A rank has asked for the end, which is no fault if the status is zero.
    Ended {
        rank: u32,
        status: u8,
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
    /// By the signal with this number.
    Interrupted(i32),
    Output {
        cause: String,
        is_closed: bool,
    },
    /// An agent could not start its ranks.
    Unstarted {
        status: u8,
        cause: String,
    },
    /// An agent has ended or fallen silent.
    Lost {
        host: String,
        was_reached: bool,
        cause: String,
    },
    Version {
        host: String,
        theirs: String,
        ours: String,
    },
    /// Another failure, in a job with several hosts.
    On {
        host: String,
        failure: Box<Failure>,
    },
    /// All that an agent knows of a failure that is not its own.
    Elsewhere,
    /// The loss of a host, with some of its ranks.
    LostWith {
        ranks: Range<u32>,
        failure: Box<Failure>,
    },
    /// Another failure, in a job that this one has spawned.
    Spawned(Box<Failure>),
    /// The launcher of such a job has ended without a word.
    LauncherLost,
    /// The first death, in a job that all ranks have died in.
    NoSurvivor(Box<Failure>),
}

impl Failure {
    pub fn of_output(error: &io::Error) -> Failure {
        Failure::Output { cause: error.to_string(), is_closed: error.kind() == io::ErrorKind::BrokenPipe }
    }

    pub fn on(self, host: &str) -> Failure {
        Failure::On { host: host.into(), failure: Box::new(self) }
    }

    /// The signal, if it is one that the launcher itself got.
    pub fn interruption(&self) -> Option<Signal> {
        if let Failure::Interrupted(number) = self { Signal::from_named_raw(*number) } else { None }
    }

    /// The rank, if this is only that it has died.
    pub fn casualty(&self) -> Option<u32> {
        match *self {
            Failure::Killed { rank, .. } | Failure::Exited { rank, .. } | Failure::Vanished { rank } => Some(rank),
            _ => None,
        }
    }

    /// Whether a rank chose to give up, as others may be about to.
    pub fn is_deliberate(&self) -> bool {
        match self {
            Failure::On { failure, .. } => failure.is_deliberate(),
            _ => matches!(self, Failure::Exited { .. } | Failure::Aborted { .. } | Failure::Ended { .. }),
        }
    }

    /// The launcher's exit status.
    pub fn status(&self) -> u8 {
        match self {
            Failure::Killed { signal, .. } => 128 + *signal as u8,
            Failure::Exited { status, .. } => (*status).max(1),
            Failure::Aborted { code, .. } => striate_boot::abort_status(*code),
            Failure::Timeout(_) => 124,
            Failure::Interrupted(signal) => 128 + *signal as u8,
            Failure::Unstarted { status, .. } | Failure::Ended { status, .. } => *status,
            Failure::On { failure, .. } | Failure::Spawned(failure) | Failure::NoSurvivor(failure) => failure.status(),
            Failure::Output { is_closed: true, .. } => 128 + libc::SIGPIPE as u8,
            _ => 1,
        }
    }

    /// Whether it needs no words: `mpiexec ... | head` ends as quietly as any other command.
    pub fn is_silent(&self) -> bool {
        matches!(self, Failure::Output { is_closed: true, .. }) || self.status() == 0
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
            Failure::Ended { rank, status } => write!(f, "rank {rank} ended the job with status {status}"),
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
            Failure::Interrupted(signal) => write!(f, "ending the job on {}", describe(*signal)),
            Failure::Output { cause, .. } => write!(f, "cannot write the job's output: {cause}"),
            Failure::Unstarted { cause, .. } => f.write_str(cause),
            Failure::Lost { host, was_reached: true, cause } => write!(f, "lost host {host}: {cause}"),
            Failure::Lost { host, cause, .. } => write!(f, "cannot start an agent on host {host}: {cause}"),
            Failure::Version { host, theirs, ours } => write!(
                f,
                "host {host} has Striate {theirs}, and the launcher is {ours}; \
                 install one release on all hosts, or say where it is with --remote-prefix"
            ),
            Failure::On { host, failure } => write!(f, "on host {host}, {failure}"),
            Failure::LostWith { ranks, failure } => {
                write!(f, "{failure}; lost {} with it", RankList(&Vec::from_iter(ranks.clone())))
            }
            Failure::Spawned(failure) => write!(f, "in a spawned job, {failure}"),
            Failure::LauncherLost => f.write_str("the launcher has been killed, and all ranks with it"),
            Failure::NoSurvivor(_) => f.write_str("no rank has survived"),
            Failure::Elsewhere => f.write_str("the job has failed on another host"),
        }
    }
}
