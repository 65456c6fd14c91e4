//! The typed arguments through which bodies see a C caller's values and memory.

mod array;
pub mod entry;
mod out;
mod text;

use std::ffi::c_void;
use std::{fmt, ptr};

pub use array::{Array, ArrayMut, Counts};
pub use out::{Out, OutCount};
pub use text::{OutText, Text};

use crate::abi::*;
use crate::errors::{Class, Error, Result};

/// The name of a parameter, behind a thin pointer so that an [`Arg`] fits two registers.
pub type ArgName = &'static &'static str;

/// Which twin of a function was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// The plain function.
    Int,
    /// The large-count function, whose name ends in `_c`.
    Large,
}

/// An argument and the name of its parameter.
#[derive(Clone, Copy, Debug)]
pub struct Arg<T> {
    /// What the caller passed.
    pub value: T,
    /// The standard's name for the parameter.
    pub name: ArgName,
}

impl<T> Arg<T> {
    /// Another value under the same name.
    #[inline(always)]
    pub fn with<U>(&self, value: U) -> Arg<U> {
        Arg { value, name: self.name }
    }
}

impl<T: fmt::Display> Arg<T> {
    /// The error "NAME = VALUE WHY".
    #[cold]
    #[inline(never)]
    pub fn reject(self, class: Class, why: impl fmt::Display) -> Error {
        Error::new(class, format_args!("{} = {} {why}", self.name, self.value))
    }
}

impl<T: Copy + Into<i64> + fmt::Display> Arg<T> {
    /// The value, unless it is negative.
    #[inline(always)]
    pub fn nonnegative(self, class: Class) -> Result<usize> {
        usize::try_from(self.value.into()).map_err(move |_| self.reject(class, "is negative"))
    }

    /// The value, if it lies in `0..limit`.
    #[inline(always)]
    pub fn below(self, limit: u32, class: Class) -> Result<u32> {
        let value = self.value.into();
        if (value as u64) < limit.into() { Ok(value as u32) } else { Err(self.out_of_range(limit, class)) }
    }

    #[cold]
    #[inline(never)]
    fn out_of_range(self, limit: u32, class: Class) -> Error {
        self.reject(class, format_args!("is outside the range 0 to {}", i64::from(limit) - 1))
    }
}

impl Arg<Address> {
    /// Converts a `void *` whose type the standard derives from another argument, and which `typed` casts to that.
    pub fn pointing_to<Raw, T: FromArg<Raw>>(self, typed: fn(*mut u8) -> Raw) -> Result<T> {
        // SAFETY: the C caller promises what the standard says, and the body has named that type.
        unsafe { T::from_arg(self.with(typed(self.value.bytes()))) }
    }
}

impl<F> Arg<Option<F>> {
    /// The user's function, unless it is null.
    pub fn required(self) -> Result<F> {
        self.value.ok_or_else(|| null_pointer(self.name))
    }
}

/// The error for a pointer that may not be null.
#[cold]
#[inline(never)]
pub fn null_pointer(name: ArgName) -> Error {
    Error::new(MPI_ERR_ARG, format_args!("{name} is a null pointer"))
}

/// A `void *` of the user's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(*mut c_void);

// SAFETY: an `Address` gives no access by itself; whoever follows it answers for that.
unsafe impl Send for Address {}
// SAFETY: as above.
unsafe impl Sync for Address {}

impl Address {
    /// A value that has a meaning of its own, such as `MPI_IN_PLACE`.
    pub const fn sentinel(value: isize) -> Self {
        Self(ptr::without_provenance_mut(value as usize))
    }

    /// The address of something.
    pub const fn of<T>(pointer: *const T) -> Self {
        Self(pointer.cast_mut().cast())
    }

    /// The pointer.
    #[inline(always)]
    pub const fn bytes(self) -> *mut u8 {
        self.0.cast()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            MPI_BOTTOM => f.write_str("NULL"),
            MPI_IN_PLACE => f.write_str("MPI_IN_PLACE"),
            Self(pointer) => write!(f, "{pointer:p}"),
        }
    }
}

/// A type that a body can take for a parameter whose C type is `Raw`.
pub trait FromArg<Raw>: Sized {
    /// Converts and checks an argument.
    ///
    /// # Safety
    ///
    /// A pointer in it is null, a sentinel, or valid for what the standard says the call does with it, for as long as
    /// the result is used.
    unsafe fn from_arg(arg: Arg<Raw>) -> Result<Self>;
}

impl<T> FromArg<T> for Arg<T> {
    #[inline(always)]
    unsafe fn from_arg(arg: Self) -> Result<Self> {
        Ok(arg)
    }
}

macro_rules! infallible {
    ($($raw:ty => $body:ty: |$arg:ident| $convert:expr;)*) => {$(
        impl FromArg<$raw> for $body {
            #[inline(always)]
            unsafe fn from_arg($arg: Arg<$raw>) -> Result<Self> {
                Ok($convert)
            }
        }
    )*};
}

infallible! {
    i32 => i32: |arg| arg.value;
    i32 => bool: |arg| arg.value != 0;
    i32 => i64: |arg| arg.value.into();
    i32 => Arg<i64>: |arg| arg.with(arg.value.into());
    i64 => i64: |arg| arg.value;
    Address => Address: |arg| arg.value;
}
