//! The C interface of MPI. It translates and validates; the engine decides.
//!
//! These sources are compiled twice: as `striate-mpi` for MPICH's ABI, and as `striate-libmpi-abi`, with
//! `cfg(standard_abi)`, for that of MPI 5.0. Only the module `abi` knows the difference.
//!
//! # Writing a function
//!
//! The body of `MPI_Comm_rank` is a `pub fn mpi_comm_rank` in any module that the crate's root can reach (so nested
//! modules are `pub mod`), or a `pub use other as mpi_comm_rank`. `build.rs` finds it by that name and exports
//! `MPI_Comm_rank`, `PMPI_Comm_rank` and any `_c` twins around it; a body named `…_c` serves that twin instead. A
//! function without a body raises `MPI_ERR_UNSUPPORTED_OPERATION`. After adding bodies, run
//! `cargo run -p striate-mpi-spec --example coverage > docs/coverage.md`.
//!
//! ```text
//! use crate::prelude::*;
//!
//! pub fn mpi_comm_rank(comm: &Comm, rank: Out<i32>) -> Result {
//!     rank.reply(comm.rank() as i32)
//! }
//! ```
//!
//! A body takes the parameters of `mpi-spec/functions.txt` in order, and chooses a type for each. The entry point
//! converts them from left to right, and fails the call before the body runs if one is invalid. Mark the body of a
//! timed function `#[inline(always)]`: names and widths then fold away.
//!
//! | in C | in the body |
//! |---|---|
//! | anything | [`Arg<T>`](boundary::Arg) of the raw type: the value with its name, unchecked |
//! | `int` | `i32`, `bool`, `Arg<i32>` |
//! | `int` or `MPI_Count` or `MPI_Aint` | `i64`, `Arg<i64>` |
//! | a handle | `&Comm`, `&Type`, … (looked up), or `Arg<CommHandle>`, … then `Comm::get(arg)?` where it may be ignored |
//! | `void *`, a buffer | [`Address`](boundary::Address), `Arg<Address>` |
//! | `T *`, a result | [`Out<T>`](boundary::Out), which is not null; `Out<Address>` for a place for a pointer |
//! | `int *` or `MPI_Count *` | [`OutCount`](boundary::OutCount) |
//! | `T []` | [`Array<T>`](boundary::Array), [`ArrayMut<T>`](boundary::ArrayMut) |
//! | `int []` or `MPI_Count []` or `MPI_Aint []` | [`Counts`](boundary::Counts) |
//! | `const char *`, `char *` | [`Text`](boundary::Text), [`OutText`](boundary::OutText) |
//! | `MPI_Status *` | `&Status`, [`StatusOut`](status::StatusOut), [`Statuses`](status::Statuses) |
//! | `MPI_Info` with hints | [`Hints`](info::Hints), which accepts `MPI_INFO_NULL` |
//! | a callback | `Arg<Option<UserFunction>>`, … |
//!
//! A first parameter `form: Form` says which twin was called. `datatype::buffer` turns a buffer, a count and a
//! datatype into the engine's terms. Bodies use the constants and handle types of [`abi`], never their bits.
//!
//! These wrappers rest on the caller's side of MPI's contract: a pointer that is not null is valid for what the
//! standard says the call reads or writes, and no object is freed while another call is using its handle. A body keeps
//! its side by asking an array for no more elements than the standard gives it, and by cloning what it needs of an
//! object beyond the call.
//!
//! # Errors
//!
//! `arg.reject(MPI_ERR_TAG, "is negative")` reads "MPI_Send: tag = -5 is negative"; `Error::new` takes any text. The
//! entry point raises the error on the handler of its first communicator, window, file or session, or on the one
//! named with `Error::on`, and returns a code for which `MPI_Error_string` gives the message. A panic becomes
//! `MPI_ERR_INTERN`. No lock may be held while a user's function runs.
//!
//! # Objects
//!
//! A kind of object implements [`Object`](table::Object) over a static [`Table`](table::Table). One that has a name,
//! attributes or an error handler embeds `Name`, `Attributes` and `HandlerSlot`, whose methods are those calls'
//! bodies; `errors::handler_slot` lists where handlers are found.
#![allow(clippy::too_many_arguments, reason = "bodies have the standard's parameters")]
#![cfg_attr(standard_abi, allow(dead_code, unused_imports, reason = "this ABI lacks some of the functions"))]

mod abi;
mod attribute;
mod boundary;
mod coll;
mod comm;
mod convert;
mod datatype;
mod device;
mod dynamic;
pub mod embed;
mod environment;
mod errors;
mod explain;
mod file;
mod fortran;
mod group;
mod info;
mod memory;
mod name;
mod p2p;
mod process;
mod redistribute;
mod rma;
mod session;
mod status;
mod table;
mod tool;
mod topology;

/// What nearly every body needs.
mod prelude {
    pub use crate::abi::*;
    pub use crate::boundary::*;
    pub use crate::errors::{Class, Error, Result, Target};
    pub use crate::status::{StatusOut, Statuses};
    pub use crate::table::{Object, Table};
    pub use striate_engine::hold;
}

/// The exported entry points. Each is sound if its C caller keeps MPI's contract.
#[allow(non_snake_case, unused_unsafe, unused_variables, clippy::all, clippy::undocumented_unsafe_blocks)]
mod shims {
    use crate::boundary::entry::{enter, enter_for_value, take, unsupported};
    use crate::prelude::*;

    include!(concat!(env!("OUT_DIR"), "/shims.rs"));
}
