//! The command line of `cargo xtask`.

#![forbid(unsafe_code)]

mod bench_files;
mod bench_network;
mod bench_peers;
mod bench_shmem;
mod fuzz;
mod peer;
mod suites;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, Subcommand};

/// Builds and installs Striate.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
struct Arguments {
    /// The cargo profile to build in; "dev" builds much sooner, and runs slower
    #[arg(long, global = true, default_value = "release")]
    profile: String,
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Installs the command, the library, the header and pkg-config files in a tree that can be moved
    Install {
        /// The folder that gets bin, include and lib
        prefix: PathBuf,
    },
    /// Makes a wheel for pip, and a tarball of a tree that can be moved
    Dist {
        /// The folder that gets them [default: dist among the build products]
        #[arg(long)]
        out: Option<PathBuf>,
    },
    /// Installs Striate among the build products, then compiles and runs a program from examples/
    Example {
        /// The program's name, such as "halo"
        name: String,
        /// How many ranks to start
        #[arg(short = 'n', long, default_value_t = 4)]
        ranks: u32,
        /// Arguments for the program
        arguments: Vec<String>,
    },
    /// Fetches other projects' test suites, runs them against Striate, and prints the counts
    Suites {
        /// Suites such as mpich, mpich/f08, mpi4py/2 or scalapack; docs/testing.md lists them [default: all]
        names: Vec<String>,
        /// An installed Striate to test [default: build and install this source tree]
        #[arg(long)]
        prefix: Option<PathBuf>,
    },
    /// Searches for inputs that break the parsers, guided by coverage
    Fuzz(fuzz::Options),
    /// Times messages, shapes from real codes and collectives beside other MPI libraries, and checks the data
    Bench {
        #[command(flatten)]
        options: bench_peers::Options,
        /// An installed Striate to measure [default: build and install this source tree]
        #[arg(long)]
        prefix: Option<PathBuf>,
    },
    /// Times collective writes and reads of distributed arrays beside other MPI libraries, and checks the data
    BenchFiles {
        #[command(flatten)]
        options: bench_files::Options,
        /// An installed Striate to measure [default: build and install this source tree]
        #[arg(long)]
        prefix: Option<PathBuf>,
    },
    /// Times messages between two network namespaces beside MPICH and Open MPI over TCP, and checks the data
    BenchNetwork {
        #[command(flatten)]
        options: bench_network::Options,
        /// An installed Striate to measure [default: build and install this source tree]
        #[arg(long)]
        prefix: Option<PathBuf>,
    },
    /// Times OpenSHMEM's strided transfers, small operations and collectives beside Open MPI's, and checks the data
    BenchShmem {
        #[command(flatten)]
        options: bench_shmem::Options,
        /// An installed Striate to measure [default: build and install this source tree]
        #[arg(long)]
        prefix: Option<PathBuf>,
    },
}

fn main() -> Result<()> {
    let Arguments { profile, task } = Arguments::parse();
    match task {
        Task::Install { prefix } => {
            xtask::install(&prefix, &profile)?;
            println!("Installed. Put {} on your PATH.", std::path::absolute(prefix)?.join("bin").display());
            Ok(())
        }
        Task::Dist { out } => dist(&out.unwrap_or_else(|| xtask::target_dir().join("dist")), &profile),
        Task::Example { name, ranks, arguments } => example(&name, ranks, &arguments, &profile),
        Task::Bench { options, prefix } => {
            bench_peers::run(&options, || prefix.map_or_else(|| install_among_products(&profile), Ok))
        }
        Task::BenchFiles { options, prefix } => {
            bench_files::run(&options, || prefix.map_or_else(|| install_among_products(&profile), Ok))
        }
        Task::BenchNetwork { options, prefix } => {
            bench_network::run(&options, || prefix.map_or_else(|| install_among_products(&profile), Ok))
        }
        Task::BenchShmem { options, prefix } => {
            bench_shmem::run(&options, || prefix.map_or_else(|| install_among_products(&profile), Ok))
        }
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Suites { names, prefix } => {
            let chosen = suites::Suite::select(&names)?;
            suites::run(&chosen, &prefix.map_or_else(|| install_among_products(&profile), Ok)?)
        }
    }
}

fn install_among_products(profile: &str) -> Result<PathBuf> {
    let prefix = xtask::target_dir().join("install").join(profile);
    xtask::install(&prefix, profile)?;
    Ok(prefix)
}

fn dist(out: &Path, profile: &str) -> Result<()> {
    std::fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let stage = tempfile::tempdir()?;
    let tree = stage.path().join(xtask::dist::RELEASE);
    xtask::install(&tree, profile)?;
    println!("{}\n{}", xtask::dist::wheel(&tree, out)?.display(), xtask::dist::tarball(&tree, out)?.display());
    Ok(())
}

fn example(name: &str, ranks: u32, arguments: &[String], profile: &str) -> Result<()> {
    let folder = xtask::workspace().join("examples");
    let source = folder.join(format!("{name}.c"));
    if !source.exists() {
        let files = std::fs::read_dir(&folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let names: Vec<String> = files.filter_map(|file| Some(file.strip_suffix(".c")?.to_owned())).collect();
        bail!("there is no example {name:?}; there are: {}", names.join(", "));
    }
    let prefix = install_among_products(profile)?;
    let program = prefix.join(name);
    run(Command::new(prefix.join("bin/mpicc")).args(["-O3", "-Wall", "-Wextra", "-o"]).args([&program, &source]))?;
    run(Command::new(prefix.join("bin/mpiexec")).args(["-n", &ranks.to_string()]).arg(&program).args(arguments))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}
