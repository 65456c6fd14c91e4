//! Fence and quiet. All contexts share one record of what is in flight.
//!
//! Operations through a window reach each PE in order, and stores through a mapping are done at once. So a fence has
//! work only where a store could overtake an operation: at a PE whose heap this process maps.

use std::sync::atomic::{self, AtomicU64, Ordering};

use striate_engine::watch;

use crate::boundary::{Call, Ptr};
use crate::context::ContextHandle;
use crate::life::job;
use crate::segment::{Memory, Place, Segment};

/// Counts operations that were issued and those that are complete. With a mere flag, one thread could find it cleared
/// while another still waits for both threads' operations.
#[derive(Default)]
pub struct Ledger {
    issued: AtomicU64,
    completed: AtomicU64,
}

impl Ledger {
    /// The operations so far, if some may be in flight.
    #[inline]
    fn open(&self) -> Option<u64> {
        // Acquire: whoever sees a count sees the operations that it counts, or their results.
        let issued = self.issued.load(Ordering::Acquire);
        (self.completed.load(Ordering::Acquire) < issued).then_some(issued)
    }

    fn settle(&self, complete: impl FnOnce()) {
        if let Some(issued) = self.open() {
            complete();
            self.completed.fetch_max(issued, Ordering::Release);
        }
    }
}

impl Segment {
    #[inline(never)]
    fn complete(&self, call: Call) {
        // The window asks all PEs at once, after which the flush of each has nothing to wait for.
        if self.parts.iter().filter_map(|part| part.in_flight.open()).nth(1).is_some() {
            call.need(self.window.flush_all(false));
        }
        (0..self.parts.len() as u32).for_each(|pe| self.complete_at(call, pe));
    }

    fn complete_at(&self, call: Call, pe: u32) {
        self.parts[pe as usize].in_flight.settle(|| call.need(self.window.flush(pe, false)));
    }
}

impl Memory {
    /// Records an operation that has been issued through a window.
    pub fn issued(&self, place: &Place) {
        place.part.in_flight.issued.fetch_add(1, Ordering::Release);
        self.in_flight.issued.fetch_add(1, Ordering::Release);
        place.wake();
    }

    /// Completes the operations on one PE.
    pub fn complete_at(&self, call: Call, pe: u32) {
        self.segments().for_each(|segment| segment.complete_at(call, pe));
    }

    /// Completes all operations that went through a window.
    #[inline]
    pub fn complete(&self, call: Call) {
        self.in_flight.settle(|| self.segments().for_each(|segment| segment.complete(call)));
    }

    /// Keeps a later operation at `place` from overtaking earlier ones on its PE.
    #[inline]
    pub fn order_before(&self, call: Call, place: &Place) {
        if !place.part.mapped.is_null() && self.in_flight.open().is_some() {
            self.complete_at(call, place.pe);
        }
        watch::order_accesses();
        atomic::fence(Ordering::Release);
    }
}

#[inline]
pub fn fence(call: Call, context: ContextHandle) {
    let job = job(call);
    if context.is_given(call) && job.memory.in_flight.open().is_some() {
        match job.shared.comm.size() == job.size {
            true => job.memory.complete(call),
            false => job.shared.comm.group().peers().for_each(|peer| job.memory.complete_at(call, peer.0)),
        }
    }
    watch::order_accesses();
    atomic::fence(Ordering::Release);
}

#[inline]
pub fn quiet(call: Call, context: ContextHandle) {
    if context.is_given(call) {
        job(call).memory.complete(call);
    }
    atomic::fence(Ordering::SeqCst);
}

pub fn pe_quiet(call: Call, context: ContextHandle, pes: Ptr<i32>, count: usize) {
    let job = job(call);
    for index in (0..count).filter(|_| context.is_given(call)) {
        job.memory.complete_at(call, context.target(call, job, pes.read(call, "target_pes", index)));
    }
    atomic::fence(Ordering::SeqCst);
}
