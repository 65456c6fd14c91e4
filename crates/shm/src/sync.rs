//! The primitives that the rings, the bell and the locks are built from. `tests/interleavings` compiles those files
//! over loom's instead.

pub use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering, compiler_fence};
pub use std::sync::{Mutex, MutexGuard};
pub use std::thread::yield_now;

use rustix::thread::{MembarrierCommand, membarrier, membarrier_query};

/// A number that no other running thread has, and that is above 1.
#[inline(always)]
pub fn this_thread() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the x86-64 ABI keeps the address of the thread's control block in its first word. A thread-local
    // variable would cost a call in a shared library.
    unsafe {
        let address;
        std::arch::asm!("mov {}, fs:0", out(reg) address, options(nostack, preserves_flags, pure, readonly));
        address
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::pthread_self() as usize
    }
}

/// The free half of a pair of fences, which counts as a full one against [`heavy_fence`].
#[inline(always)]
pub fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

/// Whether the kernel offers [`heavy_fence`].
pub fn has_heavy_fence() -> bool {
    membarrier_query().contains_command(MembarrierCommand::PrivateExpedited)
}

/// Has the kernel run a fence in every thread of the process.
pub fn heavy_fence() -> std::io::Result<()> {
    membarrier(MembarrierCommand::RegisterPrivateExpedited)?;
    Ok(membarrier(MembarrierCommand::PrivateExpedited)?)
}
