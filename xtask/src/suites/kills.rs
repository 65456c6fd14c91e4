//! Kills ranks at seeded moments in many jobs, and times how soon the survivors learn of a death.

use std::process::Command;

use anyhow::{Context, Result};
use xtask::rig::Rig;

use super::report::{Outcome, Verdict};
use super::{Site, step};

pub fn run(site: &Site, runs: u32, across_hosts: bool) -> Result<Vec<Outcome>> {
    let (program, source) = (site.scratch("kills")?.join("chaos"), xtask::workspace().join("tests/c/chaos.c"));
    let mut mpicc = Command::new(site.prefix.join("bin/mpicc"));
    step(mpicc.args(["-O2", "-Wall", "-Wextra", "-Werror"]).arg(source).arg("-o").arg(&program))?;
    let rig = across_hosts.then(|| Rig::new(3)).transpose()?;
    let judge = |seed| {
        let outcome = xtask::kills::run(&site.prefix, &program, rig.as_ref(), seed);
        let verdict = outcome.map_or_else(|error| Verdict::Failed(format!("{error:#}")), |()| Verdict::Passed);
        Outcome { test: format!("seed {seed}"), verdict }
    };
    let outcomes = (0..runs).map(judge).collect();
    if !across_hosts {
        let time = |_| {
            let mut job = site.mpiexec(4, 60);
            let printed = job.arg("--survive").arg(&program).arg("latency").output()?.stdout;
            String::from_utf8_lossy(&printed).trim().parse().context("the job printed no time")
        };
        let mut times = (0..21).map(time).collect::<Result<Vec<f64>>>()?;
        times.sort_by(f64::total_cmp);
        println!(
            "  an allreduce failed on all survivors {} ms after a death, and at worst {} ms",
            times[10], times[20]
        );
    }
    Ok(outcomes)
}
