//! The routines of OpenSHMEM 1.6 as one table, `routines.txt`, and the headers and entry points that are made from it.

#![forbid(unsafe_code)]

mod header;
mod rust;
mod table;
mod types;

pub use header::headers;
pub use rust::entry_points;

/// The name of every routine. Each also has a twin for profilers, with a `p` before it.
pub fn names() -> Vec<String> {
    table::families().iter().flat_map(|family| family.routines()).map(|routine| routine.name).collect()
}
