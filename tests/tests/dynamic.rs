//! Jobs that spawn or connect to others.

use striate_tests::{Run, cases, command, compile, mpiexec};

cases!(jobs_spawn_and_connect, "dynamic");

#[test]
fn a_job_lasts_as_long_as_those_that_it_spawned_with_or_without_a_launcher() {
    let mut launched = mpiexec(1);
    launched.arg(compile("spawn_ending"));
    for job in [&mut launched, &mut command(compile("spawn_ending"))] {
        assert_eq!(job.arg("nobody").run().success(), "the child had the last word\n");
    }
}

#[test]
fn a_failure_on_either_side_ends_both() {
    let run = |who| mpiexec(1).arg(compile("spawn_ending")).arg(who).run();
    run("child").failure(137, &["a job that it spawned has failed: rank 0 was killed by signal 9"]);
    run("late").failure(7, &["in a spawned job, rank 0 exited with status 7"]);
    // The output ends only once no process holds it, so this also shows that the child is gone.
    let orphaned = command(compile("spawn_ending")).arg("parent").run();
    assert!(orphaned.code.is_none() && orphaned.stdout.is_empty(), "{orphaned}");
}
