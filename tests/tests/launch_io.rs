//! How `mpiexec` relays the ranks' input and output.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};

use rustix::pty::{self, OpenptFlags};
use striate_tests::{Outcome, Run, command, compile, mpiexec, prefix};

fn in_shell(script: &str) -> Outcome {
    command("bash").args(["-c", script]).arg(prefix().join("bin/mpiexec")).arg(compile("ranks")).run()
}

#[test]
fn lines_never_mix() {
    let check = |output: &str, label: fn(u8) -> String, times: usize| {
        assert_eq!(output.lines().count(), 6 * times);
        for rank in 0..6 {
            let whole = label(rank) + &char::from(b'a' + rank).to_string().repeat(4999);
            assert_eq!(output.lines().filter(|line| *line == whole).count(), times);
        }
    };
    let apart = in_shell(r#""$0" -n 6 "$1" chatters"#);
    check(&apart.stderr, |_| String::new(), 200);
    check(&apart.success(), |_| String::new(), 200);
    check(&in_shell(r#""$0" -l -n 6 "$1" chatters 2>&1"#).success(), |rank| format!("[{rank}] "), 400);
}

#[test]
fn unfinished_last_lines_are_kept_and_kept_apart() {
    assert_eq!(mpiexec(3).args(["printf", "end"]).run().success(), "end\nend\nend");
}

#[test]
fn bytes_pass_unchanged_however_long_the_line() {
    let script = r#"data() { head -c 40000000 /dev/zero; cat "$1"; }
        [ "$(data "$1" | "$0" -n 2 cat | cksum)" = "$(data "$1" | cksum)" ]"#;
    in_shell(script).success();
}

#[test]
fn only_the_chosen_rank_reads_input() {
    assert_eq!(in_shell(r#"echo text | "$0" -l -n 3 cat"#).success(), "[0] text\n");
    assert_eq!(in_shell(r#"echo text | "$0" -l -n 3 --stdin 2 cat"#).success(), "[2] text\n");
    assert_eq!(in_shell(r#"echo text | "$0" -l -n 3 --stdin none cat"#).success(), "");
}

#[test]
fn a_terminal_shows_lines_and_prompts_while_the_rank_waits() {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let mut screen = File::from(pty::openpt(flags).unwrap());
    pty::unlockpt(&screen).unwrap();
    let terminal = || pty::ioctl_tiocgptpeer(&screen, flags).unwrap();
    let job = (mpiexec(1).args(["--timeout", "60"]).arg(compile("ranks")).args(["asks", ":", "true"]))
        .stdin(terminal())
        .stdout(terminal())
        .stderr(terminal())
        .spawn()
        .unwrap();
    let expect = |screen: &mut File, text: &str| {
        let mut shown = vec![0; text.len()];
        screen.read_exact(&mut shown).unwrap();
        assert_eq!(String::from_utf8_lossy(&shown), text);
    };
    expect(&mut screen, "hello\r\nname? ");
    screen.write_all(b"Ada\n").unwrap();
    expect(&mut screen, "Ada\r\ngot Ada\r\n");
    Outcome::of(job).success();
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let mut job = mpiexec(2).arg("yes").start();
    assert_eq!(BufReader::new(job.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "y");
    assert_eq!(Outcome::of(job).failure(141, &[]).stderr, "");
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    in_shell(r#""$0" -n 2 echo text > /dev/full"#).failure(1, &["cannot write the job's output"]);
}

#[test]
fn the_time_limit_holds_while_nobody_reads_the_output() {
    let mut job = mpiexec(2).args(["--timeout", "0.3", "yes"]).start();
    let _unread = job.stdout.take();
    Outcome::of(job).failure(124, &["timed out"]);
}
