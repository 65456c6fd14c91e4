//! `striate trace` on real jobs.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use striate_tests::{Outcome, Run, compile, mpiexec, tool};

fn trace(folder: &Path) -> Command {
    let mut command = tool("striate");
    command.arg("trace").current_dir(folder);
    command
}

#[test]
fn what_cannot_be_traced_is_refused_and_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let refused =
        |words: &str, code, phrase| drop(trace(folder.path()).args(words.split(' ')).run().failure(code, &[phrase]));
    refused("-n 2 true", 1, "nothing was recorded");
    refused("-o a -oversubscribe no-such-program", 127, "cannot find the program");
    refused("--no-such-option true", 2, "--no-such-option");
    refused("--limit lots true", 2, "is not a size");
    refused(".", 1, "holds no trace");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    fs::write(folder.path().join("old.trace"), "precious").unwrap();
    refused("-o . true", 1, "holds a trace already");
    refused(".", 1, "it is not a trace");
    assert_eq!(fs::read_to_string(folder.path().join("old.trace")).unwrap(), "precious");
}

/// The words of the first line that names a call and a line of the program.
#[track_caller]
fn row<'a>(profile: &'a str, call: &str, line: u32) -> Vec<&'a str> {
    let row = profile.lines().find(|row| row.contains(call) && row.ends_with(&format!("traced.c:{line} in main")));
    row.unwrap_or_else(|| panic!("no {call} at line {line} in\n{profile}")).split_whitespace().collect()
}

#[test]
fn a_job_is_profiled_by_line_and_exported() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = trace(folder.path());
    let outcome =
        job.args(["-n", "3", "-wdir", "/"]).arg(compile("traced")).env("STRIATE_COLL", "allreduce=doubling").run();
    let profile = outcome.stderr.clone();
    assert_eq!(outcome.success(), "the sum is 3\n");
    assert_eq!(row(&profile, "MPI_Send", 16)[4..7], ["1,000", "0.98", "MiB"]);
    assert_eq!(row(&profile, "MPI_Allreduce", 19)[4..7], ["3", "12", "B"]);
    assert!(profile.starts_with("3 ranks, ") && !profile.contains("did not finish"), "{profile}");
    let made = folder.path().join("striate-trace-1");
    let export = fs::read_to_string(made.join("perfetto.json")).unwrap();
    let sums = export.lines().filter(|event| event.contains(r#""name":"MPI_Allreduce""#));
    assert_eq!(sums.filter(|event| event.contains(r#""algorithm":"doubling""#)).count(), 3);
    assert!(fs::read_to_string(made.join("profile.html")).unwrap().contains("traced.c:16"));
    assert_eq!(trace(folder.path()).arg("striate-trace-1").run().success(), profile);
}

#[test]
fn a_job_that_dies_under_another_command_shows_where_it_was() {
    let folder = tempfile::tempdir().unwrap();
    mpiexec(2).arg(compile("traced")).arg("kill").env("STRIATE_TRACE", folder.path()).run().failure(137, &[]);
    let profile = trace(folder.path()).arg(".").run().success();
    assert_eq!(row(&profile, "MPI_Recv", 17)[4], "1,000");
    assert!(profile.contains("Rank 0 did not finish: last seen inside MPI_Sendrecv_replace at "), "{profile}");
    assert!(profile.contains("Rank 1 did not finish: last seen after MPI_Recv at "), "{profile}");
}

#[test]
fn a_job_is_reported_on_after_a_signal_and_past_its_limit() {
    let folder = tempfile::tempdir().unwrap();
    let mut job = trace(folder.path()).args(["--limit", "4k", "-n", "2"]).arg(compile("traced")).arg("sleep").start();
    job.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill_process(Pid::from_child(&job), Signal::INT).unwrap();
    Outcome::of(job).failure(130, &["Ranks 0-1 stopped recording at the limit of 4.00 KiB", "profile.html"]);
}
