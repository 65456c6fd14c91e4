//! Relays what ranks print, in whole lines, without ever blocking the launcher.

use std::io;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes, Winsize};

use crate::events::Events;
use crate::sink::{Screens, Sinks, Source};

/// A line that is longer is passed on in parts, to bound the launcher's memory.
const LONGEST_LINE: usize = 16 << 20;
/// How long an unfinished line, such as a prompt, waits for its end before a terminal shows it.
const PROMPT_DELAY: Duration = Duration::from_millis(100);

/// One output of one rank.
struct Stream {
    reader: Option<OwnedFd>,
    source: Source,
    unfinished: Vec<u8>,
}

/// The streams of this host's ranks, and where they go.
pub struct Output {
    pub sinks: Sinks,
    screens: Screens,
    /// Whether the job has only one rank.
    is_lone: bool,
    streams: Vec<Stream>,
    open_streams: usize,
    readable: Events,
    /// When to show unfinished lines.
    prompts_due: Option<Instant>,
    buffer: Vec<u8>,
}

impl Output {
    /// `size` counts the ranks of all hosts.
    pub fn new(sinks: Sinks, screens: Screens, size: u32) -> io::Result<Output> {
        Ok(Output {
            sinks,
            screens,
            is_lone: size == 1,
            streams: Vec::new(),
            open_streams: 0,
            readable: Events::new()?,
            prompts_due: None,
            buffer: Vec::with_capacity(64 * 1024),
        })
    }

    /// Makes a rank's standard output and standard error.
    pub fn connect(&mut self, rank: u32) -> io::Result<[OwnedFd; 2]> {
        let stdout = self.add_stream(Source { rank: Some(rank), is_error: false })?;
        // Both are written a line at a time to a terminal, so one stream keeps their order and mixes nothing.
        let stderr = match self.screens.merged && termios::isatty(&stdout) {
            true => stdout.try_clone()?,
            false => self.add_stream(Source { rank: Some(rank), is_error: true })?,
        };
        Ok([stdout, stderr])
    }

    fn terminal(&self, source: Source) -> Option<[u16; 2]> {
        self.screens.terminals[usize::from(source.is_error)]
    }

    fn add_stream(&mut self, source: Source) -> io::Result<OwnedFd> {
        let (reader, writer) = match self.terminal(source).and_then(|size| pseudo_terminal(size).ok()) {
            Some(ends) => ends,
            None => pipe_with(PipeFlags::CLOEXEC)?,
        };
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        self.readable.add(&reader, self.streams.len() as u64)?;
        self.streams.push(Stream { reader: Some(reader), source, unfinished: Vec::new() });
        self.open_streams += 1;
        Ok(writer)
    }

    /// Adds what [`Output::relay`] waits for.
    pub fn interests<'a>(&'a self, list: &mut Vec<PollFd<'a>>) {
        if !self.sinks.is_congested() {
            list.push(PollFd::new(&self.readable, PollFlags::IN));
        }
        self.sinks.interests(list);
    }

    /// When [`Output::relay`] has work even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.prompts_due
    }

    /// Whether some process can still print.
    pub fn has_writers(&self) -> bool {
        self.open_streams > 0
    }

    /// Reads the streams that are ready, and writes what the sinks will take. Each sink fails at most once.
    pub fn relay(&mut self) -> io::Result<()> {
        if !self.sinks.is_congested() && self.has_writers() {
            for id in self.readable.ready() {
                self.read(id as usize);
            }
        }
        if self.prompts_due.take_if(|due| *due <= Instant::now()).is_some() {
            for id in 0..self.streams.len() {
                if self.shows_prompts(id) {
                    self.emit_unfinished(id);
                }
            }
        }
        self.sinks.write()
    }

    /// Takes what the streams hold now, and closes them.
    pub fn close(&mut self) {
        for id in 0..self.streams.len() {
            // More than the largest pipe holds: a process that has escaped the job might print for ever.
            let mut allowance = 2usize << 20;
            while let length @ 1.. = self.read(id)
                && allowance > length
            {
                allowance -= length;
            }
            self.close_stream(id);
        }
    }

    /// Queues a line of the launcher's own for standard error.
    pub fn say(&mut self, message: impl std::fmt::Display) {
        self.sinks.append(Source { rank: None, is_error: true }, format!("striate: {message}\n").as_bytes());
    }

    /// Reads once from a stream, and gives the number of bytes.
    fn read(&mut self, id: usize) -> usize {
        let stream = &mut self.streams[id];
        let Some(reader) = &stream.reader else { return 0 };
        self.buffer.clear();
        match rustix::io::read(reader, rustix::buffer::spare_capacity(&mut self.buffer)) {
            Err(Errno::AGAIN | Errno::INTR) => return 0,
            // A pseudo-terminal reports its end as an error.
            Ok(0) | Err(_) => {
                self.close_stream(id);
                return 0;
            }
            Ok(_) => {}
        }
        let whole = self.buffer.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let (lines, rest) = self.buffer.split_at(whole);
        if !lines.is_empty() {
            self.sinks.append(stream.source, &std::mem::take(&mut stream.unfinished));
            self.sinks.append(stream.source, lines);
        }
        stream.unfinished.extend_from_slice(rest);
        if stream.unfinished.len() > LONGEST_LINE {
            self.emit_unfinished(id);
        } else if !rest.is_empty() && self.shows_prompts(id) {
            self.prompts_due.get_or_insert_with(|| Instant::now() + PROMPT_DELAY);
        }
        self.buffer.len()
    }

    /// Whether someone may be waiting for an unfinished line, or nothing could be mixed into it.
    fn shows_prompts(&self, id: usize) -> bool {
        self.terminal(self.streams[id].source).is_some() || (self.is_lone && !self.screens.merged)
    }

    fn emit_unfinished(&mut self, id: usize) {
        let stream = &mut self.streams[id];
        self.sinks.append(stream.source, &std::mem::take(&mut stream.unfinished));
    }

    fn close_stream(&mut self, id: usize) {
        if self.streams[id].reader.take().is_some() {
            self.open_streams -= 1;
            self.emit_unfinished(id);
        }
    }
}

/// The reading and the writing end of a terminal that passes bytes unchanged. C's stdio flushes each line to one.
fn pseudo_terminal([ws_row, ws_col]: [u16; 2]) -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&writer, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 })?;
    Ok((reader, writer))
}
