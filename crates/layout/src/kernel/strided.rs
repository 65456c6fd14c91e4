//! The kernel for equal blocks at regular strides, in one or two dimensions.

use super::mover::{Kernel, Mover, on};
use super::{Ends, Level, TILE_BYTES};
use crate::Isa;

/// Blocks at each turn of two loops.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub ends: Ends,
    pub inner: Level,
    pub outer: Level,
}

impl Grid {
    #[inline]
    pub unsafe fn move_runs(self, isa: Isa, len: usize) {
        // SAFETY: the module's contract.
        unsafe { on(isa, (self, len)) }
    }

    /// Moves a transposition in tiles, so that each cache line is used up while it is at hand.
    pub unsafe fn move_in_tiles(mut self, isa: Isa, len: usize) {
        if self.outer.to.abs() < self.inner.to.abs() {
            std::mem::swap(&mut self.inner, &mut self.outer);
        }
        let side = (TILE_BYTES / len).clamp(2, 64);
        // A thin matrix gets long tiles, with its long side innermost.
        if self.inner.count < side.min(self.outer.count).min(8) {
            std::mem::swap(&mut self.inner, &mut self.outer);
        }
        let Self { ends, inner, outer } = self;
        let down = side.min(outer.count);
        let across = side * (side / down).min(16);
        for row in (0..outer.count).step_by(down) {
            for column in (0..inner.count).step_by(across) {
                let tile = Self {
                    ends: ends.turned(outer, row).turned(inner, column),
                    inner: Level { count: across.min(inner.count - column), ..inner },
                    outer: Level { count: down.min(outer.count - row), ..outer },
                };
                // SAFETY: the tiles partition the grid.
                unsafe { tile.move_runs(isa, len) }
            }
        }
    }
}

impl Kernel for Grid {
    #[inline(always)]
    unsafe fn run<M: Mover>(self, len: usize) {
        let Self { ends, inner, outer } = self;
        for row in 0..outer.count {
            let mut at = ends.turned(outer, row);
            for _ in 0..inner.count / 4 {
                for turn in 0..4 {
                    // SAFETY: a block of the grid.
                    unsafe { M::block(at.turned(inner, turn), len) }
                }
                at = at.turned(inner, 4);
            }
            for turn in 0..inner.count % 4 {
                // SAFETY: a block of the grid.
                unsafe { M::block(at.turned(inner, turn), len) }
            }
        }
    }
}
