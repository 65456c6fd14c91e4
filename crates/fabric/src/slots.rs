//! The buffers that frames are sent from and received into.

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use crate::endpoint::{Bytes, Context, Endpoint, Region};
use crate::frame::LONGEST_FRAME;
use crate::{Error, Result, sys};

/// The provider's context has the first cache line of a slot.
const STRIDE: usize = size_of::<Context>() + LONGEST_FRAME;

/// Equal buffers in one mapping, which lasts as long as the process. Only pages that have been used take memory,
/// unless the provider pins them.
pub(crate) struct Slots {
    base: usize,
    count: usize,
    pub region: Option<Region>,
}

impl Slots {
    pub fn new(endpoint: &mut Endpoint, count: usize) -> Result<Self> {
        let (len, access) = (count * STRIDE, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let base = unsafe { mmap_anonymous(std::ptr::null_mut(), len, access, MapFlags::PRIVATE) }
            .map_err(|cause| Error(format!("cannot map {len} bytes for the network's buffers: {cause}")))?;
        let register = |endpoint: &mut Endpoint| {
            // SAFETY: the mapping is never removed.
            unsafe { endpoint.register(base.cast(), len, sys::SEND | sys::RECV) }
        };
        let region = endpoint.needs_local_regions().then(|| register(endpoint)).transpose()?;
        Ok(Self { base: base.expose_provenance(), count, region })
    }

    /// The first of a slot's [`LONGEST_FRAME`] bytes.
    pub fn first(&self, slot: usize) -> *mut u8 {
        assert!(slot < self.count);
        std::ptr::with_exposed_provenance_mut(self.base + slot * STRIDE + size_of::<Context>())
    }

    /// The first `len` bytes of a slot, for an operation.
    pub fn bytes(&self, slot: usize, len: usize) -> Bytes<'_> {
        let first = self.first(slot);
        Bytes { first, len, region: self.region.as_ref(), context: first.cast::<Context>().wrapping_sub(1) }
    }

    /// The slot that an operation's context belongs to, if any.
    pub fn of_context(&self, context: usize) -> Option<usize> {
        Some(context.wrapping_sub(self.base) / STRIDE).filter(|&slot| slot < self.count)
    }
}
