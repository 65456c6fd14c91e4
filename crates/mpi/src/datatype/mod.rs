//! Datatypes: their handles, the buffers that they describe, and what can be asked of one.

pub mod construct;
pub mod contents;
pub mod external32;
pub mod fortran;
pub mod pack;
pub mod predefined;
mod signature;

use std::sync::atomic::{AtomicBool, Ordering};

use striate_engine::{Buffer, device, watch};
use striate_layout::{Datatype, Layout};

use self::predefined::Predefined;
use crate::attribute::Attributes;
use crate::fortran::section;
use crate::name::Name;
use crate::prelude::*;

/// The object behind a datatype's handle.
pub struct Type {
    /// What it describes.
    pub datatype: Datatype,
    /// A datatype is ready as soon as it is built, so this only holds programs to the standard.
    committed: AtomicBool,
    name: Name,
    /// Its attributes.
    pub attributes: Attributes<DatatypeHandle>,
}

impl Object for Type {
    type Handle = DatatypeHandle;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<Type> = Table::new();
        &TABLE
    }

    fn predefine(handle: DatatypeHandle) -> Result<Option<Self>> {
        let Some((predefined, datatype)) = predefined::build(handle)? else { return Ok(None) };
        Ok(Some(Self { name: Name::new(predefined.name), ..Self::new(datatype, true) }))
    }
}

impl Type {
    #[inline]
    fn new(datatype: Datatype, committed: bool) -> Self {
        Self { datatype, committed: committed.into(), name: Name::default(), attributes: Attributes::default() }
    }

    /// A handle for the user: the datatype's own if it is predefined, and else a new one.
    pub fn handle_for(datatype: &Datatype) -> Result<DatatypeHandle> {
        match (datatype.code(), fortran::Request::of(datatype)) {
            (Some(code), _) => Ok(Predefined::of(code).handle),
            (_, Some(request)) => request.handle(),
            // Where the standard leaves open whether it is committed, this way works for every program.
            _ => Self::new(datatype.clone(), true).register(),
        }
    }

    /// Whether its handle is the library's, and cannot be freed.
    #[inline]
    pub fn is_predefined(&self) -> bool {
        self.datatype.code().is_some() || fortran::Request::of(&self.datatype).is_some()
    }

    /// The datatype that an argument names, if it may be used to move data.
    #[inline(always)]
    pub fn committed<'a>(arg: Arg<DatatypeHandle>) -> Result<&'a Datatype> {
        let found = Self::get(arg)?;
        if found.committed.load(Ordering::Relaxed) {
            Ok(&found.datatype)
        } else {
            Err(arg.reject(MPI_ERR_TYPE, "is not committed; call MPI_Type_commit first"))
        }
    }
}

/// The one predefined type that all of a datatype's data consists of, if there is such.
#[inline]
pub fn element(datatype: &Datatype) -> Option<&'static Predefined> {
    datatype.uniform().map(Predefined::of)
}

/// A count and a committed datatype, whose size in bytes fits an `isize`.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    /// How many there are.
    pub count: usize,
    /// The type of each.
    pub datatype: &'a Datatype,
}

impl Shape<'_> {
    /// Checks a count and a datatype.
    #[inline(always)]
    pub fn new(count: Arg<i64>, datatype: Arg<DatatypeHandle>) -> Result<Self> {
        let elements = count.nonnegative(MPI_ERR_COUNT)?;
        let found = Type::committed(datatype).or_else(move |error| excuse_null(error, elements, datatype))?;
        let shape = Self { count: elements, datatype: found };
        match count.value.checked_mul(shape.datatype.size() as i64) {
            Some(_) => Ok(shape),
            None => Err(count.reject(MPI_ERR_COUNT, "makes more than 2^63 bytes")),
        }
    }

    /// The size of the data in bytes.
    #[inline(always)]
    pub fn bytes(self) -> usize {
        self.count * self.datatype.size()
    }

    /// The origin of the user's memory of this shape. It may be `MPI_BOTTOM` if the datatype holds addresses.
    #[inline(always)]
    pub fn origin(self, buf: Arg<Address>) -> Result<*mut u8> {
        if is_special(buf.value) && self.bytes() > 0 {
            check_sentinel(buf, self.datatype)?;
        }
        Ok(buf.value.bytes())
    }

    /// The user's data of this shape, in the engine's terms. It may also be in a section of a Fortran array, or
    /// on a device.
    #[inline(always)]
    pub fn buffer(self, buf: Arg<Address>) -> Result<Buffer> {
        if watch::is_checking() || device::may_be_in_use() { self.examined_buffer(buf) } else { self.plain_buffer(buf) }
    }

    #[cold]
    #[inline(never)]
    fn examined_buffer(self, buf: Arg<Address>) -> Result<Buffer> {
        let buffer = crate::device::recognise(self.plain_buffer(buf)?, buf.name)?;
        if watch::is_checking() {
            watch::note_type(&buffer, signature::of(self.datatype));
        }
        Ok(buffer)
    }

    #[inline(always)]
    fn plain_buffer(self, buf: Arg<Address>) -> Result<Buffer> {
        if is_special(buf.value)
            && self.bytes() > 0
            && let Some((origin, layout)) = self.in_section(buf)?
        {
            // SAFETY: MPI's contract leaves the user's buffer to the operation until it completes.
            return Ok(unsafe { Buffer::laid_out(origin, layout) });
        }
        // SAFETY: as above.
        Ok(unsafe { Buffer::typed(buf.value.bytes(), self.count, self.datatype) }?)
    }

    #[cold]
    #[inline(never)]
    fn in_section(self, buf: Arg<Address>) -> Result<Option<(*mut u8, Layout)>> {
        let found = section::translate(buf, self)?;
        if found.is_none() {
            check_sentinel(buf, self.datatype)?;
        }
        Ok(found)
    }
}

/// MPICH needs no datatype for no elements, and programs rely on that.
#[cold]
fn excuse_null<'a>(error: Error, count: usize, datatype: Arg<DatatypeHandle>) -> Result<&'a Datatype> {
    if count == 0 && datatype.value == MPI_DATATYPE_NULL { predefined::datatype(MPI_BYTE) } else { Err(error) }
}

/// Checks the three arguments that describe a message's data, and gives that data in the engine's terms.
#[inline(always)]
pub fn buffer(buf: Arg<Address>, count: Arg<i64>, datatype: Arg<DatatypeHandle>) -> Result<Buffer> {
    Shape::new(count, datatype)?.buffer(buf)
}

/// Whether an address may be `MPI_BOTTOM`, `MPI_IN_PLACE` or one in a section. One comparison tells, in both ABIs.
#[inline(always)]
fn is_special(address: Address) -> bool {
    address.bytes().addr() as isize <= 1
}

#[cold]
#[inline(never)]
fn check_sentinel(buf: Arg<Address>, datatype: &Datatype) -> Result {
    /// Linux maps nothing below this.
    const LOWEST_ADDRESS: isize = 4096;
    if buf.value == MPI_IN_PLACE {
        Err(buf.reject(MPI_ERR_BUFFER, "is not allowed here"))
    } else if section::locate(buf.value).is_some() {
        Err(section::not_contiguous(buf.name))
    } else if buf.value == MPI_BOTTOM && datatype.true_lb() < LOWEST_ADDRESS {
        Err(buf.reject(MPI_ERR_BUFFER, "holds no data, and the datatype has no absolute addresses"))
    } else {
        Ok(())
    }
}

impl From<striate_layout::Error> for Error {
    #[cold]
    fn from(error: striate_layout::Error) -> Self {
        Self::new(MPI_ERR_ARG, error)
    }
}

#[inline(always)]
pub fn mpi_type_commit(datatype: Out<DatatypeHandle>) -> Result {
    Type::get(datatype.get())?.committed.store(true, Ordering::Relaxed);
    Ok(())
}

#[inline(always)]
pub fn mpi_type_free(datatype: Out<DatatypeHandle>) -> Result {
    let arg = datatype.get();
    let found = Type::get(arg)?;
    if found.is_predefined() {
        return Err(arg.reject(MPI_ERR_TYPE, "is predefined, and cannot be freed"));
    }
    found.attributes.clear(arg.value)?;
    Type::table().remove(arg.value);
    datatype.reply(MPI_DATATYPE_NULL)
}

pub fn mpi_type_dup(oldtype: Arg<DatatypeHandle>, newtype: Out<DatatypeHandle>) -> Result {
    let old = Type::get(oldtype)?;
    let datatype = old.datatype.derive(striate_layout::Constructor::Dup)?;
    let handle = Type::new(datatype, old.committed.load(Ordering::Relaxed)).register()?;
    let copied = old.attributes.copy_to(oldtype.value, &Type::get(oldtype.with(handle))?.attributes, handle);
    copied.inspect_err(|_| {
        Type::table().remove(handle);
        newtype.set(MPI_DATATYPE_NULL);
    })?;
    newtype.reply(handle)
}

pub use {mpi_get_address as mpi_address, mpi_type_size as mpi_type_size_x};
pub use {mpi_get_elements as mpi_get_elements_x, mpi_status_set_elements as mpi_status_set_elements_x};
pub use {mpi_type_get_extent as mpi_type_get_extent_x, mpi_type_get_true_extent as mpi_type_get_true_extent_x};

pub fn mpi_type_size(datatype: &Type, size: OutCount) -> Result {
    size.reply(datatype.datatype.size() as i64)
}

pub fn mpi_type_get_extent(datatype: &Type, lb: OutCount, extent: OutCount) -> Result {
    lb.set(datatype.datatype.lb() as i64);
    extent.reply(datatype.datatype.extent() as i64)
}

pub fn mpi_type_get_true_extent(datatype: &Type, true_lb: OutCount, true_extent: OutCount) -> Result {
    true_lb.set(datatype.datatype.true_lb() as i64);
    true_extent.reply(datatype.datatype.true_extent() as i64)
}

pub fn mpi_type_extent(datatype: &Type, extent: OutCount) -> Result {
    extent.reply(datatype.datatype.extent() as i64)
}

pub fn mpi_type_lb(datatype: &Type, displacement: OutCount) -> Result {
    displacement.reply(datatype.datatype.lb() as i64)
}

pub fn mpi_type_ub(datatype: &Type, displacement: OutCount) -> Result {
    displacement.reply(datatype.datatype.ub() as i64)
}

pub fn mpi_get_address(location: Address, address: Out<i64>) -> Result {
    address.reply(location.bytes().expose_provenance() as i64)
}

pub fn mpi_aint_add(base: i64, disp: i64) -> i64 {
    base.wrapping_add(disp)
}

pub fn mpi_aint_diff(addr1: i64, addr2: i64) -> i64 {
    addr1.wrapping_sub(addr2)
}

fn reply_count(found: Option<usize>, count: OutCount) -> Result {
    count.reply(found.map_or(MPI_UNDEFINED.into(), |found| found as i64))
}

pub fn mpi_get_count(status: &Status, datatype: &Type, count: OutCount) -> Result {
    let (bytes, size) = (status.bytes() as usize, datatype.datatype.size());
    reply_count(bytes.is_multiple_of(size).then(|| bytes / size.max(1)), count)
}

pub fn mpi_get_elements(status: &Status, datatype: &Type, count: OutCount) -> Result {
    reply_count(datatype.datatype.elements_in(status.bytes() as usize), count)
}

pub fn mpi_status_set_elements(status: &mut Status, datatype: &Type, count: Arg<i64>) -> Result {
    let bytes = datatype.datatype.bytes_in(count.nonnegative(MPI_ERR_COUNT)?).filter(|&bytes| bytes <= isize::MAX as _);
    let bytes = bytes.ok_or_else(|| count.reject(MPI_ERR_COUNT, "is more than a message of the datatype can hold"))?;
    *status = status.with_bytes(bytes as u64);
    Ok(())
}

pub fn mpi_type_set_name(datatype: &Type, type_name: Text) -> Result {
    datatype.name.set(type_name)
}

pub fn mpi_type_get_name(datatype: Arg<DatatypeHandle>, type_name: OutText, resultlen: Out<i32>) -> Result {
    match datatype.value {
        MPI_DATATYPE_NULL => Name::new(DatatypeHandle::NULL_NAME).reply(type_name, resultlen),
        _ => Type::get(datatype)?.name.reply(type_name, resultlen),
    }
}

pub fn mpi_type_set_attr(datatype: Arg<DatatypeHandle>, keyval: Arg<i32>, value: Address) -> Result {
    Type::get(datatype)?.attributes.set(datatype.value, keyval, value)
}

pub fn mpi_type_get_attr(datatype: &Type, keyval: Arg<i32>, value: Out<Address>, flag: Out<i32>) -> Result {
    datatype.attributes.get(keyval, value, flag)
}

pub fn mpi_type_delete_attr(datatype: Arg<DatatypeHandle>, keyval: Arg<i32>) -> Result {
    Type::get(datatype)?.attributes.delete(datatype.value, keyval)
}
