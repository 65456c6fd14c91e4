//! What every generated entry point does around its body.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::{Arg, ArgName, FromArg};
use crate::abi::*;
use crate::errors::{Error, Result, Target, raise};

/// Converts a C argument to the type that the body asks for.
///
/// # Safety
///
/// As for [`FromArg::from_arg`].
#[inline(always)]
pub unsafe fn take<Raw, T: FromArg<Raw>>(value: Raw, name: ArgName) -> Result<T> {
    // SAFETY: the caller's promise is passed on.
    unsafe { T::from_arg(Arg { value, name }) }
}

/// Runs the body of a function that returns an error code.
#[inline(always)]
pub fn enter(call: &'static str, target: impl FnOnce() -> Target, body: impl FnOnce() -> Result) -> i32 {
    let _watched = striate_engine::watch::call(call);
    match catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panicked(payload))) {
        Ok(()) => MPI_SUCCESS.0,
        Err(error) => raise(call, target(), error),
    }
}

/// Runs the body of a function that returns a value, which is the default if the body fails and the handler returns.
#[inline(always)]
pub fn enter_for_value<T: Default>(call: &'static str, body: impl FnOnce() -> Result<T>) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|payload| Err(panicked(payload))).unwrap_or_else(|error| {
        raise(call, Target::Process, error);
        T::default()
    })
}

/// The error of a function without a body.
#[cold]
pub fn unsupported() -> Error {
    Error::new(MPI_ERR_UNSUPPORTED_OPERATION, "this version of Striate does not provide the function")
}

#[cold]
#[inline(never)]
fn panicked(payload: Box<dyn Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref().copied());
    Error::new(MPI_ERR_INTERN, format_args!("a fault in Striate: {}", text.unwrap_or("no details")))
}
