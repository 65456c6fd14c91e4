//! A segment on the heap, and a courier that does nothing, for the rings to stand on.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Mailbox, Result};

const PAGE: usize = 4096;

#[repr(align(4096))]
struct Pages([u8; 3 * PAGE]);

/// The first page is the one mailbox, and each other can hold a ring.
pub struct Segment {
    pages: *mut Pages,
    end: AtomicU64,
}

pub struct Mapping(*mut u8);

thread_local! {
    /// Each execution starts the same one afresh.
    static SEGMENT: &'static Segment =
        Box::leak(Box::new(Segment { pages: Box::leak(Box::new(Pages([0; _]))), end: AtomicU64::new(0) }));
}

impl Segment {
    pub fn current() -> &'static Self {
        SEGMENT.with(|&segment| segment)
    }

    pub fn clear(&self) {
        // SAFETY: the pages are leaked, and nothing of the last execution refers to them.
        unsafe { self.pages.write_bytes(0, 1) };
        self.end.store(PAGE as u64, Ordering::Relaxed);
    }

    pub fn mailbox(&self, _rank: u32) -> &Mailbox {
        // SAFETY: zeroes are a mailbox, and it has the first page to itself.
        unsafe { &*self.pages.cast() }
    }

    pub fn allocate(&self, _len: usize) -> Result<u64> {
        Ok(self.end.fetch_add(PAGE as u64, Ordering::Relaxed))
    }

    pub fn map(&self, offset: u64, len: usize) -> Result<Mapping> {
        assert!(len <= PAGE && offset as usize + len <= size_of::<Pages>());
        Ok(Mapping(self.pages.cast::<u8>().wrapping_add(offset as usize)))
    }

    pub fn release(&self, _offset: u64, _len: usize) {}
}

impl Mapping {
    pub fn base(&self) -> *mut u8 {
        self.0
    }

    pub fn blank(&self) {}
}

pub mod courier {
    pub const TRIAL: usize = 0;

    pub fn prefetch<const WRITE: bool>(_first: *const u8, _len: usize) {}

    #[derive(Default)]
    pub struct Courier {}

    impl Courier {
        pub const PLAIN: Self = Self {};

        pub fn wants_trial(&self, _len: usize) -> bool {
            false
        }

        pub unsafe fn trial(&self, _spare: *mut u8) {}
    }
}

pub mod remote {
    pub struct Identity;
}
