//! Has the kernel kill ranks when their launcher dies, with no process or thread to keep watch.
//!
//! The lifeline is a pipe that only the launcher can write to, and never does. When the launcher ends, in any way,
//! the pipe's readers become ready, and each that was armed sends its owner `SIGKILL` in place of `SIGIO`.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;

/// From `<fcntl.h>`.
const F_SETSIG: libc::c_int = 10;

/// Opens a reader with an owner of its own, given a path to the pipe under `/proc`.
pub fn reopen(path: &str) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

/// Makes `reader` kill `owner`: a process, or the process group `-owner`. Only makes system calls.
pub fn arm(reader: BorrowedFd<'_>, owner: libc::pid_t) -> io::Result<()> {
    for (command, argument) in [(libc::F_SETOWN, owner), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)] {
        // SAFETY: these commands take an integer and touch no memory, and the descriptor is open.
        if unsafe { libc::fcntl(reader.as_raw_fd(), command, argument) } == -1 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
