//! Runs cargo and the C compiler to make the binaries of an installed tree.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace;

/// What cargo built.
pub struct Binaries {
    pub command: PathBuf,
    pub library: PathBuf,
}

/// Builds the command and the MPI library in a cargo profile.
pub fn binaries(profile: &str) -> Result<Binaries> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .current_dir(workspace())
        .args(["build", "--package=striate-cli", "--package=striate-mpi", "--profile", profile])
        .arg("--message-format=json-render-diagnostics")
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo could not build Striate");
    let files: Vec<PathBuf> = (String::from_utf8_lossy(&output.stdout).lines())
        .filter_map(|line| serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned())
        .flatten()
        .filter_map(|file| file.as_str().map(PathBuf::from))
        .collect();
    let named = |name: &str| {
        files.iter().find(|file| file.ends_with(name)).cloned().with_context(|| format!("cargo built no {name}"))
    };
    Ok(Binaries { command: named("striate")?, library: named("libmpi.so")? })
}

/// Compiles the loader's audit library. It links nothing, since each library in it would load twice in every rank.
pub fn redirector(output: &Path) -> Result<()> {
    let compiler = std::env::var("CC").unwrap_or_default();
    let mut words = compiler.split_whitespace();
    let program = words.next().unwrap_or("cc");
    let status = Command::new(program)
        .args(words)
        .args(["-Os", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-s"])
        .args(["-nostdlib", "-ffreestanding", "-fno-stack-protector", "-fno-asynchronous-unwind-tables"])
        .args(["-Wl,-z,defs", "-Wl,-z,noseparate-code", "-Wl,-z,norelro", "-o"])
        .arg(output)
        .arg(workspace().join("crates/launch/audit/redirect.c"))
        .status()
        .with_context(|| format!("cannot run the C compiler {program:?}; install one, or name it in CC"))?;
    ensure!(status.success(), "{program} could not build {}", output.display());
    Ok(())
}
