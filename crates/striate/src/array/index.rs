//! The two kinds of index, and the map between them.

use std::array::from_fn;

use ndarray::{Dimension, Ix0, Ix1, Ix2, Ix3, Ix4, Ix5, Ix6, IxDyn};
use striate_distribution::Dim;

use super::Axis;
use crate::Result;
use crate::error::ensure;
use crate::sealed::Sealed;

/// An index in the whole array, whose axes begin at their lower bounds.
///
/// It cannot be mistaken for a [`Local`] one:
///
/// ```compile_fail,E0308
/// # fn f(array: &striate::DistArray<f64, 1>) {
/// array.get(striate::Local([3]));
/// # }
/// ```
/// ```compile_fail,E0308
/// # fn f(array: &striate::DistArray<f64, 1>) -> f64 {
/// array[striate::Global([3])]
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Global<const N: usize>(pub [isize; N]);

/// An index in one rank's part without its halo, whose axes begin at 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Local<const N: usize>(pub [usize; N]);

/// Names the `ndarray` dimension of a shape, which is dynamic from 7 axes to 32.
pub trait Dims: Sealed {
    /// That dimension.
    type Dim: Dimension;
}

macro_rules! dims {
    ($($dim:ty: $($axes:literal)*,)*) => {$($(
        impl Dims for [usize; $axes] {
            type Dim = $dim;
        }
    )*)*};
}

dims! {
    Ix0: 0, Ix1: 1, Ix2: 2, Ix3: 3, Ix4: 4, Ix5: 5, Ix6: 6,
    IxDyn: 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32,
}

/// Turns indices of one kind into the other, with no allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Map<const N: usize> {
    pub(super) dims: [Dim; N],
    pub(super) lower: [isize; N],
    pub(super) halo: [usize; N],
}

impl<const N: usize> Map<N> {
    pub(super) fn new(geometry: &super::Geometry, axes: &[Axis; N]) -> Self {
        let (dims, halo) = (from_fn(|axis| geometry.whole.dims()[axis]), from_fn(|axis| geometry.halos[axis].width));
        Self { dims, lower: axes.map(|axis| axis.lower), halo }
    }

    /// The owner of an index, and for each axis its local index and how many the owner has.
    #[inline]
    fn find(&self, Global(index): Global<N>) -> Result<(usize, [(usize, usize); N])> {
        let (mut rank, mut local) = (0, [(0, 0); N]);
        for (axis, dim) in self.dims.iter().enumerate() {
            let (at, lower) = (index[axis], self.lower[axis]);
            let upper = lower + dim.extent() as isize;
            ensure!(
                (lower..upper).contains(&at),
                Bounds,
                "index {at} is outside axis {axis}, which has {lower}..{upper}"
            );
            let owner = dim.owner(at.abs_diff(lower));
            (rank, local[axis]) = (rank * dim.procs() + owner, (dim.local(at.abs_diff(lower)), dim.share(owner)));
        }
        Ok((rank, local))
    }

    #[inline]
    pub fn locate(&self, index: Global<N>) -> Result<(usize, Local<N>)> {
        self.find(index).map(|(rank, local)| (rank, Local(local.map(|(at, _)| at))))
    }

    /// The owner of an index, and the element's place in the owner's window.
    #[inline]
    pub fn place(&self, index: Global<N>) -> Result<(usize, usize)> {
        self.find(index).map(|(rank, local)| (rank, self.offset(local)))
    }

    /// The place of an element, from its local index and the part's length along each axis.
    #[inline]
    pub fn offset(&self, local: [(usize, usize); N]) -> usize {
        local.into_iter().zip(self.halo).fold(0, |offset, ((at, len), halo)| offset * (len + 2 * halo) + halo + at)
    }

    /// The global index of a local one, at some place in the grid.
    #[inline]
    pub fn global(&self, place: &[usize; N], local: &[usize]) -> Global<N> {
        Global(from_fn(|axis| self.lower[axis] + self.dims[axis].global(place[axis], local[axis]) as isize))
    }
}
