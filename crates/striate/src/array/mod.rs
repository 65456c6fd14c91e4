//! The distributed array, and its local part.

mod access;
mod assign;
mod axis;
pub(crate) mod device;
mod direct;
mod find;
mod halo;
mod index;
mod npy;
mod reduce;
mod section;
mod slice;

use std::array::from_fn;
use std::fmt;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use ndarray::{ArrayBase, ArrayView, ArrayViewMut, Dimension, RawData};
use striate_engine::construct::duplicate_at_once;

pub use self::access::RemoteArray;
pub use self::assign::Plan;
pub use self::axis::Axis;
use self::axis::Geometry;
use self::halo::Halos;
pub use self::halo::Stencil;
use self::index::Map;
pub use self::index::{Dims, Global, Local};
pub use self::npy::Number;
pub use self::section::{Section, Subscript};
pub use self::slice::{Slice, SliceMut};
use crate::comm::digest;
use crate::{Comm, Ghosts, Plain, Result, Window};

/// An array of `N` dimensions whose elements are dealt out to the ranks of a communicator.
///
/// Each rank has its part as an `ndarray` view, and reaches the rest through collective calls: by assignment, by an
/// exchange of halos, or in an [`access`](Self::access). Dropping an array is not collective.
///
/// ```
/// # fn main() -> std::process::ExitCode { striate::run(4, |world| {
/// use striate::{Axis, DistArray, Global};
///
/// let axes = [Axis::block(4).starting_at(1), Axis::cyclic(6)];
/// let mut array = DistArray::from_fn(world, axes, |Global([i, j])| 10 * i + j)?;
/// array.local_mut().map_inplace(|x| *x += 100);
/// if world.rank() == 3 {
///     assert_eq!(array.local(), striate::ndarray::array![[131, 133, 135], [141, 143, 145]]);
/// }
/// # Ok(()) }) }
/// ```
pub struct DistArray<T: Plain, const N: usize> {
    window: Window<T>,
    comm: Comm,
    /// Carries the array's own messages.
    private: Comm,
    axes: [Axis; N],
    geometry: Arc<Geometry>,
    map: Map<N>,
    /// This rank's place in the grid, and the shape of its part.
    place: [usize; N],
    part: [usize; N],
    halos: Halos<T>,
}

impl<T: Plain, const N: usize> DistArray<T, N> {
    /// An array of zeros. Collective.
    pub fn zeros(comm: &Comm, axes: [Axis; N]) -> Result<Self> {
        const { assert!(N > 0, "an array has at least one axis") };
        // Ranks that disagree must learn so, also if the axes of only some are wrong.
        let geometry = Geometry::new(&axes, comm.size(), size_of::<T>());
        let len = geometry.as_ref().map_or(0, |geometry| geometry.padded(comm.rank()).iter().product());
        let window = Window::for_call(comm, len, "DistArray::zeros", digest(axes))?;
        let geometry = Arc::new(geometry?);
        let (place, part) = (geometry.whole.coordinates(comm.rank()), geometry.whole.local_shape(comm.rank()));
        Ok(Self {
            private: Comm::new(duplicate_at_once(window.engine().comm(), 0)),
            window,
            comm: comm.clone(),
            axes,
            map: Map::new(&geometry, &axes),
            geometry,
            place: from_fn(|axis| place.as_ref().map_or(0, |place| place[axis])),
            part: from_fn(|axis| part[axis]),
            halos: Halos::default(),
        })
    }

    /// An array in which each rank computes its own elements. Collective.
    pub fn from_fn(comm: &Comm, axes: [Axis; N], mut element: impl FnMut(Global<N>) -> T) -> Result<Self> {
        let mut array = Self::zeros(comm, axes)?;
        array.view_mut().for_each_local(|index, place| *place = element(index));
        Ok(array)
    }

    /// The communicator that the array was made on.
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    /// The axes that it was made with, which make another like it.
    pub fn axes(&self) -> [Axis; N] {
        self.axes
    }

    /// The length of each axis.
    pub fn shape(&self) -> [usize; N] {
        self.map.dims.map(|dim| dim.extent())
    }

    /// The first index.
    pub fn lower(&self) -> Global<N> {
        Global(self.map.lower)
    }

    /// The number of ranks along each side of the grid.
    pub fn grid(&self) -> [usize; N] {
        self.map.dims.map(|dim| dim.procs())
    }

    /// The shape of this rank's part.
    pub fn local_shape(&self) -> [usize; N] {
        self.part
    }

    /// The rank that has an element, and its index there.
    pub fn locate(&self, index: Global<N>) -> Result<(usize, Local<N>)> {
        self.map.locate(index)
    }

    /// The global index of one of this rank's elements.
    ///
    /// # Panics
    /// If the index is outside the part.
    pub fn to_global(&self, index: Local<N>) -> Global<N> {
        self.offset(index);
        self.map.global(&self.place, &index.0)
    }

    #[inline]
    #[track_caller]
    fn offset(&self, Local(index): Local<N>) -> usize {
        let local = from_fn(|axis| (index[axis], self.part[axis]));
        assert!(local.iter().all(|(at, len)| at < len), "{index:?} is outside a part of shape {:?}", self.part);
        self.map.offset(local)
    }

    fn own_offset(&self, index: Global<N>) -> Option<usize> {
        self.map.place(index).ok().filter(|&(rank, _)| rank == self.comm.rank()).map(|(_, offset)| offset)
    }

    /// An element, if it is this rank's.
    pub fn get(&self, index: Global<N>) -> Option<&T> {
        self.own_offset(index).map(|offset| &self.window[offset])
    }

    /// Like [`get`](Self::get), for writing.
    pub fn get_mut(&mut self, index: Global<N>) -> Option<&mut T> {
        self.own_offset(index).map(|offset| &mut self.window[offset])
    }

    /// This rank's part with its halos, in row-major order.
    pub fn as_slice(&self) -> &[T] {
        &self.window
    }

    /// Like [`as_slice`](Self::as_slice), for writing.
    pub fn as_slice_mut(&mut self) -> &mut [T] {
        &mut self.window
    }

    /// Plans to keep ghosts of any elements. The plan's owned elements are [`as_slice`](Self::as_slice). Collective.
    pub fn ghosts(&self, indices: impl IntoIterator<Item = Global<N>>) -> Result<Ghosts<T>> {
        Ghosts::plan(&self.private, self.window.len(), indices.into_iter().map(|index| self.map.place(index)))
    }
}

/// The local part as an `ndarray` view.
impl<T: Plain, const N: usize> DistArray<T, N>
where
    [usize; N]: Dims,
{
    fn padded(&self) -> <[usize; N] as Dims>::Dim {
        let mut shape = <[usize; N] as Dims>::Dim::zeros(N);
        (0..N).for_each(|axis| shape[axis] = self.part[axis] + 2 * self.map.halo[axis]);
        shape
    }

    /// This rank's elements.
    pub fn local(&self) -> ArrayView<'_, T, <[usize; N] as Dims>::Dim> {
        without(self.map.halo, self.with_halos())
    }

    /// Like [`local`](Self::local), for writing.
    pub fn local_mut(&mut self) -> ArrayViewMut<'_, T, <[usize; N] as Dims>::Dim> {
        without(self.map.halo, self.with_halos_mut())
    }

    /// This rank's elements with their halos: a local index plus the halo's width is the index here.
    pub fn with_halos(&self) -> ArrayView<'_, T, <[usize; N] as Dims>::Dim> {
        ArrayView::from_shape(self.padded(), &self.window).expect("the window has the part's size")
    }

    /// Like [`with_halos`](Self::with_halos), for writing, as boundary values need.
    pub fn with_halos_mut(&mut self) -> ArrayViewMut<'_, T, <[usize; N] as Dims>::Dim> {
        ArrayViewMut::from_shape(self.padded(), &mut self.window).expect("the window has the part's size")
    }
}

fn without<S: RawData, D: Dimension, const N: usize>(halo: [usize; N], mut view: ArrayBase<S, D>) -> ArrayBase<S, D> {
    view.slice_each_axis_inplace(|along| (halo[along.axis.index()]..along.len - halo[along.axis.index()]).into());
    view
}

impl<T: Plain, const N: usize> Index<Local<N>> for DistArray<T, N> {
    type Output = T;

    #[inline]
    fn index(&self, index: Local<N>) -> &T {
        &self.window[self.offset(index)]
    }
}

impl<T: Plain, const N: usize> IndexMut<Local<N>> for DistArray<T, N> {
    #[inline]
    fn index_mut(&mut self, index: Local<N>) -> &mut T {
        let offset = self.offset(index);
        &mut self.window[offset]
    }
}

impl<T: Plain, const N: usize> fmt::Debug for DistArray<T, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("DistArray");
        fields.field("shape", &self.shape()).field("grid", &self.grid()).field("local_shape", &self.part);
        fields.finish_non_exhaustive()
    }
}
