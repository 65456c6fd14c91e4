//! Collectives, over a team's or an active set's communicator. Each gives the standard's zero for success.

use striate_engine::coll::{self, Blocks, Collective, Kind, Reduction, Root};
use striate_engine::{Buffer, Comm};
use striate_reduce::{Kernel, Op, Scalar};

use crate::boundary::{Address, Call};
use crate::life::job;
use crate::segment::Reach;
use crate::{rma, strided};

/// What a broadcast does to the root's destination.
#[derive(Clone, Copy, PartialEq)]
pub enum AtRoot {
    Copy,
    Leave,
}

/// The `len` bytes of the destination, for a blocking call.
fn written(call: Call, dest: Address, len: usize) -> Buffer {
    if len > 0 {
        job(call).memory.place(call, "dest", Reach::new(dest, len), 0);
    }
    // SAFETY: the bytes are symmetric memory, which by the crate's contract is the call's until it returns.
    unsafe { Buffer::bytes(dest.0, len) }
}

/// Likewise for the source.
fn read(call: Call, source: Address, len: usize) -> Buffer {
    if len > 0 {
        job(call).memory.source(call, Reach::new(source, len), 0);
    }
    // SAFETY: as above, and nothing writes a source.
    unsafe { Buffer::bytes(source.0, len) }
}

/// Whether the source is the part of the destination at `offset`. Else they may not overlap.
fn is_in_place(call: Call, (dest, dest_len): (Address, usize), (source, len): (Address, usize), offset: usize) -> bool {
    let (dest, source) = (dest.addr(), source.addr());
    if source != dest + offset && len > 0 && source < dest + dest_len && dest < source + len {
        call.fail("dest and source overlap");
    }
    source == dest + offset
}

fn run(call: Call, comm: &Comm, collective: &Collective) -> i32 {
    call.need(comm.collective(collective));
    0
}

pub fn sync(call: Call, comm: &Comm) -> i32 {
    call.need(comm.barrier());
    0
}

/// The barrier's messages order the stores before it, so they need no fence.
pub fn barrier(call: Call, comm: &Comm) {
    job(call).memory.complete(call);
    sync(call, comm);
}

pub fn broadcast(
    call: Call,
    comm: &Comm,
    dest: Address,
    source: Address,
    count: usize,
    root: i32,
    size: usize,
    at_root: AtRoot,
) -> i32 {
    if root as u32 >= comm.size() {
        call.fail(format_args!("PE_root = {root} is not among the PEs, 0 to {}", comm.size() - 1));
    }
    let (len, is_root) = (call.bytes(count, size), root as u32 == comm.rank());
    let into = written(call, dest, len);
    let data = [if is_root { read(call, source, len) } else { into }];
    let what = coll::Call { root: Root::Rank(root as u32), ..coll::Call::new(Kind::Bcast, len) };
    run(call, comm, &Collective::new(what, &[], &data));
    if is_root && at_root == AtRoot::Copy && len > 0 {
        // SAFETY: both have been found to be so long.
        unsafe { rma::copy(source.0, dest.0, len) };
    }
    0
}

pub fn fcollect(call: Call, comm: &Comm, dest: Address, source: Address, count: usize, size: usize) -> i32 {
    let len = call.bytes(count, size);
    let total = call.bytes(comm.size() as usize, len);
    let (send, recv) = ([read(call, source, len)], [written(call, dest, total)]);
    let in_place = is_in_place(call, (dest, total), (source, len), comm.rank() as usize * len);
    let what = coll::Call { in_place, ..coll::Call::new(Kind::Allgather, len) };
    run(call, comm, &Collective::new(what, if in_place { &[] } else { &send }, &recv))
}

pub fn collect(call: Call, comm: &Comm, dest: Address, source: Address, count: usize, size: usize) -> i32 {
    let len = call.bytes(count, size);
    let send = [read(call, source, len)];
    let lens = call.need(comm.allgather(&len.to_ne_bytes()));
    let lens: Vec<usize> = lens.as_chunks().0.iter().map(|&len| usize::from_ne_bytes(len)).collect();
    let all = written(call, dest, lens.iter().sum());
    let part = |offset: &mut usize, &len: &usize| Some(all.part(std::mem::replace(offset, *offset + len), len));
    let recv: Vec<Buffer> = lens.iter().scan(0, part).collect();
    let in_place = is_in_place(call, (dest, all.len()), (source, len), lens[..comm.rank() as usize].iter().sum());
    let what = coll::Call { in_place, recv: Blocks::Each(&lens), ..coll::Call::new(Kind::Allgatherv, len) };
    run(call, comm, &Collective::new(what, if in_place { &[] } else { &send }, &recv))
}

pub fn alltoall(
    call: Call,
    comm: &Comm,
    dest: Address,
    source: Address,
    dst: isize,
    sst: isize,
    count: usize,
    size: usize,
) -> i32 {
    let (memory, len) = (&job(call).memory, call.bytes(count, size));
    let (mut send, mut recv) = ([Buffer::EMPTY], [Buffer::EMPTY]);
    if len > 0 {
        let total = call.bytes(comm.size() as usize, len) / size;
        let from = strided::Blocks::new(call, "sst", sst, 1, total, size);
        let to = strided::Blocks::of_dest(call, dst, 1, total, size);
        memory.source(call, from.reach(source), 0);
        memory.place(call, "dest", to.reach(dest), 0);
        // SAFETY: both are symmetric memory, which by the crate's contract is the call's until it returns.
        (send, recv) = unsafe { ([from.buffer(call, source.0)], [to.buffer(call, dest.0)]) };
    }
    let in_place = len > 0 && dest.0 == source.0;
    if in_place && dst != sst {
        call.fail("dest and source overlap");
    }
    let what = coll::Call { in_place, ..coll::Call::new(Kind::Alltoall, len) };
    run(call, comm, &Collective::new(what, if in_place { &[] } else { &send }, &recv))
}

/// A reduction or a scan.
pub fn reduce(
    call: Call,
    comm: &Comm,
    dest: Address,
    source: Address,
    count: usize,
    kind: Kind,
    op: Op,
    scalar: Scalar,
) -> i32 {
    let Some(kernel) = Kernel::new(op, scalar) else { call.fail("this processor has no such type") };
    let len = call.bytes(count, kernel.unit());
    let (send, recv) = ([read(call, source, len)], [written(call, dest, len)]);
    let in_place = is_in_place(call, (dest, len), (source, len), 0);
    let (what, reduction) = (coll::Call { in_place, ..coll::Call::new(kind, len) }, Reduction::Kernel(kernel));
    let collective = Collective::new(what, if in_place { &[] } else { &send }, &recv);
    run(call, comm, &collective.reducing(&reduction, kernel.unit()));
    if kind == Kind::Exscan && comm.rank() == 0 && len > 0 {
        // SAFETY: the destination has been found to be so long. Every type's zero is all zeros.
        unsafe { dest.0.write_bytes(0, len) };
    }
    0
}

/// A reduction over an active set, whose count is signed.
pub fn to_all(call: Call, comm: &Comm, dest: Address, source: Address, count: i32, op: Op, scalar: Scalar) {
    let count = usize::try_from(count).unwrap_or_else(|_| call.fail(format_args!("nreduce = {count} is negative")));
    reduce(call, comm, dest, source, count, Kind::Allreduce, op, scalar);
}
