//! Some elements of a flat buffer, in some order.

use std::ops::Range;
use std::sync::OnceLock;

use striate_distribution::tiles;
use striate_engine::Buffer;
use striate_layout::Layout;

use crate::data::repeat;
use crate::error::ensure;
use crate::sealed::Sealed;
use crate::{Data, DataMut, Plain, Result};

/// Some elements of a slice, or of a rank's part of a [`Window`](crate::Window). It is checked against what it is
/// applied to, and worth keeping if it is a long list.
///
/// ```
/// use striate::Selection;
///
/// // Rows 1 and 3 of a matrix that is 10 wide, and in each, columns 8, 6 and 4.
/// let selection = Selection::strided(18, &[(2, 20), (3, -2)]);
/// assert_eq!(selection.len(), 6);
/// assert!(selection.of(&[0.0; 40]).is_ok() && selection.of(&[0.0; 38]).is_err());
/// ```
#[derive(Clone, Debug)]
pub struct Selection {
    form: Form,
    /// The layout for the first size of element that was asked for.
    layout: OnceLock<(usize, Layout)>,
}

#[derive(Clone, Debug)]
enum Form {
    Strided { first: usize, levels: Vec<(usize, isize)> },
    Listed(Vec<usize>),
}

impl Selection {
    fn new(form: Form) -> Self {
        Self { form, layout: OnceLock::new() }
    }

    /// Consecutive elements.
    pub fn range(range: Range<usize>) -> Self {
        Self::strided(range.start, &[(range.len(), 1)])
    }

    /// Nested loops that begin at the element `first`. Each level is a count and a stride in elements, the outermost
    /// first. Strides may be negative or zero.
    pub fn strided(first: usize, levels: &[(usize, isize)]) -> Self {
        Self::new(Form::Strided { first, levels: levels.to_vec() })
    }

    /// The elements at some indices, which may repeat.
    pub fn indices(indices: impl IntoIterator<Item = usize>) -> Self {
        Self::new(Form::Listed(indices.into_iter().collect()))
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        match &self.form {
            Form::Strided { levels, .. } => levels.iter().fold(1, |len, &(count, _)| len.saturating_mul(count)),
            Form::Listed(indices) => indices.len(),
        }
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// These elements of a slice, as [`Data`].
    pub fn of<'a, T: Plain>(&self, slice: &'a [T]) -> Result<Selected<&'a [T]>> {
        Ok(Selected { layout: self.layout::<T>(slice.len())?, slice })
    }

    /// These elements of a slice, as [`DataMut`].
    pub fn of_mut<'a, T: Plain>(&self, slice: &'a mut [T]) -> Result<Selected<&'a mut [T]>> {
        Ok(Selected { layout: self.layout::<T>(slice.len())?, slice })
    }

    /// The selection's bytes, if it lies within `len` elements of `T`.
    pub(crate) fn layout<T>(&self, len: usize) -> Result<Layout> {
        let size = size_of::<T>();
        let layout = match self.layout.get() {
            Some((cached, layout)) if *cached == size => layout.clone(),
            _ => self.lay_out::<T>().inspect(|layout| drop(self.layout.set((size, layout.clone()))))?,
        };
        let Range { start, end } = layout.bounds();
        let outside = (if start < 0 { start } else { end - 1 }) / size.max(1) as isize;
        ensure!(start >= 0 && end as usize <= len * size, Bounds, "element {outside} is selected, and there are {len}");
        Ok(layout)
    }

    fn lay_out<T>(&self) -> Result<Layout> {
        let element = Layout::run(size_of::<T>())?;
        // An offset that saturates makes the layout overflow.
        let offset = |index: usize| isize::try_from(index.saturating_mul(size_of::<T>())).unwrap_or(isize::MAX);
        Ok(match &self.form {
            _ if self.is_empty() => Layout::run(0)?,
            Form::Listed(indices) => Layout::concat(indices.iter().map(|&index| (offset(index), &element)))?,
            Form::Strided { first, levels } => {
                let around = |inner, &(count, stride): &(usize, isize)| repeat::<T>(&inner, count, stride);
                levels.iter().rev().try_fold(element, around)?.shifted(offset(*first))?
            }
        })
    }

    /// Selections that make up some positions of this one, which has been found to lie within bounds.
    pub(crate) fn parts(&self, positions: Range<usize>) -> Vec<Self> {
        let (first, levels) = match &self.form {
            Form::Listed(indices) => return vec![Self::indices(indices[positions].iter().copied())],
            Form::Strided { first, levels } => (*first, levels),
        };
        let (counts, strides): (Vec<usize>, Vec<isize>) = levels.iter().copied().unzip();
        let part = |tile: Vec<Range<usize>>| {
            let skipped = tile.iter().zip(&strides).map(|(range, stride)| range.start as isize * stride).sum();
            let levels = tile.iter().map(Range::len).zip(strides.iter().copied()).collect();
            Self::new(Form::Strided { first: first.wrapping_add_signed(skipped), levels })
        };
        tiles(&counts, positions).map(part).collect()
    }
}

/// A [`Selection`] of a slice.
#[derive(Clone, Debug)]
pub struct Selected<S> {
    slice: S,
    /// It lies within the slice.
    layout: Layout,
}

impl<S> Sealed for Selected<S> {}

macro_rules! readable {
    ($($slice:ty),*) => {$(
        impl<T: Plain> Data for Selected<$slice> {
            type Elem = T;

            unsafe fn buffer(&self) -> Result<Buffer> {
                // SAFETY: the layout lies within the slice, for which the caller vouches.
                Ok(unsafe { Buffer::laid_out(self.slice.as_ptr().cast(), self.layout.clone()) })
            }

            fn byte_layout(&self) -> Result<Layout> {
                Ok(self.layout.clone())
            }
        }
    )*};
}

readable!(&[T], &mut [T]);

impl<T: Plain> DataMut for Selected<&mut [T]> {
    unsafe fn buffer_mut(&mut self) -> Result<Buffer> {
        // SAFETY: the layout lies within the slice, for which the caller vouches.
        Ok(unsafe { Buffer::laid_out(self.slice.as_mut_ptr().cast(), self.layout.clone()) })
    }
}
