//! Carries messages between a launcher and an agent, over the standard input and output of a remote shell.
//!
//! Each side first writes a line `striate-ROLE SECRET VERSION`, whose form no release may change. Every later line is
//! the secret, a sign for the direction, a part of a message in base64, and a full stop if that part is the last. All
//! else is noise: banners, the output of login scripts, echoes. A line is short enough for a pipe to keep it in one
//! piece, so noise may come at any time.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustix::event::{PollFd, PollFlags};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::io::Errno;
use rustix::pipe::PIPE_BUF;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The release, and a number that grows whenever a message changes between releases.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");
/// How many ticks make up the time for which a host may be silent.
pub const TICKS: u32 = 15;
/// The bytes of a message in one line.
const PART: usize = 3000;
/// How much of the latest noise is kept, to explain a failure.
const NOISE_KEPT: usize = 1024;

/// Which end of a channel this is.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Launcher,
    Agent,
}

impl Role {
    fn other(self) -> Role {
        if self == Role::Agent { Role::Launcher } else { Role::Agent }
    }

    fn greeting(self) -> &'static str {
        if self == Role::Agent { "striate-agent " } else { "striate-launcher " }
    }

    fn mark(self, secret: &str) -> String {
        format!("{secret}{}", if self == Role::Agent { '<' } else { '>' })
    }
}

/// Why a channel is of no more use.
#[derive(Debug, PartialEq)]
pub enum Fault {
    /// The other end has this version.
    Version(String),
    Garbled,
}

/// One end of a connection. It never blocks.
pub struct Channel {
    role: Role,
    /// An agent learns it from the greeting.
    secret: String,
    reader: Option<OwnedFd>,
    writer: Option<OwnedFd>,
    /// Nothing but the greeting is sent before the other end has answered.
    is_greeted: bool,
    unsent: VecDeque<Vec<u8>>,
    line: Vec<u8>,
    message: Vec<u8>,
    noise: Vec<u8>,
    silent_ticks: u32,
}

/// A secret for one job.
pub fn fresh_secret() -> io::Result<String> {
    let mut bytes = [0; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(format!("{:032x}", u128::from_ne_bytes(bytes)))
}

/// Makes reads and writes return at once.
pub fn unblock(fd: &OwnedFd) -> io::Result<()> {
    Ok(fcntl_setfl(fd, fcntl_getfl(fd)? | OFlags::NONBLOCK)?)
}

impl Channel {
    /// The end that starts an agent.
    pub fn to_agent(reader: OwnedFd, writer: OwnedFd, secret: &str) -> io::Result<Channel> {
        let channel = Channel::new(Role::Launcher, reader, writer, secret)?;
        channel.greet();
        Ok(channel)
    }

    /// The agent's end.
    pub fn to_launcher(reader: OwnedFd, writer: OwnedFd) -> io::Result<Channel> {
        Channel::new(Role::Agent, reader, writer, "")
    }

    fn new(role: Role, reader: OwnedFd, writer: OwnedFd, secret: &str) -> io::Result<Channel> {
        unblock(&reader).and_then(|()| unblock(&writer))?;
        Ok(Channel {
            role,
            secret: secret.into(),
            reader: Some(reader),
            writer: Some(writer),
            is_greeted: false,
            unsent: VecDeque::new(),
            line: Vec::new(),
            message: Vec::new(),
            noise: Vec::new(),
            silent_ticks: 0,
        })
    }

    fn greet(&self) {
        let line = format!("{}{} {VERSION}\n", self.role.greeting(), self.secret);
        let Some(writer) = &self.writer else { return };
        // Only noise can have filled the pipe, and the launcher reads that.
        while rustix::io::write(writer, line.as_bytes()) == Err(Errno::AGAIN) {
            let _ = rustix::event::poll(&mut [PollFd::new(writer, PollFlags::OUT)], None);
        }
    }

    pub fn secret(&self) -> &str {
        &self.secret
    }

    /// Whether the other end has shown the secret and the right version.
    pub fn is_greeted(&self) -> bool {
        self.is_greeted
    }

    /// Whether more may arrive.
    pub fn is_open(&self) -> bool {
        self.reader.is_some()
    }

    pub fn is_flushed(&self) -> bool {
        self.unsent.is_empty()
    }

    /// The end of what has arrived without the secret.
    pub fn noise(&self) -> Vec<u8> {
        [&self.noise[..], if self.is_greeted { &[] } else { &self.line }].concat()
    }

    /// Stops sending, so that the other end reads the end of its input.
    pub fn hang_up(&mut self) {
        (self.writer, self.unsent) = (None, VecDeque::new());
    }

    /// Queues a message for [`Channel::flush`].
    pub fn send(&mut self, message: &impl Serialize) {
        let bytes = postcard::to_stdvec(message).expect("a vector takes any length");
        let mut parts = bytes.chunks(PART).peekable();
        while let Some(part) = parts.next() {
            self.queue(part, if parts.peek().is_some() { "\n" } else { ".\n" });
        }
    }

    fn queue(&mut self, part: &[u8], end: &str) {
        if self.writer.is_some() {
            let mut line = self.role.mark(&self.secret);
            BASE64_STANDARD.encode_string(part, &mut line);
            self.unsent.push_back((line + end).into());
        }
    }

    /// Sends a sign of life, and says whether the other end has been silent for too long.
    ///
    /// Counting ticks rather than time keeps a job alive that was suspended as a whole.
    pub fn tick(&mut self) -> bool {
        if self.unsent.is_empty() {
            self.queue(&[], "\n");
        }
        self.silent_ticks = self.silent_ticks.saturating_add(1);
        self.silent_ticks > TICKS
    }

    /// Adds what [`Channel::receive`] and [`Channel::flush`] wait for.
    pub fn interests<'a>(&'a self, list: &mut Vec<PollFd<'a>>) {
        list.extend(self.reader.iter().map(|reader| PollFd::new(reader, PollFlags::IN)));
        let writer = self.writer.iter().filter(|_| self.is_greeted && !self.unsent.is_empty());
        list.extend(writer.map(|writer| PollFd::new(writer, PollFlags::OUT)));
    }

    /// Writes as much as the other end takes now.
    pub fn flush(&mut self) {
        while let (true, Some(writer), Some(line)) = (self.is_greeted, &self.writer, self.unsent.front_mut()) {
            match rustix::io::write(writer, line) {
                Ok(written) if written == line.len() => drop(self.unsent.pop_front()),
                Ok(written) => drop(line.drain(..written)),
                Err(Errno::AGAIN | Errno::INTR) => return,
                // The reader will see the end too.
                Err(_) => self.hang_up(),
            }
        }
    }

    /// The messages that have arrived. It reads at least all that a pipe holds, but does not follow a flood.
    pub fn receive<Message: DeserializeOwned>(&mut self) -> Result<Vec<Message>, Fault> {
        let (mut messages, mut bytes) = (Vec::new(), Vec::with_capacity(64 * 1024));
        for _ in 0..16 {
            let Some(reader) = &self.reader else { break };
            bytes.clear();
            match rustix::io::read(reader, rustix::buffer::spare_capacity(&mut bytes)) {
                Ok(1..) => self.take_bytes(&bytes, &mut messages)?,
                Err(Errno::AGAIN | Errno::INTR) => break,
                _ => self.reader = None,
            }
        }
        Ok(messages)
    }

    fn take_bytes<M: DeserializeOwned>(&mut self, bytes: &[u8], messages: &mut Vec<M>) -> Result<(), Fault> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            keep_last(&mut self.line, PIPE_BUF);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.line);
                messages.extend(self.take_line(&String::from_utf8_lossy(&line))?);
            }
        }
        Ok(())
    }

    fn take_line<M: DeserializeOwned>(&mut self, line: &str) -> Result<Option<M>, Fault> {
        let other = self.role.other();
        if !self.is_greeted {
            let greeting = line.rsplit_once(other.greeting()).and_then(|(_, rest)| rest.trim_end().split_once(' '));
            if let Some((secret, version)) =
                greeting.filter(|(shown, _)| self.role == Role::Agent || *shown == self.secret)
            {
                if self.role == Role::Agent {
                    self.secret = secret.into();
                    self.greet();
                }
                (self.is_greeted, self.silent_ticks) = (version == VERSION, 0);
                return if self.is_greeted { Ok(None) } else { Err(Fault::Version(version.into())) };
            }
        } else if let Some((_, part)) = line.trim_end().split_once(&other.mark(&self.secret)) {
            self.silent_ticks = 0;
            BASE64_STANDARD.decode_vec(part.trim_end_matches('.'), &mut self.message).map_err(|_| Fault::Garbled)?;
            let whole = part.ends_with('.').then(|| std::mem::take(&mut self.message));
            return whole.map(|bytes| postcard::from_bytes(&bytes).map_err(|_| Fault::Garbled)).transpose();
        }
        // An echo would put the secret into an error message.
        if !line.contains(&self.secret) {
            self.noise.extend_from_slice(line.as_bytes());
            keep_last(&mut self.noise, NOISE_KEPT);
        }
        Ok(None)
    }
}

/// Drops all but the last `length` bytes.
pub fn keep_last(bytes: &mut Vec<u8>, length: usize) {
    bytes.drain(..bytes.len().saturating_sub(length));
}

#[cfg(test)]
mod tests {
    use rustix::pipe::{PipeFlags, pipe_with};

    use super::*;

    /// Both ends, and a stranger's way into each direction.
    fn pair() -> (Channel, Channel, [OwnedFd; 2]) {
        let (down, up) = (pipe_with(PipeFlags::CLOEXEC).unwrap(), pipe_with(PipeFlags::CLOEXEC).unwrap());
        let strangers = [down.1.try_clone().unwrap(), up.1.try_clone().unwrap()];
        (Channel::to_agent(up.0, down.1, "5ec2e7").unwrap(), Channel::to_launcher(down.0, up.1).unwrap(), strangers)
    }

    fn say(stranger: &OwnedFd, text: &[u8]) {
        assert_eq!(rustix::io::write(stranger, text), Ok(text.len()));
    }

    #[test]
    fn messages_of_any_length_pass_among_noise() {
        let (mut launcher, mut agent, strangers) = pair();
        let noises: [&[u8]; 5] = [b"Welcome!\r\n", b"no end \xff", b"other>AQ==.\n", b"other<AQ==.\n", &[b'x'; 9000]];
        for (length, noise) in (PART - 20..PART + 5).chain([0, 10_000]).zip(noises.into_iter().cycle()) {
            let message: Vec<u8> = (0..length).map(|at| at as u8).collect();
            strangers.iter().for_each(|stranger| say(stranger, noise));
            launcher.send(&message);
            launcher.flush();
            let mut arrived = agent.receive::<Vec<u8>>().unwrap();
            agent.send(&message);
            agent.flush();
            arrived.extend(launcher.receive::<Vec<u8>>().unwrap());
            launcher.flush();
            arrived.extend(agent.receive::<Vec<u8>>().unwrap());
            assert_eq!(arrived, [message.clone(), message]);
        }
    }

    #[test]
    fn nothing_is_sent_to_whoever_lacks_the_secret_or_the_version() {
        let (mut launcher, agent, [_, up]) = pair();
        say(&up, format!("striate-agent guess {VERSION}\nstriate-launcher 5ec2e7 {VERSION}\n").as_bytes());
        launcher.send(&"the environment");
        assert_eq!(launcher.receive::<u8>(), Ok(Vec::new()));
        launcher.flush();
        assert!(!launcher.is_flushed() && !String::from_utf8_lossy(&launcher.noise()).contains("5ec2e7"));
        say(&up, b"striate-agent 5ec2e7 9.9/9\n");
        assert_eq!(launcher.receive::<u8>(), Err(Fault::Version("9.9/9".into())));
        drop(agent);
    }

    #[test]
    fn noise_is_no_sign_of_life() {
        let (mut launcher, mut agent, [_, up]) = pair();
        agent.receive::<u8>().unwrap();
        let mut is_lost_after = |act: &mut dyn FnMut()| {
            act();
            launcher.receive::<u8>().unwrap();
            launcher.tick()
        };
        assert!(!(0..2 * TICKS).any(|_| is_lost_after(&mut || {
            agent.tick();
            agent.flush();
        })));
        assert!((0..TICKS).any(|_| is_lost_after(&mut || say(&up, b"still here\n"))));
    }
}
