//! An assignment as copies straight between the ranks' memories.

use striate_distribution::{End, Overlap, View};
use striate_engine::Buffer;
use striate_layout::Layout;

use super::Geometry;
use crate::routes::{pack, unpack};
use crate::{Data, DataMut, Plain, Result, Window, traffic};

/// Runs shorter than this share their cache lines with what goes to other ranks, or are fetched along with it.
const SHORT_RUN: usize = 512;
/// Copies that share lines take turns, so that about this much of the local part is in use at a time.
const TURN: usize = 128 << 10;

/// Some of what passes between this rank and another.
#[derive(Debug)]
struct Copy {
    rank: u32,
    local: Layout,
    remote: Layout,
}

#[derive(Debug)]
pub(super) struct Direct {
    /// Whether this rank fetches what it receives. If not, it delivers what it sends.
    pulls: bool,
    copies: Vec<Copy>,
    /// In how many turns each copy is made.
    turns: usize,
    /// How many other ranks are reached.
    partners: usize,
}

/// How many consecutive indices of a view's innermost axis lie on one rank.
fn grain(view: &View) -> usize {
    let innermost = view.shown().last().map(|&axis| view.dims()[axis]);
    innermost.filter(|dim| dim.procs() > 1).map_or(usize::MAX, |dim| dim.block())
}

impl Direct {
    pub fn new(views: &[View; 2], geometries: [&Geometry; 2], (rank, ranks): (usize, usize)) -> Result<Self> {
        // A rank's blocks are cut up by the finer distribution. It copies for itself the end that is cut up, so that
        // it comes back to each cache line while it has it, and no two ranks write to one.
        let pulls = grain(&views[0]) <= grain(&views[1]);
        let (near, far) = if pulls { (End::Target, End::Source) } else { (End::Source, End::Target) };
        let transposes = !views.iter().all(|view| view.shown().is_sorted());
        let (own, mut copies, mut partners) = (geometries[near as usize].storage(rank), Vec::new(), 0);
        for other in (0..ranks).map(|ahead| (rank + ahead) % ranks) {
            let (sender, receiver) = if pulls { (other, rank) } else { (rank, other) };
            let Some(overlap) = Overlap::new((&views[0], sender), (&views[1], receiver)) else { continue };
            let theirs = geometries[far as usize].storage(other);
            for part in if transposes { overlap.into_nests() } else { vec![overlap] } {
                copies.push(Copy {
                    rank: other as u32,
                    local: part.layout(near, &own)?,
                    remote: part.layout(far, &theirs)?,
                });
            }
            partners += usize::from(other != rank);
        }
        let (bytes, runs) =
            copies.iter().fold((0, 0), |(bytes, runs), copy| (bytes + copy.local.size(), runs + copy.local.runs()));
        let interleaved = !transposes && copies.len() > 1 && bytes / runs < SHORT_RUN;
        Ok(Self { pulls, copies, turns: if interleaved { bytes.div_ceil(TURN) } else { 1 }, partners })
    }

    /// Makes the copies, given this rank's end of each and the window of the other end.
    ///
    /// # Safety
    /// That of [`Window::region`], for `far`. No byte is both read and written.
    unsafe fn copy<T: Plain>(&self, near: Vec<Buffer>, far: &Window<T>) {
        let ends = |(copy, near): (&Copy, Buffer)| {
            // SAFETY: the caller's promise.
            let far = unsafe { far.region(copy.rank, &copy.remote) };
            if self.pulls { (far, near) } else { (near, far) }
        };
        let ends: Vec<(Buffer, Buffer)> = self.copies.iter().zip(near).map(ends).collect();
        for turn in 0..self.turns {
            for (from, to) in &ends {
                let step = from.len().div_ceil(self.turns).next_multiple_of(size_of::<T>());
                let start = from.len().min(turn * step);
                let len = step.min(from.len() - start);
                from.part(start, len).copy_to(&to.part(start, len));
            }
        }
        traffic::count_copies(self.partners);
    }

    /// Copies from `source`, or without one between sections of `target` that have no element in common.
    pub fn run<T: Plain>(&self, target: &mut Window<T>, source: Option<&Window<T>>, digest: u64) -> Result<()> {
        target.epoch("assign", source, digest, |target| {
            let source = source.unwrap_or(target);
            let (near, far) = if self.pulls { (target, source) } else { (source, target) };
            let rank = near.engine().comm().rank();
            // SAFETY: the epoch is the target's, and has the source, which is only read. The sections lie apart.
            unsafe { self.copy(self.copies.iter().map(|copy| near.region(rank, &copy.local)).collect(), far) };
            Ok(())
        })
    }

    /// Copies between any sections of one window. This rank's end goes through a buffer, outside the epoch.
    pub fn run_staged<T: Plain>(&self, window: &mut Window<T>, digest: u64) -> Result<()> {
        let stage = |Copy { local, .. }: &Copy| match self.pulls {
            true => crate::plain::zeros(local.size() / size_of::<T>()),
            false => pack(window, local),
        };
        let mut staged = self.copies.iter().map(stage).collect::<Result<Vec<Vec<T>>>>()?;
        // SAFETY: the buffers are unused until the epoch has ended.
        let end = |stage: &mut Vec<T>| unsafe { if self.pulls { stage.buffer_mut() } else { stage.buffer() } };
        let near = staged.iter_mut().map(end).collect::<Result<_>>()?;
        window.epoch("assign", None, digest, |window| {
            // SAFETY: the epoch is the window's, and the other end of each copy is outside it.
            unsafe { self.copy(near, window) };
            Ok(())
        })?;
        let mut fetched = staged.iter().zip(&self.copies).filter(|_| self.pulls);
        fetched.try_for_each(|(stage, copy)| unpack(stage, window, &copy.local))
    }
}
