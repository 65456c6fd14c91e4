//! Barriers, allgathers and alltoalls.

use super::common::*;

collective! {
    pub fn mpi_barrier, pub fn mpi_ibarrier, pub fn mpi_barrier_init;
    fn barrier(caller) {
        caller.run(Call::new(Kind::Barrier, 0), UNUSED, UNUSED, None)
    }
}

/// `send` makes the sending side, unless the call is in place.
#[inline(always)]
fn exchange<S: Side>(
    caller: Caller,
    kind: Kind,
    sendbuf: Buf,
    send: impl FnOnce() -> Result<S>,
    recv: &impl Side,
) -> Result {
    let (in_place, rank) = (caller.in_place(sendbuf)?, caller.comm.rank());
    let send = if in_place { None } else { Some(send()?) };
    if caller.comm.remote_group().is_none() {
        send.check_own(if matches!(kind, Kind::Allgather | Kind::Allgatherv) { 0 } else { rank }, recv, rank)?;
    }
    caller.run(Call { in_place, ..Call::new(kind, 0) }, &send, recv, None)
}

collective! {
    pub fn mpi_allgather, pub fn mpi_iallgather, pub fn mpi_allgather_init;
    fn allgather(caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcount: Count, recvtype: Ty) {
        let recv = Even::new(recvbuf, recvcount, recvtype, caller.peers())?;
        exchange(caller, Kind::Allgather, sendbuf, || Even::new(sendbuf, sendcount, sendtype, 1), &recv)
    }
}

collective! {
    pub fn mpi_allgatherv, pub fn mpi_iallgatherv, pub fn mpi_allgatherv_init;
    fn allgatherv(
        caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcounts: Counts, displs: Counts,
        recvtype: Ty,
    ) {
        let recv = Uneven::varied(recvbuf, recvcounts, displs, recvtype, caller.peers())?;
        exchange(caller, Kind::Allgatherv, sendbuf, || Even::new(sendbuf, sendcount, sendtype, 1), &recv)
    }
}

collective! {
    pub fn mpi_alltoall, pub fn mpi_ialltoall, pub fn mpi_alltoall_init;
    fn alltoall(caller, sendbuf: Buf, sendcount: Count, sendtype: Ty, recvbuf: Buf, recvcount: Count, recvtype: Ty) {
        let recv = Even::new(recvbuf, recvcount, recvtype, caller.peers())?;
        exchange(caller, Kind::Alltoall, sendbuf, || Even::new(sendbuf, sendcount, sendtype, caller.peers()), &recv)
    }
}

collective! {
    pub fn mpi_alltoallv, pub fn mpi_ialltoallv, pub fn mpi_alltoallv_init;
    fn alltoallv(
        caller, sendbuf: Buf, sendcounts: Counts, sdispls: Counts, sendtype: Ty, recvbuf: Buf, recvcounts: Counts,
        rdispls: Counts, recvtype: Ty,
    ) {
        let recv = Uneven::varied(recvbuf, recvcounts, rdispls, recvtype, caller.peers())?;
        let send = || Uneven::varied(sendbuf, sendcounts, sdispls, sendtype, caller.peers());
        exchange(caller, Kind::Alltoallv, sendbuf, send, &recv)
    }
}

collective! {
    pub fn mpi_alltoallw, pub fn mpi_ialltoallw, pub fn mpi_alltoallw_init;
    fn alltoallw(
        caller, sendbuf: Buf, sendcounts: Counts, sdispls: Counts, sendtypes: Types, recvbuf: Buf, recvcounts: Counts,
        rdispls: Counts, recvtypes: Types,
    ) {
        let recv = Uneven::typed(recvbuf, recvcounts, rdispls, recvtypes, caller.peers())?;
        let send = || Uneven::typed(sendbuf, sendcounts, sdispls, sendtypes, caller.peers());
        exchange(caller, Kind::Alltoallv, sendbuf, send, &recv)
    }
}
