//! What only the standard ABI has: its layouts and its sentinels.

use super::*;

/// What a handle is stored in.
pub(super) type Word = usize;

/// The version of the standard ABI.
pub const ABI_VERSION: (i32, i32) = (1, 0);

/// Stands for the weights of a graph that has none.
pub const MPI_UNWEIGHTED: Address = Address::sentinel(10);
/// Stands for the weights of no edges.
pub const MPI_WEIGHTS_EMPTY: Address = Address::sentinel(11);
/// Stands for all performance variables of a session.
pub const MPI_T_PVAR_ALL_HANDLES: Address = Address::sentinel(1);

/// `MPI_Status`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Status {
    /// `MPI_SOURCE`.
    pub source: i32,
    /// `MPI_TAG`.
    pub tag: i32,
    /// `MPI_ERROR`.
    pub error: i32,
    /// The low half of the byte count.
    pub bytes_low: u32,
    /// The rest of the byte count, above a bit for "cancelled".
    pub bytes_high: u32,
    /// Fills the size that the ABI sets.
    pub unused: [i32; 3],
}

impl Status {
    /// All zeros.
    pub const BLANK: Self = Self { source: 0, tag: 0, error: 0, bytes_low: 0, bytes_high: 0, unused: [0; 3] };
}

/// Whether the address of a copy callback is `MPI_COMM_DUP_FN` or its like, which is no function.
pub fn stands_for_duplication(callback: usize) -> bool {
    callback == 1
}
