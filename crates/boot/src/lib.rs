//! How a process learns its place in a job and finds the other ranks.
//!
//! [`Boot`] offers put, fence and get over PMI-1, which `striate run`, Hydra and `srun --mpi=pmi2` all serve, and
//! over the PMIx of Open MPI's `mpiexec` and `srun --mpi=pmix`.
//! [`wire`], [`Ticket`], [`spawn`] and [`lifeline`] are the parts that `striate run` shares with it.

#[cfg(not(target_os = "linux"))]
compile_error!("Striate runs only on Linux.");

#[cfg(target_os = "linux")]
mod client;
#[cfg(target_os = "linux")]
mod discover;
mod error;
#[cfg(target_os = "linux")]
pub mod lifeline;
pub mod mapping;
#[cfg(target_os = "linux")]
mod pmix;
mod quota;
#[cfg(target_os = "linux")]
pub mod spawn;
#[cfg(target_os = "linux")]
pub mod survival;
mod ticket;
pub mod wire;

#[cfg(target_os = "linux")]
pub use client::{Boot, abort_status, exit_at_once, flush_stdout, fresh_job_name};
#[cfg(target_os = "linux")]
pub use discover::is_launched;
pub use error::Error;
pub use quota::cpu_quota;
pub use ticket::Ticket;
