//! Jobs across network namespaces, started through a real sshd.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command};

use striate_tests::rig::{self, LOGIN, Rig};
use striate_tests::{Outcome, Run, compile, prefix, sorted, wait_until};

/// Starts one sleeping rank on each of three nodes, and gives the process id of each node's agent.
fn start_sleepers(job: &mut Command) -> (Child, Vec<String>) {
    let mut launcher = job.args(["sh", "-c", "trap '' TERM; echo $PMI_RANK $PPID; exec sleep 1000"]).start();
    let lines = BufReader::new(launcher.stdout.as_mut().unwrap()).lines().take(3).map(Result::unwrap);
    let agents: Vec<String> =
        sorted(lines.collect::<Vec<_>>().join("\n")).iter().map(|line| line[2..].into()).collect();
    assert!(agents.len() == 3, "{}", Outcome::of(launcher));
    (launcher, agents)
}

fn nothing_remains(rig: &Rig) {
    for name in ["sleep", "striate", "ssh"] {
        wait_until(&format!("no {name} is left"), || rig.processes(name).unwrap().is_empty());
    }
}

#[test]
fn three_hosts_with_two_ranks_each_run_one_job() {
    let Some(rig) = rig::with_nodes(3) else { return };
    fs::write(rig.folder().join(".bashrc"), "echo Good morning; printf 'no end'; echo warning >&2").unwrap();
    let outcome = rig::mpiexec(&rig, 2).args(["-iface", rig::INTERFACE]).arg(compile("ranks")).arg("counts").run();
    assert_eq!((outcome.stderr.clone(), outcome.success()), (String::new(), "6 ranks\n".into()));

    // The launcher is on the first node, and the third is reached through the second.
    fs::write(rig.folder().join("hosts"), "node1:2\r\n10.77.0.2 slots=2 port=22\r\nroot@node3 slots=2\r\n").unwrap();
    let mut job = rig.command("node1", prefix().join("bin/mpiexec"));
    job.args([
        "-f",
        "hosts",
        "--fanout",
        "1",
        "sh",
        "-c",
        "echo $PMI_RANK $MPI_LOCALRANKID $(uname -n) ${SSH_CLIENT%% *}",
    ]);
    let expected = [
        "0 0 node1",
        "1 1 node1",
        "2 0 node2 10.77.0.1",
        "3 1 node2 10.77.0.1",
        "4 0 node3 10.77.0.2",
        "5 1 node3 10.77.0.2",
    ];
    assert_eq!(sorted(job.env_remove("SSH_CLIENT").run().success()), expected);
    nothing_remains(&rig);
}

#[test]
fn a_job_spawns_on_the_hosts_that_its_hint_names() {
    let Some(rig) = rig::with_nodes(3) else { return };
    for (ranks, hosts, expected) in [("2", "node3,node1", "node3\nnode1\n"), ("1", "node2", "node2\nnode2\n")] {
        let mut job = rig::mpiexec(&rig, 1);
        job.args(["-n", ranks]).arg(compile("ranks")).arg("spawns_elsewhere").env("HOSTS", hosts);
        assert_eq!(job.run().success(), expected);
    }
    nothing_remains(&rig);
}

#[test]
fn words_and_paths_arrive_intact() {
    const WORD: &str = "it's \"$HOME\" `id` \\ * ; \n é";
    let Some(rig) = rig::with_nodes(1) else { return };
    let moved = rig.folder().join("Bob's $tree");
    std::os::unix::fs::symlink(prefix(), &moved).unwrap();
    let mut job = rig::mpiexec(&rig, 1);
    job.env("INHERITED", WORD).arg("--remote-prefix").arg(&moved).args(["-genv", "SET", WORD]);
    job.args(["sh", "-c", r#"printf '%s|' "$INHERITED" "$SET" "$@" "$(pwd -P)""#, "sh", WORD, ""]);
    assert_eq!(
        job.run().success(),
        format!("{WORD}|{WORD}|{WORD}||{}|", rig.folder().canonicalize().unwrap().display())
    );
}

#[test]
fn a_host_that_cannot_be_reached_is_named() {
    let Some(rig) = rig::with_nodes(2) else { return };
    let with = |flags: &[&str]| rig::mpiexec(&rig, 1).args(flags).args(["sleep", "1000"]).run();
    with(&["-hosts", "nowhere"]).failure(1, &["cannot start an agent on host nowhere", "Could not resolve"]);
    with(&["--remote-prefix", "/absent"]).failure(1, &["cannot start an agent on host node", "/absent/bin/striate"]);
    rig.cut("node1").unwrap();
    with(&["--host-timeout", "2"]).failure(1, &["cannot start an agent on host node1"]);
    nothing_remains(&rig);
}

#[test]
fn a_dead_agent_or_launcher_ends_the_job() {
    let Some(rig) = rig::with_nodes(3) else { return };
    let kill = |pid: &str| rig.command(LOGIN, "sh").args(["-c", "kill -9 $0", pid]).run().success();
    let (launcher, agents) = start_sleepers(rig::mpiexec(&rig, 1).args(["--fanout", "1"]));
    kill(&agents[1]);
    Outcome::of(launcher).failure(1, &["lost host node2"]);
    nothing_remains(&rig);

    let (launcher, _) = start_sleepers(&mut rig::mpiexec(&rig, 1));
    kill(&rig.processes("mpiexec").unwrap()[0].to_string());
    Outcome::of(launcher);
    nothing_remains(&rig);
}

#[test]
fn a_cut_link_ends_the_job_on_both_sides() {
    let Some(rig) = rig::with_nodes(3) else { return };
    let (launcher, _) = start_sleepers(rig::mpiexec(&rig, 1).args(["--host-timeout", "5"]));
    assert_eq!(rig.processes("striate").unwrap().len(), 3);
    rig.cut("node2").unwrap();
    Outcome::of(launcher).failure(1, &["lost host node2: no answer for 5 s"]);
    nothing_remains(&rig);
}

#[test]
fn neither_the_launcher_nor_an_agent_listens_on_the_network() {
    let Some(rig) = rig::with_nodes(3) else { return };
    let listeners = |host| rig.command(host, "ss").arg("-Hlntu").run().success();
    let before = [LOGIN, "node1"].map(listeners);
    assert!(before[0].is_empty() && before[1].contains(":22"), "{before:?}");
    let (launcher, agents) = start_sleepers(&mut rig::mpiexec(&rig, 1));
    assert_eq!([LOGIN, "node1"].map(listeners), before);
    rig.command(LOGIN, "sh").args(["-c", "kill $0", &agents[0]]).run().success();
    Outcome::of(launcher).failure(143, &["on host node1, ending the job on signal 15"]);
}
