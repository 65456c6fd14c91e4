//! Carries a region's stream to and from the host, in chunks through pinned memory.
//!
//! A transfer has a lane of two slots. While the host works on one chunk, the device works on the next, and each chunk
//! is one launch however small the pieces in which the host asks for it.

use std::ops::Range;
use std::sync::Arc;

use crate::device::Port;
use crate::driver::Handle;
use crate::memory::Block;
use crate::region::{End, enqueue_copy};
use crate::{Device, Region, Result, hold};

/// A chunk is a quarter of its transfer, within these bounds.
const CHUNK: Range<usize> = 128 << 10..1 << 20;
/// So many transfers of a device keep a lane from one piece to the next. Any others move each piece by itself.
const LANES: usize = 32;

/// Room for a chunk on the device, and on the host.
pub(crate) struct Slot {
    port: Arc<Port>,
    pub scratch: Block,
    pinned: Handle,
    pub first: *mut u8,
    /// The event after which the device has no more use for the host's side.
    pending: Option<Handle>,
    /// The bytes of the stream that it holds, or will.
    holds: Range<usize>,
}

// SAFETY: the pinned memory is the slot's own.
unsafe impl Send for Slot {}

impl Slot {
    fn new(port: &Arc<Port>) -> Result<Self> {
        let (scratch, (pinned, first)) = (Block::new(port, CHUNK.end)?, port.pin(CHUNK.end)?);
        Ok(Self { port: port.clone(), scratch, pinned, first, pending: None, holds: 0..0 })
    }

    /// Waits until the host's side may be touched.
    pub fn settle(&mut self) -> Result {
        // SAFETY: the event is the slot's own.
        self.pending.take().map_or(Ok(()), |event| unsafe { self.port.wait(event) })
    }

    /// Starts to fetch some bytes of a stream.
    fn fetch(&mut self, region: &Region, bytes: Range<usize>) -> Result {
        let (len, scratch) = (bytes.len(), (self.scratch.handle, 0));
        self.settle()?;
        // SAFETY: both sides of the slot have room for a chunk, and the host's is left alone until the event.
        unsafe {
            let packed = match region.end(bytes.start, len) {
                End::Packed(place, _) => place,
                from => enqueue_copy(region.device(), from, End::Packed(scratch, 0), len).map(|()| scratch)?,
            };
            self.port.download(packed, self.first, len)?;
        }
        (self.holds, self.pending) = (bytes, Some(self.port.mark()?));
        Ok(())
    }

    /// Starts to put what it holds in its place.
    fn flush(&mut self, region: &Region) -> Result {
        let bytes = std::mem::take(&mut self.holds);
        let (len, scratch) = (bytes.len(), (self.scratch.handle, 0));
        // SAFETY: as above.
        unsafe {
            match region.end(bytes.start, len) {
                _ if len == 0 => return Ok(()),
                End::Packed(place, _) => self.port.upload(self.first, place, len)?,
                to => {
                    self.port.upload(self.first, scratch, len)?;
                    enqueue_copy(region.device(), End::Packed(scratch, 0), to, len)?;
                }
            }
        }
        self.port.mark().map(|event| self.pending = Some(event))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let _ = self.settle();
        // SAFETY: the memory is the slot's own.
        unsafe { self.port.unpin(self.pinned, self.first) };
    }
}

/// A device's slots that no transfer has.
#[derive(Default)]
pub(crate) struct Pool {
    free: Vec<Slot>,
    lanes: usize,
}

/// The slots of one transfer, the current one first. The second is taken only when there is a second chunk.
pub(crate) struct Lane {
    device: Device,
    slots: Vec<Slot>,
    /// It may be kept from one piece to the next.
    lasts: bool,
}

impl Lane {
    pub fn new(device: &Device) -> Self {
        let mut pool = hold(&device.0.pool);
        pool.lanes += 1;
        Self { device: device.clone(), slots: Vec::new(), lasts: pool.lanes <= LANES }
    }

    pub fn slot(&mut self, index: usize) -> Result<&mut Slot> {
        while self.slots.len() <= index {
            let free = hold(&self.device.0.pool).free.pop();
            self.slots.push(free.map_or_else(|| Slot::new(&self.device.0.port), Ok)?);
        }
        Ok(&mut self.slots[index])
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let mut pool = hold(&self.device.0.pool);
        pool.lanes -= 1;
        self.slots.iter_mut().for_each(|slot| slot.holds = 0..0);
        pool.free.append(&mut self.slots);
    }
}

/// A transfer between two of its pieces.
pub(crate) struct Flow {
    lane: Lane,
    whole: Range<usize>,
    /// Where the next piece begins.
    next: usize,
    is_writing: bool,
}

fn chunk(whole: &Range<usize>) -> usize {
    (whole.len() / 4).next_multiple_of(4096).clamp(CHUNK.start, CHUNK.end)
}

impl Region {
    /// The lane of the transfer that a piece goes on with, or a new one; and how far that may run ahead or behind.
    fn resume(&self, whole: &Range<usize>, piece: &Range<usize>, is_writing: bool) -> (Lane, usize) {
        assert!(
            whole.start <= piece.start && piece.end <= whole.end && whole.end <= self.len(),
            "a piece leaves its transfer"
        );
        let mut flows = hold(&self.flows);
        let is_alike = |flow: &Flow| flow.whole == *whole && flow.is_writing == is_writing;
        if piece.start == whole.start {
            // What was fetched for an earlier transfer may be out of date. One that still runs fetches it again.
            flows.retain(|flow| !is_alike(flow));
        }
        let found = flows.iter().position(|flow| is_alike(flow) && flow.next == piece.start);
        let lane = found.map_or_else(|| Lane::new(self.device()), |at| flows.swap_remove(at).lane);
        let horizon = if lane.lasts { whole.end } else { piece.end };
        (lane, horizon)
    }

    /// Shows `take` the `len` bytes from `position` on, in parts: how many came before, the first, and their number.
    ///
    /// They are a piece of a transfer of the bytes `whole`, which stay unchanged until it ends. Its pieces come in
    /// order from the first, and later ones are fetched ahead of time.
    pub fn read(
        &self,
        whole: Range<usize>,
        position: usize,
        len: usize,
        mut take: impl FnMut(usize, *const u8, usize) -> Result,
    ) -> Result {
        let (end, chunk, mut at) = (position + len, chunk(&whole), position);
        let (mut lane, horizon) = self.resume(&whole, &(position..end), false);
        while at < end {
            if !lane.slot(0)?.holds.contains(&at) {
                lane.slots.reverse();
                if !lane.slots[0].holds.contains(&at) {
                    lane.slots[0].fetch(self, at..horizon.min(at + chunk))?;
                }
                let next = lane.slots[0].holds.end;
                if next < horizon {
                    lane.slot(1)?.fetch(self, next..horizon.min(next + chunk))?;
                }
            }
            let slot = &mut lane.slots[0];
            let part = slot.holds.end.min(end) - at;
            slot.settle()?;
            take(at - position, slot.first.wrapping_add(at - slot.holds.start), part)?;
            at += part;
        }
        if end < horizon {
            hold(&self.flows).push(Flow { lane, whole, next: end, is_writing: false });
        }
        Ok(())
    }

    /// Has `give` supply the `len` bytes from `position` on, in parts: it is told how many came before, where to put
    /// the next, and their number.
    ///
    /// They are a piece of a transfer of the bytes `whole`, whose pieces come in order. All are in place when the last
    /// has been written.
    pub fn write(
        &self,
        whole: Range<usize>,
        position: usize,
        len: usize,
        mut give: impl FnMut(usize, *mut u8, usize),
    ) -> Result {
        let (end, chunk, mut at) = (position + len, chunk(&whole), position);
        let (mut lane, horizon) = self.resume(&whole, &(position..end), true);
        while at < end {
            let slot = lane.slot(0)?;
            if slot.holds.is_empty() {
                slot.settle()?;
                slot.holds = at..at;
            }
            let part = (chunk - slot.holds.len()).min(end - at);
            give(at - position, slot.first.wrapping_add(slot.holds.len()), part);
            at += part;
            slot.holds.end = at;
            if slot.holds.len() == chunk || at == horizon {
                slot.flush(self)?;
                if at < horizon {
                    lane.slot(1)?;
                    lane.slots.reverse();
                }
            }
        }
        if end == horizon {
            return lane.slots.iter_mut().try_for_each(Slot::settle);
        }
        hold(&self.flows).push(Flow { lane, whole, next: end, is_writing: true });
        Ok(())
    }

    /// A [`read`](Self::read) into contiguous bytes.
    ///
    /// # Safety
    /// `to` is writable for `len` bytes.
    pub unsafe fn read_bytes(&self, whole: Range<usize>, position: usize, to: *mut u8, len: usize) -> Result {
        self.read(whole, position, len, |done, from, part| {
            // SAFETY: the caller's promise, and the part is readable.
            unsafe { from.copy_to_nonoverlapping(to.add(done), part) };
            Ok(())
        })
    }

    /// A [`write`](Self::write) from contiguous bytes.
    ///
    /// # Safety
    /// `from` is readable for `len` bytes.
    pub unsafe fn write_bytes(&self, whole: Range<usize>, position: usize, from: *const u8, len: usize) -> Result {
        // SAFETY: the caller's promise, and the part is writable.
        self.write(whole, position, len, |done, to, part| unsafe { from.add(done).copy_to_nonoverlapping(to, part) })
    }

    /// Fills a slice with the stream from `position` on.
    pub fn download(&self, position: usize, to: &mut [u8]) -> Result {
        // SAFETY: the slice is exclusively borrowed.
        unsafe { self.read_bytes(position..position + to.len(), position, to.as_mut_ptr(), to.len()) }
    }

    /// Copies a slice to the stream from `position` on.
    pub fn upload(&self, position: usize, from: &[u8]) -> Result {
        // SAFETY: the slice is borrowed.
        unsafe { self.write_bytes(position..position + from.len(), position, from.as_ptr(), from.len()) }
    }

    /// The most bytes that a slot holds.
    pub(crate) const STAGE: usize = CHUNK.end;
}
