//! Gives each rank its descriptors, variables and CPUs, and starts it.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::fs::fstat;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CpuSet;
use striate_boot::spawn::Parent;
use striate_boot::{Ticket, lifeline, mapping, survival};

use crate::family::Family;
use crate::plan::Plan;
use crate::program::Program;
use crate::reach::Reach;
use crate::spawn::{Failed, Spawn};
use crate::{Result, Trying, refuse};

/// The launcher holds standard output, standard error and PMI for each rank, and the standard streams of each
/// remote shell.
const FILES_FOR_A_RANK: u64 = 3;
const FILES_FOR_THE_LAUNCHER: u64 = 24;
/// A variable has at most 128 KiB. Past this, ranks ask each other for their hosts.
const LONGEST_MAPPING: usize = 32 * 1024;
/// Shell scripts use the low numbers freely, so the descriptors that a rank inherits start here.
const FIRST_INHERITED: i32 = 20;

/// What the ranks of a job start from. Dropping it kills their process groups.
pub struct Starter {
    ticket: Ticket,
    /// What follows the ticket in a job that knows of other hosts.
    ticket_end: String,
    address: String,
    elder: Option<String>,
    mapping: String,
    size: u32,
    local_size: usize,
    file_limit: Rlimit,
    null: File,
    /// Keeps free the number that is `PMI_FD` in every rank.
    pmi_number: OwnedFd,
    stdin_rank: Option<u32>,
    _lifeline: (OwnedFd, OwnedFd),
}

/// Raises the limit on descriptors as far as it goes, and gives the old one. Refuses a job that cannot fit.
pub fn reserve_files(size: u32, shells: usize) -> Result<Rlimit> {
    let limit = getrlimit(Resource::Nofile);
    let needed = FILES_FOR_A_RANK * (u64::from(size) + shells as u64) + FILES_FOR_THE_LAUNCHER;
    if let Some(most) = limit.maximum.filter(|&most| most < needed) {
        refuse!("{size} ranks need {needed} open files in the launcher, and the limit (ulimit -Hn) is {most}");
    }
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    Ok(limit)
}

impl Starter {
    pub fn new(
        Plan { options, name, .. }: &Plan,
        (host, is_agent): (Option<u32>, bool),
        local_size: usize,
        universe_size: u32,
        file_limit: Rlimit,
    ) -> io::Result<Starter> {
        let null = File::open("/dev/null")?;
        let lifeline = pipe_with(PipeFlags::CLOEXEC)?;
        let (mapping, mut address, mut ticket_end) =
            (mapping::format(&options.dealt.of_rank), name.clone(), String::new());
        if options.dealt.is_spread() {
            // Two names may lead to one machine.
            address += &host.map_or(String::new(), |host| format!("-{host}"));
            let hosts = if mapping.len() > LONGEST_MAPPING { "many" } else { &mapping };
            ticket_end = format!(" {}={address} {}={hosts}", Ticket::ADDRESS, Ticket::HOSTS);
        }
        ticket_end.extend(options.reach.iter().map(|reach| format!(" {}={}", Reach::WORD, reach.to_word())));
        let elder = options.elder.clone().filter(|_| !is_agent).or(options.survive.then(|| Family::address(&address)));
        ticket_end.extend(elder.iter().map(|elder| format!(" {}={elder}", survival::WORD)));
        Ok(Starter {
            elder,
            ticket: Ticket {
                job: name.clone(),
                appnum: 0,
                universe_size,
                socket_inode: 0,
                launcher: std::process::id(),
                lifeline: lifeline.0.as_raw_fd(),
                lifeline_inode: fstat(&lifeline.0)?.st_ino,
                parent: options.parent.map(|(port, family)| Parent { port, family }),
            },
            ticket_end,
            address,
            mapping,
            local_size,
            size: options.size(),
            file_limit,
            pmi_number: rustix::io::fcntl_dupfd_cloexec(&null, FIRST_INHERITED)?,
            null,
            stdin_rank: options.stdin_rank,
            _lifeline: lifeline,
        })
    }

    /// Where ranks whose wrapper closed `PMI_FD` will call.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Where the launchers of spawned jobs will call, in a job that survives deaths.
    pub fn elder(&self) -> Option<&str> {
        self.elder.as_deref()
    }

    /// The hosts of all ranks, as PMI writes them.
    pub fn mapping(&self) -> &str {
        &self.mapping
    }

    /// Starts the `nth` rank of this host, and gives its process id and the launcher's end of its PMI connection.
    pub fn start(
        &self,
        (rank, appnum, nth): (u32, u32, usize),
        program: &mut Program,
        cpus: Option<&Vec<usize>>,
        stdin: Option<OwnedFd>,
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
            format!("MPI_LOCALRANKID={nth}"),
            format!("MPI_LOCALNRANKS={}", self.local_size),
            format!("{}={ticket}{}", Ticket::VARIABLE, self.ticket_end),
        ]
        .map(|pair| CString::new(pair).expect("numbers and a job's name hold no NUL"));

        let mut descriptors =
            vec![(stdout.as_fd(), 1), (stderr.as_fd(), 2), (theirs.as_fd(), self.pmi_number.as_raw_fd())];
        if self.stdin_rank != Some(rank) {
            descriptors.push((self.null.as_fd(), 0));
        } else if let Some(reader) = &stdin {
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
}
