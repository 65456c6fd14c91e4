//! Memory that other ranks can reach, and the epochs in which they do.
//!
//! A rank's part is touched by others only inside an epoch. Opening one takes the window mutably on every rank, or
//! proves that every rank has lent it for reading, so no reference to memory that changes exists meanwhile.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use striate_engine::rma::{self, Extent, Flavor};
use striate_engine::{self as engine, Buffer};
use striate_layout::Layout;

use crate::comm::{agree, digest};
use crate::job::or_abort;
use crate::plain::stamp;
use crate::{Comm, Error, ErrorKind, Plain, Remote, Result};

/// A flat buffer on each rank, which the others can read and write during an [`access`](Self::access). At other
/// times it is a slice of this rank's elements. Dropping it is not collective.
pub struct Window<T> {
    /// Its communicator serves nothing but the two ends of epochs, so an opening never meets anything else.
    engine: rma::Window,
    element: PhantomData<T>,
}

impl<T: Plain> Window<T> {
    /// A window with `len` zeros on this rank. Collective; ranks may give different lengths.
    pub fn zeros(comm: &Comm, len: usize) -> Result<Self> {
        Self::for_call(comm, len, "Window::zeros", 0)
    }

    /// Makes a window for a call, if all ranks have the same digest of its arguments.
    pub(crate) fn for_call(comm: &Comm, len: usize, call: &str, arguments: u64) -> Result<Self> {
        const { assert!(align_of::<T>() <= 4096, "parts are aligned to pages only") };
        agree(comm.engine(), call, [digest(stamp::<T>()), arguments])?;
        // Too large a size must fail on all ranks, as the allocation does.
        let size = len.saturating_mul(size_of::<T>()).min(isize::MAX as usize);
        // SAFETY: the library allocates the memory.
        let engine =
            unsafe { rma::Window::new(comm.engine(), Flavor::Allocated, Extent { address: 0, size, unit: 1 })? };
        engine.lock_all(false)?;
        Ok(Self { engine, element: PhantomData })
    }

    /// A window over `len` elements at each rank's own address.
    ///
    /// # Safety
    /// They outlive the window, which is not dereferenced unless the host can load from them.
    pub(crate) unsafe fn over(comm: &Comm, address: usize, len: usize) -> Result<Self> {
        agree(comm.engine(), "DeviceWindow::new", [digest(stamp::<T>()), 0])?;
        let extent = Extent { address, size: len * size_of::<T>(), unit: 1 };
        // SAFETY: the caller's promise.
        let engine = unsafe { rma::Window::new(comm.engine(), Flavor::Created, extent)? };
        engine.lock_all(false)?;
        Ok(Self { engine, element: PhantomData })
    }

    /// Lets every rank reach all parts for as long as its `body` runs. Collective.
    ///
    /// It begins when all ranks have called it, and returns when all their operations are complete. Operations on the
    /// same element, of which one is a put, give unspecified values. If `body` panics, the job ends.
    ///
    /// ```
    /// # fn main() -> std::process::ExitCode { striate::run(2, |world| {
    /// use striate::{Selection, Window};
    ///
    /// let mut window = Window::zeros(world, 6)?;
    /// let every_other = Selection::strided(1, &[(3, 2)]);
    /// window.access(|remote| remote.put(1 - world.rank(), &every_other, &[7, 8, 9]))?;
    /// assert_eq!(*window, [0, 7, 0, 8, 0, 9]);
    /// # Ok(()) }) }
    /// ```
    ///
    /// No view of the local part exists meanwhile:
    ///
    /// ```compile_fail,E0502
    /// # fn f(window: &mut striate::Window<u8>) -> striate::Result<u8> {
    /// let local = &window[..];
    /// window.access(|_| Ok(local[0]))
    /// # }
    /// ```
    ///
    /// And the means of access does not outlast the call:
    ///
    /// ```compile_fail,E0521
    /// # fn f(window: &mut striate::Window<u8>) -> striate::Result<()> {
    /// let mut kept = None;
    /// window.access(|remote| Ok(kept = Some(remote)))
    /// # }
    /// ```
    pub fn access<'env, R>(
        &mut self,
        body: impl for<'scope> FnOnce(Remote<'scope, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        self.epoch("access", None, 0, |window| body(Remote::new(window)))
    }

    /// Runs `body` in an epoch, if all ranks have the same digest of their arguments and lend the same `source`, whose
    /// parts it may then read. The window that `body` gets must not be dereferenced while others write to it.
    pub(crate) fn epoch<R>(
        &mut self,
        call: &str,
        source: Option<&Self>,
        arguments: u64,
        body: impl FnOnce(&Self) -> Result<R>,
    ) -> Result<R> {
        // A context names one window in the whole job, and is even.
        let lent = source.map_or(1, |source| source.engine.comm().context());
        agree(self.engine.comm(), call, [lent, arguments]).map_err(|error| self.break_off(call, error))?;
        let outcome = or_abort(|| body(self));
        let ended = self.engine.flush_all(false).and(self.engine.comm().barrier());
        ended.map_err(|error| self.break_off(call, error.into())).and(outcome)
    }

    /// Makes sure after an error in an epoch that nobody writes to the memory that the caller is about to get back.
    #[cold]
    fn break_off(&self, call: &str, error: Error) -> Error {
        if error.kind() != ErrorKind::Disagreement && self.engine.seclude().is_err() {
            engine::abort(1, &format!("cannot end `{call}`: {error}"));
        }
        error
    }

    pub(crate) fn engine(&self) -> &rma::Window {
        &self.engine
    }

    /// The number of elements in a rank's part.
    pub(crate) fn len_at(&self, rank: u32) -> usize {
        self.engine.extent(rank).size / size_of::<T>()
    }

    #[inline(always)]
    fn first(&self, rank: u32) -> *mut T {
        std::ptr::with_exposed_provenance_mut(self.engine.extent(rank).address)
    }

    /// Some bytes of a rank's part.
    ///
    /// # Safety
    /// The buffer is used only in an epoch that has this window, or to read in one that has it as its source.
    ///
    /// # Panics
    /// If the layout leaves the part, or that is on another host.
    pub(crate) unsafe fn region(&self, rank: u32, layout: &Layout) -> Buffer {
        assert!(self.engine.is_mapped(rank));
        assert_within(layout, self.engine.extent(rank).size);
        // SAFETY: the bytes are in the part, which is mapped here, and the epoch keeps conflicting references away.
        unsafe { Buffer::laid_out(self.first(rank).cast(), layout.clone()) }
    }
}

/// The last defence of memory against a wrong plan.
pub(crate) fn assert_within(layout: &Layout, bytes: usize) {
    assert!(layout.bounds().start >= 0 && layout.bounds().end as usize <= bytes, "{layout:?} leaves {bytes} bytes");
}

impl<T: Plain> Deref for Window<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        let rank = self.engine.comm().rank();
        // SAFETY: the part is aligned to a page, began as zeros, and is written by others only in an epoch.
        unsafe { std::slice::from_raw_parts(self.first(rank), self.len_at(rank)) }
    }
}

impl<T: Plain> DerefMut for Window<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        let rank = self.engine.comm().rank();
        // SAFETY: as above, and others read it only in an epoch, which borrows the window.
        unsafe { std::slice::from_raw_parts_mut(self.first(rank), self.len_at(rank)) }
    }
}

impl<T> Drop for Window<T> {
    fn drop(&mut self) {
        self.engine.discard();
    }
}

impl<T: Plain> fmt::Debug for Window<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A `Remote` shows its window, so this must not look at the elements.
        f.debug_struct("Window").field("len", &self.len_at(self.engine.comm().rank())).finish_non_exhaustive()
    }
}
