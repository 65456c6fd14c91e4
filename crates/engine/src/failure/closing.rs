//! Closes contexts for good, and says which operations that or a death bars.
//!
//! Once a collective has failed here, members may disagree on which call comes next. So none may send or receive on
//! that context again, or it could be matched with another call's message.

use serde::{Deserialize, Serialize};

use super::{Word, news};
use crate::comm::Route;
use crate::p2p::Key;
use crate::request::{Partner, Role};
use crate::state::State;
use crate::{Error, ErrorKind, PeerId, Phase, Result, roster};

/// Why an operation cannot be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    Revoked,
    /// A death that another process knows of.
    Hearsay,
    #[serde(skip)]
    Death(PeerId),
}

impl Cause {
    /// The same for another process, which numbers peers in its own way.
    pub fn for_others(self) -> Self {
        if self == Self::Revoked { self } else { Self::Hearsay }
    }
}

impl Error {
    /// Whether it is that of a dead peer or a revocation, after which the engine goes on.
    pub fn is_failure(&self) -> bool {
        matches!(self.kind(), ErrorKind::Failed | ErrorKind::FailedPending | ErrorKind::Revoked)
    }
}

impl State {
    #[cold]
    pub fn explain(&self, cause: Cause) -> Error {
        match cause {
            Cause::Revoked => Error::new(ErrorKind::Revoked, "the communicator has been revoked"),
            Cause::Hearsay => Error::new(ErrorKind::Failed, "a member of the communicator has died"),
            Cause::Death(peer) => {
                let job = if peer.0 < self.host.job.size { "" } else { " of a connected job" };
                Error::new(ErrorKind::Failed, format_args!("rank {}{job} has died", self.peers[peer.0 as usize].rank))
            }
        }
    }

    /// Why a context is closed, if it is.
    #[inline(always)]
    pub fn closure(&self, context: u64) -> Option<Cause> {
        #[cold]
        fn look_up(state: &State, context: u64) -> Option<Cause> {
            state.failures.closed.get(&context).copied()
        }
        if self.failures.any { look_up(self, context) } else { None }
    }

    /// What keeps any more from passing between this process and a partner, if anything does.
    #[cold]
    pub fn obstacle(&self, context: u64, partner: Partner) -> Option<Cause> {
        self.closure(context).or_else(|| match partner {
            Partner::None => None,
            Partner::Peer(peer) => self.is_dead(peer).then_some(Cause::Death(peer)),
            Partner::Any | Partner::AnyPatiently => self.unacknowledged_sender(context).map(Cause::Death),
        })
    }

    /// The error to report for a receive that stays pending although a rank has died that might have sent to it.
    #[cold]
    pub fn doubt(&self, index: u32) -> Option<Error> {
        let request = &self.requests[index];
        let is_patient = (request.role, request.partner) == (Role::Posted, Partner::AnyPatiently);
        let death = self.explain(Cause::Death(is_patient.then(|| self.unacknowledged_sender(request.key.context))??));
        let advice = "the receive from any source stays pending, and can be waited for once that is acknowledged";
        Some(Error::new(ErrorKind::FailedPending, format_args!("{death}; {advice}")))
    }

    /// Completes a transfer with an error. Its partner must not refer to it any more.
    #[cold]
    pub fn fail(&mut self, index: u32, cause: Cause) {
        self.requests[index].error = Some(self.explain(cause));
        if self.requests[index].role == Role::Posted {
            self.posted.withdraw(self.requests[index].key, index);
        }
        // Letting go of a send that only the checker holds back completes it.
        let is_sent = self.requests[index].probe.as_ref().is_some_and(|probe| probe.held_send().is_some());
        self.release_send(index, false, None);
        if !is_sent {
            self.complete(index);
        }
    }

    /// Fails the transfers on a context, but for those whose data is already moving, and all that will be started.
    #[cold]
    pub fn close(&mut self, context: u64, cause: Cause) -> Result {
        let known = *self.failures.closed.entry(context).or_insert(cause);
        self.failures.closed.insert(context, if cause == Cause::Revoked { cause } else { known });
        self.failures.any = true;
        self.note_litter(context);
        let pending: Vec<_> = self.requests.pending().map(|(index, _)| index).collect();
        for index in pending {
            let request = &self.requests[index];
            match request.role {
                _ if request.phase != Phase::Pending => {}
                Role::Posted if request.key.context == context => self.fail(index, cause),
                // Until the receiver has let go of the offer, it may read the buffer.
                Role::Send(peer) if request.key.context == context => {
                    self.requests[index].error = Some(self.explain(cause));
                    self.release_send(index, false, None);
                    self.cancel_send(index, peer)?;
                }
                _ => self.own_context_within(index, context).map_or(Ok(()), |own| self.close(own, cause))?,
            }
        }
        Ok(())
    }

    /// Has a later poll throw away the unexpected messages of a closed context.
    pub fn note_litter(&mut self, context: u64) {
        self.failures.litter.push(context);
        news::make_due();
    }

    pub(super) fn clear_litter(&mut self) -> Result<bool> {
        let mut any = false;
        while let Some(context) = self.failures.litter.pop() {
            while let Some(arrival) = self.unexpected.find(Key { context, source: Key::ANY, tag: Key::ANY }, true) {
                self.discard(arrival, self.failures.closed[&context])?;
                any = true;
            }
        }
        Ok(any)
    }

    /// Decides whether something that all members of a communicator do on `context` must be given up. It has `failed`
    /// already, or else it goes on for as long as it need not wait, which `is_blocked` tells.
    #[cold]
    pub fn review_collective(
        &mut self,
        (context, route): (u64, &Route),
        failed: Option<&Error>,
        is_blocked: impl Fn(&mut Self) -> bool,
    ) -> Result<Option<Error>> {
        if let Some(cause) = self.closure(context) {
            return Ok(Some(self.explain(cause)));
        }
        let cause = match failed.filter(|error| error.is_failure()) {
            Some(error) if error.kind() == ErrorKind::Revoked => Some(Cause::Revoked),
            Some(_) => Some(self.casualties(route).first().map_or(Cause::Hearsay, |&(_, peer)| Cause::Death(peer))),
            None => self.lapsed_member(route).filter(|_| is_blocked(self)).map(Cause::Death).filter(|_| {
                self.catch_up();
                is_blocked(self)
            }),
        };
        cause.map(|cause| self.close(context, cause).map(|()| self.explain(cause))).transpose()
    }

    /// Revokes a communicator here, and tells all other members.
    pub(super) fn revoke(&mut self, route: &Route) -> Result {
        if self.closure(route.context) == Some(Cause::Revoked) {
            return Ok(());
        }
        self.announce_revocation(route)?;
        self.close_revoked(route.context)
    }

    fn announce_revocation(&mut self, route: &Route) -> Result {
        let me = self.host.job.rank;
        let mut others = route.members().filter(|peer| peer.0 != me);
        others.try_for_each(|peer| self.send_word(peer, &Word::Revoke(route.context)))
    }

    fn close_revoked(&mut self, context: u64) -> Result {
        [context, context + 1].into_iter().try_for_each(|context| self.close(context, Cause::Revoked))
    }

    pub(super) fn on_revoke(&mut self, from: PeerId, context: u64) -> Result {
        if self.closure(context) == Some(Cause::Revoked) {
            return Ok(());
        }
        if self.host.survives {
            self.failures.relays.entry(from).or_default().push((context, roster::find(context)));
        }
        self.close_revoked(context)
    }

    /// Repeats the revocations that came from a peer that has died.
    pub(super) fn relay_revocations(&mut self, peer: PeerId) -> Result {
        let relays = self.failures.relays.remove(&peer).into_iter().flatten();
        let mut routes = relays.filter_map(|(context, route)| route.or_else(|| roster::find(context)));
        routes.try_for_each(|route| self.announce_revocation(&route))
    }
}
