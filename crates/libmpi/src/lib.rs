//! Exports the entry points of `striate-mpi` and `striate-shmem`. Cargo optimises across crates only for one that is a
//! shared library and nothing else, which is why this is a crate of its own.

use {striate_mpi as _, striate_shmem as _};
