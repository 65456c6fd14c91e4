//! Passes segments from a process that holds them to others.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

use crate::local::{self, Desk, Listener};
use crate::{Result, Segment, failed, random};

/// Gives a new segment to the other ranks of its job.
pub struct Handover {
    listener: Listener,
    name: String,
}

impl Handover {
    /// Starts to listen under a new name.
    pub fn listen() -> Result<Self> {
        let name = format!("{:016x}", random()?);
        Ok(Self { listener: Listener::bind(&name)?, name })
    }

    /// What to pass to [`fetch_segment`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives the segment to each of its other ranks. Other users' processes get nothing.
    pub fn serve(self, segment: &Segment) -> Result<()> {
        let ranks = std::iter::repeat_with(|| self.listener.accept()).filter_map(io::Result::transpose);
        let served = ranks.take(segment.present() as usize - 1).try_for_each(|stream| give(&stream?, segment));
        if served.is_err() {
            // The ranks that wait would fail at once, and their error could end the job before its cause is told.
            std::mem::forget(self);
        }
        served.map_err(failed("pass shared memory to another rank"))
    }
}

/// Gets the segment from the [`Handover`] with that name.
pub fn fetch_segment(name: &str) -> Result<Segment> {
    let stream = local::call(name)
        .map_err(failed("reach the first rank of this host, which must be in this network namespace"))?;
    Segment::open(take(&stream).map_err(failed("get shared memory from the first rank of this host"))?)
}

/// Gives the segments that this process holds to processes of other jobs, whenever they ask.
pub struct Doorman {
    number: u64,
    _desk: Desk,
}

fn door(number: u64) -> String {
    format!("door-{number:016x}")
}

impl Doorman {
    /// Starts a thread that serves what `find` gives for a [`Segment::id`].
    pub fn hire(find: fn(u64) -> Option<&'static Segment>) -> Result<Self> {
        let number = random()?;
        let desk = Desk::open(&door(number), move |mut caller| {
            let mut id = [0; 8];
            caller.read_exact(&mut id)?;
            find(u64::from_ne_bytes(id)).map_or(Ok(()), |segment| give(&caller, segment))
        })?;
        Ok(Self { number, _desk: desk })
    }

    /// What to pass to [`Doorman::ask`].
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Gets a segment from another process's doorman.
    pub fn ask(number: u64, id: u64) -> Result<Segment> {
        let file = local::call(&door(number)).and_then(|stream| {
            local::send(&stream, &id.to_ne_bytes())?;
            take(&stream)
        });
        Segment::open(file.map_err(failed("get another job's shared memory"))?)
    }
}

fn give(stream: &UnixStream, segment: &Segment) -> io::Result<()> {
    segment.with_file(|file| {
        let (files, mut space) = ([file], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&files));
        retry_on_intr(|| sendmsg(stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
        Ok(())
    })
}

fn take(stream: &UnixStream) -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    retry_on_intr(|| recvmsg(stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| io::Error::other("it has ended, or this process has no descriptor left (ulimit -n)"))
}
