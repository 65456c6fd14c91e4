//! The file in which a rank records its calls, with its writer and its reader.
//!
//! A [`Recorder`] appends to a shared mapping of the file, so whatever it has recorded outlives the process. A
//! [`Reader`] gives the records back one at a time, and stops cleanly where a file was cut or damaged.

mod format;
mod instructions;
mod limit;
mod reader;
mod recorder;
mod window;

use std::path::Path;

pub use format::{EXTENSION, Stamp, Stop};
pub use instructions::Instructions;
pub use limit::{DEFAULT_LIMIT, LIMIT_VARIABLE, parse_limit};
pub use reader::{Ending, Header, Origin, Reader, Record};
pub use recorder::Recorder;

/// The variable that names the folder in which ranks record.
pub const FOLDER_VARIABLE: &str = "STRIATE_TRACE";

/// Whose trace a file is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The same on all ranks of a job, and different between jobs.
    pub job: u64,
    /// The rank in that job.
    pub rank: u32,
    /// The number of ranks in that job.
    pub size: u32,
    /// The name of the host.
    pub host: String,
}

/// Where a call is made.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    /// At an instruction.
    Code {
        /// The program or library.
        module: &'a Path,
        /// The address of the call instruction, as in the ELF file.
        offset: u64,
    },
    /// At a line of source.
    Source {
        /// The source file.
        file: &'a str,
        /// The line, from 1.
        line: u32,
    },
    /// Somewhere.
    Unknown,
}

/// A way in which a call moves data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transfer {
    /// A message to the peer.
    Send,
    /// A message from the peer.
    Receive,
    /// A write to the peer's window.
    Put,
    /// A read of the peer's window.
    Get,
    /// An update of the peer's window.
    Atomic,
}

/// Nanoseconds on the host's monotonic clock.
#[inline]
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable, and every Linux has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
