//! What only MPICH's ABI has: its layouts and its exported data.

use super::*;

/// What a handle other than a file's is stored in.
pub(super) type Word = u32;

/// The version of the standard ABI, which this is not.
pub const ABI_VERSION: (i32, i32) = (-1, -1);

/// `MPI_Status`, which is also `MPI_F08_status` and the five integers of a Fortran status.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Status {
    /// The low half of the byte count.
    pub bytes_low: u32,
    /// The rest of the byte count, above a bit for "cancelled".
    pub bytes_high: u32,
    /// `MPI_SOURCE`.
    pub source: i32,
    /// `MPI_TAG`.
    pub tag: i32,
    /// `MPI_ERROR`.
    pub error: i32,
}

impl Status {
    /// All zeros.
    pub const BLANK: Self = Self { bytes_low: 0, bytes_high: 0, source: 0, tag: 0, error: 0 };
}

/// Whether the address of a copy callback is a mere token for "duplicate". Here that is a real function.
pub fn stands_for_duplication(_callback: usize) -> bool {
    false
}

/// `MPI_COMM_DUP_FN` and its like, for every kind of object.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPIR_Dup_fn(
    _owner: CommHandle,
    _keyval: i32,
    _state: Address,
    value: Address,
    copied: *mut Address,
    keep: *mut i32,
) -> i32 {
    // SAFETY: a copy callback is given places for both results.
    unsafe {
        copied.write(value);
        keep.write(1);
    }
    MPI_SUCCESS.0
}

/// Exports a variable that points to a placeholder of its own, whose address is all that matters.
macro_rules! sentinels {
    ($($name:ident)*) => {$(
        #[doc = concat!("The value of `", stringify!($name), "`.")]
        #[unsafe(no_mangle)]
        pub static $name: Address = {
            static mut PLACE: [i32; 5] = [0; 5];
            Address::of(&raw mut PLACE)
        };
    )*};
}

sentinels!(MPI_UNWEIGHTED MPI_WEIGHTS_EMPTY MPI_T_PVAR_ALL_HANDLES);

// MPICH's Fortran library imports these and writes to some, so they are mutable.
#[unsafe(no_mangle)]
static mut MPI_F_STATUS_IGNORE: Address = Address::of(&raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ);
#[unsafe(no_mangle)]
static mut MPI_F_STATUSES_IGNORE: Address = Address::of(&raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
#[unsafe(no_mangle)]
static mut MPI_F08_STATUS_IGNORE: Address = Address::of(&raw mut MPIR_F08_MPI_STATUS_IGNORE_OBJ);
#[unsafe(no_mangle)]
static mut MPI_F08_STATUSES_IGNORE: Address = Address::of(&raw mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ);
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUS_IGNORE_OBJ: Status = Status::EMPTY;
#[unsafe(no_mangle)]
static mut MPIR_F08_MPI_STATUSES_IGNORE_OBJ: Status = Status::EMPTY;
#[unsafe(no_mangle)]
static mut MPIR_fortran_false: i32 = 0;
#[unsafe(no_mangle)]
static mut MPIR_fortran_true: i32 = 1;
