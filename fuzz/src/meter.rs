//! Measures the memory and the processor time that a thread uses.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rustix::time::{ClockId, clock_gettime};

pub struct Cost {
    /// The most that was allocated at once.
    pub bytes: usize,
    pub seconds: f64,
}

thread_local! {
    /// The bytes held now, and the most so far.
    static HELD: Cell<(isize, isize)> = const { Cell::new((0, 0)) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(change: isize) {
    let (now, most) = HELD.get();
    let now = now.saturating_add(change);
    HELD.set((now, most.max(now)));
}

// SAFETY: every request goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

fn seconds() -> f64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

pub fn measure<T>(work: impl FnOnce() -> T) -> (T, Cost) {
    HELD.set((0, 0));
    let start = seconds();
    let result = work();
    (result, Cost { bytes: HELD.get().1 as usize, seconds: seconds() - start })
}
