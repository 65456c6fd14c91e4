//! The kernels for index lists.

use std::ops::Range;

use super::mover::{Kernel, Mover, Vectorised, by_length, on, prefetch};
use super::{Ends, Way};
use crate::Isa;
use crate::blocks::Blocks;

/// How many blocks ahead to fetch. No hardware prefetcher follows an irregular list.
const AHEAD: usize = 16;

/// Moves some blocks of a list, in order. Where the blocks are packed, the first of them is at `ends`.
pub(crate) unsafe fn move_list(isa: Isa, way: Way, ends: Ends, blocks: &Blocks, indices: Range<usize>) {
    // SAFETY: the module's contract.
    unsafe {
        match way {
            Way::Pack => List::<true, false>::run(isa, ends, blocks, indices),
            Way::Unpack => List::<false, true>::run(isa, ends, blocks, indices),
            Way::Mirror => List::<true, true>::run(isa, ends, blocks, indices),
        }
    }
}

/// Blocks that are scattered at the source, at the target, or at both.
#[derive(Clone, Copy)]
struct List<'a, const FROM: bool, const TO: bool> {
    ends: Ends,
    offsets: &'a [isize],
}

/// A list with the start of each block in the stream, and the end of the last.
#[derive(Clone, Copy)]
struct Uneven<'a, const FROM: bool, const TO: bool>(List<'a, FROM, TO>, &'a [usize]);

impl<const FROM: bool, const TO: bool> List<'_, FROM, TO> {
    #[inline(always)]
    unsafe fn run(isa: Isa, ends: Ends, blocks: &Blocks, indices: Range<usize>) {
        let list = List::<FROM, TO> { ends, offsets: &blocks.offsets[indices.clone()] };
        // SAFETY: the module's contract.
        unsafe {
            match &blocks.starts {
                None => on(isa, (list, blocks.longest)),
                Some(starts) => on(isa, Uneven(list, &starts[indices.start..=indices.end])),
            }
        }
    }

    #[inline(always)]
    fn place(self, offset: isize, start: usize) -> Ends {
        self.ends.step(if FROM { offset } else { start as isize }, if TO { offset } else { start as isize })
    }

    #[inline(always)]
    fn fetch(self, offset: isize) {
        if TO {
            prefetch(self.ends.to.wrapping_offset(offset));
        }
        if FROM {
            prefetch(self.ends.from.wrapping_offset(offset));
        }
    }
}

impl<const FROM: bool, const TO: bool> Kernel for List<'_, FROM, TO> {
    #[inline(always)]
    unsafe fn run<M: Mover>(self, len: usize) {
        let ahead = self.offsets.get(AHEAD..).unwrap_or_default();
        for (index, (&offset, &later)) in self.offsets.iter().zip(ahead).enumerate() {
            self.fetch(later);
            // SAFETY: a block of the list.
            unsafe { M::block(self.place(offset, index * len), len) }
        }
        for (index, &offset) in self.offsets.iter().enumerate().skip(ahead.len()) {
            // SAFETY: a block of the list.
            unsafe { M::block(self.place(offset, index * len), len) }
        }
    }
}

impl<const FROM: bool, const TO: bool> Vectorised for Uneven<'_, FROM, TO> {
    #[inline(always)]
    unsafe fn run(self) {
        let Self(list, starts) = self;
        for (index, (&offset, span)) in list.offsets.iter().zip(starts.windows(2)).enumerate() {
            if let Some(&later) = list.offsets.get(index + AHEAD) {
                list.fetch(later);
            }
            // SAFETY: a block of the list.
            unsafe { by_length(list.place(offset, span[0] - starts[0]), span[1] - span[0]) }
        }
    }
}
