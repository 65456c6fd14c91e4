//! Takes the user's lines, from a terminal or a script, and carries them out.

use std::io::{self, BufRead, IsTerminal, Write};
use std::sync::mpsc::{self, Sender};

use crate::Ranks;
use crate::command::{self, Command, HELP, Target};
use crate::gdb::{Event, State};
use crate::session::Session;

struct Prompt<'a> {
    session: Session<'a>,
    focus: Ranks,
    is_interactive: bool,
    has_failed: bool,
}

/// Serves until the input or the job ends, and gives the exit status.
pub fn serve(session: Session) -> u8 {
    let requests = read_on_request(session.sender.clone());
    let mut prompt =
        Prompt { focus: session.all(), session, is_interactive: io::stdin().is_terminal(), has_failed: false };
    if prompt.is_interactive && prompt.goes_on() {
        prompt.session.say("`help` lists the commands.\n");
    }
    while prompt.goes_on() && requests.send(()).is_ok() {
        match prompt.next_line().map_or(Ok((Target::Focus, Command::Quit)), |line| command::parse(&line)) {
            Ok((_, Command::Quit)) => break,
            Ok((target, command)) => prompt.execute(target, command),
            Err(complaint) => prompt.complain(&complaint),
        }
    }
    prompt.session.tell_news();
    match prompt.session.close() {
        0 => u8::from(prompt.has_failed && !prompt.is_interactive),
        status => status,
    }
}

/// Reads a line only when asked, so that a long script takes no memory.
fn read_on_request(events: Sender<Event>) -> Sender<()> {
    let (requests, asked) = mpsc::channel();
    std::thread::spawn(move || {
        let read = io::stdin().lock().split(b'\n').map_while(Result::ok);
        // A carriage return ends a line too.
        let mut lines =
            read.flat_map(|line| Vec::from_iter(String::from_utf8_lossy(&line).split('\r').map(String::from)));
        asked.iter().try_for_each(|()| events.send(Event::Input(lines.next())).map_err(drop))
    });
    requests
}

impl Prompt<'_> {
    fn goes_on(&self) -> bool {
        !self.session.is_ending() && !self.session.having(&self.session.all(), |state| state != State::Gone).is_empty()
    }

    fn show_prompt(&self) {
        if self.is_interactive {
            self.session.say(&format!("({}) ", self.focus));
        }
    }

    /// Meanwhile it tells of ranks that stop, once they have been quiet for a moment.
    fn next_line(&mut self) -> Option<String> {
        self.show_prompt();
        while self.session.input.is_none() && self.goes_on() {
            let (is_quiet, wants_stop) = (!self.session.listen(), self.session.takes_control_c());
            if wants_stop && !self.is_interactive {
                return None;
            } else if wants_stop {
                self.session.interrupt(&self.session.all());
            }
            if wants_stop || is_quiet && self.session.has_news() {
                self.session.say(if self.is_interactive { "\n" } else { "" });
                self.session.tell_news();
                self.show_prompt();
            }
        }
        self.session.input.take().flatten()
    }

    fn complain(&mut self, complaint: &str) {
        self.has_failed = true;
        let _ = writeln!(io::stderr(), "striate: {complaint}");
    }

    fn execute(&mut self, target: Target, command: Command) {
        let all = self.session.all();
        let ranks = match target {
            Target::Focus => self.focus.clone(),
            Target::All => all,
            Target::Some(ranks) if ranks.0.is_subset(&all.0) => ranks,
            Target::Some(ranks) => {
                return self.complain(&format!("[{ranks}] is not among the debugged ranks, [{all}]"));
            }
        };
        let session = &mut self.session;
        match command {
            Command::Nothing | Command::Quit => {}
            Command::Focus => self.focus = ranks,
            Command::Help => session.say(HELP),
            Command::Wait(limit) => {
                session.await_stops(&ranks, limit, None);
                session.tell_news();
                session.say_of(&session.running(&ranks), "still running");
            }
            Command::Interrupt => {
                session.interrupt(&ranks);
                session.tell_news();
            }
            Command::Backtrace { whole } => {
                session.interrupt_quietly(&ranks);
                session.tell_news();
                session.show_backtraces(&ranks, whole);
            }
            Command::Ranks => {
                session.tell_news();
                session.say_of(&session.running(&ranks), "running");
                session.say_of(&session.having(&ranks, State::takes_commands), "stopped");
                session.say_of(&session.having(&ranks, |state| state == State::Gone), "ended");
            }
            Command::Gdb { text, waits } => self.pass_on(&ranks, &text, waits),
        }
    }

    fn pass_on(&mut self, ranks: &Ranks, text: &str, waits: bool) {
        let session = &mut self.session;
        session.tell_news();
        let (running, stopped) = (session.running(ranks), session.having(ranks, State::takes_commands));
        if running.is_empty() && stopped.is_empty() {
            return self.complain(&format!("[{ranks}] ended"));
        }
        let (accepted, mut resumed) = session.command(&stopped, text);
        if text == "continue" {
            resumed.0.extend(running.iter());
        } else if !running.is_empty() {
            session.say_of(&running, "left out while running; `interrupt` stops a rank");
            self.has_failed = true;
        }
        if waits {
            session.await_stops(&resumed, None, Some(session.settings.patience));
            session.tell_news();
            session.say_of(&session.running(&resumed), "still running");
        }
        self.has_failed |= !accepted;
    }
}
