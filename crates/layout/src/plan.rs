//! Plans a copy from one layout straight to another.

use std::mem::MaybeUninit;

use crate::kernel::{self, Ends, Level, Levels, Way, Window};
use crate::layout::{Body, Layout, Loop, Nest};
use crate::{Error, Isa, Result};

/// The staging buffer between unlike layouts. With the lines on either side it stays in the first-level cache.
const BOUNCE: usize = 4096;
/// Runs at least this long are worth a pack or an unpack each, with no staging.
const LONG_RUN: usize = 512;

/// A copy of one layout's stream into another's, planned once for any number of runs.
pub struct Plan<'a> {
    from: &'a Layout,
    to: &'a Layout,
    joint: Option<Joint>,
}

/// One nest of loops that steps through both layouts.
struct Joint {
    offsets: [isize; 2],
    /// `None` for the body that both layouts share.
    run: Option<usize>,
    levels: Levels,
}

impl<'a> Plan<'a> {
    /// Plans to copy as many bytes as the shorter stream has.
    pub fn new(from: &'a Layout, to: &'a Layout) -> Self {
        Self { from, to, joint: Joint::new(from, to) }
    }

    /// Layouts that make the same copy but visit the source in a better order, if there are such. A sender and a
    /// receiver that both use them need not transpose.
    pub fn reordered(&self) -> Option<(Layout, Layout)> {
        let Joint { offsets, run: Some(run), levels } = self.joint.as_ref()? else { return None };
        let side = |offset, stride: fn(&Level) -> isize| {
            let start = Nest::around(offset, Body::Run(*run));
            levels.iter().try_fold(start, |nest, level| nest.repeated(level.count, stride(level)))?.finish()
        };
        let (from, to) = (side(offsets[0], |level| level.from).ok()?, side(offsets[1], |level| level.to).ok()?);
        (from.grain() <= self.from.grain() && !from.same_as(self.from)).then_some((from, to))
    }

    /// Copies from `source` to `target`, given the byte of each that is its layout's origin.
    ///
    /// # Errors
    /// If a layout reaches outside its slice.
    pub fn copy(&self, source: &[u8], from: usize, target: &mut [u8], to: usize) -> Result<()> {
        self.from.check_within(from, source.len())?;
        self.to.check_within(to, target.len())?;
        // SAFETY: both layouts were just checked against their slices, which the borrows keep apart.
        unsafe { self.run(source.as_ptr().wrapping_add(from), target.as_mut_ptr().wrapping_add(to)) };
        Ok::<(), Error>(())
    }

    /// Copies between the layouts at two origins.
    ///
    /// # Safety
    /// The source's bytes are readable, the target's are writable, and no byte is in both.
    pub unsafe fn run(&self, from: *const u8, to: *mut u8) {
        let Some(Joint { offsets, run, levels }) = &self.joint else {
            // SAFETY: the caller's promise, over the shorter stream.
            return unsafe { copy_range((self.from, from, 0), (self.to, to, 0), self.from.size().min(self.to.size())) };
        };
        let ends = Ends { from, to }.step(offsets[0], offsets[1]);
        let (isa, target) = (Isa::active(), &*self.to.0);
        let run = run.map(Body::Run);
        let body = run.as_ref().unwrap_or(&target.nest.body);
        // The target's window serves if planning left its body and innermost stride as they were, on both sides.
        let window = levels
            .first()
            .filter(|inner| {
                inner.from == inner.to && target.nest.loops.first().is_some_and(|own| own.stride == inner.to)
            })
            .filter(|_| body.same_as(&target.nest.body))
            .and_then(|inner| Window::of(target, isa, Way::Mirror, inner.count));
        // SAFETY: the joint nest pairs the same bytes as the two streams do, and the caller vouches for those.
        unsafe {
            kernel::move_nest(isa, Way::Mirror, ends, body, &mut Levels::from_slice(levels), target.disjoint, window)
        }
    }
}

impl Layout {
    /// Copies this layout at `from` to `target` at `to`, as a [`Plan`] made for one run does.
    ///
    /// # Safety
    /// That of [`Plan::run`].
    #[inline(always)]
    pub unsafe fn copy_to(&self, from: *const u8, target: &Self, to: *mut u8) {
        // SAFETY: the caller's promise; a shortcut is made for the active instruction set.
        unsafe {
            match &self.0.shortcut {
                Some(shortcut) if self.same_as(target) => shortcut.run(Way::Mirror, Ends { from, to }),
                _ => Plan::new(self, target).run(from, to),
            }
        }
    }
}

impl Joint {
    #[inline]
    fn new(from: &Layout, to: &Layout) -> Option<Self> {
        if from.size() != to.size() || from.dense().is_some() || to.dense().is_some() {
            return None;
        }
        let (a, b) = (&from.0.nest, &to.0.nest);
        let mut joint = Self { offsets: [a.offset, b.offset], run: None, levels: Levels::new() };
        match (&a.body, &b.body) {
            (&Body::Run(x), &Body::Run(y)) => {
                // The longer run is a loop over shorter ones.
                let run = x.min(y);
                let rest = |len: usize| match len == run {
                    true => Some(None),
                    false => len.is_multiple_of(run).then(|| Some(Loop { count: len / run, stride: run as isize })),
                };
                joint.run = Some(run);
                joint.align(rest(x)?.iter().chain(&a.loops), rest(y)?.iter().chain(&b.loops))?;
            }
            (Body::Blocks(_), Body::Blocks(_)) if a.body.same_as(&b.body) => joint.align(&a.loops, &b.loops)?,
            _ => return None,
        }
        if to.0.disjoint {
            joint.flip_negative_strides();
            joint.levels.sort_unstable_by_key(|level| level.to);
            joint.fold_dense_levels();
        }
        Some(joint)
    }

    /// Splits loops until both sides have the same counts, which needs each count to divide the one it meets.
    #[inline]
    fn align<'a>(
        &mut self,
        from: impl IntoIterator<Item = &'a Loop>,
        to: impl IntoIterator<Item = &'a Loop>,
    ) -> Option<()> {
        let (mut from, mut to) = (from.into_iter().copied(), to.into_iter().copied());
        let (mut a, mut b) = (from.next(), to.next());
        while let (Some(x), Some(y)) = (a, b) {
            let count = x.count.min(y.count);
            self.levels.push(Level { count, from: x.stride, to: y.stride });
            let rest = |of: Loop| {
                let stride = of.stride.checked_mul(count as isize)?;
                of.count.is_multiple_of(count).then_some(Loop { count: of.count / count, stride })
            };
            a = if x.count == count { from.next() } else { Some(rest(x)?) };
            b = if y.count == count { to.next() } else { Some(rest(y)?) };
        }
        Some(())
    }

    #[inline]
    fn flip_negative_strides(&mut self) {
        for level in self.levels.iter_mut().filter(|level| level.to < 0) {
            let turns = level.count as isize - 1;
            self.offsets[0] = self.offsets[0].wrapping_add(turns * level.from);
            self.offsets[1] = self.offsets[1].wrapping_add(turns * level.to);
            (level.from, level.to) = (-level.from, -level.to);
        }
    }

    /// Folds each level into what it encloses, where it goes on just as that stops on both sides.
    #[inline]
    fn fold_dense_levels(&mut self) {
        let mut kept = 0;
        for index in 0..self.levels.len() {
            let level = self.levels[index];
            let follows = |count: usize, from: isize, to: isize| {
                (from.checked_mul(count as isize), to.checked_mul(count as isize)) == (Some(level.from), Some(level.to))
            };
            match (self.levels[..kept].last_mut(), &mut self.run) {
                (None, Some(run)) if follows(*run, 1, 1) => *run *= level.count,
                (Some(inner), _) if follows(inner.count, inner.from, inner.to) => inner.count *= level.count,
                _ => {
                    self.levels[kept] = level;
                    kept += 1;
                }
            }
        }
        self.levels.truncate(kept);
    }
}

/// Copies `len` bytes between two streams, each given as a layout, its origin and a position.
///
/// # Safety
/// Both ranges lie within their streams. The source's bytes are readable, the target's are writable, and no byte is
/// in both.
pub unsafe fn copy_range(from: (&Layout, *const u8, usize), to: (&Layout, *mut u8, usize), len: usize) {
    let ((source, from, mut read), (target, to, mut written)) = (from, to);
    if len == 0 {
        return;
    }
    let (source_run, target_run) = (source.size() / source.runs(), target.size() / target.runs());
    if source.dense().is_some() || source_run >= LONG_RUN.max(target_run) && target.dense().is_none() {
        source.for_each_run(read..read + len, |at, len| {
            // SAFETY: this run of the source is the next `len` bytes of the stream.
            unsafe { target.unpack(to, written, from.wrapping_offset(at), len) };
            written += len;
        });
    } else if target.dense().is_some() || target_run >= LONG_RUN {
        target.for_each_run(written..written + len, |at, len| {
            // SAFETY: this run of the target is the next `len` bytes of the stream.
            unsafe { source.pack(from, read, to.wrapping_offset(at), len) };
            read += len;
        });
    } else {
        let mut small = [MaybeUninit::<u8>::uninit(); BOUNCE];
        let step = source.grain().max(target.grain()).clamp(BOUNCE, 64 * BOUNCE).min(len);
        let mut large = Vec::<u8>::with_capacity(if step > BOUNCE { step } else { 0 });
        let bounce = if step > BOUNCE { large.as_mut_ptr() } else { small.as_mut_ptr().cast() };
        for done in (0..len).step_by(step) {
            let step = step.min(len - done);
            // SAFETY: `bounce` has room for `step` bytes, which are written before they are read.
            unsafe {
                source.pack(from, read + done, bounce, step);
                target.unpack(to, written + done, bounce, step);
            }
        }
    }
}

/// Copies `count` blocks of `len` bytes in order, between two ends that are each a first block and a stride. It needs
/// no layout, and allocates nothing.
///
/// # Safety
/// `len` is not zero. The source's blocks are readable, the target's are writable, and no byte is in both.
#[inline]
pub unsafe fn copy_strided(from: (*const u8, isize), to: (*mut u8, isize), len: usize, count: usize) {
    let (ends, mut levels) = (Ends { from: from.0, to: to.0 }, [Level { count, from: from.1, to: to.1 }]);
    // SAFETY: the caller's promise, and the active instruction set is available.
    unsafe { kernel::move_nest(Isa::active(), Way::Mirror, ends, &Body::Run(len), &mut levels, false, None) }
}
