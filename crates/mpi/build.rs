//! Generates the constants and the entry points of MPICH's ABI.

use std::path::{Path, PathBuf};
use std::{env, io};

use striate_mpi_spec::{Abi, write_rust};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?);
    write_rust(Abi::Mpich, Path::new("src"), &out)
}
