//! The containers that can be sent from and received into.

use std::sync::Arc;

use ndarray::{ArrayBase, ArrayRef, Dimension};
use striate_engine::Buffer;
use striate_layout::Layout;

use crate::sealed::Sealed;
use crate::{Plain, Result};

/// Elements to send: a slice, a vector, an array, an `ndarray` array or view of any strides, a
/// [`Selected`](crate::Selected), or a pointer to one of those.
///
/// Elements travel in their logical order, which for `ndarray` is row-major. Only their number matters to the other
/// end, so a column can be received into a vector.
pub trait Data: Sealed {
    /// The type of the elements.
    type Elem: Plain;

    /// # Safety
    /// `self` stays in place and unchanged for as long as an operation uses the buffer, and none writes to it.
    #[doc(hidden)]
    unsafe fn buffer(&self) -> Result<Buffer>;

    /// Where the elements are.
    #[doc(hidden)]
    fn byte_layout(&self) -> Result<Layout>;
}

/// Says how some data would be sent: its size and bounds in bytes, its simplified layout, the kernel that packs it, and
/// a picture. It needs no job.
///
/// ```
/// let matrix = striate::ndarray::Array2::<f64>::zeros((4, 8));
/// let text = striate::explain(&matrix.column(2))?;
/// assert!(text.contains("4 x 8 B, stride 64") && text.contains("#......."));
/// assert!(striate::explain(&matrix)?.contains("256 B, contiguous"));
/// assert!(striate::explain(&striate::Selection::indices([0, 2, 7]).of(&[0u8; 8])?)?.contains("#.#....#"));
/// # Ok::<(), striate::Error>(())
/// ```
pub fn explain(data: &(impl Data + ?Sized)) -> Result<String> {
    Ok(data.byte_layout()?.explain())
}

/// [`Data`] that can also be received into.
pub trait DataMut: Data {
    /// # Safety
    /// `self` stays in place and unused for as long as an operation uses the buffer.
    #[doc(hidden)]
    unsafe fn buffer_mut(&mut self) -> Result<Buffer>;
}

impl<T> Sealed for [T] {}

impl<T: Plain> Data for [T] {
    type Elem = T;

    #[inline(always)]
    unsafe fn buffer(&self) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Buffer::bytes(self.as_ptr().cast(), size_of_val(self)) })
    }

    fn byte_layout(&self) -> Result<Layout> {
        Ok(Layout::run(size_of_val(self))?)
    }
}

impl<T: Plain> DataMut for [T] {
    #[inline(always)]
    unsafe fn buffer_mut(&mut self) -> Result<Buffer> {
        let len = size_of_val(self);
        // SAFETY: the caller's promise; any bytes that are written make valid elements.
        Ok(unsafe { Buffer::bytes(self.as_mut_ptr().cast(), len) })
    }
}

/// `count` of `inner`, each `stride` elements of `T` after the last.
pub(crate) fn repeat<T>(inner: &Layout, count: usize, stride: isize) -> Result<Layout> {
    Ok(inner.repeated(count, stride.saturating_mul(size_of::<T>() as isize))?)
}

fn layout_of<T, D: Dimension>(array: &ArrayRef<T, D>) -> Result<Layout> {
    let mut axes = array.shape().iter().zip(array.strides()).rev();
    axes.try_fold(Layout::run(size_of::<T>())?, |inner, (&len, &stride)| repeat::<T>(&inner, len, stride))
}

/// # Safety
/// That of [`Buffer::bytes`], for the array's elements. `first` is its own pointer.
unsafe fn strided<T, D: Dimension>(array: &ArrayRef<T, D>, first: *const T) -> Result<Buffer> {
    if array.is_standard_layout() {
        // SAFETY: the caller's promise.
        return Ok(unsafe { Buffer::bytes(first.cast(), array.len() * size_of::<T>()) });
    }
    let layout = layout_of(array)?;
    // SAFETY: the layout names the array's elements, for which the caller vouches.
    Ok(unsafe { Buffer::laid_out(first.cast(), layout) })
}

impl<T, D> Sealed for ArrayRef<T, D> {}

impl<T: Plain, D: Dimension> Data for ArrayRef<T, D> {
    type Elem = T;

    unsafe fn buffer(&self) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        unsafe { strided(self, self.as_ptr()) }
    }

    fn byte_layout(&self) -> Result<Layout> {
        layout_of(self)
    }
}

impl<T: Plain, D: Dimension> DataMut for ArrayRef<T, D> {
    unsafe fn buffer_mut(&mut self) -> Result<Buffer> {
        let first = self.as_mut_ptr();
        // SAFETY: the caller's promise.
        unsafe { strided(self, first) }
    }
}

/// Implements the traits for types that coerce to a `$target`, which they own or borrow.
macro_rules! through {
    (Data: $([$($generics:tt)*] $type:ty => $target:ty;)*) => {$(
        impl<$($generics)*> Sealed for $type {}

        impl<$($generics)*> Data for $type {
            type Elem = <$target as Data>::Elem;

            #[inline(always)]
            unsafe fn buffer(&self) -> Result<Buffer> {
                // SAFETY: the target stays in place and unchanged for as long as `self` does.
                unsafe { <$target>::buffer(self) }
            }

            fn byte_layout(&self) -> Result<Layout> {
                <$target as Data>::byte_layout(self)
            }
        }
    )*};
    (DataMut: $([$($generics:tt)*] $type:ty => $target:ty;)*) => {$(
        impl<$($generics)*> DataMut for $type {
            #[inline(always)]
            unsafe fn buffer_mut(&mut self) -> Result<Buffer> {
                // SAFETY: the target stays in place and unused for as long as `self` does.
                unsafe { <$target>::buffer_mut(self) }
            }
        }
    )*};
}

through! { Data:
    [T: Plain, const N: usize] [T; N] => [T];
    [T: Plain] Vec<T> => [T];
    [T: Plain, S: ndarray::Data<Elem = T>, D: Dimension] ArrayBase<S, D, T> => ArrayRef<T, D>;
    [D: Data + ?Sized] &D => D;
    [D: Data + ?Sized] &mut D => D;
    [D: Data + ?Sized] Box<D> => D;
    [D: Data + ?Sized] Arc<D> => D;
}

through! { DataMut:
    [T: Plain, const N: usize] [T; N] => [T];
    [T: Plain] Vec<T> => [T];
    [T: Plain, S: ndarray::DataMut<Elem = T>, D: Dimension] ArrayBase<S, D, T> => ArrayRef<T, D>;
    [D: DataMut + ?Sized] &mut D => D;
    [D: DataMut + ?Sized] Box<D> => D;
}
