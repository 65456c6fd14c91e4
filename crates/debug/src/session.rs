//! Drives the debuggers of a job together: asks them, waits for their ranks, and tells the user what happened.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use crate::answers::merge;
use crate::gdb::{Event, Gdb, State};
use crate::tree::{self, Tree};
use crate::{Ranks, Settings, mi};

/// Each takes tens of megabytes.
const MOST_DEBUGGERS: usize = 256;
/// How often a wait looks for signals and at the clock.
const TICK: Duration = Duration::from_millis(50);
/// How long a rank may take to stop for a signal, and a gdb to exit.
const GRACE: Duration = Duration::from_secs(30);

pub struct Session<'a> {
    pub settings: &'a Settings,
    gdbs: BTreeMap<u32, Gdb>,
    launcher: Option<Child>,
    events: Receiver<Event>,
    pub sender: Sender<Event>,
    /// A line that has been read, or the end of the input.
    pub input: Option<Option<String>>,
    control_c: Arc<AtomicBool>,
    /// A signal or a closed output has asked for the end.
    ending: Arc<AtomicBool>,
    crash: Option<Signal>,
}

impl<'a> Session<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let ((sender, events), control_c, ending) = (mpsc::channel(), Arc::default(), Arc::default());
        for (signal, flag) in [(SIGINT, &control_c), (SIGTERM, &ending), (SIGHUP, &ending)] {
            signal_hook::flag::register(signal, Arc::clone(flag))?;
        }
        Ok(Self {
            settings,
            gdbs: BTreeMap::new(),
            launcher: None,
            events,
            sender,
            input: None,
            control_c,
            ending,
            crash: None,
        })
    }

    pub fn start_launcher(&mut self, command: &mut Command) -> Result<()> {
        // In a group of its own, it does not see the terminal's Ctrl-C.
        self.launcher = Some(command.process_group(0).spawn().context("cannot start the launcher")?);
        Ok(())
    }

    /// Whether the launcher runs, and the user still wants it to.
    pub fn launcher_goes_on(&mut self) -> bool {
        let runs = self.launcher.as_mut().is_some_and(|launcher| matches!(launcher.try_wait(), Ok(None)));
        runs && !self.is_ending() && !self.takes_control_c()
    }

    /// Gives each rank that is to be debugged its gdb, and stops it.
    pub fn attach(&mut self, mut ranks: BTreeMap<u32, Pid>) -> Result<()> {
        if let Some(only) = &self.settings.only {
            let missing = only.filter(|rank| !ranks.contains_key(&rank));
            ensure!(
                missing.is_empty(),
                "--ranks names {missing}, and the job has {}",
                Ranks::from_iter(ranks.into_keys())
            );
            ranks.retain(|rank, _| only.0.contains(rank));
        }
        ensure!(
            ranks.len() <= MOST_DEBUGGERS,
            "at most {MOST_DEBUGGERS} ranks can be debugged; choose some with --ranks"
        );
        let program = &self.settings.gdb;
        for (rank, process) in ranks {
            let gdb = Gdb::start(program, rank, process, self.sender.clone());
            self.gdbs.insert(
                rank,
                gdb.with_context(|| format!("cannot run {program:?}; install gdb, or name it with --gdb"))?,
            );
        }
        self.await_replies();
        if let Some((rank, cause)) = self.gdbs.iter().find_map(|(rank, gdb)| Some((rank, gdb.reply.clone()?.err()?))) {
            let advice =
                "; another debugger, a container's policy or the setting kernel.yama.ptrace_scope may forbid it";
            bail!(
                "cannot attach to rank {rank}: {}{}",
                cause.trim_end_matches('.'),
                if cause.contains("ptrace") { advice } else { "" }
            );
        }
        self.await_stops(&self.all(), None, None);
        self.gdbs.values_mut().for_each(|gdb| gdb.state = if gdb.has_quit { State::Gone } else { State::Interrupted });
        self.forget(&self.all());
        Ok(())
    }

    /// Takes ranks that wait at the gate to the start of their programs. One without a `main` stays at its entry point.
    pub fn run_to_main(&mut self, release: impl FnOnce()) {
        let all = self.all();
        self.ask(&all, &mi::console("tcatch exec"));
        release();
        self.ask(&all, &mi::console("continue"));
        self.await_stops(&all, None, None);
        let started = self.having(&all, State::takes_commands);
        self.ask(&started, "-break-insert -t main");
        let with_main = started.filter(|rank| matches!(self.gdbs[&rank].reply, Some(Ok(_))));
        self.forget(&started);
        self.ask(&with_main, &mi::console("continue"));
        self.await_stops(&all, None, None);
        self.tell_news();
        self.say_of(
            &started.filter(|rank| !with_main.0.contains(&rank)),
            "stopped before the program's first instruction",
        );
    }

    pub fn all(&self) -> Ranks {
        self.gdbs.keys().copied().collect()
    }

    pub fn having(&self, ranks: &Ranks, state: impl Fn(State) -> bool) -> Ranks {
        ranks.filter(|rank| state(self.gdbs[&rank].state))
    }

    pub fn running(&self, ranks: &Ranks) -> Ranks {
        self.having(ranks, |state| state == State::Running)
    }

    pub fn has_news(&self) -> bool {
        self.gdbs.values().any(|gdb| gdb.has_news)
    }

    pub fn is_ending(&self) -> bool {
        self.ending.load(Ordering::Relaxed)
    }

    pub fn takes_control_c(&self) -> bool {
        self.control_c.swap(false, Ordering::Relaxed)
    }

    pub fn say(&self, text: &str) {
        let mut out = std::io::stdout();
        if out.write_all(text.as_bytes()).and_then(|()| out.flush()).is_err() {
            self.ending.store(true, Ordering::Relaxed);
        }
    }

    pub fn say_of(&self, ranks: &Ranks, words: &str) {
        self.say(&merge(ranks.iter().map(|rank| (rank, words.into()))));
    }

    /// Takes in one event, or waits a moment for it. Says whether there was one.
    pub fn listen(&mut self) -> bool {
        match self.events.recv_timeout(TICK) {
            Ok(Event::Gdb(rank, line)) => {
                self.gdbs.get_mut(&rank).into_iter().zip([line]).for_each(|(gdb, line)| gdb.hear(line))
            }
            Ok(Event::Input(line)) => self.input = Some(line),
            Err(_) => return false,
        }
        true
    }

    fn each(&mut self, ranks: &Ranks) -> impl Iterator<Item = (u32, &mut Gdb)> {
        self.gdbs.iter_mut().filter(|(rank, _)| ranks.0.contains(rank)).map(|(&rank, gdb)| (rank, gdb))
    }

    fn forget(&mut self, ranks: &Ranks) {
        self.each(ranks).for_each(|(_, gdb)| (gdb.text, gdb.has_news) = (String::new(), false));
    }

    fn ask(&mut self, ranks: &Ranks, command: &str) {
        self.each(ranks).filter(|(_, gdb)| gdb.state.takes_commands()).for_each(|(_, gdb)| gdb.send(command));
        self.await_replies();
    }

    fn await_replies(&mut self) {
        while self.gdbs.values().any(|gdb| gdb.reply.is_none()) && !self.is_ending() {
            self.listen();
            if self.takes_control_c() {
                self.gdbs.values().for_each(Gdb::cancel);
            }
        }
    }

    /// Gives stopped ranks one of gdb's commands, and shows the answers of those that it does not resume.
    /// Returns whether all of them accepted it, and those that it resumed.
    pub fn command(&mut self, ranks: &Ranks, text: &str) -> (bool, Ranks) {
        self.ask(ranks, &mi::console(text));
        let (mut accepted, mut resumed, mut answers) = (true, Ranks::default(), Vec::new());
        for (rank, gdb) in self.each(ranks) {
            if let Some(Err(complaint)) = &gdb.reply {
                (accepted, gdb.has_news) = (false, false);
                gdb.text.extend((!gdb.text.contains(complaint)).then_some(complaint.as_str()));
            }
            if gdb.state == State::Running || gdb.has_news {
                resumed.0.insert(rank);
            } else {
                answers.push((rank, std::mem::take(&mut gdb.text)));
            }
        }
        self.say(&merge(answers));
        (accepted, resumed)
    }

    /// Waits until none of the ranks runs, any rank crashes, `limit` has passed, or `patience` has passed since the last
    /// of them stopped. A rank that ends does not try that patience. Ctrl-C stops the ranks.
    pub fn await_stops(&mut self, ranks: &Ranks, limit: Option<Duration>, patience: Option<Duration>) {
        let (start, mut stops, mut last_stop) = (Instant::now(), 0, None);
        let is_over = |since: Option<Instant>, limit: Option<Duration>| {
            since.zip(limit).is_some_and(|(since, limit)| since.elapsed() >= limit)
        };
        while !self.running(ranks).is_empty() && !self.is_ending() && !is_over(Some(start), limit) {
            let stopped = self.having(ranks, State::takes_commands).0.len();
            if std::mem::replace(&mut stops, stopped) != stopped {
                last_stop = Some(Instant::now());
            }
            if is_over(last_stop, patience) || !self.new_crashes().is_empty() {
                return;
            } else if self.takes_control_c() {
                return self.interrupt(ranks);
            }
            self.listen();
        }
    }

    pub fn interrupt(&mut self, ranks: &Ranks) {
        let (start, running) = (Instant::now(), self.running(ranks));
        self.each(&running).for_each(|(_, gdb)| gdb.interrupt());
        while !self.running(&running).is_empty() && start.elapsed() < GRACE {
            self.listen();
        }
        // Any thread may have taken the signal, and the main one tells more.
        let stopped = self.having(&running, |state| state == State::Interrupted);
        self.ask(&stopped, "-thread-select 1");
    }

    fn new_crashes(&self) -> Ranks {
        self.all().filter(|rank| self.gdbs[&rank].has_news && matches!(self.gdbs[&rank].state, State::Crashed(_)))
    }

    /// Shows the stops and ends that the user has not seen. After a crash, it stops all ranks and shows where they are.
    pub fn tell_news(&mut self) {
        let all = self.all();
        if !self.new_crashes().is_empty() {
            self.interrupt_quietly(&all);
        }
        let (crashed, mut news) = (self.new_crashes(), Vec::new());
        for (rank, gdb) in self.each(&all) {
            if std::mem::take(&mut gdb.has_news) {
                news.push((rank, std::mem::take(&mut gdb.text)));
            }
        }
        self.say(&merge(news));
        if let Some(State::Crashed(signal)) = crashed.0.first().map(|rank| self.gdbs[rank].state) {
            self.crash.get_or_insert(signal);
            let others = self.having(&all, State::takes_commands).filter(|rank| !crashed.0.contains(&rank));
            for (title, ranks) in [("The crash:\n", crashed), ("The other ranks:\n", others)] {
                if !ranks.is_empty() {
                    self.say(title);
                    self.show_backtraces(&ranks, false);
                }
            }
        }
    }

    pub fn interrupt_quietly(&mut self, ranks: &Ranks) {
        self.interrupt(ranks);
        self.forget(&self.having(ranks, |state| state == State::Interrupted));
    }

    /// Ranks that wait in the library are somewhere else in it at each moment, so only `whole` shows where.
    pub fn show_backtraces(&mut self, ranks: &Ranks, whole: bool) {
        let (ranks, mut tree) = (self.having(ranks, State::takes_commands), Tree::default());
        self.ask(&ranks, &format!("-stack-list-frames 0 {}", tree::DEEPEST - 1));
        for (rank, gdb) in self.each(&ranks) {
            let whole = whole || gdb.state != State::Interrupted;
            let frames = match &gdb.reply {
                Some(Ok(fields)) => fields.get("stack").map(|stack| tree::frames(stack, whole)).unwrap_or_default(),
                Some(Err(complaint)) => vec![complaint.clone()],
                None => continue,
            };
            tree.add(rank, frames);
        }
        self.say(&tree.text());
    }

    /// Ends the session, and gives its [`status`](Self::status). If no rank is debugged any more, it waits for the job.
    pub fn close(mut self) -> u8 {
        if self.gdbs.values().all(|gdb| gdb.state == State::Gone) {
            while self.launcher_goes_on() {
                self.listen();
            }
        }
        self.status()
    }

    /// The job's exit status if it has ended by itself, and else that of any crash.
    pub fn status(&mut self) -> u8 {
        match self.launcher.as_mut().and_then(|launcher| launcher.try_wait().ok()?) {
            Some(status) => status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
            None => self.crash.map_or(0, |signal| 128 + signal.as_raw() as u8),
        }
    }
}

impl Drop for Session<'_> {
    /// Ends a job that was started here, and lets any other go on.
    fn drop(&mut self) {
        let all = self.all();
        if let Some(launcher) = &mut self.launcher {
            // The launcher passes on the last of the output, and ends whatever the ranks have started.
            if matches!(launcher.try_wait(), Ok(None)) {
                let _ = kill_process(Pid::from_child(launcher), Signal::TERM);
            }
            let living = self.gdbs.values().filter(|gdb| gdb.state != State::Gone);
            living.for_each(|gdb| _ = kill_process(gdb.process, Signal::KILL));
        } else {
            self.interrupt(&all.filter(|rank| self.gdbs[&rank].reply.is_some()));
        }
        self.gdbs.values_mut().for_each(Gdb::dismiss);
        let start = Instant::now();
        while self.gdbs.values().any(|gdb| !gdb.has_quit) && start.elapsed() < GRACE {
            self.listen();
        }
        self.gdbs.clear();
        self.launcher.take().map(|mut launcher| launcher.wait());
    }
}
