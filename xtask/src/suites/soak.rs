//! Runs mixed traffic for a long time, and holds what each rank uses to a flat line.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::benchmarks::outcome;
use super::report::Outcome;
use super::{Site, capture, step};

const RANKS: u32 = 8;
const SECONDS: u32 = 20 * 60;
/// Each figure, its unit, and by how much it may rise as tables and rings reach the largest size that the traffic needs.
const FIGURES: [(&str, &str, u64); 5] = [
    ("heap", " KiB", 128),
    ("resident", " KiB", 1024),
    ("shared", " KiB", 1024),
    ("mappings", "", 2),
    ("descriptors", "", 0),
];

pub fn run(site: &Site) -> Result<Vec<Outcome>> {
    let seconds = std::env::var("SOAK_SECONDS").map_or(Ok(SECONDS), |text| text.trim().parse());
    let seconds = seconds.context("SOAK_SECONDS must be a whole number")?;
    let (folder, source) = (site.scratch("soak")?, xtask::workspace().join("tests/c/soak.c"));
    let (program, mut compiler) = (folder.join("soak"), Command::new(site.prefix.join("bin/mpicc")));
    step(compiler.args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]).args([&program, &source]))?;
    let mut job = site.mpiexec(RANKS, seconds.saturating_add(300));
    job.arg(program).arg("threads_mix_all_kinds_of_traffic").env("SOAK_SECONDS", seconds.to_string());
    let (succeeded, output) = capture(job.env("TMPDIR", &folder))?;
    fs::write(folder.join("samples"), &output)?;
    let mut outcomes = vec![outcome("traffic".into(), succeeded, output.clone())];
    if succeeded {
        println!("  {} steps on each rank", series(&output, "steps").values().flatten().max().unwrap_or(&0));
        for (name, unit, slack) in FIGURES {
            let (rank, early, late) = steepest(&output, name)?;
            let words = format!("{name}: from {early} to {late}{unit} on rank {rank}, where it rose most");
            println!("  {words}");
            outcomes.push(outcome(name.into(), late <= early + slack, words));
        }
    }
    Ok(outcomes)
}

/// The samples of a figure, by rank.
fn series(output: &str, name: &str) -> BTreeMap<u64, Vec<u64>> {
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for line in output.lines() {
        let field = |name| line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok());
        if let Some((rank, value)) = field("rank").zip(field(name)) {
            series.entry(rank).or_default().push(value);
        }
    }
    series
}

/// The rank on which a figure rises most, with its medians in the second quarter and in the last. The first quarter
/// is for warming up.
fn steepest(output: &str, name: &str) -> Result<(u64, u64, u64)> {
    let median = |samples: &mut [u64]| *samples.select_nth_unstable(samples.len() / 2).1;
    let mut rises = Vec::new();
    for (rank, mut samples) in series(output, name) {
        let (all, quarter) = (samples.len(), samples.len() / 4);
        ensure!(quarter >= 4, "{all} samples are too few to show a trend; raise SOAK_SECONDS");
        rises.push((rank, median(&mut samples[quarter..2 * quarter]), median(&mut samples[all - quarter..])));
    }
    rises.into_iter().max_by_key(|&(_, early, late)| late as i64 - early as i64).context("the job printed no samples")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn samples(count: u64, heap: fn(u64, u64) -> u64) -> String {
        (0..2 * count).map(|at| format!("rank={} heap={}\n", at % 2, heap(at % 2, at / 2))).collect()
    }

    #[test]
    fn a_leak_on_one_rank_is_a_rise_and_warming_up_or_a_spike_is_none() {
        assert_eq!(steepest(&samples(16, |rank, time| 50 + (1 - rank) * time), "heap").unwrap(), (0, 56, 64));
        let settled = samples(16, |_, time| if time == 14 { 900 } else { time.min(4) });
        assert_eq!(steepest(&settled, "heap").unwrap(), (1, 4, 4));
        assert!(steepest(&settled, "mappings").is_err() && steepest(&samples(15, |_, _| 1), "heap").is_err());
    }
}
