//! The `striate` command. Under the names `mpiexec`, `mpirun`, `mpicc` and the like it is one of its subcommands.

#![forbid(unsafe_code)]

mod bench;
mod child;
mod compiler;
mod debug;
mod explain;
mod info;
mod manual;
mod modules;
mod status;
mod trace;
mod tune;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use striate_launch::Request;

use crate::compiler::Language;

/// Striate, an MPI runtime with MPICH's ABI.
#[derive(Parser)]
#[command(name = "striate", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Starts the ranks of a job (also called mpiexec and mpirun)
    Run(Verbatim),
    /// Compiles and links C with Striate (also called mpicc)
    Cc(Verbatim),
    /// Compiles and links C++ with Striate (also called mpicxx)
    Cxx(Verbatim),
    /// Compiles and links Fortran with Striate (also called mpifort, mpif90 and mpif77)
    Fort(Verbatim),
    /// Shows the kernels and the message protocols in use
    Info(info::Info),
    /// Records a job's calls, and reports them by call site, as a page and for Perfetto
    Trace(trace::Trace),
    /// Runs or attaches gdb to all ranks of a job, from one prompt
    Debug(debug::Debug),
    /// Shows who waits for whom in the jobs that are running on this host
    Status(status::Status),
    /// Shows a datatype's size, bounds, simplified layout and kernel, and draws its bytes
    Explain(explain::Explain),
    /// Times the algorithms of collectives on this machine, and writes the best to a file
    Tune(tune::Tune),
    /// Measures latency, bandwidth, scattered data and collectives on this machine
    Bench(bench::Bench),
    /// Prints the script that completes this command in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Writes completions and manual pages into a folder
    #[command(hide = true)]
    Share { folder: PathBuf },
    /// Starts the job that MPI_Comm_spawn has ordered
    #[command(hide = true)]
    Spawn,
    /// Runs this host's part of a job that `striate run` has started elsewhere
    #[command(hide = true)]
    Agent,
    /// Is the launcher of a job that another command watches
    #[command(hide = true)]
    Child(Verbatim),
    /// Holds a rank until its debugger has attached
    #[command(hide = true)]
    Hold(Verbatim),
}

/// Arguments whose grammar is another tool's.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Verbatim {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Command {
    /// Reads the command line. The other names go straight to their subcommand.
    fn from_process() -> Command {
        let mut words = std::env::args_os().peekable();
        let called = words.next().unwrap_or_default();
        // A wheel has scripts in place of links, and they pass their own name.
        let alias = words.peek().and_then(|word| Some(OsString::from(word.to_str()?.strip_prefix("--as=")?)));
        let name = PathBuf::from(alias.inspect(|_| drop(words.next())).unwrap_or(called));
        let name = name.file_stem().and_then(|stem| stem.to_str());
        let plain = name.and_then(|name| name.strip_suffix("_abi"));
        let verbatim = Verbatim { words: plain.map(|_| "-mpi-abi".into()).into_iter().chain(words).collect() };
        match plain.or(name) {
            Some("mpiexec" | "mpirun" | "oshrun") => Command::Run(verbatim),
            Some("mpicc" | "oshcc") => Command::Cc(verbatim),
            Some("mpicxx" | "mpic++" | "oshcxx" | "oshc++") => Command::Cxx(verbatim),
            Some("mpifort" | "mpif90" | "mpif77") => Command::Fort(verbatim),
            _ => Arguments::parse().command,
        }
    }

    fn execute(self) -> Result<u8> {
        match self {
            Command::Run(Verbatim { words }) => match Request::parse_for_site(words)? {
                Request::Run(options) => Ok(striate_launch::run(&options, &prefix()?)?),
                Request::Help => print(striate_launch::HELP.as_bytes()),
                Request::Version => print(concat!("mpiexec (Striate) ", env!("CARGO_PKG_VERSION"), "\n").as_bytes()),
            },
            Command::Cc(Verbatim { words }) => compiler::run(Language::C, words, &prefix()?),
            Command::Cxx(Verbatim { words }) => compiler::run(Language::Cxx, words, &prefix()?),
            Command::Fort(Verbatim { words }) => compiler::run(Language::Fortran, words, &prefix()?),
            Command::Trace(trace) => trace.run(),
            Command::Debug(debug) => debug.run(),
            Command::Child(Verbatim { words }) => {
                Command::Run(Verbatim { words: child::follow_parent(words)? }).execute()
            }
            Command::Hold(Verbatim { words }) => debug::hold(&words),
            Command::Explain(explain) => print(explain.report()?.as_bytes()),
            Command::Status(status) => print(status.report()?.as_bytes()),
            Command::Info(info) => print(info.report(&prefix()?)?.as_bytes()),
            Command::Spawn => Ok(striate_launch::run_spawned(Some(&prefix()?))),
            Command::Agent => Ok(striate_launch::run_agent(&prefix()?)?),
            Command::Bench(bench) => bench.run(&prefix()?),
            Command::Completions { shell } => print(&manual::completions(shell)),
            Command::Share { folder } => manual::write_all(&folder).map(|()| 0),
            Command::Tune(tune) => tune.run(&prefix()?),
        }
    }
}

/// The root of the installed tree, found from this program's own place in it.
fn prefix() -> Result<PathBuf> {
    let program = std::env::current_exe().context("cannot find where Striate is installed")?;
    Ok(program.ancestors().nth(2).unwrap_or(Path::new("/")).into())
}

/// Prints a command's whole answer, and gives its exit status.
fn print(text: &[u8]) -> Result<u8> {
    match std::io::stdout().write_all(text) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error).context("cannot print"),
        _ => Ok(0),
    }
}

fn main() -> ExitCode {
    ExitCode::from(Command::from_process().execute().unwrap_or_else(|error| {
        let _ = std::io::stderr().write_all(format!("striate: {error:#}\n").as_bytes());
        error.downcast_ref().map_or(1, striate_launch::Error::status)
    }))
}
