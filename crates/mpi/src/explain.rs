//! `striate_type_explain`, whose contract `striate.h` states.

use crate::boundary::entry::{enter, take};
use crate::datatype::Type;
use crate::prelude::*;

#[unsafe(no_mangle)]
unsafe extern "C" fn striate_type_explain(datatype: DatatypeHandle, count: i64, text: *mut u8, capacity: i32) -> i32 {
    let body = || {
        let datatype = &Type::get(Arg { value: datatype, name: &"datatype" })?.datatype;
        let count = Arg { value: count, name: &"count" }.nonnegative(MPI_ERR_COUNT)?;
        let capacity = Arg { value: i64::from(capacity), name: &"capacity" }.nonnegative(MPI_ERR_ARG)?;
        // SAFETY: the header's contract.
        let text: OutText = unsafe { take(text, &"text")? };
        text.set(datatype.explain(count)?.as_bytes(), capacity).map(drop)
    };
    enter("striate_type_explain", || Target::Process, body)
}
