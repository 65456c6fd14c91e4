//! Collectives through the C interface, with each algorithm, and the settings that choose among them.

use std::fs;
use std::process::Command;

use striate_tests::{Run, cases, compile, mpiexec, tool};

cases!(collectives_give_the_right_results, "coll");
cases!(operations_serve_their_types, "coll_ops");
cases!(other_communicators_and_overlapping_calls_work, "coll_groups");
cases!(tuning_never_splits_the_ranks, "coll_tuning");
cases!(small_calls_work_without_messages, "coll_slate");

#[test]
fn every_algorithm_gives_the_same_results() {
    // A later name wins, so each list reaches some operations with each of its names.
    let lists = ["flat", "linear,fan", "binomial,doubling", "knomial,bruck", "halving,pairwise,pipeline", "ring"];
    for forced in lists.into_iter().chain(["direct,allgather=doubling,reduce=halving,allreduce=direct"]) {
        for (case, ranks) in [("data_moves", 4), ("reductions_keep_their_order_and_their_bits", 5)] {
            mpiexec(ranks).arg(compile("coll")).arg(case).env("STRIATE_COLL", forced).run().success();
        }
    }
}

#[test]
fn small_calls_go_on_with_messages_where_those_are_needed() {
    for option in ["--check", "--survive"] {
        let case = "data_arrives_at_every_length_up_to_the_limit_and_past_it";
        mpiexec(3).arg(option).arg(compile("coll_slate")).arg(case).run().success();
    }
}

const REPEATED: &str = "ranks_agree_despite_delays_and_unlike_datatypes";

/// What a job of repeated calls says about its choices.
fn shown(job: &mut Command) -> String {
    let outcome = job.arg(compile("coll_tuning")).arg(REPEATED).env("STRIATE_COLL_SHOW", "on").run();
    assert_eq!(outcome.code, Some(0), "{outcome}");
    outcome.stderr
}

fn has_line(text: &str, parts: &[&str]) -> bool {
    text.lines().any(|line| parts.iter().all(|part| line.contains(part)))
}

#[test]
fn choices_are_shown_with_their_source_and_timings() {
    let text = shown(mpiexec(3).env("STRIATE_COLL", "bcast=ring"));
    assert!(has_line(&text, &["bcast bytes=32 ranks=3", "use=ring # forced"]), "{text}");
    assert!(has_line(&text, &["allreduce bytes=8 ranks=3", " flat=", "ns # tuned"]), "{text}");
    let text = shown(mpiexec(3).env("STRIATE_TUNE", "off").env("STRIATE_COLL", "bcast=fan"));
    assert!(text.contains("ignoring STRIATE_COLL: \"fan\"") && text.contains("# default"), "{text}");
    assert!(!text.contains("# tuned"), "{text}");
}

#[test]
fn a_tuning_file_is_used_only_if_it_is_whole_and_all_ranks_have_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("my tuning");
    let tune =
        |only| tool("striate").args(["tune", "-n", "3", "--max-bytes", "8", "--only", only, "-o"]).arg(&file).run();
    assert!(tune("allreduce").stderr.contains("3 ranks: allreduce (1 of 1)"));
    tune("barrier").success();
    let written = fs::read_to_string(&file).unwrap();
    assert!(has_line(&written, &["allreduce bytes=8", "ns"]) && has_line(&written, &["barrier", "ns"]), "{written}");

    // No default is this slow, so ranks that disagreed about it would hang.
    let edited: String = written
        .lines()
        .map(|line| match line.split_once(" use=") {
            Some((key, _)) if key.starts_with("allreduce") => format!("{key} use=halving\r\n"),
            _ => format!("{line}\r\n"),
        })
        .collect();
    fs::write(&file, &edited).unwrap();
    let text = shown(mpiexec(3).env("STRIATE_TUNE_FILE", &file));
    assert!(has_line(&text, &["allreduce bytes=8", "use=halving # file"]), "{text}");

    let mut split = mpiexec(1);
    split.args(["-env", "STRIATE_TUNE_FILE"]).arg(&file).arg(compile("coll_tuning")).args([REPEATED, ":", "-n", "2"]);
    let text = shown(&mut split);
    assert!(text.contains("ranks differ") && !text.contains("# file"), "{text}");

    let damaged = &edited[..edited.len() - "end\r\n".len()];
    fs::write(&file, damaged).unwrap();
    let text = shown(mpiexec(3).env("STRIATE_TUNE_FILE", &file));
    assert!(text.matches("cut short").count() == 1 && !text.contains("# file"), "{text}");
    tune("barrier").failure(1, &["cannot add to", "cut short"]);
    assert_eq!(fs::read_to_string(&file).unwrap(), damaged);
}
