//! MPICH's ABI: the handle types, the constants and the exported data.

use std::fmt;

use crate::boundary::Address;
use crate::errors::Class;
use crate::status::Status;

pub use generated::*;

#[allow(dead_code, reason = "the ABI is whole, whatever the bodies use of it")]
mod generated {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

/// A handle of one kind, and the 27 bits that the ABI leaves free in those that the library gives out.
pub trait Handle: Copy + Eq + fmt::Display + Send + Sync + 'static {
    /// The null handle.
    const NULL: Self;
    /// The name of the null handle.
    const NULL_NAME: &str;
    /// What an object of this kind is called.
    const NOUN: &str;
    /// The class of the error for an invalid handle.
    const CLASS: Class;

    /// The handle as a Fortran program sees it.
    fn to_int(self) -> i32;

    /// The inverse of [`Handle::to_int`].
    fn from_int(int: i32) -> Self;

    /// The handle that carries `id`, which is below 2²⁷. It equals no null handle.
    #[inline(always)]
    fn from_id(id: u32) -> Self {
        Self::from_int((CREATED | (id >> 26) << 30 | id & LOW_ID | Self::NULL.to_int() as u32) as i32)
    }

    /// The inverse of [`Handle::from_id`]; `None` for a handle that it cannot have made.
    #[inline(always)]
    fn id(self) -> Option<u32> {
        let bits = self.to_int() as u32;
        (bits & (CREATED | KIND) == CREATED | Self::NULL.to_int() as u32)
            .then_some(bits & LOW_ID | (bits >> 30 & 1) << 26)
    }
}

// From the top, a handle has a bit for "created at run time", one of its id, four of its kind, and 26 more of its id.
const CREATED: u32 = 1 << 31;
const KIND: u32 = 0xf << 26;
const LOW_ID: u32 = (1 << 26) - 1;

macro_rules! handles {
    ($($name:ident $noun:literal $null:ident $class:ident,)*) => {$(
        #[doc = concat!("The handle of a ", $noun, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(u32);

        impl Handle for $name {
            const NULL: Self = $null;
            const NULL_NAME: &str = stringify!($null);
            const NOUN: &str = $noun;
            const CLASS: Class = $class;

            #[inline(always)]
            fn to_int(self) -> i32 {
                self.0 as i32
            }

            #[inline(always)]
            fn from_int(int: i32) -> Self {
                Self(int as u32)
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::NULL
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                if *self == Self::NULL { f.write_str(Self::NULL_NAME) } else { write!(f, "{:#010x}", self.0) }
            }
        }
    )*};
}

handles! {
    CommHandle "communicator" MPI_COMM_NULL MPI_ERR_COMM,
    DatatypeHandle "datatype" MPI_DATATYPE_NULL MPI_ERR_TYPE,
    ErrhandlerHandle "error handler" MPI_ERRHANDLER_NULL MPI_ERR_ERRHANDLER,
    GroupHandle "group" MPI_GROUP_NULL MPI_ERR_GROUP,
    InfoHandle "info object" MPI_INFO_NULL MPI_ERR_INFO,
    KeyvalHandle "attribute key" KEYVAL_INVALID MPI_ERR_KEYVAL,
    MessageHandle "message" MPI_MESSAGE_NULL MPI_ERR_REQUEST,
    OpHandle "operation" MPI_OP_NULL MPI_ERR_OP,
    RequestHandle "request" MPI_REQUEST_NULL MPI_ERR_REQUEST,
    SessionHandle "session" MPI_SESSION_NULL MPI_ERR_SESSION,
    WinHandle "window" MPI_WIN_NULL MPI_ERR_WIN,
}

const KEYVAL_INVALID: KeyvalHandle = KeyvalHandle(MPI_KEYVAL_INVALID as u32);

/// The handle of a file, which alone is as wide as a pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct FileHandle(usize);

impl Handle for FileHandle {
    const NULL: Self = MPI_FILE_NULL;
    const NULL_NAME: &str = "MPI_FILE_NULL";
    const NOUN: &str = "file";
    const CLASS: Class = MPI_ERR_FILE;

    fn to_int(self) -> i32 {
        self.0 as i32
    }

    fn from_int(int: i32) -> Self {
        Self(int as u32 as usize)
    }
}

impl fmt::Display for FileHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::NULL { f.write_str(Self::NULL_NAME) } else { write!(f, "{:#010x}", self.0) }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_survive_a_handle_and_other_handles_have_none() {
        for id in [0, 1, LOW_ID, LOW_ID + 1, (1 << 27) - 1] {
            assert_eq!(RequestHandle::from_id(id).id(), Some(id));
            assert_eq!(CommHandle::from_int(RequestHandle::from_id(id).to_int()).id(), None);
        }
        assert_eq!(MPI_REQUEST_NULL.id(), None);
        assert_eq!(MPI_MESSAGE_NO_PROC.id(), None);
    }
}
