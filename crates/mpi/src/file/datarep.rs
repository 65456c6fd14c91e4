//! Data representations: the standard's three, and those that the program registers.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use striate_engine::{self as engine, Buffer, ErrorKind, FileFault};
use striate_io::{Conversion, Data, Direction, stored_type};
use striate_layout::Datatype;

use crate::datatype::predefined::Predefined;
use crate::datatype::{self, Shape, Type, external32};
use crate::prelude::*;

/// How data is stored in a file.
#[derive(Clone)]
pub enum Datarep {
    /// As in memory.
    Native,
    /// The same, under another name.
    Internal,
    /// Big-endian, in the standard's widths.
    External32,
    /// As the program's functions say.
    User(Arc<Registered>),
}

/// A representation of the program's.
pub struct Registered {
    name: Vec<u8>,
    read: Option<Converter>,
    write: Option<Converter>,
    extent: DatarepExtentFunction,
    state: Address,
}

#[derive(Clone, Copy)]
enum Converter {
    Int(DatarepConversionFunction),
    Large(DatarepConversionFunctionC),
}

static REGISTERED: Mutex<Vec<Arc<Registered>>> = Mutex::new(Vec::new());

/// A handle for the program's functions, which outlives the program's own if that is freed during a nonblocking call.
struct Lent(DatatypeHandle);

impl Drop for Lent {
    fn drop(&mut self) {
        if Type::table().get(self.0).is_some_and(|lent| !lent.is_predefined()) {
            Type::table().remove(self.0);
        }
    }
}

#[cold]
fn failed(message: std::fmt::Arguments) -> engine::Error {
    engine::Error::new(ErrorKind::File(FileFault::Conversion), message)
}

impl Datarep {
    fn find(name: &[u8], registered: &[Arc<Registered>]) -> Option<Self> {
        let standard = [Self::Native, Self::Internal, Self::External32];
        let users = || registered.iter().find(|each| each.name == name).cloned().map(Self::User);
        // MPICH takes these in capitals too, as Fortran programs often write them.
        standard.into_iter().find(|each| each.name().eq_ignore_ascii_case(name)).or_else(users)
    }

    /// The representation that an argument names.
    pub fn named(name: Text) -> Result<Self> {
        let why = "is not \"native\", \"internal\" or \"external32\", and has not been registered";
        Self::find(name.bytes(), &hold(&REGISTERED)).ok_or_else(|| name.reject(MPI_ERR_UNSUPPORTED_DATAREP, why))
    }

    /// Its name.
    pub fn name(&self) -> &[u8] {
        match self {
            Self::Native => b"native",
            Self::Internal => b"internal",
            Self::External32 => b"external32",
            Self::User(user) => &user.name,
        }
    }

    /// What a datatype describes in the file.
    pub fn stored(&self, datatype: &Datatype) -> engine::Result<Datatype> {
        match self {
            Self::Native | Self::Internal => Ok(datatype.clone()),
            Self::External32 => stored_type(datatype, |basic| Ok(external32::size(basic))),
            Self::User(user) => stored_type(datatype, |basic| user.size_of(basic)),
        }
    }

    /// Checks the three arguments that describe an access's data, and gives that data with any conversion it needs.
    #[inline]
    pub fn data(
        &self,
        direction: Direction,
        buf: Arg<Address>,
        count: Arg<i64>,
        datatype: Arg<DatatypeHandle>,
    ) -> Result<Data> {
        let memory = datatype::buffer(buf, count, datatype)?;
        let user = match self {
            Self::Native | Self::Internal => return Ok(Data::Plain(memory)),
            Self::External32 => None,
            Self::User(user) => match if direction == Direction::Read { user.read } else { user.write } {
                None => return Ok(Data::Plain(memory)),
                Some(converter) => Some((converter, user.state)),
            },
        };
        let shape @ Shape { count, datatype } = Shape::new(count, datatype)?;
        let (native, stored) = (datatype.clone(), self.stored(datatype)?);
        let conversion = if let Some((converter, state)) = user {
            let (origin, lent) = (Address::of(shape.origin(buf)?), Lent(Type::handle_for(datatype)?));
            Conversion::new(count, native, stored, move |elements, bytes| {
                converter.call(origin, &lent, elements, bytes, state)
            })
        } else {
            let datatype = datatype.clone();
            Conversion::new(count, native, stored, move |elements, bytes| {
                convert_external32(direction, Shape { count, datatype: &datatype }, &memory, elements, bytes)
            })
        };
        Ok(Data::Converted(Box::new(conversion?)))
    }
}

fn convert_external32(
    direction: Direction,
    shape: Shape,
    memory: &Buffer,
    elements: Range<usize>,
    external: &mut [u8],
) -> engine::Result {
    let position = |elements| shape.datatype.bytes_in(elements).expect("the elements are the shape's");
    let memory = memory.part(position(elements.start), position(elements.end) - position(elements.start));
    if direction == Direction::Write {
        external32::encode(shape, elements.start, &memory.to_vec()?, external);
    } else {
        let mut native = vec![0; memory.len()];
        external32::decode(shape, elements.start, external, &mut native);
        // SAFETY: the vector is left alone until the copy has ended.
        unsafe { Buffer::bytes(native.as_ptr(), native.len()) }.copy_to(&memory);
    }
    Ok(())
}

impl Registered {
    fn size_of(&self, basic: &Datatype) -> engine::Result<usize> {
        let (predefined, mut extent) = (Predefined::of(basic.code().expect("a basic type is named")), 0);
        // SAFETY: the program registered the function with this signature and this state.
        match unsafe { (self.extent)(predefined.handle, &mut extent, self.state) } {
            code if code != MPI_SUCCESS.0 => Err(failed(format_args!("the extent function returned {code}"))),
            _ if extent <= 0 => Err(failed(format_args!("the extent function gave {extent} for {}", predefined.name))),
            _ => Ok(extent as usize),
        }
    }
}

impl Converter {
    fn call(
        self,
        buf: Address,
        datatype: &Lent,
        elements: Range<usize>,
        bytes: &mut [u8],
        state: Address,
    ) -> engine::Result {
        let (stored, position) = (Address::of(bytes.as_mut_ptr()), elements.start as i64);
        // SAFETY: the program registered the function with this signature and this state, and `bytes` has the size that
        // its extents give the elements. A conversion has a few mebibytes, so their number fits an `int`.
        let code = unsafe {
            match self {
                Self::Int(function) => function(buf, datatype.0, elements.len() as i32, stored, position, state),
                Self::Large(function) => function(buf, datatype.0, elements.len() as i64, stored, position, state),
            }
        };
        if code == MPI_SUCCESS.0 {
            Ok(())
        } else {
            Err(failed(format_args!("the conversion function returned {code}")))
        }
    }
}

fn register(
    datarep: Text,
    [read, write]: [Option<Converter>; 2],
    extent: Arg<Option<DatarepExtentFunction>>,
    state: Address,
) -> Result {
    let (name, mut registered) = (datarep.bytes(), hold(&REGISTERED));
    if !(1..MPI_MAX_DATAREP_STRING as usize).contains(&name.len()) {
        return Err(datarep.reject(MPI_ERR_ARG, "is empty, or does not fit MPI_MAX_DATAREP_STRING"));
    } else if Datarep::find(name, &registered).is_some() {
        return Err(datarep.reject(MPI_ERR_DUP_DATAREP, "is defined already"));
    }
    registered.push(Arc::new(Registered { name: name.into(), read, write, extent: extent.required()?, state }));
    Ok(())
}

pub fn mpi_register_datarep(
    datarep: Text,
    read: Arg<Option<DatarepConversionFunction>>,
    write: Arg<Option<DatarepConversionFunction>>,
    extent: Arg<Option<DatarepExtentFunction>>,
    state: Address,
) -> Result {
    register(datarep, [read, write].map(|function| function.value.map(Converter::Int)), extent, state)
}

pub fn mpi_register_datarep_c(
    datarep: Text,
    read: Arg<Option<DatarepConversionFunctionC>>,
    write: Arg<Option<DatarepConversionFunctionC>>,
    extent: Arg<Option<DatarepExtentFunction>>,
    state: Address,
) -> Result {
    register(datarep, [read, write].map(|function| function.value.map(Converter::Large)), extent, state)
}
