//! The kernel for index lists.

use std::ops::Range;

use super::mover::{Any, Clamped, Kernel, Mover, compile, for_length, prefetch};
use super::{Ends, Way};
use crate::Isa;
use crate::blocks::Blocks;

/// How many blocks ahead to fetch. No hardware prefetcher follows an irregular list.
const AHEAD: usize = 16;
/// A list that spans less than this is probably in cache, where fetching ahead only costs.
const FAR: usize = 16 << 20;

/// Moves some blocks of a list, in order. Where the blocks are packed, the first of them is at `ends`.
pub(crate) unsafe fn move_list(isa: Isa, way: Way, ends: Ends, blocks: &Blocks, indices: Range<usize>) {
    let Some((script, whole)) = blocks.script.as_ref().and_then(|script| Some((script, script.whole(&indices)?)))
    else {
        // SAFETY: the module's contract.
        return unsafe { move_blocks(isa, way, ends, blocks, indices) };
    };
    let from = |index| way.place(ends, 0, blocks.start(index) - blocks.start(indices.start));
    // SAFETY: the three ranges partition the blocks, and each has its own place where they are packed.
    unsafe {
        move_blocks(isa, way, ends, blocks, indices.start..whole.start);
        script.run(way, from(whole.start), &blocks.offsets[whole.clone()]);
        move_blocks(isa, way, from(whole.end), blocks, whole.end..indices.end);
    }
}

unsafe fn move_blocks(isa: Isa, way: Way, ends: Ends, blocks: &Blocks, indices: Range<usize>) {
    // SAFETY: the module's contract.
    unsafe {
        match way {
            Way::Pack => run::<true, false>(isa, ends, blocks, indices),
            Way::Unpack => run::<false, true>(isa, ends, blocks, indices),
            Way::Mirror => run::<true, true>(isa, ends, blocks, indices),
        }
    }
}

/// Blocks of one length that are scattered at the source, at the target, or at both.
struct Even<'a, const FROM: bool, const TO: bool> {
    offsets: &'a [isize],
    len: usize,
    far: bool,
}

/// The same with the start of each block in the stream, and the end of the last.
struct Uneven<'a, const FROM: bool, const TO: bool> {
    offsets: &'a [isize],
    starts: &'a [usize],
}

#[inline(always)]
unsafe fn run<const FROM: bool, const TO: bool>(isa: Isa, ends: Ends, blocks: &Blocks, indices: Range<usize>) {
    let (offsets, len) = (&blocks.offsets[indices.clone()], blocks.longest);
    let Some(starts) = &blocks.starts else {
        let far = blocks.measures.span() >= FAR.max(128 * blocks.len());
        // SAFETY: the module's contract.
        return unsafe { for_length(isa, len)(&Even::<FROM, TO> { offsets, len, far }, ends) };
    };
    // Irregular lengths defeat the branch predictor, so lengths within a small range take no branch.
    let kernel = match (blocks.shortest, len) {
        (16.., ..=64) => compile::<_, Clamped<16, 4>>(isa),
        (16.., ..=128) => compile::<_, Clamped<16, 8>>(isa),
        (8.., ..=32) => compile::<_, Clamped<8, 4>>(isa),
        (8.., ..=64) => compile::<_, Clamped<8, 8>>(isa),
        (4.., ..=16) => compile::<_, Clamped<4, 4>>(isa),
        (4.., ..=32) => compile::<_, Clamped<4, 8>>(isa),
        _ => compile::<_, Any>(isa),
    };
    // SAFETY: the module's contract, and every length is in the mover's class.
    unsafe { kernel(&Uneven::<FROM, TO> { offsets, starts: &starts[indices.start..=indices.end] }, ends) }
}

#[inline(always)]
fn place<const FROM: bool, const TO: bool>(ends: Ends, offset: isize, start: usize) -> Ends {
    ends.step(if FROM { offset } else { start as isize }, if TO { offset } else { start as isize })
}

impl<const FROM: bool, const TO: bool> Kernel for Even<'_, FROM, TO> {
    #[inline(always)]
    unsafe fn run<M: Mover>(&self, ends: Ends) {
        let Self { offsets, len, far } = *self;
        let ((groups, rest), mut start) = (offsets.as_chunks::<4>(), 0);
        let mut block = |&offset: &isize| {
            // SAFETY: a block of the list.
            unsafe { M::block(place::<FROM, TO>(ends, offset, start), len) };
            start += len;
        };
        for (index, group) in groups.iter().enumerate() {
            for &later in groups.get(index + AHEAD / 4).filter(|_| far).into_iter().flatten() {
                prefetch(if TO { ends.to.cast_const() } else { ends.from }.wrapping_offset(later));
            }
            { *group }.iter().for_each(&mut block);
        }
        rest.iter().for_each(block);
    }
}

impl<const FROM: bool, const TO: bool> Kernel for Uneven<'_, FROM, TO> {
    #[inline(always)]
    unsafe fn run<M: Mover>(&self, ends: Ends) {
        let Self { offsets, starts } = *self;
        let first = starts[0];
        for (&offset, span) in offsets.iter().zip(starts.windows(2)) {
            // SAFETY: a block of the list.
            unsafe { M::block(place::<FROM, TO>(ends, offset, span[0] - first), span[1] - span[0]) }
        }
    }
}
