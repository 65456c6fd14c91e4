//! Runs `benchmarks/shmem.c` on Striate and on Open MPI in turn, and prints the ratios.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::bench_files::{Row, median, record};
use crate::peer::Peer;

const SECONDS: u32 = 300;
/// Open MPI is much faster on some rows if UCX may not copy by system call, and on others if it may. It gets the better.
const PEER_TRANSPORTS: [&str; 2] = ["sm,self", "posix,sysv,self"];

/// What to measure.
#[derive(clap::Args)]
pub struct Options {
    /// An installed Open MPI with OpenSHMEM, which has bin, include and lib
    peer: PathBuf,
    /// The number of PEs
    #[arg(short = 'n', long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(2..))]
    ranks: u32,
    /// How many jobs each library runs, in turn with the other
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
}

pub fn run(options: &Options, striate: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    let peer = Peer::at(&options.peer)?;
    ensure!(peer.prefix.join("lib/liboshmem.so").exists(), "{} has no lib/liboshmem.so", peer.prefix.display());
    let (libraries, products) = ([Peer::at(&striate()?)?, peer], tempfile::tempdir()?);
    let programs = ["striate", "peer"].map(|name| products.path().join(name));
    libraries[0].compile("shmem", &["-lshmem"], &programs[0])?;
    libraries[1].compile("shmem", &["-loshmem", "-lmpi"], &programs[1])?;

    let mut rows = Vec::new();
    let columns = 1 + PEER_TRANSPORTS.len();
    for column in (0..options.rounds).flat_map(|_| 0..columns) {
        let library = column.min(1);
        let mut job = libraries[library].mpiexec(options.ranks, SECONDS);
        job.envs(column.checked_sub(1).map(|index| ("UCX_TLS", PEER_TRANSPORTS[index])));
        let output = job.arg(&programs[library]).stderr(Stdio::inherit()).output()?;
        ensure!(output.status.success(), "{job:?} failed ({})", output.status);
        record(&mut rows, (column, columns), &String::from_utf8_lossy(&output.stdout))?;
    }

    println!("Median nanoseconds for a call, on {} PEs.\n", options.ranks);
    println!("| group | case | Striate | Open MPI | × |\n|---|---|---|---|---|");
    let mut groups: Vec<(String, Vec<f64>)> = Vec::new();
    for Row { name, seconds } in rows {
        let medians =
            seconds.into_iter().map(median).collect::<Option<Vec<_>>>().context("a library left out a row")?;
        let (group, case) = name.split_once('\t').context("a row has no group")?;
        let best = medians[1..].iter().copied().fold(f64::INFINITY, f64::min);
        let ratio = best / medians[0];
        println!("| {group} | {case} | {:.1} | {:.1} | {ratio:.2} |", medians[0] * 1e9, best * 1e9);
        match groups.iter_mut().find(|(known, _)| known == group) {
            Some((_, ratios)) => ratios.push(ratio),
            None => groups.push((group.into(), vec![ratio])),
        }
    }
    println!("\n| group | cases | × (geometric mean) | × (worst) |\n|---|---|---|---|");
    for (group, ratios) in groups {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        let worst = ratios.iter().copied().fold(f64::INFINITY, f64::min);
        println!("| {group} | {} | {mean:.2} | {worst:.2} |", ratios.len());
    }
    Ok(())
}
