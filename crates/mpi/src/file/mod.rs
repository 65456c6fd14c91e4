//! Files: opening and closing them, and the calls that move no data.

pub mod access;
pub mod datarep;

use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};

use striate_engine::FileFault;
use striate_io::{self as io, Mode, View, Whence};
use striate_layout::Datatype;

use self::datarep::Datarep;
use crate::comm::Comm;
use crate::datatype::{Type, predefined};
use crate::errors::handler::{Handler, HandlerSlot};
use crate::errors::raise;
use crate::group;
use crate::info::Hints;
use crate::prelude::*;

/// The object behind a file's handle.
pub struct File {
    file: io::File,
    handler: HandlerSlot,
    amode: i32,
    name: Vec<u8>,
    typing: Mutex<Arc<Typing>>,
}

/// A view as the program gave it.
struct Typing {
    etype: Datatype,
    filetype: Datatype,
    datarep: Datarep,
}

/// The handler of `MPI_FILE_NULL`, which new files begin with.
static DEFAULT_HANDLER: LazyLock<HandlerSlot> = LazyLock::new(|| Handler::Return.into());

impl Object for File {
    type Handle = FileHandle;

    #[inline(always)]
    fn table() -> &'static Table<Self> {
        static TABLE: Table<File> = Table::new();
        &TABLE
    }
}

impl Deref for File {
    type Target = io::File;

    #[inline(always)]
    fn deref(&self) -> &io::File {
        &self.file
    }
}

impl File {
    /// The handler that hears of errors on a handle. That of `MPI_FILE_NULL` serves any that names no file.
    pub fn handler_of<'a>(handle: FileHandle) -> &'a HandlerSlot {
        Self::table().get(handle).map_or(&DEFAULT_HANDLER, |file| &file.handler)
    }

    fn handler<'a>(arg: Arg<FileHandle>) -> Result<&'a HandlerSlot> {
        Ok(if arg.value == MPI_FILE_NULL { &DEFAULT_HANDLER } else { &Self::get(arg)?.handler })
    }

    fn typing(&self) -> Arc<Typing> {
        hold(&self.typing).clone()
    }
}

impl From<FileFault> for Class {
    fn from(fault: FileFault) -> Self {
        match fault {
            FileFault::Missing => MPI_ERR_NO_SUCH_FILE,
            FileFault::Exists => MPI_ERR_FILE_EXISTS,
            FileFault::BadName => MPI_ERR_BAD_FILE,
            FileFault::Denied => MPI_ERR_ACCESS,
            FileFault::ReadOnly => MPI_ERR_READ_ONLY,
            FileFault::InUse => MPI_ERR_FILE_IN_USE,
            FileFault::Full => MPI_ERR_NO_SPACE,
            FileFault::Quota => MPI_ERR_QUOTA,
            FileFault::Mode => MPI_ERR_AMODE,
            FileFault::NotSame => MPI_ERR_NOT_SAME,
            FileFault::Unsupported => MPI_ERR_UNSUPPORTED_OPERATION,
            FileFault::Conversion => MPI_ERR_CONVERSION,
            _ => MPI_ERR_IO,
        }
    }
}

fn file_hints(hints: &Hints) -> io::Hints {
    io::Hints::parse(|key| hints.get(key))
}

fn mode(amode: i32) -> Mode {
    let has = |flag| amode & flag != 0;
    // Several ways count as none, which all ranks then refuse together.
    let way = amode & (MPI_MODE_RDONLY | MPI_MODE_RDWR | MPI_MODE_WRONLY);
    Mode {
        read: matches!(way, MPI_MODE_RDONLY | MPI_MODE_RDWR),
        write: matches!(way, MPI_MODE_WRONLY | MPI_MODE_RDWR),
        create: has(MPI_MODE_CREATE),
        exclusive: has(MPI_MODE_EXCL),
        append: has(MPI_MODE_APPEND),
        sequential: has(MPI_MODE_SEQUENTIAL),
        delete_on_close: has(MPI_MODE_DELETE_ON_CLOSE),
    }
}

fn offset(arg: Arg<i64>) -> Result<u64> {
    arg.nonnegative(MPI_ERR_ARG).map(|value| value as u64)
}

fn whence(arg: Arg<i32>) -> Result<Whence> {
    match arg.value {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => Err(arg.reject(MPI_ERR_ARG, "is not MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    }
}

pub fn mpi_file_open(comm: Arg<CommHandle>, filename: Text, amode: i32, info: Hints, fh: Out<FileHandle>) -> Result {
    fh.set(MPI_FILE_NULL);
    let (comm, byte, name) = (Comm::intra(comm)?, predefined::datatype(MPI_BYTE)?, filename.bytes());
    let file = io::File::open(comm, name, mode(amode), file_hints(&info))?;
    let typing = Mutex::new(Arc::new(Typing { etype: byte.clone(), filetype: byte.clone(), datarep: Datarep::Native }));
    fh.reply(File { file, handler: DEFAULT_HANDLER.clone(), amode, name: name.into(), typing }.register()?)
}

pub fn mpi_file_close(fh: Out<FileHandle>) -> Result {
    let handle = fh.get().value;
    // The file goes even if this fails, so its handler must hear of that first.
    let code = File::get(fh.get())?
        .close()
        .map_or_else(|error| raise("MPI_File_close", handle.into(), error.into()), |()| MPI_SUCCESS.0);
    File::table().remove(handle);
    fh.set(MPI_FILE_NULL);
    Error::check_callback(code, "error handler").map_err(|error| error.on(Target::Caller))
}

pub fn mpi_file_delete(filename: Text, _: Hints) -> Result {
    Ok(io::delete(filename.bytes())?)
}

pub fn mpi_file_set_size(fh: &File, size: Arg<i64>) -> Result {
    Ok(fh.set_size(offset(size)?)?)
}

pub fn mpi_file_preallocate(fh: &File, size: Arg<i64>) -> Result {
    Ok(fh.preallocate(offset(size)?)?)
}

pub fn mpi_file_get_size(fh: &File, size: Out<i64>) -> Result {
    size.reply(fh.size()? as i64)
}

pub fn mpi_file_sync(fh: &File) -> Result {
    Ok(fh.sync()?)
}

pub fn mpi_file_get_group(fh: &File, place: Out<GroupHandle>) -> Result {
    group::reply(fh.group().clone(), place)
}

pub fn mpi_file_get_amode(fh: &File, amode: Out<i32>) -> Result {
    amode.reply(fh.amode)
}

pub fn mpi_file_set_info(fh: &File, info: Hints) -> Result {
    Ok(fh.set_hints(file_hints(&info))?)
}

pub fn mpi_file_get_info(fh: &File, info_used: Out<InfoHandle>) -> Result {
    let mut hints = Hints::of_memory_kinds();
    fh.hints().pairs().for_each(|(key, value)| hints.set(key, value));
    if fh.name.len() < MPI_MAX_INFO_VAL as usize {
        hints.set("filename", &fh.name);
    }
    hints.reply(info_used)
}

pub fn mpi_file_set_atomicity(fh: &File, flag: bool) -> Result {
    Ok(fh.set_atomic(flag)?)
}

pub fn mpi_file_get_atomicity(fh: &File, flag: Out<i32>) -> Result {
    flag.reply(fh.is_atomic())
}

pub fn mpi_file_set_view(
    fh: &File,
    disp: Arg<i64>,
    etype: Arg<DatatypeHandle>,
    filetype: Arg<DatatypeHandle>,
    datarep: Text,
    info: Hints,
) -> Result {
    let displacement = if disp.value == MPI_DISPLACEMENT_CURRENT { None } else { Some(offset(disp)?) };
    let (etype, filetype) = (Type::committed(etype)?.clone(), Type::committed(filetype)?.clone());
    let datarep = Datarep::named(datarep)?;
    fh.set_view(displacement, datarep.stored(&etype).and_then(|etype| View::new(&etype, datarep.stored(&filetype)?)))?;
    *hold(&fh.typing) = Arc::new(Typing { etype, filetype, datarep });
    mpi_file_set_info(fh, info)
}

pub fn mpi_file_get_view(
    fh: &File,
    disp: Out<i64>,
    etype: Out<DatatypeHandle>,
    filetype: Out<DatatypeHandle>,
    datarep: OutText,
) -> Result {
    let typing = fh.typing();
    datarep.set(typing.datarep.name(), MPI_MAX_DATAREP_STRING as usize)?;
    etype.set(Type::handle_for(&typing.etype)?);
    filetype.set(Type::handle_for(&typing.filetype)?);
    disp.reply(fh.displacement() as i64)
}

pub fn mpi_file_get_type_extent(fh: &File, datatype: &Type, extent: OutCount) -> Result {
    extent.reply(fh.typing().datarep.stored(&datatype.datatype)?.extent() as i64)
}

pub fn mpi_file_get_byte_offset(fh: &File, position: Arg<i64>, disp: Out<i64>) -> Result {
    disp.reply(fh.offset_of(offset(position)?)? as i64)
}

pub fn mpi_file_seek(fh: &File, by: i64, from: Arg<i32>) -> Result {
    Ok(fh.seek(by, whence(from)?)?)
}

pub fn mpi_file_seek_shared(fh: &File, by: i64, from: Arg<i32>) -> Result {
    Ok(fh.seek_shared(by, whence(from)?)?)
}

pub fn mpi_file_get_position(fh: &File, position: Out<i64>) -> Result {
    position.reply(fh.position()? as i64)
}

pub fn mpi_file_get_position_shared(fh: &File, position: Out<i64>) -> Result {
    position.reply(fh.shared_position()? as i64)
}

pub fn mpi_file_set_errhandler(file: Arg<FileHandle>, errhandler: Arg<ErrhandlerHandle>) -> Result {
    File::handler(file)?.set(file.value, errhandler)
}

pub fn mpi_file_get_errhandler(file: Arg<FileHandle>, errhandler: Out<ErrhandlerHandle>) -> Result {
    File::handler(file)?.reply(errhandler)
}

pub fn mpi_file_call_errhandler(fh: Arg<FileHandle>, errorcode: i32) -> Result {
    File::handler(fh)?.call(fh.value, errorcode)
}
