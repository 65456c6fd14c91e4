//! Runs Fortran programs that were built for MPICH, or on Debian's libraries for it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};

use super::benchmarks::outcome;
use super::report::Outcome;
use super::{Site, capture, fetch, step};

const SECONDS: u32 = 300;
/// The ScaLAPACK testers that are timed, with how many tests each passes on two ranks and on four or more.
const TIMED: [(&str, [u32; 2]); 4] =
    [("xdlu", [60, 240]), ("xdllt", [108, 432]), ("xdqr", [88, 352]), ("xdinv", [160, 320])];
/// The other testers in double precision that end with a summary.
const UNTIMED: [&str; 12] =
    ["xddblu", "xddtlu", "xdgblu", "xdpbllt", "xdptllt", "xdbrd", "xdhrd", "xdtrd", "xdls", "xdsep", "xdnep", "xzevc"];

/// Debian's packages, unpacked in the cache.
struct Packages {
    root: PathBuf,
    /// The name of the folders for this architecture, such as `x86_64-linux-gnu`.
    triplet: String,
}

impl Packages {
    fn unpack(site: &Site, name: &str, packages: &[&str]) -> Result<Self> {
        let folder = site.cached(name, |folder| {
            fetch::apt_get(site, folder, &[&["download"], packages].concat())?;
            let unpack = |package| {
                let archive = fetch::downloaded(folder, &format!("{package}_"))?;
                step(Command::new("dpkg-deb").arg("-x").arg(archive).arg(folder.join("files")))
            };
            packages.iter().try_for_each(unpack)
        })?;
        Ok(Self { root: folder.join("files"), triplet: format!("{}-linux-gnu", std::env::consts::ARCH) })
    }

    fn lib(&self) -> PathBuf {
        self.root.join("usr/lib").join(&self.triplet)
    }

    /// Lets a command find the libraries.
    fn lend(&self, mut command: Command) -> Result<Command> {
        command.env("LD_LIBRARY_PATH", std::env::join_paths(["", "blas", "lapack"].map(|part| self.lib().join(part)))?);
        Ok(command)
    }
}

/// ScaLAPACK's testers: sixteen on the four ranks that their inputs are for, and otherwise four, timed beside MPICH.
pub fn scalapack(site: &Site, ranks: u32) -> Result<Vec<Outcome>> {
    let wanted = ["scalapack-mpi-test", "scalapack-test-common", "libscalapack-mpich2.2", "libblas3", "liblapack3"];
    let packages = Packages::unpack(site, "scalapack", &[&wanted[..], &["libgfortran5"]].concat())?;
    let folder = packages.lib().join("scalapack/mpich-tests");
    let job = |mpiexec, tester: &str| {
        let mut job = packages.lend(mpiexec)?;
        job.arg(folder.join(tester)).current_dir(&folder);
        anyhow::Ok(job)
    };
    site.check_library(&mut job(site.mpiexec(1, SECONDS), TIMED[0].0)?)?;
    let run = |mpiexec, tester: &str| {
        let expected =
            TIMED.iter().find(|(name, _)| *name == tester).map(|(_, counts)| counts[usize::from(ranks >= 4)]);
        let start = Instant::now();
        let (succeeded, output) = capture(&mut job(mpiexec, tester)?)?;
        let is_right = passed_tests(&output).is_some_and(|count| expected.is_none_or(|expected| count == expected));
        anyhow::Ok((succeeded && is_right, output, start.elapsed().as_secs_f64()))
    };
    let testers = TIMED.iter().map(|&(name, _)| name).chain(UNTIMED.into_iter().filter(|_| ranks == 4));
    let mut outcomes = Vec::new();
    for tester in testers {
        let (passed, output, ours) = run(site.mpiexec(ranks, SECONDS), tester)?;
        if ranks != 4 {
            // With more ranks than cores MPICH can take hours.
            let limit = 10 + 10 * ours as u32;
            let theirs = match run(debian_mpiexec(ranks, limit), tester) {
                Ok((true, _, seconds)) => format!("{seconds:.2} s"),
                Ok((false, _, seconds)) => format!("failed or cut off after {seconds:.0} s"),
                Err(_) => "no mpiexec.mpich on the PATH".into(),
            };
            println!("  {tester} on {ranks} ranks: {ours:.2} s; on MPICH: {theirs}");
        }
        outcomes.push(outcome(format!("{tester} {ranks}"), passed, output));
    }
    Ok(outcomes)
}

fn debian_mpiexec(ranks: u32, seconds: u32) -> Command {
    let mut command = Command::new("mpiexec.mpich");
    command.args(["-iface", "lo", "-hosts", "127.0.0.1", "-launcher", "fork", "-n", &ranks.to_string()]);
    command.env("MPIEXEC_TIMEOUT", seconds.to_string()).env("UCX_TLS", "sm,self");
    command
}

/// How many tests a tester's summary says have passed, if some have and none has failed.
fn passed_tests(output: &str) -> Option<u32> {
    let count = |what| output.lines().find_map(|line| line.split_once(what)?.0.trim().parse::<u32>().ok());
    count("tests completed and passed").filter(|&passed| passed > 0 && count("tests completed and failed") == Some(0))
}

/// Builds `examples/restart` with CMake on Debian's parallel HDF5. Runs that stop and go on with other numbers of ranks
/// must end with the field of one that never stopped.
pub fn restart(site: &Site) -> Result<Vec<Outcome>> {
    let wanted = ["libhdf5-mpich-dev", "libhdf5-mpich-103-1", "libhdf5-mpich-fortran-102", "libsz2", "libaec0"];
    let (packages, work) = (Packages::unpack(site, "hdf5", &wanted)?, site.scratch("restart")?);
    let mut cmake = packages.lend(Command::new("cmake"))?;
    cmake.arg(xtask::workspace().join("examples/restart")).current_dir(&work);
    cmake.env("CC", site.prefix.join("bin/mpicc")).env("FC", site.prefix.join("bin/mpifort"));
    // HDF5's own wrappers name the places where its packages would have been installed.
    cmake.args(["-DHDF5_C_COMPILER_EXECUTABLE=", "-DHDF5_Fortran_COMPILER_EXECUTABLE=", "-DCMAKE_BUILD_TYPE=Release"]);
    step(cmake.env("HDF5_ROOT", packages.lib().join("hdf5/mpich")))?;
    step(packages.lend(Command::new("cmake"))?.args(["--build", "."]).current_dir(&work))?;

    let job = |ranks, file: &str, steps: u32| {
        let mut job = packages.lend(site.mpiexec(ranks, SECONDS))?;
        job.arg(work.join("restart")).args([file, &steps.to_string()]).current_dir(&work);
        anyhow::Ok(job)
    };
    site.check_library(&mut job(1, "loaded.h5", 0)?)?;
    let (_, unbroken) = capture(&mut job(1, "unbroken.h5", 60)?)?;
    let mut outcomes = Vec::new();
    for sizes in [[4, 3, 1], [2, 8, 5], [1, 6, 2]] {
        let name = sizes.map(|ranks| ranks.to_string()).join("-");
        let mut output = String::new();
        for ranks in sizes {
            (_, output) = capture(&mut job(ranks, &format!("{name}.h5"), 20)?)?;
        }
        let passed = output.starts_with("after 60 steps") && output == unbroken;
        outcomes.push(outcome(format!("restart {name}"), passed, format!("{output}\nwithout a stop: {unbroken}")));
    }
    Ok(outcomes)
}

/// Builds programs of `tests/fortran` with the header, modules and libraries of Debian's MPICH, and runs them on Striate.
pub fn prebuilt(site: &Site) -> Result<Vec<Outcome>> {
    let (packages, work) =
        (Packages::unpack(site, "libmpich", &["libmpich-dev", "libmpich12"])?, site.scratch("prebuilt")?);
    let versions = fs::read_dir(packages.lib().join("fortran")).context("libmpich-dev has no Fortran modules")?;
    let header = packages.root.join("usr/include").join(&packages.triplet).join("mpich");
    let mut outcomes = Vec::new();
    let includes: Vec<_> = versions.flatten().map(|version| version.path().join("mpich")).chain([header]).collect();
    for name in ["header.f", "sections.F90", "modern.F90"] {
        let (sources, program) =
            (xtask::workspace().join("tests/fortran"), work.join(Path::new(name).with_extension("")));
        let mut gfortran = Command::new("gfortran");
        gfortran.args(["-DF08", "-DMPI_4_0", "-fallow-argument-mismatch", "-o"]).arg(&program).current_dir(&work);
        gfortran.args(includes.iter().flat_map(|folder| [Path::new("-I"), folder]));
        gfortran.args([name, "check.f90"].map(|name| sources.join(name)));
        gfortran.args(["libmpichfort.so.12", "libmpich.so.12"].map(|name| packages.lib().join(name)));
        step(gfortran.arg("-Wl,--allow-shlib-undefined"))?;
        let job = || {
            let mut job = packages.lend(site.mpiexec(2, SECONDS))?;
            job.arg(&program).current_dir(&work);
            anyhow::Ok(job)
        };
        site.check_library(&mut job()?)?;
        let (succeeded, output) = capture(&mut job()?)?;
        outcomes.push(outcome(format!("{name} 2"), succeeded && output == "ok\n", output));
    }
    Ok(outcomes)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_summary_counts_only_with_passes_and_without_failures() {
        let summary = |passed, failed| {
            super::passed_tests(&format!(
                "{passed} tests completed and passed.\n  {failed} tests completed and failed.\n"
            ))
        };
        assert_eq!([summary(7, 0), summary(7, 1), summary(0, 0)], [Some(7), None, None]);
        assert_eq!(super::passed_tests("  7 tests completed and passed"), None);
    }
}
