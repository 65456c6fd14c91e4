//! Agreement among members of which any may die at any step. It does no I/O.
//!
//! The lowest member that is not known to be gone leads. It gathers a report from every other, proposes their sum, and
//! commits once all have accepted that. So a new leader that holds no proposal knows that nobody has decided, and one
//! that holds a proposal makes it again. News of a death may come late, and in any order, but must be true.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// What one member brings, or the sum of that over members.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ballot {
    /// A word for each group of an intercommunicator. The sum has the bits that all have.
    pub flags: [u32; 2],
    /// The sum is the least.
    pub context: u64,
    /// The members that any knows to be gone.
    pub gone: BTreeSet<u32>,
    /// The members whose deaths all have acknowledged.
    pub acknowledged: BTreeSet<u32>,
}

impl Ballot {
    fn add(&mut self, other: Self) {
        self.flags = [0, 1].map(|group| self.flags[group] & other.flags[group]);
        self.context = self.context.min(other.context);
        self.gone.extend(other.gone);
        self.acknowledged.retain(|member| other.acknowledged.contains(member));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Motion {
    /// To each new leader.
    Report {
        ballot: Ballot,
        holds_proposal: bool,
    },
    Propose(Ballot),
    Accept,
    Commit,
}

/// What a member does with a motion when it has no such agreement open.
pub(crate) enum Stray {
    /// It has yet to join.
    Keep,
    /// It has decided, and a new leader has come since.
    Answer(Motion),
    Ignore,
}

impl Motion {
    /// A proposal exists only after every member has joined, so a member needs no memory of past agreements.
    pub fn as_stray(&self) -> Stray {
        match self {
            Self::Report { holds_proposal: false, .. } => Stray::Keep,
            Self::Report { .. } => Stray::Answer(Self::Commit),
            Self::Propose(_) => Stray::Answer(Self::Accept),
            Self::Accept | Self::Commit => Stray::Ignore,
        }
    }
}

/// One member's part in one agreement.
pub(crate) struct Consensus {
    me: u32,
    size: u32,
    gone: BTreeSet<u32>,
    leader: Option<u32>,
    /// This member's ballot, with those that it has been sent as a leader.
    sum: Ballot,
    /// The last proposal that it has accepted, and whose it was.
    held: Option<(u32, Ballot)>,
    /// The members that a leader does not wait for: for a report, or once it has proposed, to accept.
    settled: BTreeSet<u32>,
    /// The members that have taken this one for their leader, perhaps before it knew itself to be.
    followers: BTreeSet<u32>,
    is_committed: bool,
    /// What is to be sent, and to whom.
    pub outbox: Vec<(u32, Motion)>,
}

impl Consensus {
    pub fn new(me: u32, size: u32, ballot: Ballot) -> Self {
        let (gone, outbox) = (ballot.gone.clone(), Vec::new());
        let settled = gone.iter().copied().chain([me]).collect();
        let (leader, held, followers, is_committed) = Default::default();
        let mut this = Self { me, size, gone, leader, sum: ballot, held, settled, followers, is_committed, outbox };
        this.go_on();
        this
    }

    /// What all members decide, once this one has.
    pub fn decision(&self) -> Option<&Ballot> {
        self.held.as_ref().filter(|_| self.is_committed).map(|(_, ballot)| ballot)
    }

    pub fn on_gone(&mut self, member: u32) {
        self.gone.insert(member);
        self.settled.insert(member);
        self.go_on();
    }

    pub fn on_motion(&mut self, from: u32, motion: Motion) {
        if let Motion::Report { .. } = motion {
            self.followers.insert(from);
        }
        match motion {
            // The leader may have died before it told the followers, who will not ask again.
            Motion::Commit if self.held.is_some() => {
                self.is_committed = true;
                self.outbox.extend(std::mem::take(&mut self.followers).into_iter().map(|to| (to, Motion::Commit)));
            }
            Motion::Commit => {}
            _ if self.gone.contains(&from) => {}
            Motion::Report { .. } if self.has_proposed() => {}
            Motion::Report { ballot, .. } => {
                self.sum.add(ballot);
                self.settled.insert(from);
            }
            Motion::Propose(_) if self.held.as_ref().is_some_and(|&(later, _)| later > from) => {}
            Motion::Propose(ballot) => {
                self.held = Some((from, ballot));
                self.outbox.push((from, Motion::Accept));
            }
            Motion::Accept => _ = self.settled.insert(from),
        }
        self.go_on();
    }

    fn has_proposed(&self) -> bool {
        self.held.as_ref().is_some_and(|&(proposer, _)| proposer == self.me)
    }

    fn tell_all(&mut self, motion: &Motion) {
        let others = (0..self.size).rev().filter(|member| *member != self.me && !self.gone.contains(member));
        self.outbox.extend(others.map(|member| (member, motion.clone())));
    }

    fn go_on(&mut self) {
        let leader = (self.leader.unwrap_or(0)..self.me).find(|member| !self.gone.contains(member)).unwrap_or(self.me);
        let is_new = self.leader.replace(leader) != Some(leader);
        if self.is_committed {
            return;
        } else if leader != self.me {
            let report = || Motion::Report { ballot: self.sum.clone(), holds_proposal: self.held.is_some() };
            return self.outbox.extend(is_new.then(report).map(|report| (leader, report)));
        }
        if !self.has_proposed() && (self.held.is_some() || self.settled.len() == self.size as usize) {
            self.sum.gone.extend(&self.gone);
            let ballot = self.held.take().map_or_else(|| self.sum.clone(), |(_, ballot)| ballot);
            self.tell_all(&Motion::Propose(ballot.clone()));
            self.held = Some((self.me, ballot));
            self.settled = self.gone.iter().copied().chain([self.me]).collect();
        }
        if self.has_proposed() && self.settled.len() == self.size as usize {
            self.tell_all(&Motion::Commit);
            self.is_committed = true;
        }
    }
}
