//! Runs cargo and the C compiler to make the binaries of an installed tree.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::workspace;

/// Builds shared libraries in a cargo profile, side by side, and gives their paths. Each is a package and its file.
pub fn libraries<const N: usize>(profile: &str, wanted: [(&str, &str); N]) -> Result<[PathBuf; N]> {
    let packages = wanted.iter().flat_map(|&(package, _)| ["--package", package]);
    cargo(&["build"].into_iter().chain(packages).collect::<Vec<_>>(), profile, &[], wanted.map(|(_, file)| file))
}

/// Builds the command in a cargo profile, and gives its path.
///
/// It is linked statically where the C library allows. That takes a fifth off a short job, and keeps an
/// `LD_PRELOAD` that is meant for the ranks out of the launcher.
pub fn command(profile: &str) -> Result<PathBuf> {
    let archive = Command::new("cc").arg("-print-file-name=libc.a").output();
    let is_static = archive.is_ok_and(|found| found.stdout.starts_with(b"/"));
    let flags: &[&str] = if is_static { &["--", "-Ctarget-feature=+crt-static"] } else { &[] };
    cargo(&["rustc", "--package=striate-cli", "--bin=striate"], profile, flags, ["striate"]).map(|[command]| command)
}

fn cargo<const N: usize>(task: &[&str], profile: &str, last: &[&str], products: [&str; N]) -> Result<[PathBuf; N]> {
    let output = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .current_dir(workspace())
        .args(task)
        .args(["--profile", profile, "--message-format=json-render-diagnostics"])
        .args(last)
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo could not build {}", products.join(" and "));
    let built: Vec<_> = (String::from_utf8_lossy(&output.stdout).lines())
        .filter_map(|line| serde_json::from_str::<Value>(line).ok()?["filenames"].as_array().cloned())
        .flatten()
        .filter_map(|file| file.as_str().map(PathBuf::from))
        .collect();
    let found = products.map(|product| built.iter().find(|file| file.ends_with(product)).cloned());
    ensure!(found.iter().all(Option::is_some), "cargo did not name all of {}", products.join(" and "));
    Ok(found.map(Option::unwrap_or_default))
}

/// Compiles a C file of the workspace, with the compiler of `CC`.
fn compile(source: &str, flags: impl FnOnce(&mut Command) -> &mut Command, output: &Path) -> Result<()> {
    let compiler = std::env::var("CC").unwrap_or_default();
    let mut words = compiler.split_whitespace();
    let program = words.next().unwrap_or("cc");
    let mut command = Command::new(program);
    command.args(words).args(["-Wall", "-Wextra", "-Werror", "-s", "-o"]).arg(output).arg(workspace().join(source));
    let status = flags(&mut command)
        .status()
        .with_context(|| format!("cannot run the C compiler {program:?}; install one, or name it in CC"))?;
    ensure!(status.success(), "{program} could not build {}", output.display());
    Ok(())
}

/// Compiles the loader's audit library. It links nothing, since each library in it would load twice in every rank.
pub fn redirector(output: &Path) -> Result<()> {
    const FLAGS: &str = "-Os -shared -fPIC -nostdlib -ffreestanding -fno-stack-protector -fno-asynchronous-unwind-tables \
                         -Wl,-z,defs -Wl,-z,noseparate-code -Wl,-z,norelro";
    compile("crates/launch/audit/redirect.c", |cc| cc.args(FLAGS.split_whitespace()), output)
}

/// Compiles the program of `striate bench` for its place in the tree at `prefix`.
pub fn benchmark(prefix: &Path, output: &Path) -> Result<()> {
    let (include, library) = (prefix.join("include"), prefix.join("lib/libmpi.so.12"));
    let flags = ["-O3", "-Wl,-rpath,$ORIGIN/..", "-I"];
    compile("benchmarks/bench.c", |cc| cc.args(flags).arg(include).arg(library), output)
}
