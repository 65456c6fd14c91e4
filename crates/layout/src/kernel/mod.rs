//! Picks the kernel for a nest of loops, and drives it through the loops that it does not cover itself.
//!
//! No kernel writes a gap, and none reads before the first or past the last byte of a row.
//!
//! # Safety
//! Every `unsafe fn` here has one contract. The bytes that its loops and body name are readable at `ends.from` and
//! writable at `ends.to`, no byte is in both, and the instruction set that it is given is available.

mod listed;
mod mover;
mod record;
mod script;
mod strided;
mod window;

use smallvec::SmallVec;

pub(crate) use self::listed::move_list;
pub use self::mover::{copy_bytes, prefetch};
pub(crate) use self::script::Script;
use self::strided::Grid;
pub(crate) use self::strided::Shortcut;
pub(crate) use self::window::Window;
use crate::Isa;
use crate::blocks::Blocks;
use crate::layout::Body;
use crate::walk::odometer;

/// A transposition needs this many bytes along each of its dense sides to use cache lines well.
pub(crate) const TILE_BYTES: usize = 256;

/// Where a move reads and writes. The arithmetic wraps, since an origin may lie outside its data or be null.
#[derive(Clone, Copy)]
pub(crate) struct Ends {
    pub from: *const u8,
    pub to: *mut u8,
}

impl Ends {
    #[inline(always)]
    pub fn step(self, from: isize, to: isize) -> Self {
        Self { from: self.from.wrapping_offset(from), to: self.to.wrapping_offset(to) }
    }

    #[inline(always)]
    fn turned(self, level: Level, turns: usize) -> Self {
        self.step(level.from.wrapping_mul(turns as isize), level.to.wrapping_mul(turns as isize))
    }

    /// The same ends, hidden from the optimiser, which would else step a pointer for each block of an unrolled loop.
    #[inline(always)]
    fn opaque(self) -> Self {
        #[cfg(target_arch = "x86_64")]
        {
            let (mut from, mut to) = (self.from.expose_provenance(), self.to.expose_provenance());
            // SAFETY: the instruction is a comment.
            unsafe {
                std::arch::asm!("/* {} {} */", inout(reg) from, inout(reg) to, options(pure, nomem, nostack, preserves_flags))
            };
            Self { from: std::ptr::with_exposed_provenance(from), to: std::ptr::with_exposed_provenance_mut(to) }
        }
        #[cfg(not(target_arch = "x86_64"))]
        self
    }

    #[inline(always)]
    pub unsafe fn copy(self, len: usize) {
        // SAFETY: the module's contract.
        unsafe { std::ptr::copy_nonoverlapping(self.from, self.to, len) }
    }
}

/// A loop with a stride for each end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level {
    pub count: usize,
    pub from: isize,
    pub to: isize,
}

impl Level {
    const ONCE: Self = Self { count: 1, from: 0, to: 0 };
}

/// Innermost first.
pub(crate) type Levels = SmallVec<[Level; 4]>;

/// Which ends have the body's gaps; at the others it is packed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Way {
    Pack,
    Unpack,
    Mirror,
}

impl Way {
    /// The ends of a block that lies at `offset` where it is scattered and at `start` where it is packed.
    #[inline(always)]
    fn place(self, ends: Ends, offset: isize, start: usize) -> Ends {
        match self {
            Self::Pack => ends.step(offset, start as isize),
            Self::Unpack => ends.step(start as isize, offset),
            Self::Mirror => ends.step(offset, offset),
        }
    }
}

/// Whether an outer loop comes back to the cache lines that an inner one skips through.
pub(crate) fn shares_lines(outer_stride: usize, inner_stride: usize) -> bool {
    outer_stride < inner_stride && outer_stride <= TILE_BYTES / 2
}

/// Moves a body, which is not [`Body::Parts`], under any levels. `any_order` says that the target does not overlap
/// itself. A `window` must have been made for this body, way and innermost level.
#[inline]
pub(crate) unsafe fn move_nest(
    isa: Isa,
    way: Way,
    ends: Ends,
    body: &Body,
    levels: &mut [Level],
    any_order: bool,
    window: Option<&Window>,
) {
    let inner = levels.first().copied().unwrap_or(Level::ONCE);
    let outer = levels.get(1..).unwrap_or_default();
    // SAFETY: the module's contract; each arm visits every turn of every level once.
    unsafe {
        match (body, window) {
            (_, Some(window)) => around(ends, outer, |ends| {
                let done = window.run(way, ends, inner.count);
                move_row(
                    isa,
                    way,
                    ends.turned(inner, done),
                    body,
                    Level { count: inner.count - done, ..inner },
                    any_order,
                );
            }),
            (&Body::Run(len), None) if !outer.is_empty() => {
                let tiled = any_order && bring_forward_transposed(levels);
                let (inner, outer) = (levels[0], levels[1]);
                around(ends, &levels[2..], |ends| {
                    let grid = Grid { len, inner, outer };
                    if tiled { grid.move_in_strips(isa, ends) } else { grid.move_runs(isa, ends) }
                });
            }
            _ => around(ends, outer, |ends| move_row(isa, way, ends, body, inner, any_order)),
        }
    }
}

#[inline(always)]
fn around(ends: Ends, levels: &[Level], mut visit: impl FnMut(Ends)) {
    if levels.is_empty() {
        return visit(ends);
    }
    odometer(levels.iter().map(|level| (level.count, [level.from, level.to])), |[from, to]| visit(ends.step(from, to)));
}

#[inline]
unsafe fn move_row(isa: Isa, way: Way, ends: Ends, body: &Body, row: Level, any_order: bool) {
    // SAFETY: the module's contract.
    unsafe {
        match body {
            Body::Blocks(blocks) if moves_as_records(blocks, row.count, any_order) => {
                record::move_records(isa, way, ends, blocks, row);
            }
            Body::Blocks(blocks) => {
                (0..row.count).for_each(|turn| move_list(isa, way, ends.turned(row, turn), blocks, 0..blocks.len()));
            }
            body => Grid { len: body.measures().size, inner: row, outer: Level::ONCE }.move_runs(isa, ends),
        }
    }
}

/// Whether `count` turns of a list go to the kernel for arrays of structs.
#[inline]
pub(crate) fn moves_as_records(blocks: &Blocks, count: usize, any_order: bool) -> bool {
    any_order && blocks.len() <= Blocks::RECORD && count > 2
}

/// If the innermost level skips through lines that an outer one comes back to, makes that one the second.
pub(crate) fn bring_forward_transposed(levels: &mut [Level]) -> bool {
    let inner = levels[0];
    let stride = |level: &Level| if inner.from.abs() > inner.to.abs() { level.from } else { level.to }.unsigned_abs();
    let finest = (1..levels.len()).filter(|&index| levels[index].count > 1).min_by_key(|&index| stride(&levels[index]));
    let finest = finest.filter(|&index| shares_lines(stride(&levels[index]), stride(&inner)));
    finest.inspect(|&index| levels.swap(1, index)).is_some()
}
