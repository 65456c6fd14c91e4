//! Runs a command under a time limit, and keeps what it printed.

use std::fmt;
use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

/// How long any command may take. It only turns a hang into a failure: no test measures speed.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    /// The exit status; `None` if a signal or the time limit ended it.
    pub code: Option<i32>,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
    ending: String,
}

impl Outcome {
    /// Waits for a child, reading whichever of its outputs are still piped. Kills it at the time limit.
    pub fn of(mut child: Child) -> Outcome {
        let (open, closed) = mpsc::channel::<()>();
        let collect = |pipe: Option<Box<dyn Read + Send>>| {
            let open = open.clone();
            thread::spawn(move || {
                let mut bytes = Vec::new();
                if let Some(mut pipe) = pipe {
                    pipe.read_to_end(&mut bytes).expect("a pipe is readable");
                }
                drop(open);
                String::from_utf8_lossy(&bytes).into_owned()
            })
        };
        let stdout = collect(child.stdout.take().map(|pipe| Box::new(pipe) as _));
        let stderr = collect(child.stderr.take().map(|pipe| Box::new(pipe) as _));
        drop(open);
        let in_time = closed.recv_timeout(TIME_LIMIT) == Err(mpsc::RecvTimeoutError::Disconnected)
            && holds_in_time(|| child.try_wait().unwrap().is_some());
        if !in_time {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap();
        wait_until("the command's children close its output", || stdout.is_finished() && stderr.is_finished());
        Outcome {
            code: status.code().filter(|_| in_time),
            stdout: stdout.join().unwrap(),
            stderr: stderr.join().unwrap(),
            ending: if in_time { status.to_string() } else { format!("still running after {TIME_LIMIT:?}") },
        }
    }

    /// Asserts that the command succeeded, and gives its standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == Some(0), "{self}");
        self.stdout
    }

    /// Asserts that the command exited with `code`, and that its standard error holds each of `phrases` once.
    #[track_caller]
    pub fn failure(self, code: i32, phrases: &[&str]) -> Outcome {
        assert!(self.code == Some(code), "expected status {code}; {self}");
        for phrase in phrases {
            assert!(self.stderr.matches(phrase).count() == 1, "expected {phrase:?} once; {self}");
        }
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.ending)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            text.lines().take(40).try_for_each(|line| writeln!(f, "  {name}: {line:.400}"))?;
        }
        Ok(())
    }
}

/// Ways to run a [`Command`] in a test.
pub trait Run {
    /// Starts it with all three standard streams piped.
    fn start(&mut self) -> Child;

    /// Runs it to its end with empty input, under [`TIME_LIMIT`].
    fn run(&mut self) -> Outcome {
        let mut child = self.start();
        drop(child.stdin.take());
        Outcome::of(child)
    }
}

impl Run for Command {
    fn start(&mut self) -> Child {
        let started = self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        started.unwrap_or_else(|error| panic!("cannot run {self:?}: {error}"))
    }
}

/// The lines of a job's output, in an order that does not depend on which rank was first.
pub fn sorted(output: String) -> Vec<String> {
    let mut lines: Vec<String> = output.lines().map(String::from).collect();
    lines.sort();
    lines
}

/// The state letter of a process, or `Z` if it is gone.
pub fn state(pid: &str) -> char {
    let status = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    status.rsplit_once(") ").and_then(|(_, fields)| fields.chars().next()).unwrap_or('Z')
}

/// Waits for a condition, and panics with `what` at the time limit.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "gave up waiting until {what}");
}

fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > TIME_LIMIT {
            return false;
        }
        thread::sleep(Duration::from_millis(1));
    }
    true
}
