//! Pairs two sections of one axis: at which positions two given processes own the source and the target.
//!
//! Who owns a position repeats with a period on each side. So one period of both is described and then looped over,
//! and within each run of the coarser side the same is done with a period of the finer.

use std::ops::Range;

use crate::{Dim, Span, gcd};

/// A loop over local indices at both ends, in ascending order of position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Piece {
    pub first: [isize; 2],
    pub count: usize,
    pub step: [isize; 2],
    /// What each turn holds, at indices that add to the turn's. Empty for one index.
    pub inner: Vec<Piece>,
}

impl Piece {
    pub fn run(first: [isize; 2], count: usize, step: [isize; 2]) -> Self {
        Self { first, count, step, inner: Vec::new() }
    }

    /// The indices at a turn.
    pub fn turn(&self, turn: usize) -> [isize; 2] {
        [0, 1].map(|end| self.first[end] + turn as isize * self.step[end])
    }

    /// How many indices some pieces have.
    pub fn total(pieces: &[Self]) -> usize {
        pieces.iter().map(|piece| piece.count * Self::total(&piece.inner).max(1)).sum()
    }
}

/// One process's share of a section of an axis.
#[derive(Clone, Copy)]
pub(crate) struct Track {
    pub dim: Dim,
    pub span: Span,
    pub process: usize,
}

impl Track {
    fn pace(&self) -> usize {
        self.span.step.unsigned_abs()
    }

    /// How far a position is past the beginning of the process's last block, in the direction of travel.
    fn phase(&self, position: usize) -> usize {
        let (index, offset) = (self.span.at(position) as isize, self.dim.offset(self.process) as isize);
        let past = if self.span.step > 0 { index - offset } else { offset + self.dim.block() as isize - 1 - index };
        past.rem_euclid(self.dim.cycle() as isize) as usize
    }

    /// The runs of positions that lie in one of the process's blocks.
    fn runs(&self, Range { start: mut next, end }: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        std::iter::from_fn(move || {
            while next < end {
                let (start, phase) = (next, self.phase(next));
                if phase < self.dim.block() {
                    next += (self.dim.block() - phase).div_ceil(self.pace());
                    return Some(start..next.min(end));
                }
                next += (self.dim.cycle() - phase).div_ceil(self.pace());
            }
            None
        })
    }

    /// The first position from this one on that is not in the middle of a run.
    fn boundary(&self, position: usize) -> usize {
        let (phase, block) = (self.phase(position), self.dim.block());
        position + if (self.pace()..block).contains(&phase) { (block - phase).div_ceil(self.pace()) } else { 0 }
    }

    /// After so many positions, ownership repeats.
    fn period(&self) -> usize {
        self.dim.cycle() / gcd(self.dim.cycle(), self.pace())
    }

    /// How far local indices advance in whole periods of so many positions.
    fn advance(&self, positions: usize) -> isize {
        positions as isize * self.span.step / self.dim.procs() as isize
    }

    fn local(&self, position: usize) -> isize {
        self.dim.local(self.span.at(position)) as isize
    }
}

/// Describes `range` by what `within` says of one `period`, which begins at a boundary of `guide`.
fn periodic(
    range: Range<usize>,
    guide: &Track,
    period: usize,
    advance: impl Fn() -> [isize; 2],
    within: impl Fn(Range<usize>) -> Vec<Piece>,
) -> Vec<Piece> {
    let start = guide.boundary(range.start).min(range.end);
    let (mut turns, rest) = ((range.end - start) / period, (range.end - start) % period);
    if turns < 2 {
        return within(range);
    }
    let (mut pieces, body, mut tail) =
        (within(range.start..start), within(start..start + period), within(start..start + rest));
    if tail == body {
        (turns, tail) = (turns + 1, Vec::new());
    }
    let step = advance();
    match body[..] {
        [] => {}
        [Piece { first, count: 1, ref inner, .. }] if inner.is_empty() => pieces.push(Piece::run(first, turns, step)),
        _ => pieces.push(Piece { first: [0; 2], count: turns, step, inner: body }),
    }
    let moved =
        |piece: Piece| Piece { first: [0, 1].map(|end| piece.first[end] + turns as isize * step[end]), ..piece };
    pieces.extend(tail.into_iter().map(moved));
    pieces
}

/// The positions that both tracks own. Their spans have one count.
pub(crate) fn pair(tracks: [Track; 2]) -> Vec<Piece> {
    let count = tracks[0].span.count;
    if count == 0 {
        return Vec::new();
    }
    let spacing = |track: &Track| if track.dim.procs() == 1 { usize::MAX } else { track.dim.cycle() / track.pace() };
    let fine_end = usize::from(spacing(&tracks[1]) < spacing(&tracks[0]));
    let (fine, coarse) = (&tracks[fine_end], &tracks[1 - fine_end]);
    let steps = tracks.map(|track| track.span.step);

    let fine_runs = |range| {
        let piece = |run: Range<usize>| Piece::run(tracks.map(|track| track.local(run.start)), run.len(), steps);
        fine.runs(range).map(piece).collect()
    };
    let fine_advance = || {
        let mut advance = steps.map(|step| step * fine.period() as isize);
        advance[fine_end] = fine.advance(fine.period());
        advance
    };
    let coarse_runs = |range| {
        coarse.runs(range).flat_map(|run| periodic(run, fine, fine.period(), fine_advance, fine_runs)).collect()
    };

    let period = (fine.period() / gcd(fine.period(), coarse.period())).saturating_mul(coarse.period());
    periodic(0..count, coarse, period, || tracks.map(|track| track.advance(period)), coarse_runs)
}
