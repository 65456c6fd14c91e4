//! The constants that Fortran can only tell by their address, such as `MPI_IN_PLACE`.
//!
//! Each exists twice: in a COMMON block for `mpif.h` and `mpi`, and as a variable of `mpi_f08`. A program has its own
//! definition or copy of those that it uses, and the loader binds the names here to that. Only addresses are taken.

use crate::argument::Ref;
use crate::c;

/// A COMMON block. The linker warns if one is aligned less strictly than in the program.
#[repr(C, align(64))]
struct Common<const WORDS: usize>([i32; WORDS]);

macro_rules! variables {
    ($($name:ident: $type:ty = $symbol:literal;)*) => {$(
        #[unsafe(export_name = $symbol)]
        // SAFETY: all are made of integers.
        static mut $name: $type = unsafe { std::mem::zeroed() };
    )*};
}

variables! {
    F08_BOTTOM: i32 = "MPIR_F08_MPI_BOTTOM";
    F08_IN_PLACE: i32 = "MPIR_F08_MPI_IN_PLACE";
    F08_AUTOMATIC: i32 = "__mpi_f08_link_constants_MOD_mpi_buffer_automatic";
    F08_ERRCODES: i32 = "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore";
    F08_UNWEIGHTED: i32 = "__mpi_f08_link_constants_MOD_mpi_unweighted";
    F08_WEIGHTS_EMPTY: i32 = "__mpi_f08_link_constants_MOD_mpi_weights_empty";
    F08_ARGV: u8 = "__mpi_f08_link_constants_MOD_mpi_argv_null";
    F08_ARGVS: u8 = "__mpi_f08_link_constants_MOD_mpi_argvs_null";
    BOTTOM_IN_PLACE_STATUS: Common<7> = "mpipriv1_";
    STATUSES_ERRCODES: Common<6> = "mpipriv2_";
    ARGVS_ARGV: Common<1> = "mpiprivc_";
    UNWEIGHTED: Common<1> = "mpifcmb5_";
    WEIGHTS_EMPTY: Common<1> = "mpifcmb9_";
    AUTOMATIC: Common<1> = "mpifcmba_";
    // Tools that were built for MPICH read these, unless the last says that they are not set yet.
    SHOWN_BOTTOM: Ref = "MPIR_F_MPI_BOTTOM";
    SHOWN_IN_PLACE: Ref = "MPIR_F_MPI_IN_PLACE";
    SHOWN_UNWEIGHTED: Ref = "MPIR_F_MPI_UNWEIGHTED";
    SHOWN_WEIGHTS_EMPTY: Ref = "MPIR_F_MPI_WEIGHTS_EMPTY";
    SHOWN_UNSET: i32 = "MPIR_F_NeedInit";
}

unsafe extern "C" {
    static mut MPIR_F08_MPI_STATUS_IGNORE_OBJ: [i32; 5];
    static mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ: [i32; 5];
    static mut MPI_F_STATUS_IGNORE: Ref;
    static mut MPI_F_STATUSES_IGNORE: Ref;
    safe static MPI_UNWEIGHTED: usize;
    safe static MPI_WEIGHTS_EMPTY: usize;
}

/// Gives the two addresses of each constant: so many bytes into a COMMON block, and a variable.
macro_rules! constants {
    ($($name:ident: $block:ident + $offset:literal, $variable:ident;)*) => {$(
        #[inline(always)]
        fn $name() -> [Ref; 2] {
            [Ref::to((&raw const $block).wrapping_byte_add($offset)), Ref::to(&raw const $variable)]
        }
    )*};
}

constants! {
    bottom: BOTTOM_IN_PLACE_STATUS + 0, F08_BOTTOM;
    in_place: BOTTOM_IN_PLACE_STATUS + 4, F08_IN_PLACE;
    status_ignore: BOTTOM_IN_PLACE_STATUS + 8, MPIR_F08_MPI_STATUS_IGNORE_OBJ;
    statuses_ignore: STATUSES_ERRCODES + 0, MPIR_F08_MPI_STATUSES_IGNORE_OBJ;
    errcodes_ignore: STATUSES_ERRCODES + 20, F08_ERRCODES;
    argvs_null: ARGVS_ARGV + 0, F08_ARGVS;
    argv_null: ARGVS_ARGV + 1, F08_ARGV;
    unweighted: UNWEIGHTED + 0, F08_UNWEIGHTED;
    weights_empty: WEIGHTS_EMPTY + 0, F08_WEIGHTS_EMPTY;
    automatic: AUTOMATIC + 0, F08_AUTOMATIC;
}

/// What C has for the argument, if it is one of two constants, and else the argument.
#[inline(always)]
fn translate(argument: Ref, constants: [([Ref; 2], Ref); 2]) -> Ref {
    let [([a, b], first), ([c, d], second)] = constants;
    if argument == a || argument == b {
        first
    } else if argument == c || argument == d {
        second
    } else {
        argument
    }
}

/// A buffer for C.
#[inline(always)]
pub fn buffer(argument: Ref) -> Ref {
    translate(argument, [(bottom(), c::MPI_BOTTOM), (in_place(), c::MPI_IN_PLACE)])
}

/// Memory to attach, for C.
pub fn attached(argument: Ref) -> Ref {
    translate(argument, [(bottom(), c::MPI_BOTTOM), (automatic(), c::MPI_BUFFER_AUTOMATIC)])
}

/// The address of detached memory, for `mpi_f08`.
pub fn detached(address: Ref) -> Ref {
    if address == c::MPI_BUFFER_AUTOMATIC { automatic()[1] } else { address }
}

/// A status or an array of them, for C. Programs mix up the two constants, and an array would overrun either.
#[inline(always)]
pub fn status(argument: Ref) -> Ref {
    translate(argument, [(status_ignore(), c::MPI_STATUS_IGNORE), (statuses_ignore(), c::MPI_STATUSES_IGNORE)])
}

/// The weights of edges, for C.
pub fn weights(argument: Ref) -> Ref {
    let [none, empty] = [MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY].map(|address| Ref::at(address as isize));
    translate(argument, [(unweighted(), none), (weights_empty(), empty)])
}

/// An array for error codes, for C.
pub fn errcodes(argument: Ref) -> Ref {
    if errcodes_ignore().contains(&argument) { c::MPI_ERRCODES_IGNORE } else { argument }
}

/// Whether the argument is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(argument: Ref) -> bool {
    [argv_null(), argvs_null()].as_flattened().contains(&argument)
}

/// Tells C where Fortran's constants are. The loader runs it, so it does not matter which language initialises MPI.
extern "C" fn publish() {
    // SAFETY: the loader runs it before anything can use this library, and any later call stores the same values.
    unsafe {
        (MPI_F_STATUS_IGNORE, MPI_F_STATUSES_IGNORE) = (status_ignore()[0], statuses_ignore()[0]);
        (SHOWN_BOTTOM, SHOWN_IN_PLACE) = (bottom()[0], in_place()[0]);
        (SHOWN_UNWEIGHTED, SHOWN_WEIGHTS_EMPTY) = (unweighted()[0], weights_empty()[0]);
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = publish;

export!(publish => "mpirinitf_");
