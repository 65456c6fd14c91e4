//! Builds MPICH's test suite from Debian's source package, and runs one folder of it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::report::{Outcome, Verdict, tail};
use super::{Site, capture, fetch, step};

const VERSION: &str = "4.0.2";

/// The folders that test the C interface.
pub const FOLDERS: &[&str] = &[
    "attr", "coll", "comm", "datatype", "errhan", "errors", "ft", "group", "info", "init", "io", "mpi_t", "part",
    "pt2pt", "rma", "spawn", "threads", "topo",
];

/// The folders that test the Fortran interfaces.
pub const FORTRAN_FOLDERS: &[&str] = &["f77", "f90", "f08", "errors/f77", "errors/f90", "errors/f08"];

pub fn run(site: &Site, name: &str) -> Result<Vec<Outcome>> {
    let root = prepare(site, FORTRAN_FOLDERS.contains(&name))?;
    let folder = root.join(name);
    // A test that does not compile is reported as a failure by `runtests`, which tries it again.
    let jobs = std::thread::available_parallelism()?;
    capture(Command::new("make").arg("-k").arg(format!("-j{jobs}")).current_dir(&folder))?;
    site.check_library(site.mpiexec(1, 60).arg(root.join("attr/attrt")))?;

    if name == "ft" {
        return fs::read_to_string(folder.join("testlist"))?
            .lines()
            .map(|line| with_deaths(site, &folder, line))
            .collect();
    }

    let tap = folder.join("results.tap");
    fs::write(&tap, "")?;
    let mut runtests = Command::new(root.join("runtests"));
    runtests.args(["-srcdir=.", "-tests=testlist,testlist.dtp", "-tapfile=results.tap"]).current_dir(&folder);
    // `runtests` pastes the launcher into a shell's command line, so the path travels in a variable.
    runtests.arg("-mpiexec=\"$STRIATE_SUITE_MPIEXEC\"").env("STRIATE_SUITE_MPIEXEC", site.prefix.join("bin/mpiexec"));
    // The time limit is in seconds, for tests that name none; tests that need more gigabytes are skipped.
    for (variable, default) in [("MPITEST_TIMEOUT", "180"), ("MPITEST_MEMORY_TOTAL", "8"), ("MPITEST_CLEANUP", "0")] {
        runtests.env(variable, std::env::var_os(variable).unwrap_or(default.into()));
    }
    // Tests of spawning pass without spawning unless there is room for more processes.
    runtests.env("MPIEXEC_UNIVERSE_SIZE", "64");
    // Some wait for a connection to time out, and shorten that by a variable of MPICH's.
    runtests.env("STRIATE_CONNECT_TIMEOUT", "10");
    // Its exit status says nothing about the tests.
    let (_, log) = capture(&mut runtests)?;
    ensure!(!log.contains("Terminating test because"), "runtests gave up:\n{}", tail(&log, 8));
    parse_tap(&String::from_utf8_lossy(&fs::read(&tap)?)).with_context(|| format!("runtests said:\n{}", tail(&log, 8)))
}

/// Runs a line of the fault-tolerance tests. `runtests` would demand a failing status for each death, as Hydra gives.
fn with_deaths(site: &Site, folder: &Path, line: &str) -> Result<Outcome> {
    let [test, ranks, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { bail!("cannot read {line:?}") };
    let mut job = site.mpiexec(ranks.parse()?, 60);
    job.args(line.split_whitespace().filter_map(|word| word.strip_prefix("mpiexecarg="))).arg(folder.join(test));
    let output = capture(&mut job)?.1;
    let says = |words: &str| output.to_lowercase().contains(words);
    // Some return the error that they expect as their status.
    let is_right = match test {
        "abort" => says("rank 0 aborted"),
        _ => says("no errors") && !["aborted", "killed", "timed out", "found ", "wrong"].into_iter().any(says),
    };
    Ok(super::benchmarks::outcome(format!("{test} {ranks}"), is_right, output))
}

/// The configured suite. It knows Striate through a link, so what is built serves any later prefix.
///
/// The Fortran tests have a copy of their own, so that the others need no Fortran compiler.
fn prepare(site: &Site, fortran: bool) -> Result<PathBuf> {
    let link_striate =
        |folder: &Path| step(Command::new("ln").arg("-sfn").arg(&site.prefix).arg(folder.join("striate")));
    let folder = site.cached(if fortran { "mpich-fortran" } else { "mpich" }, |folder| {
        fetch::apt_get(site, folder, &["source", "--download-only", "mpich"])?;
        let archive = fetch::downloaded(folder, &format!("mpich_{VERSION}.orig.tar"))
            .with_context(|| format!("apt's sources must offer MPICH {VERSION}, as those of Debian 12 do"))?;
        let only_tests = ["--wildcards", "--strip-components=1", "*/test/mpi"];
        step(Command::new("tar").arg("xf").arg(archive).args(only_tests).current_dir(folder))?;
        link_striate(folder)?;
        let root = folder.join("test/mpi");
        let mut configure = Command::new(root.join("configure"));
        configure.arg(format!("--with-mpi={}", folder.join("striate").display())).current_dir(&root);
        configure.args(["--disable-maintainer-mode", "--disable-dependency-tracking", "--disable-cxx"]);
        if fortran {
            // The script builds the tests of `mpi_f08` only inside MPICH's own tree.
            let inside_only = r#"s/"$enable_f08" = "yes" -a "$FROM_MPICH" = "yes"/"$enable_f08" = "yes"/"#;
            step(Command::new("sed").args(["-i", inside_only, "configure"]).current_dir(&root))?;
            configure.args(["--enable-fortran=all", "FFLAGS=-O0", "FCFLAGS=-O0"]);
        } else {
            configure.arg("--disable-fortran");
        }
        step(configure.args(["--enable-threads=multiple", "--enable-xfail", "--enable-ft-tests", "CFLAGS=-O0"]))?;
        // Otherwise the tests' threads meet at a barrier that spins, which takes minutes when they outnumber the cores.
        step(Command::new("make").arg("CPPFLAGS=-DHAVE_PTHREAD_BARRIER_INIT").current_dir(root.join("util")))?;
        // Tests with large datatypes spend most of their time filling and checking buffers in this library.
        step(Command::new("make").arg("CFLAGS=-O2").current_dir(root.join("dtpools")))
    })?;
    link_striate(&folder)?;
    let root = folder.join("test/mpi");
    step(Command::new("make").arg("attrt").current_dir(root.join("attr")))?;
    Ok(root)
}

/// The outcomes in a TAP file from `runtests`, whose closing plan must count them all.
fn parse_tap(tap: &str) -> Result<Vec<Outcome>> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    let mut planned = None;
    for line in tap.lines() {
        if let Some(count) = line.strip_prefix("1..") {
            planned = count.parse().ok();
        } else if let Some(printed) = line.strip_prefix("## ") {
            if let Some(Outcome { verdict: Verdict::Failed(output), .. }) = outcomes.last_mut() {
                output.extend([printed, "\n"]);
            }
        } else if line.starts_with("ok ") || line.starts_with("not ok ") {
            let (_, rest) = line.split_once(" - ").with_context(|| format!("no test is named in {line:?}"))?;
            let (test, note) = rest.split_once(" # ").unwrap_or((rest, ""));
            let verdict = match note.strip_prefix("SKIP ") {
                _ if line.starts_with("not") => Verdict::Failed(String::new()),
                Some(reason) => Verdict::Skipped(reason.into()),
                None => Verdict::Passed,
            };
            outcomes.push(Outcome { test: test.trim_start_matches("./").trim().into(), verdict });
        }
    }
    ensure!(planned == Some(outcomes.len()), "the TAP file is incomplete after {} tests", outcomes.len());
    Ok(outcomes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAP: &str = "ok 1 - ./a 4 # time=1\nnot ok 2 - ./x/b 2 # time=1\n  ---\n## bad\nok 3 - ./c 8  # SKIP big\n";

    #[test]
    fn passes_failures_and_skips_are_told_apart() {
        let expected = [
            ("a 4", Verdict::Passed),
            ("x/b 2", Verdict::Failed("bad\n".into())),
            ("c 8", Verdict::Skipped("big".into())),
        ];
        let expected = expected.map(|(test, verdict)| Outcome { test: test.into(), verdict });
        assert_eq!(parse_tap(&format!("{TAP}1..3\n")).unwrap(), expected);
    }

    #[test]
    fn a_run_that_broke_off_is_an_error() {
        assert!(parse_tap(TAP).is_err());
        assert!(parse_tap(&format!("{TAP}1..4\n")).is_err());
    }
}
