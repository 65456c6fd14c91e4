//! Parallel files, with the semantics of MPI-IO.
//!
//! The members of a communicator open a [`File`] together. Each sees it through a [`View`], which is a layout of the
//! file's bytes; so an [`Access`] is a copy between that layout and one in memory.
//!
//! Only `pread`, `pwrite`, `fsync` and byte-range locks are required of the file system. No write reads or rewrites a byte
//! that it was not given, so writers need no lock to keep out of each other's way.

mod access;
mod background;
mod collective;
mod data;
mod file;
mod hints;
mod independent;
mod lustre;
mod mode;
mod pointer;
mod region;
mod scatter;
mod scratch;
mod store;
mod team;
mod transfer;
mod view;

pub use access::{Access, Direction, Place, Scope};
pub use data::{Conversion, Data, stored_type};
pub use file::{File, Whence};
pub use hints::Hints;
pub use mode::Mode;
pub use store::delete;
pub use view::View;

use striate_engine::{Error, ErrorKind, FileFault};

fn fault(fault: FileFault, message: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::File(fault), message)
}
