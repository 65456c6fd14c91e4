//! Ends the process on a fatal error.

use std::fmt;
use std::io::Write;

/// Prints why the job ends, and ends it with `status`.
pub fn fail(status: i32, message: impl fmt::Display) -> ! {
    // Nothing can be done about a closed standard error.
    let _ = std::io::stderr().write_all(format!("striate: {message}\n").as_bytes());
    std::process::exit(status)
}
