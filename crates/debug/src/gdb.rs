//! One rank's gdb, and what its output has said about the rank.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;

use rustix::process::{Pid, Signal, kill_process};

use crate::mi::{self, Line, Value};

const SETUP: [&str; 13] = [
    "set confirm off",
    "set width 0",
    "set height 0",
    "set debuginfod enabled off",
    "set breakpoint pending on",
    // What differs between ranks would keep their stops from merging.
    "set print frame-arguments presence",
    "set print thread-events off",
    "set print inferior-events off",
    // These two interrupt a rank, and withdraw an interruption.
    "handle SIGSTOP stop nopass",
    "handle SIGCONT nostop noprint pass",
    // The launcher ends a job with this, and passes the others on.
    "handle SIGTERM nostop noprint pass",
    "handle SIGUSR1 nostop noprint pass",
    "handle SIGUSR2 nostop noprint pass",
];

const CRASHES: [(&str, Signal); 6] = [
    ("SIGSEGV", Signal::SEGV),
    ("SIGBUS", Signal::BUS),
    ("SIGFPE", Signal::FPE),
    ("SIGILL", Signal::ILL),
    ("SIGABRT", Signal::ABORT),
    ("SIGSYS", Signal::SYS),
];

/// What the threads that read tell the session.
pub enum Event {
    /// A line from a rank's gdb, or its end.
    Gdb(u32, Option<Line>),
    /// A line from the user, or the end.
    Input(Option<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// At a breakpoint, after a step, or for a signal that is no crash.
    Stopped,
    /// Wherever it happened to be.
    Interrupted,
    Crashed(Signal),
    /// It has ended, or is no longer debugged.
    Gone,
}

impl State {
    pub fn takes_commands(self) -> bool {
        !matches!(self, Self::Running | Self::Gone)
    }
}

pub struct Gdb {
    child: Child,
    pub process: Pid,
    pub state: State,
    /// The state has changed, and the user has not been told.
    pub has_news: bool,
    /// What gdb has printed, and the user has not seen.
    pub text: String,
    /// The outcome of the last command: its fields, or gdb's complaint. `None` while that is awaited.
    pub reply: Option<Result<Value, String>>,
    pub has_quit: bool,
    token: u64,
    is_interrupting: bool,
}

impl Gdb {
    /// Starts a gdb that attaches to a process.
    pub fn start(program: &OsStr, rank: u32, process: Pid, events: Sender<Event>) -> io::Result<Self> {
        let (output, input) = io::pipe()?;
        let mut command = Command::new(program);
        command.args(["--quiet", "--interpreter=mi"]).args(SETUP.iter().flat_map(|setting| ["-ex", setting]));
        // In a group of its own, it does not see the terminal's Ctrl-C.
        let child = command.stdin(Stdio::piped()).stdout(input.try_clone()?).stderr(input).process_group(0).spawn()?;
        std::thread::Builder::new().spawn(move || {
            let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
            let mut lines = lines.map(|line| Some(mi::parse(&String::from_utf8_lossy(&line)))).chain([None]);
            lines.try_for_each(|line| events.send(Event::Gdb(rank, line)).map_err(drop))
        })?;
        let (state, text) = (State::Running, String::new());
        let mut gdb = Self {
            child,
            process,
            state,
            has_news: false,
            text,
            reply: None,
            has_quit: false,
            token: 0,
            is_interrupting: false,
        };
        gdb.send(&format!("-target-attach {}", process.as_raw_nonzero()));
        Ok(gdb)
    }

    pub fn send(&mut self, command: &str) {
        (self.token, self.reply) = (self.token + 1, None);
        if let Some(input) = &mut self.child.stdin {
            // If gdb has died, the end of its output says so.
            let _ = input.write_all(format!("{}{command}\n", self.token).as_bytes());
        }
    }

    /// Stops the rank if it runs, with a signal that it can neither block nor die of.
    pub fn interrupt(&mut self) {
        if self.state == State::Running && !std::mem::replace(&mut self.is_interrupting, true) {
            let _ = kill_process(self.process, Signal::STOP);
        }
    }

    /// Makes gdb give up a command that takes long.
    pub fn cancel(&self) {
        if self.reply.is_none() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::INT);
        }
    }

    /// At the end of its input, gdb takes its breakpoints out, lets the rank go and exits.
    pub fn dismiss(&mut self) {
        self.child.stdin = None;
    }

    pub fn hear(&mut self, line: Option<Line>) {
        match line {
            Some(Line::Text(text)) => self.text += &text,
            Some(Line::Result { token, class, fields }) if token == Some(self.token) => match class.as_str() {
                "error" => {
                    // A rank that gdb began to resume may turn out unable to go on.
                    if self.state == State::Running {
                        self.change(State::Stopped, None);
                    }
                    self.reply = Some(Err(fields.text("msg").unwrap_or("gdb has failed").into()));
                }
                "running" => (self.state, self.reply) = (State::Running, Some(Ok(fields))),
                _ => self.reply = Some(Ok(fields)),
            },
            Some(Line::Result { .. }) => {}
            Some(Line::Notice { class, fields }) => match class.as_str() {
                "running" => self.state = State::Running,
                "stopped" => self.stopped(&fields),
                "thread-group-exited" if self.state.takes_commands() => {
                    self.change(State::Gone, Some("is no longer debugged"))
                }
                _ => {}
            },
            None => {
                self.has_quit = true;
                self.reply.get_or_insert(Err("its gdb has exited".into()));
                if self.state != State::Gone {
                    self.text += "its gdb has exited\n";
                    self.change(State::Gone, None);
                }
            }
        }
    }

    fn stopped(&mut self, fields: &Value) {
        let signal = fields.text("signal-name").unwrap_or_default();
        match (fields.text("reason"), CRASHES.iter().find(|crash| crash.0 == signal)) {
            (Some("exited-signalled"), _) => self.change(State::Gone, Some(&format!("was killed by {signal}"))),
            (Some("exited" | "exited-normally"), _) => {
                let status = fields.text("exit-code").and_then(|code| u32::from_str_radix(code, 8).ok()).unwrap_or(0);
                self.change(State::Gone, Some(&format!("exited with status {status}")));
            }
            (_, Some(&(_, signal))) => self.change(State::Crashed(signal), None),
            _ if signal == "SIGSTOP" => self.change(State::Interrupted, Some("interrupted")),
            _ => self.change(State::Stopped, None),
        }
    }

    /// `words` take the place of gdb's own.
    fn change(&mut self, state: State, words: Option<&str>) {
        if std::mem::take(&mut self.is_interrupting) && !matches!(state, State::Interrupted | State::Gone) {
            // The rank stopped by itself first. This discards the signal that is still pending.
            let _ = kill_process(self.process, Signal::CONT);
        }
        if let Some(words) = words {
            // What came before gdb's account of the stop, such as the output of `dprintf`, stays.
            let own = ["[Inferior ", "Program terminated ", "Program received ", "Thread "];
            let is_earlier = |line: &&str| !own.iter().any(|start| line.starts_with(start));
            self.text = self.text.split_inclusive('\n').take_while(is_earlier).chain([words]).collect();
        }
        (self.state, self.has_news) = (state, true);
    }
}

impl Drop for Gdb {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
