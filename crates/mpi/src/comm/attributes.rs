//! The attributes of communicators, the predefined ones included.

use std::sync::OnceLock;

use super::Comm;
use crate::errors::codes::LAST_USED;
use crate::prelude::*;
use crate::{attribute, process};

/// Where the value of a predefined attribute is, if the key is one: `Some(None)` if it has no value in this job.
fn predefined(key: i32) -> Result<Option<Option<Address>>> {
    static OF_JOB: OnceLock<(i32, Option<i32>)> = OnceLock::new();
    let job = process::job()?;
    let (appnum, universe_size) = OF_JOB.get_or_init(|| (job.appnum as i32, job.universe_size.map(|size| size as i32)));
    let value: Option<&'static i32> = match key {
        MPI_TAG_UB => Some(&i32::MAX),
        MPI_HOST => Some(&MPI_PROC_NULL),
        MPI_IO => Some(&MPI_ANY_SOURCE),
        MPI_WTIME_IS_GLOBAL => Some(&0),
        MPI_APPNUM => Some(appnum),
        MPI_UNIVERSE_SIZE => universe_size.as_ref(),
        MPI_LASTUSEDCODE => return Ok(Some(Some(Address::of(LAST_USED.as_ptr())))),
        _ => return Ok(None),
    };
    Ok(Some(value.map(|value| Address::of(value))))
}

pub use {
    mpi_comm_delete_attr as mpi_attr_delete, mpi_comm_get_attr as mpi_attr_get, mpi_comm_set_attr as mpi_attr_put,
};

pub fn mpi_comm_get_attr(comm: &Comm, keyval: Arg<i32>, value: Out<Address>, flag: Out<i32>) -> Result {
    match predefined(keyval.value)? {
        Some(found) => attribute::reply(found, value, flag),
        None => comm.attributes.get(keyval, value, flag),
    }
}

pub fn mpi_comm_set_attr(comm: Arg<CommHandle>, keyval: Arg<i32>, value: Address) -> Result {
    Comm::get(comm)?.attributes.set(comm.value, keyval, value)
}

pub fn mpi_comm_delete_attr(comm: Arg<CommHandle>, keyval: Arg<i32>) -> Result {
    Comm::get(comm)?.attributes.delete(comm.value, keyval)
}
