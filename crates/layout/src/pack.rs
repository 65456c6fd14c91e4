//! Copies between a layout and its packed stream.

use crate::Isa;
use crate::kernel::{self, Ends, Level, Levels, Way, Window};
use crate::layout::{Body, Layout, Loop, Nest, Node};
use crate::walk::{Piece, walk};

impl Layout {
    /// Copies `len` bytes of the stream, from `position` on, out of the layout at `origin` and into `packed`.
    ///
    /// # Safety
    /// `position + len` is at most the size. The layout's bytes at `origin` are readable, `packed` is writable for
    /// `len` bytes, and the two do not overlap.
    #[inline(always)]
    pub unsafe fn pack(&self, origin: *const u8, position: usize, packed: *mut u8, len: usize) {
        // SAFETY: the caller's promise. Packing only reads `origin`.
        unsafe { transfer::<true>(&self.0, origin.cast_mut(), position, packed, len) }
    }

    /// Copies `len` bytes of the stream, from `position` on, out of `packed` and into the layout at `origin`.
    /// Where the layout names a byte twice, the later one stays.
    ///
    /// # Safety
    /// As for [`pack`](Self::pack), with the layout's bytes writable and `packed` readable.
    #[inline(always)]
    pub unsafe fn unpack(&self, origin: *mut u8, position: usize, packed: *const u8, len: usize) {
        // SAFETY: the caller's promise. Unpacking only reads `packed`.
        unsafe { transfer::<false>(&self.0, origin, position, packed.cast_mut(), len) }
    }

    /// The fewest bytes of the stream that use whole cache lines of the layout. Packing in smaller steps fetches
    /// lines again and again, which happens when an outer loop steps more finely than an inner one.
    pub fn grain(&self) -> usize {
        let nest = &self.0.nest;
        let (mut unit, mut grain) = (nest.body.measures().size, 1);
        for (depth, each) in nest.loops.iter().enumerate() {
            let stride = each.stride.unsigned_abs();
            if depth > 0 && kernel::shares_lines(stride, nest.loops[0].stride.unsigned_abs()) {
                grain = unit * each.count.min(kernel::TILE_BYTES / stride.max(1));
            }
            unit *= each.count;
        }
        grain
    }
}

/// # Safety
/// That of [`Layout::pack`] or [`Layout::unpack`].
#[inline(always)]
unsafe fn transfer<const PACK: bool>(node: &Node, origin: *mut u8, position: usize, packed: *mut u8, len: usize) {
    // SAFETY: the caller's promise; a shortcut is made for the active instruction set.
    unsafe {
        match &node.shortcut {
            Some(shortcut) if len == node.measures.size => shortcut.run(way::<PACK>(), ends::<PACK>(origin, packed)),
            _ => transfer_pieces::<PACK>(node, origin, position, packed, len),
        }
    }
}

#[inline(never)]
unsafe fn transfer_pieces<const PACK: bool>(
    node: &Node,
    origin: *mut u8,
    position: usize,
    mut packed: *mut u8,
    len: usize,
) {
    let isa = Isa::active();
    debug_assert!(position + len <= node.measures.size);
    if len == node.measures.size
        && let Some((&outer, inner)) = node.nest.loops.split_last()
        && !matches!(node.nest.body, Body::Parts(_))
    {
        let ends = ends::<PACK>(origin.wrapping_offset(node.nest.offset), packed);
        // SAFETY: the whole nest is the range that the caller vouches for.
        return unsafe { transfer_loops::<PACK>(isa, node, ends, inner, outer) };
    }
    walk(&node.nest, Some(node), position..position + len, |piece| {
        let ends = |at| ends::<PACK>(origin.wrapping_offset(at), packed);
        // SAFETY: each piece lies in the range that the caller vouches for, and `packed` keeps pace with the pieces.
        let moved = unsafe {
            match piece {
                Piece::Run { at, len } => {
                    kernel::copy_bytes(ends(at).from, ends(at).to, len);
                    len
                }
                Piece::Blocks { at, blocks, indices } => {
                    let size = blocks.start(indices.end) - blocks.start(indices.start);
                    kernel::move_list(isa, way::<PACK>(), ends(at), blocks, indices);
                    size
                }
                Piece::Loops { at, nest, node: owner, inner, outer, size } => {
                    transfer_loops::<PACK>(isa, owner.unwrap_or(node), ends(at), &nest.loops[..inner], outer);
                    size
                }
            }
        };
        packed = packed.wrapping_add(moved);
    });
}

#[inline(always)]
fn ends<const PACK: bool>(scattered: *mut u8, packed: *mut u8) -> Ends {
    if PACK { Ends { from: scattered, to: packed } } else { Ends { from: packed, to: scattered } }
}

const fn way<const PACK: bool>() -> Way {
    if PACK { Way::Pack } else { Way::Unpack }
}

/// # Safety
/// The loops, around the node's body, cover only bytes that the caller of [`transfer`] vouches for.
#[inline]
unsafe fn transfer_loops<const PACK: bool>(isa: Isa, node: &Node, ends: Ends, inner: &[Loop], outer: Loop) {
    let Nest { body, .. } = &node.nest;
    let mut unit = body.measures().size;
    let mut levels = Levels::new();
    for &Loop { count, stride } in inner.iter().chain([&outer]) {
        let (from, to) = if PACK { (stride, unit as isize) } else { (unit as isize, stride) };
        levels.push(Level { count, from, to });
        unit *= count;
    }
    let window = Window::of(node, isa, way::<PACK>(), levels[0].count);
    // SAFETY: the levels restate the loops for both ends. A packed stream never overlaps itself.
    unsafe { kernel::move_nest(isa, way::<PACK>(), ends, body, &mut levels, PACK || node.disjoint, window) }
}
