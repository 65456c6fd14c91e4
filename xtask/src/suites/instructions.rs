//! Counts the instructions of a small message under callgrind. Unlike a time, that does not depend on the load.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use super::report::{Outcome, Verdict};
use super::{Site, step};

const TRIPS: u64 = 2000;
/// For a release build on x86-64: a tenth above what each call takes.
const BUDGETS: [(&str, u64); 2] = [("send", 360), ("receive", 470)];

pub fn run(site: &Site) -> Result<Vec<Outcome>> {
    let folder = site.scratch("instructions")?;
    let program = folder.join("small_messages");
    let source = xtask::workspace().join("xtask/src/suites/programs/small_messages.c");
    let mut mpicc = Command::new(site.prefix.join("bin/mpicc"));
    step(mpicc.args(["-O2", "-Wall", "-Wextra", "-Werror", "-o"]).args([&program, &source]))?;
    let count = |(call, budget): (&str, u64)| {
        let mut job = site.mpiexec(2, 120);
        job.args(["valgrind", "--tool=callgrind", "--callgrind-out-file=counts.%q{PMI_RANK}"]);
        job.arg(format!("--toggle-collect=counted_{call}")).arg(&program).arg(TRIPS.to_string());
        step(job.current_dir(&folder))?;
        let counts = fs::read_to_string(folder.join("counts.0"))?;
        let total = counts.lines().find_map(|line| line.strip_prefix("totals: ")?.parse::<u64>().ok());
        let each = total.filter(|&total| total > 0).context("callgrind counted nothing")? / TRIPS;
        let words = format!("a {call} of 8 bytes takes {each} instructions, and may take {budget}");
        println!("{words}");
        Ok(Outcome {
            test: call.into(),
            verdict: if each <= budget { Verdict::Passed } else { Verdict::Failed(words) },
        })
    };
    BUDGETS.into_iter().map(count).collect()
}
