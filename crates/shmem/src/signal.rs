//! Signals: words that announce data.

use striate_reduce::Scalar;

use crate::atomic::{self, Change};
use crate::boundary::{Address, Call, Ptr};
use crate::context::ContextHandle;
use crate::flags::Flags;
use crate::life::job;
use crate::rma;
use crate::segment::Place;

#[inline]
fn place(call: Call, signal: Ptr<u64>, pe: u32) -> Place<'static> {
    atomic::words(call, "sig_addr", signal.cast(), 1, size_of::<u64>(), pe)
}

pub fn put(
    call: Call,
    context: ContextHandle,
    dest: Address,
    source: Address,
    count: usize,
    signal: Ptr<u64>,
    value: u64,
    operation: i32,
    pe: i32,
    size: usize,
) {
    let job = job(call);
    let signal = place(call, signal, context.target(call, job, pe));
    let change = match operation {
        1 => Change::Set(value),
        2 => Change::Add(value),
        _ => call.fail(format_args!("sig_op = {operation} is neither SHMEM_SIGNAL_SET nor SHMEM_SIGNAL_ADD")),
    };
    rma::put(call, context, dest, source, count, pe, size);
    job.memory.order_before(call, &signal);
    signal.update(call, change);
}

#[inline]
pub fn update(call: Call, context: ContextHandle, signal: Ptr<u64>, change: Change<u64>, pe: i32) {
    place(call, signal, context.target(call, job(call), pe)).update(call, change);
}

pub fn fetch(call: Call, signal: Ptr<u64>) -> u64 {
    place(call, signal, job(call).me).fetch(call, Change::Keep)
}

pub fn wait_until(call: Call, signal: Ptr<u64>, comparison: i32, value: u64) -> u64 {
    place(call, signal, job(call).me);
    Flags::one(call, signal.cast(), comparison, value, Scalar::U64).wait_for_value()
}
