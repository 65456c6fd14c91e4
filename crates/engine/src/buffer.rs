//! A stream of bytes in the caller's memory. All of the engine's access to that memory goes through here.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use striate_device::Region;
use striate_layout::{Datatype, Layout, copy_range};

use striate_shm::courier::{self, Courier};

use crate::{Result, Stamp};

/// Packed bytes on their way to a ring wait in so much first-level cache.
const STAGE: usize = 16 << 10;
/// So much of a ring is fetched before a kernel with gaps on its other side begins.
const FETCHED: usize = 8192;
/// A message this long would only push everything else out of the caches.
const UNCACHED: usize = 8 << 20;

/// Where a buffer's bytes live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Memory {
    /// Ordinary memory of this process.
    Host,
    /// That of an OpenCL or CUDA [device](crate::device).
    Device,
}

/// A range of a layout's stream at an address.
#[derive(Debug)]
pub struct Buffer {
    /// The first byte if there is no layout, and else the layout's origin. On a device, its region.
    origin: *mut u8,
    layout: Option<Layout>,
    start: usize,
    len: usize,
    memory: Memory,
    stamp: Option<Stamp>,
}

impl Clone for Buffer {
    #[inline(always)]
    fn clone(&self) -> Self {
        Self { layout: self.layout.clone(), ..*self }
    }
}

// SAFETY: whoever makes a buffer vouches for its memory on whichever thread runs the engine.
unsafe impl Send for Buffer {}
// SAFETY: as above.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// No bytes.
    pub const EMPTY: Self =
        Self { origin: std::ptr::null_mut(), layout: None, start: 0, len: 0, memory: Memory::Host, stamp: None };

    /// `len` contiguous bytes.
    ///
    /// # Safety
    /// Until each operation that is given the buffer, or a clone or part of it, has completed, its bytes stay
    /// readable and unchanged if the operation reads them, and writable and otherwise unused if it writes them.
    #[inline(always)]
    pub unsafe fn bytes(first: *const u8, len: usize) -> Self {
        Self { origin: first.cast_mut(), len, ..Self::EMPTY }
    }

    /// A layout's whole stream.
    ///
    /// # Safety
    /// As for [`bytes`](Self::bytes).
    #[inline(always)]
    pub unsafe fn laid_out(origin: *const u8, layout: Layout) -> Self {
        let (origin, len) = (origin.cast_mut(), layout.size());
        match layout.dense() {
            Some(offset) => Self { origin: origin.wrapping_offset(offset), len, ..Self::EMPTY },
            None => Self { origin, layout: Some(layout), len, ..Self::EMPTY },
        }
    }

    /// `count` of a datatype.
    ///
    /// # Safety
    /// As for [`bytes`](Self::bytes).
    ///
    /// # Errors
    /// If the size overflows.
    #[inline(always)]
    pub unsafe fn typed(origin: *const u8, count: usize, datatype: &Datatype) -> Result<Self> {
        let len = count.checked_mul(datatype.size()).filter(|&len| len <= isize::MAX as usize);
        // SAFETY: the caller's promise.
        unsafe {
            match (datatype.dense(), len) {
                (Some(offset), Some(len)) => Ok(Self::bytes(origin.wrapping_offset(offset), len)),
                _ => Ok(Self::laid_out(origin, datatype.layout_of(count)?)),
            }
        }
    }

    /// A region's whole stream.
    ///
    /// # Safety
    /// As for [`bytes`](Self::bytes).
    ///
    /// # Errors
    /// If its kernel cannot be compiled.
    pub unsafe fn on_device(region: Region) -> Result<Self> {
        if region.is_empty() {
            return Ok(Self::EMPTY);
        }
        region.prepare()?;
        let region = Arc::new(region);
        let (origin, len) = (Arc::as_ptr(&region).cast_mut().cast(), region.len());
        let layout = Some(region.layout().keeping(Box::new(AssertUnwindSafe(region.clone()))));
        Ok(Self { origin, layout, len, memory: Memory::Device, ..Self::EMPTY })
    }

    /// Its region and where it begins there, if it is on a device.
    #[inline(always)]
    pub fn region(&self) -> Option<(&Region, usize)> {
        // SAFETY: that is what the origin of such a buffer points to, and its layout keeps that alive.
        (self.memory == Memory::Device).then(|| (unsafe { &*self.origin.cast() }, self.start))
    }

    /// The length of the stream in bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the stream has no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Where the bytes live.
    pub fn memory(&self) -> Memory {
        self.memory
    }

    /// The same bytes, as elements of the type that `stamp` stands for.
    #[inline(always)]
    #[must_use]
    pub fn stamped(self, stamp: Stamp) -> Self {
        Self { stamp: Some(stamp), ..self }
    }

    /// What its elements are, if that has been said.
    #[inline(always)]
    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    /// `len` bytes of the stream from `offset` on, with no stamp.
    ///
    /// # Panics
    /// If that goes past the end.
    #[inline(always)]
    #[must_use]
    pub fn part(&self, offset: usize, len: usize) -> Self {
        self.check(offset, len);
        match &self.layout {
            None => Self { origin: self.origin.wrapping_add(offset), len, ..Self::EMPTY },
            Some(layout) => {
                Self { layout: Some(layout.clone()), start: self.start + offset, len, stamp: None, ..*self }
            }
        }
    }

    /// Copies as many bytes as both streams have to `target`, which must not overlap this buffer.
    #[inline]
    pub fn copy_to(&self, target: &Self) {
        let len = self.len.min(target.len);
        // SAFETY: the makers of both buffers vouch for them.
        unsafe {
            match (&self.layout, &target.layout) {
                (None, _) => target.write(0, self.origin, len),
                _ if self.memory != Memory::Host || target.memory != Memory::Host => self.copy_with_device(target, len),
                (_, None) => self.read(0, target.origin, len),
                (Some(from), Some(to)) if len == from.size() && len == to.size() => {
                    from.copy_to(self.origin, to, target.origin);
                }
                (Some(from), Some(to)) => {
                    copy_range((from, self.origin, self.start), (to, target.origin, target.start), len)
                }
            }
        }
    }

    /// A packed copy of the stream.
    pub fn to_vec(&self) -> Result<Vec<u8>> {
        let mut bytes = crate::error::room_for(self.len, "a copy of a message")?;
        // SAFETY: the vector has room for the stream, and has the length once it is filled.
        unsafe {
            self.read(0, bytes.as_mut_ptr(), self.len);
            bytes.set_len(self.len);
        }
        Ok(bytes)
    }

    /// The first byte, if the stream is contiguous.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.layout.is_none().then_some(self.origin)
    }

    /// The first of `len` bytes from `offset` on, in a stream that is contiguous.
    #[inline(always)]
    pub(crate) fn contiguous_part(&self, offset: usize, len: usize) -> *mut u8 {
        debug_assert!(self.layout.is_none());
        self.check(offset, len);
        self.origin.wrapping_add(offset)
    }

    /// The layout, if the buffer has gaps. It may be only a part of that.
    pub(crate) fn layout(&self) -> Option<&Layout> {
        self.layout.as_ref()
    }

    /// The origin of that, or else the first byte.
    pub(crate) fn origin(&self) -> *mut u8 {
        self.origin
    }

    /// Where it begins in its layout's stream.
    pub(crate) fn start(&self) -> usize {
        self.start
    }

    /// Whether two buffers name the same bytes in the same way.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        (self.origin, self.start, self.len) == (other.origin, other.start, other.len)
            && self
                .layout()
                .zip(other.layout())
                .map_or(self.layout.is_some() == other.layout.is_some(), |(one, other)| one.same_as(other))
    }

    /// The layout, if the buffer is all of one that has gaps, on the host.
    #[inline]
    pub(crate) fn whole_layout(&self) -> Option<&Layout> {
        self.layout.as_ref().filter(|layout| layout.size() == self.len && self.memory == Memory::Host)
    }

    /// See [`Layout::grain`].
    #[inline]
    pub(crate) fn grain(&self) -> usize {
        self.layout.as_ref().filter(|_| self.memory == Memory::Host).map_or(1, Layout::grain)
    }

    /// The same bytes in the order of `layout`.
    ///
    /// # Safety
    /// `layout` names the same bytes as [`whole_layout`](Self::whole_layout).
    pub(crate) unsafe fn reordered(&self, layout: Layout) -> Self {
        // SAFETY: the bytes are those that this buffer's maker vouches for.
        unsafe { Self::laid_out(self.origin, layout) }
    }

    #[inline(always)]
    fn check(&self, position: usize, len: usize) {
        assert!(len <= self.len && position <= self.len - len, "a transfer leaves its buffer");
    }

    /// Packs `len` bytes of the stream, from `position` on. Unless the buffer is the host's, an operation reads its
    /// pieces in order from the start, and writes none of it.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes, none of which is the buffer's.
    #[inline(always)]
    pub(crate) unsafe fn read(&self, position: usize, to: *mut u8, len: usize) {
        self.check(position, len);
        // SAFETY: the range is in the stream, for which the buffer's maker vouches.
        unsafe {
            match &self.layout {
                None => striate_layout::copy_bytes(self.origin.wrapping_add(position), to, len),
                Some(_) if self.memory != Memory::Host => self.read_device(position, to, len),
                Some(layout) => layout.pack(self.origin, self.start + position, to, len),
            }
        }
    }

    /// Like [`read`](Self::read), into the bulk of a ring.
    #[inline]
    pub(crate) unsafe fn read_to_ring(&self, position: usize, to: *mut u8, len: usize, courier: &Courier) {
        // SAFETY: the caller's promise. A ring's bulk begins a cache line, and so does each stage's share of it.
        unsafe {
            if self.layout.is_none() {
                courier.put(self.contiguous_part(position, len), to, len);
            } else if courier.streams(len) {
                self.read_in_stages(position, to, len, courier);
            } else {
                // Narrow stores would keep too few lines on the way.
                courier::prefetch::<true>(to, len.min(FETCHED));
                self.read(position, to, len);
            }
        }
        courier.settle(len);
    }

    #[inline(never)]
    unsafe fn read_in_stages(&self, position: usize, to: *mut u8, len: usize, courier: &Courier) {
        let mut small = [std::mem::MaybeUninit::<u8>::uninit(); STAGE];
        let step = if self.grain() > 1 { len } else { STAGE };
        let mut large = Vec::<u8>::with_capacity(if step > STAGE { step } else { 0 });
        let stage = if step > STAGE { large.as_mut_ptr() } else { small.as_mut_ptr().cast() };
        for done in (0..len).step_by(step) {
            let step = step.min(len - done);
            // SAFETY: the stage has room for a step, and is filled before it is read.
            unsafe {
                self.read(position + done, stage, step);
                courier.put(stage, to.add(done), step);
            }
        }
    }

    /// Like [`write`](Self::write), out of a ring.
    #[inline(always)]
    pub(crate) unsafe fn write_from_ring(&self, position: usize, from: *const u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.layout {
                None if len > 64 => courier::take(from, self.contiguous_part(position, len), len, self.len >= UNCACHED),
                None => self.write(position, from, len),
                Some(_) => {
                    // Narrow loads would keep too few lines on the way.
                    courier::prefetch::<false>(from, len.min(FETCHED));
                    self.write(position, from, len);
                }
            }
        }
    }

    /// Unpacks `len` bytes into the stream, from `position` on.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes, none of which is the buffer's.
    #[inline(always)]
    pub(crate) unsafe fn write(&self, position: usize, from: *const u8, len: usize) {
        self.check(position, len);
        // SAFETY: the range is in the stream, for which the buffer's maker vouches.
        unsafe {
            match &self.layout {
                None => striate_layout::copy_bytes(from, self.origin.wrapping_add(position), len),
                Some(_) if self.memory != Memory::Host => {
                    self.write_device(position..position + len, position, from, len)
                }
                Some(layout) => layout.unpack(self.origin, self.start + position, from, len),
            }
        }
    }
}
