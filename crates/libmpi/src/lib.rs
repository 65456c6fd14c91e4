//! Exports the entry points of `striate-mpi`. Cargo optimises across crates only for one that is a shared library and
//! nothing else, which is why this is a crate of its own.

use striate_mpi as _;
