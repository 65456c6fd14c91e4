//! How a job ends when a rank fails or the launcher is told to stop, and that nothing remains.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use striate_tests::{Outcome, Run, command, compile, mpiexec, prefix, state, wait_until};

fn three_ranks(case: &str) -> Outcome {
    mpiexec(3).arg(compile("ranks")).arg(case).run()
}

/// Starts a job of two ranks that each print a process id.
fn start(job: &mut Command) -> (Child, Vec<String>) {
    let mut launcher = job.start();
    let lines = BufReader::new(launcher.stdout.as_mut().unwrap()).lines();
    let pids: Vec<String> = lines.take(2).map(Result::unwrap).collect();
    assert!(pids.len() == 2 && pids.iter().all(|pid| state(pid) != 'Z'), "{}", Outcome::of(launcher));
    (launcher, pids)
}

fn send(launcher: &Child, signal: Signal) {
    kill_process(Pid::from_child(launcher), signal).unwrap();
}

#[test]
fn a_crash_names_the_rank_and_the_signal() {
    three_ranks("crashes").failure(139, &["rank 2 was killed by signal 11 (SIGSEGV"]);
}

#[test]
fn an_abort_gives_its_code_and_keeps_what_was_printed() {
    assert_eq!(three_ranks("aborts").failure(42, &["rank 2 aborted with code 42"]).stdout, "last words\n");
}

#[test]
fn an_exit_without_finalize_is_a_failure() {
    three_ranks("forgets_to_finalize").failure(1, &["rank 2 exited with status 0 without calling MPI_Finalize"]);
}

#[test]
fn an_exit_before_init_does_not_leave_the_others_waiting() {
    let beside = |other: &str| mpiexec(2).arg(compile("ranks")).args(["counts", ":", "sh", "-c", other]).run();
    beside("exit 0").failure(1, &["rank 2 exited without calling MPI_Init"]);
    beside("exit 7").failure(7, &["rank 2 exited with status 7"]);
}

#[test]
fn an_error_after_finalize_lets_the_others_finish() {
    assert_eq!(three_ranks("fails_after_finalize").failure(5, &["rank 0"]).stdout, "results saved\n".repeat(2));
}

#[test]
fn a_wrapper_that_goes_on_does_not_hide_a_crash() {
    let mut job = mpiexec(3);
    job.args(["sh", "-c", r#""$0" crashes; sleep 1000"#]).arg(compile("ranks"));
    job.run().failure(1, &["rank 2 ended without calling MPI_Finalize"]);
}

#[test]
fn the_time_limit_comes_from_a_flag_or_a_variable() {
    mpiexec(2).args(["--timeout", "0.1", "sleep", "1000"]).run().failure(124, &["timed out after 0.1 s"]);
    mpiexec(2).args(["sleep", "1000"]).env("MPIEXEC_TIMEOUT", "1").run().failure(124, &["timed out after 1 s"]);
    mpiexec(2).arg("true").env("MPIEXEC_TIMEOUT", "soon").run().failure(2, &["MPIEXEC_TIMEOUT", "soon"]);
}

#[test]
fn no_rank_and_no_file_outlives_a_signal_to_the_launcher() {
    let scripts = [
        r#"exec "$0" hangs"#,
        r#""$0" hangs; true"#,
        r#"setsid -w "$0" hangs; true"#,
        r#"exec timeout 1000 sh -c 'sleep 1000 & echo $!; wait'"#,
    ];
    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        for script in scripts {
            let folder = tempfile::tempdir().unwrap();
            let mut job = mpiexec(2);
            job.args(["sh", "-c", script]).arg(compile("ranks")).current_dir(&folder).env("TMPDIR", folder.path());
            let (mut launcher, pids) = start(&mut job);
            send(&launcher, signal);
            wait_until("the launcher ends", || launcher.try_wait().unwrap().is_some());
            assert_eq!(launcher.wait().unwrap().signal(), Some(signal.as_raw()));
            wait_until(&format!("{script} ends on {signal:?}"), || pids.iter().all(|pid| state(pid) == 'Z'));
            assert_eq!(folder.path().read_dir().unwrap().count(), 0);
        }
    }
}

#[test]
fn ranks_get_the_signals_that_the_launcher_gets() {
    let script = "trap 'echo noted' USR1; trap 'echo saved; exit' TERM; echo $$; while :; do sleep 0.01; done";
    let (mut launcher, _) = start(mpiexec(2).args(["sh", "-c", script]));
    send(&launcher, Signal::USR1);
    let noted = BufReader::new(launcher.stdout.as_mut().unwrap()).lines().take(2).map(Result::unwrap);
    assert_eq!(noted.collect::<Vec<_>>(), ["noted", "noted"]);
    send(&launcher, Signal::TERM);
    assert_eq!(Outcome::of(launcher).stdout, "saved\nsaved\n");
}

#[test]
fn suspending_the_launcher_suspends_the_ranks() {
    use std::os::unix::process::CommandExt;
    let (launcher, mut pids) = start(mpiexec(2).args(["sh", "-c", "echo $$; exec sleep 1000"]).process_group(0));
    pids.push(launcher.id().to_string());
    send(&launcher, Signal::TSTP);
    wait_until("all have stopped", || pids.iter().all(|pid| state(pid) == 'T'));
    send(&launcher, Signal::CONT);
    wait_until("all go on", || pids.iter().all(|pid| state(pid) == 'S'));
    send(&launcher, Signal::TERM);
    assert!(Outcome::of(launcher).stderr.contains("SIGTERM"));
}

#[test]
fn a_failed_job_spares_the_children_that_the_launcher_inherited() {
    let script = r#"exec "$0" -n 2 sh -c 'exit 3' 2> >(sleep 0.5; cat)"#;
    let outcome = command("bash").args(["-c", script]).arg(prefix().join("bin/mpiexec")).run().failure(3, &[]);
    assert!(outcome.stdout.contains("exited with status 3"), "{outcome}");
}
