//! What the writer and the reader agree on. Users keep these files, so a number here never changes its meaning.
//!
//! A file is [`MAGIC`] and then records. A record is a tag byte and the fields that its tag lists. A number is LEB128,
//! a text is its length and its bytes, and a *time* is the zigzag difference from the time before it in the file. A tag
//! of zero, or the end of the file, shows where a process stopped without closing its trace.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::Transfer;

/// How the name of a rank's file ends.
pub const EXTENSION: &str = "trace";
pub const MAGIC: &[u8; 14] = b"striate trace\n";
pub const VERSION: u64 = 1;
/// Longer texts are cut.
pub const LONGEST_TEXT: usize = 4096;
pub const LONGEST_NUMBER: usize = 10;

pub mod tag {
    /// Version, job, rank, size, process, monotonic and wall clock in nanoseconds, host. It is the first record.
    pub const HEADER: u8 = 1;
    /// Id, offset, the module's length and modification time, call, module.
    pub const SITE_IN_CODE: u8 = 2;
    /// Id, line, call, file.
    pub const SITE_IN_SOURCE: u8 = 3;
    /// Id, call.
    pub const SITE: u8 = 4;
    /// Name. Algorithms are numbered from 0 in the order of these records.
    pub const ALGORITHM: u8 = 5;
    /// Thread, site, time.
    pub const ENTER: u8 = 6;
    /// Thread, time, nanoseconds waited, instructions plus one or else zero.
    pub const LEAVE: u8 = 7;
    /// Thread, context, sequence, algorithm, bytes.
    pub const COLLECTIVE: u8 = 8;
    /// Peer, messages, bytes.
    pub const TRAFFIC: u8 = 9;
    /// Monotonic clock. The trace was closed.
    pub const END: u8 = 10;
    /// Monotonic clock, cause, and the limit or the system's error number. The process went on unrecorded.
    pub const STOP: u8 = 11;
    /// Thread, peer plus one or else zero, bytes. The tag grows by the kind's place in [`super::TRANSFERS`].
    pub const TRANSFER: u8 = 16;
}

pub const TRANSFERS: [Transfer; 5] =
    [Transfer::Send, Transfer::Receive, Transfer::Put, Transfer::Get, Transfer::Atomic];

/// Why recording stopped while the process went on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The file reached this many bytes, which was its limit.
    Limit(u64),
    /// The file could not grow, for the reason that this `errno` gives.
    System(i32),
}

impl Stop {
    pub(crate) fn to_numbers(self) -> [u64; 2] {
        match self {
            Self::Limit(bytes) => [0, bytes],
            Self::System(errno) => [1, errno as u64],
        }
    }

    pub(crate) fn from_numbers([cause, value]: [u64; 2]) -> Option<Self> {
        match cause {
            0 => Some(Self::Limit(value)),
            1 => value.try_into().ok().map(Self::System),
            _ => None,
        }
    }
}

/// Tells one build of a program or library from the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stamp {
    /// The file's length.
    pub len: u64,
    /// When it was written, in seconds since 1970.
    pub modified: u64,
}

impl Stamp {
    /// Of the file as it is now. Zeroes if there is none.
    pub fn of(path: &Path) -> Self {
        path.metadata().map(|file| Self { len: file.len(), modified: file.mtime() as u64 }).unwrap_or_default()
    }
}

/// The step from one time to the next. Threads read the clock before they take their turn, so it may go back.
#[inline]
pub fn step(from: u64, to: u64) -> u64 {
    let difference = to.wrapping_sub(from) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

/// Undoes [`step`].
pub fn after(from: u64, step: u64) -> u64 {
    from.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg())
}
