//! The part of a job's loop that lets it go on when ranks or hosts die.
//!
//! Tidings of a death go up to the first job's launcher, which names it and sends a line down to every rank of every job.

use std::collections::BTreeSet;
use std::time::Duration;

use striate_boot::survival::{Gone, JOINED, LEAVING};

use super::{Alarm, Job};
use crate::failure::Failure;
use crate::family::{Family, Tidings};
use crate::protocol::{Down, Up};
use crate::server::{Puts, Stage};

/// How soon to try again with a rank that does not read.
const RETRY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Survival {
    pub family: Family,
    /// All ranks have ended their start, before which none can be done without.
    has_joined: bool,
    has_left: bool,
    /// This job's dead ranks, on this host and below it.
    dead: BTreeSet<u32>,
    /// The first death in any job, and whether any job has come to its end all the same.
    first_death: Option<Failure>,
    any_left: bool,
}

impl Survival {
    pub fn new(family: Family) -> Self {
        Self { family, ..Self::default() }
    }

    /// Whether the ranks that are left of a job of `size` can meet.
    pub fn any_alive(&self, size: u32) -> bool {
        self.dead.len() < size as usize
    }

    pub fn any_death(&self) -> bool {
        self.first_death.is_some() || !self.dead.is_empty()
    }
}

impl Job<'_> {
    fn survives(&self) -> bool {
        self.plan.options.survive && self.failure.is_none()
    }

    /// Acts on a failure of this host's, which may be the death of a rank.
    pub(super) fn fail_or_mourn(&mut self, failure: Failure) {
        let dead = failure.casualty().filter(|_| self.survives());
        // Programs that never use MPI have no start to fail in.
        let Some(rank) =
            dead.filter(|&rank| self.survival.has_joined || self.links.server.stage(rank) == Stage::Started)
        else {
            return self.fail(self.located(failure));
        };
        if self.links.bury(rank) {
            self.pass_up(Tidings::Died(self.plan.name.clone(), rank..rank + 1, Some(self.located(failure))));
        }
        if !self.survival.has_joined {
            self.note_absence((rank, Stage::Started));
        }
    }

    /// Acts on what a branch says has failed, or on its own loss.
    pub(super) fn fail_in_branch(&mut self, at: usize, failure: Failure) {
        if !(self.survives() && self.survival.has_joined && matches!(failure, Failure::Lost { .. })) {
            return self.fail(failure);
        }
        let (branch, places) = (&mut self.branches[at], &self.plan.options.dealt.of_rank);
        let hosts: BTreeSet<_> = branch.hosts.iter().collect();
        let ranks: Vec<u32> = (0..places.len() as u32).filter(|&rank| hosts.contains(&places[rank as usize])).collect();
        let mut all = branch.wards.lose(None);
        for run in ranks.chunk_by(|a, b| a + 1 == *b) {
            let ranks = run[0]..run[0] + run.len() as u32;
            let cause = Failure::LostWith { ranks: ranks.clone(), failure: Box::new(failure.clone()) };
            all.push(Tidings::Died(self.plan.name.clone(), ranks, Some(cause)));
        }
        all.into_iter().for_each(|tidings| self.pass_up(tidings));
    }

    pub(super) fn pass_up(&mut self, tidings: Tidings) {
        if let Tidings::Died(job, ranks, _) = &tidings {
            self.survival.dead.extend(ranks.clone().filter(|_| *job == self.plan.name));
        }
        if self.trunk.is_some() {
            return self.tell_trunk(&Up::Tidings(tidings));
        }
        let own = &self.plan.name;
        let spawned = |job: &String, failure| if job == own { failure } else { Failure::Spawned(Box::new(failure)) };
        let gone = match (&mut self.survival.family.elder, tidings) {
            (Some(elder), tidings) => return elder.send(&tidings),
            (None, Tidings::Born(..)) => return,
            (None, Tidings::Failed(failure)) => return self.fail(Failure::Spawned(Box::new(failure))),
            (None, Tidings::FailedLate(failure)) => return self.fail_late(Failure::Spawned(Box::new(failure))),
            (None, Tidings::Left(job)) => {
                self.survival.any_left = true;
                Gone { job, ranks: 0..u32::MAX, have_died: false }
            }
            (None, Tidings::Died(job, ranks, cause)) => {
                if let Some(cause) = cause.filter(|_| self.failure.is_none()).map(|cause| spawned(&job, cause)) {
                    self.output.say(format_args!("{cause}; the job goes on"));
                    self.survival.first_death.get_or_insert(cause);
                }
                Gone { job, ranks, have_died: true }
            }
        };
        self.pass_down(gone.to_string());
    }

    pub(super) fn pass_down(&mut self, line: String) {
        self.tell_branches(&Down::Gone(line.clone()));
        self.survival.family.tell_children(&line);
        self.links.add_news(line);
        self.tell_ranks();
    }

    pub(super) fn tell_ranks(&mut self) {
        let is_due = |(_, alarm): &(_, Alarm)| matches!(alarm, Alarm::TellRanks);
        if self.survival.has_joined && !self.links.send_news() && !self.alarms.iter().any(is_due) {
            self.set_alarm(RETRY, Alarm::TellRanks);
        }
    }

    /// Takes note of the [`marks`] of a fence that has just ended.
    pub(super) fn note_fence(&mut self, (has_joined, has_left): (bool, bool)) {
        self.survival.has_joined |= has_joined;
        self.tell_ranks();
        if has_left && !std::mem::replace(&mut self.survival.has_left, true) && self.trunk.is_none() {
            self.pass_up(Tidings::Left(self.plan.name.clone()));
        }
    }

    /// Acts on what the launchers of other jobs have said.
    pub(super) fn listen_to_family(&mut self) {
        self.survival.family.hear_children().into_iter().for_each(|tidings| self.pass_up(tidings));
        let Some(elder) = self.survival.family.elder.as_mut().filter(|elder| elder.is_open()) else { return };
        let received = elder.receive::<String>();
        let is_lost = received.is_err() || !elder.is_open();
        received.into_iter().flatten().for_each(|line| self.pass_down(line));
        if is_lost {
            self.fail(Failure::Elsewhere);
        }
    }

    /// Waits until the elder, if there is one, will pass on all deaths.
    pub(super) fn report_birth(&mut self) {
        if self.survival.family.elder.is_some() {
            self.pass_up(Tidings::Born(self.plan.name.clone(), self.plan.options.size()));
            self.flush_to_elder();
        }
    }

    fn flush_to_elder(&mut self) {
        let is_flushed = |job: &Job| job.survival.family.elder.iter().all(|link| link.is_flushed() || !link.is_open());
        self.run_until(|job| is_flushed(job) || job.abandoned);
    }

    /// Tells the elder how a spawned job has ended. The first job has failed if all have died.
    pub(super) fn settle_survival(&mut self) {
        let size = self.plan.options.size();
        if self.survival.family.elder.is_none() {
            let all_died = !self.survival.any_alive(size) && !self.survival.any_left && self.failure.is_none();
            let first = self.survival.first_death.take().filter(|_| all_died);
            self.failure = first.map(|first| Failure::NoSurvivor(Box::new(first))).or(self.failure.take());
            return;
        }
        // A job that fails in its start fails only the call that spawns it.
        let is_fatal = |failure: &Failure| failure.is_deliberate() && !failure.is_silent();
        let failed = self.failure.clone().filter(|failure| self.survival.has_joined && is_fatal(failure));
        let died = (!self.survival.has_left).then(|| Tidings::Died(self.plan.name.clone(), 0..size, None));
        let verdict = failed.map(Tidings::Failed).or(self.late_failure.clone().map(Tidings::FailedLate));
        verdict.into_iter().chain(died).for_each(|tidings| self.pass_up(tidings));
        self.flush_to_elder();
    }
}

/// Whether a fence with these keys ends a job's start, and whether the job.
pub(super) fn marks(puts: &Puts) -> (bool, bool) {
    (puts.contains_key(JOINED), puts.contains_key(LEAVING))
}
