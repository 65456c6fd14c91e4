//! Packs the user's data into the user's bytes, and back.

use std::slice;

use striate_engine::{Buffer, device};
use striate_layout::Layout;

use super::{Shape, Type, external32};
use crate::comm::Comm;
use crate::device::recognise;
use crate::prelude::*;

/// Copies all of a shape at `origin` to `packed`, or from it.
///
/// # Safety
/// The shape's bytes at `origin` and as many at `packed` are readable, those of the target are writable, and the two
/// do not overlap.
#[inline(always)]
unsafe fn transfer<const PACK: bool>(shape: Shape, origin: *mut u8, packed: *mut u8) -> Result {
    let len = shape.bytes();
    if len == 0 {
        return Ok(());
    } else if device::may_be_in_use() {
        // SAFETY: the caller's promise.
        return unsafe { transfer_anywhere(shape, origin, packed, PACK) };
    }
    if let Some(offset) = shape.datatype.dense() {
        let data = origin.wrapping_offset(offset);
        let (from, to) = if PACK { (data, packed) } else { (packed, data) };
        // SAFETY: the shape's bytes are these `len`.
        unsafe { striate_layout::copy_bytes(from, to, len) };
        return Ok(());
    }
    // SAFETY: the layout is the shape's.
    unsafe {
        match shape.count {
            1 => by_layout::<PACK>(shape.datatype.layout(), origin, packed),
            _ => by_layout::<PACK>(&shape.datatype.layout_of(shape.count)?, origin, packed),
        }
    }
    Ok(())
}

/// [`transfer`], where either end may be on a device.
#[cold]
#[inline(never)]
unsafe fn transfer_anywhere(shape: Shape, origin: *mut u8, packed: *mut u8, packs: bool) -> Result {
    // SAFETY: that of `transfer`.
    let (data, packed) =
        unsafe { (Buffer::typed(origin, shape.count, shape.datatype)?, Buffer::bytes(packed, shape.bytes())) };
    let (data, packed) = (recognise(data, "the data")?, recognise(packed, "the packed data")?);
    if packs {
        data.copy_to(&packed)
    } else {
        packed.copy_to(&data)
    }
    Ok(())
}

/// Lets `access` use `len` of the user's packed bytes, through a copy if they are on a device.
///
/// # Safety
/// They are readable, and writable if it `writes` them.
unsafe fn on_host(first: *mut u8, len: usize, writes: bool, access: impl FnOnce(*mut u8)) -> Result {
    // SAFETY: the caller's promise.
    let packed = recognise(unsafe { Buffer::bytes(first, len) }, "the packed data")?;
    let mut copy = if packed.region().is_some() { packed.to_vec()? } else { Vec::new() };
    access(packed.contiguous().unwrap_or(copy.as_mut_ptr()));
    if writes {
        // SAFETY: the vector outlives the buffer.
        unsafe { Buffer::bytes(copy.as_ptr(), copy.len()) }.copy_to(&packed);
    }
    Ok(())
}

#[inline(always)]
unsafe fn by_layout<const PACK: bool>(layout: &Layout, origin: *mut u8, packed: *mut u8) {
    // SAFETY: that of `transfer`.
    unsafe {
        if PACK {
            layout.pack(origin, 0, packed, layout.size())
        } else {
            layout.unpack(origin, 0, packed, layout.size())
        }
    }
}

/// The user's packed bytes, and the position in them.
struct Stream {
    start: Arg<Address>,
    size: Arg<i64>,
    position: OutCount,
}

impl Stream {
    /// The next `len` bytes, if there are so many, and the position after them.
    #[inline(always)]
    fn next(&self, len: usize) -> Result<(*mut u8, i64)> {
        let (size, position) = (self.size.nonnegative(MPI_ERR_COUNT)?, self.position.get().nonnegative(MPI_ERR_ARG)?);
        if position + len > size {
            return Err(too_short(self.size, position, len));
        } else if len > 0 && self.start.value == MPI_BOTTOM {
            return Err(self.start.reject(MPI_ERR_ARG, "has no room for packed data"));
        }
        Ok((self.start.value.bytes().wrapping_add(position), (position + len) as i64))
    }

    /// Lets `access` use the next `len` bytes, and then moves past them.
    fn advance(self, len: usize, access: impl FnOnce(*mut u8) -> Result) -> Result {
        let (packed, after) = self.next(len)?;
        access(packed).and_then(|()| self.position.reply(after))
    }

    /// Copies a shape of the user's to the next bytes, or from them, and moves past them.
    #[inline(always)]
    fn transfer<const PACK: bool>(self, shape: Shape, buf: Arg<Address>) -> Result {
        let (origin, (packed, after)) = (shape.origin(buf)?, self.next(shape.bytes())?);
        // SAFETY: the user vouches for both buffers, and `next` keeps within the packed one.
        unsafe { transfer::<PACK>(shape, origin, packed) }?;
        self.position.reply(after)
    }
}

#[cold]
fn too_short(size: Arg<i64>, position: usize, len: usize) -> Error {
    size.reject(MPI_ERR_TRUNCATE, format_args!("is too small for {len} bytes at position {position}"))
}

#[inline(always)]
pub fn mpi_pack(
    inbuf: Arg<Address>,
    incount: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    start: Arg<Address>,
    size: Arg<i64>,
    position: OutCount,
    _comm: &Comm,
) -> Result {
    Stream { start, size, position }.transfer::<true>(Shape::new(incount, datatype)?, inbuf)
}

#[inline(always)]
pub fn mpi_unpack(
    start: Arg<Address>,
    size: Arg<i64>,
    position: OutCount,
    outbuf: Arg<Address>,
    outcount: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    _comm: &Comm,
) -> Result {
    Stream { start, size, position }.transfer::<false>(Shape::new(outcount, datatype)?, outbuf)
}

fn reply_size(count: Arg<i64>, each: usize, size: OutCount) -> Result {
    count.nonnegative(MPI_ERR_COUNT)?;
    let bytes = count.value.checked_mul(each as i64);
    size.reply(bytes.unwrap_or(MPI_UNDEFINED.into()))
}

pub fn mpi_pack_size(incount: Arg<i64>, datatype: &Type, _comm: &Comm, size: OutCount) -> Result {
    reply_size(incount, datatype.datatype.size(), size)
}

fn check_representation(datarep: Text) -> Result {
    match datarep.bytes() {
        b"external32" => Ok(()),
        _ => Err(datarep.reject(MPI_ERR_UNSUPPORTED_DATAREP, "is not \"external32\"")),
    }
}

pub fn mpi_pack_external_size(datarep: Text, incount: Arg<i64>, datatype: &Type, size: OutCount) -> Result {
    check_representation(datarep)?;
    reply_size(incount, external32::size(&datatype.datatype), size)
}

pub fn mpi_pack_external(
    datarep: Text,
    inbuf: Arg<Address>,
    incount: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
    start: Arg<Address>,
    size: Arg<i64>,
    position: OutCount,
) -> Result {
    check_representation(datarep)?;
    let shape = Shape::new(incount, datatype)?;
    let (origin, len) = (shape.origin(inbuf)?, shape.count * external32::size(shape.datatype));
    Stream { start, size, position }.advance(len, |packed| {
        if len > 0 {
            let mut native = vec![0; shape.bytes()];
            // SAFETY: the user vouches for the data, and `native` is as large.
            unsafe { transfer::<true>(shape, origin, native.as_mut_ptr()) }?;
            // SAFETY: the user vouches for the packed bytes, and `advance` keeps within them.
            unsafe {
                on_host(packed, len, true, |to| {
                    external32::encode(shape, 0, &native, slice::from_raw_parts_mut(to, len))
                })
            }?;
        }
        Ok(())
    })
}

pub fn mpi_unpack_external(
    datarep: Text,
    start: Arg<Address>,
    size: Arg<i64>,
    position: OutCount,
    outbuf: Arg<Address>,
    outcount: Arg<i64>,
    datatype: Arg<DatatypeHandle>,
) -> Result {
    check_representation(datarep)?;
    let shape = Shape::new(outcount, datatype)?;
    let (origin, len) = (shape.origin(outbuf)?, shape.count * external32::size(shape.datatype));
    Stream { start, size, position }.advance(len, |packed| {
        let mut native = vec![0; shape.bytes()];
        if len > 0 {
            // SAFETY: the user vouches for the packed bytes, and `advance` keeps within them.
            unsafe {
                on_host(packed, len, false, |from| {
                    external32::decode(shape, 0, slice::from_raw_parts(from, len), &mut native)
                })
            }?;
        }
        // SAFETY: the user vouches for the data, and `native` is as large.
        unsafe { transfer::<false>(shape, origin, native.as_mut_ptr()) }
    })
}
