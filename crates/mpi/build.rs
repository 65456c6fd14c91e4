//! Generates the ABI's constants and the exported entry points, and names the shared library.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use striate_mpi_spec::{Bodies, rust_abi, rust_shims};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi.so.12");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?);
    fs::write(out.join("abi.rs"), rust_abi())?;
    fs::write(out.join("shims.rs"), rust_shims(&Bodies::find(Path::new("src"))?))
}
