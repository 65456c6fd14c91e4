//! Relays what ranks print, in whole lines, without ever blocking the launcher.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{FileType, OFlags, Stat, fstat};
use rustix::io::Errno;
use rustix::pipe::{PIPE_BUF, PipeFlags, pipe_with};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes};

use crate::events::{Events, is_ready};

/// A line that is longer is passed on in parts, to bound the launcher's memory.
const LONGEST_LINE: usize = 16 << 20;
/// With this much unwritten, ranks are not read, and so come to wait for whoever reads the job's output.
const MOST_QUEUED: usize = 1 << 20;
/// How long an unfinished line, such as a prompt, waits for its end before a terminal shows it.
const PROMPT_DELAY: Duration = Duration::from_millis(100);

/// One of the launcher's own outputs, or both if they are the same file.
struct Sink {
    fd: BorrowedFd<'static>,
    is_terminal: bool,
    /// Whether a write never waits for a reader.
    is_file: bool,
    queue: VecDeque<u8>,
    /// The stream whose line the queued or written bytes leave unfinished.
    open_line: Option<usize>,
    broken: bool,
}

/// One output of one rank.
struct Stream {
    reader: Option<OwnedFd>,
    sink: usize,
    label: String,
    unfinished: Vec<u8>,
}

/// All ranks' streams, and where they go.
pub struct Output {
    /// Standard output first, and standard error last.
    sinks: Vec<Sink>,
    streams: Vec<Stream>,
    open_streams: usize,
    readable: Events,
    label: bool,
    /// When to show unfinished lines.
    prompts_due: Option<Instant>,
    buffer: Vec<u8>,
}

impl Output {
    pub fn new(label: bool) -> io::Result<Output> {
        let sink = |fd, status: &Stat| Sink {
            fd,
            is_terminal: termios::isatty(fd),
            is_file: FileType::from_raw_mode(status.st_mode).is_file(),
            queue: VecDeque::new(),
            open_line: None,
            broken: false,
        };
        let (stdout, stderr) = (rustix::stdio::stdout(), rustix::stdio::stderr());
        let (out, err) = (fstat(stdout)?, fstat(stderr)?);
        let mut sinks = vec![sink(stdout, &out)];
        if (out.st_dev, out.st_ino) != (err.st_dev, err.st_ino) {
            sinks.push(sink(stderr, &err));
        }
        Ok(Output {
            sinks,
            streams: Vec::new(),
            open_streams: 0,
            readable: Events::new()?,
            label,
            prompts_due: None,
            buffer: Vec::with_capacity(64 * 1024),
        })
    }

    /// Makes a rank's standard output and standard error.
    pub fn connect(&mut self, rank: u32) -> io::Result<[OwnedFd; 2]> {
        let stdout = self.add_stream(rank, 0)?;
        let stderr = match &self.sinks[..] {
            // Both are written a line at a time there, so one stream keeps their order and mixes nothing.
            [_] if termios::isatty(&stdout) => stdout.try_clone()?,
            sinks => self.add_stream(rank, sinks.len() - 1)?,
        };
        Ok([stdout, stderr])
    }

    fn add_stream(&mut self, rank: u32, sink: usize) -> io::Result<OwnedFd> {
        let terminal = Some(&self.sinks[sink]).filter(|sink| sink.is_terminal);
        let (reader, writer) = match terminal.and_then(|sink| pseudo_terminal(sink.fd).ok()) {
            Some(ends) => ends,
            None => pipe_with(PipeFlags::CLOEXEC)?,
        };
        rustix::fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
        self.readable.add(&reader, self.streams.len() as u64)?;
        let label = if self.label { format!("[{rank}] ") } else { String::new() };
        self.streams.push(Stream { reader: Some(reader), sink, label, unfinished: Vec::new() });
        self.open_streams += 1;
        Ok(writer)
    }

    /// Adds what [`Output::relay`] waits for.
    pub fn interests<'a>(&'a self, list: &mut Vec<PollFd<'a>>) {
        if !self.is_congested() {
            list.push(PollFd::new(&self.readable, PollFlags::IN));
        }
        let waiting = self.sinks.iter().filter(|sink| !sink.queue.is_empty());
        list.extend(waiting.map(|sink| PollFd::new(&sink.fd, PollFlags::OUT)));
    }

    /// When [`Output::relay`] has work even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.prompts_due
    }

    fn is_congested(&self) -> bool {
        self.sinks.iter().any(|sink| sink.queue.len() > MOST_QUEUED)
    }

    /// Whether some process can still print.
    pub fn has_writers(&self) -> bool {
        self.open_streams > 0
    }

    /// Whether everything that was read has been written.
    pub fn is_written(&self) -> bool {
        self.sinks.iter().all(|sink| sink.queue.is_empty())
    }

    /// Reads the streams that are ready, and writes what the sinks will take. Each sink fails at most once.
    pub fn relay(&mut self) -> io::Result<()> {
        if !self.is_congested() && self.has_writers() {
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
        self.sinks.iter_mut().try_for_each(Sink::write)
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
        let last = self.sinks.len() - 1;
        self.sinks[last].append(usize::MAX, "", format!("striate: {message}\n").as_bytes());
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
            let sink = &mut self.sinks[stream.sink];
            sink.append(id, &stream.label, &std::mem::take(&mut stream.unfinished));
            sink.append(id, &stream.label, lines);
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
        self.sinks[self.streams[id].sink].is_terminal || self.streams.len() == self.sinks.len()
    }

    fn emit_unfinished(&mut self, id: usize) {
        let stream = &mut self.streams[id];
        self.sinks[stream.sink].append(id, &stream.label, &std::mem::take(&mut stream.unfinished));
    }

    fn close_stream(&mut self, id: usize) {
        if self.streams[id].reader.take().is_some() {
            self.open_streams -= 1;
            self.emit_unfinished(id);
        }
    }
}

impl Sink {
    /// Queues bytes of one stream. If another's line is unfinished, that is ended first.
    fn append(&mut self, stream: usize, label: &str, bytes: &[u8]) {
        if self.broken || bytes.is_empty() {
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

/// The reading and the writing end of a terminal that passes bytes unchanged. C's stdio flushes each line to one.
fn pseudo_terminal(like: BorrowedFd<'_>) -> rustix::io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer = pty::ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = termios::tcgetattr(&writer)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&writer, OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(like)?)?;
    Ok((reader, writer))
}
