//! Installs the wheel into a new Python environment, and uses it with no variable set.

use std::process::Command;

use anyhow::Result;

use super::report::{Outcome, Verdict};
use super::{Site, capture, mpi4py, step};

const SUM: &str = "from mpi4py import MPI; \
                   print(MPI.COMM_WORLD.allreduce(1), MPI.Get_library_version().split()[0].rstrip('\\0'))";
const FUTURES: &str = "from mpi4py.futures import MPIPoolExecutor as Pool; pool = Pool(3); \
                       print(sum(pool.map(abs, range(-9, 0)))); pool.shutdown()";

pub fn run(site: &Site) -> Result<Vec<Outcome>> {
    let folder = site.scratch("wheel/a new place")?;
    let (wheel, bin) = (xtask::dist::wheel(&site.prefix, &folder)?, folder.join("env/bin"));
    step(Command::new("python3").args(["-m", "venv", "env"]).current_dir(&folder))?;
    step(Command::new(bin.join("pip")).args(["install", "--only-binary", ":all:", mpi4py::REQUIREMENT]).arg(wheel))?;

    let halo = xtask::workspace().join("examples/halo.c").display().to_string();
    let histogram = xtask::workspace().join("examples/histogram.c").display().to_string();
    let uses: [(&str, &str, &[&str], &str); 9] = [
        ("python alone", "python", &["-c", SUM], "1 Striate\n"),
        ("python under mpiexec", "mpiexec", &["-n", "2", "env/bin/python", "-c", SUM], "2 Striate\n2 Striate\n"),
        ("mpi4py.futures", "python", &["-c", FUTURES], "45\n"),
        ("mpicc", "mpicc", &["-O2", &halo, "-o", "halo"], ""),
        ("its program", "mpirun", &["-n", "2", "./halo"], ""),
        ("mpicc_abi", "mpicc_abi", &["-O2", &halo, "-o", "halo-abi"], ""),
        ("that program", "mpirun", &["-n", "2", "./halo-abi"], ""),
        ("oshcc", "oshcc", &["-O2", &histogram, "-o", "histogram", "-lshmem"], ""),
        ("the histogram", "oshrun", &["-n", "2", "./histogram"], "every bin is correct"),
    ];
    let outcome = |(test, program, arguments, wanted): (&str, &str, &[&str], &str)| {
        let mut command = Command::new(bin.join(program));
        let (succeeded, output) =
            capture(command.args(arguments).current_dir(&folder).env_clear().env("PATH", "/usr/bin:/bin"))?;
        let verdict = if succeeded && output.contains(wanted) { Verdict::Passed } else { Verdict::Failed(output) };
        Ok(Outcome { test: test.into(), verdict })
    };
    uses.into_iter().map(outcome).collect()
}
