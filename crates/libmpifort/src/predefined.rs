//! The procedures that only Fortran has: predefined callbacks, comparisons of handles, and `MPI_Sizeof`.

use crate::argument::{Ierror, Ref};
use crate::c;
use crate::descriptor::Descriptor;

/// `MPI_COMM_DUP_FN` and its like, for values that are a `T`.
pub unsafe extern "C" fn copy_attribute<T>(_: Ref, _: Ref, _: Ref, value: Ref, copy: Ref, flag: Ref, ierror: Ierror) {
    // SAFETY: the crate's contract.
    unsafe {
        copy.write(value.read::<T>());
        flag.write(1i32);
    }
    ierror.set(c::MPI_SUCCESS);
}

/// `MPI_COMM_NULL_COPY_FN` and its like.
pub extern "C" fn copy_nothing(_: Ref, _: Ref, _: Ref, _: Ref, _: Ref, flag: &mut i32, ierror: Ierror) {
    *flag = 0;
    ierror.set(c::MPI_SUCCESS);
}

/// `MPI_COMM_NULL_DELETE_FN` and its like.
pub extern "C" fn delete_nothing(_: Ref, _: Ref, _: Ref, _: Ref, ierror: Ierror) {
    ierror.set(c::MPI_SUCCESS);
}

/// `MPI_CONVERSION_FN_NULL`. Only its address has a meaning.
pub extern "C" fn convert_nothing(_: Ref, _: Ref, _: Ref, _: Ref, _: Ref, _: Ref, ierror: Ierror) {
    ierror.set(c::MPI_ERR_CONVERSION);
}

/// The operator `==` of any kind of handle.
pub extern "C" fn equal(one: &i32, other: &i32) -> i32 {
    (one == other).into()
}

/// The operator `/=`.
pub extern "C" fn unequal(one: &i32, other: &i32) -> i32 {
    (one != other).into()
}

/// `MPI_Sizeof` for one type.
pub extern "C" fn size_is<const SIZE: i32>(_: Ref, size: &mut i32, ierror: Ierror) {
    *size = SIZE;
    ierror.set(c::MPI_SUCCESS);
}

/// `MPI_Sizeof` for anything with a descriptor.
pub extern "C" fn size_of_element(x: Descriptor, size: &mut i32, ierror: Ierror) {
    *size = x.element_size() as i32;
    ierror.set(c::MPI_SUCCESS);
}

/// `MPI_F_sync_reg`, which works by being a call that the compiler cannot see into.
pub extern "C" fn keep_in_memory(_: Ref) {}
