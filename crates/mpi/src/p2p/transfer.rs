//! Sends and receives: blocking, nonblocking and persistent.

use striate_engine::{Buffer, Mode, RequestId};

use super::request::reply;
use super::{buffered, partner, pattern, report, send_tag};
use crate::comm::Comm;
use crate::datatype::buffer;
use crate::prelude::*;

/// Defines the three forms of a send from a function that starts one and a function that prepares one.
macro_rules! sends {
    ($blocking:ident $nonblocking:ident $persistent:ident, $start:expr, $prepare:expr) => {
        #[inline(always)]
        pub fn $blocking(
            buf: Arg<Address>,
            count: Arg<i64>,
            datatype: Arg<DatatypeHandle>,
            dest: Arg<i32>,
            tag: Arg<i32>,
            comm: &Comm,
        ) -> Result {
            Ok($start(comm, &buffer(buf, count, datatype)?, partner(comm, dest)?, send_tag(tag)?)?.finish()?)
        }

        #[inline(always)]
        pub fn $nonblocking(
            buf: Arg<Address>,
            count: Arg<i64>,
            datatype: Arg<DatatypeHandle>,
            dest: Arg<i32>,
            tag: Arg<i32>,
            comm: &Comm,
            request: Out<RequestHandle>,
        ) -> Result {
            reply($start(comm, &buffer(buf, count, datatype)?, partner(comm, dest)?, send_tag(tag)?)?, request)
        }

        pub fn $persistent(
            buf: Arg<Address>,
            count: Arg<i64>,
            datatype: Arg<DatatypeHandle>,
            dest: Arg<i32>,
            tag: Arg<i32>,
            comm: &Comm,
            request: Out<RequestHandle>,
        ) -> Result {
            reply($prepare(comm, buffer(buf, count, datatype)?, partner(comm, dest)?, send_tag(tag)?)?, request)
        }
    };
}

#[inline(always)]
fn start<const SYNCHRONOUS: bool>(comm: &Comm, buffer: &Buffer, to: Option<u32>, tag: u32) -> Result<RequestId> {
    Ok(comm.isend(buffer, to, tag, if SYNCHRONOUS { Mode::Synchronous } else { Mode::Standard })?)
}

fn prepare<const SYNCHRONOUS: bool>(comm: &Comm, buffer: Buffer, to: Option<u32>, tag: u32) -> Result<RequestId> {
    Ok(comm.send_init(buffer, to, tag, if SYNCHRONOUS { Mode::Synchronous } else { Mode::Standard })?)
}

sends!(send isend send_init, start::<false>, prepare::<false>);
sends!(ssend issend ssend_init, start::<true>, prepare::<true>);
sends!(bsend ibsend bsend_init, buffered::start, buffered::prepare);

pub use {bsend as mpi_bsend, bsend_init as mpi_bsend_init, ibsend as mpi_ibsend};
pub use {isend as mpi_isend, send as mpi_send, send_init as mpi_send_init};
// Knowing that the receive is posted would save nothing.
pub use {isend as mpi_irsend, send as mpi_rsend, send_init as mpi_rsend_init};
pub use {issend as mpi_issend, ssend as mpi_ssend, ssend_init as mpi_ssend_init};

#[inline(always)]
pub fn mpi_recv(
    buf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    source: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    mut status: StatusOut,
) -> Result {
    report(comm.recv(&buffer(buf, count, datatype)?, pattern(comm, source, tag)?)?, &mut status)
}

#[inline(always)]
pub fn mpi_irecv(
    buf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    source: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    request: Out<RequestHandle>,
) -> Result {
    reply(comm.irecv_patiently(&buffer(buf, count, datatype)?, pattern(comm, source, tag)?)?, request)
}

pub fn mpi_recv_init(
    buf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    source: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    request: Out<RequestHandle>,
) -> Result {
    reply(comm.recv_init(buffer(buf, count, datatype)?, pattern(comm, source, tag)?)?, request)
}

fn exchange(
    comm: &Comm,
    out: Buffer,
    into: Buffer,
    [dest, sendtag, source, recvtag]: [Arg<i32>; 4],
) -> Result<RequestId> {
    Ok(comm.isendrecv((out, partner(comm, dest)?, send_tag(sendtag)?), into, pattern(comm, source, recvtag)?)?)
}

fn replace(comm: &Comm, both: Buffer, envelopes: [Arg<i32>; 4]) -> Result<RequestId> {
    let copy = both.to_vec()?;
    // SAFETY: the request keeps the copy.
    exchange(comm, unsafe { Buffer::bytes(copy.as_ptr(), copy.len()) }, both, envelopes).inspect(|id| id.keep(copy))
}

pub fn mpi_sendrecv(
    sendbuf: Arg<Address>,
    sendcount: Arg<i64>,
    sendtype: Arg<DatatypeHandle>,
    dest: Arg<i32>,
    sendtag: Arg<i32>,
    recvbuf: Arg<Address>,
    recvcount: Arg<i64>,
    recvtype: Arg<DatatypeHandle>,
    source: Arg<i32>,
    recvtag: Arg<i32>,
    comm: &Comm,
    mut status: StatusOut,
) -> Result {
    let (out, into) = (buffer(sendbuf, sendcount, sendtype)?, buffer(recvbuf, recvcount, recvtype)?);
    report(exchange(comm, out, into, [dest, sendtag, source, recvtag])?.wait()?, &mut status)
}

pub fn mpi_isendrecv(
    sendbuf: Arg<Address>,
    sendcount: Arg<i64>,
    sendtype: Arg<DatatypeHandle>,
    dest: Arg<i32>,
    sendtag: Arg<i32>,
    recvbuf: Arg<Address>,
    recvcount: Arg<i64>,
    recvtype: Arg<DatatypeHandle>,
    source: Arg<i32>,
    recvtag: Arg<i32>,
    comm: &Comm,
    request: Out<RequestHandle>,
) -> Result {
    let (out, into) = (buffer(sendbuf, sendcount, sendtype)?, buffer(recvbuf, recvcount, recvtype)?);
    reply(exchange(comm, out, into, [dest, sendtag, source, recvtag])?, request)
}

pub fn mpi_sendrecv_replace(
    buf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    dest: Arg<i32>,
    sendtag: Arg<i32>,
    source: Arg<i32>,
    recvtag: Arg<i32>,
    comm: &Comm,
    mut status: StatusOut,
) -> Result {
    report(replace(comm, buffer(buf, count, datatype)?, [dest, sendtag, source, recvtag])?.wait()?, &mut status)
}

pub fn mpi_isendrecv_replace(
    buf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    dest: Arg<i32>,
    sendtag: Arg<i32>,
    source: Arg<i32>,
    recvtag: Arg<i32>,
    comm: &Comm,
    request: Out<RequestHandle>,
) -> Result {
    reply(replace(comm, buffer(buf, count, datatype)?, [dest, sendtag, source, recvtag])?, request)
}
