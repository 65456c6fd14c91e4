//! Appends to a file through a shared mapping of its end.
//!
//! The kernel owns the pages, so a store survives `kill -9`. Blocks are allocated before they are mapped, so a full
//! disk is an error here and not a bus error at a later store.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::{Errno, retry_on_intr};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::process::{Resource, getrlimit};

use crate::Stop;
use crate::format::LONGEST_NUMBER;

/// Windows grow with the file between these sizes, so that a short trace takes little disk and a long one few calls.
const SMALLEST: u64 = 64 << 10;
const LARGEST: u64 = 1 << 20;

pub struct Window {
    file: File,
    limit: u64,
    /// The mapping: `len` bytes from byte `start` of the file, of which `used` are written. `used <= len`.
    base: *mut u8,
    len: usize,
    start: u64,
    used: usize,
}

// SAFETY: the mapping belongs to this value alone, and to no thread.
unsafe impl Send for Window {}

/// The most bytes that a record with these fields takes.
#[inline(always)]
pub fn room_for(numbers: usize, texts: &[&[u8]]) -> usize {
    1 + numbers * LONGEST_NUMBER + texts.iter().map(|text| LONGEST_NUMBER + text.len()).sum::<usize>()
}

impl Window {
    /// At the start of an empty file, with no room yet.
    pub fn new(file: File, limit: u64) -> Self {
        // Growing a file past the process's own limit would raise SIGXFSZ.
        let limit = limit.min(getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX));
        Self { file, limit, base: ptr::null_mut(), len: 0, start: 0, used: 0 }
    }

    #[inline(always)]
    pub fn room(&self) -> usize {
        self.len - self.used
    }

    /// Moves on so that `wanted` bytes fit. After an error the room is what it was.
    pub fn advance(&mut self, wanted: usize) -> Result<(), Stop> {
        let position = self.start + self.used as u64;
        let end = (position + wanted as u64 + position.clamp(SMALLEST, LARGEST)).min(self.limit);
        if end < position + wanted as u64 {
            return Err(Stop::Limit(self.limit));
        }
        let start = position - position % rustix::param::page_size() as u64;
        let len = (end - start) as usize;
        let base = self.allocate(end).and_then(|()| self.map(start, len));
        let base = base.map_err(|errno| Stop::System(errno.raw_os_error()))?;
        self.unmap();
        (self.base, self.len, self.start, self.used) = (base, len, start, (position - start) as usize);
        Ok(())
    }

    fn allocate(&self, end: u64) -> Result<(), Errno> {
        let from = self.start + self.len as u64;
        let len = end.saturating_sub(from);
        match retry_on_intr(|| fallocate(&self.file, FallocateFlags::empty(), from, len.max(1))) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => {
                // A network file system reports a full disk only when it is made to write.
                let written = self.file.write_all_at(&vec![0; len as usize], from).and_then(|()| self.file.sync_data());
                written.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))
            }
            outcome => outcome,
        }
    }

    fn map(&self, start: u64, len: usize) -> Result<*mut u8, Errno> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the mapping is new, and nothing else refers to it before this function returns it.
        unsafe {
            let base = mmap(ptr::null_mut(), len, access, MapFlags::SHARED, &self.file, start)?;
            // This takes all the page faults at once, and returns what would have been a bus error. Old kernels lack it.
            if madvise(base, len, Advice::LinuxPopulateWrite) == Err(Errno::FAULT) {
                munmap(base, len)?;
                return Err(Errno::NOSPC);
            }
            Ok(base.cast())
        }
    }

    fn unmap(&mut self) {
        if self.len > 0 {
            // SAFETY: the mapping is this value's, and no reference into it outlives `append`.
            let _ = unsafe { munmap(self.base.cast(), self.len) };
        }
        (self.start, self.len, self.used) = (self.start + self.used as u64, 0, 0);
    }

    /// Appends a record, unless there is less room than [`room_for`] its fields.
    #[inline(always)]
    pub fn append<const N: usize>(&mut self, tag: u8, numbers: [u64; N], texts: &[&[u8]]) {
        if self.room() < room_for(N, texts) {
            return;
        }
        // SAFETY: all that is written lies within `room_for` bytes after `used`, and those are mapped.
        unsafe {
            let first = self.base.add(self.used);
            let mut next = numbers.into_iter().fold(first.add(1), |next, number| put(next, number));
            for text in texts {
                next = put(next, text.len() as u64);
                next.copy_from_nonoverlapping(text.as_ptr(), text.len());
                next = next.add(text.len());
            }
            // The tag comes last, so a process that is killed here leaves a zero and not half a record.
            compiler_fence(Ordering::Release);
            first.write_volatile(tag);
            self.used = next.offset_from_unsigned(self.base);
        }
    }

    /// Gives the unused end back to the disk. No room is left.
    pub fn close(&mut self) {
        self.unmap();
        // Zeroes at the end read like the end itself, so a failure loses nothing.
        let _ = self.file.set_len(self.start);
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        self.unmap();
    }
}

/// Writes LEB128, and gives the address after it.
///
/// # Safety
/// [`LONGEST_NUMBER`] bytes at `next` are writable.
#[inline(always)]
unsafe fn put(mut next: *mut u8, mut number: u64) -> *mut u8 {
    // SAFETY: 64 bits make at most ten groups of seven.
    unsafe {
        while number >= 0x80 {
            next.write(number as u8 | 0x80);
            (next, number) = (next.add(1), number >> 7);
        }
        next.write(number as u8);
        next.add(1)
    }
}
