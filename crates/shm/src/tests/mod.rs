//! Tests of the files that `tests/interleavings` also compiles, which so cannot hold their own.

mod guarded;
mod inbox;
