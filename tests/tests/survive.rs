//! Jobs that go on when ranks or hosts die.

use std::process::Command;

use striate_tests::{Run, command, compile, mpiexec, prefix, rig};

fn surviving(ranks: u32) -> Command {
    let mut job = mpiexec(ranks);
    job.arg("--survive");
    job
}

fn run_cases(variables: &[(&str, &str)], is_wanted: impl Fn(&str) -> bool) {
    let program = compile("survive");
    for (case, ranks) in command(&program).run().success().lines().filter_map(|line| line.split_once(' ')) {
        if is_wanted(case) {
            let outcome = surviving(ranks.parse().unwrap()).arg(&program).arg(case).envs(variables.to_vec()).run();
            let deaths = match case.split('_').find(|word| ["revocation", "replacements"].contains(word)) {
                Some("revocation") => 0,
                Some(_) => outcome.stdout.split_whitespace().nth(1).map_or(usize::MAX, |count| count.parse().unwrap()),
                None => 1,
            };
            let named =
                outcome.stderr.lines().filter(|line| line.contains("was killed by") && line.ends_with("goes on"));
            assert!(outcome.code == Some(0) && named.count() == deaths, "{case} on {ranks} ranks: {outcome}");
        }
    }
}

#[test]
fn survivors_go_on() {
    run_cases(&[], |_| true);
}

#[test]
fn survivors_go_on_over_the_network() {
    run_cases(&[("STRIATE_TRANSPORT", "fabric")], |_| true);
}

#[test]
fn the_checker_lets_survivors_go_on() {
    run_cases(&[("STRIATE_CHECK", "1")], |case| case.starts_with("every_collective") || case.contains("agree"));
}

#[test]
fn a_revocation_needs_no_flag_and_a_death_does() {
    let program = compile("survive");
    mpiexec(4).arg(&program).arg("a_revocation_ends_all_that_is_pending_or_to_come").run().success();
    let case = "an_agreement_fails_everywhere_until_all_have_acknowledged";
    mpiexec(4).arg(&program).arg(case).run().failure(137, &["rank 0 was killed"]);
    for flags in [&["-disable-auto-cleanup"][..], &["--with-ft", "ulfm"]] {
        assert_eq!(mpiexec(4).args(flags).arg(&program).arg(case).run().code, Some(0));
    }
}

#[test]
fn the_status_is_that_of_the_survivors() {
    let shell = |script| surviving(2).args(["sh", "-c", script]).run();
    let outcome = shell("[ $PMI_RANK = 0 ] && kill -9 $$; sleep 0.5; echo alive");
    assert!(outcome.code == Some(0) && outcome.stdout == "alive\n" && outcome.stderr.contains("rank 0"), "{outcome}");
    shell("kill -9 $$").failure(137, &["rank 0", "rank 1", "no rank has survived"]);
    let early = format!("[ $PMI_RANK = 0 ] && exit 4; exec {} 1", compile("chaos").display());
    shell(&early).failure(1, &["rank 0 exited with status 4", "without calling MPI_Init"]);
}

#[test]
fn kills_at_random_moments_leave_no_hang_and_no_wrong_data() {
    for seed in 0..30 {
        xtask::kills::run(prefix(), &compile("chaos"), None, seed).unwrap();
    }
}

#[test]
fn ranks_and_hosts_are_killed_across_namespaces() {
    let Some(rig) = rig::with_nodes(3) else { return };
    for seed in 1..4 {
        xtask::kills::run(prefix(), &compile("chaos"), Some(&rig), seed).unwrap();
    }
}

#[test]
fn a_host_that_is_cut_off_counts_as_dead() {
    let Some(rig) = rig::with_nodes(2) else { return };
    let mut job = rig::mpiexec(&rig, 2);
    job.args(["--survive", "--host-timeout", "3"]).arg(compile("chaos")).arg("cut");
    let outcome = std::thread::scope(|scope| {
        let job = scope.spawn(|| job.run());
        striate_tests::wait_until("the job has begun", || rig.folder().join("begun").exists());
        rig.cut("node2").unwrap();
        job.join().unwrap()
    });
    let is_named = outcome.stderr.contains("lost host node2") && outcome.stderr.contains("ranks 2-3");
    assert!(outcome.code == Some(0) && outcome.stdout == "survived\n" && is_named, "{outcome}");
}
