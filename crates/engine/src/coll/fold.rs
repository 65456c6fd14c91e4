//! Combines two operands of a reduction, with a kernel or with the user's function.

use std::sync::Arc;

use striate_reduce::Kernel;

use crate::error::room_for;
use crate::{Buffer, Result};

/// A user's operation: `right = left op right`, over packed elements.
pub type UserReduction = Arc<dyn Fn(&[u8], &mut [u8]) + Send + Sync>;

/// How a schedule combines data.
#[derive(Clone)]
pub enum Reduction {
    /// A predefined operation.
    Kernel(Kernel),
    /// A function that is called with no lock held.
    User(UserReduction),
}

/// Sets `into` to `left op right`. All are contiguous and equally long, and `into` is an operand or apart from both.
#[inline]
pub(super) fn fold(reduction: &Reduction, left: &Buffer, right: &Buffer, into: &Buffer) -> Result {
    match reduction {
        _ if into.is_empty() => {}
        // SAFETY: the three are as the kernel needs them, and their makers vouch for their memory.
        Reduction::Kernel(kernel) => unsafe { kernel.apply(first(left), first(right), first(into), into.len()) },
        Reduction::User(function) => return call(function, left, right, into),
    }
    Ok(())
}

#[inline(always)]
fn first(buffer: &Buffer) -> *mut u8 {
    buffer.contiguous().expect("the operands of a reduction are staged")
}

#[inline(never)]
fn call(function: &UserReduction, left: &Buffer, right: &Buffer, into: &Buffer) -> Result {
    let (len, replaces_left) = (into.len(), first(into) == first(left));
    let mut aside = room_for(if replaces_left { len } else { 0 }, "a reduction")?;
    // SAFETY: the vector has room for `len` bytes, and outlives the buffer.
    let result = if replaces_left { unsafe { Buffer::bytes(aside.as_mut_ptr(), len) } } else { into.clone() };
    if first(&result) != first(right) {
        right.copy_to(&result);
    }
    // SAFETY: both hold `len` initialised bytes, and `result` is apart from `left`.
    unsafe {
        function(std::slice::from_raw_parts(first(left), len), std::slice::from_raw_parts_mut(first(&result), len));
    }
    if replaces_left {
        result.copy_to(into);
    }
    Ok(())
}
