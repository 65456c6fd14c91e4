//! Acts on the news that a peer is gone.

use std::time::Instant;

use striate_shm::Name;

use super::news::{self, Notice};
use super::{Cause, Fate, GRACE};
use crate::request::{Partner, Role};
use crate::rma::service;
use crate::state::State;
use crate::{PeerId, Phase, Result, jobs, network, roster};

/// So many notices about unknown jobs are kept. A job is attached within one call of its being described.
const MOST_UNPLACED: usize = 4096;
/// So many polls take in what has been sent before something is given up for want of it.
const CATCH_UP: usize = 256;
/// No ring, and no window on the network, holds more orders.
const MOST_ORDERS: usize = 1 << 15;

impl State {
    /// Does what news, the time and closed contexts ask for, and says whether there was anything.
    #[cold]
    pub fn attend_failures(&mut self) -> Result<bool> {
        let notices = news::take();
        let mut moved = !notices.is_empty();
        notices.into_iter().try_for_each(|notice| self.on_notice(notice))?;
        moved |= self.end_graces(Instant::now())? | self.clear_litter()?;
        if !self.failures.graces.is_empty() {
            news::make_due();
        }
        Ok(moved)
    }

    fn on_notice(&mut self, notice: Notice) -> Result {
        let names = notice.ranks.clone().map(|rank| Name { job: notice.job, rank });
        let peers: Vec<_> = names.clone().map_while(jobs::peer).collect();
        if peers.is_empty() {
            network::get().filter(|_| notice.have_died).inspect(|net| names.for_each(|name| net.forget(name)));
            self.failures.unplaced.truncate(MOST_UNPLACED - 1);
            self.failures.unplaced.push_front(notice);
            return Ok(());
        }
        peers.into_iter().try_for_each(|peer| match notice.have_died {
            true => self.bury(peer, notice.heard),
            false => self.see_off(peer),
        })
    }

    /// Has the notices about a job that has just been attached looked at again.
    pub fn recall_notices(&mut self, job: u64) {
        let about_it = self.failures.unplaced.iter().rev().filter(|notice| notice.job == job);
        about_it.for_each(|notice| news::post(job, notice.ranks.clone(), notice.have_died));
    }

    fn see_off(&mut self, peer: PeerId) -> Result {
        if peer.0 < self.host.job.size || self.peers[peer.0 as usize].fate != Fate::Alive {
            return Ok(());
        }
        self.take_last_words(peer)?;
        self.peers[peer.0 as usize].fate = Fate::Left;
        self.strike_off(peer)
    }

    /// Fails all that depends on a peer, after taking in what it sent.
    pub(super) fn bury(&mut self, peer: PeerId, heard: Instant) -> Result {
        if self.peers[peer.0 as usize].fate != Fate::Alive || peer.0 == self.host.job.rank {
            return Ok(());
        }
        self.take_last_words(peer)?;
        self.mark_dead(peer, heard)
    }

    /// Like [`bury`](Self::bury), but what the peer has sent and is yet to be read is lost.
    pub(super) fn mark_dead(&mut self, peer: PeerId, heard: Instant) -> Result {
        let (failures, place) = (&mut self.failures, &mut self.peers[peer.0 as usize]);
        if place.fate != Fate::Alive {
            return Ok(());
        }
        failures.any = true;
        place.fate = Fate::Dead(failures.deaths.len() as u32);
        failures.deaths.push(peer);
        failures.graces.push_back(heard + GRACE);
        failures.arriving.remove(&peer);
        news::make_due();
        network::get().inspect(|net| net.forget(Name { job: place.job.id(), rank: place.rank }));
        self.disconnect(peer);

        let pending: Vec<_> = self.requests.pending().map(|(index, _)| index).collect();
        for index in pending {
            match self.requests[index].partner {
                _ if self.requests[index].phase != Phase::Pending => {}
                Partner::Peer(other) if other == peer => self.fail(index, Cause::Death(peer)),
                Partner::Any => self.fail_if_in_doubt(index),
                _ => {}
            }
        }
        self.relay_revocations(peer)?;
        self.strike_off(peer)
    }

    fn take_last_words(&mut self, peer: PeerId) -> Result {
        while self.receive_cell_from(peer)? {}
        if let Some(net) = network::get().filter(|_| self.peers[peer.0 as usize].far) {
            for _ in 0..CATCH_UP {
                if !self.receive_frame(net)? {
                    break;
                }
            }
        }
        // No put of the peer's may land after the program has learnt of its death.
        (0..MOST_ORDERS).all(|_| service::serve_surely());
        Ok(())
    }

    /// Takes in what has been sent, as a wait would have by now. No packet may be in hand.
    #[cold]
    pub fn catch_up(&mut self) {
        self.inbox.review_all();
        (0..CATCH_UP).all(|_| self.poll_rings());
        self.wake_threads();
    }

    /// Fails a receive from any source, if a dead rank might have been the one to send.
    pub(crate) fn fail_if_in_doubt(&mut self, index: u32) {
        let request = &self.requests[index];
        if (request.phase, request.role, request.partner) == (Phase::Pending, Role::Posted, Partner::Any)
            && let Some(peer) = self.unacknowledged_sender(request.key.context)
        {
            self.fail(index, Cause::Death(peer));
        }
    }

    /// Ends the graces that are over, and says whether there were any.
    pub(super) fn end_graces(&mut self, now: Instant) -> Result<bool> {
        let over = self.failures.graces.iter().take_while(|&&end| end <= now).count();
        if over == 0 {
            return Ok(false);
        }
        self.failures.graces.drain(..over);
        for route in roster::internal() {
            self.lapsed_member(&route).map_or(Ok(()), |peer| self.close(route.context, Cause::Death(peer)))?;
        }
        // Each schedule that waits looks for itself whether it still may.
        self.runnable.extend(self.requests.pending().filter(|(_, request)| request.job.is_some()).map(|(at, _)| at));
        Ok(true)
    }
}
