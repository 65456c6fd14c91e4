//! The checker, hang reports and verbose lines.

use std::io::{BufRead, BufReader};
use std::process::Command;

use striate_tests::mistakes::{assert_reported, mistakes};
use striate_tests::{Outcome, Run, compile, mpiexec, source, tool, wait_until};

fn checked(ranks: u32) -> Command {
    let mut job = mpiexec(ranks);
    job.arg("--check");
    job
}

fn watched(mut job: Command, options: &[&str], case: &str) -> Command {
    job.args(options).arg(compile("watched")).arg(case);
    job
}

/// The place of the line of `watched.c` that has this comment.
fn place(comment: &str) -> String {
    let text = std::fs::read_to_string(source("watched")).unwrap();
    format!("watched.c:{}", text.lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap() + 1)
}

#[test]
fn mistakes_in_messages_are_reported_and_their_twins_are_not() {
    assert_reported(mistakes("mistakes_messages"), checked);
}

#[test]
fn mistakes_in_collectives_and_windows_are_reported_and_their_twins_are_not() {
    assert_reported(mistakes("mistakes_collectives"), checked);
}

#[test]
fn deadlocks_are_reported_and_their_twins_are_not() {
    assert_reported(mistakes("mistakes_waits"), checked);
}

#[test]
fn certain_deadlocks_end_the_job_with_no_flag() {
    let certain =
        mistakes("mistakes_waits").into_iter().filter(|mistake| mistake.phrases[0].starts_with("error: deadlock:"));
    assert_reported(certain, mpiexec);
}

#[test]
fn without_debug_information_a_report_names_the_function() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("bare");
    tool("mpicc").arg(source("mistakes_messages")).arg("-o").arg(&program).run().success();
    let outcome = checked(2).arg(program).args(["int_received_as_float", "wrong"]).run();
    outcome.failure(1, &["MPI_Send at int_received_as_float+0x", "MPI_Recv at int_received_as_float+0x"]);
}

#[test]
fn the_checker_ends_a_deadlock_of_some_ranks_and_their_last_words_are_seen() {
    let outcome = watched(checked(3), &[], "two_of_three_are_deadlocked").run();
    let outcome = outcome.failure(1, &["error: deadlock", "rank 2: not blocked"]);
    assert_eq!(outcome.stdout.matches("is about to wait").count(), 2);
}

#[test]
fn the_checker_lets_a_send_go_whose_receiver_polls() {
    let outcome = watched(checked(2), &[], "a_receiver_polls_for_the_second_message").run();
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
}

#[test]
fn a_flag_leaves_a_deadlock_to_the_time_limit_which_shows_it_too() {
    let mut job = mpiexec(2);
    job.args(["--no-hang-report", "--timeout", "4"]).arg(compile("mistakes_waits")).args(["tags_differ", "wrong"]);
    let outcome = job.run().failure(124, &["rank 1 sent tag 7; rank 0 waits for tag 8", "timed out"]);
    assert!(!outcome.stderr.contains("deadlock"), "{outcome}");
}

#[test]
fn status_shows_a_running_job_and_leaves_it_alone() {
    let mut job = watched(mpiexec(2), &["--stdin", "1"], "one_rank_computes").start();
    let (launcher, mut said) = (job.id().to_string(), String::new());
    wait_until("rank 0 is seen to wait", || {
        said = tool("striate").args(["status", &launcher]).run().stdout;
        said.contains("rank 0: MPI_Recv")
    });
    let wait = format!("{} waits for a message from rank 1 with tag 8", place("waits"));
    assert!(said.contains(&wait) && said.contains("rank 1: not blocked"), "{said}");
    drop(job.stdin.take());
    Outcome::of(job).success();
    tool("striate").args(["status", &launcher]).run().failure(1, &["neither a rank nor the launcher"]);
}

#[test]
fn a_hang_that_a_thread_could_end_is_reported_once_and_left_running() {
    let mut job = watched(mpiexec(2), &["--timeout", "120"], "a_thread_may_yet_send").start();
    let mut lines = BufReader::new(job.stderr.take().unwrap()).lines().map(Result::unwrap);
    let report: Vec<_> = lines.by_ref().take(5).collect();
    assert!(report[0].contains("warning: possible deadlock"), "{report:?}");
    assert!(report[3].ends_with("since rank 0 has other threads, which may yet call MPI."), "{report:?}");
    drop(job.stdin.take());
    assert_eq!(lines.count(), 0);
    Outcome::of(job).success();
}

#[test]
fn pcontrol_gives_a_line_for_each_operation_and_the_counts() {
    let outcome = watched(mpiexec(2), &[], "one_of_each_between_two_pcontrols").run();
    let column = "layout: 128 x 16 B, stride 1024";
    let lines = [
        format!("{}: send to rank 1, 2048 bytes, tag 7, {column}, protocol: eager through", place("send")),
        format!("{}: bcast among 2 ranks, 40 bytes, layout: contiguous, algorithm: ", place("bcast")),
        format!("{}: put to rank 1, 2048 bytes, layout: contiguous, target {column}, protocol: orders", place("put")),
    ];
    let outcome = outcome.failure(0, &lines.each_ref().map(String::as_str));
    assert_eq!(outcome.stderr.lines().count(), 3, "{outcome}");
    assert!(
        outcome.stdout.contains("1 sends of 2048 bytes") && outcome.stdout.contains("0 sends of 0 bytes"),
        "{outcome}"
    );
}

#[test]
fn a_setting_starts_the_lines_or_forbids_them() {
    let said = watched(mpiexec(2), &["--verbose-comm"], "one_rank_computes").run();
    said.failure(0, &["rank 0: MPI_Recv at", "receive from rank 1, 4 bytes, tag 8", "rank 1: MPI_Send at"]);
    let quiet = watched(mpiexec(2), &["-x", "STRIATE_VERBOSE=count"], "one_of_each_between_two_pcontrols").run();
    assert!(quiet.stderr.is_empty() && quiet.stdout.contains("1 sends of 2048 bytes"), "{quiet}");
}
