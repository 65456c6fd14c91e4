//! How a file is opened, and what that allows.

use striate_engine::{FileFault, Result};

use crate::{Direction, fault};

/// How a file is opened. All members give the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    /// It may be read.
    pub read: bool,
    /// It may be written.
    pub write: bool,
    /// It is created if it is missing.
    pub create: bool,
    /// With `create`, it must be missing.
    pub exclusive: bool,
    /// All pointers begin at its end.
    pub append: bool,
    /// It is accessed only through the shared pointer, which never goes back.
    pub sequential: bool,
    /// It is deleted when it is closed.
    pub delete_on_close: bool,
}

impl Mode {
    /// A number that differs between any two modes.
    pub(crate) fn code(self) -> u64 {
        let Self { read, write, create, exclusive, append, sequential, delete_on_close } = self;
        let flags = [read, write, create, exclusive, append, sequential, delete_on_close];
        flags.into_iter().fold(0, |code, flag| code << 1 | u64::from(flag))
    }

    pub(crate) fn check(self) -> Result {
        let cause = match self {
            Self { read: false, write: false, .. } => {
                "the access mode must be exactly one of read-only, write-only and read-write"
            }
            Self { write: false, .. } if self.create || self.exclusive => "a file cannot be created read-only",
            Self { read: true, write: true, sequential: true, .. } => "a sequential file is either read or written",
            _ => return Ok(()),
        };
        Err(fault(FileFault::Mode, cause))
    }

    pub(crate) fn allow(self, direction: Direction) -> Result {
        match direction {
            Direction::Read if !self.read => Err(fault(FileFault::Denied, "the file was opened write-only")),
            Direction::Write if !self.write => Err(fault(FileFault::ReadOnly, "the file was opened read-only")),
            _ => Ok(()),
        }
    }

    pub(crate) fn allow_random_access(self) -> Result {
        if self.sequential {
            return Err(fault(FileFault::Unsupported, "the file was opened for sequential access"));
        }
        Ok(())
    }
}
