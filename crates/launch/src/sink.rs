//! Where a job's output goes: the launcher's own outputs, or a queue for an agent to send there.

use std::collections::VecDeque;
use std::io;
use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, fstat};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use rustix::stdio::{stderr, stdout};
use rustix::termios;
use serde::{Deserialize, Serialize};

use crate::events::is_ready;

/// With this much unwritten, ranks are not read, and so come to wait for whoever reads the job's output.
const MOST_QUEUED: usize = 1 << 20;

/// What the launcher's standard output and standard error are.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Screens {
    /// The rows and columns of each that is a terminal.
    pub terminals: [Option<[u16; 2]>; 2],
    /// Whether they are the same file.
    pub merged: bool,
}

impl Screens {
    pub fn of_this_process() -> io::Result<Screens> {
        let size = |fd| termios::tcgetwinsize(fd).ok().map(|size| [size.ws_row, size.ws_col]);
        let (out, err) = (fstat(stdout())?, fstat(stderr())?);
        let merged = (out.st_dev, out.st_ino) == (err.st_dev, err.st_ino);
        Ok(Screens { terminals: [stdout(), stderr()].map(size), merged })
    }
}

/// One output of a rank, or of the launcher itself.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub rank: Option<u32>,
    pub is_error: bool,
}

/// Bytes from one source. They end inside a line only if that is to be shown unfinished.
pub type Piece = (Source, Vec<u8>);

/// The end of the line on this host.
pub enum Sinks {
    /// Standard output first, and standard error last.
    Own {
        sinks: Vec<Sink>,
        label: bool,
    },
    Launcher {
        pieces: Vec<Piece>,
        bytes: usize,
    },
}

impl Sinks {
    pub fn own(screens: Screens, label: bool) -> io::Result<Sinks> {
        let sink = |fd| {
            let is_file = FileType::from_raw_mode(fstat(fd)?.st_mode).is_file();
            Ok(Sink { fd, is_file, queue: VecDeque::new(), open_line: None, broken: false })
        };
        let sinks = [stdout(), stderr()].into_iter().take(if screens.merged { 1 } else { 2 }).map(sink);
        Ok(Sinks::Own { sinks: sinks.collect::<io::Result<_>>()?, label })
    }

    pub fn of_launcher() -> Sinks {
        Sinks::Launcher { pieces: Vec::new(), bytes: 0 }
    }

    pub fn append(&mut self, source: Source, new: &[u8]) {
        match self {
            _ if new.is_empty() => {}
            Sinks::Own { sinks, label } => {
                let label = source.rank.filter(|_| *label).map_or(String::new(), |rank| format!("[{rank}] "));
                let at = if source.is_error { sinks.len() - 1 } else { 0 };
                sinks[at].append(source, &label, new);
            }
            Sinks::Launcher { pieces, bytes } => {
                pieces.push((source, new.into()));
                *bytes += size_of::<Piece>() + new.len();
            }
        }
    }

    /// Takes all that is to be sent to the launcher.
    pub fn take_pieces(&mut self) -> Vec<Piece> {
        let Sinks::Launcher { pieces, bytes } = self else { return Vec::new() };
        *bytes = 0;
        std::mem::take(pieces)
    }

    /// The most bytes that wait in one queue.
    fn backlog(&self) -> usize {
        match self {
            Sinks::Own { sinks, .. } => sinks.iter().map(|sink| sink.queue.len()).max().unwrap_or(0),
            Sinks::Launcher { bytes, .. } => *bytes,
        }
    }

    pub fn is_congested(&self) -> bool {
        self.backlog() > MOST_QUEUED
    }

    /// Whether everything has been passed on.
    pub fn is_empty(&self) -> bool {
        self.backlog() == 0
    }

    /// Adds what [`Sinks::write`] waits for.
    pub fn interests<'a>(&'a self, list: &mut Vec<PollFd<'a>>) {
        if let Sinks::Own { sinks, .. } = self {
            let waiting = sinks.iter().filter(|sink| !sink.queue.is_empty());
            list.extend(waiting.map(|sink| PollFd::new(&sink.fd, PollFlags::OUT)));
        }
    }

    /// Writes what the outputs will take. Each fails at most once.
    pub fn write(&mut self) -> io::Result<()> {
        match self {
            Sinks::Own { sinks, .. } => sinks.iter_mut().try_for_each(Sink::write),
            Sinks::Launcher { .. } => Ok(()),
        }
    }
}

/// One of the launcher's own outputs, or both if they are the same file.
pub struct Sink {
    fd: BorrowedFd<'static>,
    /// Whether a write never waits for a reader.
    is_file: bool,
    queue: VecDeque<u8>,
    /// The stream whose line the queued or written bytes leave unfinished.
    open_line: Option<Source>,
    broken: bool,
}

impl Sink {
    /// Queues bytes of one stream. If another's line is unfinished, that is ended first.
    fn append(&mut self, stream: Source, label: &str, bytes: &[u8]) {
        if self.broken {
            return;
        }
        if self.open_line.take_if(|open| *open != stream).is_some() {
            self.queue.push_back(b'\n');
        }
        if label.is_empty() {
            self.queue.extend(bytes);
        } else {
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                if self.open_line.take().is_none() {
                    self.queue.extend(label.as_bytes());
                }
                self.queue.extend(line);
            }
        }
        self.open_line = (!bytes.ends_with(b"\n")).then_some(stream);
    }

    /// The descriptor is shared with other processes, so it stays blocking. A pipe that polls as writable takes
    /// `PIPE_BUF` bytes at once, and in one piece even if others write to it too.
    fn write(&mut self) -> io::Result<()> {
        while !self.queue.is_empty() {
            let mut bytes = &*self.queue.make_contiguous();
            if !self.is_file {
                if !is_ready(self.fd, PollFlags::OUT) {
                    break;
                }
                if bytes.len() > PIPE_BUF {
                    bytes = &bytes[..bytes[..PIPE_BUF].iter().rposition(|&b| b == b'\n').map_or(PIPE_BUF, |at| at + 1)];
                }
            }
            match rustix::io::write(self.fd, bytes) {
                Ok(written) => drop(self.queue.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => break,
                Err(error) => {
                    (self.broken, self.queue) = (true, VecDeque::new());
                    return Err(error.into());
                }
            }
        }
        Ok(())
    }
}
