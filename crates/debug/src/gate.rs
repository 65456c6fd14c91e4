//! Holds each new rank before its program starts, until a debugger has attached to it.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use rustix::fs::{Access, access};
use rustix::net::sockopt::socket_peercred;
use rustix::process::{PTracer, Pid, geteuid, set_ptracer};
use rustix::rand::{GetRandomFlags, getrandom};

/// An abstract socket at which new ranks wait.
pub struct Gate {
    name: String,
    listener: UnixListener,
}

pub struct Arrival {
    pub rank: u32,
    pub size: u32,
    pub process: Pid,
    stream: UnixStream,
}

impl Gate {
    /// Opens one with a fresh name.
    pub fn new() -> Result<Self> {
        let mut random = [0; 8];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let name = format!("striate-debug-{:x}", u64::from_ne_bytes(random));
        let listener =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?).context("cannot open a socket")?;
        listener.set_nonblocking(true)?;
        Ok(Self { name, listener })
    }

    /// What the ranks must give to [`hold`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A rank of this user's that has arrived, if there is one.
    pub(crate) fn admit(&self) -> Result<Option<Arrival>> {
        let stream = match self.listener.accept() {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            outcome => outcome.context("cannot accept a rank")?.0,
        };
        let (peer, mut line) = (socket_peercred(&stream)?, String::new());
        if peer.uid == geteuid() {
            BufReader::new(&stream).read_line(&mut line)?;
        }
        let numbers = line.trim().split_once(' ').and_then(|(rank, size)| rank.parse().ok().zip(size.parse().ok()));
        Ok(numbers.map(|(rank, size)| Arrival { rank, size, process: peer.pid, stream }))
    }
}

impl Arrival {
    pub fn release(mut self) {
        // A rank that has died is the launcher's to report.
        let _ = self.stream.write_all(b"g");
    }
}

/// In a new rank: waits at the gate, and then becomes the program. It returns only an error.
pub fn hold(gate: &OsStr, program: &OsStr, arguments: &[OsString]) -> Result<std::convert::Infallible> {
    let path = locate(program).with_context(|| format!("cannot find a program {program:?} that can be run"))?;
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(gate.as_bytes())?);
    let mut stream = stream.context("cannot reach `striate debug`, which serves only ranks on its own host")?;
    // Where Yama restricts ptrace, this admits that process's children.
    let _ = set_ptracer(PTracer::ProcessID(socket_peercred(&stream)?.pid));
    keep_addresses();
    let [rank, size] = ["PMI_RANK", "PMI_SIZE"].map(|name| std::env::var(name).context(name));
    stream.write_all(format!("{} {}\n", rank?, size?).as_bytes())?;
    stream.read_exact(&mut [0]).context("`striate debug` has gone")?;
    Err(Command::new(path).arg0(program).args(arguments).exec()).with_context(|| format!("cannot run {program:?}"))
}

/// Looks on `PATH` and then in the current folder, as the launcher does.
fn locate(program: &OsStr) -> Option<PathBuf> {
    let folders = std::env::var_os("PATH").filter(|_| !program.as_bytes().contains(&b'/'));
    let folders = folders.iter().flat_map(std::env::split_paths).chain([Path::new(".").into()]);
    folders.map(|folder| folder.join(program)).find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok())
}

/// Turns off random addresses where that is permitted, as gdb does, so that the ranks' pointers are alike.
#[allow(unsafe_code)]
fn keep_addresses() {
    const QUERY: libc::c_ulong = 0xffff_ffff;
    // SAFETY: the call takes no pointer, and changes only how the next program is laid out.
    unsafe { libc::personality((libc::personality(QUERY).max(0) | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong) };
}
