//! What the C library knows of Fortran: its types, its attributes, and its array sections.
//!
//! The functions named `striate_fortran_…` are for `libmpifort` alone, and change with it.

mod attributes;
pub mod properties;
pub mod section;
