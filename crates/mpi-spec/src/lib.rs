//! The signatures and constants of MPI, and everything that is generated from them.
//!
//! `functions.txt` and `constants.txt` are the only places that spell out the interface. From them come `mpi.h`
//! ([`c_header`]), the library's view of an ABI and its exported entry points ([`write_rust`]), the Fortran interface
//! ([`fortran_header`], [`fortran_modules`], [`fortran_shims`]) and the page of coverage ([`coverage`]). Bodies see only
//! names, so each ABI is a column of values under the same bodies.
#![forbid(unsafe_code)]

mod bodies;
mod coverage;
mod fortran;
mod header;
mod kind;
mod rust;
mod table;

pub use bodies::{Bodies, Body};
pub use coverage::coverage;
pub use fortran::{Dialect, fortran_header, fortran_modules, fortran_shims};
pub use header::c_header;
pub use rust::write_rust;
pub use table::{Abi, Constant, Direction, Form, Function, Parameter, constants, functions};
