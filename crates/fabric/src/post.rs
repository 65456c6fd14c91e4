//! Sends frames to stations, and sorts those that arrive into the channels' queues.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use striate_shm::Name;

use crate::endpoint::{Completion, Endpoint, Region};
use crate::frame::{Channel, HEADER, Header, Kind, LONGEST_BULK, LONGEST_FRAME, LONGEST_HEAD};
use crate::greeting::Greeting;
use crate::reads::Read;
use crate::slots::Slots;
use crate::station::Flow;
use crate::{Address, Error, Result, Station};

/// Slots for sending and for receiving, if the provider's queues are that deep.
const SLOTS: [usize; 2] = [48, 16];
/// A peer that breaks its connection has usually died, and its launcher can say more of that than this process can.
const GRACE: Duration = Duration::from_secs(2);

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

    /// Whether a frame would leave at once, or soon.
    pub fn has_room(&self, Station(station): Station, channel: Channel) -> bool {
        let peer = &self.peers[station];
        peer.flow.has_room(channel) && (!self.free.is_empty() || !peer.backlog.is_empty())
    }

    /// Sends a frame, whose `len` bulk bytes `fill` writes. If need be it waits in memory of its own.
    pub fn send(&mut self, station: usize, kind: Kind, head: &[u8], len: usize, fill: impl FnOnce(*mut u8)) {
        assert!(head.len() <= LONGEST_HEAD && len <= LONGEST_BULK);
        if self.peers[station].is_dead {
            return;
        }
        let is_vital = matches!(kind, Kind::On(Channel::Messages | Channel::Service));
        let peer = &mut self.peers[station];
        let (to, from, head_len) = (peer.secret, self.address.secret, head.len());
        let mut header = Header { to, from, sequence: 0, receipt: Default::default(), kind, head_len };
        let (start, total) = (header.bulk_start(), header.bulk_start() + len);
        (header.sequence, header.receipt) = peer.flow.depart(kind, total);
        self.traffic.sent += u64::from(is_vital);
        let write = |frame: &mut [u8]| {
            frame[..HEADER].copy_from_slice(&header.encode());
            frame[HEADER..][..head_len].copy_from_slice(head);
            fill(frame[start..].as_mut_ptr());
        };
        let frame = match self.free.last().filter(|_| peer.backlog.is_empty() && peer.greeting.is_answered()) {
            Some(&slot) => {
                // SAFETY: the slot is free, is mapped for good, and has room for any frame.
                let frame = unsafe { std::slice::from_raw_parts_mut(self.slots.first(slot), total) };
                write(frame);
                if self.dispatch(station, slot, total, is_vital) {
                    return;
                }
                frame.to_vec()
            }
            None => {
                let mut frame = vec![0; total];
                write(&mut frame);
                frame
            }
        };
        self.peers[station].backlog.push_back((frame, is_vital));
        self.note_backlog(station);
    }

    #[cold]
    fn note_backlog(&mut self, station: usize) {
        let peer = &mut self.peers[station];
        if !std::mem::replace(&mut peer.is_backlogged, true) {
            peer.stalled = Instant::now();
            self.backlogged.push(station);
        }
        self.greet(station);
    }

    /// Sends the greetings that are due, and says whether the provider took them.
    fn greet(&mut self, station: usize) -> bool {
        let now = Instant::now();
        while let peer = &self.peers[station]
            && let Some(kind) = peer.greeting.due(!peer.backlog.is_empty(), now)
        {
            let Some(&slot) = self.free.last() else { return false };
            let (to, from, head) = (peer.secret, self.address.secret, self.address.encode());
            let header = Header { to, from, sequence: 0, receipt: Default::default(), kind, head_len: head.len() };
            let mut frame = [&header.encode()[..], &head].concat();
            frame.resize(header.bulk_start(), 0);
            // SAFETY: the slot is free, and has room for any frame.
            unsafe { self.slots.first(slot).copy_from_nonoverlapping(frame.as_ptr(), frame.len()) };
            if !self.dispatch(station, slot, frame.len(), false) {
                return false;
            }
            self.peers[station].greeting.said(kind, now);
        }
        true
    }

    fn send_receipt(&mut self, station: usize, kind: Kind) {
        if self.peers[station].known.is_some() {
            self.send(station, kind, &[], 0, |_| {});
        }
    }

    /// Hands the frame in the last free slot to the provider, and says whether that is the end of it.
    fn dispatch(&mut self, station: usize, slot: usize, len: usize, is_vital: bool) -> bool {
        let (to, injects) = (self.number(station), len <= self.endpoint.inject_size.min(1024));
        // SAFETY: the slot holds the frame, and is not free again until its completion.
        let outcome = unsafe {
            match injects {
                true => self.endpoint.inject(std::slice::from_raw_parts(self.slots.first(slot), len), to),
                false => self.endpoint.send(self.slots.bytes(slot, len), to),
            }
        };
        match outcome {
            Ok(true) if !injects => {
                self.free.pop();
                self.in_flight[slot] = is_vital.then_some(station);
            }
            Ok(accepted) => return accepted,
            Err(_) if !is_vital => {}
            Err(cause) => self.fail(Some(station), cause),
        }
        true
    }

    /// Sends what waits for a station, and says whether all of it went.
    fn send_backlog(&mut self, station: usize) -> bool {
        if self.peers[station].is_dead {
            return true;
        }
        if !self.greet(station)
            || !self.peers[station].greeting.is_answered() && !self.peers[station].backlog.is_empty()
        {
            return self.gives_up(station);
        }
        while let Some((frame, is_vital)) = self.peers[station].backlog.front() {
            let (Some(&slot), len, is_vital) = (self.free.last(), frame.len(), *is_vital) else { return false };
            // SAFETY: the slot is free, and has room for any frame.
            unsafe { self.slots.first(slot).copy_from_nonoverlapping(frame.as_ptr(), len) };
            if !self.dispatch(station, slot, len, is_vital) {
                return self.gives_up(station);
            }
            self.peers[station].backlog.pop_front();
            self.peers[station].stalled = Instant::now();
        }
        true
    }

    /// Says whether what waits for a station that takes nothing has been dropped.
    fn gives_up(&mut self, station: usize) -> bool {
        let Peer { stalled, backlog, greeting, .. } = &mut self.peers[station];
        if stalled.elapsed() <= self.patience {
            return false;
        }
        // A provider refuses for ever to send to a process that has gone, and that needs no receipt.
        if backlog.iter().all(|&(_, is_vital)| !is_vital) {
            backlog.clear();
            return true;
        }
        if !greeting.is_answered() {
            self.fail(Some(station), format!("no connection within {:?}", self.patience));
        }
        false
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

    pub fn go_on_reading(&mut self, at: usize) {
        let (station, from) = (self.reads[at].station, self.number(self.reads[at].station));
        if let Err(cause) = self.reads[at].go_on(&mut self.endpoint, from) {
            self.fail(Some(station), cause);
        }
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
            (None, outcome) => match (self.reads.iter().position(|read| read.has_context(context)), outcome) {
                (Some(at), Ok(_)) if self.reads[at].piece_done() => {
                    let read = self.reads.swap_remove(at);
                    read.region.into_iter().for_each(|region| self.endpoint.deregister(region));
                    self.queues[Channel::Messages as usize].push_back(Item::Read(read.token));
                }
                (Some(at), Err(cause)) => self.fail(Some(self.reads[at].station), cause),
                // An injected frame has no context, and was perhaps a receipt to a process that has ended.
                _ => {}
            },
        }
        self.queues[Channel::Calls as usize].len() == calls
    }

    /// The bytes of a frame, which stay in place until it is [released](Self::release).
    pub fn bytes_of(&self, frame: &mut Frame) -> *mut [u8] {
        match &mut frame.place {
            Place::Slot(slot) => std::ptr::slice_from_raw_parts_mut(self.slots.first(*slot), frame.len),
            Place::Heap(bytes) => bytes.as_mut_slice(),
        }
    }

    fn release(&mut self, frame: Frame) {
        if let Place::Slot(slot) = frame.place {
            self.unposted.push(slot);
        }
    }

    fn arrive(&mut self, slot: usize, len: usize) {
        // SAFETY: the provider is done with the slot, and `len` is within it.
        let bytes = unsafe { std::slice::from_raw_parts(self.slots.first(slot), len) };
        let Some(header) = Header::decode(bytes).filter(|header| header.to == self.address.secret) else {
            return self.unposted.push(slot);
        };
        let station = self.peer_with(header.from);
        if self.peers[station].is_dead {
            return self.unposted.push(slot);
        }
        self.peers[station].flow.acknowledge(header.receipt);
        self.peers[station].greeting.hear(header.kind);
        if !matches!(header.kind, Kind::On(_)) {
            match header.kind {
                Kind::Hello => self.welcome(&bytes[HEADER..], header.from),
                Kind::Reminder => self.send_receipt(station, Kind::Receipt),
                _ => {}
            }
            return self.unposted.push(slot);
        }
        // Frames that lie unread must leave some slots to the other channels, and to the frame that they wait for.
        let is_next = self.peers[station].flow.is_next(header.sequence);
        let place = if is_next && self.posted + self.unposted.len() >= 2 {
            Place::Slot(slot)
        } else {
            self.unposted.push(slot);
            Place::Heap(bytes.to_vec())
        };
        let mut next = Some(Frame { header, len, place });
        while let Some(frame) = next.take() {
            if !is_next {
                return self.peers[station].flow.hold(header.sequence, frame);
            }
            self.sort(station, frame);
            next = self.peers[station].flow.advance();
        }
    }

    #[cold]
    fn welcome(&mut self, address: &[u8], secret: u64) {
        match Address::decode(address).filter(|address| address.secret == secret).map(|address| self.station(&address))
        {
            Some(Ok(Station(station))) if !self.peers[station].is_dead => self.note_backlog(station),
            Some(Err(cause)) => self.fail(None, cause),
            _ => {}
        }
    }

    fn sort(&mut self, station: usize, frame: Frame) {
        match (frame.header.kind, self.peers[station].known) {
            (Kind::On(channel), Some((name, _))) => {
                let sender = Sender { station: Station(station), name };
                self.queues[channel as usize].push_back(Item::Frame(sender, frame));
            }
            _ => self.release(frame),
        }
    }

    /// Takes back a frame that has been read.
    pub fn consume(&mut self, Station(station): Station, channel: Channel, frame: Frame) {
        if self.peers[station].flow.consume(channel, frame.len) {
            self.send_receipt(station, Kind::Receipt);
        }
        self.release(frame);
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
