//! The constructors of derived datatypes.

use striate_layout::{Constructor, Datatype, Distribution, Order};

use super::Type;
use super::contents::MADE_LARGE;
use crate::prelude::*;

type NewType = Out<DatatypeHandle>;

#[inline(always)]
fn finish(form: Form, datatype: Datatype, newtype: NewType) -> Result {
    let datatype = if form == Form::Large { datatype.labelled(MADE_LARGE) } else { datatype };
    newtype.reply(Type::new(datatype, false).register()?)
}

fn derive(form: Form, constructor: Constructor, oldtype: &Type, newtype: NewType) -> Result {
    finish(form, oldtype.datatype.derive(constructor)?, newtype)
}

fn offsets(array: Counts, len: usize) -> Result<Vec<isize>> {
    array.map(len, |value| value as isize)
}

fn lengths(array: Counts, len: usize) -> Result<Vec<usize>> {
    let lengths = array.map(len, |value| value as usize)?;
    match lengths.iter().position(|&length| (length as i64) < 0) {
        Some(index) => Err(array.reject(index, lengths[index] as i64, MPI_ERR_ARG, "is negative")),
        None => Ok(lengths),
    }
}

fn blocks(count: Arg<i64>, blocklengths: Counts, displacements: Counts) -> Result<(Vec<usize>, Vec<isize>)> {
    let count = count.nonnegative(MPI_ERR_COUNT)?;
    Ok((lengths(blocklengths, count)?, offsets(displacements, count)?))
}

fn order_of(order: Arg<i32>) -> Result<Order> {
    match order.value {
        MPI_ORDER_C => Ok(Order::C),
        MPI_ORDER_FORTRAN => Ok(Order::Fortran),
        _ => Err(order.reject(MPI_ERR_ARG, "is neither MPI_ORDER_C nor MPI_ORDER_FORTRAN")),
    }
}

pub fn mpi_type_contiguous(form: Form, count: Arg<i64>, oldtype: &Type, newtype: NewType) -> Result {
    derive(form, Constructor::Contiguous { count: count.nonnegative(MPI_ERR_COUNT)? }, oldtype, newtype)
}

pub fn mpi_type_vector(
    form: Form,
    count: Arg<i64>,
    blocklength: Arg<i64>,
    stride: i64,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let (count, blocklength) = (count.nonnegative(MPI_ERR_COUNT)?, blocklength.nonnegative(MPI_ERR_ARG)?);
    derive(form, Constructor::Vector { count, blocklength, stride: stride as isize }, oldtype, newtype)
}

pub fn mpi_type_create_hvector(
    form: Form,
    count: Arg<i64>,
    blocklength: Arg<i64>,
    stride: i64,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let (count, blocklength) = (count.nonnegative(MPI_ERR_COUNT)?, blocklength.nonnegative(MPI_ERR_ARG)?);
    derive(form, Constructor::Hvector { count, blocklength, stride: stride as isize }, oldtype, newtype)
}

pub fn mpi_type_indexed(
    form: Form,
    count: Arg<i64>,
    blocklengths: Counts,
    displacements: Counts,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let (blocklengths, displacements) = blocks(count, blocklengths, displacements)?;
    derive(form, Constructor::Indexed { blocklengths, displacements }, oldtype, newtype)
}

pub fn mpi_type_create_hindexed(
    form: Form,
    count: Arg<i64>,
    blocklengths: Counts,
    displacements: Counts,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let (blocklengths, displacements) = blocks(count, blocklengths, displacements)?;
    derive(form, Constructor::Hindexed { blocklengths, displacements }, oldtype, newtype)
}

pub fn mpi_type_create_indexed_block(
    form: Form,
    count: Arg<i64>,
    blocklength: Arg<i64>,
    displacements: Counts,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let displacements = offsets(displacements, count.nonnegative(MPI_ERR_COUNT)?)?;
    let blocklength = blocklength.nonnegative(MPI_ERR_ARG)?;
    derive(form, Constructor::IndexedBlock { blocklength, displacements }, oldtype, newtype)
}

pub fn mpi_type_create_hindexed_block(
    form: Form,
    count: Arg<i64>,
    blocklength: Arg<i64>,
    displacements: Counts,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let displacements = offsets(displacements, count.nonnegative(MPI_ERR_COUNT)?)?;
    let blocklength = blocklength.nonnegative(MPI_ERR_ARG)?;
    derive(form, Constructor::HindexedBlock { blocklength, displacements }, oldtype, newtype)
}

pub fn mpi_type_create_struct(
    form: Form,
    count: Arg<i64>,
    blocklengths: Counts,
    displacements: Counts,
    types: Array<DatatypeHandle>,
    newtype: NewType,
) -> Result {
    let (blocklengths, displacements) = blocks(count, blocklengths, displacements)?;
    let member = |(index, &handle)| match Type::get(types.named(handle)) {
        Ok(found) => Ok(found.datatype.clone()),
        Err(_) => Err(types.reject(index, handle, MPI_ERR_TYPE, "is not a valid datatype")),
    };
    let members: Vec<_> = types.slice(blocklengths.len())?.iter().enumerate().map(member).collect::<Result<_>>()?;
    finish(form, Datatype::new(Constructor::Struct { blocklengths, displacements }, members)?, newtype)
}

pub fn mpi_type_create_resized(form: Form, oldtype: &Type, lb: i64, extent: i64, newtype: NewType) -> Result {
    derive(form, Constructor::Resized { lb: lb as isize, extent: extent as isize }, oldtype, newtype)
}

pub fn mpi_type_create_subarray(
    form: Form,
    ndims: Arg<i32>,
    array_of_sizes: Counts,
    array_of_subsizes: Counts,
    array_of_starts: Counts,
    order: Arg<i32>,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let ndims = ndims.nonnegative(MPI_ERR_DIMS)?;
    let (sizes, subsizes) = (lengths(array_of_sizes, ndims)?, lengths(array_of_subsizes, ndims)?);
    let starts = lengths(array_of_starts, ndims)?;
    for (axis, ((&size, &subsize), &start)) in sizes.iter().zip(&subsizes).zip(&starts).enumerate() {
        if subsize > size {
            return Err(array_of_subsizes.reject(axis, subsize as i64, MPI_ERR_ARG, format_args!("exceeds {size}")));
        } else if start > size - subsize {
            let why = format_args!("leaves no room for {subsize} elements of {size}");
            return Err(array_of_starts.reject(axis, start as i64, MPI_ERR_ARG, why));
        }
    }
    derive(form, Constructor::Subarray { sizes, subsizes, starts, order: order_of(order)? }, oldtype, newtype)
}

pub fn mpi_type_create_darray(
    form: Form,
    size: Arg<i32>,
    rank: Arg<i32>,
    ndims: Arg<i32>,
    gsizes: Counts,
    distribs: Array<i32>,
    dargs: Array<i32>,
    psizes: Counts,
    order: Arg<i32>,
    oldtype: &Type,
    newtype: NewType,
) -> Result {
    let (size, ndims) = (size.nonnegative(MPI_ERR_ARG)?, ndims.nonnegative(MPI_ERR_DIMS)?);
    let distribution = |(axis, (&distrib, &darg))| {
        let block = || match darg {
            MPI_DISTRIBUTE_DFLT_DARG => Ok(None),
            1.. => Ok(Some(darg as usize)),
            _ => Err(dargs.reject(axis, darg, MPI_ERR_ARG, "is neither positive nor MPI_DISTRIBUTE_DFLT_DARG")),
        };
        match distrib {
            MPI_DISTRIBUTE_NONE => Ok(Distribution::None),
            MPI_DISTRIBUTE_BLOCK => block().map(Distribution::Block),
            MPI_DISTRIBUTE_CYCLIC => block().map(Distribution::Cyclic),
            _ => Err(distribs.reject(axis, distrib, MPI_ERR_ARG, "is not a distribution")),
        }
    };
    let dealt = distribs.slice(ndims)?.iter().zip(dargs.slice(ndims)?).enumerate().map(distribution);
    let darray = Constructor::Darray {
        size,
        rank: rank.below(size as u32, MPI_ERR_RANK)? as usize,
        gsizes: lengths(gsizes, ndims)?,
        distribs: dealt.collect::<Result<_>>()?,
        psizes: lengths(psizes, ndims)?,
        order: order_of(order)?,
    };
    derive(form, darray, oldtype, newtype)
}

pub fn mpi_type_hvector(count: Arg<i64>, blocklength: Arg<i64>, stride: i64, old: &Type, new: NewType) -> Result {
    mpi_type_create_hvector(Form::Int, count, blocklength, stride, old, new)
}

pub fn mpi_type_hindexed(count: Arg<i64>, lengths: Counts, displacements: Counts, old: &Type, new: NewType) -> Result {
    mpi_type_create_hindexed(Form::Int, count, lengths, displacements, old, new)
}

pub fn mpi_type_struct(
    count: Arg<i64>,
    blocklengths: Counts,
    displacements: Counts,
    types: Array<DatatypeHandle>,
    newtype: NewType,
) -> Result {
    mpi_type_create_struct(Form::Int, count, blocklengths, displacements, types, newtype)
}
