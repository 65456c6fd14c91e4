//! Messages and windows, and the limits within which they work.

use striate_tests::{Run, cases, compile, mpiexec, tool};

cases!(plans_redistribute_arrays, "redistribute");
cases!(messages_arrive, "messages");
cases!(messages_arrive_by_the_plainest_means, "messages", "STRIATE_SINGLE_COPY" = "off", "STRIATE_ISA" = "portable");
cases!(partitions_arrive, "partitioned");
cases!(tools_see_the_settings_and_the_traffic, "tools");
cases!(windows_are_read_and_written, "windows");
cases!(windows_treat_edge_cases_as_mpich_does, "window_edges");
cases!(jobs_stay_within_their_limits, "limits");

#[test]
fn a_bad_setting_stops_the_job_and_names_the_choices() {
    let run = |name, value| mpiexec(1).arg(compile("messages")).arg("bad_arguments_are_named").env(name, value).run();
    run("STRIATE_ISA", "mmx").failure(15, &["STRIATE_ISA is \"mmx\"", "portable"]);
    run("STRIATE_SINGLE_COPY", "perhaps").failure(15, &["STRIATE_SINGLE_COPY is \"perhaps\"", "on or off"]);
}

#[test]
fn info_shows_the_forced_kernels_and_the_protocols_for_a_size_of_job() {
    let said = tool("striate").args(["info", "-n", "64"]).env("STRIATE_ISA", "portable").run().success();
    assert!(said.contains("kernels: portable") && said.contains("up to 16 KiB"), "{said}");
}

#[test]
fn a_misspelt_setting_gets_one_warning_with_the_nearest_name() {
    let mut job = mpiexec(2);
    let outcome = job.arg(compile("tools")).arg("a_profiler_sees_the_programs_calls_and_no_others");
    let outcome = outcome.env("STRIATE_SINGLECOPY", "off").run();
    let warning = "striate: STRIATE_SINGLECOPY is not a setting, and is ignored; the nearest is STRIATE_SINGLE_COPY\n";
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), warning));
}

#[test]
fn a_setting_written_by_a_tool_takes_effect() {
    let outcome = mpiexec(2).arg(compile("tools")).arg("a_written_setting_steers_new_communicators").run();
    outcome.failure(0, &["use=linear # forced"]);
}
