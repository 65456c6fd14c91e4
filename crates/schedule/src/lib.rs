//! Collective algorithms as pure functions from a call to a schedule of sends, receives, reductions and copies.
#![forbid(unsafe_code)]

mod step;

pub use step::{Place, Schedule, Side, Span, Step};
