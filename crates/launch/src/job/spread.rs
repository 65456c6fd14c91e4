//! The part of a job's loop that passes fences, output, input and news of failures through the tree of agents.

use std::time::Duration;

use rustix::process::{Pid, Signal, WaitStatus};

use super::{Alarm, Job, survive};
use crate::branch::{Branch, Phase};
use crate::channel::TICKS;
use crate::failure::Failure;
use crate::protocol::{Down, Up};
use crate::server::{Absence, Puts};

/// How many messages of output may await their acknowledgement. The rest waits with the ranks that print it, so a
/// slow reader never holds up other messages.
const OUTPUTS_IN_FLIGHT: u32 = 2;
/// How long a remote shell gets to exit by itself once its work is over.
const SHELL_GRACE: Duration = Duration::from_secs(2);

impl Job<'_> {
    pub(super) fn tell_branches(&mut self, message: &Down) {
        for branch in &mut self.branches {
            branch.channel.send(message);
            branch.channel.flush();
        }
    }

    pub(super) fn tell_trunk(&mut self, message: &Up) {
        if let Some(trunk) = &mut self.trunk {
            trunk.channel.send(message);
        }
    }

    pub(super) fn branches_are(&self, phase: Phase) -> bool {
        self.branches.iter().all(|branch| branch.phase >= phase)
    }

    /// Acts on all that other hosts have sent.
    pub(super) fn listen(&mut self) {
        (0..self.branches.len()).for_each(|at| self.listen_to_branch(at));
        let Some(trunk) = self.trunk.as_mut().filter(|trunk| !trunk.is_lost) else { return };
        let (earlier, received) = (std::mem::take(&mut trunk.unread), trunk.channel.receive());
        let is_lost = received.is_err() || !trunk.channel.is_open();
        earlier.into_iter().chain(received.unwrap_or_default()).for_each(|message| self.on_order(message));
        if is_lost {
            self.lose_trunk();
        }
    }

    fn listen_to_branch(&mut self, at: usize) {
        for message in self.branches[at].receive() {
            let branch = &mut self.branches[at];
            match message {
                Up::Fence(puts) => {
                    branch.in_fence = true;
                    self.links.server.gather(puts);
                }
                Up::Absent(absence) => self.note_absence(absence),
                Up::Output(pieces) => {
                    branch.outputs_owed += 1;
                    if !self.drops_output() {
                        pieces.iter().for_each(|(source, bytes)| self.output.sinks.append(*source, bytes));
                    }
                }
                Up::InputTaken => {
                    self.input.is_awaited = false;
                    self.tell_trunk(&Up::InputTaken);
                }
                Up::Failed(failure) => self.fail_in_branch(at, failure),
                Up::Tidings(tidings) => {
                    branch.wards.note(&tidings);
                    self.pass_up(tidings);
                }
                Up::FailedLate(failure) => self.fail_late(failure),
                Up::Idle => branch.phase = Phase::Idle,
                Up::Done => {
                    branch.phase = Phase::Done;
                    branch.channel.hang_up();
                }
            }
        }
    }

    fn on_order(&mut self, message: Down) {
        let Some(trunk) = &mut self.trunk else { return };
        match message {
            Down::Start(..) => {}
            Down::Release(puts) => {
                trunk.in_fence = false;
                self.release(puts);
            }
            Down::Absent(absence) => self.note_absence(absence),
            Down::Input(portion) => self.route_input(portion),
            Down::OutputTaken => trunk.outputs_in_flight = trunk.outputs_in_flight.saturating_sub(1),
            Down::Signal(number) => {
                trunk.is_resting = number == libc::SIGTSTP;
                Signal::from_named_raw(number).into_iter().for_each(|signal| self.send(signal));
            }
            Down::Timeout(limit) => self.on_timeout(limit),
            Down::Failing => {
                self.failure.get_or_insert(Failure::Elsewhere);
                self.warn_branches();
            }
            Down::Gone(line) => self.pass_down(line),
            Down::Finish => self.is_finishing = true,
        }
    }

    /// Sends whatever has become due. With no other host, that only ends a fence.
    pub(super) fn pass_on(&mut self) {
        self.pass_fence();
        self.survival.family.flush();
        if let Some(portion) = self.input.take_portion() {
            self.route_input(portion);
        }
        if self.input.deliver() {
            self.tell_trunk(&Up::InputTaken);
        }
        if let Some(trunk) = &mut self.trunk {
            if !self.output.sinks.is_empty() && (trunk.outputs_in_flight < OUTPUTS_IN_FLIGHT || trunk.is_lost) {
                trunk.outputs_in_flight = trunk.outputs_in_flight.saturating_add(1);
                trunk.channel.send(&Up::Output(self.output.sinks.take_pieces()));
            }
            trunk.channel.flush();
        }
        let has_room = !self.branches.is_empty() && (!self.output.sinks.is_congested() || self.drops_output());
        for branch in &mut self.branches {
            while has_room && branch.outputs_owed > 0 {
                branch.outputs_owed -= 1;
                branch.channel.send(&Down::OutputTaken);
            }
            branch.channel.flush();
        }
    }

    /// Whether the launcher is to end though nobody reads its output.
    fn drops_output(&self) -> bool {
        self.abandoned && self.is_finishing && self.output.sinks.is_congested()
    }

    fn pass_fence(&mut self) {
        let is_lost = |branch: &Branch| self.plan.options.survive && branch.phase == Phase::Done;
        let are_fenced = self.branches.iter().all(|branch| branch.in_fence || is_lost(branch));
        if self.links.server.is_fenced() && are_fenced && self.survival.any_alive(self.plan.options.size()) {
            let puts = self.links.server.take_puts();
            match &mut self.trunk {
                None => self.release(puts),
                Some(trunk) if trunk.in_fence => {}
                Some(trunk) => {
                    trunk.in_fence = true;
                    trunk.channel.send(&Up::Fence(puts));
                }
            }
        }
        if let Err(failure) = self.links.server.check_absence() {
            self.fail(failure);
        }
    }

    fn release(&mut self, puts: Puts) {
        if !self.branches.is_empty() {
            self.branches.iter_mut().for_each(|branch| branch.in_fence = false);
            self.tell_branches(&Down::Release(puts.clone()));
        }
        let marks = survive::marks(&puts);
        if let Err(failure) = self.links.release(puts) {
            self.fail_here(failure);
        }
        self.note_fence(marks);
    }

    /// Tells all hosts of a rank that can join no more fences, if that is news. It cannot overtake a fence's release.
    pub(super) fn note_absence(&mut self, absence: Absence) {
        if self.links.server.note_absence(absence) {
            self.tell_trunk(&Up::Absent(absence));
            self.tell_branches(&Down::Absent(absence));
        }
    }

    fn route_input(&mut self, portion: Vec<u8>) {
        let options = &self.plan.options;
        let Some(host) = options.stdin_rank.map(|rank| options.dealt.of_rank[rank as usize]) else { return };
        match self.branches.iter_mut().find(|branch| branch.hosts.contains(&host)) {
            Some(branch) => branch.channel.send(&Down::Input(portion)),
            None => self.input.accept(portion),
        }
    }

    /// Sends signs of life, gives up on hosts that have sent none for too long, and sets the next alarm.
    pub(super) fn tick(&mut self) {
        let options = &self.plan.options;
        let Some(reach) = options.reach.as_ref().filter(|_| options.dealt.is_spread()) else { return };
        self.set_alarm(reach.patience / TICKS, Alarm::Tick);
        for at in 0..self.branches.len() {
            if let Some(failure) = self.branches[at].tick(reach.patience.as_secs_f64()) {
                self.fail_in_branch(at, failure);
            }
        }
        if self.trunk.as_mut().is_some_and(|trunk| trunk.channel.tick() && !trunk.is_resting && !trunk.is_lost) {
            self.lose_trunk();
        }
    }

    /// With nobody to report to, an agent ends its own ranks and those below it.
    pub(super) fn lose_trunk(&mut self) {
        if let Some(trunk) = &mut self.trunk {
            trunk.is_lost = true;
            trunk.channel.hang_up();
        }
        self.abandon();
        self.end_ranks(&Failure::Elsewhere);
        self.failure.get_or_insert(Failure::Elsewhere);
    }

    pub(super) fn on_shell_exit(&mut self, pid: Pid, status: WaitStatus) {
        let at = self.branches.iter().position(|branch| branch.shell == Some(pid));
        if let Some(at) = at.filter(|_| !status.stopped()) {
            self.branches[at].shell = None;
            self.listen_to_branch(at);
            if let Some(failure) = self.branches[at].blame(status) {
                self.fail_in_branch(at, failure);
            }
        }
    }

    /// Says that the job has failed. Hosts that have not answered yet are not waited for.
    pub(super) fn warn_branches(&mut self) {
        self.branches.iter_mut().filter(|branch| !branch.channel.is_greeted()).for_each(Branch::dismiss);
        self.tell_branches(&Down::Failing);
        self.survival.family.disown();
    }

    /// Waits until the ranks of all hosts have ended: until then, what ranks left in the background may be needed.
    pub(super) fn agree_to_finish(&mut self) {
        self.tell_trunk(&Up::Idle);
        self.run_until(|job| job.is_finishing || job.trunk.as_ref().is_none_or(|trunk| trunk.is_lost));
        self.is_finishing = true;
        self.tell_branches(&Down::Finish);
    }

    /// Whether an agent has nothing more that it could send.
    pub(super) fn has_told_all(&self) -> bool {
        self.output.sinks.is_empty() && self.trunk.iter().all(|trunk| trunk.is_lost || trunk.channel.is_flushed())
    }

    pub(super) fn dismiss_branches(&mut self) {
        self.branches.iter_mut().for_each(Branch::dismiss);
        // The ranks' ends would be reported in place of the reason for this.
        self.failure.get_or_insert(Failure::Elsewhere);
        self.await_shells();
    }

    pub(super) fn await_shells(&mut self) {
        self.wait_at_most(SHELL_GRACE, |job| job.branches.iter().all(|branch| branch.shell.is_none()));
    }
}
