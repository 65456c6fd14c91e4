//! Runs one host's part of a job from its start to its end, in one loop that sleeps until something happens.
//!
//! The launcher and its agents all run this. An agent reports what goes wrong, and signals its ranks when it is told to.

mod spread;
mod start;
mod survive;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Signal, WaitOptions, WaitStatus};
use striate_watch::status::Job as Running;

use self::survive::Survival;
use crate::agent::Trunk;
use crate::branch::{Branch, Phase};
use crate::failure::Failure;
use crate::input::Input;
use crate::links::Links;
use crate::order;
use crate::output::Output;
use crate::plan::Plan;
use crate::protocol::{Down, Up};
use crate::server::Stage;
use crate::signals::{self, Signals};

pub use start::{Post, conduct, run};

/// After a rank gives up, the others get this long to print why they will too. A wrapper gets as long to pass on
/// the status of its program.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// From `SIGTERM` to `SIGKILL` when a job has failed.
const FAILURE_GRACE: Duration = Duration::from_millis(300);
/// From a signal that the user sent to `SIGKILL`.
const SIGNAL_GRACE: Duration = Duration::from_secs(1);
/// How long a launcher that the user wants gone still waits for its agents.
const LAST_CALL: Duration = Duration::from_secs(5);

/// Something to do at a set time.
enum Alarm {
    Timeout(Duration),
    /// Fail, unless the rank's wrapper has told more by then.
    Vanished(u32),
    Send(Signal),
    /// Exchange signs of life with other hosts.
    Tick,
    /// Stop waiting for other hosts.
    GiveUp,
    /// Send the ranks the news that they have had no room for.
    TellRanks,
    /// Only ends a wait.
    Wake,
}

struct Job<'a> {
    plan: &'a Plan,
    /// This host's name, if messages need to give it.
    host: Option<&'a str>,
    signals: Signals,
    links: Links,
    input: Input,
    output: Output,
    branches: Vec<Branch>,
    /// An agent's way to the launcher.
    trunk: Option<&'a mut Trunk>,
    /// The rank of each process that has not been reaped. Until then its id cannot name another group.
    running: BTreeMap<i32, u32>,
    alarms: Vec<(Instant, Alarm)>,
    survival: Survival,
    /// The first thing that ended the job.
    failure: Option<Failure>,
    /// The first rank to exit with an error after `MPI_Finalize`, which does not stop the others.
    late_failure: Option<Failure>,
    /// Whether the user or the time limit wants the launcher gone, even with output unwritten.
    abandoned: bool,
    /// Whether the ranks of all hosts have ended.
    is_finishing: bool,
}

impl Job<'_> {
    /// Writes the rest of the output, then the verdict.
    fn finish(mut self) -> u8 {
        self.output.close();
        self.run_until(|job| job.branches_are(Phase::Done));
        self.await_shells();
        if self.trunk.is_some() {
            self.run_until(Job::has_told_all);
            return 0;
        }
        // Writing can fail too, so the verdict comes afterwards.
        self.write_out();
        self.settle_survival();
        let spawned = self.plan.options.parent.is_some();
        if let Some(failure) = self.failure.as_ref().filter(|_| spawned) {
            order::tell_parent(failure);
        } else if self.survival.family.elder.is_some() {
            // The first job's launcher speaks for this one.
        } else if let Some(failure) = self.failure.as_ref().or(self.late_failure.as_ref()).filter(|f| !f.is_silent()) {
            self.output.say(format_args!("{}{failure}", if spawned { "in a spawned job, " } else { "" }));
            self.write_out();
        }
        self.branches.clear();
        if let Some(signal @ (Signal::INT | Signal::TERM | Signal::HUP)) =
            self.failure.as_ref().and_then(Failure::interruption)
        {
            signals::suffer(signal);
        }
        self.failure.or(self.late_failure).map_or(0, |failure| failure.status())
    }

    fn write_out(&mut self) {
        self.run_until(|job| job.output.sinks.is_empty() || job.abandoned);
        self.wait_at_most(LAST_WORDS, |job| job.output.sinks.is_empty());
    }

    fn wait_at_most(&mut self, limit: Duration, done: impl Fn(&Self) -> bool) {
        let end = Instant::now() + limit;
        self.alarms.push((end, Alarm::Wake));
        self.run_until(|job| done(job) || Instant::now() >= end);
    }

    fn run_until(&mut self, done: impl Fn(&Self) -> bool) {
        self.pass_on();
        while !done(self) {
            self.turn(self.alarms.iter().map(|(when, _)| *when).chain(self.output.deadline()).min());
        }
    }

    /// Sleeps until something happens or `until`, and acts on it.
    fn turn(&mut self, until: Option<Instant>) {
        let mut interests = vec![PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.links, PollFlags::IN)];
        self.output.interests(&mut interests);
        let local = interests.len();
        self.input.interests(&mut interests);
        self.branches.iter().for_each(|branch| branch.interests(&mut interests));
        self.survival.family.interests(&mut interests);
        self.trunk.iter().filter(|trunk| !trunk.is_lost).for_each(|trunk| trunk.channel.interests(&mut interests));
        let wait = until.and_then(|when| Timespec::try_from(when.saturating_duration_since(Instant::now())).ok());
        // An interrupted wait reports nothing ready, and the loop comes round again.
        let _ = poll(&mut interests, wait.as_ref());
        let [signalled, asked, printed, called] = [0..1, 1..2, 2..local, local..interests.len()]
            .map(|range| interests[range].iter().any(|interest| !interest.revents().is_empty()));

        if asked {
            self.serve();
        }
        if called || self.trunk.as_ref().is_some_and(|trunk| !trunk.unread.is_empty()) {
            self.listen();
            self.listen_to_family();
        }
        if (printed || self.output.deadline().is_some())
            && let Err(error) = self.output.relay()
        {
            self.fail(Failure::of_output(&error));
        }
        while signalled && let Some(signal) = self.signals.take() {
            self.on_signal(signal);
        }
        while let Some(due) = self.alarms.iter().position(|(when, _)| *when <= Instant::now()) {
            let (_, alarm) = self.alarms.remove(due);
            self.on_alarm(alarm);
        }
        self.pass_on();
    }

    fn serve(&mut self) {
        for rank in self.links.ready() {
            match self.links.has_vanished(rank) {
                Ok(false) => {}
                // Others wait to hear of it, and the cause is less urgent.
                Ok(true) if self.plan.options.survive => self.fail_or_mourn(Failure::Vanished { rank }),
                Ok(true) => self.set_alarm(LAST_WORDS, Alarm::Vanished(rank)),
                Err(failure) => self.fail_or_mourn(failure),
            }
        }
    }

    fn set_alarm(&mut self, delay: Duration, alarm: Alarm) {
        self.alarms.push((Instant::now() + delay, alarm));
    }

    fn on_alarm(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::Timeout(limit) => {
                self.on_timeout(limit);
                self.abandon();
                self.fail(Failure::Timeout(limit));
            }
            Alarm::Vanished(rank) => self.fail_here(Failure::Vanished { rank }),
            Alarm::Send(signal) => self.send(signal),
            Alarm::TellRanks => self.tell_ranks(),
            Alarm::Tick => self.tick(),
            Alarm::GiveUp => self.branches.iter_mut().for_each(Branch::dismiss),
            Alarm::Wake => {}
        }
    }

    /// Runs once on every host when the time limit passes, before any signal reaches its ranks.
    fn on_timeout(&mut self, limit: Duration) {
        self.tell_branches(&Down::Timeout(limit));
        let own = Running::all().into_iter().filter(|job| job.involves(std::process::id()) && job.has_blocked());
        own.for_each(|job| {
            self.output.say(format_args!("{}, at the time limit:\n{}", job.title(), job.report().trim_end()))
        });
    }

    fn abandon(&mut self) {
        self.abandoned = true;
        self.set_alarm(LAST_CALL, Alarm::GiveUp);
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::CHILD => {
                while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                    self.on_shell_exit(pid, status);
                    if let Err(failure) = self.on_child(pid.as_raw_nonzero().get(), status) {
                        self.fail_or_mourn(failure);
                    }
                }
            }
            Signal::TTIN => {}
            // Slurm signals every agent itself.
            Signal::USR1 | Signal::USR2 | Signal::CONT | Signal::TSTP if self.trunk.is_some() => self.send_here(signal),
            // A host that shuts down is one that dies.
            _ if self.trunk.is_some() && self.plan.options.survive => self.lose_trunk(),
            _ if self.trunk.is_some() => self.fail_here(Failure::Interrupted(signal.as_raw())),
            Signal::USR1 | Signal::USR2 | Signal::CONT => self.send(signal),
            Signal::TSTP => {
                self.send(signal);
                signals::suffer(signal);
                // The kernel does not stop a launcher that no shell could continue.
                self.send(Signal::CONT);
            }
            _ if self.abandoned => self.send(Signal::KILL),
            _ => {
                self.abandon();
                self.fail(Failure::Interrupted(signal.as_raw()));
            }
        }
    }

    fn on_child(&mut self, pid: i32, status: WaitStatus) -> Result<(), Failure> {
        let Some(&rank) = self.running.get(&pid) else { return Ok(()) };
        match status.stopping_signal() {
            Some(libc::SIGTTIN | libc::SIGTTOU) => return Err(Failure::WantsTerminal { rank }),
            Some(_) => return Ok(()),
            None => self.running.remove(&pid),
        };
        // Its last requests decide what its end means.
        self.links.serve(rank)?;
        if let Some(signal) = status.terminating_signal() {
            return Err(Failure::Killed { rank, signal });
        }
        let (status, stage) = (status.exit_status().unwrap_or(1) as u8, self.links.server.stage(rank));
        match (status, stage) {
            (0, Stage::Started | Stage::Finalized) => {}
            (_, Stage::Finalized) => self.fail_late(self.located(Failure::Exited { rank, status, stage })),
            _ => return Err(Failure::Exited { rank, status, stage }),
        }
        self.note_absence((rank, stage));
        Ok(())
    }

    fn located(&self, failure: Failure) -> Failure {
        match self.host {
            Some(host) => failure.on(host),
            None => failure,
        }
    }

    fn fail_here(&mut self, failure: Failure) {
        self.fail(self.located(failure));
    }

    fn fail_late(&mut self, failure: Failure) {
        if self.late_failure.is_none() {
            self.tell_trunk(&Up::FailedLate(failure.clone()));
            self.late_failure = Some(failure);
        }
    }

    /// Begins to end the job, unless something already has. An agent asks the launcher to.
    fn fail(&mut self, failure: Failure) {
        if self.failure.is_some() {
            // It may be why the job has failed, and it is why the end takes long.
            if let Failure::Lost { .. } = failure {
                self.output.say(failure);
            }
            return;
        }
        if self.trunk.is_some() {
            self.tell_trunk(&Up::Failed(failure.clone()));
        } else {
            self.end_ranks(&failure);
        }
        self.failure = Some(failure);
    }

    fn end_ranks(&mut self, failure: &Failure) {
        let (delay, signal, grace) = match failure.interruption() {
            Some(signal) => (Duration::ZERO, signal, SIGNAL_GRACE),
            None if failure.is_deliberate() => (LAST_WORDS, Signal::TERM, FAILURE_GRACE),
            None => (Duration::ZERO, Signal::TERM, FAILURE_GRACE),
        };
        self.warn_branches();
        self.set_alarm(delay, Alarm::Send(signal));
        self.set_alarm(delay + grace, Alarm::Send(Signal::KILL));
    }

    /// Signals the ranks of this host and of all below it.
    fn send(&mut self, signal: Signal) {
        self.tell_branches(&Down::Signal(signal.as_raw()));
        self.send_here(signal);
    }

    /// Signals the process group of every rank on this host.
    fn send_here(&self, signal: Signal) {
        for pid in self.running.keys().filter_map(|&pid| process::Pid::from_raw(pid)) {
            // A rank that has moved to another group is not reached through its own.
            if process::kill_process_group(pid, signal).is_err() || signal == Signal::KILL {
                let _ = process::kill_process(pid, signal);
            }
        }
    }
}
