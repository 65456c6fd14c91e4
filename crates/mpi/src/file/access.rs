//! The calls that read and write files, which differ only in where they begin, who makes them and when they end.

use striate_io::{Access, Direction, Place, Scope};

use super::File;
use crate::p2p::request;
use crate::prelude::*;

fn report(bytes: usize, mut status: StatusOut) -> Result {
    status.set(Status::EMPTY.with_bytes(bytes as u64));
    Ok(())
}

fn complete(fh: Arg<FileHandle>, access: Access, status: StatusOut) -> Result {
    report(File::get(fh)?.access(access)?, status)
}

fn start(fh: Arg<FileHandle>, access: Access, place: Out<RequestHandle>) -> Result {
    request::reply(File::get(fh)?.start(access, fh.value.to_int() as u32)?, place)
}

fn begin(fh: Arg<FileHandle>, access: Access) -> Result {
    Ok(File::get(fh)?.begin(access)?)
}

/// The dots stand for the buffer, the count and the datatype.
macro_rules! accesses {
    ($(
        pub fn $name:ident($($offset:ident,)? .. $(, $result:ident: $Result:ty)?)
            = $way:ident($direction:ident, $place:ident, $scope:ident);
    )*) => {$(
        pub fn $name(
            fh: Arg<FileHandle>,
            $($offset: Arg<i64>,)?
            buf: Arg<Address>,
            count: Arg<i64>,
            datatype: Arg<DatatypeHandle>,
            $($result: $Result,)?
        ) -> Result {
            let (direction, scope) = (Direction::$direction, Scope::$scope);
            let (typing, place) = (File::get(fh)?.typing(), Place::$place $((super::offset($offset)?))?);
            let data = typing.datarep.data(direction, buf, count, datatype)?;
            $way(fh, Access { direction, place, scope, data } $(, $result)?)
        }
    )*};
}

accesses! {
    pub fn mpi_file_read_at(offset, .., status: StatusOut) = complete(Read, At, Alone);
    pub fn mpi_file_read_at_all(offset, .., status: StatusOut) = complete(Read, At, Together);
    pub fn mpi_file_read(.., status: StatusOut) = complete(Read, Own, Alone);
    pub fn mpi_file_read_all(.., status: StatusOut) = complete(Read, Own, Together);
    pub fn mpi_file_read_shared(.., status: StatusOut) = complete(Read, Shared, Alone);
    pub fn mpi_file_read_ordered(.., status: StatusOut) = complete(Read, Shared, Together);
    pub fn mpi_file_write_at(offset, .., status: StatusOut) = complete(Write, At, Alone);
    pub fn mpi_file_write_at_all(offset, .., status: StatusOut) = complete(Write, At, Together);
    pub fn mpi_file_write(.., status: StatusOut) = complete(Write, Own, Alone);
    pub fn mpi_file_write_all(.., status: StatusOut) = complete(Write, Own, Together);
    pub fn mpi_file_write_shared(.., status: StatusOut) = complete(Write, Shared, Alone);
    pub fn mpi_file_write_ordered(.., status: StatusOut) = complete(Write, Shared, Together);

    pub fn mpi_file_iread_at(offset, .., request: Out<RequestHandle>) = start(Read, At, Alone);
    pub fn mpi_file_iread_at_all(offset, .., request: Out<RequestHandle>) = start(Read, At, Together);
    pub fn mpi_file_iread(.., request: Out<RequestHandle>) = start(Read, Own, Alone);
    pub fn mpi_file_iread_all(.., request: Out<RequestHandle>) = start(Read, Own, Together);
    pub fn mpi_file_iread_shared(.., request: Out<RequestHandle>) = start(Read, Shared, Alone);
    pub fn mpi_file_iwrite_at(offset, .., request: Out<RequestHandle>) = start(Write, At, Alone);
    pub fn mpi_file_iwrite_at_all(offset, .., request: Out<RequestHandle>) = start(Write, At, Together);
    pub fn mpi_file_iwrite(.., request: Out<RequestHandle>) = start(Write, Own, Alone);
    pub fn mpi_file_iwrite_all(.., request: Out<RequestHandle>) = start(Write, Own, Together);
    pub fn mpi_file_iwrite_shared(.., request: Out<RequestHandle>) = start(Write, Shared, Alone);

    pub fn mpi_file_read_at_all_begin(offset, ..) = begin(Read, At, Together);
    pub fn mpi_file_read_all_begin(..) = begin(Read, Own, Together);
    pub fn mpi_file_read_ordered_begin(..) = begin(Read, Shared, Together);
    pub fn mpi_file_write_at_all_begin(offset, ..) = begin(Write, At, Together);
    pub fn mpi_file_write_all_begin(..) = begin(Write, Own, Together);
    pub fn mpi_file_write_ordered_begin(..) = begin(Write, Shared, Together);
}

pub use {mpi_file_read_all_end as mpi_file_read_at_all_end, mpi_file_read_all_end as mpi_file_read_ordered_end};
pub use {mpi_file_write_all_end as mpi_file_write_at_all_end, mpi_file_write_all_end as mpi_file_write_ordered_end};

pub fn mpi_file_read_all_end(fh: &File, _buf: Address, status: StatusOut) -> Result {
    report(fh.end(Direction::Read)?, status)
}

pub fn mpi_file_write_all_end(fh: &File, _buf: Address, status: StatusOut) -> Result {
    report(fh.end(Direction::Write)?, status)
}
