//! Builds the fuzz targets with coverage on stable Rust, and runs them side by side under libFuzzer.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use anyhow::{Context, Result, ensure};

/// LLVM's counters and traced comparisons, which need no sanitizer and so no nightly compiler.
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

#[derive(clap::Args)]
pub struct Options {
    /// Targets such as layout or hosts; docs/testing.md lists them [default: all]
    targets: Vec<String>,
    /// How long each target runs
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let folder = xtask::target_dir().join("fuzz");
    let program = build(&folder)?;
    let listing = String::from_utf8(Command::new(&program).env_remove("FUZZ_TARGET").output()?.stdout)?;
    let mut names: Vec<&str> = listing.lines().collect();
    ensure!(!names.is_empty(), "{} lists no target", program.display());
    for wanted in &options.targets {
        ensure!(names.contains(&wanted.as_str()), "there is no target {wanted:?}; there are: {}", names.join(", "));
    }
    names.retain(|name| options.targets.is_empty() || options.targets.iter().any(|wanted| wanted == name));
    let searches: Vec<_> = names.iter().map(|name| start(&program, name, &folder, options.seconds)).collect();
    let mut failed = Vec::new();
    for (name, search) in names.into_iter().zip(searches) {
        match search.and_then(|search| finish(search, &log_of(&folder, name))) {
            Ok(figures) => println!("{name}: {figures}"),
            Err(error) => {
                println!("{name}: {error:#}");
                failed.push(name);
            }
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

/// The dev profile keeps the checks for overflow. Naming the target keeps the flags away from build scripts.
fn build(folder: &Path) -> Result<PathBuf> {
    let host = Command::new("rustc").args(["--print", "host-tuple"]).output().context("cannot run rustc")?;
    let host = String::from_utf8(host.stdout)?;
    let status = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()))
        .current_dir(xtask::workspace())
        .args(["build", "--package=striate-fuzz", "--features=libfuzzer", "--target", host.trim(), "--target-dir"])
        .arg(folder)
        .env("RUSTFLAGS", COVERAGE)
        .status()
        .context("cannot run cargo")?;
    ensure!(status.success(), "cargo could not build the fuzz targets; libFuzzer needs a C++ compiler");
    Ok(folder.join(host.trim()).join("debug/fuzz"))
}

fn log_of(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("{name}.log"))
}

fn start(program: &Path, name: &str, folder: &Path, seconds: u32) -> Result<Child> {
    let corpus = folder.join("corpus").join(name);
    fs::create_dir_all(&corpus)?;
    Command::new(program)
        .env("FUZZ_TARGET", name)
        .env("FUZZ_CORPUS", &corpus)
        // Each target limits its own processor time. This limit is on the clock, and only ends an endless loop.
        .args(["-timeout=300", "-report_slow_units=300", "-max_len=4096", "-print_final_stats=1"])
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-artifact_prefix={}-", folder.join(name).display()))
        .arg(&corpus)
        .stderr(File::create(log_of(folder, name))?)
        .spawn()
        .context("cannot start")
}

fn finish(mut search: Child, log: &Path) -> Result<String> {
    let status = search.wait()?;
    let text = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    let last = |label: &str| text.rsplit_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    let input = last("Test unit written to").unwrap_or("an input");
    ensure!(status.success(), "{input} breaks it; {} says how", log.display());
    let figures = last("number_of_executed_units:").zip(last(" cov:"));
    let (inputs, edges) = figures.with_context(|| format!("{} has no figures", log.display()))?;
    Ok(format!("no fault in {inputs} inputs, which reached {edges} edges"))
}
