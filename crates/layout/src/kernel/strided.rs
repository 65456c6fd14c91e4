//! The kernel for equal blocks at regular strides, in one or two dimensions.

use std::mem::MaybeUninit;

use super::mover::{Compiled, Kernel, Mover, for_length, prefetch};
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

    /// Moves a transposition in strips, so that each cache line is used up while it is at hand.
    ///
    /// A strip reads few rows, since rows a power of two apart share a set of the cache. It follows
    /// those rows to their ends, which the hardware's prefetcher understands.
    pub unsafe fn move_in_strips(mut self, isa: Isa, ends: Ends) {
        if self.outer.to.abs() < self.inner.to.abs() {
            std::mem::swap(&mut self.inner, &mut self.outer);
        }
        let (mut across, kernel) = ((TILE_BYTES / 4 / self.len).clamp(8, 32), for_length::<Strip>(isa, self.len));
        // A thin matrix gets long strips, with its long side innermost.
        if self.inner.count.min(self.outer.count) < 8 {
            if self.inner.count < self.outer.count {
                std::mem::swap(&mut self.inner, &mut self.outer);
            }
            across = TILE_BYTES;
        }
        let Self { len, inner, outer } = self;
        // The first strip ends with a cache line of the target, so that no later line is written by two strips.
        let first = (ends.to.align_offset(64) / len).min(inner.count);
        let later = (first..inner.count).step_by(across).map(|column| (column, across.min(inner.count - column)));
        for (column, count) in [(0, first)].into_iter().filter(|_| first > 0).chain(later) {
            // SAFETY: the strips partition the grid.
            unsafe { kernel(&Strip(Self { len, inner: Level { count, ..inner }, outer }), ends.turned(inner, column)) }
        }
    }
}

/// A grid whose rows are short, and far apart in the target.
struct Strip(Grid);

impl Kernel for Strip {
    #[inline(always)]
    unsafe fn run<M: Mover>(&self, ends: Ends) {
        /// No hardware prefetcher follows the rows from page to page.
        const AHEAD: usize = 8;
        let Grid { len, inner, outer } = self.0;
        let row = Grid { outer: Level::ONCE, ..self.0 };
        let fetched = if inner.to == len as isize && outer.count > AHEAD { inner.count * len } else { 0 };
        for at in (0..outer.count).map(|turn| ends.turned(outer, turn)) {
            (0..fetched).step_by(64).for_each(|line| prefetch(at.turned(outer, AHEAD).to.wrapping_add(line)));
            // SAFETY: a row of the grid.
            unsafe { row.run::<M>(at) }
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

/// Copies a multiple of 16 bytes through vector registers, where the optimiser would store each word by itself.
#[inline(always)]
unsafe fn store_whole(from: *const u8, to: *mut u8, len: usize) {
    for at in (0..len).step_by(16) {
        // SAFETY: the caller has `len` initialised bytes at both ends, and the instruction is a comment.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            {
                let mut vector = from.add(at).cast::<std::arch::x86_64::__m128d>().read_unaligned();
                std::arch::asm!("/* {} */", inout(xmm_reg) vector, options(pure, nomem, nostack, preserves_flags));
                to.add(at).cast::<std::arch::x86_64::__m128d>().write_unaligned(vector);
            }
            #[cfg(not(target_arch = "x86_64"))]
            to.add(at).copy_from_nonoverlapping(from.add(at), 16);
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
            if (exact == 4 || exact == 8) && inner.to == exact {
                self.by_fours::<M>(ends, gathering, |at| {
                    let mut words = MaybeUninit::<[u64; 4]>::uninit();
                    four(Ends { to: words.as_mut_ptr().cast(), ..at }, gathering);
                    store_whole(words.as_ptr().cast(), at.to, 4 * M::EXACT);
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
