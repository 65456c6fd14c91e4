//! The sockets over which ranks speak PMI, and a watch on each process that speaks from behind a wrapper.

use std::collections::BTreeMap;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendFlags};
use rustix::process::{self, Pid, PidfdFlags};
use striate_boot::wire::{Lines, Message};

use crate::events::{Events, is_ready};
use crate::failure::Failure;
use crate::server::{Puts, Server, Stage};

/// Events of a rank carry its number. These two are for new connections.
const LISTENER: u64 = u64::MAX;
const CALLERS: u64 = u64::MAX - 1;

struct Link {
    /// The process that the launcher started.
    leader: Pid,
    socket: Option<OwnedFd>,
    received: Lines,
    /// The process that called `MPI_Init`, if it is another.
    speaker: Option<Speaker>,
    /// How many lines of news it has been sent.
    told: usize,
}

enum Speaker {
    Watched(OwnedFd),
    /// It was gone before its first request was read.
    Ended,
}

impl Speaker {
    fn has_ended(&self) -> bool {
        match self {
            Speaker::Watched(pidfd) => is_ready(pidfd, PollFlags::IN),
            Speaker::Ended => true,
        }
    }
}

/// A job's PMI server, with its connections.
pub struct Links {
    pub server: Server,
    links: BTreeMap<u32, Link>,
    events: Events,
    /// For ranks whose wrapper closed `PMI_FD`.
    listener: Option<UnixListener>,
    /// Connections that have not yet said which rank they are.
    callers: Vec<OwnedFd>,
    /// The lines on ranks that are gone.
    news: Vec<String>,
}

impl Links {
    pub fn new(address: &str, server: Server) -> io::Result<Links> {
        let events = Events::new()?;
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(address)?)?;
        listener.set_nonblocking(true)?;
        events.add(&listener, LISTENER)?;
        Ok(Links {
            server,
            links: BTreeMap::new(),
            events,
            listener: Some(listener),
            callers: Vec::new(),
            news: Vec::new(),
        })
    }

    pub fn add(&mut self, rank: u32, leader: Pid, socket: OwnedFd) -> io::Result<()> {
        self.events.add(&socket, rank.into())?;
        self.links
            .insert(rank, Link { leader, socket: Some(socket), received: Lines::default(), speaker: None, told: 0 });
        Ok(())
    }

    /// The ranks that need [`Links::serve`]. Also takes in new connections.
    pub fn ready(&mut self) -> Vec<u32> {
        let mut ranks = Vec::new();
        for id in self.events.ready() {
            match id {
                LISTENER => self.accept(),
                CALLERS => self.seat_callers(),
                rank => ranks.push(rank as u32),
            }
        }
        ranks
    }

    /// Answers everything that a rank has sent.
    pub fn serve(&mut self, rank: u32) -> Result<(), Failure> {
        while let Some(sender) = self.link(rank).receive() {
            while let Some(line) = self.link(rank).received.pop() {
                self.with_replies(|server, send| server.handle(rank, &line, send))?;
                if Message(&line).command() == "init" {
                    self.watch_speaker(rank, sender);
                }
            }
            if self.link(rank).received.overflowed() {
                self.link(rank).socket = None;
                return Err(Failure::Protocol { rank, problem: "sent the launcher a line without an end".into() });
            }
        }
        Ok(())
    }

    /// Serves a rank, and says whether its MPI process has ended behind a wrapper without finalizing.
    pub fn has_vanished(&mut self, rank: u32) -> Result<bool, Failure> {
        self.serve(rank)?;
        while self.link(rank).speaker.take_if(|speaker| speaker.has_ended()).is_some() {
            // It may have sent more before it ended, and the wrapper's next program may have begun.
            self.serve(rank)?;
            if self.link(rank).speaker.is_none() {
                return Ok(self.server.stage(rank) == Stage::Initialized);
            }
        }
        Ok(false)
    }

    /// Lets the ranks out of their fence, given what all hosts have put before it.
    pub fn release(&mut self, puts: Puts) -> Result<(), Failure> {
        self.with_replies(|server, send| {
            server.release(puts, send);
            Ok(())
        })
    }

    /// Gives a rank up, and says whether that is new. A program that has outlived its wrapper is killed first.
    pub fn bury(&mut self, rank: u32) -> bool {
        const DYING: Timespec = Timespec { tv_sec: 2, tv_nsec: 0 };
        if let Some(Speaker::Watched(pidfd)) = self.link(rank).speaker.take() {
            let _ = process::pidfd_send_signal(&pidfd, process::Signal::KILL);
            let _ = rustix::event::poll(&mut [PollFd::new(&pidfd, PollFlags::IN)], Some(&DYING));
        }
        self.link(rank).socket = None;
        self.server.bury(rank)
    }

    pub fn add_news(&mut self, line: String) {
        self.news.push(line);
    }

    /// Sends each rank as much news as it takes now, and says whether that was all.
    pub fn send_news(&mut self) -> bool {
        for Link { socket, told, .. } in self.links.values_mut() {
            // A line is too short to be sent in part.
            let send =
                |socket, line: &String| net::send(socket, line.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            let is_sent = |line: &&String| socket.as_ref().is_none_or(|socket| send(socket, line) != Err(Errno::AGAIN));
            *told += self.news[*told..].iter().take_while(is_sent).count();
        }
        let is_all = self.links.values().all(|link| link.told == self.news.len());
        if is_all {
            self.news.clear();
            self.links.values_mut().for_each(|link| link.told = 0);
        }
        is_all
    }

    fn link(&mut self, rank: u32) -> &mut Link {
        self.links.get_mut(&rank).expect("the rank has been added")
    }

    fn with_replies(
        &mut self,
        act: impl FnOnce(&mut Server, &mut dyn FnMut(u32, &str)) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let mut deaf = None;
        act(&mut self.server, &mut |to, reply| {
            let Some(socket) = &self.links[&to].socket else { return };
            match net::send(socket, reply.as_bytes(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
                Ok(sent) if sent == reply.len() => {}
                Ok(_) | Err(Errno::AGAIN) => deaf = Some(to),
                // It has ended, and its status will say how.
                Err(_) => {}
            }
        })?;
        deaf.map_or(Ok(()), |rank| Err(Failure::Protocol { rank, problem: "does not read its PMI replies".into() }))
    }

    /// A wrapper keeps the socket open and may outlive the program, so neither would show that a rank has crashed.
    fn watch_speaker(&mut self, rank: u32, sender: Option<Pid>) {
        let Some(link) = self.links.get_mut(&rank) else { return };
        link.speaker = sender.filter(|&pid| pid != link.leader).and_then(|pid| {
            match process::pidfd_open(pid, PidfdFlags::empty()) {
                Ok(fd) => self.events.add(&fd, rank.into()).is_ok().then_some(Speaker::Watched(fd)),
                Err(error) => (error == Errno::SRCH).then_some(Speaker::Ended),
            }
        });
    }

    fn accept(&mut self) {
        match self.listener.as_ref().map(UnixListener::accept) {
            Some(Ok((caller, _))) => {
                // Any user can reach an abstract address.
                let is_ours = net::sockopt::socket_peercred(&caller).is_ok_and(|peer| peer.uid == process::geteuid());
                if is_ours && self.events.add(&caller, CALLERS).is_ok() {
                    self.callers.push(caller.into());
                }
            }
            // Without a descriptor to accept with, the caller would wait and the launcher spin.
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => self.listener = None,
            _ => {}
        }
    }

    /// Gives a caller the seat that it asks for, unless a process holds it.
    fn seat_callers(&mut self) {
        for caller in std::mem::take(&mut self.callers) {
            let mut request = [0; 64];
            let length = match net::recv(&caller, &mut request, RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => {
                    self.callers.push(caller);
                    continue;
                }
                received => received.map_or(0, |(length, _)| length),
            };
            let rank = Message(&String::from_utf8_lossy(&request[..length])).number::<u32>("rank");
            let Some(rank) = rank.filter(|rank| self.links.contains_key(rank)) else { continue };
            let is_free = self.server.stage(rank) != Stage::Initialized;
            if self.events.rename(&caller, rank.into()).is_ok() {
                let _ = net::sockopt::set_socket_passcred(&caller, true);
                if net::send(&caller, &[is_free.into()], SendFlags::NOSIGNAL).is_ok() && is_free {
                    self.link(rank).socket = Some(caller);
                }
            }
        }
    }
}

impl AsFd for Links {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }
}

impl Link {
    /// Reads what has arrived, if anything has, and gives its sender if the kernel names one.
    fn receive(&mut self) -> Option<Option<Pid>> {
        let mut bytes = [0; 4096];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmCredentials(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let into = &mut [IoSliceMut::new(&mut bytes)];
        match net::recvmsg(self.socket.as_ref()?, into, &mut control, RecvFlags::DONTWAIT).map(|read| read.bytes) {
            Ok(length @ 1..) => self.received.push(&bytes[..length]),
            Err(Errno::AGAIN) => return None,
            _ => {
                self.socket = None;
                return None;
            }
        }
        Some(control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmCredentials(sender) => Some(sender.pid),
            _ => None,
        }))
    }
}
