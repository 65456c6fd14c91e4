//! Jobs with a tree of agents, all on this machine: what works on one host works through them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{self, OpenptFlags};
use striate_tests::{Outcome, Run, command, compile, prefix, sorted, state, tool, wait_until};

/// The launcher starts the agents of a and of b, and that of b starts the one of c.
const TREE: &str = "-launcher fork --fanout 2 -hosts a,b,c -bind-to none -iface lo";

fn spread(flags: &str) -> Command {
    let mut job = tool("mpiexec");
    job.args(TREE.split(' ').chain(flags.split_whitespace()));
    job
}

fn in_shell(script: &str) -> Outcome {
    let mut shell = command("bash");
    shell.args(["-c", script]).arg(prefix().join("bin/mpiexec")).arg(compile("ranks")).env("TREE", TREE).run()
}

fn next_lines(launcher: &mut Child) -> Vec<String> {
    BufReader::new(launcher.stdout.as_mut().unwrap()).lines().take(3).map(Result::unwrap).collect()
}

fn send(launcher: &Child, signal: Signal) {
    kill_process(Pid::from_child(launcher), signal).unwrap();
}

/// A job on one other host, whose remote shell is `script` with the host in `$1` and the command after it.
fn through(script: &str, flags: &str) -> Outcome {
    let mut job = tool("mpiexec");
    job.args(["-hosts", "far", "-launcher-exec", &format!("sh -c '{script}' sh")]).args(flags.split_whitespace());
    job.args(["sh", "-c", "for n in 1 2 3; do echo $n; sleep 0.05; done"]).run()
}

#[test]
fn ranks_know_their_place_and_their_program() {
    let show = ["sh", "-c", "echo $PMI_RANK/$PMI_SIZE $MPI_LOCALRANKID/$MPI_LOCALNRANKS $A"];
    let mut job = spread("-n 4 -genv A all");
    job.args(show).args([":", "-host", "localhost", "-env", "A", "mine"]).args(show);
    let expected = ["0/5 0/2 all", "1/5 0/1 all", "2/5 0/1 all", "3/5 1/2 all", "4/5 0/1 mine"];
    assert_eq!(sorted(job.run().success()), expected);
}

#[test]
fn a_host_file_may_bind_one_host_differently() {
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..1024).rfind(|&cpu| allowed.is_set(cpu)).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("c binding=user:{cpu}\n")).unwrap();
    let mut job = spread("--report-bindings -l -f");
    let outcome = job.arg(file.path()).args(["grep", "Cpus_allowed_list", "/proc/self/status"]).run();
    let outcome = outcome.failure(0, &["on host a, rank 0 is not bound", &format!("rank 2 is bound to CPUs {cpu}\n")]);
    assert!(outcome.stdout.contains(&format!("[2] Cpus_allowed_list:\t{cpu}\n")), "{outcome}");
}

#[test]
fn keys_cross_hosts_at_a_fence() {
    let script = r#"ask() { echo "$1" >&$PMI_FD; read -r -u $PMI_FD answer; }
        ask "cmd=init pmi_version=1"
        for round in 1 2; do
            ask "cmd=put key=$round-$PMI_RANK value=from-$PMI_RANK"; ask cmd=barrier_in
            ask "cmd=get key=$round-$(((PMI_RANK + 2 * round) % 6))"; found+=" ${answer##*=}"
        done
        ask "cmd=get key=PMI_process_mapping"; echo "$PMI_RANK$found ${answer##*=}"; ask cmd=finalize"#;
    let line = |rank| format!("{rank} from-{} from-{} (vector,(0,3,2))", (rank + 2) % 6, (rank + 4) % 6);
    assert_eq!(sorted(spread("-ppn 2 bash -c").arg(script).run().success()), (0..6).map(line).collect::<Vec<_>>());
}

#[test]
fn a_failure_names_its_host_and_gives_its_status() {
    let case = |name| spread("").arg(compile("ranks")).arg(name).run();
    case("crashes").failure(139, &["on host c, rank 2 was killed by signal 11"]);
    assert_eq!(case("aborts").failure(42, &["on host c, rank 2 aborted with code 42"]).stdout, "last words\n");
    assert_eq!(case("fails_after_finalize").failure(5, &["on host a, rank 0"]).stdout, "results saved\n".repeat(2));
    let beside = spread("-n 2").arg(compile("ranks")).args(["counts", ":", "true"]).run();
    beside.failure(1, &["rank 2 exited without calling MPI_Init"]);
    spread("./absent").run().failure(127, &["on host ", "cannot find the program \"./absent\""]);
    spread("--timeout 0.3 sleep 1000").run().failure(124, &["timed out after 0.3 s"]);
}

#[test]
fn a_wrapper_may_close_the_connection() {
    let script = r#""$0" $TREE bash -c 'exec {PMI_FD}>&-; "$0" counts; true' "$1""#;
    assert_eq!(in_shell(script).success(), "3 ranks\n");
}

#[test]
fn lines_of_all_hosts_stay_whole_and_apart() {
    let output = in_shell(r#""$0" $TREE -ppn 2 -l "$1" chatters 2>&1"#).success();
    assert_eq!(output.lines().count(), 6 * 400);
    for rank in 0..6 {
        let whole = format!("[{rank}] {}", char::from(b'a' + rank).to_string().repeat(4999));
        assert_eq!(output.lines().filter(|line| *line == whole).count(), 400);
    }
    assert_eq!(spread("printf end").run().success(), "end\nend\nend");
    assert_eq!(spread("sh -c").arg("echo e >&2").run().failure(0, &[]).stderr, "e\ne\ne\n");
}

#[test]
fn input_reaches_a_rank_at_the_far_end_unchanged() {
    let script = r#"data() { seq 300000; cat "$1"; }
        [ "$(data "$1" | "$0" $TREE --stdin 2 cat | cksum)" = "$(data "$1" | cksum)" ]"#;
    in_shell(script).success();
    assert_eq!(in_shell(r#"yes | "$0" $TREE -l head -1"#).success(), "[0] y\n");
}

#[test]
fn a_terminal_shows_a_prompt_from_another_host() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut screen = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&screen).unwrap();
    let terminal = || pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    let mut job = spread("--timeout 60");
    job.arg(compile("ranks")).args(["asks", ":", "true"]).stdin(terminal()).stdout(terminal()).stderr(terminal());
    let job = job.spawn().unwrap();
    for (shown, typed) in [("hello\r\nname? ", "Ada\n"), ("Ada\r\ngot Ada\r\n", "")] {
        let mut bytes = vec![0; shown.len()];
        screen.read_exact(&mut bytes).unwrap();
        assert_eq!(String::from_utf8_lossy(&bytes), shown);
        screen.write_all(typed.as_bytes()).unwrap();
    }
    Outcome::of(job).success();
}

#[test]
fn a_reader_that_stalls_or_leaves_does_not_hang_the_job() {
    let mut job = spread("--timeout 0.5 yes").start();
    let _unread = job.stdout.take();
    Outcome::of(job).failure(124, &["timed out"]);
    let mut job = spread("yes").start();
    assert_eq!(BufReader::new(job.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "y");
    assert_eq!(Outcome::of(job).failure(141, &[]).stderr, "");
}

#[test]
fn signals_reach_all_hosts_and_a_suspended_job_outlasts_the_limit_on_silence() {
    let script = "trap 'echo noted' USR1; trap 'echo saved; exit' TERM; echo $$; while :; do sleep 0.05 & wait; done";
    let mut launcher = spread("--host-timeout 2 sh -c").arg(script).process_group(0).start();
    let pids = next_lines(&mut launcher);
    send(&launcher, Signal::TSTP);
    wait_until("all have stopped", || pids.iter().chain([&launcher.id().to_string()]).all(|pid| state(pid) == 'T'));
    std::thread::sleep(std::time::Duration::from_secs(3));
    send(&launcher, Signal::CONT);
    send(&launcher, Signal::USR1);
    assert_eq!(next_lines(&mut launcher), ["noted"; 3]);
    send(&launcher, Signal::TERM);
    assert_eq!(next_lines(&mut launcher), ["saved"; 3]);
    assert_eq!(launcher.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    assert!(pids.iter().all(|pid| state(pid) == 'Z'));
}

#[test]
fn noise_on_the_connection_does_no_harm() {
    let noisy = r#"shift; head -c 300000 /dev/urandom; (while printf "noise\n."; do sleep 0.01; done) &
        (echo stray input; exec cat) | "$@""#;
    let outcome = through(&noisy.replace('\n', " "), "");
    assert_eq!((outcome.stderr.clone(), outcome.success()), (String::new(), "1\n2\n3\n".into()));
}

#[test]
fn what_is_not_this_agent_is_refused() {
    let older = "read role secret version; echo striate-agent $secret 0.0.1/1; sleep 1000";
    through(older, "").failure(1, &["host far has Striate 0.0.1/1, and the launcher is "]);
    let stranger = "read role secret version; echo striate-agent guess $version; sleep 1000";
    through(stranger, "--host-timeout 1").failure(1, &["cannot start an agent on host far: no answer for 1 s"]);
    through("echo Access denied >&2; exit 255", "").failure(1, &["host far", "status 255", "Access denied"]);
    tool("striate").arg("agent").run().failure(2, &["no launcher"]);
}

#[test]
fn the_secret_is_new_for_each_job_and_in_no_command_or_variable() {
    let script = r#"read role secret version; { echo "$*"; env; } | grep -q $secret || echo "=$secret=" >&2"#;
    let secret = || through(script, "").failure(1, &[]).stderr.split('=').nth(1).map(String::from).unwrap();
    let (first, second) = (secret(), secret());
    assert!(first.len() == 32 && first != second, "{first} {second}");
}

#[test]
fn a_spawn_order_may_name_other_hosts() {
    let order = r#"printf '%s\0' asker=$$ universe=2 ranks=2 hosts=b,d word=sh word=-c \
        'word=echo $PMI_RANK $MPI_LOCALNRANKS' | "$0" spawn; true"#;
    let output = spread("-n 1 sh -c").arg(order).arg(prefix().join("bin/striate")).run().success();
    assert_eq!(sorted(output), ["0 1", "1 1"]);
}
