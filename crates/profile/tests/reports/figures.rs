//! The text and the file for Perfetto.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use striate_profile::Profile;
use striate_trace::{Identity, Place, Recorder, Transfer, now};

use crate::{MS, recorder, ring};

/// The profile, with single spaces.
fn text(folder: &Path) -> String {
    let lines = Profile::read(folder).unwrap().text(20);
    lines.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_says(folder: &Path, phrases: &[&str]) {
    let text = text(folder);
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no {phrase:?} in\n{text}"));
}

fn events(folder: &Path) -> Vec<Value> {
    let mut bytes = Vec::new();
    Profile::read(folder).unwrap().write_perfetto(&mut bytes).unwrap();
    serde_json::from_slice::<Value>(&bytes).unwrap()["traceEvents"].as_array().unwrap().clone()
}

#[test]
fn sites_add_up_over_ranks() {
    let folder = tempfile::tempdir().unwrap();
    ring(folder.path(), 4, "ring.c");
    assert_says(
        folder.path(),
        &[
            "4 ranks, ",
            "; 100 KiB moved",
            "220 ms 180 ms 40 320 B - 70.0 ms MPI_Allreduce ring.c:20\n40.0 ms 0 ns 40 100 KiB 20,000 10.0 ms MPI_Send ring.c:10\n",
            "60.0 ms 10 8 B doubling rank 2 (100%) MPI_Allreduce ring.c:20\n",
        ],
    );
    assert!(Profile::read(folder.path()).unwrap().text(1).contains("and 1 more call site;"));
}

#[test]
fn perfetto_gets_each_ranks_entry_to_each_collective() {
    let folder = tempfile::tempdir().unwrap();
    ring(folder.path(), 4, "a \"quoted\\\" name.c");
    let events = events(folder.path());
    assert_eq!(events.iter().filter(|event| event["ph"] == "X").count(), 80);
    let fourth = events.iter().filter(|event| event["args"]["collective"] == "2a/3");
    let fourth: Vec<_> =
        fourth.map(|event| json!([event["pid"], event["ts"], event["dur"], event["args"]["algorithm"]])).collect();
    let expected = [(1, 32e3, 7e3), (2, 32e3, 7e3), (3, 38e3, 1e3), (4, 32e3, 7e3)];
    assert_eq!(fourth, expected.map(|(process, at, time)| json!([process, at, time, "doubling"])));
    let send = events.iter().find(|event| event["name"] == "MPI_Send" && event["pid"] == 4).unwrap();
    let site = "a \"quoted\\\" name.c:10";
    assert_eq!(send["args"], json!({"site": site, "bytes": 4096, "waited_ns": 0, "instructions": 500, "to": 0}));
}

#[test]
fn nested_calls_and_threads_keep_their_own_figures() {
    let (folder, start) = (tempfile::tempdir().unwrap(), now() - 100 * MS);
    let mut trace = recorder(folder.path(), 1, 0, 1);
    ["outer", "inner", "other"].into_iter().zip(0..).for_each(|(call, id)| trace.site(id, call, Place::Unknown));
    trace.enter(0, 0, start);
    trace.enter(0, 1, start + MS);
    trace.enter(5, 2, start + 2 * MS);
    trace.transfer(0, Transfer::Get, Some(0), 10);
    trace.leave(0, start + 4 * MS, MS, None);
    trace.transfer(0, Transfer::Receive, None, 20);
    trace.leave(0, start + 9 * MS, MS, None);
    trace.leave(5, start + 7 * MS, 0, None);
    drop(trace);
    let rows = [
        "9.00 ms 1.00 ms 1 20 B 9.00 ms outer",
        "5.00 ms 0 ns 1 - 5.00 ms other",
        "3.00 ms 1.00 ms 1 10 B 3.00 ms inner",
    ];
    assert_says(folder.path(), &rows);
    assert_says(folder.path(), &["; 10 B moved"]);
}

#[test]
fn notes_say_where_ranks_died_and_what_is_missing() {
    let folder = tempfile::tempdir().unwrap();
    for (job, rank, size) in [(1, 0, 5), (1, 1, 5), (1, 2, 5), (1, 3, 5), (2, 0, 1)] {
        let who = Identity { job, rank, size, host: "node".into() };
        let mut trace = Recorder::with_limit(folder.path(), &who, 4096).unwrap();
        trace.site(0, "MPI_Recv", Place::Source { file: "\x1b[2J.c", line: 3 });
        for _ in 0..if job == 2 { 1000 } else { 1 } {
            trace.enter(0, 0, now());
            trace.leave(0, now(), 0, None);
        }
        if rank != 2 {
            trace.enter(0, 0, now());
        }
        std::mem::forget(trace);
    }
    fs::write(folder.path().join("stray.trace"), "hello").unwrap();
    assert_says(
        folder.path(),
        &[
            "6 ranks in 2 jobs",
            "Ranks 0-1, 3 did not finish: last seen inside MPI_Recv at \u{fffd}[2J.c:3.",
            "Rank 2 did not finish: last seen after MPI_Recv",
            "Rank 0 of job 2 stopped recording at the limit of 4.00 KiB",
            "There is no trace of 1 of the 6 ranks.",
            "\"stray.trace\" is left out: it is not a trace.",
        ],
    );
    assert_eq!(events(folder.path()).iter().filter(|event| event["ph"] == "B").count(), 3);
}

#[test]
fn lines_outlive_the_program_and_never_come_from_another_build() {
    let folder = tempfile::tempdir().unwrap();
    let (source, program) = (folder.path().join("p.c"), folder.path().join("p"));
    fs::write(&source, "#include <stdio.h>\nint main(void) { return printf(\"%lu\", (unsigned long)main) < 0; }\n")
        .unwrap();
    let mut compiler = std::process::Command::new("cc");
    assert!(
        compiler
            .args(["-g", "-no-pie", "-Wall", "-Wextra", "-Werror", "-o"])
            .args([&program, &source])
            .status()
            .unwrap()
            .success()
    );
    let address = String::from_utf8(std::process::Command::new(&program).output().unwrap().stdout).unwrap();
    let [early, late] = ["early", "late"].map(|name| folder.path().join(name));
    for folder in [&early, &late] {
        let mut trace = recorder(folder, 1, 0, 1);
        trace.site(0, "MPI_Init", Place::Code { module: &program, offset: address.parse().unwrap() });
        trace.enter(0, 0, now());
    }
    assert_says(&early, &["p.c:2 in main"]);
    fs::write(&program, [fs::read(&program).unwrap(), vec![0]].concat()).unwrap();
    assert_says(&early, &["p.c:2 in main"]);
    assert_says(&late, &["MPI_Init p+0x", "has changed or gone"]);
}

#[test]
fn a_stored_folder_of_format_1_reads_whole() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    assert_says(&folder, &["2 ranks, ", "MPI_Allreduce", "in main"]);
    assert!(!text(&folder).contains("left out") && !text(&folder).contains("gone"));
}

#[test]
fn no_damaged_byte_makes_a_report_panic() {
    let folder = tempfile::tempdir().unwrap();
    ring(folder.path(), 2, "ring.c");
    let file = fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap().path();
    let whole = fs::read(&file).unwrap();
    // The longest numbers, in place of each byte of the header and the first round.
    for (at, len) in (0..150).flat_map(|at| [(at, 0), (at, 4), (at, 9)]) {
        fs::write(&file, [&whole[..at], &vec![0xff; len], &[0x0f], &whole[at + 1..]].concat()).unwrap();
        let profile = Profile::read(folder.path()).unwrap();
        assert!(profile.calls() >= 20 && profile.text(5).contains("MPI_Send") && profile.page().len() < 1 << 20);
        events(folder.path());
    }
}
