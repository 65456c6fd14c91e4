//! The jobs whose processes this one can reach: its own, and those that it has been connected with.
//!
//! Each job's ranks are consecutive peers. Before any message passes between two jobs, both sides have attached the
//! other's segment. A job is let go some time after its last process has ended, and its peers are never used again.

use std::ops::Range;
use std::sync::Mutex;

use striate_shm::{Cores, Doorman, Mailbox, Name, Segment};

use crate::host::{Crowding, host};
use crate::mutex::hold;
use crate::rma::service;
use crate::state::{self, Peer, State};
use crate::{Error, ErrorKind, Group, PeerId, Result};

#[derive(Clone, Copy)]
struct Job {
    segment: &'static Segment,
    first: u32,
}

impl Job {
    fn peers(self) -> Range<u32> {
        self.first..self.first + self.segment.ranks()
    }
}

/// The other jobs. It changes only under the engine's lock, and the helper thread reads it without that.
static OTHERS: Mutex<Vec<Job>> = Mutex::new(Vec::new());

fn others() -> Vec<Job> {
    hold(&OTHERS).clone()
}

fn find(id: u64) -> Option<Job> {
    let own = Job { segment: &host().segment, first: 0 };
    if own.segment.id() == id { Some(own) } else { others().into_iter().find(|job| job.segment.id() == id) }
}

/// The peer behind a ring's writer, and its mailbox.
pub(crate) fn directory(writer: Name) -> (u32, &'static Mailbox) {
    let job = find(writer.job).expect("a job is attached before it writes");
    (job.first + writer.rank, job.segment.mailbox(writer.rank))
}

/// The segment of a peer's job, and its rank there.
pub(crate) fn home(peer: PeerId) -> (&'static Segment, u32) {
    let Peer { job, rank, .. } = state::lock().peers[peer.0 as usize];
    (job, rank)
}

/// A peer, in terms that hold in every job.
pub(crate) fn name(peer: PeerId) -> Name {
    let (segment, rank) = home(peer);
    Name { job: segment.id(), rank }
}

/// Whether a group has members outside this process's job.
pub(crate) fn leaves_own(group: &Group) -> bool {
    state::lock().peers.len() > host().job.size as usize && group.peers().any(|peer| peer.0 >= host().job.size)
}

/// Whether any other job is attached.
pub(crate) fn has_others() -> bool {
    !others().is_empty()
}

/// How many processes take turns on each core, rounded up. It is the same for all members of the groups.
pub(crate) fn ranks_per_core<'a>(groups: impl Iterator<Item = &'a Group> + Clone) -> u32 {
    let mut jobs = vec![&host().segment];
    if groups.clone().any(leaves_own) {
        jobs = groups.flat_map(Group::peers).map(|peer| home(peer).0).collect();
        jobs.sort_by_key(|segment| segment.id());
        jobs.dedup_by_key(|segment| segment.id());
    }
    let (ranks, cores) = demand(&jobs);
    ranks.div_ceil(cores.allowed.min(cores.quota).max(1))
}

fn demand(jobs: &[&Segment]) -> (u32, Cores) {
    (jobs.iter().map(|segment| segment.ranks()).sum(), Cores::of(jobs.iter().copied()))
}

/// Works out again whether the running processes of all attached jobs outnumber their cores.
pub(crate) fn review_crowding() {
    let running = others().into_iter().map(|job| job.segment).filter(|segment| !segment.is_abandoned());
    let (ranks, cores) = demand(&running.chain([&host().segment]).collect::<Vec<_>>());
    host().set_crowding(Crowding::of(ranks, cores));
}

/// Describes a group for a process of any job: a doorman, and then the job, first rank and length of each run.
///
/// Unless `to_stranger`, the reader has attached this process's own job.
pub(crate) fn describe(group: &Group, to_stranger: bool) -> Result<Vec<u64>> {
    static DOORMAN: Mutex<Option<Doorman>> = Mutex::new(None);
    let mut doorman = hold(&DOORMAN);
    if doorman.is_none() && (to_stranger || has_others()) {
        *doorman = Some(Doorman::hire(|id| Some(find(id)?.segment))?);
    }
    let mut runs: Vec<[u64; 3]> = Vec::new();
    for Name { job, rank } in group.peers().map(name) {
        match runs.last_mut() {
            Some([last, first, len]) if *last == job && *first + *len == rank.into() => *len += 1,
            _ => runs.push([job, rank.into(), 1]),
        }
    }
    Ok([&[doorman.as_ref().map_or(0, Doorman::number)], runs.as_flattened()].concat())
}

/// The group that another process has [described](describe). Jobs that are new here are attached.
pub(crate) fn recognise(words: &[u64]) -> Result<Group> {
    let garbled = || Error::new(ErrorKind::Argument, "another process described a group that cannot exist");
    let (&doorman, runs) = words.split_first().ok_or_else(garbled)?;
    let mut peers = Vec::new();
    for &[id, first, len] in runs.as_chunks().0 {
        let job = match find(id) {
            Some(job) => job,
            None => attach(Doorman::ask(doorman, id)?)?,
        };
        let end = first.checked_add(len).filter(|&end| end <= job.segment.ranks().into()).ok_or_else(garbled)?;
        peers.extend((first..end).map(|rank| PeerId(job.first + rank as u32)));
    }
    Ok(Group::from_peers(peers))
}

fn attach(segment: Segment) -> Result<Job> {
    let mut state = state::lock();
    // Another thread may have been quicker.
    if let Some(job) = find(segment.id()) {
        return Ok(job);
    }
    let job = Job { segment: Box::leak(Box::new(segment)), first: state.peers.len() as u32 };
    state.peers.extend((0..job.segment.ranks()).map(|rank| Peer::new(job.segment, rank)));
    hold(&OTHERS).push(job);
    review_crowding();
    Ok(job)
}

/// Lets go of the jobs that have ended, and whose messages have all been taken from the rings.
pub(crate) fn sweep() -> Result {
    for job in others().into_iter().filter(|job| job.segment.is_abandoned()) {
        if service::retire(job.peers())? {
            state::lock().retire(job)?;
        }
    }
    review_crowding();
    Ok(())
}

impl State {
    fn retire(&mut self, job: Job) -> Result {
        if !self.inbox.retire(job.peers())? {
            return Ok(());
        }
        self.backlog.retain(|peer| !job.peers().contains(&peer.0));
        for (peer, rank) in job.peers().zip(0..) {
            let unreachable = Peer { remote: Some(None), ..Peer::new(job.segment, rank) };
            if let Some(ring) = std::mem::replace(&mut self.peers[peer as usize], unreachable).outbound {
                self.past_traffic = (self.past_traffic.0 + ring.traffic().0, self.past_traffic.1 + ring.traffic().1);
            }
        }
        hold(&OTHERS).retain(|other| other.first != job.first);
        job.segment.retire();
        Ok(())
    }

    /// Whether a process that is still running has yet to get something that this one sent.
    pub fn owes_messages(&self) -> bool {
        let is_running = |peer: PeerId| peer.0 < self.host.job.size || !self.peers[peer.0 as usize].job.is_abandoned();
        // Within the job, the barrier before this has shown that every offer was taken or never will be.
        let offered = self.requests.abandoned_sends().filter(|peer| peer.0 >= self.host.job.size);
        self.backlog.iter().copied().chain(offered).any(is_running)
    }
}
