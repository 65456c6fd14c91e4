//! Cuts any range of a stream into the largest regular pieces, without recursion.

use std::ops::Range;

use smallvec::SmallVec;

use crate::blocks::Blocks;
use crate::layout::{Body, Layout, Loop, Nest, Node};

/// A regular stretch of a stream. Offsets wrap, because only their final sums are known to fit.
pub(crate) enum Piece<'a> {
    Run {
        at: isize,
        len: usize,
    },
    /// Whole blocks of a list.
    Blocks {
        at: isize,
        blocks: &'a Blocks,
        indices: Range<usize>,
    },
    /// Whole turns of `outer`, around the first `inner` loops of a nest whose body is not [`Body::Parts`].
    Loops {
        at: isize,
        nest: &'a Nest,
        node: Option<&'a Node>,
        inner: usize,
        outer: Loop,
        size: usize,
    },
}

/// What is left to visit of the first `depth` loops of a nest.
#[derive(Clone, Copy)]
struct Frame<'a> {
    nest: &'a Nest,
    node: Option<&'a Node>,
    depth: usize,
    at: isize,
    from: usize,
    to: usize,
    /// The part that holds `from`, when known.
    part: Option<usize>,
}

fn step(at: isize, turns: usize, stride: isize) -> isize {
    at.wrapping_add((turns as isize).wrapping_mul(stride))
}

/// Visits `range` of the nest's stream in order. `node`, if given, is the nest's own.
#[inline]
pub(crate) fn walk<'a>(nest: &'a Nest, node: Option<&'a Node>, range: Range<usize>, mut visit: impl FnMut(Piece<'a>)) {
    let mut later = SmallVec::<[Frame; 4]>::new();
    let mut now =
        Frame { nest, node, depth: nest.loops.len(), at: nest.offset, from: range.start, to: range.end, part: None };
    loop {
        let Frame { nest, node, depth, at, from, to, part } = now;
        if from >= to {
            let Some(next) = later.pop() else { return };
            now = next;
        } else if let Some((each, inside)) = nest.loops[..depth].split_last() {
            let unit = inside.iter().fold(nest.body.measures().size, |size, each| size * each.count);
            let (turn, skip) = (from / unit, from % unit);
            let at = step(at, turn, each.stride);
            if skip == 0 && to - from >= unit && !matches!(nest.body, Body::Parts(_)) {
                let outer = Loop { count: (to - from) / unit, stride: each.stride };
                visit(Piece::Loops { at, nest, node, inner: depth - 1, outer, size: outer.count * unit });
                now.from += outer.count * unit;
            } else {
                let len = (unit - skip).min(to - from);
                if from + len < to {
                    later.push(Frame { from: from + len, ..now });
                }
                now = Frame { depth: depth - 1, at, from: skip, to: skip + len, part: None, ..now };
            }
        } else {
            now.from = to;
            match &nest.body {
                Body::Run(_) => visit(Piece::Run { at: step(at, from, 1), len: to - from }),
                Body::Blocks(blocks) => {
                    let (first, last) = (blocks.holding(from), blocks.holding(to));
                    let skip = from - blocks.start(first);
                    if skip > 0 || first == last {
                        let run = blocks.get(first);
                        let len = (run.len - skip).min(to - from);
                        visit(Piece::Run { at: step(at.wrapping_add(run.offset), skip, 1), len });
                        now.from = from + len;
                    } else {
                        visit(Piece::Blocks { at, blocks, indices: first..last });
                        now.from = blocks.start(last);
                    }
                }
                Body::Parts(parts) => {
                    let index = part.unwrap_or_else(|| parts.list.partition_point(|part| part.start <= from) - 1);
                    let part = &parts.list[index];
                    let end = to.min(part.start + part.layout.size());
                    if end < to {
                        later.push(Frame { from: end, part: Some(index + 1), ..now });
                    }
                    let (node, nest) = (Some(&*part.layout.0), &part.layout.0.nest);
                    let at = at.wrapping_add(part.shift).wrapping_add(nest.offset);
                    let (from, to) = (from - part.start, end - part.start);
                    now = Frame { nest, node, depth: nest.loops.len(), at, from, to, part: None };
                }
            }
        }
    }
}

/// Counts through every turn of some loops, innermost first, and gives the sums of the turns' steps.
#[inline]
pub(crate) fn odometer<const N: usize>(
    loops: impl Iterator<Item = (usize, [isize; N])> + Clone,
    mut visit: impl FnMut([isize; N]),
) {
    let mut turns: SmallVec<[usize; 8]> = loops.clone().map(|_| 0).collect();
    let mut at = [0; N];
    'visit: loop {
        visit(at);
        for (turn, (count, strides)) in turns.iter_mut().zip(loops.clone()) {
            *turn += 1;
            if *turn < count {
                at = std::array::from_fn(|side| at[side].wrapping_add(strides[side]));
                continue 'visit;
            }
            *turn = 0;
            at = std::array::from_fn(|side| step(at[side], count - 1, strides[side].wrapping_neg()));
        }
        return;
    }
}

impl Nest {
    pub fn for_each_run(&self, range: Range<usize>, mut visit: impl FnMut(isize, usize)) {
        walk(self, None, range, |piece| match piece {
            Piece::Run { at, len } => visit(at, len),
            Piece::Blocks { at, blocks, indices } => {
                indices.map(|index| blocks.get(index)).for_each(|run| visit(at.wrapping_add(run.offset), run.len));
            }
            Piece::Loops { at, nest, inner, outer, .. } => {
                let loops = nest.loops[..inner].iter().chain([&outer]).map(|each| (each.count, [each.stride]));
                odometer(loops, |[turn]| {
                    let at = at.wrapping_add(turn);
                    match &nest.body {
                        Body::Blocks(blocks) => {
                            blocks.iter().for_each(|run| visit(at.wrapping_add(run.offset), run.len))
                        }
                        body => visit(at, body.measures().size),
                    }
                });
            }
        });
    }
}

impl Layout {
    /// Gives the offset and length of each contiguous piece in `range` of the stream, in order.
    ///
    /// # Panics
    /// If the range goes past the end of the stream.
    pub fn for_each_run(&self, range: Range<usize>, visit: impl FnMut(isize, usize)) {
        assert!(range.end <= self.size(), "bytes {range:?} of a stream of {}", self.size());
        self.0.nest.for_each_run(range, visit);
    }
}
