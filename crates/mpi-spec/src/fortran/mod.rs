//! Generates the Fortran interface: `mpif.h`, the source of the modules, and the entry points of `libmpifort`.

mod binding;
mod constants;
mod interface;
mod modules;
mod shims;
mod symbols;

pub use constants::fortran_header;
pub use modules::{Dialect, fortran_modules};
pub use shims::fortran_shims;
