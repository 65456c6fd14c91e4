//! The ABI that is being compiled: the handle types, the constants, the status and the exported data.

#[cfg(not(standard_abi))]
mod mpich;
#[cfg(standard_abi)]
mod standard;

use std::fmt;

use crate::boundary::Address;
use crate::errors::Class;

pub use generated::*;
#[cfg(not(standard_abi))]
pub use mpich::*;
#[cfg(standard_abi)]
pub use standard::*;

#[allow(dead_code, reason = "the ABI is whole, whatever the bodies use of it")]
mod generated {
    use super::*;

    include!(concat!(env!("OUT_DIR"), "/abi.rs"));
}

/// A handle of one kind, and the 27 bits that are free in those that the library gives out.
///
/// Those have MPICH's form under both ABIs, so that every handle fits an `int`.
pub trait Handle: Copy + Eq + fmt::Display + Send + Sync + 'static {
    /// The null handle.
    const NULL: Self;
    /// The name of the null handle.
    const NULL_NAME: &str;
    /// What an object of this kind is called.
    const NOUN: &str;
    /// The class of the error for an invalid handle.
    const CLASS: Class;
    /// The four bits that mark a handle of this kind, in their place.
    const KIND: u32;

    /// The handle as a Fortran program sees it. One that is too wide becomes zero, which names nothing.
    fn to_int(self) -> i32;

    /// The inverse of [`Handle::to_int`].
    fn from_int(int: i32) -> Self;

    /// The handle that carries `id`, which is below 2²⁷. It equals no null handle.
    #[inline(always)]
    fn from_id(id: u32) -> Self {
        Self::from_int((CREATED | (id >> 26) << 30 | id & LOW_ID | Self::KIND) as i32)
    }

    /// The inverse of [`Handle::from_id`]; `None` for a handle that it cannot have made.
    #[inline(always)]
    fn id(self) -> Option<u32> {
        let bits = self.to_int() as u32;
        (bits & (CREATED | KIND) == CREATED | Self::KIND).then_some(bits & LOW_ID | (bits >> 30 & 1) << 26)
    }
}

// From the top, a handle has a bit for "created at run time", one of its id, four of its kind, and 26 more of its id.
const CREATED: u32 = 1 << 31;
const KIND: u32 = 0xf << 26;
const LOW_ID: u32 = (1 << 26) - 1;

macro_rules! handles {
    ($($name:ident($word:ty) $kind:literal $noun:literal $null:ident $class:ident,)*) => {$(
        #[doc = concat!("The handle of a ", $noun, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name($word);

        impl Handle for $name {
            const NULL: Self = $null;
            const NULL_NAME: &str = stringify!($null);
            const NOUN: &str = $noun;
            const CLASS: Class = $class;
            const KIND: u32 = $kind << 26;

            #[inline(always)]
            fn to_int(self) -> i32 {
                u32::try_from(self.0 as u64).unwrap_or(0) as i32
            }

            #[inline(always)]
            fn from_int(int: i32) -> Self {
                Self(int as u32 as $word)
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
    CommHandle(Word) 1 "communicator" MPI_COMM_NULL MPI_ERR_COMM,
    DatatypeHandle(Word) 3 "datatype" MPI_DATATYPE_NULL MPI_ERR_TYPE,
    ErrhandlerHandle(Word) 5 "error handler" MPI_ERRHANDLER_NULL MPI_ERR_ERRHANDLER,
    FileHandle(usize) 4 "file" MPI_FILE_NULL MPI_ERR_FILE,
    GroupHandle(Word) 2 "group" MPI_GROUP_NULL MPI_ERR_GROUP,
    InfoHandle(Word) 7 "info object" MPI_INFO_NULL MPI_ERR_INFO,
    KeyvalHandle(u32) 9 "attribute key" KEYVAL_INVALID MPI_ERR_KEYVAL,
    MessageHandle(Word) 11 "message" MPI_MESSAGE_NULL MPI_ERR_REQUEST,
    OpHandle(Word) 6 "operation" MPI_OP_NULL MPI_ERR_OP,
    RequestHandle(Word) 11 "request" MPI_REQUEST_NULL MPI_ERR_REQUEST,
    SessionHandle(Word) 14 "session" MPI_SESSION_NULL MPI_ERR_SESSION,
    WinHandle(Word) 8 "window" MPI_WIN_NULL MPI_ERR_WIN,
}

const KEYVAL_INVALID: KeyvalHandle = KeyvalHandle(MPI_KEYVAL_INVALID as u32);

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
