//! The datatypes of Fortran's numbers, chosen by size or by precision and range.

use std::sync::Mutex;

use striate_layout::{Constructor, Datatype};

use super::contents::MADE_LARGE;
use super::{Type, predefined};
use crate::prelude::*;

/// The arguments of an `MPI_Type_create_f90_…` call. The same ones always give the same handle.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Request {
    /// Which of the calls it was.
    pub combiner: i32,
    precision: i32,
    range: i32,
}

/// The types made so far. The one at index `i` has the label `FIRST_LABEL + i`.
static MADE: Mutex<Vec<(Request, DatatypeHandle)>> = Mutex::new(Vec::new());
const FIRST_LABEL: u64 = MADE_LARGE + 1;

/// Decimal digits, decimal exponent range, and the real and complex types, for each of gfortran's kinds.
const REALS: &[(i32, i32, DatatypeHandle, DatatypeHandle)] = &[
    (6, 37, MPI_REAL4, MPI_COMPLEX8),
    (15, 307, MPI_REAL8, MPI_COMPLEX16),
    #[cfg(target_arch = "x86_64")]
    (18, 4931, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX),
    (33, 4931, MPI_REAL16, MPI_COMPLEX32),
];

/// The decimal range of each kind of integer.
const INTEGERS: [(i32, DatatypeHandle); 5] =
    [(2, MPI_INTEGER1), (4, MPI_INTEGER2), (9, MPI_INTEGER4), (18, MPI_INTEGER8), (38, MPI_INTEGER16)];

impl Request {
    /// The request that made this very datatype, if one did.
    #[inline]
    pub fn of(datatype: &Datatype) -> Option<Self> {
        datatype.label().checked_sub(FIRST_LABEL).map(|index| hold(&MADE)[index as usize].0)
    }

    /// The integers of the type's contents.
    pub fn arguments(self) -> Vec<i32> {
        if self.combiner == MPI_COMBINER_F90_INTEGER { vec![self.range] } else { vec![self.precision, self.range] }
    }

    /// The handle of the type, which is made on first use.
    pub fn handle(self) -> Result<DatatypeHandle> {
        let mut made = hold(&MADE);
        if let Some(&(_, handle)) = made.iter().find(|&&(request, _)| request == self) {
            return Ok(handle);
        }
        let datatype = predefined::datatype(self.smallest_kind()?)?.derive(Constructor::Dup)?;
        let handle = Type::new(datatype.labelled(FIRST_LABEL + made.len() as u64), true).register()?;
        made.push((self, handle));
        Ok(handle)
    }

    fn smallest_kind(self) -> Result<DatatypeHandle> {
        let Self { combiner, precision: p, range: r } = self;
        if combiner == MPI_COMBINER_F90_INTEGER {
            let kind = INTEGERS.iter().find(|&&(range, _)| r <= range && r != MPI_UNDEFINED).map(|kind| kind.1);
            return kind.ok_or_else(|| Error::new(MPI_ERR_ARG, format_args!("r = {r} selects no kind of integer")));
        }
        let asked = (p, r) != (MPI_UNDEFINED, MPI_UNDEFINED);
        let kind = REALS.iter().find(|&&(digits, range, ..)| asked && p <= digits && r <= range);
        let kind = kind.map(|&(.., real, complex)| if combiner == MPI_COMBINER_F90_REAL { real } else { complex });
        kind.ok_or_else(|| Error::new(MPI_ERR_ARG, format_args!("p = {p} and r = {r} select no kind of real")))
    }
}

pub fn mpi_type_create_f90_integer(range: i32, newtype: Out<DatatypeHandle>) -> Result {
    newtype.reply(Request { combiner: MPI_COMBINER_F90_INTEGER, precision: MPI_UNDEFINED, range }.handle()?)
}

pub fn mpi_type_create_f90_real(precision: i32, range: i32, newtype: Out<DatatypeHandle>) -> Result {
    newtype.reply(Request { combiner: MPI_COMBINER_F90_REAL, precision, range }.handle()?)
}

pub fn mpi_type_create_f90_complex(precision: i32, range: i32, newtype: Out<DatatypeHandle>) -> Result {
    newtype.reply(Request { combiner: MPI_COMBINER_F90_COMPLEX, precision, range }.handle()?)
}

pub fn mpi_type_match_size(typeclass: Arg<i32>, size: Arg<i32>, datatype: Out<DatatypeHandle>) -> Result {
    let candidates = match typeclass.value {
        MPI_TYPECLASS_INTEGER => &INTEGERS.map(|kind| kind.1)[..],
        MPI_TYPECLASS_REAL => &[MPI_REAL2, MPI_REAL4, MPI_REAL8, MPI_REAL16],
        MPI_TYPECLASS_COMPLEX => &[MPI_COMPLEX4, MPI_COMPLEX8, MPI_COMPLEX16, MPI_COMPLEX32],
        _ => return Err(typeclass.reject(MPI_ERR_ARG, "is not a class of types")),
    };
    for &handle in candidates {
        if predefined::datatype(handle)?.size() as i32 == size.value {
            return datatype.reply(handle);
        }
    }
    Err(size.reject(MPI_ERR_ARG, "is the size of no type of that class"))
}
