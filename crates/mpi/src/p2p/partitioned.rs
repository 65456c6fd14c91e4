//! Partitioned sends and receives.

use striate_engine::Buffer;

use super::request::{act, reply};
use super::{partner, send_tag};
use crate::comm::Comm;
use crate::datatype::buffer;
use crate::info::Hints;
use crate::prelude::*;

/// The whole buffer, and the number of its partitions.
fn whole(
    buf: Arg<Address>,
    partitions: Arg<i32>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
) -> Result<(Buffer, usize)> {
    let parts = partitions.nonnegative(MPI_ERR_ARG)?;
    count.nonnegative(MPI_ERR_COUNT)?;
    let total = count.value.checked_mul(parts as i64);
    let total = total.ok_or_else(|| count.reject(MPI_ERR_COUNT, "makes more than 2^63 elements"))?;
    Ok((buffer(buf, count.with(total), datatype)?, parts))
}

pub fn mpi_psend_init(
    buf: Arg<Address>,
    partitions: Arg<i32>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    dest: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    _info: Hints,
    request: Out<RequestHandle>,
) -> Result {
    let (buffer, parts) = whole(buf, partitions, count, datatype)?;
    reply(comm.partitioned_send(buffer, parts, partner(comm, dest)?, send_tag(tag)?)?, request)
}

pub fn mpi_precv_init(
    buf: Arg<Address>,
    partitions: Arg<i32>,
    count: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    source: Arg<i32>,
    tag: Arg<i32>,
    comm: &Comm,
    _info: Hints,
    request: Out<RequestHandle>,
) -> Result {
    let (buffer, parts) = whole(buf, partitions, count, datatype)?;
    reply(comm.partitioned_receive(buffer, parts, partner(comm, source)?, send_tag(tag)?)?, request)
}

pub fn mpi_pready(partition: Arg<i32>, request: Arg<RequestHandle>) -> Result {
    mpi_pready_range(partition, partition, request)
}

pub fn mpi_pready_range(low: Arg<i32>, high: Arg<i32>, request: Arg<RequestHandle>) -> Result {
    act(request, |id, _| {
        let first = low.nonnegative(MPI_ERR_ARG)?;
        if high.value < low.value {
            return Err(high.reject(MPI_ERR_ARG, format_args!("is below {} = {first}", low.name)));
        }
        Ok(id.ready(first..high.value as usize + 1)?)
    })
}

pub fn mpi_pready_list(length: Arg<i32>, partitions: Array<i32>, request: Arg<RequestHandle>) -> Result {
    let list = partitions.slice(length.nonnegative(MPI_ERR_ARG)?)?;
    list.iter().try_for_each(|&partition| mpi_pready(partitions.named(partition), request))
}

pub fn mpi_parrived(request: Arg<RequestHandle>, partition: Arg<i32>, flag: Out<i32>) -> Result {
    if request.value == MPI_REQUEST_NULL {
        return flag.reply(true);
    }
    act(request, |id, _| flag.reply(id.has_arrived(partition.nonnegative(MPI_ERR_ARG)?)?))
}
