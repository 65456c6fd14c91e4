//! The launcher's use of epoll: sets of descriptors, each with a number that names it.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

/// A set of descriptors, itself readable when one of them is. Closing a descriptor takes it out.
pub struct Events(OwnedFd);

impl Events {
    pub fn new() -> io::Result<Events> {
        Ok(Events(epoll::create(epoll::CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, fd: impl AsFd, id: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, fd, epoll::EventData::new_u64(id), epoll::EventFlags::IN)?)
    }

    pub fn rename(&self, fd: impl AsFd, id: u64) -> io::Result<()> {
        Ok(epoll::modify(&self.0, fd, epoll::EventData::new_u64(id), epoll::EventFlags::IN)?)
    }

    /// The numbers of some descriptors that are readable now.
    pub fn ready(&self) -> Vec<u64> {
        let mut space = [MaybeUninit::uninit(); 64];
        let ready = epoll::wait(&self.0, &mut space, Some(&Timespec::default()));
        ready.map_or(Vec::new(), |(events, _)| events.iter().map(|event| event.data.u64()).collect())
    }
}

impl AsFd for Events {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Whether a descriptor is ready now, or has failed.
pub fn is_ready(fd: impl AsFd, what: PollFlags) -> bool {
    poll(&mut [PollFd::new(&fd, what)], Some(&Timespec::default())) == Ok(1)
}
