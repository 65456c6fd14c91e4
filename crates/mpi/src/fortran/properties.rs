//! The sizes of Fortran's types and the values of its truth. The library is built for gfortran's, so none can be set.

use crate::datatype::predefined::{self, Predefined};
use crate::info::Hints;
use crate::prelude::*;

const DEFAULT_KINDS: [DatatypeHandle; 4] = [MPI_LOGICAL, MPI_INTEGER, MPI_REAL, MPI_DOUBLE_PRECISION];

const OPTIONAL_KINDS: [&[DatatypeHandle]; 4] = [
    &[MPI_LOGICAL1, MPI_LOGICAL2, MPI_LOGICAL4, MPI_LOGICAL8, MPI_LOGICAL16],
    &[MPI_INTEGER1, MPI_INTEGER2, MPI_INTEGER4, MPI_INTEGER8, MPI_INTEGER16],
    &[MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16],
    &[MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32, MPI_DOUBLE_COMPLEX],
];

pub fn mpi_abi_get_fortran_info(info: Out<InfoHandle>) -> Result {
    let mut hints = Hints::default();
    for handle in DEFAULT_KINDS.into_iter().chain(OPTIONAL_KINDS.concat()) {
        let datatype = predefined::datatype(handle)?;
        let name = datatype.code().map_or("", |code| Predefined::of(code).name).to_lowercase();
        if DEFAULT_KINDS.contains(&handle) {
            hints.set(name + "_size", datatype.size().to_string());
        } else {
            hints.set(name + "_supported", "true");
        }
    }
    hints.reply(info)
}

pub fn mpi_abi_get_fortran_booleans(
    size: Arg<i32>,
    truth: Arg<Address>,
    falsehood: Arg<Address>,
    is_set: Out<i32>,
) -> Result {
    let len = size.nonnegative(MPI_ERR_ARG)?;
    if !len.is_power_of_two() || len > size_of::<u128>() {
        return Err(size.reject(MPI_ERR_ARG, "is the size of no kind of LOGICAL"));
    }
    for (place, value) in [(truth, 1u128), (falsehood, 0)] {
        // SAFETY: the caller promises null or a place for a `LOGICAL` of this size.
        let place = unsafe { ArrayMut::from_arg(place.with(place.value.bytes())) }?;
        place.fill(value.to_le_bytes()[..len].iter().copied())?;
    }
    is_set.reply(true)
}

pub fn mpi_abi_set_fortran_info(_: Hints) -> Result {
    Err(Error::new(MPI_ERR_ABI, "the Fortran types are set already; MPI_Abi_get_fortran_info gives them"))
}

pub fn mpi_abi_set_fortran_booleans(_size: i32, _truth: Address, _falsehood: Address) -> Result {
    Err(Error::new(MPI_ERR_ABI, "the Fortran booleans are set already; MPI_Abi_get_fortran_booleans gives them"))
}
