//! Jobs at their limits, short of a resource, or upset by forks and signals.

use striate_tests::{Outcome, Run, cases, command, compile, mpiexec, prefix};

cases!(arguments_past_a_limit_are_refused, "excess");
cases!(calls_name_what_has_run_out, "shortage");
cases!(closed_streams_stay_closed, "closed_streams");
cases!(forks_signals_and_stops_lose_nothing, "upsets");
cases!(forks_signals_and_stops_lose_nothing_on_the_network, "upsets", "STRIATE_TRANSPORT" = "fabric");
cases!(threads_mix_all_kinds_of_traffic, "soak");

/// In the script, `$0` is `mpiexec` and `$@` a program that uses a little of everything.
fn in_shell(script: &str) -> Outcome {
    let (folder, mut shell) = (tempfile::tempdir().unwrap(), command("bash"));
    shell.args(["-c", script]).arg(prefix().join("bin/mpiexec")).arg(compile("plenty")).arg("all_kinds_of_traffic");
    shell.current_dir(&folder).env("TMPDIR", folder.path()).run()
}

/// Raises a limit of the ranks until the job succeeds. Each failure before that must have one of the `causes`.
fn sweep(flag: &str, values: impl Iterator<Item = u64>, causes: &[&str]) {
    for (failures, value) in values.enumerate() {
        let outcome = in_shell(&format!(r#""$0" -n 3 bash -c 'ulimit {flag} {value} && exec "$@"' bash "$@""#));
        if outcome.code == Some(0) {
            return assert!(failures > 0, "ulimit {flag} {value} is already enough");
        }
        assert!(causes.iter().any(|cause| outcome.stderr.contains(cause)), "ulimit {flag} {value}: {outcome}");
    }
    panic!("no value of ulimit {flag} is enough");
}

#[test]
fn a_job_with_too_few_descriptors_says_so_at_whatever_step() {
    sweep("-n", 4..30, &["ulimit -n"]);
}

#[test]
fn a_job_with_too_low_a_limit_on_files_says_so_at_whatever_step() {
    sweep("-f", (0..100).map(|step| step * 800), &["ulimit -f"]);
}

#[test]
fn a_job_with_too_little_memory_says_so_at_whatever_step() {
    let causes = ["failed to map segment", "cannot allocate", "ulimit -v", "out of memory", "memory allocation of"];
    sweep("-v", (1..1000).map(|step| 8000 + step * 1000), &causes);
}

#[test]
fn a_peers_layout_is_checked_against_the_window_on_the_network_too() {
    let mut job = mpiexec(2);
    job.arg(compile("excess")).arg("a_shipped_layout_that_leaves_the_attached_memory_is_refused");
    job.env("STRIATE_TRANSPORT", "fabric").run().success();
}

#[test]
fn a_file_without_an_end_is_read_no_further_than_its_limit() {
    in_shell(r#""$0" -f /dev/zero true"#).failure(2, &["larger than 16 MiB"]);
    in_shell(r#""$0" -configfile /dev/zero"#).failure(2, &["larger than 16 MiB"]);
    let ignored = in_shell(r#"STRIATE_TUNE_FILE=/dev/zero "$0" -n 3 "$@""#).failure(0, &[]);
    assert!(ignored.stderr.contains("longer than 16 MiB"), "{ignored}");
}

#[test]
fn the_launcher_reports_output_past_the_limit_on_files() {
    in_shell(r#"ulimit -f 1; "$0" -n 2 seq 10000 > output"#)
        .failure(1, &["cannot write the job's output", "too large"]);
}

#[test]
fn the_launcher_runs_a_job_with_its_own_streams_closed() {
    let outcome = in_shell(r#""$0" -n 3 sh -c 'echo lost; cat; "$@" && echo done >&2' sh "$@" <&- >&-"#);
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), "done\ndone\ndone\n"));
}
