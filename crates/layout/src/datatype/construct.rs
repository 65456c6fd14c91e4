//! Builds a datatype from a constructor's arguments.

use std::sync::Arc;

use smallvec::SmallVec;

use super::bounds::{Bounds, Source};
use super::{Constructor, Datatype, Inner, array};
use crate::layout::{Body, Nest};
use crate::sequence::Sequence;
use crate::{Error, Layout, Result, narrow};

impl Datatype {
    /// A basic type of `size` bytes. Its `code` is the caller's name for it.
    ///
    /// # Panics
    /// If the size is zero or overflows, or the alignment is zero.
    pub fn basic(code: u32, size: usize, alignment: usize) -> Self {
        assert!(size > 0 && alignment > 0, "a basic type has a size and an alignment");
        Self::leaf(code, size, alignment, Bounds::new(Source::Data, 0, size as isize))
    }

    /// The marker `MPI_LB`, which sets the lower bound of a struct.
    pub fn lower_marker(code: u32) -> Self {
        Self::leaf(code, 0, 1, Bounds { lower: (Source::Marker, 0), upper: (Source::Data, 0) })
    }

    /// The marker `MPI_UB`, which sets the upper bound of a struct.
    pub fn upper_marker(code: u32) -> Self {
        Self::leaf(code, 0, 1, Bounds { lower: (Source::Data, 0), upper: (Source::Marker, 0) })
    }

    fn leaf(code: u32, size: usize, alignment: usize, bounds: Bounds) -> Self {
        Self(Arc::new(Inner {
            layout: Layout::run(size).expect("the size of a basic type fits an isize"),
            size,
            dense: Some(0),
            bounds,
            alignment,
            elements: usize::from(size > 0),
            code: Some(code),
            uniform: Some(code),
            label: 0,
            constructor: Constructor::Basic,
            inputs: SmallVec::new(),
        }))
    }

    /// Derives a type from this one, by any constructor but `Basic`; `Struct` must have one block.
    pub fn derive(&self, constructor: Constructor) -> Result<Self> {
        Self::new(constructor, [self.clone()])
    }

    /// Builds a type. `Struct` takes an input for each block, and the other constructors take one.
    ///
    /// As in MPICH, only `Struct` pads the extent to the alignment of its members.
    ///
    /// # Errors
    /// If the arguments contradict each other, or a size or a bound overflows.
    pub fn new(constructor: Constructor, inputs: impl IntoIterator<Item = Self>) -> Result<Self> {
        let inputs: SmallVec<[Self; 1]> = inputs.into_iter().collect();
        let (nest, bounds) = match (&constructor, &inputs[..]) {
            (Constructor::Struct { blocklengths, displacements }, _) => {
                same_length("types", inputs.len(), displacements.len())?;
                same_length("block lengths", blocklengths.len(), displacements.len())?;
                join(
                    displacements.iter().zip(blocklengths).zip(&inputs).map(|((&at, &count), of)| Ok((at, count, of))),
                )?
            }
            (_, [old]) => derive(&constructor, old)?,
            _ => return Err(Error::Argument(format!("the constructor takes one type, not {}", inputs.len()))),
        };
        let layout = nest.finish()?;
        let mut made = Inner {
            size: layout.size(),
            layout,
            dense: None,
            bounds,
            alignment: 1,
            elements: 0,
            code: None,
            uniform: inputs.first().and_then(Self::uniform),
            label: 0,
            constructor,
            inputs,
        };
        let (mut alignment, mut elements, mut uniform) = (1, 0, made.uniform);
        for (input, count) in made.members() {
            uniform = if elements == 0 || uniform == input.uniform() { input.uniform() } else { None };
            alignment = alignment.max(input.0.alignment);
            elements += count * input.0.elements;
        }
        (made.alignment, made.elements, made.uniform) = (alignment, elements, uniform);
        if matches!(made.constructor, Constructor::Struct { .. }) {
            made.bounds = bounds.padded(alignment)?;
        }
        let extent = narrow(made.bounds.ub() as i128 - made.bounds.lb() as i128)?;
        made.dense = made.layout.dense().filter(|_| extent == made.size as isize || made.size == 0);
        Ok(Self(Arc::new(made)))
    }

    pub(super) fn nest(&self) -> Nest {
        self.0.layout.0.nest.clone()
    }
}

pub(super) fn same_length(what: &str, len: usize, expected: usize) -> Result<()> {
    if len == expected { Ok(()) } else { Err(Error::Argument(format!("there are {len} {what}, not {expected}"))) }
}

fn derive(constructor: &Constructor, old: &Datatype) -> Result<(Nest, Bounds)> {
    let extent = old.extent();
    let scaled = |by: isize| by.checked_mul(extent).ok_or(Error::Overflow);
    let vector = |count, blocklength, stride| {
        let nest = old.nest().repeated(blocklength, extent)?.repeated(count, stride)?;
        Ok((nest, old.0.bounds.placed(0, blocklength, extent)?.placed(0, count, stride)?))
    };
    let list = |displacements: &[isize], unit: isize, blocklength: &dyn Fn(usize) -> usize| {
        let block =
            |(index, at): (usize, &isize)| Ok((at.checked_mul(unit).ok_or(Error::Overflow)?, blocklength(index), old));
        join(displacements.iter().enumerate().map(block))
    };
    let indexed = |displacements: &[isize], unit, blocklengths: &[usize]| {
        same_length("block lengths", blocklengths.len(), displacements.len())?;
        list(displacements, unit, &|index| blocklengths[index])
    };
    match constructor {
        Constructor::Basic | Constructor::Struct { .. } => Err(Error::Argument("a basic type is not derived".into())),
        Constructor::Dup => Ok((old.nest(), old.0.bounds)),
        &Constructor::Contiguous { count } => vector(1, count, 0),
        &Constructor::Vector { count, blocklength, stride } => {
            vector(count, blocklength, if count > 1 { scaled(stride)? } else { 0 })
        }
        &Constructor::Hvector { count, blocklength, stride } => vector(count, blocklength, stride),
        Constructor::Indexed { blocklengths, displacements } => indexed(displacements, extent, blocklengths),
        Constructor::Hindexed { blocklengths, displacements } => indexed(displacements, 1, blocklengths),
        Constructor::IndexedBlock { blocklength, displacements } => list(displacements, extent, &|_| *blocklength),
        Constructor::HindexedBlock { blocklength, displacements } => list(displacements, 1, &|_| *blocklength),
        Constructor::Subarray { sizes, subsizes, starts, order } => {
            array::subarray(old, sizes, subsizes, starts, *order)
        }
        Constructor::Darray { size, rank, gsizes, distribs, psizes, order } => {
            array::darray(old, (*rank, *size), gsizes, distribs, psizes, *order)
        }
        &Constructor::Resized { lb, extent } => {
            Ok((old.nest(), Bounds::new(Source::Marker, lb, lb.checked_add(extent).ok_or(Error::Overflow)?)))
        }
    }
}

/// Blocks one after another, each a displacement in bytes, a count and a type.
fn join<'a>(blocks: impl Iterator<Item = Result<(isize, usize, &'a Datatype)>>) -> Result<(Nest, Bounds)> {
    let (mut sequence, mut bounds) = (Sequence::default(), Bounds::default());
    // Equal neighbours share one layout.
    let mut last: Option<(usize, &Datatype, Layout)> = None;
    for block in blocks {
        let (at, count, of) = block?;
        bounds = bounds.union(of.0.bounds.placed(at, count, of.extent())?);
        if let (Some(offset), Body::Run(len)) = (of.dense(), &of.0.layout.0.nest.body) {
            let len = len.checked_mul(count).ok_or(Error::Overflow)?;
            sequence.push_run(narrow(at as i128 + offset as i128)?, len)?;
            continue;
        }
        let (_, _, layout) = match last.take().filter(|last| last.0 == count && Arc::ptr_eq(&last.1.0, &of.0)) {
            Some(same) => last.insert(same),
            None => last.insert((count, of, of.layout_of(count)?)),
        };
        sequence.push(at, layout)?;
    }
    Ok((sequence.finish()?, bounds))
}
