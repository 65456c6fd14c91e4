//! Everything in the engine that changes, and the one lock around it.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering;

use striate_shm::{Channel, Guard, Guarded, Inbox, Name, Remote, Segment};

use crate::coll::run::Job;
use crate::failure::{Failures, Fate, news};
use crate::host::Host;
use crate::p2p::{Arrival, Outbound, Packet, Parcels, Posted, Races, Sink, Stamps, Unexpected, Wires};
use crate::request::Table;
use crate::rma::link::Link;
use crate::settings::MAY_READ_PEERS;
use crate::slab::Slab;
use crate::watch::check::Checker;
use crate::{Error, PeerId, Result, jobs, network};

/// A rank of some job, and this process's connections to it, which are made on first use.
pub(crate) struct Peer {
    pub job: &'static Segment,
    pub rank: u32,
    /// It is reached through the network.
    pub far: bool,
    pub fate: Fate,
    /// How many ranks of its job take turns on a core.
    pub ranks_per_core: u32,
    pub outbound: Option<Box<Outbound>>,
    pub link: Option<Box<Link>>,
    /// Its memory, or that it is out of reach, once that has been tried.
    pub remote: Option<Option<Remote>>,
}

impl Peer {
    pub fn new(job: &'static Segment, rank: u32, far: bool, ranks_per_core: u32) -> Self {
        Self { job, rank, far, fate: Fate::Alive, ranks_per_core, outbound: None, link: None, remote: None }
    }
}

pub(crate) struct State {
    pub host: &'static Host,
    pub peers: Vec<Peer>,
    pub requests: Table,
    pub inbox: Inbox<Packet>,
    /// For each ring of the inbox, the eager message that is arriving on it.
    pub sinks: Vec<Sink>,
    pub wires: Wires,
    pub posted: Posted,
    pub unexpected: Unexpected,
    /// Counts the attempts to receive with no request.
    pub direct_tries: u32,
    pub arrivals: Slab<Arrival>,
    pub stamps: Stamps,
    /// The peers for which something waits for room in the ring.
    pub backlog: Vec<PeerId>,
    /// The peer and length of the last eager message, while the ring is being readied for another like it.
    pub to_ready: Option<(PeerId, usize)>,
    /// The requests whose schedules can go on.
    pub runnable: Vec<u32>,
    /// Schedules that must go on outside the lock, since they call the user.
    #[allow(clippy::vec_box, reason = "a job moves between here and its request, which has room for a pointer")]
    pub errands: Vec<Box<Job>>,
    /// Kept from one collective to the next.
    pub scratch: Vec<u8>,
    /// The bytes of messages that were read from their senders by system call.
    pub bytes_read: u64,
    pub races: Races,
    /// The traffic of the rings that are gone.
    pub past_traffic: (u64, u64),
    pub parcels: Parcels,
    pub checker: Option<Box<Checker>>,
    pub failures: Failures,
    /// Why progress has stopped for good. Every wait ends with it.
    pub fault: Option<Error>,
}

static STATE: Guarded<Option<State>> = Guarded::new(None);

/// The locked state.
pub(crate) struct Locked(Guard<'static, Option<State>>);

#[inline(always)]
pub(crate) fn lock() -> Locked {
    Locked(STATE.lock())
}

/// Whether more than one thread has called the engine.
#[inline(always)]
pub(crate) fn is_threaded() -> bool {
    STATE.is_shared()
}

pub(crate) fn install(state: State) {
    *STATE.lock() = Some(state);
}

impl Deref for Locked {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        self.0.as_ref().expect("the engine is initialised before it is used")
    }
}

impl DerefMut for Locked {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().expect("the engine is initialised before it is used")
    }
}

impl State {
    pub fn new(host: &'static Host) -> Self {
        let peer = |rank| Peer::new(&host.segment, rank, host.is_far(rank), host.ranks_per_core);
        Self {
            host,
            peers: (0..host.job.size).map(peer).collect(),
            requests: Table::default(),
            inbox: Inbox::new(&host.segment, host.job.rank, Channel::Messages, jobs::directory),
            sinks: Vec::new(),
            wires: Wires::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            direct_tries: 0,
            arrivals: Slab::default(),
            stamps: Stamps::default(),
            backlog: Vec::new(),
            to_ready: None,
            runnable: Vec::new(),
            errands: Vec::new(),
            scratch: Vec::new(),
            bytes_read: 0,
            races: Races::default(),
            past_traffic: (0, 0),
            parcels: Parcels::default(),
            checker: None,
            failures: Failures::default(),
            fault: None,
        }
    }

    /// A peer's private memory, where the kernel and the settings allow that.
    pub fn remote(&mut self, peer: PeerId) -> Option<Remote> {
        let Peer { job, rank, remote, .. } = &mut self.peers[peer.0 as usize];
        MAY_READ_PEERS
            .load(Ordering::Relaxed)
            .then(|| *remote.get_or_insert_with(|| Remote::probe(job.mailbox(*rank))))?
    }

    /// Drops the ways to a peer that is gone, and all that waits on them.
    pub fn disconnect(&mut self, peer: PeerId) {
        let Peer { outbound, link, remote, .. } = &mut self.peers[peer.0 as usize];
        let (cells, bytes) = outbound.take().map_or((0, 0), |outbound| outbound.traffic());
        (*link, *remote) = (None, Some(None));
        self.past_traffic = (self.past_traffic.0 + cells, self.past_traffic.1 + bytes);
        self.backlog.retain(|&other| other != peer);
    }

    #[cold]
    pub fn garbled(&self, peer: PeerId) -> Error {
        let Peer { job, rank, .. } = self.peers[peer.0 as usize];
        network::garbled(Name { job: job.id(), rank })
    }

    /// Does a little of all that can be done, and says whether there was anything.
    #[inline(always)]
    pub fn poll(&mut self) -> bool {
        let moved = self.poll_rings();
        if self.runnable.is_empty() {
            return moved;
        }
        self.run_jobs();
        true
    }

    /// Takes one cell from each busy ring, and a frame from the network, and adds one for each backlogged peer.
    #[inline(always)]
    pub fn poll_rings(&mut self) -> bool {
        if self.fault.is_some() {
            return false;
        }
        self.move_cells().unwrap_or_else(|fault| {
            self.fault = Some(fault);
            false
        })
    }

    #[inline(always)]
    fn move_cells(&mut self) -> Result<bool> {
        let mut moved = self.receive_cells()?;
        if let Some(net) = network::get() {
            moved |= self.receive_frame(net)?;
        }
        if news::is_due() {
            moved |= self.attend_failures()?;
        }
        Ok(moved | (!self.backlog.is_empty() && self.send_backlog()?))
    }

    /// Lets this process's other threads see what has changed.
    #[inline(always)]
    pub fn wake_threads(&self) {
        if is_threaded() {
            self.host.mailbox().bell.ring();
        }
    }
}
