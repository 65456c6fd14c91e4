//! Gives back the arguments from which a datatype was made.

use striate_layout::{Constructor, Datatype, Distribution, Order};

use super::{Type, fortran};
use crate::prelude::*;

/// The label of a datatype that a `_c` function made. Its counts and addresses come back as large counts.
pub const MADE_LARGE: u64 = 1;

#[derive(Default)]
struct Contents<'a> {
    combiner: i32,
    made_large: bool,
    integers: Vec<i32>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
    datatypes: &'a [Datatype],
}

impl<'a> Contents<'a> {
    fn of(datatype: &'a Datatype) -> Self {
        if datatype.code().is_some() {
            return Self { combiner: MPI_COMBINER_NAMED, ..Self::default() };
        }
        if let Some(request) = fortran::Request::of(datatype) {
            return Self { combiner: request.combiner, integers: request.arguments(), ..Self::default() };
        }
        let made_large = datatype.label() == MADE_LARGE;
        let mut contents = Self { made_large, datatypes: datatype.inputs(), ..Self::default() };
        contents.combiner = contents.record(datatype.constructor());
        contents
    }

    /// Notes a constructor's arguments in the standard's order, and gives its combiner.
    fn record(&mut self, constructor: &Constructor) -> i32 {
        match constructor {
            Constructor::Basic => MPI_COMBINER_NAMED,
            Constructor::Dup => MPI_COMBINER_DUP,
            &Constructor::Contiguous { count } => {
                self.counts(&[count]);
                MPI_COMBINER_CONTIGUOUS
            }
            &Constructor::Vector { count, blocklength, stride } => {
                self.counts(&[count, blocklength]).offsets(&[stride]);
                MPI_COMBINER_VECTOR
            }
            &Constructor::Hvector { count, blocklength, stride } => {
                self.counts(&[count, blocklength]).addresses(&[stride]);
                MPI_COMBINER_HVECTOR
            }
            Constructor::Indexed { blocklengths, displacements } => {
                self.counts(&[blocklengths.len()]).counts(blocklengths).offsets(displacements);
                MPI_COMBINER_INDEXED
            }
            Constructor::Hindexed { blocklengths, displacements } => {
                self.counts(&[blocklengths.len()]).counts(blocklengths).addresses(displacements);
                MPI_COMBINER_HINDEXED
            }
            Constructor::IndexedBlock { blocklength, displacements } => {
                self.counts(&[displacements.len(), *blocklength]).offsets(displacements);
                MPI_COMBINER_INDEXED_BLOCK
            }
            Constructor::HindexedBlock { blocklength, displacements } => {
                self.counts(&[displacements.len(), *blocklength]).addresses(displacements);
                MPI_COMBINER_HINDEXED_BLOCK
            }
            Constructor::Struct { blocklengths, displacements } => {
                self.counts(&[blocklengths.len()]).counts(blocklengths).addresses(displacements);
                MPI_COMBINER_STRUCT
            }
            Constructor::Subarray { sizes, subsizes, starts, order } => {
                self.integers([sizes.len() as i32]).counts(sizes).counts(subsizes).counts(starts).order(*order);
                MPI_COMBINER_SUBARRAY
            }
            Constructor::Darray { size, rank, gsizes, distribs, psizes, order } => {
                let (distribs, dargs): (Vec<_>, Vec<_>) = distribs.iter().copied().map(distribution).unzip();
                self.integers([*size as i32, *rank as i32, gsizes.len() as i32]).counts(gsizes);
                self.integers(distribs).integers(dargs).integers(psizes.iter().map(|&len| len as i32)).order(*order);
                MPI_COMBINER_DARRAY
            }
            &Constructor::Resized { lb, extent } => {
                self.addresses(&[lb, extent]);
                MPI_COMBINER_RESIZED
            }
        }
    }

    fn integers(&mut self, values: impl IntoIterator<Item = i32>) -> &mut Self {
        self.integers.extend(values);
        self
    }

    fn order(&mut self, order: Order) {
        self.integers.push(if order == Order::C { MPI_ORDER_C } else { MPI_ORDER_FORTRAN });
    }

    /// Values that are `int` in the plain constructor, so that they fit one unless the type was made large.
    fn numbers(&mut self, values: impl Iterator<Item = i64>) -> &mut Self {
        if self.made_large {
            self.large_counts.extend(values);
        } else {
            self.integers.extend(values.map(|value| value as i32));
        }
        self
    }

    fn counts(&mut self, values: &[usize]) -> &mut Self {
        self.numbers(values.iter().map(|&value| value as i64))
    }

    fn offsets(&mut self, values: &[isize]) {
        self.numbers(values.iter().map(|&value| value as i64));
    }

    fn addresses(&mut self, values: &[isize]) {
        let list = if self.made_large { &mut self.large_counts } else { &mut self.addresses };
        list.extend(values.iter().map(|&value| value as i64));
    }

    /// The contents for a function that has no place for large counts.
    fn without_large_counts(datatype: Arg<DatatypeHandle>) -> Result<Self> {
        Some(Self::of(&Type::get(datatype)?.datatype))
            .filter(|contents| !contents.made_large)
            .ok_or_else(|| datatype.reject(MPI_ERR_TYPE, "was made with large counts; call this function's _c form"))
    }

    fn reply_envelope(&self, [integers, addresses, datatypes]: [OutCount; 3], combiner: Out<i32>) -> Result {
        integers.set_exact(self.integers.len() as i64)?;
        addresses.set_exact(self.addresses.len() as i64)?;
        datatypes.set_exact(self.datatypes.len() as i64)?;
        combiner.reply(self.combiner)
    }

    fn reply(
        self,
        datatype: Arg<DatatypeHandle>,
        integers: (Arg<i64>, ArrayMut<i32>),
        addresses: (Arg<i64>, ArrayMut<i64>),
        datatypes: (Arg<i64>, ArrayMut<DatatypeHandle>),
    ) -> Result {
        if self.combiner == MPI_COMBINER_NAMED {
            return Err(datatype.reject(MPI_ERR_TYPE, "is predefined, and has no contents"));
        }
        room(integers, self.integers.len())?.copy_from_slice(&self.integers);
        room(addresses, self.addresses.len())?.copy_from_slice(&self.addresses);
        for (place, input) in room(datatypes, self.datatypes.len())?.iter_mut().zip(self.datatypes) {
            *place = Type::handle_for(input)?;
        }
        Ok(())
    }
}

fn distribution(distribution: Distribution) -> (i32, i32) {
    let darg = |block: Option<usize>| block.map_or(MPI_DISTRIBUTE_DFLT_DARG, |block| block as i32);
    match distribution {
        Distribution::None => (MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_DFLT_DARG),
        Distribution::Block(block) => (MPI_DISTRIBUTE_BLOCK, darg(block)),
        Distribution::Cyclic(block) => (MPI_DISTRIBUTE_CYCLIC, darg(block)),
    }
}

fn room<T>((capacity, array): (Arg<i64>, ArrayMut<'_, T>), needed: usize) -> Result<&mut [T]> {
    if capacity.nonnegative(MPI_ERR_ARG)? < needed {
        return Err(capacity.reject(MPI_ERR_ARG, format_args!("is too small: the datatype has {needed}")));
    }
    array.slice(needed)
}

pub fn mpi_type_get_envelope(
    datatype: Arg<DatatypeHandle>,
    integers: OutCount,
    addresses: OutCount,
    datatypes: OutCount,
    combiner: Out<i32>,
) -> Result {
    Contents::without_large_counts(datatype)?.reply_envelope([integers, addresses, datatypes], combiner)
}

pub fn mpi_type_get_envelope_c(
    datatype: &Type,
    integers: OutCount,
    addresses: OutCount,
    large_counts: OutCount,
    datatypes: OutCount,
    combiner: Out<i32>,
) -> Result {
    let contents = Contents::of(&datatype.datatype);
    large_counts.set(contents.large_counts.len() as i64);
    contents.reply_envelope([integers, addresses, datatypes], combiner)
}

pub fn mpi_type_get_contents(
    datatype: Arg<DatatypeHandle>,
    max_integers: Arg<i64>,
    max_addresses: Arg<i64>,
    max_datatypes: Arg<i64>,
    integers: ArrayMut<i32>,
    addresses: ArrayMut<i64>,
    datatypes: ArrayMut<DatatypeHandle>,
) -> Result {
    let contents = Contents::without_large_counts(datatype)?;
    contents.reply(datatype, (max_integers, integers), (max_addresses, addresses), (max_datatypes, datatypes))
}

pub fn mpi_type_get_contents_c(
    datatype: Arg<DatatypeHandle>,
    max_integers: Arg<i64>,
    max_addresses: Arg<i64>,
    max_large_counts: Arg<i64>,
    max_datatypes: Arg<i64>,
    integers: ArrayMut<i32>,
    addresses: ArrayMut<i64>,
    large_counts: ArrayMut<i64>,
    datatypes: ArrayMut<DatatypeHandle>,
) -> Result {
    let contents = Contents::of(&Type::get(datatype)?.datatype);
    room((max_large_counts, large_counts), contents.large_counts.len())?.copy_from_slice(&contents.large_counts);
    contents.reply(datatype, (max_integers, integers), (max_addresses, addresses), (max_datatypes, datatypes))
}
