//! A strided section of a distributed array, with its axes in any order.

use std::cmp::Ordering;

use crate::pairing::{Piece, Track, pair};
use crate::{Dim, Span, gcd};

/// A section of a distributed array. An axis of the array is either shown, or fixed at one index.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View {
    pub(crate) dims: Vec<Dim>,
    pub(crate) spans: Vec<Span>,
    /// The axes that are shown, outermost first.
    pub(crate) shown: Vec<usize>,
}

impl View {
    /// A whole array.
    pub fn new(dims: Vec<Dim>) -> Self {
        let spans = dims.iter().map(|dim| Span::new(0..dim.extent(), 1)).collect();
        Self { shown: (0..dims.len()).collect(), dims, spans }
    }

    /// A whole array on one process.
    pub fn undistributed(shape: &[usize]) -> Self {
        Self::new(shape.iter().copied().map(Dim::whole).collect())
    }

    /// Takes only these indices of an axis of the array.
    ///
    /// # Panics
    /// If one is outside the axis.
    pub fn restrict(&mut self, axis: usize, span: Span) {
        assert!(span.bounds().end <= self.dims[axis].extent(), "a span leaves its axis");
        self.spans[axis] = span;
    }

    /// Takes one index of an axis of the array, and no longer shows that axis.
    ///
    /// # Panics
    /// If it is outside the axis.
    pub fn fix(&mut self, axis: usize, index: usize) {
        self.restrict(axis, Span::new(index..index + 1, 1));
        self.shown.retain(|&shown| shown != axis);
    }

    /// The view whose axis `i` is this one's axis `order[i]`, if `order` names each once.
    pub fn permuted(&self, order: &[usize]) -> Option<Self> {
        let complete = order.len() == self.shown.len() && (0..order.len()).all(|axis| order.contains(&axis));
        complete.then(|| Self { shown: order.iter().map(|&axis| self.shown[axis]).collect(), ..self.clone() })
    }

    /// The view with its axes in the opposite order.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        self.shown.reverse();
        self
    }

    /// The axes of the array.
    pub fn dims(&self) -> &[Dim] {
        &self.dims
    }

    /// The axes of the array that are shown, outermost first.
    pub fn shown(&self) -> &[usize] {
        &self.shown
    }

    /// The lengths of the axes that are shown.
    pub fn shape(&self) -> Vec<usize> {
        self.shown.iter().map(|&axis| self.spans[axis].count).collect()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.spans.iter().map(|span| span.count).product() }
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.spans.iter().any(|span| span.count == 0)
    }

    /// The number of cells in the grid. Any later cell has no elements.
    pub fn cells(&self) -> usize {
        self.dims.iter().map(Dim::procs).product()
    }

    /// A cell's process along each axis of the array, if it is in the grid.
    pub fn coordinates(&self, cell: usize) -> Option<Vec<usize>> {
        (cell < self.cells()).then(|| unravel(cell, self.dims.iter().map(Dim::procs)))
    }

    /// The shape of a cell's part of the whole array.
    pub fn local_shape(&self, cell: usize) -> Vec<usize> {
        match self.coordinates(cell) {
            Some(at) => self.dims.iter().zip(at).map(|(dim, process)| dim.share(process)).collect(),
            None => vec![0; self.dims.len()],
        }
    }

    /// The index in the array of the element at a position.
    pub fn index(&self, position: usize) -> Vec<usize> {
        let mut index: Vec<usize> = self.spans.iter().map(|span| span.start).collect();
        for (&axis, along) in self.shown.iter().zip(unravel(position, self.shape().into_iter())) {
            index[axis] = self.spans[axis].at(along);
        }
        index
    }

    /// How many of the elements a cell has.
    pub fn share(&self, cell: usize) -> usize {
        let Some(at) = self.coordinates(cell).filter(|_| !self.is_empty()) else { return 0 };
        (0..self.dims.len()).map(|axis| Piece::total(&self.owned(axis, at[axis]))).product()
    }

    pub(crate) fn track(&self, axis: usize, process: usize) -> Track {
        Track { dim: self.dims[axis], span: self.spans[axis], process }
    }

    /// A process's local indices along an axis, paired with their positions.
    pub(crate) fn owned(&self, axis: usize, process: usize) -> Vec<Piece> {
        let count = self.spans[axis].count;
        pair([self.track(axis, process), Track { dim: Dim::whole(count), span: Span::new(0..count, 1), process: 0 }])
    }

    /// The axes that are not shown, each with its local index, if the processes `at` own them all.
    pub(crate) fn fixed(&self, at: &[usize]) -> Option<Vec<(usize, usize)>> {
        let place = |axis: usize| {
            let (dim, index) = (&self.dims[axis], self.spans[axis].start);
            (dim.owner(index) == at[axis]).then(|| (axis, dim.local(index)))
        };
        (0..self.dims.len()).filter(|axis| !self.shown.contains(axis)).map(place).collect()
    }

    /// Whether two views of one array may have an element in common. If it says no, they have none.
    pub fn may_meet(&self, other: &Self) -> bool {
        self.spans.iter().zip(&other.spans).all(|(a, b)| {
            let pace = |span: &Span| if span.count > 1 { span.step.unsigned_abs() } else { 0 };
            let in_step = a.start.abs_diff(b.start).is_multiple_of(gcd(pace(a), pace(b)));
            in_step && a.bounds().start < b.bounds().end && b.bounds().start < a.bounds().end
        })
    }

    /// If two views of one array and shape differ only by a shift: whether each element that they have in common
    /// comes earlier in this one than in the other, or later.
    pub fn shift_from(&self, other: &Self) -> Option<Ordering> {
        let alike = self.shown == other.shown && self.spans.iter().zip(&other.spans).all(|(a, b)| a.step == b.step);
        let along = |&axis: &usize| {
            let order = other.spans[axis].start.cmp(&self.spans[axis].start);
            if self.spans[axis].step > 0 { order } else { order.reverse() }
        };
        alike.then(|| self.shown.iter().map(along).fold(Ordering::Equal, Ordering::then))
    }
}

/// The digits of a number, most significant first.
pub(crate) fn unravel(mut number: usize, radices: impl DoubleEndedIterator<Item = usize>) -> Vec<usize> {
    let digit = |radix| {
        let digit = number % radix;
        number /= radix;
        digit
    };
    let mut digits: Vec<usize> = radices.rev().map(digit).collect();
    digits.reverse();
    digits
}
