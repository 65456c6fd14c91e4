//! Runs programs on conda-forge's parallel HDF5 and PETSc, and times each beside the MPICH that those came with.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::benchmarks::outcome;
use super::report::Outcome;
use super::{Site, capture, step};
use crate::peer::Peer;

const PACKAGES: [&str; 5] = ["mpich", "mpi4py", "h5py=*=mpi_mpich*", "petsc=*=real*", "petsc4py"];
const SECONDS: u32 = 120;

/// h5py writes compressed chunks collectively.
pub fn h5py(site: &Site) -> Result<Vec<Outcome>> {
    run(site, "compressed_chunks.py", &["chunks"])
}

/// petsc4py solves a Poisson problem.
pub fn petsc(site: &Site) -> Result<Vec<Outcome>> {
    run(site, "poisson.py", &["cg", "hypre", "mumps"])
}

fn run(site: &Site, script: &str, cases: &[&str]) -> Result<Vec<Outcome>> {
    let create = |folder: &Path| {
        step(
            Command::new("micromamba")
                .args(["create", "-y", "-c", "conda-forge", "-p"])
                .arg(folder.join("env"))
                .args(PACKAGES),
        )
    };
    let environment = site.cached("applications", create)?.join("env");
    let (mpich, work) = (Peer::at(&environment)?, site.scratch("applications-work")?);
    let script = xtask::workspace().join("xtask/src/suites/programs").join(script);
    let job = |mut mpiexec: Command, case| {
        mpiexec.arg(environment.join("bin/python")).arg(&script).arg(case).current_dir(&work);
        mpiexec.env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1").env_remove("PYTHONOPTIMIZE");
        mpiexec
    };
    // This also has Python compile its modules, which neither library is then timed on.
    site.check_library(&mut job(site.mpiexec(1, SECONDS), cases[0]))?;
    let mut outcomes = Vec::new();
    for (ranks, &case) in [2, 8].into_iter().flat_map(|ranks| cases.iter().map(move |case| (ranks, case))) {
        let timed = |mpiexec| {
            let start = Instant::now();
            let (succeeded, output) = capture(&mut job(mpiexec, case))?;
            let passed = succeeded && output.contains(&format!("right on {ranks} ranks"));
            let time = format!("{}{:.1} s", if passed { "" } else { "failed after " }, start.elapsed().as_secs_f64());
            anyhow::Ok((passed, output, time))
        };
        let (passed, output, ours) = timed(site.mpiexec(ranks, SECONDS))?;
        let (.., theirs) = timed(mpich.mpiexec(ranks, SECONDS))?;
        println!("  {case} on {ranks} ranks: {ours}; on MPICH: {theirs}");
        outcomes.push(outcome(format!("{case} {ranks}"), passed, output));
    }
    Ok(outcomes)
}
