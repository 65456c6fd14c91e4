//! Gives each rank its descriptors, variables and CPUs, and starts it.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Duration;

use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CpuSet;
use striate_boot::{Ticket, lifeline};

use crate::options::Options;
use crate::program::Program;
use crate::spawn::{Failed, Spawn};
use crate::{Result, Trying, refuse};

/// The launcher holds standard output, standard error and PMI for each rank.
const FILES_FOR_A_RANK: u64 = 3;
const FILES_FOR_THE_LAUNCHER: u64 = 24;
/// Shell scripts use the low numbers freely, so the descriptors that a rank inherits start here.
const FIRST_INHERITED: i32 = 20;

/// What the ranks of a job start from. Dropping it kills their process groups.
pub struct Starter {
    ticket: Ticket,
    size: u32,
    file_limit: Rlimit,
    null: File,
    /// Keeps free the number that is `PMI_FD` in every rank.
    pmi_number: OwnedFd,
    stdin_rank: Option<u32>,
    /// The pipe through which a terminal's input is copied.
    typed: Option<(OwnedFd, OwnedFd)>,
    _lifeline: (OwnedFd, OwnedFd),
}

/// Raises the limit on descriptors as far as it goes, and gives the old one. Refuses a job that cannot fit.
pub fn reserve_files(size: u32) -> Result<Rlimit> {
    let limit = getrlimit(Resource::Nofile);
    let needed = FILES_FOR_A_RANK * u64::from(size) + FILES_FOR_THE_LAUNCHER;
    if let Some(most) = limit.maximum.filter(|&most| most < needed) {
        refuse!("{size} ranks need {needed} open files in the launcher, and the limit (ulimit -Hn) is {most}");
    }
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    Ok(limit)
}

impl Starter {
    pub fn new(options: &Options, job: &str, universe_size: u32, file_limit: Rlimit) -> io::Result<Starter> {
        let null = File::open("/dev/null")?;
        let lifeline = pipe_with(PipeFlags::CLOEXEC)?;
        // A rank is outside the terminal's foreground process group, so it may not read the terminal itself.
        let is_typed = options.stdin_rank.is_some() && rustix::termios::isatty(rustix::stdio::stdin());
        Ok(Starter {
            ticket: Ticket {
                job: job.into(),
                appnum: 0,
                universe_size,
                socket_inode: 0,
                launcher: std::process::id(),
                lifeline: lifeline.0.as_raw_fd(),
                lifeline_inode: fstat(&lifeline.0)?.st_ino,
                parent: options.parent,
            },
            size: options.size(),
            file_limit,
            pmi_number: rustix::io::fcntl_dupfd_cloexec(&null, FIRST_INHERITED)?,
            null,
            stdin_rank: options.stdin_rank,
            typed: is_typed.then(|| pipe_with(PipeFlags::CLOEXEC)).transpose()?,
            _lifeline: lifeline,
        })
    }

    /// Starts a rank, and gives its process id and the launcher's end of its PMI connection.
    pub fn start(
        &self,
        (rank, appnum): (u32, u32),
        program: &mut Program,
        cpus: Option<&Vec<usize>>,
        [stdout, stderr]: [OwnedFd; 2],
    ) -> Result<(Pid, OwnedFd)> {
        let what = format!("start rank {rank}");
        let (ours, theirs) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)
                .trying(&what)?;
        // The kernel then names the process behind each request.
        let _ = rustix::net::sockopt::set_socket_passcred(&ours, true);
        let ticket = Ticket { appnum, socket_inode: fstat(&theirs).trying(&what)?.st_ino, ..self.ticket.clone() };
        let variables = [
            format!("PMI_FD={}", self.pmi_number.as_raw_fd()),
            format!("PMI_RANK={rank}"),
            format!("PMI_SIZE={}", self.size),
            format!("MPI_LOCALRANKID={rank}"),
            format!("MPI_LOCALNRANKS={}", self.size),
            format!("{}={ticket}", Ticket::VARIABLE),
        ]
        .map(|pair| CString::new(pair).expect("numbers and a job's name hold no NUL"));

        let mut descriptors =
            vec![(stdout.as_fd(), 1), (stderr.as_fd(), 2), (theirs.as_fd(), self.pmi_number.as_raw_fd())];
        if self.stdin_rank != Some(rank) {
            descriptors.push((self.null.as_fd(), 0));
        } else if let Some((reader, _)) = &self.typed {
            descriptors.push((reader.as_fd(), 0));
        }
        let reader = (lifeline::reopen(&format!("/proc/self/fd/{}", ticket.lifeline)).ok())
            .and_then(|reader| rustix::io::fcntl_dupfd_cloexec(reader, FIRST_INHERITED).ok());
        let cpus = cpus.map(|cpus| {
            let mut set = CpuSet::new();
            cpus.iter().for_each(|&cpu| set.set(cpu));
            set
        });
        loop {
            let (variables, descriptors, lifeline) = (&variables, &descriptors, reader.as_ref().map(AsFd::as_fd));
            match (Spawn { program, variables, descriptors, lifeline, cpus, file_limit: self.file_limit }).start() {
                Ok(pid) => return Ok((pid, ours)),
                Err(Failed::Setup(error)) => return Err(error).trying(&what),
                Err(Failed::Exec(e)) if e.raw_os_error() == Some(libc::ENOEXEC) && program.fall_back_to_shell() => {}
                Err(Failed::Exec(error)) => return Err(program.refusal(error)),
            }
        }
    }

    /// Starts copying what is typed to the rank that reads it. Call it once all ranks have started.
    pub fn forward_terminal(&mut self) -> io::Result<()> {
        let Some((_, writer)) = self.typed.take() else { return Ok(()) };
        let copy = move || {
            let (mut writer, mut line) = (File::from(writer), [0; 4096]);
            loop {
                match rustix::io::read(rustix::stdio::stdin(), &mut line) {
                    Ok(length @ 1..) if writer.write_all(&line[..length]).is_ok() => {}
                    // The job is in the background, and nothing tells it when that ends.
                    Err(Errno::IO | Errno::AGAIN | Errno::INTR) => std::thread::sleep(Duration::from_millis(100)),
                    _ => return,
                }
            }
        };
        std::thread::Builder::new().spawn(copy).map(drop)
    }
}
