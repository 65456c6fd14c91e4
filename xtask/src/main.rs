//! The command line of `cargo xtask`.

#![forbid(unsafe_code)]

mod bench_files;
mod bench_network;
mod bench_peers;
mod bench_shmem;
mod fuzz;
mod peer;
mod plot;
mod suites;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, Subcommand};
use xtask::Build;

/// Builds and installs Striate.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
struct Arguments {
    /// The cargo profile to build in; "dev" builds much sooner, and runs slower
    #[arg(long, global = true, default_value = "release")]
    profile: String,
    /// Link against the C library in this folder, so that the result runs on older systems
    #[arg(long, global = true)]
    sysroot: Option<PathBuf>,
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
        #[command(flatten)]
        tree: Tree,
    },
    /// Searches for inputs that break the parsers, guided by coverage
    Fuzz(fuzz::Options),
    /// Times messages, shapes from real codes and collectives beside other MPI libraries, and checks the data
    Bench {
        #[command(flatten)]
        options: bench_peers::Options,
        #[command(flatten)]
        tree: Tree,
    },
    /// Times collective writes and reads of distributed arrays beside other MPI libraries, and checks the data
    BenchFiles {
        #[command(flatten)]
        options: bench_files::Options,
        #[command(flatten)]
        tree: Tree,
    },
    /// Times messages between two network namespaces beside MPICH and Open MPI over TCP, and checks the data
    BenchNetwork {
        #[command(flatten)]
        options: bench_network::Options,
        #[command(flatten)]
        tree: Tree,
    },
    /// Times OpenSHMEM's strided transfers, small operations and collectives beside Open MPI's, and checks the data
    BenchShmem {
        #[command(flatten)]
        options: bench_shmem::Options,
        #[command(flatten)]
        tree: Tree,
    },
}

#[derive(clap::Args)]
struct Tree {
    /// An installed Striate to use [default: build and install this source tree]
    #[arg(long)]
    prefix: Option<PathBuf>,
}

impl Tree {
    fn prefix(self, build: &Build) -> Result<PathBuf> {
        self.prefix.map_or_else(|| install_among_products(build), Ok)
    }
}

fn main() -> Result<()> {
    let Arguments { profile, sysroot, task } = Arguments::parse();
    let build = sysroot.iter().try_fold(Build::new(&profile), |build, sysroot| build.against(sysroot))?;
    match task {
        Task::Install { prefix } => {
            xtask::install(&prefix, &build)?;
            println!("Installed. Put {} on your PATH.", std::path::absolute(prefix)?.join("bin").display());
            Ok(())
        }
        Task::Dist { out } => dist(&out.unwrap_or_else(|| xtask::target_dir().join("dist")), &build),
        Task::Example { name, ranks, arguments } => example(&name, ranks, &arguments, &build),
        Task::Bench { options, tree } => bench_peers::run(&options, || tree.prefix(&build)),
        Task::BenchFiles { options, tree } => bench_files::run(&options, || tree.prefix(&build)),
        Task::BenchNetwork { options, tree } => bench_network::run(&options, || tree.prefix(&build)),
        Task::BenchShmem { options, tree } => bench_shmem::run(&options, || tree.prefix(&build)),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Suites { names, tree } => {
            let chosen = suites::Suite::select(&names)?;
            suites::run(&chosen, &tree.prefix(&build)?)
        }
    }
}

fn install_among_products(build: &Build) -> Result<PathBuf> {
    let prefix = xtask::target_dir().join("install").join(build.profile());
    xtask::install(&prefix, build)?;
    Ok(prefix)
}

fn dist(out: &Path, build: &Build) -> Result<()> {
    std::fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let stage = tempfile::tempdir()?;
    let tree = stage.path().join(xtask::dist::RELEASE);
    xtask::install(&tree, build)?;
    println!("{}\n{}", xtask::dist::wheel(&tree, out)?.display(), xtask::dist::tarball(&tree, out)?.display());
    Ok(())
}

fn example(name: &str, ranks: u32, arguments: &[String], build: &Build) -> Result<()> {
    let folder = xtask::workspace().join("examples");
    let source = folder.join(format!("{name}.c"));
    if !source.exists() {
        let files = std::fs::read_dir(&folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let names: Vec<String> = files.filter_map(|file| Some(file.strip_suffix(".c")?.to_owned())).collect();
        bail!("there is no example {name:?}; there are: {}", names.join(", "));
    }
    let prefix = install_among_products(build)?;
    let program = prefix.join(name);
    run(Command::new(prefix.join("bin/mpicc")).args(["-O3", "-Wall", "-Wextra", "-o"]).args([&program, &source]))?;
    run(Command::new(prefix.join("bin/mpiexec")).args(["-n", &ranks.to_string()]).arg(&program).args(arguments))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}
