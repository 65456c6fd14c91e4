//! The cases of one host, with every pair of ranks on libfabric.

use striate_tests::mistakes::{assert_reported, mistakes};
use striate_tests::{Run, cases, compile, mpiexec, run_cases_of};

cases!(messages_arrive, "messages", "STRIATE_TRANSPORT" = "fabric");
cases!(windows_are_read_and_written, "windows", "STRIATE_TRANSPORT" = "fabric");
cases!(jobs_meet, "dynamic", "STRIATE_TRANSPORT" = "fabric");

fn on_fabric(ranks: u32) -> std::process::Command {
    let mut job = mpiexec(ranks);
    job.env("STRIATE_TRANSPORT", "fabric");
    job
}

fn assert_carries_messages_and_windows(provider: &str) {
    let settings = [("STRIATE_TRANSPORT", "fabric"), ("FI_PROVIDER", provider)];
    for (file, part) in [("messages", "of_any_size"), ("messages", "never_overtake"), ("windows", "is_served")] {
        run_cases_of(&compile(file), part, &settings);
    }
}

#[test]
fn the_rxm_provider_works() {
    assert_carries_messages_and_windows("tcp;ofi_rxm");
}

#[test]
fn the_sockets_provider_works() {
    assert_carries_messages_and_windows("sockets");
}

/// `STRIATE_LIBFABRIC` chooses the release, and so the branch.
#[test]
fn the_udp_provider_works_or_is_refused_as_too_old() {
    let outcome = on_fabric(2).env("FI_PROVIDER", "udp").arg(compile("ranks")).args(["counts", "2"]).run();
    if outcome.code == Some(0) {
        assert_carries_messages_and_windows("udp");
    } else {
        outcome.failure(15, &["corrupts data under load", "libfabric 2.4 or later"]);
    }
}

#[test]
fn deadlocks_are_reported() {
    let some = mistakes("mistakes_waits").into_iter().step_by(3);
    assert_reported(some, |ranks| {
        let mut job = on_fabric(ranks);
        job.arg("--check");
        job
    });
}

#[test]
fn what_is_missing_is_named() {
    let run = |name, value| on_fabric(2).arg(compile("messages")).arg("bad_arguments_are_named").env(name, value).run();
    run("STRIATE_LIBFABRIC", "/no/such/library").failure(15, &["/no/such/library", "install libfabric1"]);
    run("STRIATE_INTERFACE", "nothing7").failure(15, &["no interface \"nothing7\""]);
    run("FI_PROVIDER", "nothing").failure(15, &["no provider"]);
    run("STRIATE_TRANSPORT", "pigeon").failure(15, &["auto or fabric"]);
}
