//! What one cell sends to another, as a layout at each end.

use striate_layout::{Layout, Result};

use crate::pairing::{Piece, pair};
use crate::{Storage, View};

/// An overlap is cut into at most so many plain nests.
const MOST_NESTS: usize = 64;

/// An end of a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Where elements are read.
    Source,
    /// Where they are written.
    Target,
}

/// The elements that one cell has of a source view and another cell has of a target, in order of position.
#[derive(Clone, Debug)]
pub struct Overlap {
    /// For each end, the axes that are fixed, with their local indices.
    pub(crate) fixed: [Vec<(usize, usize)>; 2],
    /// Outermost first: the axis at each end, and the local indices along them.
    pub(crate) levels: Vec<([usize; 2], Vec<Piece>)>,
}

impl Overlap {
    /// The overlap of two views at a cell of each, unless it is empty.
    ///
    /// # Panics
    /// If the views differ in shape.
    pub fn new((source, sender): (&View, usize), (target, receiver): (&View, usize)) -> Option<Self> {
        assert_eq!(source.shape(), target.shape(), "an assignment needs one shape");
        let (from, to) = (source.coordinates(sender)?, target.coordinates(receiver)?);
        let fixed = [source.fixed(&from)?, target.fixed(&to)?];
        let level = |(&a, &b): (&usize, &usize)| {
            let pieces = pair([source.track(a, from[a]), target.track(b, to[b])]);
            (!pieces.is_empty()).then_some(([a, b], pieces))
        };
        Some(Self { fixed, levels: source.shown.iter().zip(&target.shown).map(level).collect::<Option<_>>()? })
    }

    /// The number of elements, which is not zero.
    pub fn elements(&self) -> usize {
        self.levels.iter().map(|(_, pieces)| Piece::total(pieces)).product()
    }

    /// The bytes at one end.
    pub fn layout(&self, end: End, storage: &Storage) -> Result<Layout> {
        let end = end as usize;
        let around = |inner: Layout, (axes, pieces): &([usize; 2], Vec<Piece>)| {
            lay_out(pieces, end, storage.strides[axes[end]], &inner)
        };
        let fixed = self.fixed[end].iter().map(|&(axis, index)| index as isize * storage.strides[axis]);
        let shown = self.levels.iter().rev().try_fold(Layout::run(storage.element)?, around)?;
        shown.shifted(storage.origin + fixed.sum::<isize>())
    }

    /// The same elements as a few overlaps with one piece on each axis, where that is possible. The kernels can
    /// reorder the loops of those, which a transposition needs.
    pub fn into_nests(self) -> Vec<Self> {
        let mut nests = vec![Self { fixed: self.fixed, levels: Vec::new() }];
        for (axes, pieces) in self.levels.into_iter().rev() {
            let together = if nests.len() * pieces.len() <= MOST_NESTS { 1 } else { pieces.len() };
            let wrap = |nest: &Self, pieces: &[Piece]| Self {
                fixed: nest.fixed.clone(),
                levels: [&[(axes, pieces.to_vec())], &nest.levels[..]].concat(),
            };
            nests =
                pieces.chunks(together).flat_map(|pieces| nests.iter().map(move |nest| wrap(nest, pieces))).collect();
        }
        nests
    }
}

/// `inner` at each of the pieces' indices.
fn lay_out(pieces: &[Piece], end: usize, stride: isize, inner: &Layout) -> Result<Layout> {
    let part = |piece: &Piece| {
        let body = if piece.inner.is_empty() { inner.clone() } else { lay_out(&piece.inner, end, stride, inner)? };
        Ok((piece.first[end] * stride, body.repeated(piece.count, piece.step[end] * stride)?))
    };
    let parts = pieces.iter().map(part).collect::<Result<Vec<_>>>()?;
    Layout::concat(parts.iter().map(|(offset, layout)| (*offset, layout)))
}

impl View {
    /// The bytes of a cell's elements, in order of position.
    pub fn layout(&self, cell: usize, storage: &Storage) -> Result<Layout> {
        let overlap = Overlap::new((self, cell), (&Self::undistributed(&self.shape()), 0));
        overlap.map_or_else(|| Layout::run(0), |overlap| overlap.layout(End::Source, storage))
    }
}
