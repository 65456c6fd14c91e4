//! Prints the figures of the Rust API as ratios from one run: `cargo bench -p striate`, on an idle machine.
//!
//! Each measurement is a job of its own, which prints lines of a name and a number. The C ping-pong runs on the tree
//! at `STRIATE_TEST_PREFIX`, or on one that is built for it. `pdgemr2d` runs on whichever of Debian's MPICH and Open
//! MPI has its headers and its ScaLAPACK installed.

mod jobs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

const RANKS: usize = 2;
/// Every job runs so often, in turn with the others, and each figure is the median.
const ROUNDS: usize = 5;

#[derive(Default)]
struct Figures(BTreeMap<String, Vec<f64>>);

impl Figures {
    fn add(&mut self, label: &str, job: &mut Command) -> Result<()> {
        let ended = job.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {job:?}"))?;
        ensure!(ended.status.success(), "{job:?} failed");
        for line in String::from_utf8(ended.stdout)?.lines() {
            let (name, number) = line.rsplit_once(' ').with_context(|| format!("{job:?} printed {line:?}"))?;
            self.0.entry(format!("{label} {name}")).or_default().push(number.parse()?);
        }
        Ok(())
    }

    fn median(&self, name: &str) -> f64 {
        jobs::median(self.0[name].clone())
    }
}

/// Compiles one of the C programs beside this file, and gives the command that runs it.
fn c_job(name: &str, [compiler, launcher]: [&Path; 2], libraries: &[&str]) -> Result<Command> {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("benches/figures/{name}.c"));
    let program =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(name).with_extension(compiler.extension().unwrap_or_default());
    let mut compile = Command::new(compiler);
    compile.args(["-O2", "-Wall", "-Wextra", "-Werror"]).arg(source).args(libraries).arg("-o").arg(&program);
    ensure!(compile.stderr(Stdio::null()).status()?.success(), "{compile:?} fails");
    let mut job = Command::new(launcher);
    job.args(["-n", &RANKS.to_string()]).arg(program).env_remove("LD_LIBRARY_PATH");
    job.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
    Ok(job)
}

fn rust_job(name: &str) -> Result<Command> {
    let mut job = Command::new(std::env::current_exe()?);
    job.arg(name);
    Ok(job)
}

fn installed() -> Result<PathBuf> {
    if let Some(prefix) = std::env::var_os("STRIATE_TEST_PREFIX") {
        return Ok(prefix.into());
    }
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("prefix");
    let installed = Command::new(env!("CARGO")).args(["xtask", "install"]).arg(&prefix).status()?;
    ensure!(installed.success(), "cannot install Striate for the C ping-pong");
    Ok(prefix)
}

fn report() -> Result<()> {
    let bin = installed()?.join("bin");
    let c_ping_pong = c_job("ping_pong", [&bin.join("mpicc"), &bin.join("mpiexec")], &[])?;
    let mut jobs = vec![("rust", rust_job("ping-pong")?), ("c", c_ping_pong), ("rust", rust_job("redistribute")?)];
    let mut peers = Vec::new();
    for peer in ["mpich", "openmpi"] {
        let [compiler, launcher] = ["mpicc", "mpiexec"].map(|tool| PathBuf::from(format!("{tool}.{peer}")));
        match c_job("pdgemr2d", [&compiler, &launcher], &[&format!("-l:libscalapack-{peer}.so.2.2")]) {
            Ok(job) => {
                jobs.push((peer, job));
                peers.push(peer);
            }
            Err(cause) => eprintln!("skipping pdgemr2d on {peer}: {cause}"),
        }
    }
    let mut figures = Figures::default();
    for _ in 0..ROUNDS {
        jobs.iter_mut().try_for_each(|(label, job)| figures.add(label, job))?;
    }
    figures.add("rust", &mut rust_job("budget")?)?;

    let assign = figures.median("rust assign");
    println!("block to cyclic, 2^24 doubles on {RANKS} ranks: {:.2} ms", 1e3 * assign);
    let others = ["back", "budgeted", "memcpy", "gets"].map(|name| format!("rust {name}"));
    for name in others.into_iter().chain(peers.iter().map(|peer| format!("{peer} pdgemr2d"))) {
        let time = figures.median(&name);
        println!("  {name:<18} {:9.2} ms  {:7.2} times as long", 1e3 * time, time / assign);
    }
    println!("memory added on a rank by moving 1 GiB under a budget of 1 MiB:");
    for name in ["plan", "stream"] {
        println!("  {name:<18} {:9.2} MiB", figures.median(&format!("rust {name}")) / f64::from(1 << 20));
    }
    println!("ping-pong, one way:");
    for bytes in jobs::SIZES {
        let [rust, c] = ["rust", "c"].map(|language| 1e6 * figures.median(&format!("{language} {bytes}")));
        println!("  {bytes:>8} bytes  Rust {rust:8.3} us  C {c:8.3} us  Rust over C {:.2}", rust / c);
    }
    Ok(())
}

fn main() -> Result<ExitCode> {
    Ok(match std::env::args().nth(1).as_deref() {
        Some("redistribute") => striate::run(RANKS, |world| Ok(jobs::redistribute(world)?)),
        Some("budget") => striate::run(RANKS, |world| Ok(jobs::budget(world)?)),
        Some("ping-pong") => striate::run(RANKS, |world| Ok(jobs::ping_pong(world)?)),
        // Only `cargo bench` passes this flag, and `cargo test --all-targets` does not.
        _ if std::env::args().any(|argument| argument == "--bench") => report().map(|()| ExitCode::SUCCESS)?,
        _ => ExitCode::SUCCESS,
    })
}
