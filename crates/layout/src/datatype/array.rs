//! The constructors for parts of arrays: a box, and one process's share of a distributed array.

use super::Datatype;
use super::bounds::{Bounds, Source};
use super::construct::same_length;
use crate::layout::Nest;
use crate::sequence::Sequence;
use crate::{Error, Result, narrow};

/// Which dimension of an array is contiguous.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last.
    C,
    /// The first.
    Fortran,
}

/// How one dimension of an array is dealt out. A block length of `None` is the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// Not at all.
    None,
    /// One block to each process; by default as even as equal blocks can be.
    Block(Option<usize>),
    /// Blocks in turn; by default of one element.
    Cyclic(Option<usize>),
}

/// Applies `select(dimension, elements, stride)` from the contiguous dimension outwards.
fn by_dimension(
    old: &Datatype,
    sizes: &[usize],
    order: Order,
    select: impl Fn(usize, Nest, isize) -> Result<Nest>,
) -> Result<(Nest, Bounds)> {
    let (mut nest, mut stride) = (old.nest(), old.extent());
    for step in 0..sizes.len() {
        let dimension = if order == Order::C { sizes.len() - 1 - step } else { step };
        let whole = times(sizes[dimension], stride)?;
        nest = select(dimension, nest, stride)?;
        stride = whole;
    }
    Ok((nest, Bounds::new(Source::Marker, 0, stride)))
}

fn times(count: usize, stride: isize) -> Result<isize> {
    narrow(count as i128 * stride as i128)
}

pub(super) fn subarray(
    old: &Datatype,
    sizes: &[usize],
    subsizes: &[usize],
    starts: &[usize],
    order: Order,
) -> Result<(Nest, Bounds)> {
    same_length("subsizes", subsizes.len(), sizes.len())?;
    same_length("starts", starts.len(), sizes.len())?;
    by_dimension(old, sizes, order, |dimension, nest, stride| {
        let (size, subsize, start) = (sizes[dimension], subsizes[dimension], starts[dimension]);
        if subsize > size || start > size - subsize {
            let cause = format!("in dimension {dimension}, start {start} and subsize {subsize} go past size {size}");
            return Err(Error::Argument(cause));
        }
        nest.repeated(subsize, stride)?.shifted(times(start, stride)?)
    })
}

pub(super) fn darray(
    old: &Datatype,
    (rank, size): (usize, usize),
    gsizes: &[usize],
    distribs: &[Distribution],
    psizes: &[usize],
    order: Order,
) -> Result<(Nest, Bounds)> {
    same_length("distributions", distribs.len(), gsizes.len())?;
    same_length("process counts", psizes.len(), gsizes.len())?;
    if psizes.iter().try_fold(1usize, |all, &count| all.checked_mul(count)) != Some(size) || rank >= size {
        return Err(Error::Argument(format!("the process grid {psizes:?} does not hold rank {rank} of {size}")));
    }
    by_dimension(old, gsizes, order, |dimension, nest, stride| {
        let (len, processes) = (gsizes[dimension], psizes[dimension]);
        // The process grid is row-major whatever the order of the array.
        let place = rank / psizes[dimension + 1..].iter().product::<usize>() % processes;
        let block = match distribs[dimension] {
            Distribution::None if processes == 1 => len.max(1),
            Distribution::Block(None) => len.div_ceil(processes).max(1),
            Distribution::Block(Some(block)) if block > 0 && block.saturating_mul(processes) >= len => block,
            Distribution::Cyclic(block) if block != Some(0) => block.unwrap_or(1),
            other => {
                let cause =
                    format!("in dimension {dimension}, {other:?} cannot deal {len} elements to {processes} processes");
                return Err(Error::Argument(cause));
            }
        };
        let (first, period) = (place.saturating_mul(block).min(len), block.saturating_mul(processes));
        let whole = (len - first).checked_sub(block).map_or(0, |after| after / period + 1);
        let rest = first.saturating_add(whole.saturating_mul(period)).min(len);
        let cycle = if whole > 1 { times(period, stride)? } else { 0 };
        let blocks =
            nest.clone().repeated(block.min(len), stride)?.repeated(whole, cycle)?.shifted(times(first, stride)?)?;
        if rest == len {
            return Ok(blocks);
        }
        let mut sequence = Sequence::default();
        sequence.push(0, &blocks.finish()?)?;
        sequence.push(times(rest, stride)?, &nest.repeated(len - rest, stride)?.finish()?)?;
        sequence.finish()
    })
}
