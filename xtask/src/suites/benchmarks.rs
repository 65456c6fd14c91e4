//! Runs benchmarks that were built for other MPIs, briefly, to see that they finish.

use std::process::Command;

use anyhow::Result;

use super::report::{Outcome, Verdict};
use super::{Site, capture, fetch, step};

const MT_OPTIONS: [&str; 8] = ["-thread_level", "multiple", "-repeat", "10", "-warmup", "1", "-count", "1,1024,262144"];

/// The Intel MPI Benchmarks, from conda-forge.
pub fn imb(site: &Site) -> Result<Vec<Outcome>> {
    let folder = fetch::conda(site, "imb", &["impi_rt"])?;
    let mut outcomes = Vec::new();
    for name in ["IMB-MPI1", "IMB-NBC", "IMB-RMA", "IMB-P2P", "IMB-MT"] {
        let program = folder.join("bin").join(name);
        site.check_library(site.mpiexec(1, 60).arg(&program).arg("-h"))?;
        // IMB-MT pairs its ranks.
        for ranks in if name == "IMB-MT" { [2, 4, 8] } else { [2, 3, 8] } {
            let mut job = site.mpiexec(ranks, 600);
            match name {
                "IMB-MT" => job.arg(&program).args(MT_OPTIONS).env("OMP_NUM_THREADS", "2"),
                "IMB-P2P" => job.arg(&program).args(["-iter", "3", "-msglog", "0:20", "-pause", "0"]),
                _ => job.arg(&program).args(["-npmin", &ranks.to_string(), "-iter", "3", "-msglog", "0:20"]),
            };
            let (succeeded, output) = capture(&mut job)?;
            let last_words = if name == "IMB-MT" { "AllReduceMT" } else { "All processes entering MPI_Finalize" };
            let finished = output.contains("# Benchmarking") && output.contains(last_words);
            outcomes.push(outcome(format!("{name} {ranks}"), succeeded && finished, output));
        }
    }
    Ok(outcomes)
}

/// NetPIPE's check of every byte received, from Debian.
pub fn netpipe(site: &Site) -> Result<Vec<Outcome>> {
    /// How many sizes NetPIPE tries up to a mebibyte.
    const SIZES: usize = 36;
    let folder = site.cached("netpipe", |folder| {
        fetch::apt_get(site, folder, &["download", "netpipe-mpich2"])?;
        step(Command::new("dpkg-deb").arg("-x").arg(fetch::downloaded(folder, ".deb")?).arg(folder.join("files")))
    })?;
    let job = || {
        let mut job = site.mpiexec(2, 120);
        job.arg(folder.join("files/usr/bin/NPmpich2")).args(["-i", "-n", "5", "-u", "1048576"]).current_dir(&folder);
        job
    };
    site.check_library(&mut job())?;
    let (succeeded, output) = capture(&mut job())?;
    let intact = output.matches("Integrity check passed").count() == SIZES;
    Ok(vec![outcome("NPmpich2 2".into(), succeeded && intact, output)])
}

pub(super) fn outcome(test: String, passed: bool, output: String) -> Outcome {
    Outcome { test, verdict: if passed { Verdict::Passed } else { Verdict::Failed(output) } }
}
