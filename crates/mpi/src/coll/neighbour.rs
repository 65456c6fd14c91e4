//! Collectives along the edges of a topology.

use striate_engine::coll::Neighbours;
use striate_engine::topology::Topology;

use super::common::*;

/// `send` and `recv` make the sides from their numbers of blocks.
fn along_edges<S: Side, R: Side>(
    caller: Caller,
    kind: Kind,
    send: impl FnOnce(usize) -> Result<S>,
    recv: impl FnOnce(usize) -> Result<R>,
) -> Result {
    let topology =
        caller.comm.topology.as_deref().ok_or_else(|| Error::new(MPI_ERR_TOPOLOGY, "comm has no topology"))?;
    let edges = topology.neighbours(caller.comm.rank());
    let (sources, destinations) = (&edges.sources[..], &edges.destinations[..]);
    let sent = if kind == Kind::NeighbourAllgather { destinations.len().min(1) } else { destinations.len() };
    let neighbours = Neighbours { sources, destinations, cartesian: matches!(topology, Topology::Cartesian(_)) };
    caller.run(Call { neighbours, ..Call::new(kind, 0) }, &send(sent)?, &recv(sources.len())?, None)
}

collective! {
    pub fn mpi_neighbor_allgather, pub fn mpi_ineighbor_allgather, pub fn mpi_neighbor_allgather_init;
    fn allgather(caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcount: Count, recvtype: Ty) {
        let send = |blocks| Even::new(sendbuf, sendcount, sendtype, blocks);
        along_edges(caller, Kind::NeighbourAllgather, send, |blocks| Even::new(recvbuf, recvcount, recvtype, blocks))
    }
}

collective! {
    pub fn mpi_neighbor_allgatherv, pub fn mpi_ineighbor_allgatherv, pub fn mpi_neighbor_allgatherv_init;
    fn allgatherv(
        caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcounts: Counts, displs: Counts,
        recvtype: Ty,
    ) {
        let send = |blocks| Even::new(sendbuf, sendcount, sendtype, blocks);
        let recv = |blocks| Uneven::varied(recvbuf, recvcounts, displs, recvtype, blocks);
        along_edges(caller, Kind::NeighbourAllgather, send, recv)
    }
}

collective! {
    pub fn mpi_neighbor_alltoall, pub fn mpi_ineighbor_alltoall, pub fn mpi_neighbor_alltoall_init;
    fn alltoall(caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcount: Count, recvtype: Ty) {
        let send = |blocks| Even::new(sendbuf, sendcount, sendtype, blocks);
        along_edges(caller, Kind::NeighbourAlltoall, send, |blocks| Even::new(recvbuf, recvcount, recvtype, blocks))
    }
}

collective! {
    pub fn mpi_neighbor_alltoallv, pub fn mpi_ineighbor_alltoallv, pub fn mpi_neighbor_alltoallv_init;
    fn alltoallv(
        caller, sendbuf: Buf, sendcounts: Counts, sdispls: Counts, sendtype: Ty, recvbuf: Buf, recvcounts: Counts,
        rdispls: Counts, recvtype: Ty,
    ) {
        let send = |blocks| Uneven::varied(sendbuf, sendcounts, sdispls, sendtype, blocks);
        let recv = |blocks| Uneven::varied(recvbuf, recvcounts, rdispls, recvtype, blocks);
        along_edges(caller, Kind::NeighbourAlltoall, send, recv)
    }
}

collective! {
    pub fn mpi_neighbor_alltoallw, pub fn mpi_ineighbor_alltoallw, pub fn mpi_neighbor_alltoallw_init;
    fn alltoallw(
        caller, sendbuf: Buf, sendcounts: Counts, sdispls: Counts, sendtypes: Types, recvbuf: Buf, recvcounts: Counts,
        rdispls: Counts, recvtypes: Types,
    ) {
        let send = |blocks| Uneven::typed(sendbuf, sendcounts, sdispls, sendtypes, blocks);
        let recv = |blocks| Uneven::typed(recvbuf, recvcounts, rdispls, recvtypes, blocks);
        along_edges(caller, Kind::NeighbourAlltoall, send, recv)
    }
}
