//! Put and get of equal blocks at regular strides.

use std::cell::RefCell;

use striate_engine::Buffer;
use striate_engine::rma::Target;
use striate_layout::{Layout, copy_strided};

use crate::boundary::{Address, Call};
use crate::context::ContextHandle;
use crate::life::job;
use crate::rma::{self, Arrival};
use crate::segment::{Place, Reach};

/// From so many blocks on, a layout is worth building: it has kernels that move several fine blocks at once.
const MANY: usize = 1024;
/// The layouts that a thread keeps, so that a repeated transfer builds none.
const KEPT: usize = 8;

/// One end of a transfer, in bytes.
#[derive(Clone, Copy, PartialEq)]
pub struct Blocks {
    len: usize,
    count: usize,
    stride: isize,
    /// From the first block's start to the last one's.
    travel: isize,
}

impl Blocks {
    /// `count` blocks of `len` elements of `size` bytes, neither none, with the argument `name` as their stride.
    #[inline]
    pub fn new(call: Call, name: &str, stride: isize, len: usize, count: usize, size: usize) -> Self {
        let (len, elements) = (call.bytes(len, size), stride);
        call.bytes(count, len);
        let stride = if count == 1 { Some(len as isize) } else { stride.checked_mul(size as isize) };
        let blocks = stride.and_then(|stride| {
            let travel = stride.checked_mul(count as isize - 1)?;
            travel.checked_abs()?.checked_add(len as isize).map(|_| Self { len, count, stride, travel })
        });
        blocks.unwrap_or_else(|| call.fail(format_args!("{name} = {elements}: the stride leaves the address space")))
    }

    /// Like [`new`](Self::new), for the end that is written.
    #[inline]
    pub fn of_dest(call: Call, stride: isize, len: usize, count: usize, size: usize) -> Self {
        if count > 1 && stride.unsigned_abs() < len {
            call.fail(format_args!("dst = {stride} is less than a block of {len}, so the destination overlaps itself"));
        }
        Self::new(call, "dst", stride, len, count, size)
    }

    #[inline]
    pub fn reach(&self, address: Address) -> Reach {
        Reach { address, below: self.travel.min(0).unsigned_abs(), len: self.travel.unsigned_abs() + self.len }
    }

    #[inline]
    fn is_dense(&self) -> bool {
        self.stride == self.len as isize
    }

    fn layout(self, call: Call) -> Layout {
        thread_local! {
            /// The latest first.
            static RECENT: RefCell<Vec<(Blocks, Layout)>> = const { RefCell::new(Vec::new()) };
        }
        let build = || call.need(Layout::run(self.len).and_then(|block| block.repeated(self.count, self.stride)));
        let recall = |recent: &mut Vec<(Self, Layout)>| {
            let at = recent.iter().position(|(blocks, _)| *blocks == self).unwrap_or_else(|| {
                recent.truncate(KEPT - 1);
                recent.push((self, build()));
                recent.len() - 1
            });
            recent[..=at].rotate_right(1);
            recent[0].1.clone()
        };
        // A thread that is ending has no variables of its own left.
        RECENT.try_with(|recent| recall(&mut recent.borrow_mut())).unwrap_or_else(|_| build())
    }

    /// # Safety
    /// That of [`Buffer::bytes`], for the blocks from `first` on.
    pub unsafe fn buffer(self, call: Call, first: *const u8) -> Buffer {
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_dense() {
                true => Buffer::bytes(first, self.len * self.count),
                false => Buffer::laid_out(first, self.layout(call)),
            }
        }
    }

    fn target(self, call: Call, place: &Place) -> Target {
        match self.is_dense() {
            true => place.bytes(self.len * self.count),
            false => Target::laid_out(place.pe, place.displacement(), self.layout(call)),
        }
    }
}

/// # Safety
/// The source's blocks are readable, the target's are writable, and no byte is in both unless all are.
#[inline]
unsafe fn copy(call: Call, (from, source): (*const u8, Blocks), (to, dest): (*mut u8, Blocks)) {
    // SAFETY: the caller's promise.
    unsafe {
        if source.is_dense() && dest.is_dense() {
            rma::copy(from, to, source.len * source.count);
        } else if from == to && source == dest {
            // Every block is in its place.
        } else if source.count < MANY {
            copy_strided((from, source.stride), (to, dest.stride), source.len, source.count);
        } else {
            source.buffer(call, from).copy_to(&dest.buffer(call, to));
        }
    }
}

pub fn put(
    call: Call,
    context: ContextHandle,
    dest: Address,
    source: Address,
    dst: isize,
    sst: isize,
    len: usize,
    count: usize,
    pe: i32,
    size: usize,
) {
    let job = job(call);
    let pe = context.target(call, job, pe);
    if len == 0 || count == 0 {
        return;
    }
    let (read, written) =
        (Blocks::new(call, "sst", sst, len, count, size), Blocks::of_dest(call, dst, len, count, size));
    let (place, from) = (job.memory.place(call, "dest", written.reach(dest), pe), source.given(call, "source"));
    // SAFETY: the place has its blocks, and so has the source by the crate's contract.
    unsafe {
        let Some(to) = place.direct() else {
            return place.send(call, &read.buffer(call, from), written.target(call, &place));
        };
        copy(call, (from, read), (to, written));
    }
    place.wake();
}

pub fn get(
    call: Call,
    context: ContextHandle,
    dest: Address,
    source: Address,
    dst: isize,
    sst: isize,
    len: usize,
    count: usize,
    pe: i32,
    size: usize,
) {
    let job = job(call);
    let pe = context.target(call, job, pe);
    if len == 0 || count == 0 {
        return;
    }
    let (read, written) =
        (Blocks::new(call, "sst", sst, len, count, size), Blocks::of_dest(call, dst, len, count, size));
    let (place, to) = (job.memory.source(call, read.reach(source), pe), dest.given(call, "dest"));
    // SAFETY: the place or the constant has its blocks, and so has the destination by the crate's contract.
    unsafe {
        match place.map_or(Ok(source.0), |place| place.direct().ok_or(place)) {
            Ok(from) => copy(call, (from, read), (to, written)),
            Err(place) => place.receive(call, &written.buffer(call, to), read.target(call, &place), Arrival::Now),
        }
    }
}
