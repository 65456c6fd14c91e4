//! Dead peers and revoked communicators: what they do to operations, and how the survivors go on.
//!
//! A death is known only from the launcher, so it is never a suspicion. A transfer fails when its partner has died, or
//! when its context has been closed: by a revocation, or for collectives by the first that fails. Until the first such
//! event all this costs an operation one look at a flag.

mod agree;
mod burial;
mod closing;
mod consensus;
pub(crate) mod news;
#[cfg(test)]
mod simulation;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::agree::{Agreeing, Verdict};
use self::agree::{Ballots, Meeting};
pub(crate) use self::closing::Cause;
use self::consensus::Motion;
use crate::comm::Route;
use crate::p2p::Packet;
use crate::state::{self, State};
use crate::{Comm, Group, PeerId, Result, roster, wait};

/// After a death, collectives of the living get so long to end by themselves. The dead member may have done its part.
pub(crate) const GRACE: Duration = Duration::from_millis(40);

/// What is known of a peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Fate {
    #[default]
    Alive,
    /// Its job has finalised.
    Left,
    /// With its place in the order in which this process has learnt of deaths.
    Dead(u32),
}

#[derive(Default)]
pub(crate) struct Failures {
    /// There has been a death, or a context has been closed.
    pub any: bool,
    deaths: Vec<PeerId>,
    /// When the grace ends for each of the last deaths.
    graces: VecDeque<Instant>,
    closed: FxHashMap<u64, Cause>,
    /// Closed contexts that may have unexpected messages.
    litter: Vec<u64>,
    /// The revocations to send again should their sender die, since it may not have reached all members.
    relays: FxHashMap<PeerId, Vec<(u64, Option<Route>)>>,
    ballots: Ballots,
    /// Notices about jobs that are not attached, or not yet.
    unplaced: VecDeque<news::Notice>,
    /// The pieces so far of each peer's next word.
    arriving: FxHashMap<PeerId, Vec<u8>>,
}

/// What survivors say to each other.
#[derive(Serialize, Deserialize)]
enum Word {
    Revoke(u64),
    Motion(Meeting, Motion),
}

impl State {
    fn send_word(&mut self, peer: PeerId, word: &Word) -> Result {
        self.send_in_pieces(peer, &postcard::to_stdvec(word).unwrap_or_default(), |last| Packet::Word { last })
    }

    /// Acts on the packet `Word`.
    pub fn on_word(&mut self, peer: PeerId, last: bool, piece: &[u8]) -> Result {
        self.failures.arriving.entry(peer).or_default().extend_from_slice(piece);
        let Some(whole) = last.then(|| self.failures.arriving.remove(&peer)).flatten() else { return Ok(()) };
        match postcard::from_bytes(&whole).map_err(|_| self.garbled(peer))? {
            Word::Revoke(context) => self.on_revoke(peer, context),
            Word::Motion(meeting, motion) => self.on_motion(peer, meeting, motion),
        }
    }

    #[inline]
    pub fn is_dead(&self, peer: PeerId) -> bool {
        matches!(self.peers[peer.0 as usize].fate, Fate::Dead(_))
    }

    /// The dead members of a communicator, each with its place in the order of all deaths, and in that order.
    fn casualties(&self, route: &Route) -> Vec<(u32, PeerId)> {
        let (deaths, members) = (&self.failures.deaths, route.members());
        if deaths.len() <= route.size() as usize {
            return (0..).zip(deaths.iter().copied()).filter(|&(_, peer)| route.contains(peer)).collect();
        }
        let place = |peer: PeerId| if let Fate::Dead(at) = self.peers[peer.0 as usize].fate { Some(at) } else { None };
        let mut found: Vec<_> = members.filter_map(|peer| Some((place(peer)?, peer))).collect();
        found.sort_unstable();
        found
    }

    /// A dead member whose grace is over. Nothing that needs all members may wait any longer.
    pub fn lapsed_member(&self, route: &Route) -> Option<PeerId> {
        let lapsed = self.failures.deaths.len() - self.failures.graces.len();
        let first = self.failures.any.then(|| self.casualties(route).into_iter().next()).flatten();
        first.filter(|&(at, _)| (at as usize) < lapsed).map(|(_, peer)| peer)
    }

    /// A dead rank that could have sent to a communicator, and that the program has not acknowledged.
    fn unacknowledged_sender(&self, context: u64) -> Option<PeerId> {
        let (route, acknowledged) = (roster::find(context)?, roster::acknowledged(context));
        let dead = self.casualties(&route).into_iter().skip(acknowledged as usize);
        dead.map(|(_, peer)| peer).find(|&peer| route.partners().contains(peer))
    }
}

/// Takes in the latest news, and then looks at the state.
fn up_to_date<T>(look: impl FnOnce(&mut State) -> T) -> Result<T> {
    wait::test(|_| None::<()>)?;
    Ok(look(&mut state::lock()))
}

impl Comm {
    /// The members that are known to have died. A later answer begins with the ranks of an earlier one.
    pub fn failed(&self) -> Result<Group> {
        up_to_date(|state| state.casualties(&self.route).into_iter().map(|(_, peer)| peer).collect())
    }

    /// Acknowledges up to `most` of the first [failed](Self::failed) members, and gives how many are acknowledged in all.
    /// Those no longer fail a receive from any source, or an agreement.
    pub fn acknowledge(&self, most: u32) -> Result<u32> {
        let count = roster::acknowledge(self.context(), self.failed()?.size().min(most));
        state::lock().wake_threads();
        Ok(count)
    }

    /// Fails all messages and collectives on the communicator, pending or to come, on all its members. It does not wait.
    pub fn revoke(&self) -> Result {
        up_to_date(|state| state.revoke(&self.route).inspect(|()| state.wake_threads()))?
    }

    /// Whether a revocation has reached this process.
    pub fn is_revoked(&self) -> Result<bool> {
        up_to_date(|state| state.failures.closed.get(&self.context()) == Some(&Cause::Revoked))
    }

    /// Fails if the communicator has been revoked.
    pub fn check_open(&self) -> Result {
        let state = state::lock();
        state.closure(self.context()).map_or(Ok(()), |cause| Err(state.explain(cause)))
    }

    /// Marks a communicator that only the library uses. The checker keeps off its messages, and they all fail with the
    /// first member that dies, since no program is there to revoke it.
    pub fn set_internal(&self) {
        self.coll.is_internal.store(true, std::sync::atomic::Ordering::Relaxed);
        roster::set_internal(self.context());
        let mut state = state::lock();
        if let Some(peer) = state.lapsed_member(&self.route) {
            state.fault = state.close(self.context(), Cause::Death(peer)).err().or(state.fault.take());
        }
    }
}
