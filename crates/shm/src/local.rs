//! Sockets between one user's processes on a host. They have names but no files, so nothing is left behind.

use std::io;
use std::os::fd::AsFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::net::{SendFlags, Shutdown};
use rustix::process::geteuid;

use crate::{Result, failed, shield_standard_streams, spawn_deaf};

/// How long a [`Desk`] waits for a caller that has stalled.
const PATIENCE: Duration = Duration::from_secs(10);

fn address(name: &str) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(format!("striate-{}-{name}", geteuid().as_raw()))
}

/// Any user can reach an abstract address, or take it first.
fn is_same_user(stream: &UnixStream) -> bool {
    socket_peercred(stream).is_ok_and(|peer| peer.uid == geteuid())
}

/// A socket that listens under a name.
pub struct Listener(UnixListener);

impl Listener {
    /// Starts to listen. The name, of up to 80 bytes, must be free.
    pub fn bind(name: &str) -> Result<Self> {
        shield_standard_streams();
        address(name).and_then(|at| UnixListener::bind_addr(&at)).map(Self).map_err(failed("open a local socket"))
    }

    /// Waits for the next caller, and gives `None` if it is another user's.
    pub fn accept(&self) -> io::Result<Option<UnixStream>> {
        Ok(Some(self.0.accept()?.0).filter(is_same_user))
    }

    /// Makes [`accept`](Self::accept) fail with `WouldBlock` in place of waiting.
    pub fn never_wait(self) -> Result<Self> {
        self.0.set_nonblocking(true).map(|()| self).map_err(failed("set up a local socket"))
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Calls the [`Listener`] with this name.
pub fn call(name: &str) -> io::Result<UnixStream> {
    shield_standard_streams();
    // A listener with a long queue makes this wait, and a signal can end the wait.
    let stream = loop {
        match UnixStream::connect_addr(&address(name)?) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            outcome => break outcome?,
        }
    };
    if is_same_user(&stream) { Ok(stream) } else { Err(io::Error::other("it runs as another user")) }
}

/// Whether there is something to read, or an end, within the time.
pub fn is_readable(socket: impl AsFd, within: Duration) -> bool {
    let within = Timespec::try_from(within).ok();
    poll(&mut [PollFd::new(&socket, PollFlags::IN)], within.as_ref()).is_ok_and(|ready| ready > 0)
}

/// Writes all the bytes to any connected socket. A closed one gives an error, and no `SIGPIPE`.
pub fn send(socket: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        bytes = &bytes[rustix::io::retry_on_intr(|| rustix::net::send(&socket, bytes, SendFlags::NOSIGNAL))?..];
    }
    Ok(())
}

/// Reads what has arrived on any connected socket. Its end is an error.
pub fn receive(socket: impl AsFd, into: &mut [u8]) -> io::Result<usize> {
    match rustix::io::retry_on_intr(|| rustix::io::read(&socket, &mut *into))? {
        0 => Err(io::Error::other("the other side hung up")),
        len => Ok(len),
    }
}

/// A thread that answers each caller of a name, until this is dropped.
pub struct Desk {
    listener: Arc<Listener>,
    thread: Option<JoinHandle<()>>,
}

impl Desk {
    /// Starts to answer. A caller whose answer fails sees its socket close.
    pub fn open(name: &str, answer: impl Fn(UnixStream) -> io::Result<()> + Send + 'static) -> Result<Self> {
        let listener = Arc::new(Listener::bind(name)?);
        let shared = listener.clone();
        let thread = spawn_deaf("striate-desk", move || {
            loop {
                match shared.accept() {
                    Ok(Some(caller)) => drop(caller.set_read_timeout(Some(PATIENCE)).and_then(|()| answer(caller))),
                    Ok(None) => {}
                    // That is how a socket that has been shut down answers.
                    Err(error) if error.kind() == io::ErrorKind::InvalidInput => return,
                    // Descriptors have run out, and may come back.
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        })?;
        Ok(Self { listener, thread: Some(thread) })
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        if rustix::net::shutdown(&self.listener.0, Shutdown::Both).is_ok() {
            // The name is free once the thread has let go of the socket too.
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}
