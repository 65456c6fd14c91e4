//! A correct program is clean under valgrind and AddressSanitizer with no suppressions, and a wrong one is not.

use striate_tests::{C_FLAGS, Outcome, Run, compile, mpiexec, source, tool};

#[track_caller]
fn assert_clean(outcome: Outcome) {
    assert!(outcome.code == Some(0) && outcome.stdout == "done\n" && outcome.stderr.is_empty(), "{outcome}");
}

fn valgrind(ranks: u32, leaks: &str, what: &str) -> Outcome {
    let mut job = mpiexec(ranks);
    job.args(["valgrind", "-q", "--error-exitcode=42", "--leak-check=full", "--read-inline-info=no"]);
    job.args(["--show-leak-kinds", "--errors-for-leak-kinds"].map(|option| format!("{option}={leaks}")));
    job.arg(compile("clean")).arg(what).run()
}

#[test]
fn valgrind_finds_only_the_programs_faults_in_messages_and_collectives() {
    assert_clean(valgrind(3, "definite,indirect", "messages"));
    assert!(valgrind(2, "none", "overrun").failure(42, &[]).stderr.contains("Invalid write"));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn valgrind_finds_no_error_or_leak_with_windows() {
    assert_clean(valgrind(3, "definite,indirect", "windows"));
}

#[test]
#[ignore = "hash tables and threads that last until the process exits are possibly lost"]
fn valgrind_finds_nothing_at_all_with_windows() {
    assert_clean(valgrind(3, "definite,indirect,possible", "windows"));
}

#[test]
fn address_sanitizer_finds_only_the_programs_faults() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("clean");
    tool("mpicc").args(C_FLAGS).arg("-fsanitize=address").arg(source("clean")).arg("-o").arg(&program).run().success();
    let run = |ranks, what| mpiexec(ranks).arg(&program).arg(what).env("ASAN_OPTIONS", "exitcode=42").run();
    assert_clean(run(3, "windows"));
    assert!(run(2, "overrun").failure(42, &[]).stderr.contains("heap-buffer-overflow"));
}
