//! Counts the instructions of the calling thread with the processor's own counter.

use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{self, NonNull};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// The first published form of the kernel's `perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    sampling: [u64; 3],
    flags: u64,
    rest: [u64; 2],
}

/// The start of the kernel's `perf_event_mmap_page`.
#[repr(C)]
struct Page {
    versions: [u32; 2],
    lock: u32,
    index: u32,
    offset: i64,
    times: [u64; 2],
    capabilities: u64,
    width: u16,
}

const HARDWARE: u32 = 0;
const INSTRUCTIONS: u64 = 1;
/// A pinned counter is never shared in turns with others, so its count needs no scaling.
const PINNED: u64 = 1 << 2;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const CLOSE_ON_EXEC: libc::c_ulong = 1 << 3;

/// The calling thread's count of instructions in user mode. It stays on that thread.
pub struct Instructions {
    descriptor: OwnedFd,
    page: Option<NonNull<Page>>,
}

impl Instructions {
    /// Starts counting. `None` where the processor's counters are not offered.
    pub fn open() -> Option<Self> {
        Self::of_event(HARDWARE, INSTRUCTIONS)
    }

    fn of_event(kind: u32, config: u64) -> Option<Self> {
        let (size, flags) = (size_of::<Attributes>() as u32, PINNED | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR);
        let attributes = Attributes { kind, size, config, flags, ..Attributes::default() };
        let (this_thread, any_cpu, no_group) = (0, -1, -1);
        // SAFETY: the kernel reads `size` bytes of the attributes. The descriptor and the mapping are new.
        unsafe {
            let raw = libc::syscall(
                libc::SYS_perf_event_open,
                &raw const attributes,
                this_thread,
                any_cpu,
                no_group,
                CLOSE_ON_EXEC,
            );
            let descriptor = (raw >= 0).then(|| OwnedFd::from_raw_fd(raw as i32))?;
            let len = rustix::param::page_size();
            let page = mmap(ptr::null_mut(), len, ProtFlags::READ, MapFlags::SHARED, &descriptor, 0);
            Some(Self { descriptor, page: page.ok().and_then(|page| NonNull::new(page.cast())) })
        }
    }

    /// The count so far. It takes a system call only where `rdpmc` is not permitted.
    #[inline]
    pub fn read(&self) -> u64 {
        self.read_register().unwrap_or_else(|| {
            let mut count = [0; 8];
            rustix::io::read(&self.descriptor, &mut count).map_or(0, |_| u64::from_ne_bytes(count))
        })
    }

    #[cfg(target_arch = "x86_64")]
    #[inline]
    fn read_register(&self) -> Option<u64> {
        const USER_RDPMC: u64 = 1 << 2;
        let page = self.page?.as_ptr();
        // SAFETY: the page is mapped, and `rdpmc` runs only while it says that this is permitted. The kernel changes
        // the page only while this thread is interrupted, and then changes `lock`; volatile reads keep their order.
        unsafe {
            loop {
                let lock = (&raw const (*page).lock).read_volatile();
                let Page { index, offset, capabilities, width, .. } = page.read_volatile();
                if index == 0 || capabilities & USER_RDPMC == 0 || !(1..=64).contains(&width) {
                    return None;
                }
                let (low, high): (u32, u32);
                std::arch::asm!("rdpmc", in("ecx") index - 1, out("eax") low, out("edx") high, options(nostack));
                if (&raw const (*page).lock).read_volatile() == lock {
                    let (register, spare) = ((u64::from(high) << 32 | u64::from(low)) as i64, 64 - width);
                    return Some(offset.wrapping_add(register << spare >> spare) as u64);
                }
            }
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn read_register(&self) -> Option<u64> {
        None
    }
}

impl Drop for Instructions {
    fn drop(&mut self) {
        if let Some(page) = self.page {
            // SAFETY: the mapping is this value's, and is not used again.
            let _ = unsafe { munmap(page.as_ptr().cast(), rustix::param::page_size()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_structures_are_the_kernels() {
        assert_eq!((size_of::<Attributes>(), std::mem::offset_of!(Attributes, flags)), (64, 40));
        assert_eq!((std::mem::offset_of!(Page, capabilities), std::mem::offset_of!(Page, width)), (40, 48));
    }

    #[test]
    fn a_counter_grows_with_work() {
        // Most guests have no hardware counters. The kernel's clock of the thread is opened and read in the same way.
        let (software, task_clock) = (1, 1);
        let Some(counter) = Instructions::open().or_else(|| Instructions::of_event(software, task_clock)) else {
            return eprintln!("skipped: perf_event_open is not permitted");
        };
        let before = counter.read();
        (0..1_000_000).for_each(|turn| _ = std::hint::black_box(turn));
        assert!(counter.read() > before + 100_000);
    }
}
