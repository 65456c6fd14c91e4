//! The jobs whose processes this one can reach: its own, and those that it has been connected with.
//!
//! Each job's ranks are consecutive peers. Before any message passes between two jobs, both sides have attached the
//! other's segment, or a stand-in for it if they meet through the network. A job is let go some time after its last process has ended, and its peers are never used again.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use striate_shm::{Cores, Doorman, Mailbox, Name, Note, Segment};

use crate::comm::digest;
use crate::failure::{Fate, news};
use crate::host::{Crowding, host};
use crate::mutex::hold;
use crate::network::{self, Whereabouts};
use crate::rma::service;
use crate::state::{self, Peer, State};
use crate::{Error, ErrorKind, Group, PeerId, Result};

#[derive(Clone, Copy)]
struct Job {
    segment: &'static Segment,
    first: u32,
    ranks_per_core: u32,
    /// It has ended, and notices of how have been posted.
    is_mourned: bool,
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
    let own = Job { segment: &host().segment, first: 0, ranks_per_core: host().ranks_per_core, is_mourned: false };
    if own.segment.id() == id { Some(own) } else { hold(&OTHERS).iter().find(|job| job.segment.id() == id).copied() }
}

/// The peer with a name, if its job is attached.
pub(crate) fn peer(name: Name) -> Option<PeerId> {
    find(name.job).filter(|job| name.rank < job.segment.ranks()).map(|job| PeerId(job.first + name.rank))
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

/// Whether any other job is attached that may not have ended.
pub(crate) fn has_running_others() -> bool {
    others().iter().any(|job| !job.segment.is_abandoned())
}

/// Whether this process reaches any member of a group through the network.
pub(crate) fn has_far(group: &Group) -> bool {
    network::get().is_some() && {
        let state = state::lock();
        group.peers().any(|peer| state.peers[peer.0 as usize].far)
    }
}

/// A number that this process shares with those of its own job on its host.
pub(crate) fn own_segment() -> u64 {
    digest((host().segment.id(), host().host_of(host().job.rank)))
}

/// How many processes take turns on each core, rounded up. It is the same for all members of the groups, so it cannot
/// depend on how this process reaches them.
pub(crate) fn ranks_per_core<'a>(groups: impl Iterator<Item = &'a Group> + Clone) -> u32 {
    if !groups.clone().any(leaves_own) {
        return host().ranks_per_core;
    }
    let state = state::lock();
    groups.flat_map(Group::peers).map(|peer| state.peers[peer.0 as usize].ranks_per_core).max().unwrap_or(1)
}

/// Works out again whether the running processes of all attached jobs outnumber their cores.
pub(crate) fn review_crowding() {
    let others = others().into_iter().map(|job| job.segment);
    let mut running: Vec<_> = others.filter(|segment| segment.present() > 0 && !segment.is_abandoned()).collect();
    running.push(&host().segment);
    let ranks = running.iter().map(|segment| segment.present()).sum();
    host().set_crowding(Crowding::of(ranks, Cores::of(running.into_iter())));
}

/// Consecutive ranks of a job: its number, size and ranks for each core, and the first rank and the length.
type Run = [u64; 5];

/// Describes a group for a process of any job: a doorman, and then its runs.
///
/// Unless `to_stranger`, the reader has attached this process's own job.
pub(crate) fn describe(group: &Group, to_stranger: bool) -> Result<Vec<u64>> {
    static DOORMAN: Mutex<Option<Doorman>> = Mutex::new(None);
    let mut doorman = hold(&DOORMAN);
    if doorman.is_none() && network::get().is_none() && (to_stranger || has_others()) {
        *doorman = Some(Doorman::hire(|id| Some(find(id)?.segment))?);
    }
    let mut runs: Vec<Run> = Vec::new();
    for Name { job, rank } in group.peers().map(name) {
        match runs.last_mut() {
            Some([last, _, _, first, len]) if *last == job && *first + *len == rank.into() => *len += 1,
            _ => {
                let per_core = find(job).map_or(1, |job| job.ranks_per_core);
                runs.push([
                    job,
                    find(job).map_or(0, |job| job.segment.ranks()).into(),
                    per_core.into(),
                    rank.into(),
                    1,
                ]);
            }
        }
    }
    Ok([&[doorman.as_ref().map_or(0, Doorman::number)], runs.as_flattened()].concat())
}

/// Whether all that some [descriptions](describe) name is of this process's own job.
pub(crate) fn are_own(descriptions: [&[u64]; 2]) -> bool {
    let mut runs = descriptions.into_iter().flat_map(|words| words.get(1..).unwrap_or_default().as_chunks().0);
    runs.all(|run: &Run| run[0] == host().segment.id())
}

/// The group that another process has [described](describe). Jobs that are new here are attached: through the network
/// if there are `notes` on where its members are.
pub(crate) fn recognise(words: &[u64], notes: Option<&[Note]>) -> Result<Group> {
    /// No job is larger.
    const MOST_RANKS: u64 = 1 << 24;
    let garbled = || Error::new(ErrorKind::Argument, "another process described a group that cannot exist");
    let (&doorman, runs) = words.split_first().ok_or_else(garbled)?;
    let mut peers = Vec::new();
    for &[id, ranks, per_core, first, len] in runs.as_chunks().0 {
        let job = match find(id) {
            Some(job) => job,
            None if !(1..=MOST_RANKS).contains(&ranks) => return Err(garbled()),
            None if notes.is_some() => attach(Segment::stand_in(id, ranks as u32)?, per_core as u32),
            None => attach(Doorman::ask(doorman, id)?, per_core as u32),
        };
        let end = first.checked_add(len).filter(|&end| end <= job.segment.ranks().into()).ok_or_else(garbled)?;
        peers.extend((first..end).map(|rank| PeerId(job.first + rank as u32)));
    }
    for note in notes.unwrap_or_default() {
        let unreachable = || Error::new(ErrorKind::Network, "a process of the other group cannot use the network");
        let owner = Whereabouts::read(note).ok_or_else(unreachable)?.address.owner();
        let (segment, rank) = home(peer(owner).ok_or_else(garbled)?);
        segment.set_note(rank, note);
    }
    Ok(Group::from_peers(peers))
}

fn attach(segment: Segment, ranks_per_core: u32) -> Job {
    let mut state = state::lock();
    // Another thread may have been quicker.
    if let Some(job) = find(segment.id()) {
        return job;
    }
    let (far, first) = (segment.present() == 0, state.peers.len() as u32);
    let job = Job { segment: Box::leak(Box::new(segment)), first, ranks_per_core, is_mourned: false };
    state.peers.extend((0..job.segment.ranks()).map(|rank| Peer::new(job.segment, rank, far, ranks_per_core)));
    hold(&OTHERS).push(job);
    state.recall_notices(job.segment.id());
    review_crowding();
    job
}

/// Posts notices for the jobs on this host that have ended. Those that were met at a port have launchers of their own.
pub(crate) fn mourn_abandoned() {
    for job in hold(&OTHERS).iter_mut().filter(|job| !job.is_mourned && job.segment.is_abandoned()) {
        job.is_mourned = true;
        for rank in 0..job.segment.ranks() {
            let has_finished = job.segment.mailbox(rank).has_finished.load(Ordering::Relaxed);
            news::post(job.segment.id(), rank..rank + 1, !has_finished);
        }
    }
}

/// Lets go of the jobs that have ended, and whose messages have all been taken from the rings.
pub(crate) fn sweep() -> Result {
    if host().survives {
        mourn_abandoned();
    }
    for job in others().into_iter().filter(|job| job.is_mourned || !host().survives && job.segment.is_abandoned()) {
        if service::retire(job.peers())? {
            state::lock().retire(job)?;
        }
    }
    review_crowding();
    Ok(())
}

impl State {
    fn retire(&mut self, job: Job) -> Result {
        self.attend_failures()?;
        if !self.inbox.retire(job.peers())? {
            return Ok(());
        }
        for peer in job.peers() {
            self.disconnect(PeerId(peer));
            self.peers[peer as usize].far = false;
        }
        hold(&OTHERS).retain(|other| other.first != job.first);
        job.segment.retire();
        Ok(())
    }

    /// Whether a process that is still running has yet to get something that this one sent.
    pub fn owes_messages(&self) -> bool {
        let has_ended = |peer: &Peer| peer.fate != Fate::Alive || peer.job.is_abandoned();
        let is_running = |peer: PeerId| peer.0 < self.host.job.size || !has_ended(&self.peers[peer.0 as usize]);
        // Within the job, the barrier before this has shown that every offer was taken or never will be.
        let offered = self.requests.abandoned_sends().filter(|peer| peer.0 >= self.host.job.size);
        self.backlog.iter().copied().chain(offered).any(is_running)
    }
}
