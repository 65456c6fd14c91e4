//! The signatures and constants of MPI, and everything that is generated from them.
//!
//! `functions.txt` and `constants.txt` are the only places that spell out the interface. From them come `mpi.h`
//! ([`c_header`]), the library's view of the ABI ([`rust_abi`]), its exported entry points ([`rust_shims`]) and the
//! page of coverage ([`coverage`]). Bodies see only the names that [`rust_abi`] defines, so another ABI is another
//! column of values and another set of handle types under the same bodies.
#![forbid(unsafe_code)]

mod bodies;
mod coverage;
mod header;
mod kind;
mod rust;
mod table;

pub use bodies::{Bodies, Body};
pub use coverage::coverage;
pub use header::c_header;
pub use rust::{rust_abi, rust_shims};
pub use table::{Constant, Direction, Form, Function, Parameter, constants, functions};
