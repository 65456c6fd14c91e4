//! Runs a benchmark between two network namespaces, on Striate and on other libraries in turn, and prints the ratios.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use xtask::rig::Rig;

use crate::bench_files::{Row, median, record};
use crate::peer::Peer;

/// Gives the rank on each node a core of its own, in one way for all libraries.
const PIN: &str = r#"node=$(hostname); exec taskset -c $((${node#node} - 1)) "$@""#;

/// What to measure.
#[derive(clap::Args)]
pub struct Options {
    /// Installed trees of MPICH or Open MPI, each with bin, include and lib
    #[arg(required = true)]
    peers: Vec<PathBuf>,
    /// How many jobs each library runs, in turn with the others
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Another C program, which prints rows of a name, a tab and microseconds [default: benchmarks/network.c]
    #[arg(long)]
    source: Option<PathBuf>,
    /// The program's arguments
    #[arg(last = true)]
    arguments: Vec<String>,
}

pub fn run(options: &Options, striate: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    let mut libraries = options.peers.iter().map(|prefix| Peer::at(prefix)).collect::<Result<Vec<_>>>()?;
    libraries.insert(0, Peer::at(&striate()?)?);
    let (rig, source) = (Rig::new(2)?, options.source.clone().unwrap_or_else(|| Peer::benchmark("network")));
    let program = |index: usize| rig.folder().join(format!("program{index}"));
    let mut rows = Vec::new();
    for (index, library) in libraries.iter().enumerate() {
        library.compile_file(&source, &["-lmpi"], &program(index))?;
    }
    for index in (0..options.rounds).flat_map(|_| 0..libraries.len()) {
        let mut job = libraries[index].mpiexec_across(&rig);
        job.args(["sh", "-c", PIN, "pin"]).arg(program(index)).args(&options.arguments);
        let output = job.stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{job:?} failed ({})", output.status);
        record(&mut rows, (index, libraries.len()), &String::from_utf8_lossy(&output.stdout))?;
    }
    let names = libraries[1..].iter().map(|peer| peer.prefix.file_name().unwrap_or_default().display().to_string());
    println!("Median microseconds.\n\n| message | Striate | {} | × best peer |", names.collect::<Vec<_>>().join(" | "));
    println!("{}|", "|---".repeat(libraries.len() + 2));
    for Row { name, seconds: times } in rows {
        let medians = times.into_iter().map(median).collect::<Option<Vec<_>>>().context("a library left out a row")?;
        let best = medians[1..].iter().copied().fold(f64::INFINITY, f64::min);
        let times: Vec<_> = medians.iter().map(|micros| format!("{micros:.1}")).collect();
        println!("| {} | {} | {:.2} |", name.replace('\t', ", "), times.join(" | "), best / medians[0]);
    }
    Ok(())
}
