//! Sections of an array, borrowed for reading or for writing.

use std::ops::ControlFlow;

use striate_distribution::{Row, Storage, View};
use striate_engine::Buffer;

use super::{DistArray, Global, Map, Section};
use crate::window::assert_within;
use crate::{Comm, Error, ErrorKind, Plain, Result};

/// A section of a [`DistArray`] of `N` dimensions, for reading. Its elements are in the row-major order of its own
/// axes. Making one involves no other rank.
#[derive(Clone, Debug)]
pub struct Slice<'a, T: Plain, const N: usize> {
    pub(super) array: &'a DistArray<T, N>,
    pub(crate) view: View,
}

/// Like a [`Slice`], for writing.
#[derive(Debug)]
pub struct SliceMut<'a, T: Plain, const N: usize> {
    pub(super) array: &'a mut DistArray<T, N>,
    pub(crate) view: View,
}

/// Slices.
impl<T: Plain, const N: usize> DistArray<T, N> {
    /// The whole array as a slice.
    pub fn view(&self) -> Slice<'_, T, N> {
        Slice { view: self.geometry.whole.clone(), array: self }
    }

    /// Like [`view`](Self::view), for writing.
    pub fn view_mut(&mut self) -> SliceMut<'_, T, N> {
        SliceMut { view: self.geometry.whole.clone(), array: self }
    }

    /// The array with its axes in the opposite order.
    pub fn t(&self) -> Slice<'_, T, N> {
        self.view().t()
    }

    /// A section, such as `2..9` or `section![.., 0..8;-2]`.
    pub fn slice(&self, section: impl Into<Section>) -> Result<Slice<'_, T, N>> {
        Ok(Slice { view: section.into().of(&self.geometry.whole, &self.map.lower)?, array: self })
    }

    /// Like [`slice`](Self::slice), for writing.
    pub fn slice_mut(&mut self, section: impl Into<Section>) -> Result<SliceMut<'_, T, N>> {
        Ok(SliceMut { view: section.into().of(&self.geometry.whole, &self.map.lower)?, array: self })
    }

    pub(super) fn storage(&self) -> Storage {
        self.geometry.storage(self.comm.rank())
    }
}

/// The indices of a row's elements in a buffer, from the offset of the first and their distance in bytes.
#[inline(always)]
pub(super) fn indices<T>((first, stride): (isize, isize), len: usize) -> impl Iterator<Item = usize> {
    let (first, stride) = (first / size_of::<T>() as isize, stride / size_of::<T>() as isize);
    (0..len as isize).map(move |turn| (first + turn * stride) as usize)
}

impl<const N: usize> Map<N> {
    /// The global indices of a row's elements.
    #[inline]
    fn globals(&self, place: &[usize; N], row: &Row) -> impl Iterator<Item = Global<N>> + use<N> {
        let Global(first) = self.global(place, row.local);
        let (axis, step) = row.along.filter(|_| row.len > 1).map_or((0, 0), |(axis, step)| {
            let second = self.dims[axis].global(place[axis], row.local[axis].wrapping_add_signed(step));
            (axis, self.lower[axis] + second as isize - first[axis])
        });
        (0..row.len as isize).map(move |turn| {
            Global(std::array::from_fn(|each| first[each] + if each == axis { turn * step } else { 0 }))
        })
    }
}

/// Visits the global index of each of a rank's elements, and its place in the window.
fn visit<T: Plain, const N: usize>(
    (view, rank): (&View, usize),
    (map, place): (&Map<N>, &[usize; N]),
    storage: &Storage,
    mut visit: impl FnMut(Global<N>, usize),
) {
    view.for_each_row(rank, |row| {
        map.globals(place, &row)
            .zip(indices::<T>(row.place(storage), row.len))
            .for_each(|(index, at)| visit(index, at));
        ControlFlow::Continue(())
    });
}

macro_rules! shapes {
    ($($slice:ident),*) => {$(
        impl<T: Plain, const N: usize> $slice<'_, T, N> {
            /// The length of each axis.
            pub fn shape(&self) -> Vec<usize> {
                self.view.shape()
            }

            /// The number of elements on all ranks.
            pub fn len(&self) -> usize {
                self.view.len()
            }

            /// Whether no rank has an element.
            pub fn is_empty(&self) -> bool {
                self.view.is_empty()
            }

            /// The slice with its axes in the opposite order.
            #[must_use]
            pub fn t(self) -> Self {
                Self { view: self.view.transposed(), ..self }
            }

            /// The slice whose axis `i` is this one's axis `order[i]`.
            pub fn permuted(self, order: &[usize]) -> Result<Self> {
                let axes = self.view.shown().len();
                let wrong = || Error::new(ErrorKind::Argument, format_args!("{order:?} is no order of {axes} axes"));
                Ok(Self { view: self.view.permuted(order).ok_or_else(wrong)?, ..self })
            }

            /// The communicator of the array's own messages.
            pub(crate) fn private(&self) -> &Comm {
                &self.array.private
            }

            /// The bytes of this rank's elements in its window.
            fn layout(&self) -> Result<striate_layout::Layout> {
                let layout = self.view.layout(self.array.comm.rank(), &self.array.storage())?;
                assert_within(&layout, size_of_val(self.array.as_slice()));
                Ok(layout)
            }
        }
    )*};
}

shapes!(Slice, SliceMut);

impl<T: Plain, const N: usize> Slice<'_, T, N> {
    /// Visits this rank's elements in order.
    pub fn for_each_local(&self, mut each: impl FnMut(Global<N>, &T)) {
        let DistArray { window, comm, map, place, .. } = self.array;
        let elements = &window[..];
        visit::<T, N>((&self.view, comm.rank()), (map, place), &self.array.storage(), |index, at| {
            each(index, &elements[at])
        });
    }

    /// This rank's elements.
    ///
    /// # Safety
    /// The buffer is only read, and not used once the array is no longer borrowed.
    pub(crate) unsafe fn part(&self) -> Result<Buffer> {
        // SAFETY: the layout lies within the window, for which the caller vouches.
        Ok(unsafe { Buffer::laid_out(self.array.window.as_ptr().cast(), self.layout()?) })
    }
}

impl<T: Plain, const N: usize> SliceMut<'_, T, N> {
    /// The same section, for reading.
    pub fn view(&self) -> Slice<'_, T, N> {
        Slice { array: self.array, view: self.view.clone() }
    }

    /// Visits this rank's elements in order.
    pub fn for_each_local(&mut self, mut each: impl FnMut(Global<N>, &mut T)) {
        let (storage, DistArray { window, comm, map, place, .. }) = (self.array.storage(), &mut *self.array);
        let elements = &mut window[..];
        visit::<T, N>((&self.view, comm.rank()), (map, place), &storage, |index, at| each(index, &mut elements[at]));
    }

    /// Sets this rank's elements to one value.
    pub fn fill(&mut self, value: T) {
        self.for_each_local(|_, element| *element = value);
    }

    /// This rank's elements.
    ///
    /// # Safety
    /// The buffer is not used once the array is borrowed again.
    pub(crate) unsafe fn part_mut(&mut self) -> Result<Buffer> {
        let layout = self.layout()?;
        // SAFETY: the layout lies within the window, for which the caller vouches.
        Ok(unsafe { Buffer::laid_out(self.array.window.as_mut_ptr().cast(), layout) })
    }
}

impl<'a, T: Plain, const N: usize> From<&'a DistArray<T, N>> for Slice<'a, T, N> {
    fn from(array: &'a DistArray<T, N>) -> Self {
        array.view()
    }
}

impl<'a, T: Plain, const N: usize> From<&Slice<'a, T, N>> for Slice<'a, T, N> {
    fn from(slice: &Slice<'a, T, N>) -> Self {
        slice.clone()
    }
}

impl<'a, T: Plain, const N: usize> From<&'a mut DistArray<T, N>> for SliceMut<'a, T, N> {
    fn from(array: &'a mut DistArray<T, N>) -> Self {
        array.view_mut()
    }
}
