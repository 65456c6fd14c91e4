//! Reductions and scans.

use smallvec::SmallVec;
use striate_engine::coll::Blocks;

use super::common::*;
use super::op::Op;
use super::side::count_at;
use crate::datatype::Shape;

type Operation = Arg<OpHandle>;

/// The buffers of a reduction, each with its checked count if it is significant on this rank.
#[derive(Clone, Copy)]
struct Vectors {
    sendbuf: Buf,
    input: Option<usize>,
    recvbuf: Buf,
    output: Option<usize>,
}

/// `call` has its sizes already: they need not be those of the buffers.
#[inline(always)]
fn reduction(caller: Caller, call: Call, vectors: Vectors, shape: (Shape, Ty), op: Operation) -> Result {
    let Vectors { sendbuf, input, recvbuf, output } = vectors;
    let bound = Op::bind(op, shape.1.value, shape.0.datatype)?;
    // Without a root, all ranks judge the pair of buffers alike, even one that gets no result.
    let has_both = input.is_some() && (output.is_some() || !call.kind.is_rooted());
    let in_place = has_both && caller.in_place(sendbuf)?;
    let (input, output) = if in_place { (None, input) } else { (input, output) };
    let send = if let Some(count) = input { Some(Even::one(sendbuf, Shape { count, ..shape.0 })?) } else { None };
    let recv = if let Some(count) = output { Some(Even::one(recvbuf, Shape { count, ..shape.0 })?) } else { None };
    if has_both && sendbuf.value == recvbuf.value && shape.0.bytes() > 0 {
        return Err(recvbuf.reject(MPI_ERR_BUFFER, "is also sendbuf; use MPI_IN_PLACE"));
    }
    caller.run(Call { in_place, ..call }, &send, &recv, Some(bound))
}

/// A reduction whose input and output are of one length.
#[inline(always)]
fn whole(
    caller: Caller,
    kind: Kind,
    root: Root,
    (sendbuf, recvbuf): (Buf, Buf),
    (count, datatype): (Count, Ty),
    op: Operation,
) -> Result {
    let shape = Shape::new(count, datatype)?;
    let receives = match kind {
        Kind::Reduce => caller.is_root(root),
        Kind::Exscan => caller.comm.rank() > 0,
        _ => true,
    };
    let vectors = Vectors {
        sendbuf,
        input: (root != Root::Here).then_some(shape.count),
        recvbuf,
        output: receives.then_some(shape.count),
    };
    reduction(caller, Call { root, ..Call::new(kind, shape.bytes()) }, vectors, (shape, datatype), op)
}

collective! {
    pub fn mpi_reduce, pub fn mpi_ireduce, pub fn mpi_reduce_init;
    fn reduce(caller, sendbuf: Buf, recvbuf: Buf, count: Count, datatype: Ty, op: Operation, root: Arg<i32>) {
        match caller.root(root)? {
            root @ Root::Beside => {
                caller.run(Call { root, ..Call::new(Kind::Reduce, 0) }, UNUSED, UNUSED, None)
            }
            root => whole(caller, Kind::Reduce, root, (sendbuf, recvbuf), (count, datatype), op),
        }
    }
}

collective! {
    pub fn mpi_allreduce, pub fn mpi_iallreduce, pub fn mpi_allreduce_init;
    fn allreduce(caller, sendbuf: Buf, recvbuf: Buf, count: Count, datatype: Ty, op: Operation) {
        whole(caller, Kind::Allreduce, Root::Rank(0), (sendbuf, recvbuf), (count, datatype), op)
    }
}

collective! {
    pub fn mpi_scan, pub fn mpi_iscan, pub fn mpi_scan_init;
    fn scan(caller, sendbuf: Buf, recvbuf: Buf, count: Count, datatype: Ty, op: Operation) {
        whole(caller.intra()?, Kind::Scan, Root::Rank(0), (sendbuf, recvbuf), (count, datatype), op)
    }
}

collective! {
    pub fn mpi_exscan, pub fn mpi_iexscan, pub fn mpi_exscan_init;
    fn exscan(caller, sendbuf: Buf, recvbuf: Buf, count: Count, datatype: Ty, op: Operation) {
        whole(caller.intra()?, Kind::Exscan, Root::Rank(0), (sendbuf, recvbuf), (count, datatype), op)
    }
}

#[cold]
fn too_many() -> Error {
    Error::new(MPI_ERR_COUNT, "the counts of all ranks make more than 2^63 elements")
}

collective! {
    pub fn mpi_reduce_scatter_block, pub fn mpi_ireduce_scatter_block, pub fn mpi_reduce_scatter_block_init;
    fn reduce_scatter_block(caller, sendbuf: Buf, recvbuf: Buf, recvcount: Count, datatype: Ty, op: Operation) {
        let shape = Shape::new(recvcount, datatype)?;
        let total = recvcount.value.checked_mul(caller.comm.size().into()).ok_or_else(too_many)?;
        let total = Shape::new(recvcount.with(total), datatype)?;
        let vectors = Vectors { sendbuf, input: Some(total.count), recvbuf, output: Some(shape.count) };
        reduction(caller, Call::new(Kind::ReduceScatter, shape.bytes()), vectors, (shape, datatype), op)
    }
}

collective! {
    pub fn mpi_reduce_scatter, pub fn mpi_ireduce_scatter, pub fn mpi_reduce_scatter_init;
    fn reduce_scatter(caller, sendbuf: Buf, recvbuf: Buf, recvcounts: Counts, datatype: Ty, op: Operation) {
        let counts = (0..caller.comm.size() as usize).map(|rank| count_at(recvcounts, rank));
        let counts: SmallVec<[i64; 8]> = counts.collect::<Result<_>>()?;
        let total = counts.iter().copied().try_fold(0, i64::checked_add).ok_or_else(too_many)?;
        let total = Arg { value: total, name: &"the sum of recvcounts" };
        let shape = Shape::new(total, datatype)?;
        let shares: SmallVec<[usize; 8]> = counts.iter().map(|&count| count as usize * shape.datatype.size()).collect();
        let output = Some(counts[caller.comm.rank() as usize] as usize);
        let call = Call { recv: Blocks::Each(&shares), ..Call::new(Kind::ReduceScatter, 0) };
        reduction(caller, call, Vectors { sendbuf, input: Some(shape.count), recvbuf, output }, (shape, datatype), op)
    }
}
