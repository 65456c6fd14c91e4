//! Places in the caller's memory for single results.

use std::ptr::NonNull;

use super::{Arg, ArgName, FromArg, null_pointer};
use crate::abi::*;
use crate::errors::Result;

/// A place for a result, or an argument that is read and written. It is not null.
#[derive(Clone, Copy)]
pub struct Out<T> {
    place: NonNull<T>,
    name: ArgName,
}

impl<T: Copy> Out<T> {
    /// Stores the result.
    #[inline(always)]
    pub fn set(self, value: T) {
        // SAFETY: `from_arg` was promised a place that the call may write.
        unsafe { self.place.write(value) }
    }

    /// Stores the result and ends the call.
    #[inline(always)]
    pub fn reply(self, value: impl Into<T>) -> Result {
        self.set(value.into());
        Ok(())
    }

    /// The value that the caller passed in, for a parameter that is read too.
    #[inline(always)]
    pub fn get(self) -> Arg<T> {
        // SAFETY: `from_arg` was promised a valid place, and the ABI's types allow any bits.
        Arg { value: unsafe { self.place.read() }, name: self.name }
    }
}

impl<T> FromArg<*mut T> for Out<T> {
    #[inline(always)]
    unsafe fn from_arg(Arg { value, name }: Arg<*mut T>) -> Result<Self> {
        Ok(Self { place: NonNull::new(value).ok_or_else(move || null_pointer(name))?, name })
    }
}

/// A result that the caller may decline with a null pointer.
impl<T> FromArg<*mut T> for Option<Out<T>> {
    unsafe fn from_arg(Arg { value, name }: Arg<*mut T>) -> Result<Self> {
        Ok(NonNull::new(value).map(|place| Out { place, name }))
    }
}

/// A place for an `int` in one twin of a function, and for a 64-bit integer in the other.
#[derive(Clone, Copy)]
pub enum OutCount {
    /// An `int`.
    Int(Out<i32>),
    /// An `MPI_Count` or `MPI_Aint`.
    Large(Out<i64>),
}

impl OutCount {
    /// Stores the result, or `MPI_UNDEFINED` if it does not fit.
    #[inline(always)]
    pub fn set(self, value: i64) {
        match self {
            Self::Int(place) => place.set(value.try_into().unwrap_or(MPI_UNDEFINED)),
            Self::Large(place) => place.set(value),
        }
    }

    /// Stores the result as [`OutCount::set`] does, and ends the call.
    #[inline(always)]
    pub fn reply(self, value: i64) -> Result {
        self.set(value);
        Ok(())
    }

    /// Stores the result, or fails if it does not fit.
    #[inline(always)]
    pub fn set_exact(self, value: i64) -> Result {
        if let (Self::Int(place), Err(_)) = (self, i32::try_from(value)) {
            let result = Arg { value, name: place.name };
            return Err(result.reject(MPI_ERR_VALUE_TOO_LARGE, "does not fit an int; call the function's _c form"));
        }
        self.reply(value)
    }

    /// The value that the caller passed in, for a parameter that is read too.
    #[inline(always)]
    pub fn get(self) -> Arg<i64> {
        match self {
            Self::Int(place) => place.get().with(place.get().value.into()),
            Self::Large(place) => place.get(),
        }
    }
}

impl FromArg<*mut i32> for OutCount {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*mut i32>) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { Out::from_arg(arg) }.map(Self::Int)
    }
}

impl FromArg<*mut i64> for OutCount {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*mut i64>) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { Out::from_arg(arg) }.map(Self::Large)
    }
}
