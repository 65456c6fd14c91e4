//! What the rest of the crate needs of a back end: one queue, on which all work runs in order.

use crate::{Footprint, Result};

/// A buffer, a kernel or an event, in the back end's own terms.
pub(crate) type Handle = usize;

/// A byte of a buffer.
pub(crate) type Place = (Handle, usize);

/// An argument of a kernel.
#[derive(Clone, Copy)]
pub(crate) enum Raw<'a> {
    Buffer(Handle),
    Bytes(&'a [u8]),
    /// So many bytes of local memory.
    Local(usize),
}

/// Unless it says that it waits, a method only adds to the queue.
///
/// The `unsafe` ones need handles that are live and of this driver, and ranges that lie within their buffers. Host
/// memory must stay valid, and be left alone, until the work is known to be done.
pub(crate) trait Driver: Send + Sync {
    /// The queue or the stream.
    fn queue(&self) -> Handle;

    fn allocate(&self, len: usize) -> Result<Handle>;
    /// Gives up a buffer once the work that uses it is done.
    unsafe fn free(&self, buffer: Handle);
    /// Host memory that the device can reach directly, and its address.
    fn pin(&self, len: usize) -> Result<(Handle, *mut u8)>;
    unsafe fn unpin(&self, pinned: Handle, first: *mut u8);

    unsafe fn zero(&self, buffer: Handle, len: usize) -> Result;
    unsafe fn upload(&self, from: *const u8, to: Place, len: usize) -> Result;
    unsafe fn download(&self, from: Place, to: *mut u8, len: usize) -> Result;
    unsafe fn copy(&self, from: Place, to: Place, len: usize) -> Result;

    /// An event for the work so far, which this sets going.
    fn mark(&self) -> Result<Handle>;
    /// Waits for an event, and gives it up.
    unsafe fn wait(&self, event: Handle) -> Result;
    /// Waits for the work so far.
    fn finish(&self) -> Result;
    /// Makes later work wait for what another queue or stream of the same context holds now.
    unsafe fn follow(&self, queue: Handle) -> Result;

    /// A program, and its kernel of that name.
    fn compile(&self, source: &str, name: &str) -> Result<(Handle, Handle)>;
    unsafe fn discard(&self, program: Handle, kernel: Handle);
    unsafe fn footprint(&self, kernel: Handle) -> Result<Footprint>;
    /// No other thread launches the same kernel meanwhile.
    unsafe fn launch(&self, kernel: Handle, groups: [usize; 3], group: [usize; 3], arguments: &[Raw]) -> Result;
}
