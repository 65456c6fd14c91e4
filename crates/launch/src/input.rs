//! Brings standard input to the rank that reads it, where that rank cannot simply inherit it.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};

use crate::channel::unblock;

/// How much input is on its way to another host at a time.
const PORTION: usize = 32 * 1024;

/// One host's part in that.
#[derive(Default)]
pub struct Input {
    /// The rank's standard input.
    pub for_rank: Option<OwnedFd>,
    /// Where a thread copies the launcher's own input, which it shares with others and so may not unblock.
    copy_to: Option<OwnedFd>,
    /// What is to go to another host.
    outgoing: Option<OwnedFd>,
    /// Whether that host has yet to take the last portion.
    pub is_awaited: bool,
    /// The way to the rank for what comes from the launcher.
    incoming: Option<OwnedFd>,
    unwritten: Vec<u8>,
}

impl Input {
    /// `is_here` says whether the rank that reads runs on this host, and is `None` if no rank reads.
    pub fn new(is_agent: bool, is_here: Option<bool>) -> io::Result<Input> {
        let pipe = || pipe_with(PipeFlags::CLOEXEC);
        Ok(match (is_agent, is_here) {
            // A rank is outside the terminal's foreground process group, so it may not read the terminal itself.
            (false, Some(true)) if rustix::termios::isatty(rustix::stdio::stdin()) => {
                let (reader, writer) = pipe()?;
                Input { for_rank: Some(reader), copy_to: Some(writer), ..Input::default() }
            }
            (false, Some(false)) => {
                let (reader, writer) = pipe()?;
                unblock(&reader)?;
                Input { outgoing: Some(reader), copy_to: Some(writer), ..Input::default() }
            }
            (true, Some(true)) => {
                let (reader, writer) = pipe()?;
                unblock(&writer)?;
                Input { for_rank: Some(reader), incoming: Some(writer), ..Input::default() }
            }
            _ => Input::default(),
        })
    }

    /// Starts reading the launcher's input. Call it once all ranks have started.
    pub fn start(&mut self) -> io::Result<()> {
        let Some(writer) = self.copy_to.take() else { return Ok(()) };
        let copy = move || {
            let (mut writer, mut bytes) = (File::from(writer), [0; PORTION]);
            loop {
                match rustix::io::read(rustix::stdio::stdin(), &mut bytes) {
                    Ok(length @ 1..) if writer.write_all(&bytes[..length]).is_ok() => {}
                    // The job is in the background, and nothing tells it when that ends.
                    Err(Errno::IO | Errno::AGAIN | Errno::INTR) => std::thread::sleep(Duration::from_millis(100)),
                    _ => return,
                }
            }
        };
        std::thread::Builder::new().spawn(copy).map(drop)
    }

    /// Adds what [`Input::take_portion`] and [`Input::deliver`] wait for.
    pub fn interests<'a>(&'a self, list: &mut Vec<PollFd<'a>>) {
        list.extend(self.outgoing.iter().filter(|_| !self.is_awaited).map(|fd| PollFd::new(fd, PollFlags::IN)));
        list.extend(
            self.incoming.iter().filter(|_| !self.unwritten.is_empty()).map(|fd| PollFd::new(fd, PollFlags::OUT)),
        );
    }

    /// The next portion for the other host, if it has room. An empty one is the last.
    pub fn take_portion(&mut self) -> Option<Vec<u8>> {
        let reader = self.outgoing.as_ref().filter(|_| !self.is_awaited)?;
        let mut portion = Vec::with_capacity(PORTION);
        if rustix::io::read(reader, rustix::buffer::spare_capacity(&mut portion)).ok()? == 0 {
            self.outgoing = None;
        }
        self.is_awaited = true;
        Some(portion)
    }

    /// Takes a portion from the launcher.
    pub fn accept(&mut self, portion: Vec<u8>) {
        if portion.is_empty() {
            self.incoming = None;
        }
        self.unwritten = portion;
    }

    /// Writes what the rank takes now, and says whether that has finished a portion.
    pub fn deliver(&mut self) -> bool {
        let Some(writer) = self.incoming.as_ref().filter(|_| !self.unwritten.is_empty()) else { return false };
        match rustix::io::write(writer, &self.unwritten) {
            Ok(written) => drop(self.unwritten.drain(..written)),
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(_) => self.incoming = None,
        }
        self.unwritten.is_empty()
    }
}
