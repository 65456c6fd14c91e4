//! A view's elements in order of position, for searches and for operations that do not commute.

use std::ops::ControlFlow;

use crate::pairing::Piece;
use crate::{Dim, Span, Storage, View};

/// Elements of one cell that are evenly spaced, both in its storage and in position.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// The first one's local index.
    pub local: &'a [usize],
    /// The axis of the array along which they lie, and the step of the local index; `None` for a view with no axes.
    pub along: Option<(usize, isize)>,
    /// The first one's position.
    pub position: usize,
    /// The step of the position.
    pub pace: usize,
    /// How many there are, which is not zero.
    pub len: usize,
}

impl Row<'_> {
    /// The first element's offset, and the distance to the next.
    #[inline]
    pub fn place(&self, storage: &Storage) -> (isize, isize) {
        (storage.offset(self.local), self.along.map_or(0, |(axis, step)| step * storage.strides[axis]))
    }
}

/// Visits each innermost loop of some pieces.
fn loops(
    pieces: &[Piece],
    base: [isize; 2],
    visit: &mut impl FnMut([isize; 2], &Piece) -> ControlFlow<()>,
) -> ControlFlow<()> {
    pieces.iter().try_for_each(|piece| {
        let at = |turn| [0, 1].map(|end| base[end] + piece.turn(turn)[end]);
        match piece.inner[..] {
            [] => visit(at(0), piece),
            _ => (0..piece.count).try_for_each(|turn| loops(&piece.inner, at(turn), visit)),
        }
    })
}

/// One shown axis: which it is, its length, and a cell's local indices with their positions.
struct Level(usize, usize, Vec<Piece>);

fn rows(
    levels: &[Level],
    local: &mut [usize],
    outer: usize,
    visit: &mut impl FnMut(Row) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let Some((&Level(axis, len, ref pieces), inner)) = levels.split_first() else {
        return visit(Row { local, along: None, position: 0, pace: 1, len: 1 });
    };
    loops(pieces, [0; 2], &mut |[first, position], &Piece { count, step: [step, pace], .. }| {
        let (position, pace) = (outer * len + position as usize, pace as usize);
        if inner.is_empty() {
            local[axis] = first as usize;
            return visit(Row { local, along: Some((axis, step)), position, pace, len: count });
        }
        (0..count).try_for_each(|turn| {
            local[axis] = (first + turn as isize * step) as usize;
            rows(inner, local, position + turn * pace, visit)
        })
    })
}

impl View {
    /// Visits a cell's elements in order of position, until `visit` breaks.
    pub fn for_each_row(&self, cell: usize, mut visit: impl FnMut(Row) -> ControlFlow<()>) {
        let Some(at) = self.coordinates(cell) else { return };
        let Some(fixed) = self.fixed(&at) else { return };
        let mut local = vec![0; self.dims.len()];
        fixed.into_iter().for_each(|(axis, index)| local[axis] = index);
        let level = |&axis: &usize| Level(axis, self.spans[axis].count, self.owned(axis, at[axis]));
        let levels: Vec<Level> = self.shown.iter().map(level).collect();
        if levels.iter().all(|level| !level.2.is_empty()) {
            let _ = rows(&levels, &mut local, 0, &mut visit);
        }
    }

    /// A whole array of a shape, on at most so many cells, each of which has the positions that follow the last one's.
    pub fn in_order(shape: &[usize], mut cells: usize) -> Self {
        let dim = |&extent: &usize| {
            let procs = extent.clamp(1, cells);
            cells /= procs;
            Dim::blocks(extent, procs)
        };
        Self::new(shape.iter().map(dim).collect())
    }
}

/// The stretches of consecutive positions in which a view lies on its cells, as an array with one element for each.
#[derive(Clone, Debug)]
pub struct Stretches {
    /// That array, in the same order and on the same cells.
    pub view: View,
    /// The innermost axis that is distributed, and how many of its local indices make a stretch.
    split: Option<(usize, usize)>,
}

impl Stretches {
    /// The stretches of a view that has elements.
    pub fn of(view: &View) -> Self {
        let mut view = view.clone();
        while let Some(axis) = view.shown.pop_if(|axis| view.dims[*axis].procs() == 1) {
            (view.dims[axis], view.spans[axis]) = (Dim::whole(1), Span::new(0..1, 1));
        }
        let split = view.shown.last().map(|&axis| {
            let (dim, span) = (view.dims[axis], view.spans[axis]);
            // Longer steps skip blocks unevenly, and leave one index in each.
            if span.step.unsigned_abs() > dim.block() {
                return (axis, 1);
            }
            let blocks = span.bounds().start / dim.block()..span.bounds().end.div_ceil(dim.block());
            (view.dims[axis], view.spans[axis]) = (dim.of_blocks(), Span::new(blocks, span.step.signum()));
            (axis, dim.block())
        });
        Self { view, split }
    }

    /// Where a cell keeps a value for each of its stretches, and how many values there is room for.
    pub fn storage(&self, cell: usize, element: usize) -> (Storage, usize) {
        let local = self.view.local_shape(cell);
        let shape: Vec<usize> = self.view.shown.iter().map(|&axis| local[axis]).collect();
        let mut strides = vec![0; local.len()];
        let packed = Storage::row_major(&shape, element).strides;
        self.view.shown.iter().zip(packed).for_each(|(&axis, stride)| strides[axis] = stride);
        (Storage { origin: 0, strides, element }, shape.iter().product())
    }

    /// Like [`Row::place`], for the stretches of a row's elements. They are all in one, or each in its own.
    #[inline]
    pub fn place(&self, row: &Row, storage: &Storage) -> (isize, isize) {
        let Some((axis, indices)) = self.split else { return (0, 0) };
        let (index, stride) = (row.local[axis], storage.strides[axis]);
        let offset = storage.offset(row.local) - (index - index / indices) as isize * stride;
        // A row that leaves its block goes on a whole number of blocks further.
        let step = row.along.filter(|&(along, _)| along == axis).map_or(0, |(_, step)| step / indices as isize);
        (offset, step * stride)
    }
}
