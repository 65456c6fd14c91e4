//! Runs the program of `striate bench` on Striate and on other libraries in turn, and prints the ratios.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::bench_files::{Row, median, record};
use crate::peer::Peer;
use crate::plot;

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
    /// A folder that gets a plot of each kind of work
    #[arg(long)]
    plots: Option<PathBuf>,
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
    let (mut works, mut table) = (Vec::new(), Vec::new());
    let best_peer = |times: &[f64]| times[1..].iter().copied().fold(f64::INFINITY, f64::min);
    println!("| work | case | µs | × best peer | × by hand |\n|---|---|---|---|---|");
    for (name, times) in rows.iter().filter(|(name, _)| !name.contains(" by hand\t")) {
        let (work, case) = name.split_once('\t').context("a row names no kind of work")?;
        let by_hand = rows.iter().find(|(other, _)| *other == format!("{work} by hand\t{case}"));
        let ratios = [Some(times), by_hand.map(|(_, hand)| hand)].map(|peers| Some(best_peer(peers?) / times[0]));
        println!("| {work} | {case} | {:.2} | {} | {} |", times[0], cell(ratios[0]), cell(ratios[1]));
        if !works.contains(&work) {
            works.push(work);
        }
        table.push((work, (case, ratios)));
    }
    println!("\nGeometric means, and the worst rows.\n");
    println!("| work | × best peer | worst | × by hand | worst |\n|---|---|---|---|---|");
    for work in works {
        let rows: Vec<_> = table.iter().filter(|row| row.0 == work).map(|row| row.1).collect();
        let [peer, hand] = [0, 1].map(|series| summary(rows.iter().filter_map(|row| row.1[series]).collect()));
        println!("| {work} | {peer} | {hand} |");
        if let Some(folder) = &options.plots {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
            let title = format!("{work}: how many times faster Striate is");
            plot::ratios(&folder.join(format!("{work}.svg")), &title, ["than the best peer", "than by hand"], &rows)?;
        }
    }
    Ok(())
}

fn cell(ratio: Option<f64>) -> String {
    ratio.map_or(String::new(), |ratio| format!("{ratio:.2}"))
}

fn summary(ratios: Vec<f64>) -> String {
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let worst = ratios.into_iter().reduce(f64::min);
    format!("{} | {}", cell(worst.and(Some(mean))), cell(worst))
}
