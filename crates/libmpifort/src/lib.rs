//! The Fortran interfaces of MPI: what `mpif.h`, `mpi` and `mpi_f08` call, with the symbols of MPICH's `libmpifort`.
//!
//! It converts arguments and calls `libmpi.so.12`, so a process has one engine whatever its languages. `mpi_send_` calls
//! `MPI_Send` and `pmpi_send_` calls `PMPI_Send`, so a profiler in either language sees each call once. The entry points
//! are generated from the table of `striate-mpi-spec`; the modules here are the conversions that they name.
//!
//! Every `unsafe` function here has one contract: its arguments are what a Fortran program passes to the procedure of
//! the standard that it serves, with default `INTEGER` and `LOGICAL` of four bytes.

#[macro_use]
mod export;

mod argument;
mod callbacks;
mod descriptor;
mod predefined;
mod spawn;
mod special;
mod text;

/// The C library: the functions and constants of MPICH's ABI.
#[allow(dead_code, reason = "the ABI is whole, whatever is used of it")]
mod c {
    use crate::argument::Ref;

    include!(concat!(env!("OUT_DIR"), "/imports.rs"));

    unsafe extern "C" {
        pub safe fn PMPI_File_f2c(file: i32) -> Ref;
        pub safe fn PMPI_File_c2f(file: Ref) -> i32;
    }
}

/// The exported entry points.
#[allow(unused_unsafe, unused_variables, clippy::all, clippy::undocumented_unsafe_blocks)]
mod shims {
    use crate::argument::{Ierror, Place, Ref, count_from_one, widened};
    use crate::descriptor::{Descriptor, refuse_section};
    use crate::text::{Length, Text, TextOut, Texts};
    use crate::{c, callbacks, predefined, spawn, special};

    include!(concat!(env!("OUT_DIR"), "/shims.rs"));
}
