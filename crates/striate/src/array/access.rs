//! Get, put and atomics in an array's global indices.

use std::collections::BTreeMap;

use ndarray::{ArrayD, ArrayRef, Dimension};
use striate_distribution::{End, Overlap, Storage, View, tiles};
use striate_engine::Buffer;

use super::{DistArray, Geometry, Global, Map, Section};
use crate::error::ensure;
use crate::op::Builtin;
use crate::plain::zeros;
use crate::remote::{Way, chunks};
use crate::routes::within;
use crate::{Pieces, Plain, Remote, Result, Selection};

/// The way to all elements of a [`DistArray`] during an [`access`](DistArray::access).
///
/// A section costs one transfer for each rank that has a share of it, or its pieces under a budget.
#[derive(Clone, Copy, Debug)]
pub struct RemoteArray<'scope, 'env: 'scope, T: Plain, const N: usize> {
    parts: Remote<'scope, 'env, T>,
    geometry: &'scope Geometry,
    map: &'scope Map<N>,
}

/// Remote access.
impl<T: Plain, const N: usize> DistArray<T, N> {
    /// Lets every rank reach all elements for as long as its `body` runs, as [`Window::access`] does. Collective.
    ///
    /// ```
    /// # fn main() -> std::process::ExitCode { striate::run(3, |world| {
    /// use striate::{Axis, DistArray, Global, section};
    ///
    /// let mut array = DistArray::from_fn(world, [Axis::block(40).starting_at(1)], |Global([i])| i)?;
    /// let pieces: Vec<_> = array.access(|all| all.with_budget(16).stream(section![..;5], 3)?.collect())?;
    /// assert_eq!(pieces, [vec![16, 21], vec![26, 31], vec![36]]);
    /// # Ok(()) }) }
    /// ```
    ///
    /// No view of the local part exists meanwhile:
    ///
    /// ```compile_fail,E0502
    /// # fn f(array: &mut striate::DistArray<f64, 1>) -> striate::Result<f64> {
    /// let local = array.local();
    /// array.access(|_| Ok(local[0]))
    /// # }
    /// ```
    ///
    /// [`Window::access`]: crate::Window::access
    pub fn access<'env, R>(
        &mut self,
        body: impl for<'scope> FnOnce(RemoteArray<'scope, 'env, T, N>) -> Result<R>,
    ) -> Result<R> {
        let Self { window, geometry, map, .. } = self;
        window.epoch("access", None, 0, |window| body(RemoteArray { parts: Remote::new(window), geometry, map }))
    }
}

impl<'scope, 'env, T: Plain, const N: usize> RemoteArray<'scope, 'env, T, N> {
    /// The same access under a budget, as in [`Remote::with_budget`].
    #[must_use]
    pub fn with_budget(self, bytes: usize) -> Self {
        Self { parts: self.parts.with_budget(bytes), ..self }
    }

    /// The ranks' parts as flat buffers, each like its [`as_slice`](DistArray::as_slice). They have more atomics.
    pub fn parts(&self) -> Remote<'scope, 'env, T> {
        self.parts
    }

    /// The rank that has an element, and its index among the [`parts`](Self::parts).
    pub fn place(&self, index: Global<N>) -> Result<(usize, usize)> {
        self.map.place(index)
    }

    fn view(&self, section: impl Into<Section>) -> Result<View> {
        section.into().of(&self.geometry.whole, &self.map.lower)
    }

    /// # Safety
    /// `first` is the pointer of `local`, which is borrowed for the call, and mutably for a get.
    unsafe fn transfer<D: Dimension>(
        &self,
        way: Way,
        view: &View,
        local: &ArrayRef<T, D>,
        first: *const T,
    ) -> Result<()> {
        let (shape, size) = (view.shape(), size_of::<T>());
        ensure!(shape == local.shape(), Length, "the section has shape {shape:?}, and the data {:?}", local.shape());
        // Only the stride of an axis with one index or none can overflow, and nothing is multiplied by that but zero.
        let strides = local.strides().iter().map(|stride| stride.wrapping_mul(size as isize)).collect();
        let (here, storage) = (View::undistributed(&shape), Storage { origin: 0, strides, element: size });
        for tile in chunks(0..view.len(), self.parts.piece()).flat_map(|positions| tiles(&shape, positions)) {
            let (there, here) = (view.tile(&tile), here.tile(&tile));
            for rank in 0..there.cells() {
                let Some(overlap) = Overlap::new((&there, rank), (&here, 0)) else { continue };
                // SAFETY: the layout names elements of `local`, for which the caller vouches.
                let local = unsafe { Buffer::laid_out(first.cast(), overlap.layout(End::Target, &storage)?) };
                self.parts.copy(
                    way,
                    rank as u32,
                    overlap.layout(End::Source, &self.geometry.storage(rank))?,
                    &local,
                )?;
            }
        }
        Ok(())
    }

    /// A copy of a section.
    pub fn get(&self, section: impl Into<Section>) -> Result<ArrayD<T>> {
        let section = section.into();
        let view = self.view(&section)?;
        let mut copy = ArrayD::from_shape_vec(view.shape(), zeros(view.len())?).expect("the length is the shape's");
        self.get_into(section, &mut copy).map(|()| copy)
    }

    /// Copies a section into an `ndarray` array or view of its shape.
    pub fn get_into<D: Dimension>(&self, section: impl Into<Section>, data: &mut ArrayRef<T, D>) -> Result<()> {
        let first = data.as_mut_ptr();
        // SAFETY: `data` is mutably borrowed.
        unsafe { self.transfer(Way::Get, &self.view(section)?, data, first) }
    }

    /// Copies an `ndarray` array or view to a section of its shape.
    pub fn put<D: Dimension>(&self, section: impl Into<Section>, data: &ArrayRef<T, D>) -> Result<()> {
        // SAFETY: `data` is borrowed, and only read.
        unsafe { self.transfer(Way::Put, &self.view(section)?, data, data.as_ptr()) }
    }

    /// A section's elements in row-major order from position `first` on, in pieces of the budget or of 1 MiB.
    pub fn stream(&self, section: impl Into<Section>, first: usize) -> Result<Pieces<'scope, T>> {
        let (view, Self { parts, geometry, .. }) = (self.view(section)?, *self);
        parts.pieces(first, view.len(), move |first, piece| {
            for rank in 0..view.cells() {
                let [there, here] = view.gather(rank, &geometry.storage(rank), first..first + piece.len())?;
                if there.size() > 0 {
                    // SAFETY: the piece is borrowed for the copy.
                    parts.copy(Way::Get, rank as u32, there, &unsafe { within(std::ptr::from_mut(piece), &here) })?;
                }
            }
            Ok(())
        })
    }

    /// One element.
    #[inline]
    pub fn get_at(&self, index: Global<N>) -> Result<T> {
        self.parts.on_element(self.place(index)?, [], |_, value, at| self.parts.engine().get(value, at))
    }

    /// Sets one element.
    #[inline]
    pub fn put_at(&self, index: Global<N>, value: T) -> Result<()> {
        self.parts.on_element(self.place(index)?, [value], |value, _, at| self.parts.engine().put(value, at)).map(drop)
    }

    /// Atomically combines `value` into an element, and gives its old value.
    pub fn fetch_op(&self, index: Global<N>, value: T, op: impl Builtin<T>) -> Result<T> {
        self.place(index).and_then(|(rank, index)| self.parts.fetch_op(rank, index, value, op))
    }

    /// For each rank that has some of the indices: their places in its part, and in the list.
    fn by_owner(&self, indices: &[Global<N>]) -> Result<impl Iterator<Item = (usize, [Selection; 2])>> {
        let mut owners = BTreeMap::<usize, [Vec<usize>; 2]>::new();
        for (position, &index) in indices.iter().enumerate() {
            let (rank, place) = self.place(index)?;
            let [there, here] = owners.entry(rank).or_default();
            there.push(place);
            here.push(position);
        }
        Ok(owners.into_iter().map(|(rank, lists)| (rank, lists.map(Selection::indices))))
    }

    /// The elements at a list of indices.
    pub fn get_each(&self, indices: &[Global<N>]) -> Result<Vec<T>> {
        let mut values = zeros(indices.len())?;
        for (rank, [there, here]) in self.by_owner(indices)? {
            self.parts.get(rank, &there, &mut here.of_mut(&mut values)?)?;
        }
        Ok(values)
    }

    /// Sets the elements at a list of indices.
    pub fn put_each(&self, indices: &[Global<N>], values: &[T]) -> Result<()> {
        ensure!(
            indices.len() == values.len(),
            Length,
            "there are {} indices and {} values",
            indices.len(),
            values.len()
        );
        self.by_owner(indices)?.try_for_each(|(rank, [there, here])| self.parts.put(rank, &there, &here.of(values)?))
    }
}
