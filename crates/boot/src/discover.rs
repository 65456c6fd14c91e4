//! Works out from the environment who started this process, and takes over the connection to it.

use std::fs;
use std::io::{Read, Write};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::fd::{AsFd, FromRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::os::unix::process::parent_id;
use std::sync::OnceLock;

use crate::wire::Message;
use crate::{Error, Ticket, lifeline};

/// A process's place in a launched job.
#[derive(Debug)]
pub(crate) struct Seat {
    pub rank: u32,
    pub size: u32,
    /// Present under `striate run`.
    pub ticket: Option<Ticket>,
    /// The ticket's [mapping](crate::mapping), which it has only in a job on several hosts.
    pub mapping: Option<String>,
    /// Stays open for the life of the process: children tell from it that the seat is taken.
    pub stream: ManuallyDrop<UnixStream>,
}

static SEAT: OnceLock<Seat> = OnceLock::new();

/// This process's seat, or `None` if it is a job of one.
pub(crate) fn seat() -> Result<Option<&'static Seat>, Error> {
    match SEAT.get() {
        Some(seat) => Ok(Some(seat)),
        None => Ok(take_seat()?.map(|seat| SEAT.get_or_init(|| seat))),
    }
}

/// Whether a launcher has started this process as a rank, also one whose job cannot be joined.
pub fn is_launched() -> bool {
    variable("PMI_FD").is_some() || foreign_launcher(variable).is_some()
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

fn number<T: std::str::FromStr>(name: &'static str) -> Result<T, Error> {
    let value = variable(name).unwrap_or_default();
    value.trim().parse().map_err(|_| Error::Variable { name, value, expected: "a number" })
}

fn ticket_word(name: &str) -> Option<String> {
    Message(&variable(Ticket::VARIABLE)?).field(name).map(String::from)
}

fn wants_to_be_alone() -> bool {
    variable("STRIATE_SINGLETON").is_some_and(|value| !matches!(value.as_str(), "" | "0"))
}

/// Whether this process is to join a job through PMIx.
pub(crate) fn offers_pmix() -> bool {
    variable("PMI_FD").is_none()
        && variable("PMIX_RANK").is_some()
        && !wants_to_be_alone()
        && foreign_launcher(variable).is_some()
        && !descends_from_a_pmix_rank()
}

/// Whether an ancestor with this process's place in the job has loaded libpmix, and so has taken that place.
fn descends_from_a_pmix_rank() -> bool {
    let place = ["PMIX_NAMESPACE", "PMIX_RANK"].map(|name| Some(format!("{name}={}", variable(name)?)));
    let [Some(job), Some(rank)] = place else { return false };
    let has_library =
        |pid| String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default()).contains("/libpmix");
    ancestors_with(&[job, rank]).any(has_library)
}

/// The ancestors of this process, for as long as they were started with all of `assignments`.
fn ancestors_with(assignments: &[String]) -> impl Iterator<Item = u32> {
    let has_all = move |pid: &u32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        assignments.iter().all(|wanted| environment.split(|&byte| byte == 0).any(|pair| pair == wanted.as_bytes()))
    };
    std::iter::successors(Some(parent_id()), |pid| entry(format!("/proc/{pid}/status"), "PPid:")?.parse().ok())
        .take_while(has_all)
}

/// What follows `name` in a file of the kernel's.
fn entry(path: String, name: &str) -> Option<String> {
    let text = String::from_utf8_lossy(&fs::read(path).ok()?).into_owned();
    text.lines().find_map(|line| line.strip_prefix(name)).map(|value| value.trim().to_owned())
}

fn take_seat() -> Result<Option<Seat>, Error> {
    if wants_to_be_alone() {
        return Ok(None);
    }
    if variable("PMI_FD").is_none() {
        return foreign_launcher(variable).filter(|_| !descends_from_a_pmix_rank()).map_or(Ok(None), Err);
    }
    let (fd, rank, size): (RawFd, u32, u32) = (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
    if rank >= size {
        return Err(Error::Variable { name: "PMI_RANK", value: rank.to_string(), expected: "a rank below PMI_SIZE" });
    }
    let mut ticket = variable(Ticket::VARIABLE).and_then(|text| Ticket::parse(&text));
    let stream = if let Some((stream, inode)) = adopt(fd) {
        ticket = ticket.filter(|ticket| ticket.socket_inode == inode);
        stream
    } else if taken_by_an_ancestor(fd) {
        return Ok(None);
    } else if let Some(ticket) = &ticket {
        match reconnect(ticket, rank) {
            Ok(Some(stream)) => stream,
            Err(_) if size > 1 => return Err(Error::Closed(fd)),
            _ => return Ok(None),
        }
    } else if size == 1 {
        return Ok(None);
    } else {
        return Err(Error::Closed(fd));
    };
    if let Some(ticket) = ticket.as_ref().filter(|ticket| ticket.launcher != parent_id()) {
        hold_lifeline(ticket);
    }
    let mapping = ticket_word(Ticket::HOSTS);
    Ok(Some(Seat { rank, size, ticket, mapping, stream: ManuallyDrop::new(stream) }))
}

/// Takes `fd`, if it is an inherited socket, and keeps it from children. Also gives its inode.
fn adopt(fd: RawFd) -> Option<(UnixStream, u64)> {
    let mut status = MaybeUninit::<libc::stat64>::uninit();
    // SAFETY: `fstat64` fills `status` when it succeeds, and the `fcntl` commands touch no memory. The launcher gave
    // the socket to whoever reads PMI_FD first; close-on-exec marks it as taken, so it gets one owner.
    unsafe {
        if libc::fcntl(fd, libc::F_GETFD) != 0 || libc::fstat64(fd, status.as_mut_ptr()) != 0 {
            return None;
        }
        let status = status.assume_init();
        (status.st_mode & libc::S_IFMT == libc::S_IFSOCK && libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) == 0)
            .then(|| (UnixStream::from_raw_fd(fd), status.st_ino))
    }
}

/// Whether this process descends from a rank that has adopted `fd`, rather than from a wrapper that closed it.
fn taken_by_an_ancestor(fd: RawFd) -> bool {
    let holds_socket = |pid: u32| {
        let flags = entry(format!("/proc/{pid}/fdinfo/{fd}"), "flags:").and_then(|f| i32::from_str_radix(&f, 8).ok());
        flags.is_some_and(|flags| flags & libc::O_CLOEXEC != 0)
            && fs::read_link(format!("/proc/{pid}/fd/{fd}")).is_ok_and(|to| to.to_string_lossy().starts_with("socket:"))
    };
    ancestors_with(&[format!("PMI_FD={fd}")]).any(holds_socket)
}

/// Asks `striate run` for a new connection. Gives `None` if another process has the seat.
fn reconnect(ticket: &Ticket, rank: u32) -> std::io::Result<Option<UnixStream>> {
    let address = ticket_word(Ticket::ADDRESS).unwrap_or_else(|| ticket.job.clone());
    let mut stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(address)?)?;
    stream.write_all(format!("cmd=seat rank={rank}\n").as_bytes())?;
    let mut is_free = [0];
    stream.read_exact(&mut is_free)?;
    Ok((is_free == [1]).then_some(stream))
}

/// Ties this process to the launcher's life: a wrapper may have moved it out of the process group that already is.
fn hold_lifeline(ticket: &Ticket) {
    let path = format!("/proc/{}/fd/{}", ticket.launcher, ticket.lifeline);
    // In another PID namespace the path names something else, or nothing.
    if fs::metadata(&path).is_ok_and(|pipe| pipe.ino() == ticket.lifeline_inode)
        && let Ok(reader) = lifeline::reopen(&path)
        && lifeline::arm(reader.as_fd(), std::process::id() as libc::pid_t).is_ok()
    {
        std::mem::forget(reader);
    }
}

/// The error for a process that is one of several, under a launcher that offers no `PMI_FD`, unless PMIx serves.
fn foreign_launcher(variable: impl Fn(&str) -> Option<String>) -> Option<Error> {
    const OURS: &str = "start it with Striate's mpiexec";
    let count = |name| variable(name).and_then(|value| value.trim().parse::<u32>().ok());
    let (launcher, advice, several) = if let Some(size) = count("OMPI_COMM_WORLD_SIZE") {
        ("Open MPI's mpiexec without PMIx", OURS, size > 1)
    } else if let Some(size) = count("SLURM_STEP_NUM_TASKS") {
        // `srun --pty` gives one shell, whatever the step's size.
        ("srun without PMI", "use srun --mpi=pmi2", size > 1 && variable("SLURM_PTY_PORT").is_none())
    } else if variable("PMIX_RANK").is_some() {
        ("a PMIx launcher", OURS, true)
    } else {
        let several = count("PMI_SIZE").map_or(variable("PMI_PORT").is_some(), |size| size > 1);
        ("a PMI launcher that sets no PMI_FD", OURS, several)
    };
    several.then_some(Error::ForeignLauncher { launcher, advice })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(environment: &str) -> String {
        let found = foreign_launcher(|name| Message(environment).field(name).map(String::from));
        found.map_or("alone".into(), |error| error.to_string())
    }

    #[test]
    fn several_tasks_of_a_foreign_launcher_are_refused() {
        assert!(verdict("OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=0").contains("Open MPI"));
        assert!(verdict("SLURM_STEP_NUM_TASKS=4").contains("--mpi=pmi2"));
        assert!(verdict("PMIX_RANK=1").contains("PMIx"));
        assert!(verdict("PMI_PORT=localhost:1").contains("PMI_FD"));
    }

    #[test]
    fn one_task_a_batch_script_and_an_interactive_shell_are_jobs_of_one() {
        for environment in
            ["", "OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0", "SLURM_NTASKS=8", "SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=1"]
        {
            assert_eq!(verdict(environment), "alone");
        }
    }
}
