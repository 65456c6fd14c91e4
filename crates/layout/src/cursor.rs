//! A safe, resumable position in a layout's stream.

use crate::{Error, Layout, Result};

/// Packs or unpacks a layout in steps of any size. It can stop, resume or jump at any byte.
#[derive(Clone, Debug)]
pub struct Cursor<'a> {
    layout: &'a Layout,
    position: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(layout: &'a Layout) -> Self {
        Self { layout, position: 0 }
    }

    /// The next byte of the stream.
    pub fn position(&self) -> usize {
        self.position
    }

    /// How many bytes of the stream are left.
    pub fn remaining(&self) -> usize {
        self.layout.size() - self.position
    }

    /// Jumps to a byte of the stream, or to its end if that comes first.
    pub fn seek(&mut self, position: usize) {
        self.position = position.min(self.layout.size());
    }

    /// Packs the next bytes out of `data`, whose byte `origin` is the layout's origin, and returns how many.
    ///
    /// # Errors
    /// If the layout reaches outside `data`.
    pub fn pack(&mut self, data: &[u8], origin: usize, packed: &mut [u8]) -> Result<usize> {
        let (position, len) = self.advance(data.len(), origin, packed.len())?;
        // SAFETY: `advance` checked the layout against `data` and the length against both the stream and `packed`.
        unsafe { self.layout.pack(data.as_ptr().wrapping_add(origin), position, packed.as_mut_ptr(), len) };
        Ok(len)
    }

    /// Unpacks the next bytes into `data`, whose byte `origin` is the layout's origin, and returns how many.
    ///
    /// # Errors
    /// If the layout reaches outside `data`.
    pub fn unpack(&mut self, data: &mut [u8], origin: usize, packed: &[u8]) -> Result<usize> {
        let (position, len) = self.advance(data.len(), origin, packed.len())?;
        // SAFETY: `advance` checked the layout against `data` and the length against both the stream and `packed`.
        unsafe { self.layout.unpack(data.as_mut_ptr().wrapping_add(origin), position, packed.as_ptr(), len) };
        Ok(len)
    }

    fn advance(&mut self, data: usize, origin: usize, room: usize) -> Result<(usize, usize)> {
        self.layout.check_within(origin, data)?;
        let (position, len) = (self.position, room.min(self.remaining()));
        self.position += len;
        Ok((position, len))
    }
}

impl Layout {
    /// Checks that the layout, with its origin at byte `origin` of a buffer of `len` bytes, stays inside it.
    ///
    /// # Errors
    /// [`Error::OutOfBounds`] if it does not.
    #[inline]
    pub fn check_within(&self, origin: usize, len: usize) -> Result<()> {
        let bounds = self.bounds();
        let (low, high) = (origin as i128 + bounds.start as i128, origin as i128 + bounds.end as i128);
        if self.size() > 0 && (low < 0 || high > len as i128) {
            return Err(Error::OutOfBounds { low, high, len });
        }
        Ok(())
    }
}
