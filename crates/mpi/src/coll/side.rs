//! Checks the buffer, counts, displacements and datatypes on one side of a collective.

use std::{ptr, slice};

use smallvec::SmallVec;
use striate_engine::Buffer;
use striate_engine::coll::Blocks;
use striate_layout::Datatype;

use crate::datatype::{Shape, Type};
use crate::prelude::*;

/// One block as the user named it: its origin and its shape.
type Block<'a> = (*mut u8, Shape<'a>);

/// What a rank sends, or what it receives. `None` stands for arguments that are not significant on this rank.
pub trait Side {
    /// The buffers, and the sizes of the blocks in them.
    fn parts(&self) -> (&[Buffer], Blocks<'_>);

    /// The block with this index, if there is one.
    fn block(&self, index: u32) -> Option<Block<'_>>;

    /// Checks the block that a rank sends itself: block `from` of this side, and block `to` of `recv`.
    #[inline(always)]
    fn check_own(&self, from: u32, recv: &impl Side, to: u32) -> Result {
        let (Some((source, sent)), Some((target, room))) = (self.block(from), recv.block(to)) else { return Ok(()) };
        if sent.bytes() > room.bytes() {
            return Err(too_long(sent.bytes(), room.bytes()));
        }
        if source == target && sent.bytes() > 0 && ptr::eq(sent.datatype, room.datatype) {
            return Err(Error::new(MPI_ERR_BUFFER, "sendbuf and recvbuf name the same data; use MPI_IN_PLACE"));
        }
        Ok(())
    }
}

#[cold]
fn too_long(sent: usize, room: usize) -> Error {
    Error::new(MPI_ERR_TRUNCATE, format_args!("this rank sends itself {sent} bytes, and has room for {room}"))
}

/// A side that the operation does not have.
pub const UNUSED: &Option<Even> = &None;

impl<S: Side> Side for Option<S> {
    #[inline(always)]
    fn parts(&self) -> (&[Buffer], Blocks<'_>) {
        self.as_ref().map_or((&[], Blocks::Same(0)), S::parts)
    }

    #[inline(always)]
    fn block(&self, index: u32) -> Option<Block<'_>> {
        self.as_ref()?.block(index)
    }
}

/// Equal blocks, one after another.
pub struct Even<'a> {
    all: Buffer,
    first: Block<'a>,
}

impl<'a> Even<'a> {
    /// One block of a shape that has been checked.
    #[inline(always)]
    pub fn one(buf: Arg<Address>, shape: Shape<'a>) -> Result<Self> {
        Ok(Self { all: shape.buffer(buf)?, first: (buf.value.bytes(), shape) })
    }

    /// `blocks` blocks of `count` elements.
    #[inline(always)]
    pub fn new(buf: Arg<Address>, count: Arg<i64>, datatype: Arg<DatatypeHandle>, blocks: usize) -> Result<Self> {
        let each = Shape::new(count, datatype)?;
        if count.value.max(each.bytes() as i64).checked_mul(blocks as i64).is_none() {
            return Err(count.reject(MPI_ERR_COUNT, "makes more than 2^63 bytes over all ranks"));
        }
        let all = Shape { count: each.count * blocks, ..each };
        Ok(Self { all: all.buffer(buf)?, first: (buf.value.bytes(), each) })
    }
}

impl Side for Even<'_> {
    #[inline(always)]
    fn parts(&self) -> (&[Buffer], Blocks<'_>) {
        (slice::from_ref(&self.all), Blocks::Same(self.first.1.bytes()))
    }

    #[inline(always)]
    fn block(&self, index: u32) -> Option<Block<'_>> {
        let (origin, shape) = self.first;
        let elements = (index as usize).wrapping_mul(shape.count) as isize;
        Some((origin.wrapping_offset(elements.wrapping_mul(shape.datatype.extent())), shape))
    }
}

/// Blocks that each have a size and a place of their own.
#[derive(Default)]
pub struct Uneven<'a> {
    blocks: SmallVec<[Block<'a>; 8]>,
    buffers: SmallVec<[Buffer; 8]>,
    sizes: SmallVec<[usize; 8]>,
}

impl<'a> Uneven<'a> {
    /// The blocks of a `v` form, whose displacements count extents.
    pub fn varied(
        buf: Arg<Address>,
        counts: Counts,
        displs: Counts,
        datatype: Arg<DatatypeHandle>,
        blocks: usize,
    ) -> Result<Self> {
        let datatype = Type::committed(datatype)?;
        Self::new(buf, counts, displs, blocks, datatype.extent(), |_, _| Ok(datatype))
    }

    /// The blocks of a `w` form, whose displacements count bytes.
    pub fn typed(
        buf: Arg<Address>,
        counts: Counts,
        displs: Counts,
        types: Array<DatatypeHandle>,
        blocks: usize,
    ) -> Result<Self> {
        let handles = types.slice(blocks)?;
        // Programs leave any value as the type of an empty block.
        let handle = |index: usize, count| if count == 0 { MPI_BYTE } else { handles[index] };
        Self::new(buf, counts, displs, blocks, 1, |index, count| Type::committed(types.named(handle(index, count))))
    }

    fn new(
        buf: Arg<Address>,
        counts: Counts,
        displs: Counts,
        blocks: usize,
        scale: isize,
        datatype: impl Fn(usize, i64) -> Result<&'a Datatype>,
    ) -> Result<Self> {
        let (mut side, mut total) = (Self::default(), 0i64);
        for index in 0..blocks {
            let (count, place) = (count_at(counts, index)?, entry(displs, index)?);
            let shape = Shape { count: count as usize, datatype: datatype(index, count)? };
            let sum = count.checked_mul(shape.datatype.size() as i64).and_then(|bytes| bytes.checked_add(total));
            total = sum.ok_or_else(|| counts.reject(index, count, MPI_ERR_COUNT, "makes more than 2^63 bytes"))?;
            if count > 0 && (place as isize).checked_mul(scale).is_none() {
                return Err(displs.reject(index, place, MPI_ERR_ARG, "is more than 2^63 bytes away"));
            }
            // From `MPI_BOTTOM`, the displacement may be the address.
            let start = Address::of(buf.value.bytes().wrapping_offset((place as isize).wrapping_mul(scale)));
            let origin = if buf.value == MPI_IN_PLACE { buf } else { buf.with(start) };
            side.blocks.push((origin.value.bytes(), shape));
            side.buffers.push(shape.buffer(origin)?);
            side.sizes.push(shape.bytes());
        }
        Ok(side)
    }
}

impl Side for Uneven<'_> {
    fn parts(&self) -> (&[Buffer], Blocks<'_>) {
        (&self.buffers, Blocks::Each(&self.sizes))
    }

    fn block(&self, index: u32) -> Option<Block<'_>> {
        self.blocks.get(index as usize).copied()
    }
}

/// One element of an array, which the standard makes longer than `index`.
fn entry(array: Counts, index: usize) -> Result<i64> {
    Ok(match array {
        Counts::Int(array) => array.slice(index + 1)?[index].into(),
        Counts::Large(array) => array.slice(index + 1)?[index],
    })
}

/// One of an array of counts, unless it is negative.
pub fn count_at(counts: Counts, index: usize) -> Result<i64> {
    match entry(counts, index)? {
        count @ 0.. => Ok(count),
        count => Err(counts.reject(index, count, MPI_ERR_COUNT, "is negative")),
    }
}
