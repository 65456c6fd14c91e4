//! Passes a segment from the rank that made it to the others, over a socket that has no file.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::io::retry_on_intr;
use rustix::net::sockopt::socket_peercred;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
    recvmsg, sendmsg,
};

use crate::segment::random;
use crate::{Result, Segment, failed};

/// The giving end.
pub struct Handover {
    listener: UnixListener,
    name: String,
}

fn is_same_user(stream: &UnixStream) -> bool {
    socket_peercred(stream).is_ok_and(|peer| peer.uid == rustix::process::geteuid())
}

impl Handover {
    /// Starts to listen under a new name.
    pub fn listen() -> Result<Self> {
        let name = format!("striate-{:016x}", random()?);
        let listener = SocketAddr::from_abstract_name(&name).and_then(|address| UnixListener::bind_addr(&address));
        Ok(Self { listener: listener.map_err(failed("open a local socket"))?, name })
    }

    /// What to pass to [`fetch_segment`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Gives the segment to each of its other ranks. Other users' processes get nothing.
    pub fn serve(self, segment: &Segment) -> Result<()> {
        let give = |stream: UnixStream| {
            let (files, mut space) = ([segment.file()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
            let mut control = SendAncillaryBuffer::new(&mut space);
            control.push(SendAncillaryMessage::ScmRights(&files));
            retry_on_intr(|| sendmsg(&stream, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL))?;
            Ok::<(), io::Error>(())
        };
        let ranks = self.listener.incoming().filter(|stream| stream.as_ref().map_or(true, is_same_user));
        let served = ranks.take(segment.ranks() as usize - 1).try_for_each(|stream| give(stream?));
        served.map_err(failed("pass shared memory to another rank"))
    }
}

/// Gets the segment of `ranks` ranks from the [`Handover`] with that name.
pub fn fetch_segment(name: &str, ranks: u32) -> Result<Segment> {
    let stream = SocketAddr::from_abstract_name(name).and_then(|address| UnixStream::connect_addr(&address));
    let stream = stream.map_err(failed("reach rank 0, which must be on this host and in this network namespace"))?;
    let receive = || {
        if !is_same_user(&stream) {
            return Err(io::Error::other("it runs as another user"));
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        retry_on_intr(|| recvmsg(&stream, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC))?;
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut files) => files.next(),
            _ => None,
        });
        file.ok_or_else(|| io::Error::other("it has ended, or this process has no descriptor left (ulimit -n)"))
    };
    Segment::open(receive().map_err(failed("get shared memory from rank 0"))?, ranks)
}
