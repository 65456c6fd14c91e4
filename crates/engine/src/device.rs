//! Buffers in the memory of a device.
//!
//! To the rest of the engine such a buffer is one with gaps, so no path for contiguous data knows of devices. Its
//! origin is the address of its [`Region`], which its layout keeps alive.

pub use striate_device::*;

use crate::{Buffer, ErrorKind};

impl From<Error> for crate::Error {
    #[cold]
    fn from(cause: Error) -> Self {
        let kind = match cause {
            Error::Argument(_) => ErrorKind::Argument,
            Error::Bounds(_) => ErrorKind::Buffer,
            _ => ErrorKind::Device,
        };
        Self::new(kind, cause)
    }
}

/// A device that fails in the middle of a transfer has lost bytes which a peer is waiting for.
pub(crate) fn or_abort(outcome: Result) {
    if let Err(cause) = outcome {
        crate::abort(1, &format!("a transfer to or from a device has failed: {cause}"));
    }
}

impl Buffer {
    /// The same buffer if its addresses are the host's, and else the bytes on a device that they stand for. Callers
    /// on fast paths ask [`may_be_in_use`] first.
    ///
    /// # Errors
    /// If it does not lie within one allocation of the device, or there is no compiler for its kernel.
    #[cold]
    pub fn recognised(self) -> crate::Result<Self> {
        if self.is_empty() || self.region().is_some() || !may_be_in_use() {
            return Ok(self);
        }
        let bounds = self.layout().map_or(0..self.len() as isize, striate_layout::Layout::bounds);
        // SAFETY: the buffer's maker vouches for its memory.
        let find = |offset| unsafe { locate(self.origin().addr().wrapping_add_signed(offset)) };
        let found = match find(bounds.start)? {
            Some((memory, offset)) => Some((memory, (offset as isize).wrapping_sub(bounds.start))),
            // Data that begins before a device's buffer must be refused too.
            None if self.layout().is_none() => None,
            None => find(bounds.end - 1)?.map(|(memory, offset)| (memory, offset as isize - (bounds.end - 1))),
        };
        let Some((memory, origin)) = found else { return Ok(self) };
        let layout = self.layout().cloned().map_or_else(|| striate_layout::Layout::run(self.len()), Ok)?;
        // SAFETY: as above.
        let whole = unsafe { Self::on_device(Region::new(&memory, origin, layout)?)? };
        let part = whole.part(self.start(), self.len());
        Ok(self.stamp().into_iter().fold(part, Self::stamped))
    }

    /// Copies `len` bytes to `target`, where one of the two is on a device.
    #[cold]
    pub(crate) fn copy_with_device(&self, target: &Self, len: usize) {
        or_abort(match (self.region(), target.region()) {
            (Some((from, position)), Some(to)) => from.copy_to(position, to, len),
            (Some((from, start)), None) => from.read(start..start + len, start, len, |done, bytes, part| {
                // SAFETY: the part is readable, and is staging memory.
                unsafe { target.write(done, bytes, part) };
                Ok(())
            }),
            (None, Some((to, start))) => {
                // SAFETY: the part is writable, and is staging memory.
                to.write(start..start + len, start, len, |done, bytes, part| unsafe { self.read(done, bytes, part) })
            }
            (None, None) => unreachable!("one of the two is on a device"),
        })
    }

    /// [`read`](Self::read) on a device. The buffer is read from its start on, and what follows is fetched ahead.
    #[cold]
    pub(crate) unsafe fn read_device(&self, position: usize, to: *mut u8, len: usize) {
        let (region, start) = self.region().expect("the buffer is on a device");
        // SAFETY: the caller's promise.
        or_abort(unsafe { region.read_bytes(start..start + self.len(), start + position, to, len) });
    }

    /// [`write`](Self::write) on a device, of a piece of the bytes `whole`. They are in place after the last piece.
    #[cold]
    pub(crate) unsafe fn write_device(
        &self,
        whole: std::ops::Range<usize>,
        position: usize,
        from: *const u8,
        len: usize,
    ) {
        let (region, start) = self.region().expect("the buffer is on a device");
        // SAFETY: the caller's promise.
        or_abort(unsafe { region.write_bytes(start + whole.start..start + whole.end, start + position, from, len) });
    }
}
