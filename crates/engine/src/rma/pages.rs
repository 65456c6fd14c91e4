//! Gives pages of an allocated window back, with no word to the other members.

use std::ops::Range;

use super::{Flavor, PAGE, Window, service};

impl Window {
    /// Where a member's part begins in the mapping.
    fn offset_of(&self, rank: u32) -> usize {
        assert_eq!(self.flavor, Flavor::Allocated);
        self.extent(rank).address - self.shared.base().addr()
    }

    /// Frees this member's part, in place of [`free`](Self::free). No member has an epoch open, or will open one.
    ///
    /// # Panics
    /// If the window is [`Flavor::Shared`].
    pub fn discard(&self) {
        let (rank, (first, segment, base, len)) = (self.comm.rank(), self.allocation);
        service::close(self.comm.context());
        // The locks lie before the first part, and go with it.
        if self.flavor.is_allocated() {
            let offset = self.offset_of(rank);
            let start = if rank == first { 0 } else { offset };
            segment.release(base + start as u64, offset + self.extent(rank).size - start);
        } else if rank == first {
            segment.release(base, len);
        }
    }

    /// Takes bytes of another member's part out of this process's resident set. They keep their values.
    ///
    /// # Panics
    /// If the window is not [`Flavor::Allocated`].
    pub fn evict(&self, rank: u32, bytes: Range<usize>) {
        /// Around a page that is read, the kernel maps this much.
        const AROUND: usize = 16 * PAGE;
        if rank != self.comm.rank() && self.is_mapped(rank) {
            let (offset, size) = (self.offset_of(rank), self.extent(rank).size);
            let start = bytes.start.saturating_sub(AROUND) / PAGE * PAGE;
            self.shared.evict(offset + start..offset + size.min(bytes.end + AROUND));
        }
    }
}
