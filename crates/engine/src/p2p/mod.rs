//! Point-to-point messages.
//!
//! A destination of `None` is the null process. Tags are below `2^31`.

mod matching;
mod offer;
mod packet;
mod parcels;
mod partitioned;
mod protocol;
mod race;
mod receive;
mod send;
mod stamp;
mod wire;

pub(crate) use self::matching::{Key, Posted, Unexpected};
pub(crate) use self::packet::Packet;
pub(crate) use self::parcels::Parcels;
pub(crate) use self::partitioned::{Pairings, Partitions};
pub use self::protocol::protocol_table;
pub(crate) use self::protocol::{WHOLE, frame_fragment, ring_size};
pub(crate) use self::race::Races;
pub(crate) use self::receive::{Arrival, Combine, DIRECT_SPINS, Sink, truncated};
pub(crate) use self::send::Outbound;
pub use self::send::messages_sent;
pub use self::stamp::Stamp;
pub(crate) use self::stamp::Stamps;
pub(crate) use self::wire::Wires;
use crate::request::{Heir, Partner, Recipe};
use crate::state::{self, State};
use crate::watch::check::messages::Origin;
use crate::watch::{self, Awaited};
use crate::{Buffer, Comm, Completion, Error, PeerId, RequestId, Result, Status, wait};

/// When a send may complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Once its buffer can be used again.
    Standard,
    /// Only after a receive has matched it.
    Synchronous,
}

/// Whom a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// Anybody.
    Any,
    /// The null process, from which an empty message is always there.
    Null,
    /// One rank.
    Rank(u32),
}

/// Which messages a receive or a probe admits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// The sender.
    pub source: Source,
    /// The tag, or `None` for any.
    pub tag: Option<u32>,
}

/// A message that a probe has claimed, and that only [`receive`](Self::receive) can now receive.
#[derive(Debug)]
#[must_use]
pub struct Message {
    /// `None` for the null process's.
    arrival: Option<u32>,
    label: u32,
    /// It is not one of the library's own.
    is_programs: bool,
}

impl Message {
    /// Starts to receive the message.
    pub fn receive(self, buffer: Buffer) -> Result<RequestId> {
        let Some(arrival) = self.arrival else { return RequestId::finished(self.label, Status::NULL) };
        let is_watched = watch::is_on() && self.is_programs;
        let _call = is_watched.then(watch::implicit_call);
        let (checked, mut state) = ((is_watched && watch::is_checking()).then(|| Origin::new(&buffer)), state::lock());
        let receive = state.requests.add(self.label, Heir::Caller)?;
        state.requests[receive].buffer = buffer;
        if is_watched {
            let (key, from) = state.arrival_origin(arrival);
            state.watch_receive(receive, key, Some(from), checked);
        }
        state.receive_arrival(receive, arrival).map(|()| state.requests.id(receive))
    }
}

impl State {
    /// Starts a send, and makes a request for it only if it is not complete at once.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        peer: PeerId,
        key: Key,
        buffer: &Buffer,
        mode: Mode,
        label: u32,
        heir: Heir,
    ) -> Result<RequestId> {
        let position = if mode == Mode::Standard { self.try_send(peer, key, buffer)? } else { Some(0) };
        let Some(position) = position else { return Ok(RequestId::SENT) };
        let send = self.requests.add(label, heir).inspect_err(|fault| {
            // Half a message is in the ring, and nothing can follow it.
            self.fault = (position > 0).then(|| fault.clone());
        })?;
        let id = self.requests.id(send);
        self.finish_send(send, peer, (key, buffer.clone()), mode, position).map(|()| id)
    }

    #[inline(always)]
    pub(crate) fn receive(
        &mut self,
        pattern: Key,
        from: Partner,
        buffer: &Buffer,
        label: u32,
        heir: Heir,
    ) -> Result<RequestId> {
        let receive = self.requests.add(label, heir)?;
        let id = self.requests.id(receive);
        self.requests[receive].buffer = buffer.clone();
        self.start_receive(receive, pattern, from).map(|()| id)
    }
}

impl Comm {
    #[inline(always)]
    fn envelope(&self, tag: u32) -> Key {
        Key { context: self.context(), source: self.rank(), tag }
    }

    /// `None` for the null process.
    #[inline(always)]
    fn key(&self, Pattern { source, tag }: Pattern) -> Option<Key> {
        let source = match source {
            Source::Any => Key::ANY,
            Source::Null => return None,
            Source::Rank(rank) => rank,
        };
        Some(Key { context: self.context(), source, tag: tag.unwrap_or(Key::ANY) })
    }

    /// Starts a send.
    #[inline(always)]
    pub fn isend(&self, buffer: &Buffer, to: Option<u32>, tag: u32, mode: Mode) -> Result<RequestId> {
        let Some(to) = to else { return Ok(RequestId::SENT) };
        self.send_to(to, tag, buffer, mode, Heir::Caller)
    }

    #[inline(always)]
    fn send_to(&self, to: u32, tag: u32, buffer: &Buffer, mode: Mode, heir: Heir) -> Result<RequestId> {
        let (peer, key) = (self.partners().peer(to), self.envelope(tag));
        if watch::is_on() {
            return self.watched_send(peer, key, buffer, mode, heir);
        }
        state::lock().send(peer, key, buffer, mode, self.label(), heir)
    }

    #[inline(always)]
    fn receive_by(&self, key: Key, any: Partner, buffer: &Buffer, heir: Heir) -> Result<RequestId> {
        let from = self.partner(key, any);
        if watch::is_on() {
            return self.watched_receive(key, from, buffer, heir);
        }
        state::lock().receive(key, from, buffer, self.label(), heir)
    }

    /// The peer that the source of a pattern names, or else `any`.
    #[inline(always)]
    fn partner(&self, key: Key, any: Partner) -> Partner {
        if key.source == Key::ANY { any } else { Partner::Peer(self.partners().peer(key.source)) }
    }

    /// Sends, and waits until the send is complete.
    #[inline(always)]
    pub fn send(&self, buffer: &Buffer, to: Option<u32>, tag: u32, mode: Mode) -> Result {
        self.isend(buffer, to, tag, mode)?.finish()
    }

    /// Starts a receive.
    #[inline(always)]
    pub fn irecv(&self, buffer: &Buffer, pattern: Pattern) -> Result<RequestId> {
        let Some(key) = self.key(pattern) else { return RequestId::finished(self.label(), Status::NULL) };
        self.receive_by(key, Partner::Any, buffer, Heir::Caller)
    }

    /// Like [`irecv`](Self::irecv). But a receive from any source outlasts a death, and so a wait for it may end with
    /// [`FailedPending`](crate::ErrorKind::FailedPending) while the buffer is still in use.
    #[inline(always)]
    pub fn irecv_patiently(&self, buffer: &Buffer, pattern: Pattern) -> Result<RequestId> {
        let Some(key) = self.key(pattern) else { return RequestId::finished(self.label(), Status::NULL) };
        self.receive_by(key, Partner::AnyPatiently, buffer, Heir::Caller)
    }

    /// Receives a message.
    #[inline(always)]
    pub fn recv(&self, buffer: &Buffer, pattern: Pattern) -> Result<Completion> {
        if let (Source::Rank(rank), Some(key)) = (pattern.source, self.key(pattern))
            && !watch::is_on()
            && let Some(status) =
                state::lock().receive_directly(self.partners().peer(rank), key, (buffer, false), None, || true)
        {
            return Ok(Completion { status, error: None, label: self.label() });
        }
        self.recv_by_request(buffer, pattern)
    }

    #[inline(never)]
    fn recv_by_request(&self, buffer: &Buffer, pattern: Pattern) -> Result<Completion> {
        self.irecv(buffer, pattern)?.wait()
    }

    /// Starts a send and a receive as one request, which has the receive's status.
    pub fn isendrecv(
        &self,
        (out, to, tag): (Buffer, Option<u32>, u32),
        into: Buffer,
        pattern: Pattern,
    ) -> Result<RequestId> {
        let mut state = state::lock();
        let both = state.requests.add(self.label(), Heir::Caller)?;
        // One count is this call's own, so that the first child to finish does not end the request.
        (state.requests[both].remaining, state.requests[both].status) = (1, Status::NULL);
        drop(state);
        to.map(|to| self.send_to(to, tag, &out, Mode::Standard, Heir::Parent(both))).transpose()?;
        self.key(pattern).map(|key| self.receive_by(key, Partner::Any, &into, Heir::StatusTo(both))).transpose()?;
        let mut state = state::lock();
        state.count_down(both, 1);
        Ok(state.requests.id(both))
    }

    /// A persistent send.
    pub fn send_init(&self, buffer: Buffer, to: Option<u32>, tag: u32, mode: Mode) -> Result<RequestId> {
        let Some(to) = to else { return RequestId::persistent_call(self.label(), || Ok(Status::EMPTY)) };
        let (peer, checked) = (self.partners().peer(to), self.checked(&buffer));
        self.persistent(Recipe::Send { peer, key: self.envelope(tag), buffer, mode, checked })
    }

    /// A persistent receive, each round of which is like [`irecv_patiently`](Self::irecv_patiently).
    pub fn recv_init(&self, buffer: Buffer, pattern: Pattern) -> Result<RequestId> {
        let Some(key) = self.key(pattern) else { return RequestId::persistent_call(self.label(), || Ok(Status::NULL)) };
        let from = self.partner(key, Partner::AnyPatiently);
        self.persistent(Recipe::Receive { key, from, checked: self.checked(&buffer), buffer })
    }

    fn persistent(&self, recipe: Recipe) -> Result<RequestId> {
        let mut state = state::lock();
        state.persistent(self.label(), recipe).map(|index| state.requests.id(index))
    }

    /// The status of the message that a receive would get; if `block`, once there is one.
    pub fn probe(&self, pattern: Pattern, block: bool) -> Result<Option<Status>> {
        Ok(self.look(pattern, block, false)?.map(|(_, status)| status))
    }

    /// Like [`probe`](Self::probe), and claims the message.
    pub fn claim(&self, pattern: Pattern, block: bool) -> Result<Option<(Message, Status)>> {
        Ok(self.look(pattern, block, true)?.map(|(arrival, status)| {
            (Message { arrival, label: self.label(), is_programs: !self.is_internal() }, status)
        }))
    }

    fn look(&self, pattern: Pattern, block: bool, take: bool) -> Result<Option<(Option<u32>, Status)>> {
        let Some(key) = self.key(pattern) else { return Ok(Some((None, Status::NULL))) };
        look((key, self.partner(key, Partner::Any)), block, take, |_| None)
    }
}

/// Looks for a message. After any failure, `veto` may end the search before each try.
fn look(
    (key, from): (Key, Partner),
    block: bool,
    take: bool,
    veto: impl Fn(&mut State) -> Option<Error>,
) -> Result<Option<(Option<u32>, Status)>> {
    let find = |state: &mut State| {
        watch::awaits(Awaited::Message(key));
        if let Some(error) = state.failures.any.then(|| veto(state).or_else(|| state.hopeless(key, from))).flatten() {
            return Some(Err(error));
        }
        state.unexpected.find(key, take).map(|at| Ok((Some(at), state.arrivals[at].status())))
    };
    if block { wait::wait_for(|| format!("a message {key}"), find).map(Some) } else { wait::test(find) }?.transpose()
}

impl State {
    /// Why no message will be found, if that is so.
    #[cold]
    fn hopeless(&mut self, key: Key, from: Partner) -> Option<Error> {
        let cause = self.obstacle(key.context, from)?;
        self.catch_up();
        (self.closure(key.context).is_some() || !self.has_message(key)).then(|| self.explain(cause))
    }

    pub(crate) fn has_message(&mut self, key: Key) -> bool {
        self.unexpected.find(key, false).is_some()
    }
}

/// Waits for a message that belongs to no communicator, and claims it. `veto` is asked as in [`look`].
pub(crate) fn claim(key: Key, from: PeerId, veto: impl Fn(&mut State) -> Option<Error>) -> Result<(Message, Status)> {
    let found = look((key, Partner::Peer(from)), true, true, veto)?;
    let (arrival, status) = found.expect("a blocking probe finds a message");
    Ok((Message { arrival, label: 0, is_programs: false }, status))
}
