//! Atomic operations: one instruction where every PE maps the segment, and else an accumulate.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use striate_engine::{Buffer, flag};
use striate_reduce::{Kernel, Op, Scalar};

use crate::boundary::{Address, Call};
use crate::context::ContextHandle;
use crate::life::job;
use crate::rma::Arrival;
use crate::segment::{Place, Reach};

/// What an operation does to its word. Signed and floating-point values are their bits.
#[derive(Clone, Copy, PartialEq)]
pub enum Change<W> {
    Keep,
    Set(W),
    /// If it is the first value, it becomes the second.
    SetIf(W, W),
    Add(W),
    And(W),
    Or(W),
    Xor(W),
}

/// An unsigned integer that the processor changes atomically.
pub trait Word: Copy + Default + PartialEq {
    const SCALAR: Scalar;

    /// Changes the word, and gives its old value.
    ///
    /// # Safety
    /// The word is aligned and writable.
    unsafe fn exchange(word: *mut Self, change: Change<Self>) -> Self;

    /// # Safety
    /// As for [`exchange`](Self::exchange).
    unsafe fn store(word: *mut Self, value: Self);
}

macro_rules! word {
    ($integer:ty, $atomic:ty, $scalar:ident) => {
        impl Word for $integer {
            const SCALAR: Scalar = Scalar::$scalar;

            // Acquire and release: a flag or a lock that is built of these must order the data around it.
            #[cfg_attr(not(debug_assertions), inline(always))]
            unsafe fn exchange(word: *mut Self, change: Change<Self>) -> Self {
                // SAFETY: the caller's promise.
                let word = unsafe { <$atomic>::from_ptr(word) };
                match change {
                    Change::Keep => word.load(Ordering::Acquire),
                    Change::Set(value) => word.swap(value, Ordering::AcqRel),
                    Change::SetIf(old, new) => {
                        word.compare_exchange(old, new, Ordering::AcqRel, Ordering::Acquire).unwrap_or_else(|old| old)
                    }
                    Change::Add(value) => word.fetch_add(value, Ordering::AcqRel),
                    Change::And(value) => word.fetch_and(value, Ordering::AcqRel),
                    Change::Or(value) => word.fetch_or(value, Ordering::AcqRel),
                    Change::Xor(value) => word.fetch_xor(value, Ordering::AcqRel),
                }
            }

            #[inline]
            unsafe fn store(word: *mut Self, value: Self) {
                // SAFETY: the caller's promise.
                unsafe { <$atomic>::from_ptr(word) }.store(value, Ordering::Release);
            }
        }
    };
}

word!(u32, AtomicU32, U32);
word!(u64, AtomicU64, U64);

/// The place of the argument `name`, which is `count` aligned words of `size` bytes.
#[inline]
pub fn words(call: Call, name: &str, address: Address, count: usize, size: usize, pe: u32) -> Place<'static> {
    #[cold]
    fn misaligned(call: Call, name: &str, address: Address, size: usize) -> ! {
        call.fail(format_args!("{name} = {:p} is not aligned to its {size} bytes", address.0))
    }
    if address.addr() & (size - 1) != 0 {
        misaligned(call, name, address, size);
    }
    job(call).memory.place(call, name, Reach::new(address, call.bytes(count, size)), pe)
}

/// These need a place that came from [`words`].
impl Place<'_> {
    #[inline]
    fn coherent<W>(&self) -> Option<*mut W> {
        self.segment.is_coherent.then(|| self.part.mapped.wrapping_add(self.offset).cast())
    }

    /// Changes the word.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn update<W: Word>(self, call: Call, change: Change<W>) {
        // SAFETY: the place is an aligned word.
        unsafe {
            match (self.coherent(), change) {
                (Some(word), Change::Set(value)) => W::store(word, value),
                (Some(word), _) => _ = W::exchange(word, change),
                (None, _) => return self.accumulate(call, change, None, Arrival::ByQuiet),
            }
        }
        self.wake();
    }

    /// Changes the word, and gives its old value.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn fetch<W: Word>(self, call: Call, change: Change<W>) -> W {
        let old = match self.coherent() {
            // SAFETY: the place is an aligned word.
            Some(word) => unsafe { W::exchange(word, change) },
            None => self.fetch_through_window(call, change),
        };
        match change {
            Change::Keep => self.polled(call),
            Change::SetIf(expected, _) if old != expected => self.polled(call),
            _ => self.wake(),
        }
        old
    }

    #[inline(never)]
    pub fn fetch_through_window<W: Word>(self, call: Call, change: Change<W>) -> W {
        let mut old = W::default();
        // SAFETY: the result has arrived when the call returns.
        unsafe { self.accumulate(call, change, Some(&raw mut old), Arrival::Now) };
        old
    }

    /// Follows a look at a word. The caller may be in a loop, waiting for a change that needs this core or this
    /// process's progress.
    #[inline(never)]
    fn polled(self, call: Call) {
        if self.segment.is_coherent {
            call.need(self.segment.window.flush(self.pe, true));
        } else if !self.part.mapped.is_null() {
            call.need(flag::test(|| None::<()>));
        }
    }

    /// # Safety
    /// `old` is writable until it has arrived.
    #[inline(never)]
    unsafe fn accumulate<W: Word>(self, call: Call, change: Change<W>, old: Option<*mut W>, arrival: Arrival) {
        // SAFETY: the caller vouches for the result, and an operand is done with once its operation has been issued.
        let buffer = |word: *const W| unsafe { Buffer::bytes(word.cast(), size_of::<W>()) };
        let (window, target, old) = (&self.segment.window, self.bytes(size_of::<W>()), old.map(|old| buffer(old)));
        let combine = |op, value: W| {
            let kernel = Kernel::new(op, W::SCALAR).expect("words have every operation");
            window.accumulate(&buffer(&value), old.as_ref(), target.clone(), kernel)
        };
        call.need(match change {
            Change::Keep => combine(Op::NoOp, W::default()),
            Change::Set(value) => combine(Op::Replace, value),
            Change::Add(value) => combine(Op::Sum, value),
            Change::And(value) => combine(Op::BitAnd, value),
            Change::Or(value) => combine(Op::BitOr, value),
            Change::Xor(value) => combine(Op::BitXor, value),
            Change::SetIf(expected, new) => {
                let old = old.as_ref().expect("a comparison always fetches");
                window.compare_and_swap(&buffer(&new), &buffer(&expected), old, target.clone())
            }
        });
        self.expect(call, arrival);
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn locate<W: Word>(call: Call, context: ContextHandle, address: Address, change: Change<W>, pe: i32) -> Place<'static> {
    let name = if matches!(change, Change::Keep) { "source" } else { "dest" };
    words(call, name, address, 1, size_of::<W>(), context.target(call, job(call), pe))
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn update<W: Word>(call: Call, context: ContextHandle, dest: Address, change: Change<W>, pe: i32) {
    locate(call, context, dest, change, pe).update(call, change);
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn fetch<W: Word>(call: Call, context: ContextHandle, dest: Address, change: Change<W>, pe: i32) -> W {
    locate(call, context, dest, change, pe).fetch(call, change)
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn fetch_by_quiet<W: Word>(
    call: Call,
    context: ContextHandle,
    old: Address,
    dest: Address,
    change: Change<W>,
    pe: i32,
) {
    let place = locate(call, context, dest, change, pe);
    match place.coherent::<W>() {
        Some(_) => old.cast().reply(call, "fetch", place.fetch(call, change)),
        // SAFETY: by the crate's contract the program leaves the result alone until a quiet.
        None => unsafe { place.accumulate(call, change, Some(old.cast().given(call, "fetch")), Arrival::ByQuiet) },
    }
}
