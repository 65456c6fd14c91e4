//! Starts one rank without copying the launcher's address space.
//!
//! `posix_spawn` cannot set affinity, limits or a death signal, and `Command::pre_exec` forks, which takes several
//! times as long.

use std::ffi::{CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};
use rustix::thread::CpuSet;
use striate_boot::lifeline;

use crate::program::Program;
use crate::signals;

const STACK_BYTES: usize = 64 * 1024;

/// Everything that a new rank starts with.
pub struct Spawn<'a> {
    pub program: &'a Program,
    /// Added to the program's environment.
    pub variables: &'a [CString],
    /// Each descriptor, and the number that it has in the rank. None may be another's number.
    pub descriptors: &'a [(BorrowedFd<'a>, RawFd)],
    /// A reader of the lifeline, to be armed for the rank's process group.
    pub lifeline: Option<BorrowedFd<'a>>,
    pub cpus: Option<CpuSet>,
    /// The limit on descriptors before the launcher raised its own.
    pub file_limit: Rlimit,
}

/// The step at which a rank failed to start.
pub enum Failed {
    Setup(io::Error),
    Exec(io::Error),
}

/// What the launcher shares with the child until it has called `execve`.
struct Shared<'a> {
    spawn: &'a Spawn<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    launcher: Pid,
    failed: Option<Failed>,
}

impl Spawn<'_> {
    /// Starts the rank as the leader of a new process group. Call it on the thread that outlives the job.
    pub fn start(&self) -> Result<Pid, Failed> {
        let mut shared = Shared {
            spawn: self,
            arguments: pointers(self.program.arguments.iter()),
            environment: pointers(self.program.environment.iter().chain(self.variables)),
            launcher: process::getpid(),
            failed: None,
        };
        let mut stack = Box::<[u128]>::new_uninit_slice(STACK_BYTES / size_of::<u128>());
        let top: *mut MaybeUninit<u128> = stack.as_mut_ptr_range().end;
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: CLONE_VFORK suspends this thread until the child has called `execve` or exited, so the child has
        // `shared` and the aligned stack to itself. It only makes system calls: it takes no lock and allocates nothing.
        let pid = unsafe { libc::clone(child, top.cast(), flags, (&raw mut shared).cast()) };
        let Some(pid) = Pid::from_raw(pid.max(0)) else { return Err(Failed::Setup(io::Error::last_os_error())) };
        match shared.failed {
            None => Ok(pid),
            Some(failed) => {
                let _ = process::waitpid(Some(pid), WaitOptions::empty());
                Err(failed)
            }
        }
    }

    fn set_up(&self, launcher: Pid) -> io::Result<()> {
        process::setpgid(None, None)?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(launcher) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        if let Some(reader) = self.lifeline {
            // A sandbox may lack signal-driven I/O. The death signal still covers the rank itself.
            let _ = lifeline::arm(reader, -process::getpid().as_raw_nonzero().get());
            rustix::io::fcntl_setfd(reader, rustix::io::FdFlags::empty())?;
        }
        if let Some(folder) = &self.program.folder {
            process::fchdir(folder.as_fd())?;
        }
        for (descriptor, number) in self.descriptors {
            // SAFETY: the child has its own table of descriptors, and uses none by these numbers before `execve`.
            if unsafe { libc::dup2(descriptor.as_raw_fd(), *number) } == -1 {
                return Err(io::Error::last_os_error());
            }
        }
        process::setrlimit(Resource::Nofile, self.file_limit)?;
        if let Some(cpus) = &self.cpus {
            // Binding is for speed alone, so a sandbox that forbids it does not stop the job.
            let _ = rustix::thread::sched_setaffinity(None, cpus);
        }
        signals::restore();
        Ok(())
    }
}

/// Starts a program that serves the launcher, such as a remote shell. In a session of its own it gets no signal from
/// the terminal, and cannot prompt there. It dies with this thread, and is reaped with the ranks.
pub fn helper(command: &mut Command) -> io::Result<Pid> {
    let set_up = || {
        process::setsid()?;
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        signals::restore();
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    unsafe { command.pre_exec(set_up) }.spawn().map(|child| Pid::from_child(&child))
}

/// Closes what the parent of a spawned job left open. libfabric's sockets would otherwise outlive it, and pile up with
/// each generation.
pub fn close_inherited() {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let numbers: Vec<i32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for number in numbers.into_iter().filter(|&number| number > 2) {
        // SAFETY: the process has become a launcher, which has opened nothing yet and never returns to its program.
        unsafe { libc::close(number) };
    }
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CString>) -> Vec<*const c_char> {
    strings.map(|string| string.as_ptr()).chain([std::ptr::null()]).collect()
}

extern "C" fn child(shared: *mut c_void) -> c_int {
    // SAFETY: `start` passes its `Shared`, and is suspended while this runs.
    let shared = unsafe { &mut *shared.cast::<Shared>() };
    shared.failed = Some(match shared.spawn.set_up(shared.launcher) {
        Err(error) => Failed::Setup(error),
        Ok(()) => {
            let file = shared.spawn.program.file.as_ptr();
            // SAFETY: both arrays end with a null pointer, and point to strings that `spawn` keeps alive.
            unsafe { libc::execve(file, shared.arguments.as_ptr(), shared.environment.as_ptr()) };
            Failed::Exec(io::Error::last_os_error())
        }
    });
    127
}
