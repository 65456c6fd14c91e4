//! Runs `benchmarks/files.c` on Striate and on other libraries in turn, and prints the ratios.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use crate::peer::Peer;

/// Within one job. The first also pays for whatever the library sets up on first use.
const REPEATS: u32 = 3;
const SECONDS: u32 = 1800;

/// What to measure.
#[derive(clap::Args)]
pub struct Options {
    /// Installed trees of MPICH or Open MPI, each with bin, include and lib
    #[arg(required = true)]
    peers: Vec<PathBuf>,
    /// The numbers of ranks
    #[arg(short = 'n', long, value_delimiter = ',', default_value = "2")]
    ranks: Vec<u32>,
    /// The size of each array
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u32).range(1..16384))]
    mebibytes: u32,
    /// How many jobs each library runs, in turn with the others
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// A folder on the file system to measure [default: the temporary folder]
    #[arg(long)]
    folder: Option<PathBuf>,
}

/// The times of one operation on one array, for each library.
pub struct Row {
    pub name: String,
    pub seconds: Vec<Vec<f64>>,
}

pub fn run(options: &Options, striate: impl FnOnce() -> Result<PathBuf>) -> Result<()> {
    let mut libraries = options.peers.iter().map(|prefix| Peer::at(prefix)).collect::<Result<Vec<_>>>()?;
    let parent = options.folder.clone().unwrap_or_else(std::env::temp_dir);
    let data =
        tempfile::tempdir_in(&parent).with_context(|| format!("cannot make a folder in {}", parent.display()))?;
    libraries.insert(0, Peer::at(&striate()?)?);
    let products = tempfile::tempdir()?;
    let programs: Vec<_> = (0..libraries.len()).map(|index| products.path().join(index.to_string())).collect();
    libraries.iter().zip(&programs).try_for_each(|(library, program)| library.compile("files", &["-lmpi"], program))?;

    let names = libraries[1..].iter().map(|peer| peer.prefix.file_name().unwrap_or_default().display().to_string());
    println!("Median milliseconds for {} MiB, from open to close.\n", options.mebibytes);
    println!("| array | call | ranks | Striate | {} | × best peer |", names.collect::<Vec<_>>().join(" | "));
    println!("{}|", "|---".repeat(libraries.len() + 4));
    for &ranks in &options.ranks {
        let mut rows = Vec::new();
        for index in (0..options.rounds).flat_map(|_| 0..libraries.len()) {
            let mut job = libraries[index].mpiexec(ranks, SECONDS);
            job.arg(&programs[index]).arg(data.path().join("array"));
            let output = job
                .args([options.mebibytes, REPEATS].map(|number| number.to_string()))
                .stderr(Stdio::inherit())
                .output()?;
            ensure!(output.status.success(), "{job:?} failed ({})", output.status);
            record(&mut rows, (index, libraries.len()), &String::from_utf8_lossy(&output.stdout))?;
        }
        for Row { name, seconds } in rows {
            let medians =
                seconds.into_iter().map(median).collect::<Option<Vec<_>>>().context("a library left out a row")?;
            let times: Vec<_> = medians.iter().map(|seconds| format!("{:.1}", seconds * 1e3)).collect();
            let best = medians[1..].iter().copied().fold(f64::INFINITY, f64::min);
            println!("| {} | {ranks} | {} | {:.2} |", name.replace('\t', " | "), times.join(" | "), best / medians[0]);
        }
    }
    Ok(())
}

pub fn record(rows: &mut Vec<Row>, (library, libraries): (usize, usize), output: &str) -> Result<()> {
    for (name, seconds) in output.lines().filter_map(|line| line.rsplit_once('\t')) {
        let index = rows.iter().position(|row| row.name == name).unwrap_or_else(|| {
            rows.push(Row { name: name.into(), seconds: vec![Vec::new(); libraries] });
            rows.len() - 1
        });
        rows[index].seconds[library].push(seconds.parse().with_context(|| format!("{seconds:?} is not a time"))?);
    }
    Ok(())
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
