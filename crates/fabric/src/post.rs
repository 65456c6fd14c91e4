//! Keeps the stations and the provider's buffers, and acts on completions.

mod arrivals;
mod departures;

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use striate_shm::Name;

use crate::endpoint::{Completion, Endpoint, Region};
use crate::frame::{Channel, Header, Kind, LONGEST_FRAME};
use crate::greeting::Greeting;
use crate::reads::Read;
use crate::slots::Slots;
use crate::station::Flow;
use crate::{Address, Error, Result, Station};

/// Slots for sending and for receiving, if the provider's queues are that deep.
const SLOTS: [usize; 2] = [48, 16];
/// A peer that breaks its connection has usually died, and its launcher can say more of that than this process can.
const GRACE: Duration = Duration::from_secs(2);
/// No poll that finds nothing takes this long.
const BUSY_POLL: Duration = Duration::from_micros(20);

/// Whom a frame is from.
#[derive(Clone, Copy, Debug)]
pub struct Sender {
    /// Where to answer.
    pub station: Station,
    /// The process.
    pub name: Name,
}

/// How many frames this process has sent, and how many it has read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Those that it has handed to the network. A read of another's memory counts as one.
    pub sent: u64,
    /// Those that it has dealt with, and its reads that have ended.
    pub read: u64,
}

/// A frame that has arrived.
pub(crate) struct Frame {
    pub header: Header,
    pub len: usize,
    pub place: Place,
}

pub(crate) enum Place {
    Slot(usize),
    Heap(Vec<u8>),
}

pub(crate) enum Item {
    Frame(Sender, Frame),
    /// The read with this token has ended.
    Read(u64),
}

struct Peer {
    secret: u64,
    /// Its name and its number in the address vector, once they are known.
    known: Option<(Name, u64)>,
    greeting: Greeting,
    is_dead: bool,
    /// Why frames do not reach it, and since when.
    fault: Option<(Instant, Error)>,
    flow: Flow<Frame>,
    /// Frames that the provider has yet to accept, and whether each is vital.
    backlog: VecDeque<(Vec<u8>, bool)>,
    is_backlogged: bool,
    /// Since when it has accepted none.
    stalled: Instant,
}

pub(crate) struct Post {
    pub endpoint: Endpoint,
    pub address: Address,
    /// How long a peer may refuse every frame.
    pub patience: Duration,
    slots: Slots,
    /// The slots below this are for sending, and the others for receiving.
    sending: usize,
    /// For each slot that is being sent, the station, if the frame is vital: neither a receipt nor a call.
    in_flight: Vec<Option<usize>>,
    free: Vec<usize>,
    /// Slots to receive into that the provider has yet to accept, and how many it has.
    unposted: Vec<usize>,
    posted: usize,
    peers: Vec<Peer>,
    by_secret: FxHashMap<u64, usize>,
    backlogged: Vec<usize>,
    pub reads: Vec<Read>,
    pub exposed: FxHashMap<u64, Vec<Region>>,
    /// When a caller last polled while there were any of those two.
    last_poll: Instant,
    pub queues: [VecDeque<Item>; 3],
    ended: Vec<Completion>,
    pub traffic: Traffic,
    /// The stations that have a fault, and the endpoint's own.
    faulty: Vec<usize>,
    fault: Option<(Instant, Error)>,
    /// How long a fault waits for news that explains it.
    grace: Duration,
    /// The dead that have no station.
    forgotten: BTreeSet<Name>,
}

impl Post {
    pub fn new(mut endpoint: Endpoint, owner: Name, patience: Duration, hears_of_deaths: bool) -> Result<Self> {
        let [sending, receiving] = [0, 1].map(|way| SLOTS[way].min(endpoint.depths[way]).max(1));
        let (secret, name) = (striate_shm::random()?, endpoint.name()?);
        let mut post = Self {
            address: Address { job: owner.job, rank: owner.rank, secret, dialect: endpoint.dialect, name },
            patience,
            slots: Slots::new(&mut endpoint, sending + receiving)?,
            endpoint,
            sending,
            in_flight: vec![None; sending],
            free: (0..sending).rev().collect(),
            unposted: (sending..sending + receiving).collect(),
            posted: 0,
            peers: Vec::new(),
            by_secret: FxHashMap::default(),
            backlogged: Vec::new(),
            reads: Vec::new(),
            exposed: FxHashMap::default(),
            last_poll: Instant::now(),
            queues: Default::default(),
            ended: Vec::new(),
            traffic: Traffic::default(),
            faulty: Vec::new(),
            fault: None,
            grace: if hears_of_deaths { patience } else { GRACE },
            forgotten: BTreeSet::new(),
        };
        post.post_receives()?;
        Ok(post)
    }

    fn peer_with(&mut self, secret: u64) -> usize {
        *self.by_secret.entry(secret).or_insert_with(|| {
            let (flow, backlog, stalled) = (Flow::default(), VecDeque::new(), Instant::now());
            self.peers.push(Peer {
                secret,
                known: None,
                greeting: Greeting::default(),
                is_backlogged: false,
                is_dead: false,
                fault: None,
                flow,
                backlog,
                stalled,
            });
            self.peers.len() - 1
        })
    }

    pub fn station(&mut self, address: &Address) -> Result<Station> {
        if address.dialect != self.address.dialect {
            let (here, there) = (self.address.rank, address.rank);
            return Err(Error(format!(
                "ranks {here} and {there} use different releases of Striate, or different providers of libfabric; \
                 FI_PROVIDER and STRIATE_INTERFACE choose one"
            )));
        }
        let station = self.peer_with(address.secret);
        if self.peers[station].known.is_none() {
            self.peers[station].known = Some((address.owner(), self.endpoint.insert(&address.name)?));
            if self.forgotten.remove(&address.owner()) {
                self.forget(address.owner());
            }
        }
        Ok(Station(station))
    }

    pub fn forget(&mut self, name: Name) {
        let Some(station) = self.peers.iter().position(|peer| peer.known.is_some_and(|known| known.0 == name)) else {
            self.forgotten.insert(name);
            return;
        };
        let peer = &mut self.peers[station];
        (peer.backlog, peer.fault) = (VecDeque::new(), None);
        if !std::mem::replace(&mut peer.is_dead, true) {
            self.endpoint.remove(self.number(station));
        }
        self.faulty.retain(|&other| other != station);
    }

    pub fn has_forgotten(&self, Station(station): Station) -> bool {
        self.peers[station].is_dead
    }

    fn number(&self, station: usize) -> u64 {
        self.peers[station].known.expect("a station's address is known").1
    }

    /// Notes why frames do not reach a station. Nothing can be relied on from then on.
    fn fail(&mut self, station: Option<usize>, cause: impl std::fmt::Display) {
        let rank = station.and_then(|station| self.peers[station].known).map(|(name, _)| name.rank);
        let whom = rank.map_or_else(|| "another rank".into(), |rank| format!("rank {rank}"));
        let fault = match station {
            Some(station) if self.peers[station].is_dead || self.peers[station].fault.is_some() => return,
            Some(station) => &mut self.peers[station].fault,
            None => &mut self.fault,
        };
        fault.get_or_insert_with(|| (Instant::now(), Error(format!("the network cannot reach {whom}: {cause}"))));
        self.faulty.extend(station);
    }

    pub fn check(&self) -> Result {
        let mut faults = self.faulty.iter().flat_map(|&station| &self.peers[station].fault).chain(&self.fault);
        faults.find(|(since, _)| since.elapsed() > self.grace).map_or(Ok(()), |(_, fault)| Err(fault.clone()))
    }

    fn post_receives(&mut self) -> Result {
        while let Some(&slot) = self.unposted.last() {
            // SAFETY: the slot is not looked at until its completion.
            if !unsafe { self.endpoint.receive(self.slots.bytes(slot, LONGEST_FRAME))? } {
                break;
            }
            self.unposted.pop();
            self.posted += 1;
        }
        Ok(())
    }

    /// Whether something waits for which the provider's descriptor may never become readable.
    pub fn needs_polling(&self) -> bool {
        !self.backlogged.is_empty() || !self.unposted.is_empty() || self.reads.iter().any(Read::is_stalled)
    }

    /// Does all that can be done now, and says whether there was anything beside calls.
    pub fn progress(&mut self) -> bool {
        let mut ended = std::mem::take(&mut self.ended);
        if let Err(cause) = self.post_receives().and_then(|()| self.endpoint.poll(&mut ended)) {
            self.fail(None, cause);
        }
        let moved = ended.drain(..).fold(false, |moved, completion| self.complete(completion) | moved);
        self.ended = ended;
        for at in (0..self.backlogged.len()).rev() {
            if self.send_backlog(self.backlogged[at]) {
                self.peers[self.backlogged.swap_remove(at)].is_backlogged = false;
            }
        }
        (0..self.reads.len()).for_each(|at| self.go_on_reading(at));
        moved
    }

    /// The same, but a provider that carries out reads in software has also done something if it has taken its time.
    pub fn progress_for_caller(&mut self) -> bool {
        if self.reads.is_empty() && self.exposed.is_empty() {
            return self.progress();
        }
        let (start, moved) = (Instant::now(), self.progress());
        let end = Instant::now();
        // After a sleep any poll is slow.
        let is_warm = start - std::mem::replace(&mut self.last_poll, end) < 10 * BUSY_POLL;
        moved || is_warm && end - start > BUSY_POLL
    }

    pub fn go_on_reading(&mut self, at: usize) {
        let (station, from) = (self.reads[at].station, self.number(self.reads[at].station));
        if let Err(cause) = self.reads[at].go_on(&mut self.endpoint, from) {
            self.fail(Some(station), cause);
        }
    }

    /// The read and the lane that have a context.
    fn piece(&self, context: usize) -> Option<(usize, usize)> {
        self.reads.iter().enumerate().find_map(|(at, read)| Some((at, read.lane(context)?)))
    }

    /// Says whether it may matter to anything but calls.
    fn complete(&mut self, (context, outcome): Completion) -> bool {
        let calls = self.queues[Channel::Calls as usize].len();
        match (self.slots.of_context(context), outcome) {
            (Some(slot), outcome) if slot < self.sending => {
                self.free.push(slot);
                if let (Err(cause), Some(station)) = (outcome, self.in_flight[slot]) {
                    self.fail(Some(station), cause);
                }
                return self.in_flight[slot].is_some();
            }
            // What cannot be received may be a stranger's. If it is a peer's, that peer hears of it.
            (Some(slot), outcome) => {
                self.posted -= 1;
                self.arrive(slot, outcome.unwrap_or(0).min(LONGEST_FRAME));
            }
            (None, outcome) => match (self.piece(context), outcome) {
                (Some((at, lane)), Ok(_)) if self.reads[at].piece_done(lane) => {
                    let read = self.reads.swap_remove(at);
                    read.region.into_iter().for_each(|region| self.endpoint.deregister(region));
                    self.queues[Channel::Messages as usize].push_back(Item::Read(read.token));
                }
                (Some((at, _)), Err(cause)) => self.fail(Some(self.reads[at].station), cause),
                // An injected frame has no context, and was perhaps a receipt to a process that has ended.
                _ => {}
            },
        }
        self.queues[Channel::Calls as usize].len() == calls
    }

    /// Gives the stations of other jobs the receipts that are owed to them, and asks for those that they owe.
    pub fn settle_up(&mut self) {
        for station in 0..self.peers.len() {
            match &self.peers[station] {
                peer if !self.is_foreign(peer) => {}
                peer if peer.flow.awaits_receipt() => self.send_receipt(station, Kind::Reminder),
                peer if peer.flow.owes_receipt() => self.send_receipt(station, Kind::Receipt),
                _ => {}
            }
        }
    }

    fn is_foreign(&self, peer: &Peer) -> bool {
        !peer.is_dead && peer.known.is_some_and(|(name, _)| name.job != self.address.job)
    }

    /// Whether the stations of other jobs have all that was sent to them.
    pub fn is_settled(&self) -> bool {
        !self.peers.iter().any(|peer| self.is_foreign(peer) && peer.flow.awaits_receipt())
    }

    pub fn close(mut self) {
        let reading = self.reads.iter_mut().filter_map(|read| read.region.take());
        self.endpoint.close(self.slots.region.into_iter().chain(self.exposed.into_values().flatten()).chain(reading));
    }
}
