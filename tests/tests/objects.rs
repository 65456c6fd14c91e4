//! The C library's objects and errors: datatypes, groups, communicators, topologies, attributes and info.

use striate_tests::{Run, cases, compile, mpiexec};

cases!(attributes_follow_their_objects, "attributes");
cases!(communicators_and_groups_are_built, "communicators");
cases!(datatypes_describe_and_pack_data, "datatypes");
cases!(errors_reach_the_right_handler, "errors");
cases!(info_objects_keep_their_pairs, "info");
cases!(the_library_starts_and_ends, "environment");
cases!(topologies_know_their_neighbours, "topologies");

#[test]
fn a_fatal_error_ends_the_job_and_names_the_rank_the_call_and_the_argument() {
    let outcome = mpiexec(2).arg(compile("fatal_errors")).arg("a_bad_argument").run();
    outcome.failure(2, &["rank 1", "MPI_Type_contiguous: count = -3 is negative", "MPI_ERR_COUNT"]);
}

#[test]
fn a_call_outside_init_and_finalize_says_so() {
    let run = |case| mpiexec(1).arg(compile("fatal_errors")).arg(case).run();
    run("a_call_before_init").failure(15, &["MPI_Comm_rank", "before MPI_Init"]);
    run("a_call_after_finalize").failure(15, &["MPI_Barrier", "after MPI_Finalize"]);
}
