//! How `mpiexec` starts ranks: their number, arguments, environment, folder and CPUs.

use std::path::Path;

use striate_tests::{Run, command, compile, mpiexec, prefix, sorted, tool};

/// A child writes it: a file that this process has open for writing cannot be run while another thread forks.
fn write_script(path: &Path, text: &str) {
    command("sh").args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#]).arg(path).arg(text).run().success();
}

#[test]
fn every_name_of_the_command_runs_a_job() {
    for (name, first) in [("mpiexec", None), ("mpirun", None), ("striate", Some("run"))] {
        let mut job = tool(name);
        job.args(first).args(["--oversubscribe", "--allow-run-as-root", "-np", "3"]);
        assert_eq!(job.arg(compile("ranks")).arg("counts").run().success(), "3 ranks\n");
        assert!(tool(name).args(first).arg("--help").run().success().contains("-bind-to"));
    }
}

#[test]
fn a_program_without_a_launcher_is_a_job_of_one() {
    assert_eq!(command(compile("ranks")).arg("counts").run().success(), "1 ranks\n");
}

#[test]
fn a_child_of_a_rank_is_a_job_of_one() {
    assert_eq!(mpiexec(2).arg(compile("ranks")).arg("starts_a_child").run().success(), "1 ranks\n1 ranks\n");
}

#[test]
fn a_foreign_launcher_is_named_rather_than_ignored() {
    let outcome = command(compile("ranks")).arg("counts").env("OMPI_COMM_WORLD_SIZE", "2").run();
    assert!(outcome.code != Some(0) && outcome.stderr.contains("Open MPI's mpiexec"), "{outcome}");
}

#[test]
fn a_wrapper_may_run_programs_in_turn_or_close_the_connection() {
    let wrapped = |script| mpiexec(3).args(["bash", "-c", script]).arg(compile("ranks")).run().success();
    assert_eq!(wrapped(r#""$0" counts && "$0" counts"#), "3 ranks\n3 ranks\n");
    assert_eq!(wrapped(r#"exec {PMI_FD}>&-; "$0" counts; true"#), "3 ranks\n");
}

#[test]
fn programs_between_colons_share_one_world() {
    let program = compile("ranks");
    let mut job = mpiexec(2);
    job.arg(&program).args(["tells_its_appnum", ":", "-n", "1"]).arg(&program).arg("tells_its_appnum");
    assert_eq!(sorted(job.run().success()), ["0:0", "1:0", "2:1"]);
}

#[test]
fn variables_reach_the_programs_that_they_are_for() {
    let show = ["sh", "-c", r#"echo "$PMI_RANK|$A|$B|$C|$OUTER""#];
    let mut job = tool("mpiexec");
    job.env("OUTER", "o").args(["-genv", "A", "$x 'y'", "-x", "B=b=b", "-x", "OUTER", "-env", "C", "c"]).args(show);
    job.args([":", "-env", "A=mine"]).args(show);
    assert_eq!(sorted(job.run().success()), ["0|$x 'y'|b=b|c|o", "1|mine|b=b||o"]);
    let mut job = tool("mpiexec");
    job.envs([("A", "a"), ("B", "b")]).args(["-genvlist", "B"]).args(show);
    assert_eq!(job.run().success(), "0||b||\n");
}

#[test]
fn a_rank_starts_in_its_folder_and_finds_its_script_there() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("no first line");
    write_script(&script, "pwd -P; echo \"$1\"\n");
    let output = mpiexec(1).arg("-wdir").arg(folder.path()).args(["no first line", "a  b"]).run().success();
    assert_eq!(output, format!("{}\na  b\n", folder.path().canonicalize().unwrap().display()));
}

#[test]
fn what_cannot_start_is_reported_once() {
    mpiexec(4).arg("./absent").run().failure(127, &["cannot find the program \"./absent\""]);
    mpiexec(4).arg("./Cargo.toml").run().failure(126, &["permission"]);
    mpiexec(4).args(["-wdir", "/absent", "true"]).run().failure(2, &["/absent"]);

    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("saved on windows");
    write_script(&script, "#!/bin/sh\r\n");
    mpiexec(2).args(["sleep", "1000", ":"]).arg(&script).run().failure(126, &[r#"interpreter "/bin/sh\r""#]);
}

#[test]
fn a_setting_for_another_library_gets_a_note() {
    let outcome = mpiexec(2).args(["--mca", "btl", "self", "true"]).run().failure(0, &["ignoring --mca btl self"]);
    assert_eq!(outcome.stdout, "");
}

#[test]
fn hundreds_of_ranks_fit_in_1024_descriptors_and_more_are_refused() {
    let limited = |line: &str| {
        let script = format!("ulimit -n 1024 && ulimit -Sn 256 && \"$0\" {line}");
        command("sh").args(["-c", &script]).arg(prefix().join("bin/mpiexec")).arg(compile("ranks")).run()
    };
    assert_eq!(limited("-n 64 \"$1\" counts").success(), "64 ranks\n");
    assert_eq!(limited("-n 330 sh -c 'ulimit -Sn'").success(), "256\n".repeat(330));
    limited("-n 400 true").failure(2, &["400 ranks", "ulimit"]);
}

/// Other jobs on the host, the other tests' among them, may hold cores. So each case runs in a network namespace of
/// its own where one can be made, which has its own claims; the rules themselves have unit tests.
#[test]
fn ranks_get_cores_that_no_other_job_holds() {
    const SHOW: &str = "echo $(grep Cpus_allowed_list /proc/self/status | cut -f2)";
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpus: Vec<String> = (0..1024).filter(|&cpu| allowed.is_set(cpu)).take(2).map(|cpu| cpu.to_string()).collect();
    let listed = format!("user:{}", cpus.last().unwrap());
    assert_eq!(mpiexec(1).args(["-bind-to", &listed, "sh", "-c", SHOW]).run().success().trim(), cpus.last().unwrap());
    if cpus.len() < 2 || command("unshare").args(["-rn", "true"]).output().map_or(true, |out| !out.status.success()) {
        eprintln!("the sharing of cores is not tested: it needs two CPUs and `unshare -rn`");
        return;
    }
    let isolated = |flags: &str, script: &str| {
        let mut job = command("unshare");
        job.args(["-rn", "taskset", "-c", &cpus.join(",")]).arg(prefix().join("bin/mpiexec"));
        job.args(flags.split(' ')).args(["sh", "-c", script]).arg(prefix().join("bin/mpiexec")).env("SHOW", SHOW);
        job
    };
    let both = isolated("-n 1", SHOW).run().success();
    assert!(!cpus.contains(&both.trim().into()));
    let mut expected = cpus.clone();
    expected.sort();
    assert_eq!(sorted(isolated("-n 2", SHOW).run().success()), expected);
    assert_eq!(isolated("-n 3", SHOW).run().success(), both.repeat(3));
    assert_eq!(isolated("-n 2 -bind-to none", SHOW).run().success(), both.repeat(2));
    assert_eq!(isolated("-n 2 -x OMP_NUM_THREADS=2", SHOW).run().success(), both.repeat(2));

    let second = format!("{SHOW}; taskset -c {} \"$0\" -bind-to hwthread sh -c \"$SHOW\"", cpus.join(","));
    assert_eq!(isolated("-bind-to hwthread", &second).run().success().lines().collect::<Vec<_>>(), cpus);
}
