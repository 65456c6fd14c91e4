//! The types whose values travel as their bytes.

use std::alloc;
use std::num::NonZeroU32;

use num_complex::Complex;
use striate_engine::Stamp;

use crate::{Error, ErrorKind, Result};

/// Plain data: a number, or an array or a struct of plain data.
///
/// ```
/// #[derive(Clone, Copy, striate::Plain)]
/// struct Particle {
///     id: u32,
///     position: [f64; 3],
/// }
/// ```
///
/// A type that some bytes would make invalid, such as `bool` or a reference, is not plain:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, striate::Plain)]
/// struct Flagged(bool);
/// ```
/// ```compile_fail,E0277
/// #[derive(Clone, Copy, striate::Plain)]
/// struct Named(&'static str);
/// ```
///
/// # Safety
/// Any bytes, zeros among them, make a valid value, and the type has no interior mutability. It may have padding,
/// which is copied and never looked at.
pub unsafe trait Plain: Copy + Send + Sync + 'static {
    /// What tells this type from others in a message.
    const SIGNATURE: Signature;
}

/// A digest of a type's name, size and fields. Programs that define a type alike agree on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Signature(u64);

impl Signature {
    /// The signature of a type `T` that is called `name`.
    pub const fn new<T>(name: &str) -> Self {
        Self(0xcbf2_9ce4_8422_2325).text(name).number(size_of::<T>() as u64)
    }

    /// Adds a field of type `F`.
    #[must_use]
    pub const fn field<F: Plain>(self, name: &str, offset: usize) -> Self {
        self.text(name).number(offset as u64).number(F::SIGNATURE.0)
    }

    pub(crate) const fn text(mut self, text: &str) -> Self {
        let mut at = 0;
        while at < text.len() {
            self = self.number(text.as_bytes()[at] as u64);
            at += 1;
        }
        self.number(text.len() as u64)
    }

    const fn number(self, number: u64) -> Self {
        let mixed = (self.0 ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Self(mixed ^ (mixed >> 32))
    }

    pub(crate) const fn stamp(self) -> Stamp {
        Stamp(match NonZeroU32::new(self.0 as u32) {
            Some(bits) => bits,
            None => NonZeroU32::MIN,
        })
    }
}

/// The stamp of messages of `T`. Whatever counts elements goes through here, so none divides by zero.
#[inline(always)]
pub(crate) const fn stamp<T: Plain>() -> Stamp {
    const {
        assert!(size_of::<T>() > 0, "elements cannot have a size of zero");
        T::SIGNATURE.stamp()
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        // SAFETY: any bytes make a number.
        unsafe impl Plain for $type {
            const SIGNATURE: Signature = Signature::new::<Self>(stringify!($type));
        }
    )*};
}

numbers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32, f64);

// SAFETY: it consists of plain elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {
    const SIGNATURE: Signature = Signature::new::<Self>("array").field::<T>("", 0);
}

// SAFETY: it is a struct of two plain fields.
unsafe impl<T: Plain> Plain for Complex<T> {
    const SIGNATURE: Signature = Signature::new::<Self>("Complex").field::<T>("", 0);
}

/// The value whose bytes are zeros.
pub(crate) const fn zero<T: Plain>() -> T {
    // SAFETY: zeros make a valid plain value.
    unsafe { std::mem::zeroed() }
}

/// So many zeros. A long vector takes memory only where it is written.
pub(crate) fn zeros<T: Plain>(len: usize) -> Result<Vec<T>> {
    let refused = || Error::new(ErrorKind::Resource, format_args!("out of memory for {len} of {}", name::<T>()));
    let layout = alloc::Layout::array::<T>(len).map_err(|_| refused())?;
    if layout.size() == 0 {
        return Ok(vec![zero(); len]);
    }
    // SAFETY: the size is not zero.
    let first = unsafe { alloc::alloc_zeroed(layout) }.cast::<T>();
    // SAFETY: the global allocator has given room for just `len` elements, and zeros are valid ones.
    (!first.is_null()).then(|| unsafe { Vec::from_raw_parts(first, len, len) }).ok_or_else(refused)
}

pub(crate) fn name<T: ?Sized>() -> &'static str {
    std::any::type_name::<T>()
}
