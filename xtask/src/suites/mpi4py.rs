//! Runs the tests in mpi4py's source archive on its wheel or on a build for the standard ABI, one job to a file so that a crash or a hang loses little.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::report::{Outcome, Verdict};
use super::{Site, capture, fetch, step};

pub const REQUIREMENT: &str = "mpi4py==4.1.2";

pub fn run(site: &Site, ranks: u32, standard_abi: bool) -> Result<Vec<Outcome>> {
    let folder = site.cached("mpi4py", |folder| {
        step(Command::new("python3").args(["-m", "venv", "venv"]).current_dir(folder))?;
        let pip =
            |arguments: &[&str]| step(Command::new(folder.join("venv/bin/pip")).args(arguments).current_dir(folder));
        pip(&["install", "--only-binary", ":all:", REQUIREMENT, "numpy", "setuptools"])?;
        pip(&["download", "--no-deps", "--no-binary", "mpi4py", REQUIREMENT])?;
        let archive = fetch::downloaded(folder, ".tar.gz")?;
        step(
            Command::new("tar")
                .arg("xf")
                .arg(archive)
                .arg("--one-top-level=source")
                .arg("--strip-components=1")
                .current_dir(folder),
        )
    })?;
    let environment = if standard_abi { build_for_standard_abi(site, &folder)? } else { folder.clone() };
    let (python, tests) = (environment.join("venv/bin/python"), folder.join("source/test"));
    site.check_library(site.mpiexec(1, 60).arg(&python).args(["-c", "from mpi4py import MPI"]))?;

    let files = fs::read_dir(&tests)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut modules: Vec<String> = files.filter_map(|file| Some(file.strip_suffix(".py")?.to_owned())).collect();
    modules.retain(|module| module.starts_with("test_"));
    modules.sort();
    let mut outcomes = Vec::new();
    for module in modules {
        let logs = site.scratch(&format!("mpi4py/logs/{ranks}{}/{module}", if standard_abi { "-abi" } else { "" }))?;
        let mut job = site.mpiexec(ranks, 600);
        // Each rank reports for itself, and their lines must not mix.
        job.args(["sh", "-c", "exec \"$@\" 2>\"$0/$$.log\""]).arg(&logs).arg(&python);
        let (succeeded, launcher) = capture(job.args(["main.py", "-v", &module]).current_dir(&tests))?;
        let logs = fs::read_dir(&logs)?.map(|log| Ok(String::from_utf8_lossy(&fs::read(log?.path())?).into_owned()));
        let logs: Vec<String> = logs.collect::<Result<_>>()?;
        outcomes.extend(judge(&module, &logs, succeeded, &launcher));
    }
    outcomes.extend((ranks == 2 && !standard_abi).then(|| hang_after_an_exception(site, &python)).transpose()?);
    Ok(outcomes)
}

/// One rank raises, and waits in `MPI_Finalize`. NumPy's threads might yet call MPI, so the job is only warned of.
fn hang_after_an_exception(site: &Site, python: &Path) -> Result<Outcome> {
    const SCRIPT: &str = "import numpy; from mpi4py import MPI; 1 / MPI.COMM_WORLD.rank; MPI.COMM_WORLD.recv(source=0)";
    let mut job = site.mpiexec(2, 45);
    job.args(["-bind-to", "none"]).arg(python).args(["-c", SCRIPT]).env("OPENBLAS_NUM_THREADS", "2");
    let (_, output) = capture(&mut job)?;
    let phrases = ["ZeroDivisionError", "possible deadlock", "rank 0: MPI_Finalize", "rank 1: MPI_Mprobe", "timed out"];
    let is_right = phrases.iter().all(|phrase| output.contains(phrase)) && output.matches("deadlock").count() == 1;
    Ok(super::benchmarks::outcome("a hang after an exception".into(), is_right, output))
}

fn build_for_standard_abi(site: &Site, sources: &Path) -> Result<PathBuf> {
    site.cached("mpi4py-abi", |folder| {
        step(Command::new("python3").args(["-m", "venv", "venv"]).current_dir(folder))?;
        let mut pip = Command::new(folder.join("venv/bin/pip"));
        pip.args(["install", "--no-cache-dir", "numpy", "setuptools"]).arg(fetch::downloaded(sources, ".tar.gz")?);
        // The build splits the compiler's name at spaces, so it is found through the path.
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path =
            std::env::join_paths([site.prefix.join("bin")].into_iter().chain(std::env::split_paths(&inherited)))?;
        step(pip.env("PATH", path).env("MPI4PY_BUILD_MPICC", "mpicc_abi").env("CFLAGS", "-O0 -g0"))
    })
}

/// Each test's worst verdict on any rank, and a failure for the module if its job went wrong in another way.
pub fn judge(module: &str, logs: &[String], succeeded: bool, launcher: &str) -> Vec<Outcome> {
    let mut worst = BTreeMap::new();
    for (test, verdict) in logs.iter().flat_map(|log| verdicts(log)) {
        if worst.get(test).is_none_or(|known| *known < verdict) {
            worst.insert(test, verdict);
        }
    }
    let finished = logs.iter().any(|log| log.contains("\nRan "));
    let explained = worst.values().any(|verdict| matches!(verdict, Verdict::Failed(_)));
    if !finished || !(succeeded || explained) {
        worst.insert(module, Verdict::Failed(format!("{}\n{launcher}", logs.join("\n"))));
    }
    worst.into_iter().map(|(test, verdict)| Outcome { test: test.into(), verdict }).collect()
}

/// The verdicts in the verbose log of `unittest`: a line for each test, then a block for each failure.
fn verdicts(log: &str) -> Vec<(&str, Verdict)> {
    fn test_in(line: &str) -> Option<&str> {
        Some(line.split_once(" (")?.1.split_once(')')?.0).filter(|name| name.starts_with("test_"))
    }
    let rule = format!("{}\n", "=".repeat(70));
    let mut blocks = log.split(&rule);
    let mut verdicts = Vec::new();
    let mut running = None;
    for line in blocks.next().unwrap_or_default().lines() {
        running = test_in(line).or(running);
        let verdict = match line.rsplit(" ... ").next().unwrap_or(line) {
            "ok" | "expected failure" => Verdict::Passed,
            "FAIL" | "ERROR" => Verdict::Failed(String::new()),
            end => match end.strip_prefix("skipped ") {
                Some(reason) => Verdict::Skipped(reason.into()),
                None => continue,
            },
        };
        verdicts.extend(running.take().map(|test| (test, verdict)));
    }
    for block in blocks {
        let traceback = block.split("\n\n---").next().unwrap_or(block);
        verdicts.extend(test_in(block).map(|test| (test, Verdict::Failed(traceback.into()))));
    }
    verdicts
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSING: &str = "testA (test_m.C.testA) ... ok\ntestB (test_m.C.testB) ... skipped 'x'\n\nRan 2 tests\n";

    #[test]
    fn a_failure_on_one_rank_fails_the_test() {
        let block = "FAIL: testA (test_m.C.testA)\nwrong";
        let failing = format!("testA (test_m.C.testA) ... FAIL\n{}\n{block}\n\n---\nRan 2 tests\n", "=".repeat(70));
        let outcomes = judge("test_m", &[failing, PASSING.into()], false, "");
        let verdicts: Vec<Verdict> = outcomes.into_iter().map(|outcome| outcome.verdict).collect();
        assert_eq!(verdicts, [Verdict::Failed(block.into()), Verdict::Skipped("'x'".into())]);
    }

    #[test]
    fn a_job_that_dies_fails_its_module() {
        for (log, succeeded) in [(PASSING, false), ("testA (test_m.C.testA) ... ok\n", true)] {
            let first = judge("test_m", &[log.into()], succeeded, "").remove(0);
            assert!(first.test == "test_m" && matches!(first.verdict, Verdict::Failed(_)));
        }
    }
}
