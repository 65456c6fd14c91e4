//! A datatype's signature, as the checker compares it.

use striate_engine::watch::{Basic, Signature};
use striate_layout::Datatype;

use super::predefined::{Family, Predefined};
use crate::prelude::*;

fn basic(datatype: &Datatype) -> Option<Basic> {
    let (code, size) = (datatype.code()?, datatype.size() as u32);
    let Predefined { handle, name, family, scalar, .. } = Predefined::of(code);
    // Programs pass any data as bytes, and nothing is converted.
    let is_untyped = *family == Family::Byte || *handle == MPI_PACKED;
    let storage = scalar.map_or(u32::MAX - code, |scalar| u32::from(*family == Family::Logical) << 16 | scalar as u32);
    Some(Basic { name: (*name).into(), size, storage: (!is_untyped).then_some(storage) })
}

pub fn of(mut datatype: &Datatype) -> Signature {
    // Most constructors only repeat their one input, and a signature repeats by itself.
    while let [input] = datatype.inputs() {
        datatype = input;
    }
    Signature::new(datatype.elements(1).filter_map(|(element, count)| Some((basic(element)?, count as u64))))
}
