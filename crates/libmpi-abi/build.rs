//! Generates the constants and the entry points of the standard ABI, and names the shared library.

use std::path::{Path, PathBuf};
use std::{env, io};

use striate_mpi_spec::{Abi, write_rust};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=../mpi/src");
    println!("cargo::rustc-cfg=standard_abi");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi_abi.so.1");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?);
    write_rust(Abi::Standard, Path::new("../mpi/src"), &out)
}
