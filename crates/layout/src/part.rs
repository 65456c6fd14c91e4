//! What files ask of a layout: a part of its stream as a layout or as rows, and whether its bytes ascend.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::Result;
use crate::layout::{Body, Layout, Loop, Nest};
use crate::sequence::Sequence;
use crate::walk::{Piece, odometer, walk};

/// How the offsets of a layout's bytes follow each other. Each kind is also all that come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ascent {
    /// In any order.
    None,
    /// At each level of the description, no piece begins below the one before it. Pieces may overlap.
    Overlapping,
    /// Each byte lies above the one before it.
    Strict,
}

/// Runs of one length, evenly spaced.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    /// The offset of the first.
    pub at: isize,
    /// The length of each.
    pub len: usize,
    /// How many there are: at least one.
    pub count: usize,
    /// From one to the next. It means nothing if there is only one.
    pub stride: isize,
}

impl Ascent {
    /// Of pieces that cover these bytes.
    fn of(pieces: impl Iterator<Item = Range<isize>> + Clone) -> Self {
        let pairs = pieces.clone().zip(pieces.skip(1));
        pairs.map(|(a, b)| Self::of_step(b.start - a.start, a.len())).min().unwrap_or(Self::Strict)
    }

    /// Of a piece that begins `step` bytes after one that spans `span`.
    fn of_step(step: isize, span: usize) -> Self {
        match usize::try_from(step) {
            Ok(step) if step >= span => Self::Strict,
            Ok(_) => Self::Overlapping,
            Err(_) => Self::None,
        }
    }
}

impl Layout {
    /// How the bytes follow each other. It takes time in proportion to the description.
    pub fn ascent(&self) -> Ascent {
        let (mut ascent, mut pending, mut seen) = (Ascent::Strict, vec![&self.0.nest], HashSet::new());
        while let Some(nest) = pending.pop() {
            let mut span = nest.body.measures().span();
            for each in &nest.loops {
                ascent = ascent.min(Ascent::of_step(each.stride, span));
                span += (each.count - 1) * each.stride.unsigned_abs();
            }
            ascent = ascent.min(match &nest.body {
                Body::Blocks(blocks) if seen.insert(Arc::as_ptr(blocks).addr()) => {
                    let runs = (0..blocks.len()).map(|index| blocks.get(index));
                    Ascent::of(runs.map(|run| run.offset..run.offset + run.len as isize))
                }
                Body::Parts(parts) if seen.insert(Arc::as_ptr(parts).addr()) => {
                    pending.extend(parts.list.iter().map(|part| &part.layout.0.nest));
                    let bounds = parts.list.iter().map(|part| (part.shift, part.layout.bounds()));
                    Ascent::of(bounds.map(|(shift, bounds)| shift + bounds.start..shift + bounds.end))
                }
                _ => Ascent::Strict,
            });
        }
        ascent
    }

    /// The layout whose stream is `range` of this one's. Its description is no longer than that of those bytes.
    ///
    /// # Panics
    /// If the range goes past the end of the stream.
    pub fn part(&self, range: Range<usize>) -> Result<Self> {
        assert!(range.end <= self.size(), "bytes {range:?} of a stream of {}", self.size());
        let (mut sequence, mut outcome) = (Sequence::default(), Ok(()));
        let mut add = |piece| match piece {
            Piece::Run { at, len } => sequence.push_run(at, len),
            Piece::Blocks { at, blocks, indices } => indices
                .map(|index| blocks.get(index))
                .try_for_each(|run| sequence.push_run(at.wrapping_add(run.offset), run.len)),
            Piece::Loops { at, nest, inner, outer, .. } => {
                let turn =
                    Nest { offset: at, loops: SmallVec::from_slice(&nest.loops[..inner]), body: nest.body.clone() };
                sequence.push(0, &turn.repeated(outer.count, outer.stride)?.finish()?)
            }
        };
        walk(&self.0.nest, None, range, |piece| {
            if outcome.is_ok() {
                outcome = add(piece);
            }
        });
        outcome.and_then(|()| sequence.finish()?.finish())
    }

    /// Gives all the layout's bytes as rows, in no particular order.
    pub fn for_each_row(&self, mut visit: impl FnMut(Row)) {
        const ONCE: Loop = Loop { count: 1, stride: 0 };
        let mut row = |at, len, Loop { count, stride }| visit(Row { at, len, count, stride });
        walk(&self.0.nest, None, 0..self.size(), |piece| match piece {
            Piece::Run { at, len } => row(at, len, ONCE),
            Piece::Blocks { at, blocks, indices } => {
                indices.map(|index| blocks.get(index)).for_each(|run| row(at.wrapping_add(run.offset), run.len, ONCE));
            }
            Piece::Loops { at, nest, inner, outer, .. } => {
                let mut loops = nest.loops[..inner].iter().chain([&outer]);
                let first = *loops.next().unwrap_or(&outer);
                odometer(loops.map(|each| (each.count, [each.stride])), |[turn]| {
                    let at = at.wrapping_add(turn);
                    match &nest.body {
                        Body::Blocks(blocks) => {
                            blocks.iter().for_each(|run| row(at.wrapping_add(run.offset), run.len, first))
                        }
                        body => row(at, body.measures().size, first),
                    }
                });
            }
        });
    }
}
