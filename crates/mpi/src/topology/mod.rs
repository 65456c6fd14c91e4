//! Virtual topologies.

pub mod cartesian;
pub mod graph;

use std::sync::Arc;

use striate_engine::topology::Topology;
use striate_engine::{Group, construct};

use crate::comm::Comm;
use crate::comm::construct::reply;
use crate::prelude::*;

/// Makes a communicator of `members` with a topology, collectively over `parent`. Other ranks get the null handle.
fn attach(parent: &Comm, members: &Group, topology: Topology, newcomm: Out<CommHandle>) -> Result {
    let made = construct::create(parent, members)?.map(|made| {
        let mut comm = parent.child(made);
        comm.topology = Some(Arc::new(topology));
        comm
    });
    reply(made, newcomm)
}

/// Lays a topology over the first `size` ranks, in their order.
fn attach_to_first(parent: &Comm, size: u32, topology: Topology, newcomm: Out<CommHandle>) -> Result {
    attach(parent, &parent.group().include(0..size), topology, newcomm)
}

/// Answers `MPI_…_map` as [`attach_to_first`] places the ranks.
fn map_to_first(parent: &Comm, size: u32, newrank: Out<i32>) -> Result {
    newrank.reply(if parent.rank() < size { parent.rank() as i32 } else { MPI_UNDEFINED })
}

/// The communicator that an argument names and its topology, if `pick` finds that of the right kind.
fn find<'a, T>(
    arg: Arg<CommHandle>,
    kind: &str,
    pick: impl FnOnce(&'a Topology) -> Option<&'a T>,
) -> Result<(&'a Comm, &'a T)> {
    let comm: &Comm = Comm::get(arg)?;
    let found = comm.topology.as_deref().and_then(pick);
    Ok((comm, found.ok_or_else(|| arg.reject(MPI_ERR_TOPOLOGY, format_args!("has no {kind} topology")))?))
}

/// Stores as many of `values` as the user has room for.
fn fill(array: ArrayMut<i32>, room: Arg<i32>, values: impl ExactSizeIterator<Item = u32>) -> Result {
    array.fill(values.take(room.nonnegative(MPI_ERR_ARG)?).map(|value| value as i32))
}

pub fn mpi_topo_test(comm: &Comm, status: Out<i32>) -> Result {
    status.reply(match comm.topology.as_deref() {
        Some(Topology::Cartesian(_)) => MPI_CART,
        Some(Topology::Graph(_)) => MPI_GRAPH,
        Some(Topology::Distributed(_)) => MPI_DIST_GRAPH,
        None => MPI_UNDEFINED,
    })
}
