//! Runs a job from its start to its exit status, in one loop that sleeps until something happens.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{self, Signal, WaitOptions, WaitStatus};

use crate::binding::{self, Placement};
use crate::failure::Failure;
use crate::links::Links;
use crate::options::Options;
use crate::order;
use crate::output::Output;
use crate::program::Program;
use crate::rank::{self, Starter};
use crate::redirect::Redirect;
use crate::server::{Server, Stage};
use crate::signals::{self, Signals};
use crate::topology::format_list;
use crate::tree::Tree;
use crate::{Result, Trying};

/// After a rank gives up, the others get this long to print why they will too. A wrapper gets as long to pass on
/// the status of its program.
const LAST_WORDS: Duration = Duration::from_millis(100);
/// From `SIGTERM` to `SIGKILL` when a job has failed.
const FAILURE_GRACE: Duration = Duration::from_millis(300);
/// From a signal that the user sent to `SIGKILL`.
const SIGNAL_GRACE: Duration = Duration::from_secs(1);
/// How long the processes that ranks left behind may go on printing.
const LINGER: Duration = Duration::from_secs(1);

/// Runs a job with the Striate that is installed at `prefix`, and gives the launcher's exit status.
///
/// It takes over the process's signals and children, so call it once, from the only thread. If a signal ends the
/// job, the same signal ends this process.
pub fn run(options: &Options, prefix: &Path) -> Result<u8> {
    let size = options.size();
    let file_limit = rank::reserve_files(size)?;
    let redirect = (!options.no_redirect).then(|| Redirect::new(prefix)).transpose()?;
    let programs = options.apps.iter().map(|app| Program::new(app, options, redirect.as_ref()));
    let mut programs = programs.collect::<Result<Vec<_>>>()?;
    let threads = programs.iter().map(|program| program.threads).max().unwrap_or(1);
    let placement = binding::place(&options.binding, size, threads)?;

    let name = striate_boot::fresh_job_name();
    let universe_size = options.universe_size.unwrap_or(size.max(placement.usable.len() as u32));
    let appnums = || (0..).zip(&options.apps).flat_map(|(appnum, app)| std::iter::repeat_n(appnum, app.ranks as usize));
    let mut starter = Starter::new(options, &name, universe_size, file_limit).trying("prepare the job")?;
    let mut job = Job {
        signals: Signals::catch().trying("catch signals")?,
        links: Links::new(&name, Server::new(&name, universe_size, appnums())).trying("serve the ranks")?,
        output: Output::new(options.label).trying("relay output")?,
        running: BTreeMap::new(),
        alarms: options.timeout.map(|limit| (Instant::now() + limit, Alarm::Timeout(limit))).into_iter().collect(),
        failure: None,
        late_failure: None,
        abandoned: false,
    };
    job.introduce(options, &placement);

    let tree = Tree::adopt();
    let started = (0..).zip(appnums()).try_for_each(|(rank, appnum)| {
        let streams = job.output.connect(rank).trying(format_args!("start rank {rank}"))?;
        let cpus = placement.ranks.get(rank as usize);
        let (pid, socket) = starter.start((rank, appnum), &mut programs[appnum as usize], cpus, streams)?;
        job.running.insert(pid.as_raw_nonzero().get(), rank);
        job.links.add(pid, socket).trying(format_args!("serve rank {rank}"))
    });
    if let Err(error) = started.and_then(|()| starter.forward_terminal().trying("forward standard input")) {
        drop(job);
        tree.kill();
        return Err(error);
    }

    job.run_until(|job| job.running.is_empty());
    if job.failure.is_none() {
        job.wait_at_most(LINGER, |job| !job.output.has_writers() || job.failure.is_some());
    }
    drop((starter, placement));
    if job.failure.is_some() {
        tree.kill();
    }
    Ok(job.finish(options.parent.is_some()))
}

/// Something to do at a set time.
enum Alarm {
    Timeout(Duration),
    /// Fail, unless the rank's wrapper has told more by then.
    Vanished(u32),
    Send(Signal),
    /// Only ends a wait.
    Wake,
}

struct Job {
    signals: Signals,
    links: Links,
    output: Output,
    /// The rank of each process that has not been reaped. Until then its id cannot name another group.
    running: BTreeMap<i32, u32>,
    alarms: Vec<(Instant, Alarm)>,
    /// The first thing that ended the job.
    failure: Option<Failure>,
    /// The first rank to exit with an error after `MPI_Finalize`, which does not stop the others.
    late_failure: Option<Failure>,
    /// Whether the user or the time limit wants the launcher gone, even with output unwritten.
    abandoned: bool,
}

impl Job {
    fn introduce(&mut self, options: &Options, placement: &Placement) {
        if !options.quiet {
            options.notes.iter().for_each(|note| self.output.say(note));
            if placement.denied {
                self.output.say("the ranks are not bound: too few cores are free for the binding that was asked for");
            }
        }
        for rank in (0..options.size() as usize).filter(|_| options.binding.report) {
            match placement.ranks.get(rank) {
                Some(cpus) => self.output.say(format_args!("rank {rank} is bound to CPUs {}", format_list(cpus))),
                None => self.output.say(format_args!("rank {rank} is not bound")),
            }
        }
    }

    /// Writes the rest of the output, then the verdict.
    fn finish(mut self, spawned: bool) -> u8 {
        self.output.close();
        // Writing can fail too, so the verdict comes afterwards.
        self.write_out();
        if let Some(failure) = self.failure.as_ref().filter(|_| spawned) {
            order::tell_parent(failure);
        } else if let Some(failure) = self.failure.as_ref().or(self.late_failure.as_ref()).filter(|f| !f.is_silent()) {
            self.output.say(format_args!("{}{failure}", if spawned { "in a spawned job, " } else { "" }));
            self.write_out();
        }
        if let Some(Failure::Interrupted(signal @ (Signal::INT | Signal::TERM | Signal::HUP))) = self.failure {
            signals::suffer(signal);
        }
        self.failure.or(self.late_failure).map_or(0, |failure| failure.status())
    }

    fn write_out(&mut self) {
        self.run_until(|job| job.output.is_written() || job.abandoned);
        self.wait_at_most(LAST_WORDS, |job| job.output.is_written());
    }

    fn wait_at_most(&mut self, limit: Duration, done: impl Fn(&Job) -> bool) {
        let end = Instant::now() + limit;
        self.alarms.push((end, Alarm::Wake));
        self.run_until(|job| done(job) || Instant::now() >= end);
    }

    fn run_until(&mut self, done: impl Fn(&Job) -> bool) {
        while !done(self) {
            let mut interests =
                vec![PollFd::new(&self.signals, PollFlags::IN), PollFd::new(&self.links, PollFlags::IN)];
            self.output.interests(&mut interests);
            let next = self.alarms.iter().map(|(when, _)| *when).chain(self.output.deadline()).min();
            let wait = next.and_then(|when| Timespec::try_from(when.saturating_duration_since(Instant::now())).ok());
            // An interrupted wait reports nothing ready, and the loop comes round again.
            let _ = poll(&mut interests, wait.as_ref());
            let is_ready = |interests: &[PollFd]| interests.iter().any(|interest| !interest.revents().is_empty());
            let (signalled, asked, printed) =
                (is_ready(&interests[..1]), is_ready(&interests[1..2]), is_ready(&interests[2..]));

            if asked {
                self.serve();
            }
            if (printed || self.output.deadline().is_some())
                && let Err(error) = self.output.relay()
            {
                self.fail(Failure::Output(error));
            }
            while signalled && let Some(signal) = self.signals.take() {
                self.on_signal(signal);
            }
            while let Some(due) = self.alarms.iter().position(|(when, _)| *when <= Instant::now()) {
                let (_, alarm) = self.alarms.remove(due);
                self.on_alarm(alarm);
            }
        }
    }

    fn serve(&mut self) {
        for rank in self.links.ready() {
            match self.links.has_vanished(rank) {
                Ok(false) => {}
                Ok(true) => self.set_alarm(LAST_WORDS, Alarm::Vanished(rank)),
                Err(failure) => self.fail(failure),
            }
        }
    }

    fn set_alarm(&mut self, delay: Duration, alarm: Alarm) {
        self.alarms.push((Instant::now() + delay, alarm));
    }

    fn on_alarm(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::Timeout(limit) => {
                self.abandoned = true;
                self.fail(Failure::Timeout(limit));
            }
            Alarm::Vanished(rank) => self.fail(Failure::Vanished { rank }),
            Alarm::Send(signal) => self.send(signal),
            Alarm::Wake => {}
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        match signal {
            Signal::CHILD => {
                while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
                    if let Err(failure) = self.on_child(pid.as_raw_nonzero().get(), status) {
                        self.fail(failure);
                    }
                }
            }
            Signal::USR1 | Signal::USR2 | Signal::CONT => self.send(signal),
            Signal::TSTP => {
                self.send(signal);
                signals::suffer(signal);
                // The kernel does not stop a launcher that no shell could continue.
                self.send(Signal::CONT);
            }
            Signal::TTIN => {}
            _ if std::mem::replace(&mut self.abandoned, true) => self.send(Signal::KILL),
            _ => self.fail(Failure::Interrupted(signal)),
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
            (_, Stage::Finalized) => drop(self.late_failure.get_or_insert(Failure::Exited { rank, status, stage })),
            _ => return Err(Failure::Exited { rank, status, stage }),
        }
        self.links.server.leave(rank)
    }

    /// Begins to end the job, unless something already has.
    fn fail(&mut self, failure: Failure) {
        if self.failure.is_some() {
            return;
        }
        let (delay, signal, grace) = match failure {
            Failure::Interrupted(signal) => (Duration::ZERO, signal, SIGNAL_GRACE),
            Failure::Exited { .. } | Failure::Aborted { .. } => (LAST_WORDS, Signal::TERM, FAILURE_GRACE),
            _ => (Duration::ZERO, Signal::TERM, FAILURE_GRACE),
        };
        self.set_alarm(delay, Alarm::Send(signal));
        self.set_alarm(delay + grace, Alarm::Send(Signal::KILL));
        self.failure = Some(failure);
    }

    /// Signals every rank's process group.
    fn send(&self, signal: Signal) {
        for pid in self.running.keys().filter_map(|&pid| process::Pid::from_raw(pid)) {
            // A rank that has moved to another group is not reached through its own.
            if process::kill_process_group(pid, signal).is_err() || signal == Signal::KILL {
                let _ = process::kill_process(pid, signal);
            }
        }
    }
}
