//! Events and their sources. The standard lets a library have none, so every index and handle is invalid.

use super::*;

const NONE: &[()] = &[];

pub use mpi_t_event_get_num as mpi_t_source_get_num;

pub fn mpi_t_event_get_num(count: Out<i32>) -> Result {
    count_of(NONE, count)
}

pub fn mpi_t_event_get_index(_name: Text, event_index: Out<i32>) -> Result {
    index_of(NONE, |()| true, event_index)
}

/// An argument that is never looked at, since the first is refused.
pub struct Unread;

impl<Raw> FromArg<Raw> for Unread {
    unsafe fn from_arg(_: Arg<Raw>) -> Result<Self> {
        Ok(Self)
    }
}

/// Defines functions that differ only in how many arguments follow the first.
macro_rules! refuse {
    ($first:ty, $check:expr; $($name:ident($($other:tt)*))*) => {$(
        pub fn $name(first: $first, $($other: Unread),*) -> Result {
            $check(first)
        }
    )*};
}

refuse! {
    i32, |index| item(NONE, index).copied();
    event_info(_ _ _ _ _ _ _ _ _ _ _)
    event_handle(_ _ _)
    source_info(_ _ _ _ _ _ _ _)
    source_time(_)
}

refuse! {
    Address, |_| no_such_handle();
    with_one(_)
    with_two(_ _)
    with_four(_ _ _ _)
}

pub use {event_handle as mpi_t_event_handle_alloc, event_info as mpi_t_event_get_info};
pub use {source_info as mpi_t_source_get_info, source_time as mpi_t_source_get_timestamp};
pub use {with_four as mpi_t_event_register_callback, with_one as mpi_t_event_set_dropped_handler};
pub use {with_one as mpi_t_event_handle_get_info, with_one as mpi_t_event_handle_set_info};
pub use {with_one as mpi_t_event_copy, with_one as mpi_t_event_get_source, with_one as mpi_t_event_get_timestamp};
pub use {with_two as mpi_t_event_callback_get_info, with_two as mpi_t_event_callback_set_info};
pub use {with_two as mpi_t_event_handle_free, with_two as mpi_t_event_read};
