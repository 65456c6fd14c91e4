//! Generates the entry points, names the shared library, and makes it ask for `libmpi.so.12`.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?);
    let [imports, shims] = striate_mpi_spec::fortran_shims();
    fs::write(out.join("imports.rs"), imports)?;
    fs::write(out.join("shims.rs"), shims)?;

    // Cargo cannot link one shared library of a workspace to another, so an empty one of that name stands in.
    let stand_in = out.join("libmpi.so");
    let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or("cc".into()));
    linker.args(["-shared", "-nostdlib", "-Wl,-soname,libmpi.so.12", "-xc", "/dev/null", "-o"]).arg(&stand_in);
    if !linker.status()?.success() {
        return Err(io::Error::other(format!("{linker:?} failed")));
    }
    for argument in ["-Wl,-soname,libmpifort.so.12,-rpath,$ORIGIN,--no-as-needed", &stand_in.to_string_lossy()] {
        println!("cargo::rustc-cdylib-link-arg={argument}");
    }
    Ok(())
}
