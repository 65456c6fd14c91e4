//! Cuts a range of positions into boxes, so that a section can be moved piece by piece from any offset.

use std::ops::Range;

use striate_layout::{Layout, Result};

use crate::view::unravel;
use crate::{End, Overlap, Storage, View};

/// A range along each axis, whose elements are consecutive in row-major order.
pub type Tile = Vec<Range<usize>>;

/// The tiles that make up some positions of a shape, in order. There are at most two for each axis.
pub fn tiles(shape: &[usize], Range { mut start, end }: Range<usize>) -> impl Iterator<Item = Tile> {
    std::iter::from_fn(move || {
        let index = (start < end).then(|| unravel(start, shape.iter().copied()))?;
        let (mut tile, mut len): (Tile, usize) = (index.iter().map(|&at| at..at + 1).collect(), 1);
        for (range, &extent) in tile.iter_mut().zip(shape).rev() {
            let turns = (extent - range.start).min((end - start) / len);
            (range.end, len) = (range.start + turns, len * turns);
            if turns < extent {
                break;
            }
        }
        start += len;
        Some(tile)
    })
}

impl View {
    /// The elements in a tile of this view's shape.
    #[must_use]
    pub fn tile(&self, tile: &Tile) -> Self {
        let mut part = self.clone();
        for (&axis, range) in self.shown.iter().zip(tile) {
            part.spans[axis] = self.spans[axis].part(range.clone());
        }
        part
    }

    /// A cell's elements at some positions: in its storage, and in a buffer that has all those positions in order.
    pub fn gather(&self, cell: usize, storage: &Storage, positions: Range<usize>) -> Result<[Layout; 2]> {
        let (mut stored, mut packed, mut done) = (Vec::new(), Vec::new(), 0);
        for tile in tiles(&self.shape(), positions) {
            let part = self.tile(&tile);
            if let Some(overlap) = Overlap::new((&part, cell), (&Self::undistributed(&part.shape()), 0)) {
                let buffer = Storage { origin: done, ..Storage::row_major(&part.shape(), storage.element) };
                stored.push(overlap.layout(End::Source, storage)?);
                packed.push(overlap.layout(End::Target, &buffer)?);
            }
            done += (part.len() * storage.element) as isize;
        }
        let join = |parts: &[Layout]| Layout::concat(parts.iter().map(|part| (0, part)));
        Ok([join(&stored)?, join(&packed)?])
    }
}
