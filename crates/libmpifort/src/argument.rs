//! A Fortran program's arguments, and the numbers among them that differ from C's.

use std::ffi::c_void;
use std::ptr;

use crate::{c, special};

/// An argument that is passed by reference, or any other pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Ref(*mut c_void);

impl Ref {
    /// A pointer that only has a meaning, such as null.
    pub const fn at(address: isize) -> Self {
        Self(ptr::without_provenance_mut(address as usize))
    }

    /// A pointer to something.
    #[inline(always)]
    pub const fn to<T>(pointer: *const T) -> Self {
        Self(pointer.cast_mut().cast())
    }

    /// The pointer, as one to a `T`.
    #[inline(always)]
    pub fn cast<T>(self) -> *mut T {
        self.0.cast()
    }

    /// The argument's value, which is a `T`.
    #[inline(always)]
    pub unsafe fn read<T>(self) -> T {
        // SAFETY: the crate's contract.
        unsafe { self.cast::<T>().read() }
    }

    /// Sets the argument, which is a `T`.
    #[inline(always)]
    pub unsafe fn write<T>(self, value: T) {
        // SAFETY: the crate's contract.
        unsafe { self.cast::<T>().write(value) }
    }
}

/// The place for an error code, which `mpi_f08` lets a program leave out.
#[repr(transparent)]
pub struct Ierror(*mut i32);

impl Ierror {
    /// Stores the code, if there is a place.
    #[inline(always)]
    pub fn set(self, code: i32) {
        // SAFETY: only Fortran makes one, and it is null or the program's variable.
        if let Some(place) = unsafe { self.0.as_mut() } {
            *place = code;
        }
    }
}

/// Stands in for a result that is a `C` in C and an `F` in Fortran, and stores that when it is dropped.
pub struct Place<C: Copy, F> {
    value: C,
    argument: Ref,
    convert: fn(C) -> F,
}

impl<C: Copy, F> Place<C, F> {
    /// The pointer for the C function.
    #[inline(always)]
    pub fn for_c(&mut self) -> Ref {
        Ref::to(&raw mut self.value)
    }
}

impl<C: Copy, F> Drop for Place<C, F> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: each constructor is unsafe, and is given an argument of type `F`.
        unsafe { self.argument.write((self.convert)(self.value)) }
    }
}

impl Place<i32, i32> {
    /// A position in an array of requests.
    #[inline(always)]
    pub unsafe fn index(argument: Ref) -> Self {
        Self { value: c::MPI_UNDEFINED, argument, convert: |index| index + i32::from(index != c::MPI_UNDEFINED) }
    }

    /// The room for a string on the way in, and its length on the way out. In both languages, zero is no room.
    pub unsafe fn capacity(argument: Ref) -> Self {
        // SAFETY: the crate's contract.
        let room: i32 = unsafe { argument.read() };
        Self { value: room.saturating_add((room > 0).into()), argument, convert: |room| room - i32::from(room > 0) }
    }
}

impl Place<i64, i32> {
    /// An address or extent that must go into a default integer. Differences between addresses survive the cut.
    pub unsafe fn narrow(argument: Ref) -> Self {
        Self { value: 0, argument, convert: |wide| wide as i32 }
    }
}

impl Place<Ref, i32> {
    /// The handle of a file, which the call may also read.
    pub unsafe fn file(argument: Ref, is_read: bool) -> Self {
        // SAFETY: the crate's contract.
        let handle = if is_read { unsafe { argument.read() } } else { c::MPI_FILE_NULL };
        Self { value: c::PMPI_File_f2c(handle), argument, convert: |file| c::PMPI_File_c2f(file) }
    }
}

impl Place<Ref, Ref> {
    /// The address of a buffer that was attached.
    pub unsafe fn detached(argument: Ref) -> Self {
        Self { value: Ref::at(0), argument, convert: special::detached }
    }
}

/// Makes the indices from a call such as `MPI_Waitsome`, which returned `code`, count from one.
pub unsafe fn count_from_one(indices: Ref, count: Ref, code: i32) {
    if code == c::MPI_SUCCESS || code == c::MPI_ERR_IN_STATUS {
        // SAFETY: with these codes the call has stored the count, which may be `MPI_UNDEFINED`, and so many indices.
        unsafe { (0..count.read::<i32>()).for_each(|at| *indices.cast::<i32>().add(at as usize) += 1) }
    }
}

/// An array of `count` default integers, as addresses.
pub unsafe fn widened(array: Ref, count: i32) -> Vec<i64> {
    // SAFETY: the crate's contract.
    (0..count).map(|at| unsafe { array.cast::<i32>().add(at as usize).read() }.into()).collect()
}
