//! Broadcasts, gathers and scatters.

use super::common::*;

collective! {
    pub fn mpi_bcast, pub fn mpi_ibcast, pub fn mpi_bcast_init;
    fn bcast(caller, buffer: Buf, count: Count, datatype: Ty, root: Arg<i32>) {
        let root = caller.root(root)?;
        let data = if root == Root::Beside { None } else { Some(Even::new(buffer, count, datatype, 1)?) };
        caller.run(Call { root, ..Call::new(Kind::Bcast, 0) }, UNUSED, &data, None)
    }
}

/// A gather or a scatter. `all` makes the side with a block for each peer, which only the root has.
#[inline(always)]
fn star<S: Side>(
    caller: Caller,
    kind: Kind,
    root: Arg<i32>,
    (buf, count, datatype): (Buf, Count, Ty),
    all: impl FnOnce(usize) -> Result<S>,
) -> Result {
    let root = caller.root(root)?;
    let (is_root, rank) = (caller.is_root(root), caller.comm.rank());
    let in_place = buf.value == MPI_IN_PLACE && is_root && root != Root::Here;
    let own = if in_place || !matches!(root, Root::Rank(_)) { None } else { Some(Even::new(buf, count, datatype, 1)?) };
    let all = if is_root { Some(all(caller.peers())?) } else { None };
    let call = Call { root, in_place, ..Call::new(kind, 0) };
    if matches!(kind, Kind::Gather | Kind::Gatherv) {
        own.check_own(0, &all, rank)?;
        caller.run(call, &own, &all, None)
    } else {
        all.check_own(rank, &own, 0)?;
        caller.run(call, &all, &own, None)
    }
}

collective! {
    pub fn mpi_gather, pub fn mpi_igather, pub fn mpi_gather_init;
    fn gather(
        caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcount: Count, recvtype: Ty,
        root: Arg<i32>,
    ) {
        let all = |peers| Even::new(recvbuf, recvcount, recvtype, peers);
        star(caller, Kind::Gather, root, (sendbuf, sendcount, sendtype), all)
    }
}

collective! {
    pub fn mpi_gatherv, pub fn mpi_igatherv, pub fn mpi_gatherv_init;
    fn gatherv(
        caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcounts: Counts, displs: Counts,
        recvtype: Ty, root: Arg<i32>,
    ) {
        let all = |peers| Uneven::varied(recvbuf, recvcounts, displs, recvtype, peers);
        star(caller, Kind::Gatherv, root, (sendbuf, sendcount, sendtype), all)
    }
}

collective! {
    pub fn mpi_scatter, pub fn mpi_iscatter, pub fn mpi_scatter_init;
    fn scatter(
        caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcount: Count, recvtype: Ty,
        root: Arg<i32>,
    ) {
        let all = |peers| Even::new(sendbuf, sendcount, sendtype, peers);
        star(caller, Kind::Scatter, root, (recvbuf, recvcount, recvtype), all)
    }
}

collective! {
    pub fn mpi_scatterv, pub fn mpi_iscatterv, pub fn mpi_scatterv_init;
    fn scatterv(
        caller, sendbuf: Buf, sendcounts: Counts, displs: Counts, sendtype: Ty, recvbuf: Buf, recvcount: Count,
        recvtype: Ty, root: Arg<i32>,
    ) {
        let all = |peers| Uneven::varied(sendbuf, sendcounts, displs, sendtype, peers);
        star(caller, Kind::Scatterv, root, (recvbuf, recvcount, recvtype), all)
    }
}
