//! Probes, and the messages that matched probes claim.

use striate_engine::{self as engine, RequestId, Source};

use super::request::reply;
use super::{pattern, report};
use crate::comm::Comm;
use crate::datatype::buffer;
use crate::prelude::*;
use crate::table::invalid_handle;

/// The object behind a message's handle.
pub struct Message(engine::Message);

impl Object for Message {
    type Handle = MessageHandle;

    fn table() -> &'static Table<Self> {
        static TABLE: Table<Message> = Table::new();
        &TABLE
    }
}

fn probe(source: Arg<i32>, tag: Arg<i32>, comm: &Comm, mut status: StatusOut, block: bool) -> Result<bool> {
    Ok(comm.probe(pattern(comm, source, tag)?, block)?.map(|found| status.set(found.into())).is_some())
}

pub fn mpi_probe(source: Arg<i32>, tag: Arg<i32>, comm: &Comm, status: StatusOut) -> Result {
    probe(source, tag, comm, status, true).map(drop)
}

pub fn mpi_iprobe(source: Arg<i32>, tag: Arg<i32>, comm: &Comm, flag: Out<i32>, status: StatusOut) -> Result {
    flag.reply(probe(source, tag, comm, status, false)?)
}

fn claim(
    source: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    place: Out<MessageHandle>,
    mut status: StatusOut,
    block: bool,
) -> Result<bool> {
    place.set(MPI_MESSAGE_NULL);
    let Some((message, found)) = comm.claim(pattern(comm, source, tag)?, block)? else { return Ok(false) };
    status.set(found.into());
    place.set(if found.source == Source::Null { MPI_MESSAGE_NO_PROC } else { Message(message).register()? });
    Ok(true)
}

pub fn mpi_mprobe(
    source: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    message: Out<MessageHandle>,
    status: StatusOut,
) -> Result {
    claim(source, tag, comm, message, status, true).map(drop)
}

pub fn mpi_improbe(
    source: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    flag: Out<i32>,
    message: Out<MessageHandle>,
    status: StatusOut,
) -> Result {
    flag.reply(claim(source, tag, comm, message, status, false)?)
}

fn receive(into: engine::Buffer, message: Out<MessageHandle>) -> Result<RequestId> {
    let request = match message.get() {
        arg if arg.value == MPI_MESSAGE_NO_PROC => RequestId::finished(0, engine::Status::NULL),
        arg => Message::table().remove(arg.value).ok_or_else(|| invalid_handle(arg))?.0.receive(into),
    };
    message.set(MPI_MESSAGE_NULL);
    Ok(request?)
}

pub fn mpi_mrecv(
    buf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    message: Out<MessageHandle>,
    mut status: StatusOut,
) -> Result {
    report(receive(buffer(buf, count, datatype)?, message)?.wait()?, &mut status)
}

pub fn mpi_imrecv(
    buf: Arg<Address>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    message: Out<MessageHandle>,
    request: Out<RequestHandle>,
) -> Result {
    reply(receive(buffer(buf, count, datatype)?, message)?, request)
}
