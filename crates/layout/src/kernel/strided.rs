//! The kernel for equal blocks at regular strides, in one or two dimensions.

use std::mem::MaybeUninit;

use super::mover::{Compiled, Kernel, Mover, for_length};
use super::{Ends, Level, TILE_BYTES, Way, Window, shares_lines};
use crate::Isa;
use crate::layout::{Body, Loop, Nest};

/// Blocks of `len` bytes at each turn of two loops.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub len: usize,
    pub inner: Level,
    pub outer: Level,
}

impl Grid {
    #[inline]
    pub unsafe fn move_runs(&self, isa: Isa, ends: Ends) {
        // SAFETY: the module's contract.
        unsafe { for_length(isa, self.len)(self, ends) }
    }

    /// Moves a transposition in tiles, so that each cache line is used up while it is at hand.
    ///
    /// A tile reads no more rows than a cache has ways, since rows a power of two apart share a set. Tiles follow
    /// those rows to their ends, which the hardware's prefetcher understands.
    pub unsafe fn move_in_tiles(mut self, isa: Isa, ends: Ends) {
        if self.outer.to.abs() < self.inner.to.abs() {
            std::mem::swap(&mut self.inner, &mut self.outer);
        }
        let (mut across, mut down) = ((TILE_BYTES / 4 / self.len).clamp(8, 32), 64);
        // A thin matrix gets long tiles, with its long side innermost.
        if self.inner.count.min(self.outer.count) < 8 {
            if self.inner.count < self.outer.count {
                std::mem::swap(&mut self.inner, &mut self.outer);
            }
            (across, down) = (TILE_BYTES, 8);
        }
        let (Self { len, inner, outer }, kernel) = (self, for_length(isa, self.len));
        // The first strip ends with a cache line of the target, so that no later line is written by two strips.
        let first = (ends.to.align_offset(64) / len).min(inner.count);
        let later = (first..inner.count).step_by(across).map(|column| (column, across.min(inner.count - column)));
        for (column, count) in [(0, first)].into_iter().filter(|_| first > 0).chain(later) {
            for row in (0..outer.count).step_by(down) {
                let tile = Self {
                    len,
                    inner: Level { count, ..inner },
                    outer: Level { count: down.min(outer.count - row), ..outer },
                };
                // SAFETY: the tiles partition the grid.
                unsafe { kernel(&tile, ends.turned(outer, row).turned(inner, column)) }
            }
        }
    }
}

impl Grid {
    /// Calls `four` for each four blocks of a row, twice a turn, and moves the rest one by one. `inner` is the grid's
    /// own, with a stride made constant where that is known.
    #[inline(always)]
    unsafe fn by_fours<M: Mover>(&self, ends: Ends, inner: Level, four: impl Fn(Ends)) {
        let (mut row, outer) = (ends, self.outer);
        for _ in 0..outer.count {
            let mut at = row;
            for _ in 0..inner.count / 8 {
                for _ in 0..2 {
                    four(at);
                    at = at.turned(inner, 4).opaque();
                }
            }
            for _ in 0..inner.count % 8 {
                // SAFETY: a block of the grid.
                unsafe { M::block(at, self.len) };
                at = at.turned(inner, 1).opaque();
            }
            row = row.turned(outer, 1);
        }
    }
}

impl Kernel for Grid {
    #[inline(always)]
    unsafe fn run<M: Mover>(&self, ends: Ends) {
        let (Self { len, inner, .. }, exact) = (*self, M::EXACT as isize);
        // SAFETY: each call gets four blocks of the grid, or a copy of them; where they are accessed as one they touch.
        unsafe {
            let four = |at: Ends, level: Level| (0..4).for_each(|turn| M::block(at.turned(level, turn), len));
            let (gathering, scattering) = (Level { to: exact, ..inner }, Level { from: exact, ..inner });
            // Loads and stores are what limits narrow blocks, so on a packed side four share one.
            if (4..=8).contains(&exact) && inner.to == exact {
                self.by_fours::<M>(ends, gathering, |at| {
                    let mut words = MaybeUninit::<[u64; 4]>::uninit();
                    four(Ends { to: words.as_mut_ptr().cast(), ..at }, gathering);
                    Ends { from: words.as_ptr().cast(), ..at }.copy(4 * M::EXACT);
                });
            } else if (1..=2).contains(&exact) && inner.from == exact {
                self.by_fours::<M>(ends, scattering, |at| {
                    let mut word = MaybeUninit::<u64>::uninit();
                    Ends { to: word.as_mut_ptr().cast(), ..at }.copy(4 * M::EXACT);
                    four(Ends { from: word.as_ptr().cast(), ..at }, scattering);
                });
            } else if exact > 0 && inner.to == exact {
                self.by_fours::<M>(ends, gathering, |at| four(at, gathering));
            } else if exact > 0 && inner.from == exact {
                self.by_fours::<M>(ends, scattering, |at| four(at, scattering));
            } else if !M::LOOPS {
                self.by_fours::<M>(ends, inner, |at| four(at, inner));
            } else {
                for row in (0..self.outer.count).map(|row| ends.turned(self.outer, row)) {
                    (0..inner.count).for_each(|turn| M::block(row.turned(inner, turn), len));
                }
            }
        }
    }
}

/// All that it takes to move a whole nest that is one plain grid. For a small one, planning would cost the most.
#[derive(Clone, Copy)]
pub(crate) struct Shortcut {
    kernel: Compiled<Grid>,
    offset: isize,
    len: usize,
    inner: Loop,
    outer: Loop,
}

impl Shortcut {
    pub fn new(nest: &Nest, isa: Isa) -> Option<Self> {
        let (len, inner, outer) = match (&nest.body, &nest.loops[..]) {
            (&Body::Run(len), &[inner]) => (len, inner, Loop { count: 1, stride: 0 }),
            (&Body::Run(len), &[inner, outer])
                if !shares_lines(outer.stride.unsigned_abs(), inner.stride.unsigned_abs()) =>
            {
                (len, inner, outer)
            }
            _ => return None,
        };
        // Touching runs may be better in another order, and fine strides under a window.
        let plain = inner.stride.unsigned_abs() != len && !(Window::may_serve(inner) && inner.stride < 32);
        plain.then(|| Self { kernel: for_length(isa, len), offset: nest.offset, len, inner, outer })
    }

    /// Moves the nest, in order, given its origin at each end where it is scattered.
    #[inline(always)]
    pub unsafe fn run(&self, way: Way, ends: Ends) {
        let level = |Loop { count, stride }, packed: usize| match way {
            Way::Pack => Level { count, from: stride, to: packed as isize },
            Way::Unpack => Level { count, from: packed as isize, to: stride },
            Way::Mirror => Level { count, from: stride, to: stride },
        };
        let grid = Grid {
            len: self.len,
            inner: level(self.inner, self.len),
            outer: level(self.outer, self.len * self.inner.count),
        };
        // SAFETY: the module's contract.
        unsafe { (self.kernel)(&grid, way.place(ends, self.offset, 0)) }
    }
}
