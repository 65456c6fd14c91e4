//! The links between the launchers of a job that survives deaths and of the jobs that it spawns.
//!
//! A spawned job's launcher reports to an elder on its own host: the first job's launcher or agent, if there is one. So
//! it does not depend on the rank that ordered it, and generations of replacements form no chain.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::event::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};

use crate::channel::Channel;
use crate::failure::Failure;

/// Only the user's own processes are admitted, so the links need no secret.
const NO_SECRET: &str = "family";

/// What travels up to the first job's launcher.
#[derive(Clone, Serialize, Deserialize)]
pub enum Tidings {
    /// A job of so many ranks has been spawned.
    Born(String, u32),
    /// Some ranks of a job have died, for a cause if that is worth telling.
    Died(String, Range<u32>, Option<Failure>),
    /// All living ranks of a job are finalising.
    Left(String),
    /// A spawned job has failed in a way that ends all.
    Failed(Failure),
    FailedLate(Failure),
}

/// The running jobs that have been spawned beyond some link, with their sizes.
#[derive(Default)]
pub struct Wards(BTreeMap<String, u32>);

impl Wards {
    pub fn note(&mut self, tidings: &Tidings) {
        match tidings {
            Tidings::Born(job, size) => _ = self.0.insert(job.clone(), *size),
            Tidings::Died(job, ranks, _) if self.0.get(job) != Some(&(ranks.len() as u32)) => {}
            Tidings::Died(job, ..) | Tidings::Left(job) => _ = self.0.remove(job),
            Tidings::Failed(_) | Tidings::FailedLate(_) => {}
        }
    }

    /// What the loss of the link means for them.
    pub fn lose(&mut self, cause: Option<&Failure>) -> Vec<Tidings> {
        std::mem::take(&mut self.0).into_iter().map(|(job, size)| Tidings::Died(job, 0..size, cause.cloned())).collect()
    }
}

/// One launcher's or agent's links. Downwards they carry the lines that ranks are to get.
#[derive(Default)]
pub struct Family {
    listener: Option<UnixListener>,
    children: Vec<(Channel, Wards)>,
    pub elder: Option<Channel>,
}

fn ends(stream: UnixStream) -> io::Result<(OwnedFd, OwnedFd)> {
    Ok((stream.try_clone()?.into(), stream.into()))
}

impl Family {
    /// Where the launcher or agent with an address of its own listens, if it is an elder.
    pub fn address(own: &str) -> String {
        format!("{own}-family")
    }

    /// That of an elder.
    pub fn listen(address: &str) -> io::Result<Family> {
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(address)?)?;
        listener.set_nonblocking(true)?;
        Ok(Family { listener: Some(listener), ..Family::default() })
    }

    /// That of a spawned job's launcher.
    pub fn call(address: &str) -> io::Result<Family> {
        let (reader, writer) = ends(UnixStream::connect_addr(&SocketAddr::from_abstract_name(address)?)?)?;
        Ok(Family { elder: Some(Channel::to_launcher(reader, writer)?), ..Family::default() })
    }

    pub fn interests<'a>(&'a self, list: &mut Vec<PollFd<'a>>) {
        list.extend(self.listener.iter().map(|listener| PollFd::new(listener, PollFlags::IN)));
        self.children.iter().map(|(link, _)| link).chain(&self.elder).for_each(|link| link.interests(list));
    }

    pub fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    /// Makes the spawned jobs end, and admits no more.
    pub fn disown(&mut self) {
        (self.listener, self.children) = (None, Vec::new());
    }

    pub fn tell_children(&mut self, line: &str) {
        self.children.iter_mut().for_each(|(link, _)| link.send(&line));
    }

    pub fn flush(&mut self) {
        self.children.iter_mut().map(|(link, _)| link).chain(&mut self.elder).for_each(Channel::flush);
    }

    /// Admits new launchers, and gives what all have said.
    pub fn hear_children(&mut self) -> Vec<Tidings> {
        self.admit();
        let mut all = Vec::new();
        self.children.retain_mut(|(link, wards)| {
            let received = link.receive::<Tidings>();
            let is_open = received.is_ok() && link.is_open();
            all.extend(received.into_iter().flatten().inspect(|tidings| wards.note(tidings)));
            all.extend(if is_open { Vec::new() } else { wards.lose(Some(&Failure::LauncherLost)) });
            is_open
        });
        all
    }

    fn admit(&mut self) {
        match self.listener.as_ref().map(UnixListener::accept) {
            Some(Ok((caller, _))) => {
                // Any user can reach an abstract address.
                let user = rustix::net::sockopt::socket_peercred(&caller).map(|peer| peer.uid);
                let ends = ends(caller).ok().filter(|_| user == Ok(rustix::process::geteuid()));
                let link = ends.and_then(|(reader, writer)| Channel::to_agent(reader, writer, NO_SECRET).ok());
                self.children.extend(link.map(|link| (link, Wards::default())));
            }
            // Without a descriptor to accept with, the caller would wait and this process spin.
            Some(Err(error)) if error.kind() != io::ErrorKind::WouldBlock => self.listener = None,
            _ => {}
        }
    }
}
