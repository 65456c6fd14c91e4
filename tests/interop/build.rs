//! Compiles the C library as a shared object whose MPI functions are left for the program to provide.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use striate_mpi_spec::{Abi, c_header};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = env::var("OUT_DIR")?;
    fs::write(Path::new(&out).join("mpi.h"), c_header(Abi::Mpich))?;
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "library.c", "-I", &out, "-o"]);
    if !cc.arg(Path::new(&out).join("libsolver.so")).status()?.success() {
        return Err("library.c does not compile".into());
    }
    println!("cargo::rerun-if-changed=library.c");
    println!("cargo::rustc-link-search={out}");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{out}");
    Ok(())
}
