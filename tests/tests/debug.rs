//! `striate debug`, with real gdbs on real jobs.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::Child;

use rustix::process::{Pid, Signal, kill_process};
use striate_tests::{Outcome, Run, compile, mpiexec, tool, wait_until};

/// Starts the command. `PROGRAM` among the arguments stands for the test's program.
fn start(arguments: &str, script: &str) -> Child {
    let words = arguments.split(' ').map(|word| if word == "PROGRAM" { compile("debugged") } else { word.into() });
    let mut child = tool("striate").args(["debug", "--patience", "100"]).args(words).start();
    child.stdin.as_mut().unwrap().write_all(script.as_bytes()).unwrap();
    child
}

/// What it prints has no folders in it, and no spaces that only align.
fn finish(mut child: Child) -> Outcome {
    drop(child.stdin.take());
    let mut outcome = Outcome::of(child);
    let short =
        |line: &str| line.split_whitespace().map(|word| word.rsplit('/').next().unwrap()).collect::<Vec<_>>().join(" ");
    outcome.stdout = outcome.stdout.lines().map(|line| short(line) + "\n").collect();
    outcome
}

#[track_caller]
fn assert_shows(outcome: &Outcome, code: i32, phrases: &[&str]) {
    assert_eq!(outcome.code, Some(code), "{outcome}");
    phrases.iter().for_each(|phrase| assert!(outcome.stdout.contains(phrase), "no {phrase:?}; {outcome}"));
}

fn read_until(child: &mut Child, phrase: &str) -> String {
    let (mut seen, mut bytes) = (Vec::new(), BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).bytes());
    while !seen.ends_with(phrase.as_bytes()) {
        seen.push(
            bytes.next().unwrap_or_else(|| panic!("no {phrase:?} in {}", String::from_utf8_lossy(&seen))).unwrap(),
        );
    }
    String::from_utf8(seen).unwrap()
}

#[test]
fn commands_go_to_sets_of_ranks_and_like_answers_merge() {
    let script = "\u{feff}# A comment.\rbreak twice\r\n\r\nrun\r\nprint parity\r\n[1-2] print rank + 10\r\nbt\r\n\
                  focus 2\r\nset var size = 77\r\n[all] print size\r\nranks\r\n[all] continue";
    let outcome = finish(start("-n 2 PROGRAM status : -env A -n -n 1 -- PROGRAM status", script));
    let phrases = [
        "[0-2] Breakpoint 3, twice (...) at debugged.c:",
        "[0,2] 0\n[1] 1\n[1] 11\n[2] 12\n[0-2] main at debugged.c:32\ntwice at debugged.c:11\n[0-1] 3\n[2] 77\n[2] stopped\n",
        "the sum is 2\n",
        "[0-2] exited with status 9\n",
    ];
    assert_shows(&outcome, 9, &phrases);
}

#[test]
fn a_crash_shows_its_backtrace() {
    let outcome = finish(start("-n 2 PROGRAM crash", "run\n[1] print nowhere\n"));
    let crash =
        "The crash:\n[1] main at debugged.c:33\nfall at debugged.c:15\nThe other ranks:\n[0] main at debugged.c:";
    assert_shows(&outcome, 128 + 11, &["[1] Program received signal SIGSEGV", crash, "[1] (int * volatile) 0x0\n"]);
}

#[test]
fn a_stack_that_overflows_is_shown_shortly() {
    let outcome = finish(start("--ranks 1 -n 3 PROGRAM overflow", "run\n"));
    assert_shows(&outcome, 128 + 11, &["The crash:\n[1] (more frames)\ndescend at debugged.c:19 (", " times)\n"]);
    assert!(outcome.stdout.lines().count() < 20, "{outcome}");
}

#[test]
fn control_c_stops_a_job_that_hangs_and_the_end_of_input_ends_it() {
    let script = "tbreak listen_to\ncontinue &\n[1] wait\n[0] print rank\n[1] print (int) getpid()\n[1] continue &\nwait 0.5\nwait\n";
    let mut child = start("-n 2 PROGRAM hang", script);
    let seen = read_until(&mut child, "[0-1] still running\n");
    let process = seen.split_once("`interrupt` stops a rank\n[1] ").expect(&seen).1.lines().next().unwrap().to_owned();
    // The signal must come during the last wait, and the prompt would take it for the end of the script.
    wait_until("the line is read", || rustix::io::ioctl_fionread(child.stdin.as_ref().unwrap()) == Ok(0));
    std::thread::sleep(std::time::Duration::from_millis(500));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    read_until(&mut child, "[0-1] interrupted\n");
    child.stdin.as_mut().unwrap().write_all(b"[1] backtrace\n").unwrap();
    // A command that a running rank missed has failed the script.
    assert_shows(&finish(child), 1, &["[1] main at debugged.c:35\nlisten_to at debugged.c:24\nMPI_Recv\n"]);
    assert!(!std::path::Path::new("/proc").join(process).exists());
}

#[test]
fn an_attached_job_goes_on_afterwards() {
    // Each rank is behind a script that stays.
    let mut job = mpiexec(3).args(["sh", "-c", "\"$0\" wait; exit $?"]).arg(compile("debugged")).start();
    let mut line = String::new();
    BufReader::new(job.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "waiting\n");
    let outcome =
        finish(start(&format!("--attach {}", job.id()), "break fall\n[0] set var released = 1\nprint released\nc &\n"));
    let may_attach =
        std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").map_or(true, |scope| scope.trim() == "0");
    if !may_attach && outcome.stderr.contains("ptrace_scope") {
        job.kill().unwrap();
        return drop(job.wait());
    }
    assert_shows(&outcome, 0, &["[0-2]\n", "[0] main at debugged.c:39\n", "[0] 1\n[1-2] 0\n"]);
    drop(job.stdin.take());
    assert_eq!(Outcome::of(job).success(), "the sum is 2\n");
}

#[test]
fn what_cannot_be_debugged_is_refused_with_the_cause() {
    let refused = |arguments, code, phrase| drop(finish(start(arguments, "")).failure(code, &[phrase]));
    refused("--gdb /no/such/gdb PROGRAM", 1, "install gdb");
    refused("--gdb false PROGRAM", 1, "cannot attach to rank 0: its gdb has exited");
    refused("--ranks 1-3 -n 2 PROGRAM", 1, "--ranks names 2-3, and the job has 0-1");
    refused("-n 257 PROGRAM", 1, "at most 256 ranks");
    refused("no-such-program", 1, "cannot find a program \"no-such-program\"");
    refused("--no-such-option PROGRAM", 2, "--no-such-option");
    refused("--attach 2147483647", 1, "there is no process");
    refused("-path /tmp PROGRAM", 1, "name each program by its path");
}
