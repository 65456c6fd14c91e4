//! Converts handles to and from integers, which keeps their bits.

use crate::prelude::*;

pub fn to_int<H: Handle>(handle: Arg<H>) -> i32 {
    handle.value.to_int()
}

pub fn from_int<H: Handle>(int: i32) -> H {
    H::from_int(int)
}

pub use {from_int as mpi_comm_f2c, from_int as mpi_comm_fromint};
pub use {from_int as mpi_errhandler_f2c, from_int as mpi_errhandler_fromint};
pub use {from_int as mpi_file_f2c, from_int as mpi_file_fromint};
pub use {from_int as mpi_group_f2c, from_int as mpi_group_fromint};
pub use {from_int as mpi_info_f2c, from_int as mpi_info_fromint};
pub use {from_int as mpi_message_f2c, from_int as mpi_message_fromint};
pub use {from_int as mpi_op_f2c, from_int as mpi_op_fromint};
pub use {from_int as mpi_request_f2c, from_int as mpi_request_fromint};
pub use {from_int as mpi_session_f2c, from_int as mpi_session_fromint};
pub use {from_int as mpi_type_f2c, from_int as mpi_type_fromint};
pub use {from_int as mpi_win_f2c, from_int as mpi_win_fromint};
pub use {to_int as mpi_comm_c2f, to_int as mpi_comm_toint};
pub use {to_int as mpi_errhandler_c2f, to_int as mpi_errhandler_toint};
pub use {to_int as mpi_file_c2f, to_int as mpi_file_toint};
pub use {to_int as mpi_group_c2f, to_int as mpi_group_toint};
pub use {to_int as mpi_info_c2f, to_int as mpi_info_toint};
pub use {to_int as mpi_message_c2f, to_int as mpi_message_toint};
pub use {to_int as mpi_op_c2f, to_int as mpi_op_toint};
pub use {to_int as mpi_request_c2f, to_int as mpi_request_toint};
pub use {to_int as mpi_session_c2f, to_int as mpi_session_toint};
pub use {to_int as mpi_type_c2f, to_int as mpi_type_toint};
pub use {to_int as mpi_win_c2f, to_int as mpi_win_toint};
