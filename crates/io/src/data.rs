//! The data of an access, and how it relates to its representation in the file.

use std::collections::HashMap;
use std::ops::Range;

use striate_engine::{Buffer, Result};
use striate_layout::{Constructor, Datatype};

use crate::view::too_far;

/// The memory that an access reads or fills.
pub enum Data {
    /// Bytes that are the same in the file.
    Plain(Buffer),
    /// Elements that are not.
    Converted(Box<Conversion>),
}

/// Converts a range of the basic elements in memory to their packed bytes in the file, or for a read from them.
type Convert = dyn Fn(Range<usize>, &mut [u8]) -> Result + Send + Sync;

/// Data that is converted a piece at a time, so that it needs no copy of the whole.
pub struct Conversion {
    native: Datatype,
    stored: Datatype,
    /// In the file.
    len: usize,
    pub(crate) convert: Box<Convert>,
}

impl Conversion {
    /// `count` of the type `native`, whose [`stored_type`] is `stored`.
    ///
    /// `convert` gets a range of their basic elements, and those elements' packed bytes in the file. It fills the bytes
    /// for a write, and the memory for a read.
    pub fn new(
        count: usize,
        native: Datatype,
        stored: Datatype,
        convert: impl Fn(Range<usize>, &mut [u8]) -> Result + Send + Sync + 'static,
    ) -> Result<Self> {
        let len = count.checked_mul(stored.size()).filter(|&len| len <= isize::MAX as usize).ok_or_else(too_far)?;
        Ok(Self { native, stored, len, convert: Box::new(convert) })
    }

    /// How many whole elements the first `bytes` in the file hold.
    pub(crate) fn elements_within(&self, bytes: usize) -> usize {
        (0..=bytes.min(self.len)).rev().find_map(|bytes| self.stored.elements_in(bytes)).unwrap_or(0)
    }

    /// The size of the first `elements` in the file.
    pub(crate) fn stored_bytes(&self, elements: usize) -> usize {
        self.stored.bytes_in(elements).map_or(self.len, |bytes| bytes.min(self.len))
    }

    /// The size of the first `elements` in memory.
    pub(crate) fn native_bytes(&self, elements: usize) -> usize {
        self.native.bytes_in(elements).unwrap_or(0)
    }
}

impl Data {
    /// The size in the file.
    pub(crate) fn len(&self) -> usize {
        match self {
            Self::Plain(buffer) => buffer.len(),
            Self::Converted(conversion) => conversion.len,
        }
    }
}

/// The type that the same constructors would make on a machine where basic types have the sizes that `size_of` gives,
/// and need no alignment. So displacements that count in extents are scaled, and those in bytes are not.
///
/// # Errors
/// Those of `size_of`, which must not give zero; and if a size or a bound overflows.
pub fn stored_type(datatype: &Datatype, mut size_of: impl FnMut(&Datatype) -> Result<usize>) -> Result<Datatype> {
    // Clones of a type share its constructor. Each is translated once, however often it is used.
    let identity = |datatype: &Datatype| std::ptr::from_ref(datatype.constructor());
    let (mut made, mut pending) = (HashMap::<_, Datatype>::new(), vec![(datatype, false)]);
    while let Some((native, has_inputs)) = pending.pop() {
        if made.contains_key(&identity(native)) {
            continue;
        } else if !has_inputs {
            pending.push((native, true));
            pending.extend(native.inputs().iter().map(|input| (input, false)));
            continue;
        }
        let inputs: Vec<_> = native.inputs().iter().map(|input| made[&identity(input)].clone()).collect();
        let stored = match (native.code(), &inputs[..]) {
            (Some(_), []) if native.size() == 0 => native.clone(),
            (Some(code), []) => Datatype::basic(code, size_of(native)?, 1),
            // The padding in a named pair is the compiler's, not the user's.
            (Some(_), [first, _]) => {
                let displacements = vec![0, first.extent()];
                Datatype::new(Constructor::Struct { blocklengths: vec![1, 1], displacements }, inputs)?
            }
            _ => Datatype::new(native.constructor().clone(), inputs)?,
        };
        made.insert(identity(native), stored);
    }
    Ok(made[&identity(datatype)].clone())
}
