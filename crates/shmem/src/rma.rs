//! Put and get of contiguous elements.

use std::mem::MaybeUninit;

use striate_engine::Buffer;
use striate_engine::rma::Target;

use crate::boundary::{Address, Call};
use crate::context::ContextHandle;
use crate::life::job;
use crate::segment::{Place, Reach};

/// When the result of a get is at the caller's.
#[derive(Clone, Copy, PartialEq)]
pub enum Arrival {
    Now,
    ByQuiet,
}

impl Place<'_> {
    /// Puts through the window.
    #[inline(never)]
    pub fn send(&self, call: Call, source: &Buffer, target: Target) {
        call.need(self.segment.window.put(source, target));
        job(call).memory.issued(self);
    }

    /// Gets through the window.
    #[inline(never)]
    pub fn receive(&self, call: Call, dest: &Buffer, target: Target, arrival: Arrival) {
        call.need(self.segment.window.get(dest, target));
        self.expect(call, arrival);
    }

    /// Follows an operation through the window that has a result.
    pub fn expect(&self, call: Call, arrival: Arrival) {
        match arrival {
            Arrival::Now => call.need(self.segment.window.flush(self.pe, true)),
            Arrival::ByQuiet => job(call).memory.issued(self),
        }
    }

    /// # Safety
    /// `from` is readable for `len` bytes.
    #[inline(never)]
    unsafe fn send_bytes(self, call: Call, from: *const u8, len: usize) {
        // SAFETY: the caller's promise, and a put is done with its source when it returns.
        self.send(call, &unsafe { Buffer::bytes(from, len) }, self.bytes(len));
    }

    /// # Safety
    /// `to` is writable for `len` bytes until they have arrived.
    #[inline(never)]
    unsafe fn receive_bytes(self, call: Call, to: *mut u8, len: usize, arrival: Arrival) {
        // SAFETY: the caller's promise.
        self.receive(call, &unsafe { Buffer::bytes(to, len) }, self.bytes(len), arrival);
    }
}

/// Copies bytes. A word goes in one store, since old programs wait for flags that they put.
///
/// # Safety
/// `from` is readable and `to` writable for `len` bytes.
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise; each arm has checked what else it needs.
    unsafe {
        match len {
            8 if to.cast::<u64>().is_aligned() => to.cast::<u64>().write_volatile(from.cast::<u64>().read_unaligned()),
            4 if to.cast::<u32>().is_aligned() => to.cast::<u32>().write_volatile(from.cast::<u32>().read_unaligned()),
            _ if from.addr().abs_diff(to.addr()) < len => to.copy_from(from, len),
            _ => striate_layout::copy_bytes(from, to, len),
        }
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn put(call: Call, context: ContextHandle, dest: Address, source: Address, count: usize, pe: i32, size: usize) {
    let (job, len) = (job(call), call.bytes(count, size));
    let pe = context.target(call, job, pe);
    if len == 0 {
        return;
    }
    let (place, from) = (job.memory.place(call, "dest", Reach::new(dest, len), pe), source.given(call, "source"));
    // SAFETY: the place has `len` bytes, and so has the source by the crate's contract.
    unsafe {
        let Some(to) = place.direct() else { return place.send_bytes(call, from, len) };
        copy(from, to, len);
    }
    place.wake();
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn get(
    call: Call,
    context: ContextHandle,
    dest: Address,
    source: Address,
    count: usize,
    pe: i32,
    size: usize,
    arrival: Arrival,
) {
    let (job, len) = (job(call), call.bytes(count, size));
    let pe = context.target(call, job, pe);
    if len == 0 {
        return;
    }
    let (place, to) = (job.memory.source(call, Reach::new(source, len), pe), dest.given(call, "dest"));
    // SAFETY: the place or the constant has `len` bytes, and so has the destination by the crate's contract.
    unsafe {
        match place.map_or(Ok(source.0), |place| place.direct().ok_or(place)) {
            Ok(from) => copy(from, to, len),
            Err(place) => place.receive_bytes(call, to, len, arrival),
        }
    }
}

#[inline]
pub fn put_one<W: Copy>(call: Call, context: ContextHandle, dest: Address, value: W, pe: i32) {
    let job = job(call);
    let place = job.memory.place(call, "dest", Reach::new(dest, size_of::<W>()), context.target(call, job, pe));
    // SAFETY: the place has room for the value, and is aligned where it is written as one.
    unsafe {
        match place.direct().map(<*mut u8>::cast::<W>).filter(|to| to.is_aligned()) {
            Some(to) => to.write_volatile(value),
            None => return place.send_bytes(call, [value].as_ptr().cast(), size_of::<W>()),
        }
    }
    place.wake();
}

/// `W` is an integer.
#[inline]
pub fn get_one<W: Copy>(call: Call, context: ContextHandle, source: Address, pe: i32) -> W {
    let job = job(call);
    let place = job.memory.source(call, Reach::new(source, size_of::<W>()), context.target(call, job, pe));
    // SAFETY: the place or the constant has a value's bytes, and is aligned where it is read as one. Else the get has
    // filled the value when it returns.
    unsafe {
        let Some(place) = place else { return source.0.cast::<W>().read_unaligned() };
        if let Some(from) = place.direct().map(<*mut u8>::cast::<W>).filter(|from| from.is_aligned()) {
            return from.read_volatile();
        }
        let mut value = MaybeUninit::<W>::uninit();
        place.receive_bytes(call, value.as_mut_ptr().cast(), size_of::<W>(), Arrival::Now);
        value.assume_init()
    }
}
