//! The predefined datatypes, on a machine with 64-bit `long` and gfortran's default kinds.

use striate_layout::{Constructor, Datatype};
use striate_reduce::Scalar;

use super::Type;
use crate::prelude::*;

/// The standard's groups of types, which decide the operations that apply.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Integers of any language.
    Integer,
    /// Characters.
    Character,
    /// Floating-point numbers.
    Real,
    /// Complex numbers.
    Complex,
    /// Truth values.
    Logical,
    /// `MPI_BYTE`.
    Byte,
    /// A value and an index.
    Pair,
    /// Those that no operation applies to.
    Other,
}

/// What a type consists of, in memory and in `external32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// This many words of this size, as large in `external32`.
    Words(usize, usize),
    /// An integer that has fewer bytes in `external32`.
    Narrowed {
        /// Its size in memory.
        size: usize,
        /// Its size in `external32`.
        external: usize,
        /// Whether widening extends its sign.
        signed: bool,
    },
    /// This many `long double`s.
    LongDoubles(usize),
    /// A C struct of a value and an index.
    Pair(DatatypeHandle, DatatypeHandle),
    /// Nothing but a lower bound.
    LowerMarker,
    /// Nothing but an upper bound.
    UpperMarker,
}

/// One predefined datatype.
pub struct Predefined {
    /// Its handle.
    pub handle: DatatypeHandle,
    /// Its name in C.
    pub name: &'static str,
    /// Its group.
    pub family: Family,
    /// How reductions see it, in packed form, if they can.
    pub scalar: Option<Scalar>,
    /// What it consists of.
    pub storage: Storage,
}

impl Predefined {
    /// The type with this [`Datatype::code`].
    #[inline]
    pub fn of(code: u32) -> &'static Self {
        &ALL[code as usize]
    }
}

/// Builds the predefined datatype with this handle, if there is one.
pub fn build(handle: DatatypeHandle) -> Result<Option<(&'static Predefined, Datatype)>> {
    let Some((predefined, code)) = ALL.iter().zip(0..).find(|(each, _)| each.handle == handle) else { return Ok(None) };
    let datatype = match predefined.storage {
        Storage::Words(count, size) => Datatype::basic(code, count * size, size),
        Storage::Narrowed { size, .. } => Datatype::basic(code, size, size),
        Storage::LongDoubles(count) => Datatype::basic(code, count * 16, 16),
        Storage::LowerMarker => Datatype::lower_marker(code),
        Storage::UpperMarker => Datatype::upper_marker(code),
        Storage::Pair(value, index) => {
            let (value, index) = (datatype(value)?, datatype(index)?);
            let displacements = vec![0, value.size().next_multiple_of(index.size()) as isize];
            let pair = Constructor::Struct { blocklengths: vec![1, 1], displacements };
            Datatype::new(pair, [value.clone(), index.clone()])?.named(code)
        }
    };
    Ok(Some((predefined, datatype)))
}

/// The datatype of a predefined handle.
pub fn datatype(handle: DatatypeHandle) -> Result<&'static Datatype> {
    Ok(&Type::get(Arg { value: handle, name: &"datatype" })?.datatype)
}

pub fn mpi_type_get_value_index(
    value_type: Arg<DatatypeHandle>,
    index_type: Arg<DatatypeHandle>,
    pair_type: Out<DatatypeHandle>,
) -> Result {
    Type::get(value_type)?;
    Type::get(index_type)?;
    let pair = ALL.iter().find(|each| each.storage == Storage::Pair(value_type.value, index_type.value));
    pair_type.reply(pair.map_or(MPI_DATATYPE_NULL, |pair| pair.handle))
}

macro_rules! predefined {
    ($($handle:ident: $family:ident, $scalar:expr, $storage:expr;)*) => {
        static ALL: &[Predefined] = {
            use {Scalar::*, Storage::*};
            &[$(Predefined {
                handle: $handle,
                name: stringify!($handle),
                family: Family::$family,
                scalar: $scalar,
                storage: $storage,
            }),*]
        };
    };
}

predefined! {
    MPI_SIGNED_CHAR: Integer, Some(I8), Words(1, 1);
    MPI_UNSIGNED_CHAR: Integer, Some(U8), Words(1, 1);
    MPI_SHORT: Integer, Some(I16), Words(1, 2);
    MPI_UNSIGNED_SHORT: Integer, Some(U16), Words(1, 2);
    MPI_INT: Integer, Some(I32), Words(1, 4);
    MPI_UNSIGNED: Integer, Some(U32), Words(1, 4);
    MPI_LONG_LONG_INT: Integer, Some(I64), Words(1, 8);
    MPI_UNSIGNED_LONG_LONG: Integer, Some(U64), Words(1, 8);
    MPI_INT8_T: Integer, Some(I8), Words(1, 1);
    MPI_INT16_T: Integer, Some(I16), Words(1, 2);
    MPI_INT32_T: Integer, Some(I32), Words(1, 4);
    MPI_INT64_T: Integer, Some(I64), Words(1, 8);
    MPI_UINT8_T: Integer, Some(U8), Words(1, 1);
    MPI_UINT16_T: Integer, Some(U16), Words(1, 2);
    MPI_UINT32_T: Integer, Some(U32), Words(1, 4);
    MPI_UINT64_T: Integer, Some(U64), Words(1, 8);
    MPI_LONG: Integer, Some(I64), Narrowed { size: 8, external: 4, signed: true };
    MPI_UNSIGNED_LONG: Integer, Some(U64), Narrowed { size: 8, external: 4, signed: false };
    MPI_AINT: Integer, Some(I64), Words(1, 8);
    MPI_OFFSET: Integer, Some(I64), Words(1, 8);
    MPI_COUNT: Integer, Some(I64), Words(1, 8);
    MPI_INTEGER: Integer, Some(I32), Words(1, 4);
    MPI_INTEGER1: Integer, Some(I8), Words(1, 1);
    MPI_INTEGER2: Integer, Some(I16), Words(1, 2);
    MPI_INTEGER4: Integer, Some(I32), Words(1, 4);
    MPI_INTEGER8: Integer, Some(I64), Words(1, 8);
    MPI_INTEGER16: Integer, Some(I128), Words(1, 16);
    MPI_CHAR: Character, Some(I8), Words(1, 1);
    MPI_CHARACTER: Character, Some(U8), Words(1, 1);
    MPI_WCHAR: Character, Some(I32), Narrowed { size: 4, external: 2, signed: false };
    MPIX_C_FLOAT16: Real, Some(F16), Words(1, 2);
    MPI_FLOAT: Real, Some(F32), Words(1, 4);
    MPI_DOUBLE: Real, Some(F64), Words(1, 8);
    MPI_REAL: Real, Some(F32), Words(1, 4);
    MPI_DOUBLE_PRECISION: Real, Some(F64), Words(1, 8);
    MPI_REAL2: Real, Some(F16), Words(1, 2);
    MPI_REAL4: Real, Some(F32), Words(1, 4);
    MPI_REAL8: Real, Some(F64), Words(1, 8);
    MPI_REAL16: Real, Some(F128), Words(1, 16);
    MPI_LONG_DOUBLE: Real, Some(LongDouble), LongDoubles(1);
    MPI_C_COMPLEX: Complex, Some(ComplexF32), Words(2, 4);
    MPI_C_DOUBLE_COMPLEX: Complex, Some(ComplexF64), Words(2, 8);
    MPI_CXX_FLOAT_COMPLEX: Complex, Some(ComplexF32), Words(2, 4);
    MPI_CXX_DOUBLE_COMPLEX: Complex, Some(ComplexF64), Words(2, 8);
    MPI_COMPLEX: Complex, Some(ComplexF32), Words(2, 4);
    MPI_DOUBLE_COMPLEX: Complex, Some(ComplexF64), Words(2, 8);
    MPI_COMPLEX4: Complex, Some(ComplexF16), Words(2, 2);
    MPI_COMPLEX8: Complex, Some(ComplexF32), Words(2, 4);
    MPI_COMPLEX16: Complex, Some(ComplexF64), Words(2, 8);
    MPI_COMPLEX32: Complex, Some(ComplexF128), Words(2, 16);
    MPI_C_LONG_DOUBLE_COMPLEX: Complex, Some(ComplexLongDouble), LongDoubles(2);
    MPI_CXX_LONG_DOUBLE_COMPLEX: Complex, Some(ComplexLongDouble), LongDoubles(2);
    MPI_C_BOOL: Logical, Some(Bool), Words(1, 1);
    MPI_CXX_BOOL: Logical, Some(Bool), Words(1, 1);
    MPI_LOGICAL: Logical, Some(I32), Words(1, 4);
    MPI_LOGICAL1: Logical, Some(I8), Words(1, 1);
    MPI_LOGICAL2: Logical, Some(I16), Words(1, 2);
    MPI_LOGICAL4: Logical, Some(I32), Words(1, 4);
    MPI_LOGICAL8: Logical, Some(I64), Words(1, 8);
    MPI_LOGICAL16: Logical, Some(I128), Words(1, 16);
    MPI_BYTE: Byte, Some(U8), Words(1, 1);
    MPI_PACKED: Other, None, Words(1, 1);
    MPI_LB: Other, None, LowerMarker;
    MPI_UB: Other, None, UpperMarker;
    MPI_SHORT_INT: Pair, Some(ShortInt), Pair(MPI_SHORT, MPI_INT);
    MPI_2INT: Pair, Some(IntInt), Pair(MPI_INT, MPI_INT);
    MPI_LONG_INT: Pair, Some(LongInt), Pair(MPI_LONG, MPI_INT);
    MPI_FLOAT_INT: Pair, Some(FloatInt), Pair(MPI_FLOAT, MPI_INT);
    MPI_DOUBLE_INT: Pair, Some(DoubleInt), Pair(MPI_DOUBLE, MPI_INT);
    MPI_LONG_DOUBLE_INT: Pair, Some(LongDoubleInt), Pair(MPI_LONG_DOUBLE, MPI_INT);
    MPI_2INTEGER: Pair, Some(IntInt), Pair(MPI_INTEGER, MPI_INTEGER);
    MPI_2REAL: Pair, Some(FloatFloat), Pair(MPI_REAL, MPI_REAL);
    MPI_2DOUBLE_PRECISION: Pair, Some(DoubleDouble), Pair(MPI_DOUBLE_PRECISION, MPI_DOUBLE_PRECISION);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_agree_with_the_scalars_and_with_the_abi() {
        for each in ALL {
            let size = datatype(each.handle).unwrap().size();
            assert_eq!(each.scalar.map_or(size, Scalar::size), size, "{}", each.name);
            // The ABI keeps the size in a handle's second byte, except for pairs of unlike members.
            if each.handle.id().is_none() {
                assert_eq!(usize::from(each.handle.to_int().to_le_bytes()[1]), size, "{}", each.name);
            }
        }
    }
}
