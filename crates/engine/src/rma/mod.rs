//! Windows: memory that other processes read and write with no matching call on this side.
//!
//! Memory that the library allocates is mapped by every member, and an access is one copy from layout to layout.
//! The program's own memory is reached through its process's [`service`]. Locks always live in shared memory.

mod access;
mod action;
mod epoch;
pub(crate) mod link;
mod lock;
mod pages;
pub(crate) mod service;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32};

pub use striate_shm::LockKind;
use striate_shm::Mapping;

pub use self::access::Target;
use self::epoch::{Access, Cohorts};
use self::lock::Locks;
use crate::host::host;
use crate::{Comm, Error, ErrorKind, Result, fresh_context, jobs};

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

/// One member's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// Its address in this process if the library allocated it, and else in the member's own.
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
    /// The offset and length of that in the segment of the first member's job.
    allocation: (u64, usize),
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

/// Every member's words.
fn exchange<const N: usize>(comm: &Comm, mine: [u64; N]) -> Result<Vec<[u64; N]>> {
    let all = comm.allgather(mine.map(u64::to_ne_bytes).as_flattened())?;
    Ok(all.as_chunks::<8>().0.as_chunks::<N>().0.iter().map(|words| words.map(u64::from_ne_bytes)).collect())
}

/// Gives every member an error if any has one, and else the first member's word.
fn agree(comm: &Comm, mine: Result<u64>) -> Result<u64> {
    let all = exchange(comm, [u64::from(mine.is_err()), *mine.as_ref().unwrap_or(&0)])?;
    match all.iter().position(|&[failed, _]| failed != 0) {
        Some(rank) => {
            mine.and(Err(Error::new(ErrorKind::Resource, format_args!("rank {rank} has no room for the window"))))
        }
        None => Ok(all[0][1]),
    }
}

impl Window {
    /// Makes a window, collectively over an intracommunicator. `mine.address` counts only for [`Flavor::Created`].
    ///
    /// # Safety
    /// The memory of a created window stays readable and writable until the window is freed.
    pub unsafe fn new(comm: &Comm, flavor: Flavor, mine: Extent) -> Result<Self> {
        let (segment, first) = (jobs::home(comm.group().peer(0)).0, comm.rank() == 0);
        let words = exchange(comm, [mine.address as u64, mine.size as u64, mine.unit as u64, fresh_context()])?;
        let comm = Comm::new(words[0][3], comm.group().clone(), None);
        let extent = |&[address, size, unit, _]: &[u64; 4]| Extent {
            address: address as usize,
            size: size as usize,
            unit: unit as usize,
        };
        let mut extents: Vec<_> = words.iter().map(extent).collect();
        let mapped = matches!(flavor, Flavor::Allocated | Flavor::Shared);
        let mut len = (extents.len() * size_of::<Locks>()).next_multiple_of(PAGE);
        for extent in extents.iter_mut().filter(|_| mapped) {
            extent.address = len;
            let taken = if flavor == Flavor::Shared { extent.size } else { extent.size.next_multiple_of(PAGE) };
            len = len.saturating_add(taken);
        }
        let offset = agree(&comm, if first { segment.allocate(len).map_err(Error::from) } else { Ok(0) })?;
        let shared = segment.map(offset, len).map_err(Error::from).and_then(|shared| {
            if !mapped {
                service::open(comm.context())?;
            }
            if flavor == Flavor::Created {
                service::with_ranges(comm.context(), |ranges| {
                    ranges.push(mine.address..mine.address.saturating_add(mine.size))
                });
            }
            Ok(shared)
        });
        if let Err(error) = agree(&comm, shared.as_ref().map(|_| 0).map_err(Error::clone)) {
            service::close(comm.context());
            return Err(error);
        }
        let shared = shared?;
        extents.iter_mut().filter(|_| mapped).for_each(|extent| extent.address += shared.base().expose_provenance());
        Ok(Self {
            access: extents.iter().map(|_| Access::default()).collect(),
            comm,
            flavor,
            extents,
            shared,
            allocation: (offset, len),
            open: AtomicU32::new(0),
            fenced: AtomicBool::new(false),
            locked_all: AtomicBool::new(false),
            cohorts: Mutex::default(),
            polls: AtomicU32::new(0),
        })
    }

    /// Ends the window, collectively. Nothing may use it or its memory afterwards.
    pub fn free(&self) -> Result {
        self.check_no_epoch("free the window")?;
        self.flush_all(false)?;
        self.comm.barrier()?;
        service::close(self.comm.context());
        if self.comm.rank() == 0 {
            host().segment.release(self.allocation.0, self.allocation.1);
        }
        Ok(())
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
        matches!(self.flavor, Flavor::Allocated | Flavor::Shared) || rank == self.comm.rank()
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
