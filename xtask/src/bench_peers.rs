//! Runs the program of `striate bench` on Striate and on other libraries in turn, and prints the ratios.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::bench_files::{Row, median, record};
use crate::peer::Peer;

/// What to measure.
#[derive(clap::Args)]
pub struct Options {
    /// Installed trees of MPICH or Open MPI, each with bin, include and lib
    #[arg(required = true)]
    peers: Vec<PathBuf>,
    /// How many jobs each library runs, in turn with the others
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The ranks of each job
    #[arg(short = 'n', long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..))]
    ranks: u32,
}

pub fn run(options: &Options, striate: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    let mut libraries = options.peers.iter().map(|prefix| Peer::at(prefix)).collect::<Result<Vec<_>>>()?;
    libraries.insert(0, Peer::at(&striate()?)?);
    let (folder, mut rows) = (tempfile::tempdir()?, Vec::new());
    let program = |index: usize| folder.path().join(index.to_string());
    for (index, library) in libraries.iter().enumerate() {
        library.compile("bench", &["-O3", "-march=native", "-lmpi"], &program(index))?;
    }
    for index in (0..options.rounds).flat_map(|_| 0..libraries.len()) {
        let mut job = libraries[index].mpiexec(options.ranks, 600);
        let output = job.arg(program(index)).arg("--rows").stdin(Stdio::null()).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{job:?} failed ({})", output.status);
        record(&mut rows, (index, libraries.len()), &String::from_utf8_lossy(&output.stdout))?;
    }
    let medians = |Row { name, seconds }| Some((name, seconds.into_iter().map(median).collect::<Option<Vec<_>>>()?));
    let rows = rows.into_iter().map(medians).collect::<Option<Vec<_>>>().context("a library left out a row")?;
    let least = |times: &[f64]| times.iter().copied().fold(f64::INFINITY, f64::min);
    println!("| work | case | µs | × best peer | × by hand |\n|---|---|---|---|---|");
    for (name, times) in rows.iter().filter(|(name, _)| !name.contains(" by hand\t")) {
        let by_hand = rows.iter().find(|(other, _)| *other == name.replace('\t', " by hand\t"));
        let by_hand = by_hand.map_or(String::new(), |(_, hand)| format!("{:.2}", least(&hand[1..]) / times[0]));
        println!(
            "| {} | {:.2} | {:.2} | {by_hand} |",
            name.replace('\t', " | "),
            times[0],
            least(&times[1..]) / times[0]
        );
    }
    Ok(())
}
