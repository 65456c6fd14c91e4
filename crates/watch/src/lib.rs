//! Says where in a program something happened.

mod symbols;

pub use symbols::{Described, Symbols};
