//! Arrays in the caller's memory. C does not pass their lengths, so a body supplies the one that the standard gives.

use std::marker::PhantomData;
use std::{fmt, slice};

use super::{Address, Arg, ArgName, FromArg, null_pointer};
use crate::errors::{Class, Error, Result};

/// An array that the call reads. It may be null until it is asked for elements.
#[derive(Clone, Copy)]
pub struct Array<'a, T> {
    start: *const T,
    name: ArgName,
    call: PhantomData<&'a [T]>,
}

impl<'a, T> Array<'a, T> {
    /// Its first `len` elements.
    #[inline(always)]
    pub fn slice(&self, len: usize) -> Result<&'a [T]> {
        match len {
            0 => Ok(&[]),
            _ if self.start.is_null() => Err(null_pointer(self.name)),
            // SAFETY: `from_arg` was promised an array of the length that the standard gives, which `len` is within.
            _ => Ok(unsafe { slice::from_raw_parts(self.start, len) }),
        }
    }

    /// Where it is, for comparing with a sentinel.
    pub fn address(&self) -> Address {
        Address::of(self.start)
    }

    /// One of its values under the array's name.
    #[inline(always)]
    pub fn named<U>(&self, value: U) -> Arg<U> {
        Arg { value, name: self.name }
    }

    /// The error "NAME[INDEX] = VALUE WHY".
    #[cold]
    pub fn reject(&self, index: usize, value: impl fmt::Display, class: Class, why: impl fmt::Display) -> Error {
        Error::new(class, format_args!("{}[{index}] = {value} {why}", self.name))
    }
}

impl Array<'_, i32> {
    /// The `value` found at `index`, if it lies in `0..limit`.
    pub fn below(&self, index: usize, value: i32, limit: u32, class: Class) -> Result<u32> {
        u32::try_from(value).ok().filter(|&value| value < limit).ok_or_else(|| {
            self.reject(index, value, class, format_args!("is outside the range 0 to {}", i64::from(limit) - 1))
        })
    }

    /// Its first `len` elements, if all lie in `0..limit`.
    pub fn all_below(&self, len: usize, limit: u32, class: Class) -> Result<Vec<u32>> {
        self.slice(len)?.iter().enumerate().map(|(index, &value)| self.below(index, value, limit, class)).collect()
    }
}

impl<T> FromArg<*const T> for Array<'_, T> {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*const T>) -> Result<Self> {
        Ok(Self { start: arg.value, name: arg.name, call: PhantomData })
    }
}

/// An array that the call writes, and may read. It may be null until it is asked for elements.
pub struct ArrayMut<'a, T>(Array<'a, T>);

impl<'a, T> ArrayMut<'a, T> {
    /// Its first `len` elements.
    #[inline(always)]
    pub fn slice(self, len: usize) -> Result<&'a mut [T]> {
        match len {
            0 => Ok(&mut []),
            _ if self.0.start.is_null() => Err(null_pointer(self.0.name)),
            // SAFETY: as for `Array`; MPI forbids a written argument to overlap another, and `self` is consumed.
            _ => Ok(unsafe { slice::from_raw_parts_mut(self.0.start.cast_mut(), len) }),
        }
    }

    /// Stores `values` at its start.
    pub fn fill(self, values: impl ExactSizeIterator<Item = T>) -> Result {
        self.slice(values.len())?.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(())
    }

    /// Where it is, for comparing with a sentinel.
    pub fn address(&self) -> Address {
        self.0.address()
    }

    /// The name of its parameter.
    #[inline(always)]
    pub fn name(&self) -> ArgName {
        self.0.name
    }
}

impl<T> FromArg<*mut T> for ArrayMut<'_, T> {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*mut T>) -> Result<Self> {
        Ok(Self(Array { start: arg.value, name: arg.name, call: PhantomData }))
    }
}

/// An array of `int` in one twin of a function, and of 64-bit integers in the other.
#[derive(Clone, Copy)]
pub enum Counts<'a> {
    /// Of `int`.
    Int(Array<'a, i32>),
    /// Of `MPI_Count` or `MPI_Aint`.
    Large(Array<'a, i64>),
}

impl Counts<'_> {
    /// Its first `len` elements, each converted.
    #[inline]
    pub fn map<T>(self, len: usize, convert: impl Fn(i64) -> T) -> Result<Vec<T>> {
        Ok(match self {
            Self::Int(array) => array.slice(len)?.iter().map(|&value| convert(value.into())).collect(),
            Self::Large(array) => array.slice(len)?.iter().map(|&value| convert(value)).collect(),
        })
    }

    /// The error "NAME[INDEX] = VALUE WHY".
    #[cold]
    pub fn reject(self, index: usize, value: i64, class: Class, why: impl fmt::Display) -> Error {
        match self {
            Self::Int(array) => array.reject(index, value, class, why),
            Self::Large(array) => array.reject(index, value, class, why),
        }
    }
}

impl FromArg<*const i32> for Counts<'_> {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*const i32>) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { Array::from_arg(arg) }.map(Self::Int)
    }
}

impl FromArg<*const i64> for Counts<'_> {
    #[inline(always)]
    unsafe fn from_arg(arg: Arg<*const i64>) -> Result<Self> {
        // SAFETY: the caller's promise is passed on.
        unsafe { Array::from_arg(arg) }.map(Self::Large)
    }
}
