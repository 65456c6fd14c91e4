//! Ports, and the lines over which the leaders of two groups introduce them.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use striate_shm::local::{self, Listener};

use crate::mutex::hold;
use crate::{Error, ErrorKind, Result, wait};

/// Opens every line. It changes with what is said on one.
const GREETING: [u8; 8] = *b"striate1";
const PREFIX: &str = "striate-port-";
/// No group's description is longer.
const MOST_WORDS: u64 = 1 << 24;

/// Where a group of this user's processes, in this network namespace, can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port(pub(super) u64);

/// Asked now and then during a wait, which its error ends.
pub(super) type Hope<'a> = &'a dyn Fn() -> Result;

fn open_ports() -> MutexGuard<'static, BTreeMap<Port, Arc<Listener>>> {
    static OPEN: Mutex<BTreeMap<Port, Arc<Listener>>> = Mutex::new(BTreeMap::new());
    hold(&OPEN)
}

fn refusal(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Port, why)
}

fn broken(cause: io::Error) -> Error {
    refusal(format_args!("the connection to the other job broke: {cause}"))
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{:016x}", self.0)
    }
}

impl std::str::FromStr for Port {
    type Err = Error;

    /// Names travel through files and terminals, so spaces around one are ignored.
    fn from_str(name: &str) -> Result<Self> {
        let digits = name.trim_start_matches('\u{feff}').trim().strip_prefix(PREFIX);
        let number = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
        number.map(Self).ok_or_else(|| refusal(format_args!("{name:.64?} is not the name of a Striate port")))
    }
}

impl Port {
    /// Opens a new port.
    pub fn open() -> Result<Self> {
        let port = Self(striate_shm::random()?);
        open_ports().insert(port, Arc::new(Listener::bind(&port.to_string())?.never_wait()?));
        Ok(port)
    }

    /// Closes a port that this process opened. Those that wait to connect to it fail.
    pub fn close(self) -> Result {
        open_ports().remove(&self).map(drop).ok_or_else(|| self.not_open())
    }

    fn not_open(self) -> Error {
        refusal(format_args!("this process has no port {self} open"))
    }

    /// Waits for a caller that has not given up.
    pub(super) fn answer(self, hope: Hope) -> Result<Line> {
        let listener = open_ports().get(&self).cloned().ok_or_else(|| self.not_open())?;
        let hope = &|| if open_ports().contains_key(&self) { hope() } else { Err(self.not_open()) };
        let greets = |stream: &UnixStream| {
            local::send(stream, &GREETING).is_ok() && read(stream.as_fd(), hope).ok() == Some(GREETING)
        };
        loop {
            wait::for_socket(listener.as_fd(), hope)?;
            match listener.accept() {
                Ok(Some(stream)) if greets(&stream) => return Ok(Line { stream, speaks_first: false }),
                Err(cause) if cause.kind() != io::ErrorKind::WouldBlock => return Err(broken(cause)),
                _ => {}
            }
        }
    }

    /// Waits until the port's owner answers.
    pub(super) fn dial(self, hope: Hope) -> Result<Line> {
        let closed = |cause: &dyn fmt::Display| refusal(format_args!("no port {self} is open on this host: {cause}"));
        let stream = local::call(&self.to_string()).map_err(|cause| closed(&cause))?;
        wait::for_socket(stream.as_fd(), hope)?;
        if read(stream.as_fd(), hope).map_err(|cause| closed(&cause))? != GREETING {
            return Err(refusal("the port belongs to another release of Striate"));
        }
        local::send(&stream, &GREETING).map_err(broken)?;
        Ok(Line { stream, speaks_first: true })
    }

    /// Tells the other end of any socket of this port, and gives the one that it tells of.
    pub(super) fn trade(self, socket: BorrowedFd) -> Result<Self> {
        local::send(socket, &self.0.to_le_bytes()).map_err(broken)?;
        Ok(Self(u64::from_le_bytes(read(socket, &|| Ok(()))?)))
    }
}

fn fill(socket: BorrowedFd, mut bytes: &mut [u8], hope: Hope) -> Result {
    while !bytes.is_empty() {
        wait::for_socket(socket, hope)?;
        let len = local::receive(socket, bytes).map_err(broken)?;
        bytes = &mut bytes[len..];
    }
    Ok(())
}

fn read(socket: BorrowedFd, hope: Hope) -> Result<[u8; 8]> {
    let mut word = [0; 8];
    fill(socket, &mut word, hope).map(|()| word)
}

/// A connection between two leaders.
pub(super) struct Line {
    stream: UnixStream,
    /// The ends take turns, so that long lists never wait for each other.
    speaks_first: bool,
}

impl Line {
    pub fn swap(&self, words: &[u64]) -> Result<Vec<u64>> {
        if self.speaks_first {
            self.say(words).and_then(|()| self.hear())
        } else {
            self.hear().and_then(|theirs| self.say(words).map(|()| theirs))
        }
    }

    fn say(&self, words: &[u64]) -> Result {
        let bytes = [words.len() as u64].iter().chain(words).flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        local::send(&self.stream, &bytes).map_err(broken)
    }

    fn hear(&self) -> Result<Vec<u64>> {
        let (socket, hope) = (self.stream.as_fd(), &|| Ok(()));
        let len = Some(u64::from_le_bytes(read(socket, hope)?)).filter(|&len| len <= MOST_WORDS);
        let mut words = vec![[0; 8]; len.ok_or_else(|| refusal("the other job sent nonsense"))? as usize];
        fill(socket, words.as_flattened_mut(), hope)?;
        Ok(words.into_iter().map(u64::from_le_bytes).collect())
    }
}
