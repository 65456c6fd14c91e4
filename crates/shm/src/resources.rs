//! Keeps the library's descriptors off the standard ones, and names the limit behind a refusal of the system.

use std::os::fd::{AsRawFd, IntoRawFd};
use std::{fmt, io};

use rustix::fs::{Mode, OFlags, open};
use rustix::io::Errno;

/// Call it before opening anything that stays open.
///
/// If the program has closed a standard stream, the next descriptor gets its number, and `printf` would then write
/// into shared memory, a socket or a file. What takes the number here fails every read and write, like a closed one.
pub fn shield_standard_streams() {
    while let Ok(stopper) = open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && stopper.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _ = stopper.into_raw_fd();
    }
}

/// Shows an error of the system, with the limits that can cause it.
pub struct Explained<'a>(pub &'a io::Error);

impl fmt::Display for Explained<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let advice = match Errno::from_io_error(self.0) {
            Some(Errno::MFILE) => "; the process is out of descriptors (ulimit -n)",
            Some(Errno::NOMEM) => "; the process is out of memory (ulimit -v) or of mappings (vm.max_map_count)",
            Some(Errno::AGAIN) => "; there is no room for another process or thread (ulimit -u, ulimit -v)",
            Some(Errno::FBIG) => "; a file cannot be that long (ulimit -f, or the file system)",
            _ => "",
        };
        write!(f, "{}{advice}", self.0)
    }
}
