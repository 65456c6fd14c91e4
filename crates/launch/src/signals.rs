//! Turns the launcher's signals into something that its one loop can read.

use std::ffi::{CStr, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

use libc::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGUSR1, SIGUSR2};
use rustix::process::Signal;

/// The signals that the launcher acts on, as a descriptor.
pub struct Signals(OwnedFd);

fn set_of(signals: impl IntoIterator<Item = c_int>) -> libc::sigset_t {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set, and `sigaddset` checks the number.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        for signal in signals {
            libc::sigaddset(set.as_mut_ptr(), signal);
        }
        set.assume_init()
    }
}

impl Signals {
    /// Blocks the signals, for this thread and those that it starts.
    pub fn catch() -> io::Result<Signals> {
        // SAFETY: the calls get valid sets and install no handler; a descriptor from `signalfd` has no other owner.
        unsafe {
            // A parent that ignores SIGCHLD would have the kernel discard the ranks' statuses.
            libc::signal(SIGCHLD, libc::SIG_DFL);
            let mut hangup: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGHUP, std::ptr::null(), &mut hangup);
            let under_nohup = hangup.sa_sigaction == libc::SIG_IGN;
            // Blocking SIGTTIN makes a read from the terminal fail in the background, rather than stop the job.
            let always = [SIGCHLD, SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGTSTP, SIGCONT, SIGTTIN];
            let set = set_of(always.into_iter().chain((!under_nohup).then_some(SIGHUP)));
            libc::sigprocmask(libc::SIG_BLOCK, &set, null_mut());
            // A write past the limit on files, or to a closed pipe, is then an error like any other. A Rust program
            // may launch before `main`, when `SIGPIPE` is not yet ignored.
            libc::sigprocmask(libc::SIG_BLOCK, &set_of([libc::SIGXFSZ, SIGPIPE]), null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Signals(OwnedFd::from_raw_fd(fd))),
            }
        }
    }

    /// Takes a signal that has arrived.
    pub fn take(&self) -> Option<Signal> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut record).ok()?;
        Signal::from_named_raw(c_int::from_ne_bytes(*record.first_chunk()?))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Gives a new rank the signal state that programs expect. Only makes system calls.
pub fn restore() {
    // SAFETY: the set is valid, and no handler is installed.
    unsafe {
        libc::signal(SIGPIPE, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_SETMASK, &set_of([]), null_mut());
    }
}

/// Lets a caught signal do to the launcher what it would have done. A shell needs to see that to stop its script,
/// or to take back the terminal.
pub fn suffer(signal: Signal) {
    let set = set_of([signal.as_raw()]);
    // SAFETY: the set is valid, and no handler is installed.
    unsafe {
        // A shell starts background jobs with `SIGINT` ignored.
        libc::signal(signal.as_raw(), libc::SIG_DFL);
        libc::raise(signal.as_raw());
        libc::sigprocmask(libc::SIG_UNBLOCK, &set, null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &set, null_mut());
    }
}

/// A signal as people know it, such as `signal 11 (SIGSEGV, Segmentation fault)`.
pub fn describe(signal: c_int) -> String {
    macro_rules! names {
        ($($name:ident)*) => { match signal { $(libc::$name => concat!(stringify!($name), ", "),)* _ => "" } };
    }
    let name = names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
        SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGSYS);
    // SAFETY: `strsignal` gives a string for any number, which lasts until this thread's next call.
    let meaning = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
    format!("signal {signal} ({name}{meaning})")
}
