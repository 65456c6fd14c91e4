//! What a launcher tells the ranks of a job that goes on when some of them die.
//!
//! Such a job's ranks put [`JOINED`] before the last fence of their start. Until that fence has ended a death ends the
//! job, and afterwards the launcher sends a line for each. They put [`LEAVING`] before the fence of their end.

use std::fmt;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use crate::wire::{Lines, Message};

/// The key that marks the end of a job's start.
pub const JOINED: &str = "striate-joined";
/// The key that marks a job's end.
pub const LEAVING: &str = "striate-leaving";
/// The word after a [ticket](crate::Ticket) that says so, and holds the address at which spawned jobs report.
pub const WORD: &str = "survive";

/// Some ranks of a job are gone. The job is the reader's, or has a first ancestor in common with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gone {
    /// The job's name.
    pub job: String,
    /// The ranks.
    pub ranks: Range<u32>,
    /// Else they have finalised, but for those that had died.
    pub have_died: bool,
}

impl Gone {
    /// Reads a line, if it is such a one.
    pub fn parse(line: &str) -> Option<Self> {
        let words = Some(Message(line)).filter(|words| words.command() == "gone")?;
        let ranks = words.number("first")?..words.number("end")?;
        Some(Self { job: words.field("job")?.into(), ranks, have_died: words.number("died")? })
    }
}

impl fmt::Display for Gone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { job, ranks: Range { start, end }, have_died } = self;
        writeln!(f, "cmd=gone job={job} first={start} end={end} died={have_died}")
    }
}

/// Something that the launcher says unasked.
#[derive(Debug)]
pub enum Bulletin {
    /// Ranks are gone.
    Gone(Gone),
    /// All living ranks have entered the [last fence](crate::Boot::enter_last_fence).
    FenceEnded,
}

/// The receiving side of the connection to the launcher.
#[derive(Debug)]
pub struct Wireless {
    pub(crate) stream: &'static UnixStream,
    pub(crate) received: Lines,
}

impl Wireless {
    /// The next bulletin, unless the launcher is silent for `limit`.
    pub fn next(&mut self, limit: Duration) -> io::Result<Option<Bulletin>> {
        let mut bytes = [0; 4096];
        loop {
            while let Some(line) = self.received.pop() {
                let has_ended = (Message(&line).command() == "barrier_out").then_some(Bulletin::FenceEnded);
                if let Some(bulletin) = Gone::parse(&line).map(Bulletin::Gone).or(has_ended) {
                    return Ok(Some(bulletin));
                }
            }
            let mut socket = libc::pollfd { fd: self.stream.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: the list has one entry, as it is said to.
            if unsafe { libc::poll(&raw mut socket, 1, limit.as_millis() as i32 + 1) } <= 0 {
                return Ok(None);
            }
            match self.stream.read(&mut bytes)? {
                0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                len => self.received.push(&bytes[..len]),
            }
        }
    }
}
