//! Lays out the installed tree. No file in it names the prefix, so it can be moved.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use striate_mpi_spec::{Abi, Dialect, c_header, fortran_header, fortran_modules};

use crate::Build;

const COMMAND_NAMES: &[&str] =
    &["mpiexec", "mpirun", "mpicc", "mpicxx", "mpic++", "mpicc_abi", "mpicxx_abi", "mpifort", "mpif90", "mpif77"];
const SHMEM_COMMAND_NAMES: [&str; 4] = ["oshrun", "oshcc", "oshcxx", "oshc++"];
const LIBRARY_NAMES: [&str; 3] = ["libmpi.so", "libmpich.so", "libmpich.so.12"];
const FORTRAN_LIBRARY_NAMES: [&str; 3] = ["libmpifort.so", "libmpichfort.so", "libmpichfort.so.12"];
const PKG_CONFIG_NAMES: [&str; 5] = ["striate", "mpi", "mpi-c", "mpi-cxx", "mpich"];

/// Builds Striate and installs it under `prefix`. Jobs that are running from there go on.
pub fn install(prefix: &Path, build: &Build) -> Result<()> {
    // Before the build, so that a prefix that cannot be written is found out at once.
    for folder in ["bin", "include/mpp", "lib/pkgconfig", "lib/striate"].map(|folder| prefix.join(folder)) {
        fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let [library, standard, fortran, devices] = build.dynamic([
        ("striate-libmpi", "libmpi.so"),
        ("striate-libmpi-abi", "libmpi_abi.so"),
        ("striate-libmpifort", "libmpifort.so"),
        ("striate-device", "striate-devices"),
    ])?;
    let command = build.command()?;
    let copy = |from: &Path, to: &str| replace(&prefix.join(to), Some(0o755), |new| Ok(fs::copy(from, new).map(drop)?));
    let write = |to: &str, text: &str| replace(&prefix.join(to), Some(0o644), |new| Ok(fs::write(new, text)?));
    let link = |to: &str, target: &str| replace(&prefix.join(to), None, |new| Ok(symlink(target, new)?));

    write("include/mpi.h", &c_header(Abi::Mpich))?;
    write("include/mpi_abi.h", &c_header(Abi::Standard))?;
    write("include/striate.h", include_str!("../../crates/mpi/striate.h"))?;
    copy(&library, "lib/libmpi.so.12")?;
    copy(&standard, "lib/libmpi_abi.so.1")?;
    link("lib/libmpi_abi.so", "libmpi_abi.so.1")?;
    link("lib/striate/libmpi_abi.so.1", "../libmpi_abi.so.1")?;
    replace(&prefix.join("lib/striate/redirect.so"), Some(0o755), |new| build.redirector(new))?;
    copy(&command, "bin/striate")?;
    copy(&devices, "lib/striate/devices")?;
    for name in LIBRARY_NAMES {
        link(&format!("lib/{name}"), "libmpi.so.12")?;
    }
    for name in ["libmpi.so.12", "libmpich.so.12"] {
        link(&format!("lib/striate/{name}"), "../libmpi.so.12")?;
    }
    for name in COMMAND_NAMES {
        link(&format!("bin/{name}"), "striate")?;
    }
    for name in PKG_CONFIG_NAMES {
        write(&format!("lib/pkgconfig/{name}.pc"), PKG_CONFIG)?;
    }

    for (name, text) in striate_shmem_spec::headers() {
        write(&format!("include/{name}"), &text)?;
    }
    link("lib/libshmem.so", "libmpi.so.12")?;
    for name in SHMEM_COMMAND_NAMES {
        link(&format!("bin/{name}"), "striate")?;
    }
    write("lib/pkgconfig/striate-shmem.pc", &PKG_CONFIG.replace("-lmpi", "-lshmem"))?;

    write("include/mpif.h", &fortran_header())?;
    write("lib/striate/modules-gfortran.f90", &fortran_modules(Dialect::Gfortran))?;
    write("lib/striate/modules-portable.f90", &fortran_modules(Dialect::Portable))?;
    copy(&fortran, "lib/libmpifort.so.12")?;
    for name in FORTRAN_LIBRARY_NAMES {
        link(&format!("lib/{name}"), "libmpifort.so.12")?;
    }
    for name in ["libmpifort.so.12", "libmpichfort.so.12"] {
        link(&format!("lib/striate/{name}"), "../libmpifort.so.12")?;
    }
    for name in ["striate-fort", "mpi-fort"] {
        write(&format!("lib/pkgconfig/{name}.pc"), &PKG_CONFIG.replace("-lmpi", "-lmpifort -lmpi"))?;
    }
    replace(&prefix.join("lib/striate/bench"), Some(0o755), |new| build.benchmark(prefix, new))?;
    let shared = Command::new(prefix.join("bin/striate")).arg("share").arg(prefix.join("share")).status()?;
    ensure!(shared.success(), "cannot install the completions and the manual pages");
    install_modules(prefix)
}

/// Builds the Fortran modules into the tree, if there is a compiler. Without them `mpifort` builds its own.
fn install_modules(prefix: &Path) -> Result<()> {
    let mut mpifort = Command::new(prefix.join("bin/mpifort"));
    let output = mpifort.arg("--install-modules").output().context("cannot run the installed mpifort")?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        eprint!("No Fortran modules are installed; mpifort will build them when it is first used.\n{reason}");
    }
    Ok(())
}

const PKG_CONFIG: &str = concat!(
    "prefix=${pcfiledir}/../..\n",
    "includedir=${prefix}/include\n",
    "libdir=${prefix}/lib\n\n",
    "Name: Striate\n",
    "Description: An MPI library with MPICH's ABI\n",
    "Version: ",
    env!("CARGO_PKG_VERSION"),
    "\nCflags: -I${includedir}\n",
    "Libs: -L${libdir} -Wl,-rpath,${libdir} -lmpi\n",
);

/// Has `make` create a file beside `path`, then renames it over `path`. A process that has the old file mapped
/// keeps it, and none sees half of the new one.
fn replace(path: &Path, mode: Option<u32>, make: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let new = path.with_file_name(format!(".striate-install-{}", std::process::id()));
    let _ = fs::remove_file(&new);
    let outcome = make(&new).and_then(|()| {
        if let Some(mode) = mode {
            fs::set_permissions(&new, Permissions::from_mode(mode))?;
        }
        Ok(fs::rename(&new, path)?)
    });
    if outcome.is_err() {
        let _ = fs::remove_file(&new);
    }
    outcome.with_context(|| format!("cannot install {}", path.display()))
}
