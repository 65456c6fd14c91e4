//! Windows: memory that other processes read and write with no matching call on this side.
//!
//! Memory that the library allocates is mapped by every member on its host, and an access is one copy from layout to
//! layout. The program's own memory, and all on other hosts, is reached through its process's [`service`].

mod access;
mod action;
mod create;
mod epoch;
pub(crate) mod link;
mod lock;
mod order;
mod pages;
pub(crate) mod service;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32};

pub use striate_shm::LockKind;
use striate_shm::{Mapping, Segment};

pub use self::access::Target;
use self::epoch::{Access, Cohorts};
use crate::watch::check::windows;
use crate::{Comm, Error, ErrorKind, Result};

/// Where a window's memory comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// From the program.
    Created,
    /// From the library, each member's on pages of its own.
    Allocated,
    /// From the library, each member's right after the one before.
    Shared,
    /// From the program, attached and detached at any time. Displacements are addresses.
    Dynamic,
}

impl Flavor {
    fn is_allocated(self) -> bool {
        matches!(self, Self::Allocated | Self::Shared)
    }
}

/// One member's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Its address in this process if it [is mapped](Window::is_mapped), and else in the member's own.
    pub address: usize,
    /// Its size in bytes.
    pub size: usize,
    /// The bytes in one unit of displacement.
    pub unit: usize,
}

/// A window.
pub struct Window {
    comm: Comm,
    flavor: Flavor,
    extents: Vec<Extent>,
    /// Each member's locks, and then the memory if the library allocated it.
    shared: Mapping,
    /// The first of the members that share that mapping, its job's segment, and the offset and length there.
    allocation: (u32, &'static Segment, u64, usize),
    /// Which members share it, unless all do.
    near: Option<Vec<bool>>,
    all_mapped: bool,
    /// This process's epoch with each member.
    access: Vec<Access>,
    /// The number of members with which there is one.
    open: AtomicU32,
    fenced: AtomicBool,
    locked_all: AtomicBool,
    cohorts: Mutex<Cohorts>,
    /// Counts flushes, so that every few can yield the core.
    polls: AtomicU32,
}

const PAGE: usize = 4096;

impl Drop for Window {
    fn drop(&mut self) {
        // The service has the address of the locks.
        service::close(self.comm.context());
    }
}

impl Window {
    /// Ends the window, collectively. Nothing may use it or its memory afterwards. Dead members are no hindrance.
    pub fn free(&self) -> Result {
        let despite_deaths = |error: Error| if error.is_failure() { Ok(()) } else { Err(error) };
        if self.comm.failed()?.size() == 0 {
            self.check_no_epoch("free the window")?;
        }
        self.flush_all(false).or_else(despite_deaths)?;
        let met = self.comm.barrier().and_then(|()| windows::turn_page(self, true));
        let is_whole = met.is_ok();
        met.or_else(despite_deaths)?;
        service::close(self.comm.context());
        let (first, segment, offset, len) = self.allocation;
        // Without the barrier, others may be using the memory yet.
        if if is_whole { self.comm.rank() == first } else { self.is_last_to_leave() } {
            segment.release(offset, len);
        }
        Ok(())
    }

    /// Takes this process's part out of the others' reach for good, with its contents. After a failed call there is no
    /// other way to know that they have stopped writing to it.
    pub fn seclude(&self) -> Result {
        service::close(self.comm.context());
        let Extent { address, size, .. } = self.extent(self.comm.rank());
        if self.flavor != Flavor::Allocated || size == 0 {
            return Ok(());
        }
        let (part, len) = (std::ptr::with_exposed_provenance_mut::<u8>(address), size.next_multiple_of(PAGE));
        let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the part has whole pages of the window's mapping to itself, which a copy of them replaces.
        let is_private = unsafe {
            let copy = libc::mmap(std::ptr::null_mut(), len, access, kind, -1, 0);
            copy != libc::MAP_FAILED && {
                copy.cast::<u8>().copy_from_nonoverlapping(part, len);
                libc::mremap(copy, len, len, libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, part) != libc::MAP_FAILED
            }
        };
        is_private.then_some(()).ok_or_else(|| Error::new(ErrorKind::Resource, "out of memory for a copy of a window"))
    }

    /// The window's own communicator, which has the ranks of the one that it was made over.
    #[inline]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// Where the memory comes from.
    #[inline]
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// A member's part.
    #[inline]
    pub fn extent(&self, rank: u32) -> Extent {
        self.extents[rank as usize]
    }

    /// Whether this process can load from and store to a member's part.
    #[inline]
    pub fn is_mapped(&self, rank: u32) -> bool {
        self.all_mapped || rank == self.comm.rank() || self.flavor.is_allocated() && self.is_near(rank)
    }

    /// Whether this process can load from and store to every member's part. It is the same on all of them.
    #[inline]
    pub fn is_all_mapped(&self) -> bool {
        self.all_mapped
    }

    #[inline]
    fn is_near(&self, rank: u32) -> bool {
        self.near.as_ref().is_none_or(|near| near[rank as usize])
    }

    /// Exposes more memory in a dynamic window.
    ///
    /// # Safety
    /// The memory stays readable and writable until it is detached or the window is freed.
    ///
    /// # Panics
    /// If the window is not dynamic.
    pub unsafe fn attach(&self, address: usize, size: usize) -> Result {
        assert_eq!(self.flavor, Flavor::Dynamic);
        let new = address..address.saturating_add(size);
        service::with_ranges(self.comm.context(), |ranges| {
            let at = ranges.partition_point(|range| range.end <= new.start);
            if ranges.get(at).is_some_and(|next| next.start < new.end) {
                return Err(Error::new(
                    ErrorKind::Argument,
                    format_args!("{size} bytes at {address:#x} overlap attached memory"),
                ));
            }
            ranges.insert(at, new);
            Ok(())
        })
    }

    /// Ends the exposure of memory that was attached at `address`.
    ///
    /// # Panics
    /// If the window is not dynamic.
    pub fn detach(&self, address: usize) -> Result {
        assert_eq!(self.flavor, Flavor::Dynamic);
        service::with_ranges(self.comm.context(), |ranges| {
            let at = ranges.binary_search_by_key(&address, |range| range.start);
            let at =
                at.map_err(|_| Error::new(ErrorKind::Argument, format_args!("no memory is attached at {address:#x}")))?;
            ranges.remove(at);
            Ok(())
        })
    }
}
