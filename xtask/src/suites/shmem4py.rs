//! Builds shmem4py with all its optional features, and runs its tests.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::report::Outcome;
use super::{Site, capture, fetch, mpi4py, step};

pub fn run(site: &Site, ranks: u32, transport: &str) -> Result<Vec<Outcome>> {
    let folder = site.cached("shmem4py", |folder| build(site, folder))?;
    let (python, tests) = (folder.join("venv/bin/python"), folder.join("source/test"));
    let job = |seconds| {
        let mut job = site.mpiexec(ranks, seconds);
        job.env("STRIATE_TRANSPORT", transport).current_dir(&tests);
        job
    };
    site.check_library(job(60).arg(&python).args(["-c", "from shmem4py import shmem"]))?;

    let logs = site.scratch(&format!("shmem4py/logs/{transport}-{ranks}"))?;
    let mut job = job(900);
    // Each rank reports for itself, and their lines must not mix.
    job.args(["sh", "-c", "exec \"$@\" 2>\"$0/$$.log\""]).arg(&logs).arg(&python);
    let (succeeded, launcher) = capture(job.args(["-m", "unittest", "discover", "-v"]))?;
    let logs = fs::read_dir(&logs)?.map(|log| Ok(String::from_utf8_lossy(&fs::read(log?.path())?).into_owned()));
    Ok(mpi4py::judge("the job", &logs.collect::<Result<Vec<_>>>()?, succeeded, &launcher))
}

fn build(site: &Site, folder: &Path) -> Result<()> {
    step(Command::new("python3").args(["-m", "venv", "venv"]).current_dir(folder))?;
    let pip = || {
        let mut pip = Command::new(folder.join("venv/bin/pip"));
        pip.current_dir(folder);
        pip
    };
    step(pip().args(["download", "--no-deps", "--no-binary", "shmem4py", "shmem4py==1.0.0"]))?;
    let mut tar = Command::new("tar");
    tar.arg("xf").arg(fetch::downloaded(folder, ".tar.gz")?).args(["--one-top-level=source", "--strip-components=1"]);
    step(tar.current_dir(folder))?;

    // It takes a library that it does not know for OpenSHMEM 1.4. The fullest one that it knows lists every feature.
    let known = fs::read_to_string(folder.join("source/src/libshmem/config/sandia.h"))?;
    let features: Vec<_> = known.split_whitespace().filter(|word| word.starts_with("PySHMEM_HAVE_")).collect();
    ensure!(!features.is_empty(), "shmem4py names no optional features");
    let flags = format!("-O0 -g0 -Werror=implicit-function-declaration -D{}", features.join(" -D"));
    // The build splits the compiler's name at spaces, so it is found through the path.
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([site.prefix.join("bin")].into_iter().chain(std::env::split_paths(&inherited)))?;
    let mut pip = pip();
    step(pip.args(["install", "--no-cache-dir", "numpy<2", "./source"]).env("PATH", path).env("CFLAGS", flags))
}
