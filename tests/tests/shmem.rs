//! OpenSHMEM: its routines, its errors, and its part of the installed tree.

use std::fs;

use striate_tests::{C_FLAGS, Run, cases, command, compile, prefix, tool};

cases!(memory_is_read_and_written, "shmem_access");
cases!(teams_work_together, "shmem_teams");
cases!(the_library_starts_allocates_and_ends, "shmem_life");
cases!(memory_is_read_and_written_through_the_network, "shmem_access", "STRIATE_TRANSPORT" = "fabric");
cases!(
    teams_work_together_through_the_network,
    "shmem_teams",
    "STRIATE_TRANSPORT" = "fabric",
    "STRIATE_TEST_NEIGHBOURS" = "1"
);
cases!(the_library_starts_allocates_and_ends_on_the_network, "shmem_life", "STRIATE_TRANSPORT" = "fabric");
cases!(the_checker_accepts_correct_accesses, "shmem_access", "STRIATE_CHECK" = "1");
cases!(the_checker_accepts_correct_collectives, "shmem_teams", "STRIATE_CHECK" = "1");
cases!(the_checker_accepts_a_correct_life, "shmem_life", "STRIATE_CHECK" = "1");

/// Two agents on this machine, with up to two PEs each.
const TWO_HOSTS: &str = "-launcher fork -hosts a,b -ppn 2 -bind-to none -iface lo";

fn oshrun(pes: u32) -> std::process::Command {
    let mut command = tool("oshrun");
    command.args(["-np", &pes.to_string()]);
    command
}

#[test]
fn misuse_ends_the_job_with_the_routine_and_the_cause() {
    for (case, routine, cause) in [
        ("stack", "shmem_long_put: dest = 0x", "is not symmetric"),
        ("source", "shmem_long_g: source = 0x", "is not symmetric"),
        ("constant", "shmem_long_p: dest", "is constant data"),
        ("length", "shmem_long_get: source", "leaves its symmetric segment: it covers bytes 56..72 of the 64"),
        ("stride", "shmem_long_iput: dest", "it covers bytes 0..80 of the 64 in use in the heap"),
        ("backwards", "shmem_long_iget: source", "it covers bytes -8..8"),
        ("static", "shmem_long_ibput: dest", "in use in static data"),
        ("overflow", "shmem_long_iput: dst", "leaves the address space"),
        ("overlap", "shmem_long_ibput: dst = 1", "overlaps itself"),
        ("count", "shmem_long_put", "more than memory can hold"),
        ("null", "shmem_long_put", "source is a null pointer"),
        ("pe", "shmem_ctx_long_p", "pe = 1 is not among the team's PEs, 0 to 0"),
        ("misaligned", "shmem_long_atomic_inc", "is not aligned to its 8 bytes"),
        ("wait", "shmem_long_wait_until: ivar", "is not symmetric"),
        ("comparison", "shmem_long_test", "cmp = 0 is not"),
        ("reduction", "shmem_long_sum_reduce: dest", "is not symmetric"),
        ("set", "shmem_barrier", "does not hold the caller"),
        ("free", "shmem_free", "is not a block"),
        ("unlock", "shmem_clear_lock", "is not held"),
        ("team", "shmem_team_sync", "has been destroyed"),
        ("context", "shmem_ctx_long_p", "has been destroyed"),
        ("sizes", "shmem_malloc", "different sizes, from 8 to 9"),
    ] {
        oshrun(2).arg(compile("shmem_misuse")).arg(case).run().failure(1, &[routine, cause]);
    }
    oshrun(1).arg(compile("shmem_misuse")).arg("early").run().failure(1, &["call shmem_init first"]);
}

#[test]
fn one_pe_ends_the_job_with_its_status() {
    for (status, hosts) in [(0, ""), (3, ""), (0, TWO_HOSTS), (3, TWO_HOSTS)] {
        let mut job = oshrun(3);
        job.args(hosts.split_whitespace()).arg(compile("shmem_misuse")).args(["exit", &status.to_string()]);
        let outcome = job.run();
        assert_eq!((outcome.code, outcome.stdout.trim_end()), (Some(status), "last words"), "{outcome}");
        assert_eq!(outcome.stderr.contains("rank 0 ended the job"), status != 0, "{outcome}");
    }
}

/// Some PEs share memory and some do not, so stores, locked atomics and the network all meet on one word.
#[test]
fn pes_on_two_hosts_work_together() {
    for (file, case, pes) in [
        ("shmem_access", "generic_put_and_get_serve_every_type", 3),
        ("shmem_access", "a_fence_orders_a_strided_put_before_an_atomic_on_every_path", 3),
        ("shmem_access", "a_signal_follows_its_data_on_every_path", 3),
        ("shmem_access", "signals_add_up_in_a_session", 4),
        ("shmem_access", "threads_of_all_pes_lose_no_update", 3),
        ("shmem_teams", "the_shared_team_is_the_pes_that_pointers_reach", 4),
        ("shmem_life", "the_heap_grows_and_keeps_its_blocks", 3),
        ("shmem_life", "the_library_starts_and_ends_many_times", 3),
    ] {
        let mut job = oshrun(pes);
        job.args(TWO_HOSTS.split(' ')).arg(compile(file)).arg(case).env("STRIATE_TEST_NEIGHBOURS", "2").run().success();
    }
}

#[test]
fn a_hang_is_reported_with_the_variable() {
    let outcome = oshrun(2).arg(compile("shmem_misuse")).arg("hang").run();
    let phrases = ["deadlock", "shmem_long_wait_until", "shmem_misuse.c:", "which is 0, to be > 4", "shmem_finalize"];
    assert!(outcome.code != Some(0) && phrases.iter().all(|phrase| outcome.stderr.contains(phrase)), "{outcome}");
}

#[test]
fn the_checker_finds_a_missing_fence() {
    let outcome = oshrun(2).arg("--check").arg(compile("shmem_misuse")).arg("race").run();
    let phrases = ["conflicting remote accesses", "shmem_long_p", "shmem_long_atomic_inc"];
    assert!(outcome.code != Some(0) && phrases.iter().all(|phrase| outcome.stderr.contains(phrase)), "{outcome}");
}

/// The watched PE accumulates under a lock, which the others' atomic instructions would not heed.
#[test]
fn one_watched_pe_loses_no_update_and_tells_of_its_calls() {
    let (program, case) = (compile("shmem_access"), "threads_of_all_pes_lose_no_update");
    let mut job = oshrun(1);
    job.args(["-env", "STRIATE_VERBOSE", "1"]).arg(&program).args([case, ":", "-np", "2"]).arg(&program).arg(case);
    let outcome = job.run();
    assert!(outcome.code == Some(0) && outcome.stderr.contains("shmem_ctx_long_atomic_inc"), "{outcome}");
}

#[test]
fn the_standards_variables_are_heeded() {
    let run = |variables: &[(&str, &str)]| oshrun(2).arg(compile("shmem_misuse")).envs(variables.to_vec()).run();
    run(&[("SMA_VERSION", "1")]).failure(0, &["OpenSHMEM 1.6"]);
    run(&[("SHMEM_INFO", "1")]).failure(0, &["SHMEM_SYMMETRIC_SIZE"]);
    run(&[("SHMEM_DEBUG", "1"), ("SHMEM_SYMMETRIC_SIZE", ".25G")]).failure(0, &["to 268435456 bytes"]);
    run(&[("SHMEM_SYMMETRIC_SIZE", "much")]).failure(1, &["SHMEM_SYMMETRIC_SIZE is \"much\""]);
}

#[test]
fn different_executables_share_only_the_heap() {
    let folder = tempfile::tempdir().unwrap();
    let text = "#include <shmem.h>\nlong words[N];\nint main(void) { shmem_init(); long *heap = shmem_malloc(8);\n\
        shmem_p(heap, 1, 0); if (shmem_my_pe()) shmem_p(words, 1, 0); shmem_finalize(); }\n";
    fs::write(folder.path().join("a.c"), text).unwrap();
    for count in ["1", "999"] {
        tool("oshcc").current_dir(&folder).args(["a.c", &format!("-DN={count}"), "-o", count]).run().success();
    }
    let mut job = oshrun(1);
    job.current_dir(&folder).args(["./1", ":", "-np", "1", "./999"]).run().failure(1, &["different executables"]);
}

#[test]
fn every_declared_routine_links_from_strict_c_and_cxx() {
    let folder = tempfile::tempdir().unwrap();
    let header = fs::read_to_string(prefix().join("include/pshmem.h")).unwrap();
    let names = header.lines().filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next()?.strip_prefix('p'));
    let uses: String = names.map(|name| format!("(Any){name}, (Any)p{name},\n")).collect();
    assert!(uses.contains("shmem_ctx_uint16_ibget,") && uses.contains("shmem_complexf_sum_exscan,"));
    let text = format!(
        "#include <mpp/shmem.h>\n#include <pshmem.h>\ntypedef void (*Any)(void);\nAny all[] = {{{uses}}};\n\
         int main(void) {{ shmem_init(); shmem_finalize(); return 0; }}\n"
    );
    for (compiler, file, standard) in [("oshcc", "a.c", "-std=c99"), ("oshc++", "a.cc", "-std=c++11")] {
        fs::write(folder.path().join(file), &text).unwrap();
        let mut compiler = tool(compiler);
        compiler.current_dir(&folder).args(C_FLAGS).args([standard, "-pedantic", file, "-lshmem"]).run().success();
        command(folder.path().join("a.out")).run().success();
    }
}

#[test]
fn the_histogram_example_checks_its_result() {
    let folder = tempfile::tempdir().unwrap();
    let (program, example) = (folder.path().join("histogram"), xtask::workspace().join("examples/histogram.c"));
    tool("oshcc").args(C_FLAGS).arg(example).arg("-o").arg(&program).run().success();
    for pes in [1, 3] {
        assert!(oshrun(pes).arg(&program).arg("5000").run().success().ends_with("every bin is correct\n"));
    }
}
