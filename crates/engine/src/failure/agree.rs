//! Agreement and shrinking, which work on any communicator: revoked, or with members that die meanwhile.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::consensus::{Ballot, Consensus, Motion, Stray};
use super::{Cause, Fate, Word};
use crate::comm::Route;
use crate::request::Heir;
use crate::state::{self, State};
use crate::{Comm, Error, Group, PeerId, RequestId, Result, fresh_context, jobs, roster};

/// A communicator's context, and the number of an agreement on it.
pub(super) type Meeting = (u64, u64);
/// Where an agreement leaves its decision.
pub(super) type Urn = Arc<OnceLock<Ballot>>;

struct Open {
    consensus: Consensus,
    members: Group,
    request: u32,
    urn: Urn,
}

#[derive(Default)]
pub(super) struct Ballots {
    open: FxHashMap<Meeting, Open>,
    /// The reports for agreements that this process has yet to join.
    early: FxHashMap<Meeting, Vec<(PeerId, Motion)>>,
}

impl State {
    /// Joins an agreement of `members` with a ballot, to which it adds those that are gone.
    pub(super) fn join_agreement(
        &mut self,
        (meeting, members): (Meeting, Group),
        mut ballot: Ballot,
        label: u32,
    ) -> Result<(u32, Urn)> {
        let gone = (0..).zip(members.peers()).filter(|(_, peer)| self.peers[peer.0 as usize].fate != Fate::Alive);
        ballot.gone.extend(gone.map(|(member, _)| member));
        let me = members.rank_of(PeerId(self.host.job.rank)).expect("only members join an agreement");
        let (mut consensus, urn) = (Consensus::new(me, members.size(), ballot), Urn::default());
        for (peer, motion) in self.failures.ballots.early.remove(&meeting).into_iter().flatten() {
            members.rank_of(peer).into_iter().for_each(|from| consensus.on_motion(from, motion.clone()));
        }
        let request = self.requests.add(label, Heir::Caller)?;
        self.failures.ballots.open.insert(meeting, Open { consensus, members, request, urn: urn.clone() });
        self.carry_on(meeting).map(|()| (request, urn))
    }

    pub(super) fn on_motion(&mut self, peer: PeerId, meeting: Meeting, motion: Motion) -> Result {
        let Ballots { open, early } = &mut self.failures.ballots;
        match (open.get_mut(&meeting), motion.as_stray()) {
            (Some(open), _) => {
                open.members.rank_of(peer).into_iter().for_each(|from| open.consensus.on_motion(from, motion.clone()));
                return self.carry_on(meeting);
            }
            (None, Stray::Keep) => early.entry(meeting).or_default().push((peer, motion)),
            (None, Stray::Answer(answer)) => return self.send_word(peer, &Word::Motion(meeting, answer)),
            (None, Stray::Ignore) => {}
        }
        Ok(())
    }

    /// Lets the open agreements go on without a peer.
    pub(super) fn strike_off(&mut self, peer: PeerId) -> Result {
        let concerns = |(&meeting, open): (&Meeting, &mut Open)| {
            open.members.rank_of(peer).map(|member| open.consensus.on_gone(member)).map(|()| meeting)
        };
        let meetings: Vec<_> = self.failures.ballots.open.iter_mut().filter_map(concerns).collect();
        meetings.into_iter().try_for_each(|meeting| self.carry_on(meeting))
    }

    fn carry_on(&mut self, meeting: Meeting) -> Result {
        let Some(mut open) = self.failures.ballots.open.remove(&meeting) else { return Ok(()) };
        for (member, motion) in std::mem::take(&mut open.consensus.outbox) {
            self.send_word(open.members.peer(member), &Word::Motion(meeting, motion))?;
        }
        match open.consensus.decision() {
            Some(ballot) => {
                open.urn.get_or_init(|| ballot.clone());
                self.complete(open.request);
            }
            None => _ = self.failures.ballots.open.insert(meeting, open),
        }
        Ok(())
    }
}

/// An agreement that this process has joined.
#[must_use]
pub struct Agreeing {
    request: RequestId,
    urn: Urn,
    route: Route,
    /// Both groups, in an order that they share.
    members: Group,
    /// Which of the flags this process is to hear.
    hears: usize,
}

/// What an agreement has come to. But for the flag of an intercommunicator, it is the same on all members.
pub struct Verdict {
    /// The bits that all the living have set, and perhaps some of the dead. In an intercommunicator, the other group's.
    pub flag: u32,
    /// Tells of a dead member, unless all have acknowledged each one.
    pub unacknowledged: Option<Error>,
    /// The members that are counted as dead.
    pub dead: Group,
    context: u64,
    route: Route,
}

impl Comm {
    /// Joins the members' next agreement. It never waits.
    pub fn start_agreement(&self, flag: u32) -> Result<Agreeing> {
        let (local, route) = (self.group(), self.route.clone());
        let (members, says, hears) = match self.remote_group() {
            None => (local.clone(), 0, 0),
            Some(remote) if jobs::name(local.peer(0)) < jobs::name(remote.peer(0)) => (local.union(remote), 0, 1),
            Some(remote) => (remote.union(local), 1, 0),
        };
        let meeting = (self.context(), self.coll.agreements.fetch_add(1, Ordering::Relaxed));
        let (context, mut state) = (fresh_context(), state::lock());
        let known = state.casualties(&route).into_iter().take(roster::acknowledged(self.context()) as usize);
        let acknowledged = known.filter_map(|(_, peer)| members.rank_of(peer)).collect();
        let flags = [0, 1].map(|group| if group == says { flag } else { u32::MAX });
        let ballot = Ballot { flags, context, gone: BTreeSet::new(), acknowledged };
        let (request, urn) = state.join_agreement((meeting, members.clone()), ballot, self.label())?;
        Ok(Agreeing { request: state.requests.id(request), urn, route, members, hears })
    }
}

impl Agreeing {
    /// Waits for the verdict.
    pub fn wait(self) -> Result<Verdict> {
        self.request.finish()?;
        self.conclude()
    }

    /// What [`wait`](Self::wait) is to a thread, for a [task](RequestId::task).
    pub async fn completed(self) -> Result<Verdict> {
        self.request.completed().await?;
        self.conclude()
    }

    fn conclude(self) -> Result<Verdict> {
        let Ballot { flags, context, gone, acknowledged } = self.urn.get().expect("the agreement has been decided");
        let (dead, mut state) = (self.members.include(gone.iter().copied()), state::lock());
        // The program may now ask who has died, and the launcher's word may still be on its way.
        dead.peers().try_for_each(|peer| state.bury(peer, Instant::now()))?;
        state.wake_threads();
        let unacknowledged = gone.difference(acknowledged).next();
        let unacknowledged = unacknowledged.map(|&member| state.explain(Cause::Death(self.members.peer(member))));
        Ok(Verdict { flag: flags[self.hears], unacknowledged, dead, context: *context, route: self.route })
    }
}

impl Verdict {
    /// A new communicator of the members that are not counted as dead, in their old order. Make it once. An
    /// intercommunicator whose other group has died leaves none.
    pub fn survivors(self) -> Option<Comm> {
        let remote = self.route.remote.map(|remote| remote.difference(&self.dead));
        let has_partners = remote.as_ref().is_none_or(|remote| remote.size() > 0);
        has_partners.then(|| Comm::new(self.context, self.route.group.difference(&self.dead), remote))
    }
}
