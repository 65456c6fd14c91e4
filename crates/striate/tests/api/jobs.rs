//! How a test's job fails.

use striate::{Comm, Result, Window};

#[striate::test(ranks = 3)]
#[should_panic(expected = "rank 2 aborted with code 101: it panicked: only here")]
fn a_panic_on_one_rank_fails_the_test_with_its_message(world: &Comm) -> Result<()> {
    assert!(world.rank() != 2, "only here");
    world.barrier()
}

#[striate::test(ranks = 2)]
#[should_panic(expected = "rank 1 aborted with code 1: Argument: there is no rank 2")]
fn an_error_on_one_rank_fails_the_test(world: &Comm) -> Result<()> {
    world.send(&[0u8], world.rank() + 1, 0)
}

#[striate::test(ranks = 2, timeout = 1)]
#[should_panic(expected = "timed out")]
fn a_job_that_hangs_is_ended(world: &Comm) -> Result<()> {
    world.probe(0, 0).map(drop)
}

#[striate::test(ranks = 1)]
#[should_panic(expected = "the job of 1 ranks failed")]
fn a_rank_that_leaves_early_has_not_passed(_: &Comm) {
    std::process::exit(0);
}

#[striate::test(ranks = 2)]
#[should_panic(expected = "it panicked: in the epoch")]
fn a_panic_cannot_be_caught_while_others_reach_into_the_window(world: &Comm) -> Result<()> {
    let mut window = std::panic::AssertUnwindSafe(Window::<u8>::zeros(world, 1)?);
    drop(std::panic::catch_unwind(move || window.access::<()>(|_| panic!("in the epoch"))));
    Ok(())
}

/// The harness has a thread of its own, so only the time limit ends this job.
#[striate::test(ranks = 2, timeout = 3)]
#[should_panic(expected = "jobs.rs:")]
fn a_hang_is_reported_with_the_line_of_its_call(world: &Comm) -> Result<()> {
    world.receive::<u8>(1 - world.rank(), 8).map(drop)?;
    world.barrier()
}
